version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nilnesserr
    - nolintlint
    - revive
    - sloglint
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        # Nothing can be done about these, and the server cleans up after a lost connection.
        - (*github.com/jackc/pgx/v5.Conn).Close
        - (*github.com/jackc/pgx/v5/pgconn.PgConn).Close
        - (github.com/jackc/pgx/v5.Tx).Rollback
        - (*database/sql.Tx).Rollback
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      enable-default-rules: true
      rules:
        # Names say enough in the server's own packages; comments are kept for reasons.
        - name: exported
          disabled: true

    # The direction of imports. Each rule denies the whole module and allows what the
    # place may use; a trailing $ leaves out subpackages. Tests are exempt.
    depguard:
      rules:
        leaves:
          list-mode: lax
          files:
            - "${base-path}/scheduler/wheel/**"
            - "${base-path}/web/**"
            - "${base-path}/internal/api/**"
            - "${base-path}/internal/budget/**"
            - "${base-path}/internal/cadence/**"
            - "${base-path}/internal/citus/**"
            - "${base-path}/internal/cronspec/**"
            - "${base-path}/internal/filter/**"
            - "${base-path}/internal/jsonscan/**"
            - "${base-path}/internal/localpg/**"
            - "${base-path}/internal/pgurl/**"
            - "${base-path}/internal/wake/**"
            - "!$test"
          deny:
            - pkg: github.com/halfpast/halfpast
              desc: a leaf imports nothing of ours
        migrations:
          list-mode: lax
          files:
            - "${base-path}/migrations/**"
            - "!$test"
          allow:
            - github.com/halfpast/halfpast/internal/citus
            - github.com/halfpast/halfpast/internal/pgschema
            - github.com/halfpast/halfpast/internal/pgurl
          deny:
            - pkg: github.com/halfpast/halfpast
              desc: migrations know only the database
        client:
          list-mode: lax
          files:
            - "${base-path}/client/**"
            - "!$test"
          allow:
            - github.com/halfpast/halfpast/client
          deny:
            - pkg: github.com/halfpast/halfpast
              desc: the client pulls in no server code
        mq:
          list-mode: lax
          files:
            - "${base-path}/internal/logcache/**"
            - "${base-path}/internal/mq/**"
            - "!$test"
          allow:
            - github.com/halfpast/halfpast/internal/api$
            - github.com/halfpast/halfpast/internal/cronspec
            - github.com/halfpast/halfpast/internal/filter
            - github.com/halfpast/halfpast/internal/mq
          deny:
            - pkg: github.com/halfpast/halfpast
              desc: the domain does no I/O
        repo:
          list-mode: lax
          files:
            - "${base-path}/repo/**"
            - "!$test"
          allow:
            - github.com/halfpast/halfpast/internal/cadence
            - github.com/halfpast/halfpast/internal/citus
            - github.com/halfpast/halfpast/internal/mq
            - github.com/halfpast/halfpast/internal/pgschema
            - github.com/halfpast/halfpast/internal/pgurl
            - github.com/halfpast/halfpast/internal/trouble
            - github.com/halfpast/halfpast/migrations
          deny:
            - pkg: github.com/halfpast/halfpast
              desc: it knows only the domain, so that no generated type can become a stored format
        webhook:
          list-mode: lax
          files:
            - "${base-path}/internal/webhook/**"
            - "!$test"
          allow:
            - github.com/halfpast/halfpast/internal/api$
            - github.com/halfpast/halfpast/internal/mq
            - github.com/halfpast/halfpast/internal/tracing
          deny:
            - pkg: github.com/halfpast/halfpast
              desc: it knows only the domain
        broker:
          list-mode: lax
          files:
            - "${base-path}/internal/broker/**"
            - "!$test"
          allow:
            - github.com/halfpast/halfpast/internal/api$
            - github.com/halfpast/halfpast/internal/cadence
            - github.com/halfpast/halfpast/internal/webhook
            - github.com/halfpast/halfpast/internal/filter
            - github.com/halfpast/halfpast/internal/logcache
            - github.com/halfpast/halfpast/internal/mq
            - github.com/halfpast/halfpast/internal/quota
            - github.com/halfpast/halfpast/internal/trouble
            - github.com/halfpast/halfpast/internal/wake
            - github.com/halfpast/halfpast/repo
          deny:
            - pkg: github.com/halfpast/halfpast
              desc: the broker knows neither HTTP nor the scheduler
        scheduler:
          list-mode: lax
          files:
            - "${base-path}/scheduler/*.go"
            - "!$test"
          allow:
            - github.com/halfpast/halfpast/internal/api$
            - github.com/halfpast/halfpast/internal/cadence
            - github.com/halfpast/halfpast/internal/webhook
            - github.com/halfpast/halfpast/internal/mq
            - github.com/halfpast/halfpast/internal/trouble
            - github.com/halfpast/halfpast/internal/wake
            - github.com/halfpast/halfpast/repo
            - github.com/halfpast/halfpast/scheduler/wheel
          deny:
            - pkg: github.com/halfpast/halfpast
              desc: the scheduler knows neither HTTP nor the broker
        handlers:
          list-mode: lax
          files:
            - "${base-path}/handlers/**"
            - "!$test"
          allow:
            - github.com/halfpast/halfpast$
            - github.com/halfpast/halfpast/handlers
            - github.com/halfpast/halfpast/internal/access
            - github.com/halfpast/halfpast/internal/api$
            - github.com/halfpast/halfpast/internal/broker
            - github.com/halfpast/halfpast/internal/budget
            - github.com/halfpast/halfpast/internal/jsonscan
            - github.com/halfpast/halfpast/internal/metrics
            - github.com/halfpast/halfpast/internal/namespace
            - github.com/halfpast/halfpast/internal/mq
            - github.com/halfpast/halfpast/internal/tracing
            - github.com/halfpast/halfpast/internal/trouble
            - github.com/halfpast/halfpast/internal/webhook
            - github.com/halfpast/halfpast/web
          deny:
            - pkg: github.com/halfpast/halfpast
              desc: handlers reach storage only through the broker
        black-box:
          list-mode: lax
          files:
            - "${base-path}/bench/**"
            - "${base-path}/e2e/**"
            - "${base-path}/examples/**"
            - "!$test"
          allow:
            - github.com/halfpast/halfpast/bench
            - github.com/halfpast/halfpast/client
            - github.com/halfpast/halfpast/e2e
            - github.com/halfpast/halfpast/examples
            - github.com/halfpast/halfpast/internal/api$
            - github.com/halfpast/halfpast/internal/apitest
            - github.com/halfpast/halfpast/internal/localpg
            - github.com/halfpast/halfpast/internal/pgtest
          deny:
            - pkg: github.com/halfpast/halfpast
              desc: these use the server only through its API
  exclusions:
    presets:
      - std-error-handling
    paths:
      - node_modules

formatters:
  enable:
    - gofmt
  exclusions:
    paths:
      - node_modules

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

run:
  allow-parallel-runners: true
