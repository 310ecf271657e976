# Prometheus alert rules for Halfpast. Add this file to rule_files, and scrape /metrics of every node in
# a job whose name starts with "halfpast": one job for each database. With access control on, the scrape
# needs a key with the read action on all topics and producers.
#
# Metrics of topics, groups and transactions come from the database and are the same on every node, so the
# rules take their max. A sum would multiply them by the number of nodes.
groups:
  - name: halfpast-nodes
    rules:
      - alert: HalfpastNodeDown
        expr: up{job=~"halfpast.*"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          description: Check that the process runs, and that the scrape's token is valid.

      - alert: HalfpastDatabaseDown
        expr: halfpast_database_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot read PostgreSQL."
          description: The node's log has the cause. While no node can, the alerts on groups and transactions are silent.

      - alert: HalfpastWritesBlocked
        # HalfpastDatabaseDown covers a database that is away.
        expr: halfpast_writes_blocked{cause!="away"} == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot write: {{ $labels.cause }}."
          description: See "When writes fail" in docs/production.md.

      - alert: HalfpastWorkFailed
        # A source has no series until its first failure, and increase does not see that one.
        expr: >-
          increase(halfpast_failures_total[10m]) > 0
          or (halfpast_failures_total > 0 unless halfpast_failures_total offset 10m)
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.instance }} had a failure in {{ $labels.source }}."
          description: The node's log has the cause, under the same source. A failover causes some.

      - alert: HalfpastWorkKeepsFailing
        expr: increase(halfpast_failures_total[5m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps failing in {{ $labels.source }}."
          description: The node's log has the cause, under the same source.

      - alert: HalfpastRequestsFailing
        expr: >-
          sum by (job, instance) (rate(halfpast_http_requests_total{status=~"5.."}[5m]))
          / sum by (job, instance) (rate(halfpast_http_requests_total[5m])) > 0.01
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} fails {{ $value | humanizePercentage }} of requests."
          description: The node's log has the cause. A 503 means that PostgreSQL is away, or does not take writes.

      - alert: HalfpastOverloaded
        # A namespace's quotas answer 429 too, and have an alert of their own.
        expr: >-
          sum by (job, instance) (rate(halfpast_http_requests_total{status="429"}[5m]) unless on (job, instance, ns)
          rate(halfpast_quota_refusals_total{quota=~"publish_rate|waiting"}[5m]) > 0) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} turns requests away with 429."
          description: Add a node, or raise --max-bytes-in-flight or --max-waiting.

      - alert: HalfpastPoolExhausted
        # The rate is the mean number of callers that are waiting.
        expr: rate(halfpast_db_pool_wait_seconds_total[5m]) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} waits for database connections."
          description: Look for slow disks or locks in PostgreSQL. If it has room, raise --pool-size.

      - alert: HalfpastTimersLate
        expr: histogram_quantile(0.99, sum by (job, le) (rate(halfpast_timer_lateness_seconds_bucket[5m]))) > 10
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Timers fire more than 10 seconds late.
          description: More are due than PostgreSQL can take, or the nodes are catching up after downtime.

  - name: halfpast-background
    rules:
      - alert: HalfpastOutboxStuck
        expr: >-
          max by (job, ns) (halfpast_outbox_oldest_age_seconds) > 60
          and max by (job, ns) (halfpast_outbox_rows) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Messages published from SQL have waited over a minute to reach their topics.
          description: The nodes' logs have any failure. With none, more are published than the nodes can move.

      - alert: HalfpastRowsSetAside
        expr: max by (job, ns, kind) (halfpast_set_aside_rows) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Stored rows of kind {{ $labels.kind }} could not be applied: {{ $value }}."
          description: They are kept, and not delivered. See docs/background.md.

      - alert: HalfpastTopicJobsFailing
        expr: max by (job, ns, topic) (halfpast_topic_failing_jobs) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Background work on {{ $labels.topic }} keeps failing."
          description: The topic's status has the error. Other topics are not held up.

  - name: halfpast-groups
    rules:
      - alert: HalfpastGroupStuck
        expr: >-
          max by (job, ns, topic, group) (halfpast_group_oldest_age_seconds) > 900
          and max by (job, ns, topic, group) (increase(halfpast_group_finished_total[15m])) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.topic }}/{{ $labels.group }} has work and has finished nothing for 15 minutes."
          description: Its page in the console shows whether it is paused, has no consumer, or is retrying.

      - alert: HalfpastGroupCritical
        # The reasons that are left out have alerts of their own.
        expr: max by (job, ns, topic, group, reason) (halfpast_group_health{status="critical", reason!~"blocked|endpoint_.*"}) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.topic }}/{{ $labels.group }} is critical: {{ $labels.reason }}."
          description: The group's health, in the API, the CLI and the console, has the detail.

      - alert: HalfpastGroupFallingBehind
        expr: >-
          max by (job, ns, topic, group) (halfpast_group_lag) > 1000
          and max by (job, ns, topic, group) (deriv(halfpast_group_lag[10m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.topic }}/{{ $labels.group }} has a large lag that keeps growing."
          description: Add consumers. A cluster group can use no more of them than the topic has queues.

      - alert: HalfpastGroupBlocked
        expr: max by (job, ns, topic, group) (halfpast_group_blocked) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Messages that are out of attempts hold up {{ $labels.topic }}/{{ $labels.group }}: {{ $value }}."
          description: Their keys or queues wait until you retry or skip them.

      - alert: HalfpastPushDown
        expr: max by (job, ns, topic, group, status) (halfpast_group_push_status{status=~"failing|gone"}) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The endpoint of {{ $labels.topic }}/{{ $labels.group }} is {{ $labels.status }}."
          description: The group shows its last error. One that is gone stays paused until you resume it.

      - alert: HalfpastDeadLetters
        expr: max by (job, ns, topic, group) (halfpast_group_dead_letters) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.topic }}/{{ $labels.group }} has dead letters: {{ $value }}."
          description: The console groups them by error. Fix the consumer and redrive them, or purge them.

      - alert: HalfpastMessagesExpired
        expr: max by (job, ns, topic, group) (increase(halfpast_group_expired_total[15m])) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.topic }}/{{ $labels.group }} lost messages that it had not finished."
          description: Retention overtook it, or a broadcast consumer expired. See keep_unconsumed and consumer_expiry.

  - name: halfpast-transactions
    rules:
      - alert: HalfpastTransactionsUnresolved
        expr: max by (job, ns, producer) (halfpast_transactions_undecided{state="unresolved"}) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.producer }} has transactions that ran out of checks: {{ $value }}."
          description: Their messages wait. Fix the check_url and recheck, or commit or roll back each one.

      - alert: HalfpastCommitsWaiting
        expr: max by (job, ns, producer) (halfpast_transactions_waiting_oldest_age_seconds) > 300
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "A commit of {{ $labels.producer }} has waited {{ $value | humanizeDuration }} for an earlier transaction."
          description: List its transactions with ?waiting=true, and decide the ones that they wait for.

      - alert: HalfpastChecksUndecided
        expr: >-
          sum by (job) (rate(halfpast_checks_total{outcome="unknown"}[5m]))
          / sum by (job) (rate(halfpast_checks_total[5m])) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Most check-backs decide nothing.
          description: A prepared transaction's page in the console shows what each check got back.

  - name: halfpast-namespaces
    rules:
      - alert: HalfpastQuotaNearlyUsed
        expr: max by (job, ns, quota) (halfpast_quota_usage / halfpast_quota_limit) > 0.9
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: '{{ or $labels.ns "default" }} uses {{ $value | humanizePercentage }} of its quota {{ $labels.quota }}.'
          description: At the quota, new messages or topics are refused. Delete some, or raise it.

      - alert: HalfpastQuotaRefusing
        expr: sum by (job, ns, quota) (rate(halfpast_quota_refusals_total[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: '{{ or $labels.ns "default" }} is at its quota {{ $labels.quota }}.'
          description: Its requests are being refused. See docs/namespaces.md.
