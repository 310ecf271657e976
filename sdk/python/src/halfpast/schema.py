# Code generated from openapi.yaml by `make generate`. DO NOT EDIT.
"""The API's requests and replies, as the dictionaries that they are in JSON."""

from typing import Any, Literal, NotRequired, TypeAlias, TypedDict

Action: TypeAlias = Literal['publish', 'consume', 'read', 'admin']
Duration: TypeAlias = str
GroupMode: TypeAlias = Literal['cluster', 'broadcast', 'shared', 'ordered']
Name: TypeAlias = str
NamespaceName: TypeAlias = str
ProblemCode: TypeAlias = Literal['invalid', 'malformed_json', 'unknown_field', 'invalid_filter', 'unauthorized', 'forbidden', 'quota_exceeded', 'not_found', 'method_not_allowed', 'request_timeout', 'immutable_field', 'in_use', 'wrong_mode', 'stale_receipt', 'transaction_mismatch', 'already_decided', 'already_exists', 'too_large', 'idempotency_mismatch', 'overloaded', 'rate_limited', 'internal', 'unavailable', 'outcome_unknown']
TransactionState: TypeAlias = Literal['prepared', 'committed', 'rolled_back', 'unresolved']


class ApiKey(TypedDict):
    """An API key. Only its hash is stored."""
    created_at: "str"
    expires_at: NotRequired["str"]
    """When it stops working, with its tickets and streams. It stays in the list until it is revoked."""
    grants: "list[Grant]"
    id: "str"
    key: NotRequired["str"]
    """The bearer token; only in the reply that creates it."""
    last_used_at: NotRequired["str"]
    """The minute in which a request last came with it, or with one of its tickets."""
    name: "Name"


class ApiKeyPage(TypedDict):
    """One page of api keys."""
    api_keys: "list[ApiKey]"
    next_page: NotRequired["str"]
    """Present while there is more; send it as `page`."""


class AuditEvent(TypedDict):
    """One call that changed something."""
    action: "str"
    """The operation's id, such as `purgeDeadLetters`."""
    actor: "str"
    """The key's name, `admin`, or `halfpast` for what the server did by itself."""
    actor_id: NotRequired["str"]
    """The key's id. The admin token and the server have none."""
    at: "str"
    detail: "dict[str, Any]"
    """What else the call named, and what it changed. It holds no secrets and no bodies."""
    group: NotRequired["str"]
    producer: NotRequired["str"]
    topic: NotRequired["str"]


class AuditPage(TypedDict):
    """One page of the audit trail."""
    events: "list[AuditEvent]"
    next_page: NotRequired["str"]
    """Present while there is more; send it as `page`."""


class Batch(TypedDict):
    """All or nothing, across topics."""
    ack: NotRequired["list[str]"]
    """Receipts to settle in the same commit. If one is stale, nothing is written."""
    cancel_timers: NotRequired["list[TimerRef]"]
    """Cancelled before the messages are published."""
    messages: NotRequired["list[NewMessage]"]


class BatchResult(TypedDict):
    """In request order."""
    messages: "list[Published]"
    timers: "list[TimerOutcome]"


class Blocked(TypedDict):
    """What holds up a key or a queue."""
    full_queues: "list[int]"
    """Queues of an `ordered` group that wait because too many of their keys do."""
    messages: "list[Message]"
    """Messages that are out of attempts (no `deliver_at`) or wait for a retry (at `deliver_at`), with `attempt` and `error`. One that has failed before and is in flight again has the end of its lease there."""
    next_page: NotRequired["str"]
    """Present while there is more; send it as `page`."""


class Check(TypedDict):
    """One check and what came back."""
    at: "str"
    attempt: "int"
    error: NotRequired["str"]
    """Why the outcome is unknown."""
    outcome: "Literal['commit', 'rollback', 'unknown']"
    reply: NotRequired["str"]
    """The start of the reply."""
    status: NotRequired["int"]
    """The HTTP status, if there was a reply."""
    took: "Duration"


