# Run with: promtool test rules deploy/alerts_test.yml
rule_files: [alerts.yml]

tests:
  - name: a node is down, and another restarts
    interval: 1m
    input_series:
      - series: up{job="halfpast",instance="a"}
        values: 1 0x9
      - series: up{job="halfpast",instance="b"}
        values: 1 1 1 1 0 1x5
    alert_rule_test:
      - { alertname: HalfpastNodeDown, eval_time: 2m, exp_alerts: [] }
      - alertname: HalfpastNodeDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, job: halfpast, instance: a }
            exp_annotations:
              summary: "a cannot be scraped."
              description: Check that the process runs, and that the scrape's token is valid.

  - name: a node loses the database, and another sees a short failover
    interval: 1m
    input_series:
      - series: halfpast_database_up{job="halfpast",instance="a"}
        values: 1 0x9
      - series: halfpast_database_up{job="halfpast",instance="b"}
        values: 1 1 1 1 0 1x5
    alert_rule_test:
      - { alertname: HalfpastDatabaseDown, eval_time: 2m, exp_alerts: [] }
      - alertname: HalfpastDatabaseDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, job: halfpast, instance: a }
            exp_annotations:
              summary: "a cannot read PostgreSQL."
              description: The node's log has the cause. While no node can, the alerts on groups and transactions are silent.

  - name: a 5xx counts, and a client's mistake does not
    interval: 1m
    input_series:
      - series: halfpast_http_requests_total{job="halfpast",instance="a",status="201"}
        values: 0+90x20
      - series: halfpast_http_requests_total{job="halfpast",instance="a",status="503"}
        values: 0+10x20
      - series: halfpast_http_requests_total{job="halfpast",instance="b",status="400"}
        values: 0+50x20
    alert_rule_test:
      - { alertname: HalfpastRequestsFailing, eval_time: 5m, exp_alerts: [] }
      - alertname: HalfpastRequestsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical, job: halfpast, instance: a }
            exp_annotations:
              summary: "a fails 10% of requests."
              description: The node's log has the cause. A 503 means that PostgreSQL is away, or does not take writes.

  - name: steady 429s count, and one burst does not
    interval: 1m
    input_series:
      - series: halfpast_http_requests_total{job="halfpast",instance="a",status="429"}
        values: 0+10x20
      - series: halfpast_http_requests_total{job="halfpast",instance="b",status="429"}
        values: 0x11 500x8
    alert_rule_test:
      - { alertname: HalfpastOverloaded, eval_time: 5m, exp_alerts: [] }
      - alertname: HalfpastOverloaded
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: halfpast, instance: a }
            exp_annotations:
              summary: "a turns requests away with 429."
              description: Add a node, or raise --max-bytes-in-flight or --max-waiting.

  - name: two callers wait all the time
    interval: 1m
    input_series:
      - series: halfpast_db_pool_wait_seconds_total{job="halfpast",instance="a"}
        values: 0+120x20
      - series: halfpast_db_pool_wait_seconds_total{job="halfpast",instance="b"}
        values: 0+5x20
    alert_rule_test:
      - { alertname: HalfpastPoolExhausted, eval_time: 5m, exp_alerts: [] }
      - alertname: HalfpastPoolExhausted
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: halfpast, instance: a }
            exp_annotations:
              summary: "a waits for database connections."
              description: Look for slow disks or locks in PostgreSQL. If it has room, raise --pool-size.

  - name: timers are on time for 20 minutes, then late
    interval: 1m
    input_series:
      - series: halfpast_timer_lateness_seconds_bucket{job="halfpast",instance="a",le="10.0"}
        values: 0+100x20 2000x20
      - series: halfpast_timer_lateness_seconds_bucket{job="halfpast",instance="a",le="60.0"}
        values: 0+100x40
      - series: halfpast_timer_lateness_seconds_bucket{job="halfpast",instance="a",le="+Inf"}
        values: 0+100x40
    alert_rule_test:
      - { alertname: HalfpastTimersLate, eval_time: 20m, exp_alerts: [] }
      - alertname: HalfpastTimersLate
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: warning, job: halfpast }
            exp_annotations:
              summary: Timers fire more than 10 seconds late.
              description: More are due than PostgreSQL can take, or the nodes are catching up after downtime.

  - name: one group stops, one works through an old backlog, and one is idle
    interval: 1m
    input_series:
      - series: halfpast_group_oldest_age_seconds{job="halfpast",instance="a",topic="orders",group="billing"}
        values: 0+60x30
      - series: halfpast_group_finished_total{job="halfpast",instance="a",topic="orders",group="billing"}
        values: 7x30
      - series: halfpast_group_oldest_age_seconds{job="halfpast",instance="a",topic="orders",group="healthy"}
        values: 5000x30
      - series: halfpast_group_finished_total{job="halfpast",instance="a",topic="orders",group="healthy"}
        values: 0+100x30
      - series: halfpast_group_oldest_age_seconds{job="halfpast",instance="a",topic="orders",group="idle"}
        values: 0x30
      - series: halfpast_group_finished_total{job="halfpast",instance="a",topic="orders",group="idle"}
        values: 7x30
    alert_rule_test:
      - { alertname: HalfpastGroupStuck, eval_time: 15m, exp_alerts: [] }
      - alertname: HalfpastGroupStuck
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: critical, job: halfpast, topic: orders, group: billing }
            exp_annotations:
              summary: "orders/billing has work and has finished nothing for 15 minutes."
              description: Its page in the console shows whether it is paused, has no consumer, or is retrying.

  - name: a critical verdict alerts with its reason, unless that has its own alert
    interval: 1m
    input_series:
      - series: halfpast_group_health{job="halfpast",topic="orders",group="billing",status="critical",reason="no_consumer"}
        values: 1x10
      - series: halfpast_group_health{job="halfpast",topic="orders",group="billing",status="warning",reason="dead_letters"}
        values: 1x10
      - series: halfpast_group_health{job="halfpast",topic="orders",group="ledger",status="critical",reason="blocked"}
        values: 1x10
    alert_rule_test:
      - alertname: HalfpastGroupCritical
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, job: halfpast, topic: orders, group: billing, reason: no_consumer }
            exp_annotations:
              summary: "orders/billing is critical: no_consumer."
              description: The group's health, in the API, the CLI and the console, has the detail.

  - name: lag is not added up over nodes, and a group that catches up is fine
    interval: 1m
    input_series:
      - series: halfpast_group_lag{job="halfpast",instance="a",topic="orders",group="billing"}
        values: 600+10x60
      - series: halfpast_group_lag{job="halfpast",instance="b",topic="orders",group="billing"}
        values: 600+10x60
      - series: halfpast_group_lag{job="halfpast",instance="a",topic="orders",group="healthy"}
        values: 90000-100x60
    alert_rule_test:
      - { alertname: HalfpastGroupFallingBehind, eval_time: 40m, exp_alerts: [] }
      - alertname: HalfpastGroupFallingBehind
        eval_time: 60m
        exp_alerts:
          - exp_labels: { severity: warning, job: halfpast, topic: orders, group: billing }
            exp_annotations:
              summary: "orders/billing has a large lag that keeps growing."
              description: Add consumers. A cluster group can use no more of them than the topic has queues.

  - name: two nodes report one blocked message
    interval: 1m
    input_series:
      - series: halfpast_group_blocked{job="halfpast",instance="a",topic="orders",group="billing"}
        values: 0 0 1x9
      - series: halfpast_group_blocked{job="halfpast",instance="b",topic="orders",group="billing"}
        values: 0 0 1x9
    alert_rule_test:
      - { alertname: HalfpastGroupBlocked, eval_time: 3m, exp_alerts: [] }
      - alertname: HalfpastGroupBlocked
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, job: halfpast, topic: orders, group: billing }
            exp_annotations:
              summary: "Messages that are out of attempts hold up orders/billing: 1."
              description: Their keys or queues wait until you retry or skip them.

  - name: one push endpoint keeps failing, and another is only throttled
    interval: 1m
    input_series:
      - series: halfpast_group_push_status{job="halfpast",instance="a",topic="orders",group="mailer",status="failing"}
        values: _ _ 1x9
      - series: halfpast_group_push_status{job="halfpast",instance="b",topic="orders",group="mailer",status="failing"}
        values: _ _ 1x9
      - series: halfpast_group_push_status{job="halfpast",instance="a",topic="orders",group="crm",status="throttled"}
        values: 1x11
    alert_rule_test:
      - { alertname: HalfpastPushDown, eval_time: 6m, exp_alerts: [] }
      - alertname: HalfpastPushDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: critical, job: halfpast, topic: orders, group: mailer, status: failing }
            exp_annotations:
              summary: "The endpoint of orders/mailer is failing."
              description: The group shows its last error. One that is gone stays paused until you resume it.

  - name: two nodes report three dead letters
    interval: 1m
    input_series:
      - series: halfpast_group_dead_letters{job="halfpast",instance="a",topic="orders",group="billing"}
        values: 0 0 3x9
      - series: halfpast_group_dead_letters{job="halfpast",instance="b",topic="orders",group="billing"}
        values: 0 0 3x9
    alert_rule_test:
      - { alertname: HalfpastDeadLetters, eval_time: 5m, exp_alerts: [] }
      - alertname: HalfpastDeadLetters
        eval_time: 9m
        exp_alerts:
          - exp_labels: { severity: warning, job: halfpast, topic: orders, group: billing }
            exp_annotations:
              summary: "orders/billing has dead letters: 3."
              description: The console groups them by error. Fix the consumer and redrive them, or purge them.

  - name: a new loss counts, and an old one does not
    interval: 1m
    input_series:
      - series: halfpast_group_expired_total{job="halfpast",instance="a",topic="orders",group="billing"}
        values: 0x4 20x9
      - series: halfpast_group_expired_total{job="halfpast",instance="a",topic="orders",group="healthy"}
        values: 50x14
    alert_rule_test:
      - { alertname: HalfpastMessagesExpired, eval_time: 4m, exp_alerts: [] }
      - alertname: HalfpastMessagesExpired
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, job: halfpast, topic: orders, group: billing }
            exp_annotations:
              summary: "orders/billing lost messages that it had not finished."
              description: Retention overtook it, or a broadcast consumer expired. See keep_unconsumed and consumer_expiry.

  - name: unresolved transactions count, and prepared ones do not
    interval: 1m
    input_series:
      - series: halfpast_transactions_undecided{job="halfpast",instance="a",producer="shop",state="unresolved"}
        values: 0 0 2x9
      - series: halfpast_transactions_undecided{job="halfpast",instance="b",producer="shop",state="unresolved"}
        values: 0 0 2x9
      - series: halfpast_transactions_undecided{job="halfpast",instance="a",producer="shop",state="prepared"}
        values: 40x11
    alert_rule_test:
      - { alertname: HalfpastTransactionsUnresolved, eval_time: 3m, exp_alerts: [] }
      - alertname: HalfpastTransactionsUnresolved
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, job: halfpast, producer: shop }
            exp_annotations:
              summary: "shop has transactions that ran out of checks: 2."
              description: Their messages wait. Fix the check_url and recheck, or commit or roll back each one.

  - name: a commit that goes on waiting counts, and short waits do not
    interval: 1m
    input_series:
      - series: halfpast_transactions_waiting_oldest_age_seconds{job="halfpast",instance="a",producer="shop"}
        values: 0+60x10
      - series: halfpast_transactions_waiting_oldest_age_seconds{job="halfpast",instance="a",producer="till"}
        values: 5x10
    alert_rule_test:
      - { alertname: HalfpastCommitsWaiting, eval_time: 7m, exp_alerts: [] }
      - alertname: HalfpastCommitsWaiting
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, job: halfpast, producer: shop }
            exp_annotations:
              summary: "A commit of shop has waited 10m 0s for an earlier transaction."
              description: List its transactions with ?waiting=true, and decide the ones that they wait for.

  - name: checks decide for 20 minutes, then stop deciding
    interval: 1m
    input_series:
      - series: halfpast_checks_total{job="halfpast",instance="a",outcome="commit"}
        values: 0+10x20 200x20
      - series: halfpast_checks_total{job="halfpast",instance="a",outcome="unknown"}
        values: 0+1x40
    alert_rule_test:
      - { alertname: HalfpastChecksUndecided, eval_time: 20m, exp_alerts: [] }
      - alertname: HalfpastChecksUndecided
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning, job: halfpast }
            exp_annotations:
              summary: Most check-backs decide nothing.
              description: A prepared transaction's page in the console shows what each check got back.

  - name: one node's disk is full, and another's database is away
    interval: 1m
    input_series:
      - series: halfpast_writes_blocked{job="halfpast",instance="a",cause="disk_full"}
        values: 0 1x5
      - series: halfpast_writes_blocked{job="halfpast",instance="a",cause="read_only"}
        values: 0x6
      - series: halfpast_writes_blocked{job="halfpast",instance="b",cause="away"}
        values: 1x6
    alert_rule_test:
      - { alertname: HalfpastWritesBlocked, eval_time: 1m, exp_alerts: [] }
      - alertname: HalfpastWritesBlocked
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, job: halfpast, instance: a, cause: disk_full }
            exp_annotations:
              summary: "a cannot write: disk_full."
              description: See "When writes fail" in docs/production.md.

  - name: a source's first and only failure is noticed, and one that lasts is a warning
    interval: 1m
    input_series:
      - series: halfpast_failures_total{job="halfpast",instance="a",source="retain"}
        values: _x15 1x30
      - series: halfpast_failures_total{job="halfpast",instance="a",source="stream"}
        values: 0x45
      - series: halfpast_failures_total{job="halfpast",instance="b",source="connections"}
        values: 0x20 1+1x24
    alert_rule_test:
      - { alertname: HalfpastWorkFailed, eval_time: 14m, exp_alerts: [] }
      - alertname: HalfpastWorkFailed
        eval_time: 17m
        exp_alerts:
          - exp_labels: { severity: info, job: halfpast, instance: a, source: retain }
            exp_annotations:
              summary: "a had a failure in retain."
              description: The node's log has the cause, under the same source. A failover causes some.
      - { alertname: HalfpastWorkKeepsFailing, eval_time: 32m, exp_alerts: [] }
      - alertname: HalfpastWorkKeepsFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning, job: halfpast, instance: b, source: connections }
            exp_annotations:
              summary: "b keeps failing in connections."
              description: The node's log has the cause, under the same source.

  - name: one database's outbox is stuck, and another's is only busy
    interval: 1m
    input_series:
      - series: halfpast_outbox_oldest_age_seconds{job="halfpast",instance="a"}
        values: 0+60x10
      - series: halfpast_outbox_rows{job="halfpast",instance="a"}
        values: 1x10
      - series: halfpast_outbox_oldest_age_seconds{job="halfpast-busy",instance="b"}
        values: 1x10
      - series: halfpast_outbox_rows{job="halfpast-busy",instance="b"}
        values: 5000x10
    alert_rule_test:
      - { alertname: HalfpastOutboxStuck, eval_time: 5m, exp_alerts: [] }
      - alertname: HalfpastOutboxStuck
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: critical, job: halfpast }
            exp_annotations:
              summary: Messages published from SQL have waited over a minute to reach their topics.
              description: The nodes' logs have any failure. With none, more are published than the nodes can move.

  - name: two nodes see the same rows set aside, and one of them a topic's failing job
    interval: 1m
    input_series:
      - series: halfpast_set_aside_rows{job="halfpast",instance="a",kind="outbox"}
        values: 0 2x15
      - series: halfpast_set_aside_rows{job="halfpast",instance="b",kind="outbox"}
        values: 0 2x15
      - series: halfpast_set_aside_rows{job="halfpast",instance="a",kind="timer"}
        values: 0x16
      - series: halfpast_topic_failing_jobs{job="halfpast",instance="a",topic="orders"}
        values: 0 1x15
      - series: halfpast_topic_failing_jobs{job="halfpast",instance="a",topic="mail"}
        values: 0 1 1 0x13
    alert_rule_test:
      - alertname: HalfpastRowsSetAside
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, job: halfpast, kind: outbox }
            exp_annotations:
              summary: "Stored rows of kind outbox could not be applied: 2."
              description: They are kept, and not delivered. See docs/background.md.
      - { alertname: HalfpastTopicJobsFailing, eval_time: 5m, exp_alerts: [] }
      - alertname: HalfpastTopicJobsFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, job: halfpast, topic: orders }
            exp_annotations:
              summary: "Background work on orders keeps failing."
              description: The topic's status has the error. Other topics are not held up.

  - name: one namespace is held to its rate, which is no overload, and another is nearly full
    interval: 1m
    input_series:
      - series: halfpast_http_requests_total{job="halfpast",instance="a",ns="shop",status="429"}
        values: 0+10x20
      - series: halfpast_quota_refusals_total{job="halfpast",instance="a",ns="shop",quota="publish_rate"}
        values: 0+10x20
      - series: halfpast_quota_limit{job="halfpast",instance="a",quota="stored_bytes"}
        values: 100x20
      - series: halfpast_quota_usage{job="halfpast",instance="a",quota="stored_bytes"}
        values: 95x20
      - series: halfpast_quota_limit{job="halfpast",instance="a",ns="shop",quota="stored_bytes"}
        values: 100x20
      - series: halfpast_quota_usage{job="halfpast",instance="a",ns="shop",quota="stored_bytes"}
        values: 50x20
    alert_rule_test:
      - { alertname: HalfpastOverloaded, eval_time: 15m, exp_alerts: [] }
      - alertname: HalfpastQuotaRefusing
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: halfpast, ns: shop, quota: publish_rate }
            exp_annotations:
              summary: "shop is at its quota publish_rate."
              description: Its requests are being refused. See docs/namespaces.md.
      - alertname: HalfpastQuotaNearlyUsed
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: halfpast, quota: stored_bytes }
            exp_annotations:
              summary: "default uses 95% of its quota stored_bytes."
              description: At the quota, new messages or topics are refused. Delete some, or raise it.
