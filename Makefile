VERSION   ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64
FUZZTIME  ?= 15s
FAULTS    ?= 1000

REDOCLY  := REDOCLY_TELEMETRY=off REDOCLY_SUPPRESS_UPDATE_NOTICE=true npx --yes @redocly/cli@2.83.0
NPM_DIRS := $(patsubst %/package.json,%,$(wildcard web/package.json sdk/*/package.json examples/*/package.json))
NPM_DEPS := $(NPM_DIRS:%=%/node_modules)

.PHONY: help run test test-citus lint lint-go lint-bench lint-openapi lint-npm lint-python lint-shell lint-compose generate npm-deps bench fuzz simulate soak compatibility fixture dist

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "  %-14s %s\n", $$1, $$2 }' Makefile

run: ## Serve on a private PostgreSQL (flags in ARGS)
	go run ./cmd/halfpast serve $(ARGS)

test: ## Run every test
	go test ./...

test-citus: export HALFPAST_TEST_CITUS_BIN = $(abspath $(CITUS))
test-citus: ## Test and measure on Citus (CITUS is the bin directory of a PostgreSQL that has it; flags in ARGS)
	@test -x '$(CITUS)/postgres' || { echo 'set CITUS to the bin directory of a PostgreSQL that has Citus' >&2; exit 2; }
	go test -count 1 -p 1 -timeout 30m ./e2e ./e2e/citus $(ARGS)
	go test -count 1 -p 1 -timeout 0 -v -run OnCitus ./migrations ./e2e/faults $(ARGS)
	go test -run '^$$' -bench . -benchtime 1x ./e2e/citus $(ARGS)

lint: lint-go lint-bench lint-openapi lint-npm lint-python lint-shell lint-compose ## Lint the code, the contract, the scripts and the Compose file

lint-go:
	golangci-lint run --allow-parallel-runners ./...

lint-bench:
	cd bench && golangci-lint run --allow-parallel-runners ./...

lint-openapi:
	$(REDOCLY) lint

lint-npm: $(NPM_DEPS)
	for dir in $(NPM_DIRS); do npm --prefix $$dir run --if-present lint || exit; done

lint-python:
	cd sdk/python && ruff check --no-cache --config pyproject.toml . ../../examples/python
	cd sdk/python && ruff format --no-cache --config pyproject.toml --diff . ../../examples/python
	cd sdk/python && mypy --cache-dir /dev/null src tests ../../examples/python

lint-shell:
	shellcheck .ci/run $$(git ls-files '*.sh')

lint-compose:
	HALFPAST_ADMIN_TOKEN=only-for-lint docker-compose config --quiet
	HALFPAST_ADMIN_TOKEN=only-for-lint docker-compose -f deploy/citus/docker-compose.yml config --quiet

generate: $(NPM_DEPS) ## Regenerate code from openapi.yaml and rebuild the console
	go generate ./...
	for dir in $(NPM_DIRS); do npm --prefix $$dir run --if-present generate || exit; done
	npm --prefix web run build

npm-deps: $(NPM_DEPS)

%/node_modules: %/package-lock.json
	npm --prefix $* ci --no-audit --no-fund
	@touch $@

bench: ## Measure publish and drain rates (flags in ARGS)
	cd bench && go run . $(ARGS)

fuzz: ## Run each fuzzer in turn (FUZZTIME)
	git grep -o '^func Fuzz[A-Za-z0-9_]*' -- '*_test.go' | while IFS=': ' read -r file _ name; do \
		go test "./$$(dirname "$$file")" -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) || exit; done

simulate: ## Simulate consumers on several nodes through 200,000 faults
	go test ./internal/simulation -run TestSimulation -timeout 30m -v -faults 200000

soak: ## Run the fault suite for a number of faults (FAULTS; flags in ARGS)
	go test ./e2e/faults -run TestSoak -timeout 0 -v -faults $(FAULTS) $(ARGS)

compatibility: ## Check the contract, the exported Go and the first release's clients against today's
	scripts/compatibility.sh

fixture: ## Have the first release write the upgrade tests' data again
	go test ./e2e/upgrade -run TestMakeTheFixture -count 1 -make-fixture

dist: ## Build release archives in dist/ (VERSION, PLATFORMS)
	scripts/dist.sh '$(VERSION)' $(PLATFORMS)