class CheckReply(TypedDict):
    """Only a 2xx with `commit` or `rollback` decides."""
    state: "str"
    """`commit`, `rollback` or `unknown`, in any letter case. `committed`, `rolled_back`, `COMMIT_MESSAGE`, `ROLLBACK_MESSAGE`, `CommitTransaction` and `RollbackTransaction` count too."""


class CheckRequest(TypedDict):
    """What a producer is asked."""
    attempt: "int"
    """From 1."""
    messages: "list[Message]"
    prepared_at: "str"
    producer: "Name"
    test: NotRequired["bool"]
    """Sent by the `test` call; no such transaction exists."""
    transaction_id: "Name"


class CommitRequest(TypedDict):
    """Settles each queue up to an offset."""
    consumer: "Name"
    offsets: "list[Offset]"


class Consumer(TypedDict):
    """An active consumer or, in `broadcast`, a remembered one."""
    in_flight: "int"
    lag: NotRequired["int"]
    """In `broadcast`."""
    name: "Name"
    queues: NotRequired["list[GroupQueue]"]
    """In `broadcast`."""


class Count(TypedDict):
    """How many messages or transactions were, or would be, affected."""
    count: "int"
    through: NotRequired["str"]
    """In a dry run on dead letters. Send it with the real call to leave out all that die later."""


class DeadLetterSelection(TypedDict):
    """Exactly one of `ids`, `error`, `error_equals` and `all`."""
    all: NotRequired["bool"]
    consumer: NotRequired["Name"]
    dry_run: NotRequired["bool"]
    error: NotRequired["str"]
    """A non-empty substring of the last error."""
    error_equals: NotRequired["str"]
    """The whole of the last error. `\"\"` selects those with no error."""
    ids: NotRequired["list[str]"]
    through: NotRequired["str"]
    """From a list or a dry run. Leaves out all that died after it."""


class Decision(TypedDict):
    """The outcome of a transaction. A repeat gets the same reply, once the transaction has taken effect."""
    id: "Name"
    messages: "list[Published]"
    """In the order of the prepare, without `queue` and `offset`; empty after a rollback."""
    state: "TransactionState"
    timers: "list[TimerOutcome]"
    """Empty while the commit waits."""
    waiting_for: NotRequired["Name"]


class ErrorCount(TypedDict):
    """Dead letters with one error."""
    count: "int"
    error: "str"


class ErrorCounts(TypedDict):
    """The 100 commonest errors among the newest 100,000 dead letters."""
    errors: "list[ErrorCount]"
    through: NotRequired["str"]
    """Send it with a redrive or purge to leave out all that die later."""


class ExtendRequest(TypedDict):
    """The receipts stay valid."""
    lease: NotRequired["Duration"]
    receipts: "list[str]"


class Grant(TypedDict):
    """Actions on topics and producers. A name may end in `*`."""
    actions: "list[Action]"
    groups: NotRequired["list[str]"]
    """The actions then apply only to these groups of the topics, and never to a topic itself. It cannot be empty, nor go with `producers` or `publish`."""
    producers: NotRequired["list[str]"]
    topics: NotRequired["list[str]"]


class Group(TypedDict):
    """A group's settings and status."""
    backoff: "list[Duration]"
    blocked: "int"
    """Messages that wait for `retry-now` or a skip."""
    consumer_expiry: "Duration"
    consumers: "list[Consumer]"
    """The first 1,000 by name."""
    created_at: "str"
    dead: "int"
    error: NotRequired["str"]
    """Present if its stored settings or state cannot be read."""
    expired: "int"
    """Messages lost to retention or to consumer expiry."""
    filter: "str"
    finished: "int"
    """Messages ever settled, filtered out, past their `ttl` or dead-lettered. Two readings give a rate."""
    health: "GroupHealth"
    in_flight: "int"
    lag: "int"
    """Unfinished messages, counted before filters."""
    lease: "Duration"
    max_attempts: "int"
    max_in_flight: NotRequired["int"]
    """Absent if there is no limit."""
    mode: "GroupMode"
    name: "Name"
    oldest_age: "Duration"
    on_exhausted: "Literal['dead_letter', 'block']"
    paused: "bool"
    push: NotRequired["Push"]
    queues: "list[GroupQueue]"
    rate: NotRequired["float"]
    """Absent if there is no limit."""
    retrying: "int"
    start: "str"
    tags: "str"
    topic: "Name"
    ttl_expired: "int"
    """Messages that were past their `ttl` when they would have been delivered."""


