#!/usr/bin/env bash
# Checks that programs written against the first release still work. It needs git's history.
# Usage: scripts/compatibility.sh [contract] [exports] [clients], by default all three.
set -euo pipefail
cd "$(dirname "$0")/.."

module=github.com/halfpast/halfpast
release=$(scripts/release-source.sh)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Naming a version makes go run build a tool apart from this module, so go.mod need not list it.
oasdiff() { go run github.com/oasdiff/oasdiff@v1.46.0 "$@"; }
apidiff() { go run golang.org/x/exp/cmd/apidiff@v0.0.0-20261211212107-2c960c75c82f "$@"; }

contract() {
	# The release's reply schemas are closed, but its text says that replies may gain fields and error codes.
	printf '%s info\n' response-{optional,required}-property-added \
		{request,response}-{body,property}-additional-properties-widened >"$scratch/levels"
	# So its list of codes is dropped. Two lists of types are respelled, as oasdiff cannot match one with a oneOf.
	sed -e '/^    ProblemCode:/,/^    Problem:/ { /^      enum:/d; /^        - /d; }' \
		-e 's/type: \[ string, integer \]/oneOf: [ { type: string }, { type: integer } ]/' \
		-e 's/type: \[ string, number, boolean \]/oneOf: [ { type: string }, { type: number }, { type: boolean } ]/' \
		"$release/openapi.yaml" >"$scratch/released.yaml"
	oasdiff breaking --fail-on WARN --severity-levels "$scratch/levels" "$scratch/released.yaml" openapi.yaml
}

# The few exports of repo that another module can use are pinned in e2e/upgrade.
exports() {
	local package broken status=0
	for package in "$module" "$module"/{client,client/api,migrations,scheduler/wheel,web}; do
		(cd "$release" && apidiff -w "$scratch/exports" "$package")
		broken=$(apidiff -incompatible "$scratch/exports" "$package")
		if [[ -n $broken ]]; then
			printf '%s has changed incompatibly:\n%s\n' "$package" "$broken"
			status=1
		fi
	done
	return $status
}

# The release's own tests of its Go client, its CLI and its shop, with today's binary as their server.
clients() {
	go build -o "$scratch/today" ./cmd/halfpast
	go build -C "$release" -o "$scratch/released" ./cmd/halfpast
	cat >"$scratch/halfpast" <<-END
		#!/bin/sh
		if [ "\$1" = serve ]; then exec "$scratch/today" "\$@"; fi
		exec "$scratch/released" "\$@"
	END
	chmod +x "$scratch/halfpast"
	# Those tests refuse a reply with a field that their contract lacks, so they are given today's.
	printf '{"Replace": {"%s": "%s"}}' "$release/openapi.yaml" "$PWD/openapi.yaml" >"$scratch/overlay.json"
	HALFPAST_TEST_BINARY=$scratch/halfpast go test -C "$release" -overlay "$scratch/overlay.json" -count 1 -vet off -parallel 4 \
		./client ./internal/cli ./examples/shop
}

(($# > 0)) || set -- contract exports clients
for check in "$@"; do "$check"; done