class GroupHealth(TypedDict):
    """The verdict on a group. The console, the CLI and the metric `halfpast_group_health` all show this one."""
    reasons: "list[HealthReason]"
    """The worst first. Empty when the status is `ok`."""
    status: "str"
    """`ok`, or that of the worst reason: `warning` or `critical`."""


class GroupPage(TypedDict):
    """One page of groups."""
    groups: "list[Group]"
    next_page: NotRequired["str"]
    """Present while there is more; send it as `page`."""


class GroupQueue(TypedDict):
    """A group's place in one queue. In `broadcast`, that of its slowest consumer."""
    head: "int"
    holder: NotRequired["Name"]
    lag: "int"
    next_offset: "int"
    """The first unsettled offset."""
    queue: "int"


class GroupSettings(TypedDict):
    """A field left out takes its default on create and stays on update; `null` restores the default."""
    backoff: NotRequired["list[Duration] | None"]
    """The wait after each nack; the last repeats. Default 10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 1h 2h."""
    consumer_expiry: NotRequired["str | None"]
    """An idle broadcast consumer is forgotten after this. Default `72h`."""
    filter: NotRequired["str | None"]
    """SQL92 over properties and `TAGS`."""
    lease: NotRequired["str | None"]
    """How long a delivery is held, `100ms` to `12h`. Default `30s`."""
    max_attempts: NotRequired["int | None"]
    """Nacks and expired leases that a message may cost; 0 is no limit. Default 17."""
    max_in_flight: NotRequired["int | None"]
    """The most unsettled deliveries of the whole group; in `broadcast`, of each consumer. By default there is no limit, or 16 with `push`."""
    mode: NotRequired["str | None"]
    """`cluster` (default), `broadcast`, `shared` (the default with `push`) or `ordered`. Fixed at creation."""
    on_exhausted: NotRequired["str | None"]
    """`dead_letter` (default), or `block` (not in `shared`)."""
    push: NotRequired["PushSettings | None"]
    """Has the messages sent to a URL, in `shared` and `ordered`. `null` makes it a pull group again."""
    rate: NotRequired["float | None"]
    """Deliveries a second; in `broadcast`, to each consumer. No span of `t` seconds has more than `rate` x `t` + max(1, `rate`). By default there is no limit."""
    start: NotRequired["str | None"]
    """`earliest` (default), `latest` or a time. Counts at creation, and for each new broadcast consumer."""
    tags: NotRequired["str | None"]
    """`*` (default) or a list such as `paid || shipped`."""


class GroupStanding(TypedDict):
    """Where a group stands with one message. `passed` is settled, filtered out or skipped over."""
    attempt: NotRequired["int"]
    """Deliveries so far, where known."""
    consumer: NotRequired["Name"]
    error: NotRequired["str"]
    """The last error, where known."""
    group: "Name"
    status: "Literal['waiting', 'in_flight', 'retrying', 'dead', 'passed']"


class Health(TypedDict):
    """The node is well."""
    status: "Literal['ok']"


class HealthReason(TypedDict):
    """One thing that is wrong with a group."""
    code: "str"
    """`unreadable`, `endpoint_gone`, `endpoint_failing`, `endpoint_throttled`, `blocked`, `held_up`, `paused`, `no_consumer`, `not_pushed`, `retrying`, `behind`, `dead_letters` or `messages_lost`. Later releases may add codes."""
    detail: "str"
    """For people to read."""
    status: "str"
    """`warning` or `critical`."""


class Identity(TypedDict):
    """The caller and the server."""
    access_control: "bool"
    """False if the server has no admin token."""
    grants: "list[Grant]"
    name: "str"
    """The key's name, or `admin`."""
    namespace: "NamespaceName"
    quotas: "Quotas"
    usage: NotRequired["Usage"]
    version: "str"
    """The server's version."""


class JobError(TypedDict):
    """Background work that is failing, and is being tried again."""
    error: "str"
    """The latest cause."""
    job: "str"
    """Such as `fire`, `outbox`, `schedule`, `retain` or `index`."""
    since: "str"
    """When it began to fail."""


class LossDismissal(TypedDict):
    """Which of a group's lost messages someone has dealt with."""
    expired: NotRequired["int"]
    """The group's `expired` as it was seen, to leave out what has been lost since. Default all."""


class Message(TypedDict):
    """A message as it is read back. Each optional field says where it appears."""
    attempt: NotRequired["int"]
    """In a delivery or a dead letter; from 1."""
    body: NotRequired["Any"]
    """Any JSON value. Key order, number digits and escapes are kept."""
    body_base64: NotRequired["str"]
    """Bytes, in place of `body`."""
    consumer: NotRequired["Name"]
    content_type: NotRequired["str"]
    """A label, returned as given."""
    dead_at: NotRequired["str"]
    """In a dead letter."""
    deliver_at: NotRequired["str"]
    """When a delayed message is or was due."""
    epoch: NotRequired["int"]
    """In a `cluster` or `broadcast` delivery: goes with the commit."""
    error: NotRequired["str"]
    """In a dead letter or a blocked message: the last error."""
    expires_at: NotRequired["str"]
    """If it has a `ttl`, once in the log. From then on no group delivers it, except by a redrive."""
    groups: NotRequired["list[GroupStanding]"]
    """In a lookup."""
    id: "str"
    """A UUID, the same through delay, retry, redrive and seek."""
    keys: NotRequired["list[str]"]
    """Business keys to look the message up by."""
    offset: NotRequired["int"]
    """Once in the log."""
    order_key: NotRequired["str"]
    """Messages that share it go to one queue, in order."""
    priority: NotRequired["int"]
    """On a priority topic."""
    producer: NotRequired["Name"]
    properties: NotRequired["dict[str, str]"]
    published_at: "str"
    queue: NotRequired["int"]
    """Once in the log."""
    receipt: NotRequired["str"]
    """In a delivery: settles this message, on any node."""
    redriven: NotRequired["bool"]
    """In a delivery of a redriven dead letter."""
    schedule: NotRequired["Name"]
    state: NotRequired["Literal['half', 'scheduled', 'stored']"]
    """In a lookup."""
    stored_at: NotRequired["str"]
    """When it entered the log, in whole milliseconds."""
    tag: NotRequired["str"]
    """For tag filters."""
    test: NotRequired["bool"]
    """In a push that the `test` call sent; no such message exists."""
    timer: NotRequired["Name"]
    topic: "Name"
    transaction_id: NotRequired["Name"]
    ttl: NotRequired["Duration"]


class MessagePage(TypedDict):
    """One page of messages."""
    messages: "list[Message]"
    next_page: NotRequired["str"]
    """Present while there is more; send it as `page`."""
    through: NotRequired["str"]
    """In a list of dead letters. Send it with a redrive or purge to leave out all that die later."""


class NackRequest(TypedDict):
    """Each message is charged an attempt."""
    dead: NotRequired["bool"]
    """Dead-letter at once."""
    delay: NotRequired["Duration"]
    error: NotRequired["str"]
    """Kept with a dead letter, up to 2 KiB. Text that is not valid Unicode is cleaned, never refused."""
    receipts: "list[str]"


class Namespace(TypedDict):
    """A whole Halfpast of its own, with its topics, producers and keys."""
    created_at: "str"
    name: "NamespaceName"
    quotas: "Quotas"
    schema: "str"
    """The PostgreSQL schema that has its `publish` function and `messages` view."""
    usage: NotRequired["Usage"]


class NamespacePage(TypedDict):
    """One page of namespaces."""
    namespaces: "list[Namespace]"
    next_page: NotRequired["str"]
    """Present while there is more; send it as `page`."""


class NamespaceSettings(TypedDict):
    """A field that is left out stays as it is."""
    quotas: NotRequired["Quotas"]


class NewApiKey(TypedDict):
    """A key to create."""
    grants: "list[Grant]"
    name: "Name"
    ttl: NotRequired["Duration"]


class NewMessage(TypedDict):
    """A message to publish: exactly one of `body` and `body_base64`, and at most one of `delay`, `deliver_at` and `delay_level`."""
    body: NotRequired["Any"]
    """Any JSON value. Key order, number digits and escapes are kept."""
    body_base64: NotRequired["str"]
    """Bytes, in place of `body`."""
    content_type: NotRequired["str"]
    """A label, returned as given."""
    delay: NotRequired["Duration"]
    delay_level: NotRequired["int"]
    """1 to 18 are 1s 5s 10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 1h 2h; 0 is no delay."""
    deliver_at: NotRequired["str"]
    """Deliver at this time. A past time is due now."""
    keys: NotRequired["list[str]"]
    """Business keys to look the message up by."""
    order_key: NotRequired["str"]
    """Messages that share it go to one queue, in order."""
    priority: NotRequired["int"]
    """0 (lowest) to `priority_levels` - 1."""
    properties: NotRequired["dict[str, str | float | bool]"]
    """A flat map for filters. A number or boolean is kept as its text."""
    tag: NotRequired["str"]
    """For tag filters. A tag list matches if it names any of the tag's parts, which `||` separates."""
    timer: NotRequired["Name"]
    topic: NotRequired["Name"]
    ttl: NotRequired["Duration"]


class NewTicket(TypedDict):
    """The ticket's filters apply on top of the reader's own."""
    filter: NotRequired["str"]
    tags: NotRequired["str"]
    ttl: NotRequired["Duration"]


class NewTransaction(TypedDict):
    """Half messages, and timers to cancel at commit. Delays count from prepare."""
    cancel_timers: NotRequired["list[TimerRef]"]
    check_after: NotRequired["Duration"]
    id: NotRequired["Name"]
    messages: NotRequired["list[NewMessage]"]
    order_key: NotRequired["str"]
    """The producer's transactions that share one take effect in the order in which their prepares were stored. Each message takes it, unless it has its own or its topic has priority levels."""


class Offset(TypedDict):
    """A place in a queue."""
    epoch: NotRequired["int"]
    """From the delivery. Without it, a commit is not checked against a seek, nack or change of holder."""
    next_offset: "int"
    """The last handled offset plus one."""
    queue: "int"


class Prepared(TypedDict):
    """A stored transaction."""
    id: "Name"
    messages: "list[Published]"
    """Ids, in request order."""
    state: "TransactionState"


class Problem(TypedDict):
    """An RFC 9457 problem. After a 4xx nothing was written."""
    code: "str"
    """A `ProblemCode`, or one that a later release has added; for that, go by `status`."""
    detail: "str"
    """The cause and the way out."""
    field: NotRequired["str"]
    """The field, parameter or header at fault, such as `messages[2].delay`."""
    position: NotRequired["int"]
    """Where a filter fails, in characters from 1."""
    status: "int"
    title: "str"
    """The phrase of the HTTP status."""


class Producer(TypedDict):
    """A source of transactions."""
    check_after: "Duration"
    check_interval: "Duration"
    check_timeout: "Duration"
    check_url: NotRequired["str"]
    """Without `admin`, credentials and query are hidden."""
    created_at: "str"
    max_checks: "int"
    name: "Name"
    on_exhausted: "Literal['park', 'rollback']"
    prepared: "int"
    """Counted up to 10,000."""
    secret: NotRequired["str"]
    """Signs the checks (`whsec_...`). Shown only with `admin`."""
    unresolved: "int"
    """Counted up to 10,000."""
    waiting: "int"
    """Commits that wait for an earlier transaction, counted up to 10,000."""
    waiting_since: NotRequired["str"]
    """When the oldest of those was committed."""


class ProducerPage(TypedDict):
    """One page of producers."""
    next_page: NotRequired["str"]
    """Present while there is more; send it as `page`."""
    producers: "list[Producer]"


class ProducerSettings(TypedDict):
    """A field left out takes its default on create and stays on update; `null` restores the default."""
    check_after: NotRequired["str | None"]
    """The first check comes this long after prepare. Default `60s`."""
    check_interval: NotRequired["str | None"]
    """Default `60s`."""
    check_timeout: NotRequired["str | None"]
    """Default `10s`, at most `60s`."""
    check_url: NotRequired["str | None"]
    """Where checks go. Without it the producer polls its own transactions."""
    max_checks: NotRequired["int | None"]
    """Default 15."""
    on_exhausted: NotRequired["str | None"]
    """`park` (default) or `rollback`."""


class Published(TypedDict):
    """`queue` and `offset` for a message that is in the log; `deliver_at` and `timer` for a delayed one."""
    deliver_at: NotRequired["str"]
    id: "str"
    offset: NotRequired["int"]
    queue: NotRequired["int"]
    replaced: NotRequired["str"]
    """The id of the pending message that this one replaced."""
    superseded_by: NotRequired["str"]
    """At a commit: the id of a message published later under the same timer name, which stands instead of this one."""
    timer: NotRequired["Name"]


class Push(TypedDict):
    """A push group's endpoint, and how it is doing."""
    format: "Literal['message', 'raw', 'cloudevents']"
    headers: "dict[str, str]"
    """Without `admin`, each value is `[hidden]`."""
    last_error: NotRequired["str"]
    """Of the latest push that failed, even if others have succeeded since."""
    last_success_at: NotRequired["str"]
    secret: NotRequired["str"]
    """Signs the pushes (`whsec_...`). Shown only with `admin`."""
    status: "Literal['ok', 'throttled', 'failing', 'gone']"
    """`throttled` waits after a 429, `failing` only probes, and `gone` was paused by a 410."""
    timeout: "Duration"
    url: "str"
    """Without `admin`, credentials and query are hidden."""


class PushSettings(TypedDict):
    """Merged by field, as a group's settings are. The secret is kept."""
    format: NotRequired["str | None"]
    """`message` (default), `raw` or `cloudevents`."""
    headers: NotRequired["dict[str, str] | None"]
    """Added to each request. They are replaced as a whole."""
    timeout: NotRequired["str | None"]
    """For one request and its reply. Default `10s`, at most `15m`. A push is leased for 5 s more."""
    url: NotRequired["str | None"]
    """Where each message is posted. A new push needs it."""


class PushTest(TypedDict):
    """A test push and what came back."""
    error: NotRequired["str"]
    """Why it is not ok."""
    ok: "bool"
    """The reply was a 2xx."""
    reply: NotRequired["str"]
    """The start of the reply."""
    status: NotRequired["int"]
    """The HTTP status, if there was a reply."""
    took: "Duration"


class QueueRange(TypedDict):
    """The offsets that a queue holds."""
    floor: "int"
    """The oldest offset kept."""
    head: "int"
    """The offset that the next message will get."""
    queue: "int"


class Quotas(TypedDict):
    """Each is unlimited if left out. A `PUT` that has `quotas` replaces them all, so `{}` lifts them. A quota refuses only new publishes, prepares, topics and waits: never a commit, a timer, a settle, a delete or the repeat of a stored write."""
    publish_rate: NotRequired["int"]
    """Messages published or prepared a second, over all nodes. Past it, 429 `rate_limited`."""
    stored_bytes: NotRequired["int"]
    """Bodies in logs, timers, half messages and dead letters, before compression. It may be judged up to 5 s late. Past it, 403 `quota_exceeded`, except for a batch that has `ack`."""
    topics: NotRequired["int"]
    """Topics. Past it, 403 `quota_exceeded`."""
    waiting: NotRequired["int"]
    """Open polls and streams on each node. Past it, 429 `rate_limited`."""


class ReadResult(TypedDict):
    """Messages read without a group."""
    cursor: "str"
    """Send it back to go on from here."""
    gap: NotRequired["bool"]
    """The cursor was behind retention, or from a log that no longer exists."""
    messages: "list[Message]"


class Receipts(TypedDict):
    """Receipts from deliveries."""
    receipts: "list[str]"


class ReceiveRequest(TypedDict):
    """`commit` or `ack` is done first."""
    ack: NotRequired["list[str]"]
    """Receipts."""
    commit: NotRequired["list[Offset]"]
    consumer: NotRequired["Name"]
    lease: NotRequired["Duration"]
    max: NotRequired["int"]
    """Default 10."""
    wait: NotRequired["Duration"]


class Received(TypedDict):
    """What was ready."""
    messages: "list[Message]"
    offsets: NotRequired["list[Offset]"]
    """In `cluster` and `broadcast`: ready to commit."""
    stale: NotRequired["list[str | int]"]
    """The receipts of `ack`, or queue numbers of `commit`, that were stale."""


class ReleaseRequest(TypedDict):
    """No message is charged an attempt."""
    delay: NotRequired["Duration"]
    receipts: "list[str]"


class Schedule(TypedDict):
    """Publishes once for each occurrence."""
    cron: "str"
    error: NotRequired["str"]
    """Why its last run could not be published. It is tried again each minute."""
    last_at: NotRequired["str"]
    """When it last published."""
    message: "NewMessage"
    name: "Name"
    next_at: NotRequired["str"]
    """Absent if it is paused, or never occurs again."""
    paused: "bool"
    timezone: "str"
    topic: "Name"
    upcoming: "list[str]"
    """Its next five runs, each with the offset of its own zone."""
    warnings: "list[str]"
    """Where Unix cron, Quartz or Spring would read `cron` otherwise, and how to say it plainly."""


class SchedulePage(TypedDict):
    """One page of schedules."""
    next_page: NotRequired["str"]
    """Present while there is more; send it as `page`."""
    schedules: "list[Schedule]"


class ScheduleSettings(TypedDict):
    """`cron` and `message` are required on create. A field left out stays on update."""
    cron: NotRequired["str"]
    """Five fields, six with leading seconds, or a descriptor such as `@daily`. Sunday is 0 or 7. If both day fields are restricted, either may match."""
    message: NotRequired["NewMessage"]
    timezone: NotRequired["str | None"]
    """An IANA name. Default `UTC`."""


class Secret(TypedDict):
    """A signing secret."""
    secret: "str"
    """`whsec_...`, as Standard Webhooks specifies."""


class SecretRotation(TypedDict):
    """How to change over to a new secret."""
    overlap: NotRequired["Duration"]


class SeekRequest(TypedDict):
    """Exactly one of `to` and `offsets`."""
    consumer: NotRequired["Name"]
    dry_run: NotRequired["bool"]
    offsets: NotRequired["list[Offset]"]
    """Queues left out stay as they are."""
    to: NotRequired["str"]
    """`earliest`, `latest` or a time."""


class SeekResult(TypedDict):
    """Every queue, before and after. In `broadcast`, of the slowest consumer moved."""
    after: "list[Offset]"
    before: "list[Offset]"
    exact: "bool"
    """The counts leave out what the group's filter refuses, for which the seek reads up to 100,000 messages or 64 MiB. If that was not enough, this is false and they are upper bounds."""
    redelivered: "int"
    """Finished messages that will come again, over all consumers moved."""
    skipped: "int"
    """Unfinished messages that will never come, over all consumers moved."""


class SkipRequest(TypedDict):
    """Blocked messages to dead-letter."""
    consumer: NotRequired["Name"]
    ids: "list[str]"


class StaleQueues(TypedDict):
    """The other entries were applied."""
    stale: "list[int]"


class StaleReceipts(TypedDict):
    """The other receipts were applied."""
    stale: "list[str]"


class Ticket(TypedDict):
    """Reads one topic's messages and stream until it expires or the key that made it is revoked."""
    expires_at: "str"
    ticket: "str"


class TimerMove(TypedDict):
    """Exactly one field."""
    delay: NotRequired["Duration"]
    deliver_at: NotRequired["str"]


class TimerOutcome(TypedDict):
    """What became of one of `cancel_timers`."""
    cancelled: "bool"
    """False if it was not pending."""
    timer: "Name"
    topic: "Name"


class TimerPage(TypedDict):
    """One page of timers."""
    next_page: NotRequired["str"]
    """Present while there is more; send it as `page`."""
    timers: "list[Message]"


class TimerRef(TypedDict):
    """A timer to cancel."""
    timer: "Name"
    topic: "Name"


class Topic(TypedDict):
    """A topic and its counts."""
    appended: "int"
    """Messages that ever entered the log."""
    created_at: "str"
    errors: "list[JobError]"
    """Background work of this topic that is failing. Empty when all is well."""
    keep_unconsumed: "bool"
    name: "Name"
    offsets: "list[QueueRange]"
    priority_levels: NotRequired["int"]
    """Only on a priority topic."""
    queues: "int"
    retained_by: "list[Name]"
    """Groups that keep messages past their retention."""
    retention: "Duration"
    set_aside: "int"
    """Stored rows that could not be applied, and were set aside."""
    stored: "int"
    """Messages in the log now."""
    timers: "int"
    """Pending timers, counted up to 10,000."""


class TopicPage(TypedDict):
    """One page of topics."""
    next_page: NotRequired["str"]
    """Present while there is more; send it as `page`."""
    topics: "list[Topic]"


class TopicSettings(TypedDict):
    """A field left out takes its default on create and stays on update; `null` restores the default."""
    keep_unconsumed: NotRequired["bool | None"]
    """Retention spares what some group has not finished. Default true."""
    priority_levels: NotRequired["int | None"]
    """In place of `queues`, and fixed at creation: one queue a level. Such a topic refuses `order_key` and has only `shared` groups."""
    queues: NotRequired["int | None"]
    """Fixed at creation. Default 4."""
    retention: NotRequired["str | None"]
    """How long a message is kept after `stored_at`. Default `72h`."""


class Transaction(TypedDict):
    """A transaction and its history. A decision is remembered for 72 hours from when it takes effect."""
    cancel_timers: "list[TimerRef]"
    checks: "list[Check]"
    """The last 100."""
    decided_at: NotRequired["str"]
    decided_by: NotRequired["Literal['api', 'check', 'exhaustion']"]
    """`api` is a call to commit or rollback."""
    id: "Name"
    messages: "list[TransactionMessage]"
    next_check_at: NotRequired["str"]
    order_key: NotRequired["str"]
    prepared_at: "str"
    producer: "Name"
    state: "TransactionState"
    waiting_for: NotRequired["Name"]


class TransactionMessage(TypedDict):
    """A message of a transaction."""
    id: "str"
    topic: "Name"


class TransactionPage(TypedDict):
    """One page of transactions."""
    next_page: NotRequired["str"]
    """Present while there is more; send it as `page`."""
    transactions: "list[Transaction]"


class Usage(TypedDict):
    """What a namespace uses of each quota."""
    publish_rate: NotRequired["int"]
    """Messages in about the last second, over all nodes. Absent without that quota."""
    stored_bytes: NotRequired["int"]
    """Absent while a large namespace is first counted, and from `/v1/whoami` in a namespace with no quotas."""
    topics: "int"
    waiting: "int"
    """On the node that answered."""
