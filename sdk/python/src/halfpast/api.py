# Code generated from openapi.yaml by `make generate`. DO NOT EDIT.
"""One method for each operation of the API but its streams. A method sends one request, and does not retry."""

from collections.abc import Awaitable, Callable
from typing import Any, Unpack, cast

from . import schema
from ._http import Request


class Api:
    def __init__(self, send: Callable[[Request], Any]) -> None:
        self._send = send

    def get_health(self, /) -> schema.Health:
        """Is the process alive. Does not touch the database."""
        return cast(schema.Health, self._send(Request("GET", "/healthz")))

    def get_metrics(self, /) -> bytes:
        """Prometheus metrics. Cheap at any backlog."""
        return cast(bytes, self._send(Request("GET", "/metrics", decode=False)))

    def get_open_api(self, /) -> bytes:
        """This document. Generate clients from it."""
        return cast(bytes, self._send(Request("GET", "/openapi.yaml", decode=False)))

    def get_readiness(self, /) -> schema.Health:
        """Can the node serve. A 503, which says why, while a write would fail or the node is stopping."""
        return cast(schema.Health, self._send(Request("GET", "/readyz")))

    def list_api_keys(self, /, *, limit: int | None = None, page: str | None = None) -> schema.ApiKeyPage:
        """List API keys. Oldest first."""
        return cast(schema.ApiKeyPage, self._send(Request("GET", "/v1/api-keys", query={"limit": limit, "page": page})))

    def create_api_key(self, /, **fields: Unpack[schema.NewApiKey]) -> schema.ApiKey:
        """Create an API key. The reply shows the key once."""
        return cast(schema.ApiKey, self._send(Request("POST", "/v1/api-keys", json=fields)))

    def revoke_api_key(self, api_key: str, /) -> None:
        """Revoke an API key. Ends its open streams and its tickets and, if it has an expiry, revokes the keys that it made."""
        self._send(Request("DELETE", "/v1/api-keys/{api_key}", path={"api_key": api_key}, decode=False))

    def get_api_key(self, api_key: str, /) -> schema.ApiKey:
        """Get an API key. Without the key itself."""
        return cast(schema.ApiKey, self._send(Request("GET", "/v1/api-keys/{api_key}", path={"api_key": api_key})))

    def list_audit_events(self, /, *, since: str | None = None, actor: str | None = None, topic: str | None = None, limit: int | None = None, page: str | None = None) -> schema.AuditPage:
        """List the audit trail. Who changed what, newest first. Each event is stored in the same transaction as its change, and kept for 90 days."""
        return cast(schema.AuditPage, self._send(Request("GET", "/v1/audit", query={"since": since, "actor": actor, "topic": topic, "limit": limit, "page": page})))

    def list_all_groups(self, /, *, limit: int | None = None, page: str | None = None) -> schema.GroupPage:
        """List the groups of every topic. By topic and name; only those that the caller may read."""
        return cast(schema.GroupPage, self._send(Request("GET", "/v1/groups", query={"limit": limit, "page": page})))

    def list_namespaces(self, /, *, limit: int | None = None, page: str | None = None) -> schema.NamespacePage:
        """List namespaces. By name, `default` among them."""
        return cast(schema.NamespacePage, self._send(Request("GET", "/v1/namespaces", query={"limit": limit, "page": page})))

    def delete_namespace(self, namespace: schema.NamespaceName, /, *, force: bool | None = None) -> None:
        """Delete a namespace. Drops its schema. With topics or producers it needs `force`. `default` cannot be deleted."""
        self._send(Request("DELETE", "/v1/namespaces/{namespace}", path={"namespace": namespace}, query={"force": force}, decode=False))

    def get_namespace(self, namespace: schema.NamespaceName, /) -> schema.Namespace:
        """Get a namespace. Its schema, its quotas and its usage."""
        return cast(schema.Namespace, self._send(Request("GET", "/v1/namespaces/{namespace}", path={"namespace": namespace})))

    def put_namespace(self, namespace: schema.NamespaceName, /, *, if_none_match: str | None = None, **fields: Unpack[schema.NamespaceSettings]) -> schema.Namespace:
        """Create or update a namespace. Safe on every deploy. It is a 409 if the namespace's schema exists and is not Halfpast's."""
        return cast(schema.Namespace, self._send(Request("PUT", "/v1/namespaces/{namespace}", json=fields, header={"If-None-Match": if_none_match}, path={"namespace": namespace})))

    def list_producers(self, /, *, limit: int | None = None, page: str | None = None) -> schema.ProducerPage:
        """List producers. By name; only those that the caller may read."""
        return cast(schema.ProducerPage, self._send(Request("GET", "/v1/producers", query={"limit": limit, "page": page})))

    def delete_producer(self, producer: schema.Name, /) -> None:
        """Delete a producer. With undecided transactions it is a 409."""
        self._send(Request("DELETE", "/v1/producers/{producer}", path={"producer": producer}, decode=False))

    def get_producer(self, producer: schema.Name, /) -> schema.Producer:
        """Get a producer. Its settings and undecided transactions."""
        return cast(schema.Producer, self._send(Request("GET", "/v1/producers/{producer}", path={"producer": producer})))

    def put_producer(self, producer: schema.Name, /, *, if_none_match: str | None = None, **fields: Unpack[schema.ProducerSettings]) -> schema.Producer:
        """Create or update a producer. Safe on every deploy: the secret stays the same. Whoever sets `check_url` is sent the half messages and decides them, so `admin` on a producer covers its transactions in every topic."""
        return cast(schema.Producer, self._send(Request("PUT", "/v1/producers/{producer}", json=fields, header={"If-None-Match": if_none_match}, path={"producer": producer})))

    def recheck_transactions(self, producer: schema.Name, /) -> schema.Count:
        """Check unresolved transactions again. Each gets `max_checks` more checks."""
        return cast(schema.Count, self._send(Request("POST", "/v1/producers/{producer}/recheck", path={"producer": producer})))

    def rotate_producer_secret(self, producer: schema.Name, /, **fields: Unpack[schema.SecretRotation]) -> schema.Secret:
        """Give a producer a new secret. During the overlap each check carries the signatures of both the new secret and the one before it."""
        return cast(schema.Secret, self._send(Request("POST", "/v1/producers/{producer}/rotate-secret", json=fields, path={"producer": producer})))

    def test_producer(self, producer: schema.Name, /) -> schema.Check:
        """Send a test check. Sends one signed check with `test: true`."""
        return cast(schema.Check, self._send(Request("POST", "/v1/producers/{producer}/test", path={"producer": producer})))

    def list_transactions(self, producer: schema.Name, /, *, state: schema.TransactionState | None = None, waiting: bool | None = None, older_than: schema.Duration | None = None, newest_first: bool | None = None, limit: int | None = None, page: str | None = None) -> schema.TransactionPage:
        """List transactions. Oldest first, by the time of prepare."""
        return cast(schema.TransactionPage, self._send(Request("GET", "/v1/producers/{producer}/transactions", path={"producer": producer}, query={"state": state, "waiting": waiting, "older_than": older_than, "newest_first": newest_first, "limit": limit, "page": page})))

    def prepare_transaction(self, producer: schema.Name, /, *, idempotency_key: str | None = None, traceparent: str | None = None, tracestate: str | None = None, baggage: str | None = None, **fields: Unpack[schema.NewTransaction]) -> schema.Prepared:
        """Prepare a transaction. Stores half messages, which no consumer sees before commit. Needs `publish` on every topic that it names. Other content under the same id, or an id that was rolled back, is a 409. Without an `id`, an `Idempotency-Key` makes it safe to repeat."""
        return cast(schema.Prepared, self._send(Request("POST", "/v1/producers/{producer}/transactions", json=fields, header={"Idempotency-Key": idempotency_key, "traceparent": traceparent, "tracestate": tracestate, "baggage": baggage}, path={"producer": producer})))

    def get_transaction(self, producer: schema.Name, transaction: schema.Name, /) -> schema.Transaction:
        """Get a transaction. With the history of its checks."""
        return cast(schema.Transaction, self._send(Request("GET", "/v1/producers/{producer}/transactions/{transaction}", path={"producer": producer, "transaction": transaction})))

    def check_transaction(self, producer: schema.Name, transaction: schema.Name, /) -> schema.Transaction:
        """Check a transaction now. Waits for the answer, and applies it. An unknown one does not count towards `max_checks`."""
        return cast(schema.Transaction, self._send(Request("POST", "/v1/producers/{producer}/transactions/{transaction}/check", path={"producer": producer, "transaction": transaction})))

    def commit_transaction(self, producer: schema.Name, transaction: schema.Name, /) -> schema.Decision:
        """Commit a transaction. The first decision wins; after a rollback this is a 409. Needs `publish` on every topic of the transaction, or `admin` on the producer. Behind an undecided transaction with the same `order_key` it is durable and final, but has no effect yet, and answers with `waiting_for`."""
        return cast(schema.Decision, self._send(Request("POST", "/v1/producers/{producer}/transactions/{transaction}/commit", path={"producer": producer, "transaction": transaction})))

    def rollback_transaction(self, producer: schema.Name, transaction: schema.Name, /) -> schema.Decision:
        """Roll a transaction back. The first decision wins; after a commit this is a 409. Needs `publish` on every topic of the transaction, or `admin` on the producer. It never waits for an earlier transaction."""
        return cast(schema.Decision, self._send(Request("POST", "/v1/producers/{producer}/transactions/{transaction}/rollback", path={"producer": producer, "transaction": transaction})))

    def publish_batch(self, /, *, idempotency_key: str | None = None, traceparent: str | None = None, tracestate: str | None = None, baggage: str | None = None, **fields: Unpack[schema.Batch]) -> schema.BatchResult:
        """Publish, cancel and ack atomically. Needs `publish` on every topic that it names, and `consume` on the topic of every receipt."""
        return cast(schema.BatchResult, self._send(Request("POST", "/v1/publish", json=fields, header={"Idempotency-Key": idempotency_key, "traceparent": traceparent, "tracestate": tracestate, "baggage": baggage})))

    def list_topics(self, /, *, limit: int | None = None, page: str | None = None) -> schema.TopicPage:
        """List topics. By name; only those that the caller may read."""
        return cast(schema.TopicPage, self._send(Request("GET", "/v1/topics", query={"limit": limit, "page": page})))

    def delete_topic(self, topic: schema.Name, /, *, force: bool | None = None) -> None:
        """Delete a topic. Deletes its groups, timers and schedules too. With pending timers, unconsumed messages or dead letters it needs `force`; with undecided transactions it is always a 409."""
        self._send(Request("DELETE", "/v1/topics/{topic}", path={"topic": topic}, query={"force": force}, decode=False))

    def get_topic(self, topic: schema.Name, /) -> schema.Topic:
        """Get a topic. Its settings and counts."""
        return cast(schema.Topic, self._send(Request("GET", "/v1/topics/{topic}", path={"topic": topic})))

    def put_topic(self, topic: schema.Name, /, *, if_none_match: str | None = None, **fields: Unpack[schema.TopicSettings]) -> schema.Topic:
        """Create or update a topic. Safe on every deploy."""
        return cast(schema.Topic, self._send(Request("PUT", "/v1/topics/{topic}", json=fields, header={"If-None-Match": if_none_match}, path={"topic": topic})))

    def list_groups(self, topic: schema.Name, /, *, limit: int | None = None, page: str | None = None) -> schema.GroupPage:
        """List a topic's groups. By name."""
        return cast(schema.GroupPage, self._send(Request("GET", "/v1/topics/{topic}/groups", path={"topic": topic}, query={"limit": limit, "page": page})))

    def delete_group(self, topic: schema.Name, group: schema.Name, /, *, force: bool | None = None) -> None:
        """Delete a group. With dead letters it needs `force`."""
        self._send(Request("DELETE", "/v1/topics/{topic}/groups/{group}", path={"topic": topic, "group": group}, query={"force": force}, decode=False))

    def get_group(self, topic: schema.Name, group: schema.Name, /) -> schema.Group:
        """Get a group. Its settings, lag, queues and consumers."""
        return cast(schema.Group, self._send(Request("GET", "/v1/topics/{topic}/groups/{group}", path={"topic": topic, "group": group})))

    def put_group(self, topic: schema.Name, group: schema.Name, /, *, if_none_match: str | None = None, **fields: Unpack[schema.GroupSettings]) -> schema.Group:
        """Create or update a group. Safe on every deploy. Creates a missing topic, unless the server forbids that. A changed filter applies to messages not yet passed. Setting `push`, and any `PUT` of a push group, needs `admin`."""
        return cast(schema.Group, self._send(Request("PUT", "/v1/topics/{topic}/groups/{group}", json=fields, header={"If-None-Match": if_none_match}, path={"topic": topic, "group": group})))

    def ack_messages(self, topic: schema.Name, group: schema.Name, /, **fields: Unpack[schema.Receipts]) -> schema.StaleReceipts:
        """Settle messages. Each receipt settles its own message and no other."""
        return cast(schema.StaleReceipts, self._send(Request("POST", "/v1/topics/{topic}/groups/{group}/ack", json=fields, path={"topic": topic, "group": group})))

    def list_blocked(self, topic: schema.Name, group: schema.Name, /, *, limit: int | None = None, page: str | None = None) -> schema.Blocked:
        """List what holds up a key or queue. By consumer, queue and offset."""
        return cast(schema.Blocked, self._send(Request("GET", "/v1/topics/{topic}/groups/{group}/blocked", path={"topic": topic, "group": group}, query={"limit": limit, "page": page})))

    def skip_blocked(self, topic: schema.Name, group: schema.Name, /, **fields: Unpack[schema.SkipRequest]) -> schema.Count:
        """Skip blocked messages. They are dead-lettered, and their key or queue goes on."""
        return cast(schema.Count, self._send(Request("POST", "/v1/topics/{topic}/groups/{group}/blocked/skip", json=fields, path={"topic": topic, "group": group})))

    def commit_offsets(self, topic: schema.Name, group: schema.Name, /, **fields: Unpack[schema.CommitRequest]) -> schema.StaleQueues:
        """Commit offsets. In `cluster` and `broadcast`. An entry is stale if its epoch is old, the queue is another's, or it is past what was delivered."""
        return cast(schema.StaleQueues, self._send(Request("POST", "/v1/topics/{topic}/groups/{group}/commit", json=fields, path={"topic": topic, "group": group})))

    def list_dead_letters(self, topic: schema.Name, group: schema.Name, /, *, error: str | None = None, error_equals: str | None = None, search: str | None = None, through: str | None = None, limit: int | None = None, page: str | None = None) -> schema.MessagePage:
        """List dead letters. Oldest first."""
        return cast(schema.MessagePage, self._send(Request("GET", "/v1/topics/{topic}/groups/{group}/dead-letters", path={"topic": topic, "group": group}, query={"error": error, "error_equals": error_equals, "search": search, "through": through, "limit": limit, "page": page})))

    def count_dead_letter_errors(self, topic: schema.Name, group: schema.Name, /) -> schema.ErrorCounts:
        """Count dead letters by error. Commonest first."""
        return cast(schema.ErrorCounts, self._send(Request("GET", "/v1/topics/{topic}/groups/{group}/dead-letters/errors", path={"topic": topic, "group": group})))

    def purge_dead_letters(self, topic: schema.Name, group: schema.Name, /, **fields: Unpack[schema.DeadLetterSelection]) -> schema.Count:
        """Purge dead letters. They are deleted for good."""
        return cast(schema.Count, self._send(Request("POST", "/v1/topics/{topic}/groups/{group}/dead-letters/purge", json=fields, path={"topic": topic, "group": group})))

    def redrive_dead_letters(self, topic: schema.Name, group: schema.Name, /, **fields: Unpack[schema.DeadLetterSelection]) -> schema.Count:
        """Redrive dead letters. They come to this group alone, with the same id and `redriven: true`, from attempt 1."""
        return cast(schema.Count, self._send(Request("POST", "/v1/topics/{topic}/groups/{group}/dead-letters/redrive", json=fields, path={"topic": topic, "group": group})))

    def dismiss_loss(self, topic: schema.Name, group: schema.Name, /, **fields: Unpack[schema.LossDismissal]) -> schema.Group:
        """Dismiss lost messages. Ends the health reason `messages_lost`, until more are lost. `expired` does not change."""
        return cast(schema.Group, self._send(Request("POST", "/v1/topics/{topic}/groups/{group}/dismiss-loss", json=fields, path={"topic": topic, "group": group})))

    def extend_leases(self, topic: schema.Name, group: schema.Name, /, **fields: Unpack[schema.ExtendRequest]) -> schema.StaleReceipts:
        """Extend leases. For work that takes longer than the lease."""
        return cast(schema.StaleReceipts, self._send(Request("POST", "/v1/topics/{topic}/groups/{group}/extend", json=fields, path={"topic": topic, "group": group})))

    def nack_messages(self, topic: schema.Name, group: schema.Name, /, **fields: Unpack[schema.NackRequest]) -> schema.StaleReceipts:
        """Fail messages. They come again after a backoff, or are dead-lettered or blocked when out of attempts."""
        return cast(schema.StaleReceipts, self._send(Request("POST", "/v1/topics/{topic}/groups/{group}/nack", json=fields, path={"topic": topic, "group": group})))

    def pause_group(self, topic: schema.Name, group: schema.Name, /) -> schema.Group:
        """Pause a group. Nothing is delivered; what is in flight can still be settled."""
        return cast(schema.Group, self._send(Request("POST", "/v1/topics/{topic}/groups/{group}/pause", path={"topic": topic, "group": group})))

    def receive_messages(self, topic: schema.Name, group: schema.Name, /, **fields: Unpack[schema.ReceiveRequest]) -> schema.Received:
        """Receive, by long poll. Returns all that is ready, up to `max`. In `cluster` and `broadcast` it starts at each queue's first unsettled message, so what was not committed comes again. A push group answers 409."""
        return cast(schema.Received, self._send(Request("POST", "/v1/topics/{topic}/groups/{group}/receive", json=fields, path={"topic": topic, "group": group})))

    def release_messages(self, topic: schema.Name, group: schema.Name, /, **fields: Unpack[schema.ReleaseRequest]) -> schema.StaleReceipts:
        """Hand messages back. At no cost in attempts. They come again at once, or after `delay`."""
        return cast(schema.StaleReceipts, self._send(Request("POST", "/v1/topics/{topic}/groups/{group}/release", json=fields, path={"topic": topic, "group": group})))

    def resume_group(self, topic: schema.Name, group: schema.Name, /) -> schema.Group:
        """Resume a group. Wakes its waiting consumers."""
        return cast(schema.Group, self._send(Request("POST", "/v1/topics/{topic}/groups/{group}/resume", path={"topic": topic, "group": group})))

    def list_retries(self, topic: schema.Name, group: schema.Name, /, *, limit: int | None = None, page: str | None = None) -> schema.MessagePage:
        """List what waits for a retry and holds nothing up. By consumer, queue and offset, each with its `attempt`, its `error`, and in `deliver_at` the time of the retry. A failing message that holds up a key or a queue is under `blocked`."""
        return cast(schema.MessagePage, self._send(Request("GET", "/v1/topics/{topic}/groups/{group}/retries", path={"topic": topic, "group": group}, query={"limit": limit, "page": page})))

    def retry_now(self, topic: schema.Name, group: schema.Name, /) -> schema.Group:
        """End every backoff. Retrying and blocked messages become ready."""
        return cast(schema.Group, self._send(Request("POST", "/v1/topics/{topic}/groups/{group}/retry-now", path={"topic": topic, "group": group})))

    def rotate_group_secret(self, topic: schema.Name, group: schema.Name, /, **fields: Unpack[schema.SecretRotation]) -> schema.Secret:
        """Give a push group a new secret. During the overlap each push carries the signatures of both the new secret and the one before it."""
        return cast(schema.Secret, self._send(Request("POST", "/v1/topics/{topic}/groups/{group}/rotate-secret", json=fields, path={"topic": topic, "group": group})))

    def seek_group(self, topic: schema.Name, group: schema.Name, /, **fields: Unpack[schema.SeekRequest]) -> schema.SeekResult:
        """Move a group. Safe while consumers are live: their receipts and epochs become stale."""
        return cast(schema.SeekResult, self._send(Request("POST", "/v1/topics/{topic}/groups/{group}/seek", json=fields, path={"topic": topic, "group": group})))

    def test_push(self, topic: schema.Name, group: schema.Name, /) -> schema.PushTest:
        """Send a test push. Sends one signed request, about no real message, to a push group's URL. It changes nothing in the group."""
        return cast(schema.PushTest, self._send(Request("POST", "/v1/topics/{topic}/groups/{group}/test", path={"topic": topic, "group": group})))

    def lookup_messages(self, topic: schema.Name, /, *, key: str | None = None, timer: str | None = None, limit: int | None = None, page: str | None = None) -> schema.MessagePage:
        """Find messages by key. Every half, scheduled or stored message with that key or order key, or else with that timer's name."""
        return cast(schema.MessagePage, self._send(Request("GET", "/v1/topics/{topic}/lookup", path={"topic": topic}, query={"key": key, "timer": timer, "limit": limit, "page": page})))

    def read_messages(self, topic: schema.Name, /, *, cursor: str | None = None, start: str | None = None, tags: str | None = None, filter: str | None = None, max: int | None = None, wait: schema.Duration | None = None, ticket: str | None = None, last_event_id: str | None = None) -> schema.ReadResult:
        """Read without a group. Keeps no state on the server."""
        return cast(schema.ReadResult, self._send(Request("GET", "/v1/topics/{topic}/messages", header={"Last-Event-ID": last_event_id}, path={"topic": topic}, query={"cursor": cursor, "start": start, "tags": tags, "filter": filter, "max": max, "wait": wait, "ticket": ticket})))

    def publish_message(self, topic: schema.Name, /, *, idempotency_key: str | None = None, traceparent: str | None = None, tracestate: str | None = None, baggage: str | None = None, **fields: Unpack[schema.NewMessage]) -> schema.Published:
        """Publish one message. Creates a missing topic, unless the server forbids that."""
        return cast(schema.Published, self._send(Request("POST", "/v1/topics/{topic}/messages", json=fields, header={"Idempotency-Key": idempotency_key, "traceparent": traceparent, "tracestate": tracestate, "baggage": baggage}, path={"topic": topic})))

    def get_message(self, topic: schema.Name, id: str, /) -> schema.Message:
        """Find a message by id. A half, scheduled or stored message, with where each group stands."""
        return cast(schema.Message, self._send(Request("GET", "/v1/topics/{topic}/messages/{id}", path={"topic": topic, "id": id})))

    def get_raw_body(self, topic: schema.Name, id: str, /) -> bytes:
        """Download a message's bytes. What was sent to `.../raw`, byte for byte. Of any other message, the bytes of `body_base64`, the text of a string whose `content_type` is text or a form, or else `body` as compact JSON."""
        return cast(bytes, self._send(Request("GET", "/v1/topics/{topic}/messages/{id}/raw", path={"topic": topic, "id": id}, decode=False)))

    def publish_raw(self, topic: schema.Name, content: bytes, /, *, tag: str | None = None, key: list[str] | None = None, property: list[str] | None = None, order_key: str | None = None, delay: schema.Duration | None = None, deliver_at: str | None = None, delay_level: int | None = None, timer: schema.Name | None = None, priority: int | None = None, ttl: schema.Duration | None = None, idempotency_key: str | None = None, traceparent: str | None = None, tracestate: str | None = None, baggage: str | None = None, content_type: str = "application/octet-stream") -> schema.Published:
        """Publish the request's bytes. They come back in `body` as JSON if sent as JSON, as a string if sent as text or a form and valid UTF-8, else in `body_base64`; and byte for byte from `.../messages/{id}/raw`. The `ce-*` headers of a CloudEvent become properties of the same names in lower case, decoded once. They never cause a refusal, lose to `property`, and are no part of what an idempotency key compares."""
        return cast(schema.Published, self._send(Request("POST", "/v1/topics/{topic}/raw", content=content, header={"Idempotency-Key": idempotency_key, "traceparent": traceparent, "tracestate": tracestate, "baggage": baggage, "Content-Type": content_type}, path={"topic": topic}, query={"tag": tag, "key": key, "property": property, "order_key": order_key, "delay": delay, "deliver_at": deliver_at, "delay_level": delay_level, "timer": timer, "priority": priority, "ttl": ttl})))

    def list_schedules(self, topic: schema.Name, /, *, limit: int | None = None, page: str | None = None) -> schema.SchedulePage:
        """List schedules. By name."""
        return cast(schema.SchedulePage, self._send(Request("GET", "/v1/topics/{topic}/schedules", path={"topic": topic}, query={"limit": limit, "page": page})))

    def delete_schedule(self, topic: schema.Name, schedule: schema.Name, /) -> None:
        """Delete a schedule. What it has published stays."""
        self._send(Request("DELETE", "/v1/topics/{topic}/schedules/{schedule}", path={"topic": topic, "schedule": schedule}, decode=False))

    def get_schedule(self, topic: schema.Name, schedule: schema.Name, /) -> schema.Schedule:
        """Get a schedule. With its next and last occurrence."""
        return cast(schema.Schedule, self._send(Request("GET", "/v1/topics/{topic}/schedules/{schedule}", path={"topic": topic, "schedule": schedule})))

    def put_schedule(self, topic: schema.Name, schedule: schema.Name, /, *, if_none_match: str | None = None, **fields: Unpack[schema.ScheduleSettings]) -> schema.Schedule:
        """Create or update a schedule. It publishes once for each occurrence, however many nodes run, and once after downtime. Its message takes no delay."""
        return cast(schema.Schedule, self._send(Request("PUT", "/v1/topics/{topic}/schedules/{schedule}", json=fields, header={"If-None-Match": if_none_match}, path={"topic": topic, "schedule": schedule})))

    def pause_schedule(self, topic: schema.Name, schedule: schema.Name, /) -> schema.Schedule:
        """Pause a schedule. It publishes nothing by itself until it is resumed, even after a `PUT`."""
        return cast(schema.Schedule, self._send(Request("POST", "/v1/topics/{topic}/schedules/{schedule}/pause", path={"topic": topic, "schedule": schedule})))

    def resume_schedule(self, topic: schema.Name, schedule: schema.Name, /) -> schema.Schedule:
        """Resume a schedule. It goes on with its next occurrence. The runs that it missed are not made up."""
        return cast(schema.Schedule, self._send(Request("POST", "/v1/topics/{topic}/schedules/{schedule}/resume", path={"topic": topic, "schedule": schedule})))

    def run_schedule(self, topic: schema.Name, schedule: schema.Name, /, *, idempotency_key: str | None = None) -> schema.Published:
        """Run a schedule now. Publishes its message once, even while it is paused. Its next occurrence does not move."""
        return cast(schema.Published, self._send(Request("POST", "/v1/topics/{topic}/schedules/{schedule}/run", header={"Idempotency-Key": idempotency_key}, path={"topic": topic, "schedule": schedule})))

    def create_ticket(self, topic: schema.Name, /, **fields: Unpack[schema.NewTicket]) -> schema.Ticket:
        """Create a ticket. A read-only `?ticket=` for `EventSource`, which cannot send a header."""
        return cast(schema.Ticket, self._send(Request("POST", "/v1/topics/{topic}/tickets", json=fields, path={"topic": topic})))

    def list_timers(self, topic: schema.Name, /, *, limit: int | None = None, page: str | None = None) -> schema.TimerPage:
        """List pending timers. By due time."""
        return cast(schema.TimerPage, self._send(Request("GET", "/v1/topics/{topic}/timers", path={"topic": topic}, query={"limit": limit, "page": page})))

    def cancel_timer(self, topic: schema.Name, timer: schema.Name, /) -> None:
        """Cancel a timer. A 204 means that it will never be delivered; a 404 means that it is not pending."""
        self._send(Request("DELETE", "/v1/topics/{topic}/timers/{timer}", path={"topic": topic, "timer": timer}, decode=False))

    def get_timer(self, topic: schema.Name, timer: schema.Name, /) -> schema.Message:
        """Get a pending timer. A 404 means that it is not pending."""
        return cast(schema.Message, self._send(Request("GET", "/v1/topics/{topic}/timers/{timer}", path={"topic": topic, "timer": timer})))

    def move_timer(self, topic: schema.Name, timer: schema.Name, /, **fields: Unpack[schema.TimerMove]) -> schema.Message:
        """Move a timer. A 404 means that it is not pending."""
        return cast(schema.Message, self._send(Request("PATCH", "/v1/topics/{topic}/timers/{timer}", json=fields, path={"topic": topic, "timer": timer})))

    def get_identity(self, /) -> schema.Identity:
        """Show the caller. Its grants, whether access control is on, and its namespace's quotas and usage."""
        return cast(schema.Identity, self._send(Request("GET", "/v1/whoami")))


class AsyncApi:
    def __init__(self, send: Callable[[Request], Awaitable[Any]]) -> None:
        self._send = send

    async def get_health(self, /) -> schema.Health:
        """Is the process alive. Does not touch the database."""
        return cast(schema.Health, await self._send(Request("GET", "/healthz")))

    async def get_metrics(self, /) -> bytes:
        """Prometheus metrics. Cheap at any backlog."""
        return cast(bytes, await self._send(Request("GET", "/metrics", decode=False)))

    async def get_open_api(self, /) -> bytes:
        """This document. Generate clients from it."""
        return cast(bytes, await self._send(Request("GET", "/openapi.yaml", decode=False)))

    async def get_readiness(self, /) -> schema.Health:
        """Can the node serve. A 503, which says why, while a write would fail or the node is stopping."""
        return cast(schema.Health, await self._send(Request("GET", "/readyz")))

    async def list_api_keys(self, /, *, limit: int | None = None, page: str | None = None) -> schema.ApiKeyPage:
        """List API keys. Oldest first."""
        return cast(schema.ApiKeyPage, await self._send(Request("GET", "/v1/api-keys", query={"limit": limit, "page": page})))

    async def create_api_key(self, /, **fields: Unpack[schema.NewApiKey]) -> schema.ApiKey:
        """Create an API key. The reply shows the key once."""
        return cast(schema.ApiKey, await self._send(Request("POST", "/v1/api-keys", json=fields)))

    async def revoke_api_key(self, api_key: str, /) -> None:
        """Revoke an API key. Ends its open streams and its tickets and, if it has an expiry, revokes the keys that it made."""
        await self._send(Request("DELETE", "/v1/api-keys/{api_key}", path={"api_key": api_key}, decode=False))

    async def get_api_key(self, api_key: str, /) -> schema.ApiKey:
        """Get an API key. Without the key itself."""
        return cast(schema.ApiKey, await self._send(Request("GET", "/v1/api-keys/{api_key}", path={"api_key": api_key})))

    async def list_audit_events(self, /, *, since: str | None = None, actor: str | None = None, topic: str | None = None, limit: int | None = None, page: str | None = None) -> schema.AuditPage:
        """List the audit trail. Who changed what, newest first. Each event is stored in the same transaction as its change, and kept for 90 days."""
        return cast(schema.AuditPage, await self._send(Request("GET", "/v1/audit", query={"since": since, "actor": actor, "topic": topic, "limit": limit, "page": page})))

    async def list_all_groups(self, /, *, limit: int | None = None, page: str | None = None) -> schema.GroupPage:
        """List the groups of every topic. By topic and name; only those that the caller may read."""
        return cast(schema.GroupPage, await self._send(Request("GET", "/v1/groups", query={"limit": limit, "page": page})))

    async def list_namespaces(self, /, *, limit: int | None = None, page: str | None = None) -> schema.NamespacePage:
        """List namespaces. By name, `default` among them."""
        return cast(schema.NamespacePage, await self._send(Request("GET", "/v1/namespaces", query={"limit": limit, "page": page})))

    async def delete_namespace(self, namespace: schema.NamespaceName, /, *, force: bool | None = None) -> None:
        """Delete a namespace. Drops its schema. With topics or producers it needs `force`. `default` cannot be deleted."""
        await self._send(Request("DELETE", "/v1/namespaces/{namespace}", path={"namespace": namespace}, query={"force": force}, decode=False))

    async def get_namespace(self, namespace: schema.NamespaceName, /) -> schema.Namespace:
        """Get a namespace. Its schema, its quotas and its usage."""
        return cast(schema.Namespace, await self._send(Request("GET", "/v1/namespaces/{namespace}", path={"namespace": namespace})))

    async def put_namespace(self, namespace: schema.NamespaceName, /, *, if_none_match: str | None = None, **fields: Unpack[schema.NamespaceSettings]) -> schema.Namespace:
        """Create or update a namespace. Safe on every deploy. It is a 409 if the namespace's schema exists and is not Halfpast's."""
        return cast(schema.Namespace, await self._send(Request("PUT", "/v1/namespaces/{namespace}", json=fields, header={"If-None-Match": if_none_match}, path={"namespace": namespace})))

    async def list_producers(self, /, *, limit: int | None = None, page: str | None = None) -> schema.ProducerPage:
        """List producers. By name; only those that the caller may read."""
        return cast(schema.ProducerPage, await self._send(Request("GET", "/v1/producers", query={"limit": limit, "page": page})))

    async def delete_producer(self, producer: schema.Name, /) -> None:
        """Delete a producer. With undecided transactions it is a 409."""
        await self._send(Request("DELETE", "/v1/producers/{producer}", path={"producer": producer}, decode=False))

    async def get_producer(self, producer: schema.Name, /) -> schema.Producer:
        """Get a producer. Its settings and undecided transactions."""
        return cast(schema.Producer, await self._send(Request("GET", "/v1/producers/{producer}", path={"producer": producer})))

    async def put_producer(self, producer: schema.Name, /, *, if_none_match: str | None = None, **fields: Unpack[schema.ProducerSettings]) -> schema.Producer:
        """Create or update a producer. Safe on every deploy: the secret stays the same. Whoever sets `check_url` is sent the half messages and decides them, so `admin` on a producer covers its transactions in every topic."""
        return cast(schema.Producer, await self._send(Request("PUT", "/v1/producers/{producer}", json=fields, header={"If-None-Match": if_none_match}, path={"producer": producer})))

    async def recheck_transactions(self, producer: schema.Name, /) -> schema.Count:
        """Check unresolved transactions again. Each gets `max_checks` more checks."""
        return cast(schema.Count, await self._send(Request("POST", "/v1/producers/{producer}/recheck", path={"producer": producer})))

    async def rotate_producer_secret(self, producer: schema.Name, /, **fields: Unpack[schema.SecretRotation]) -> schema.Secret:
        """Give a producer a new secret. During the overlap each check carries the signatures of both the new secret and the one before it."""
        return cast(schema.Secret, await self._send(Request("POST", "/v1/producers/{producer}/rotate-secret", json=fields, path={"producer": producer})))

    async def test_producer(self, producer: schema.Name, /) -> schema.Check:
        """Send a test check. Sends one signed check with `test: true`."""
        return cast(schema.Check, await self._send(Request("POST", "/v1/producers/{producer}/test", path={"producer": producer})))

    async def list_transactions(self, producer: schema.Name, /, *, state: schema.TransactionState | None = None, waiting: bool | None = None, older_than: schema.Duration | None = None, newest_first: bool | None = None, limit: int | None = None, page: str | None = None) -> schema.TransactionPage:
        """List transactions. Oldest first, by the time of prepare."""
        return cast(schema.TransactionPage, await self._send(Request("GET", "/v1/producers/{producer}/transactions", path={"producer": producer}, query={"state": state, "waiting": waiting, "older_than": older_than, "newest_first": newest_first, "limit": limit, "page": page})))

    async def prepare_transaction(self, producer: schema.Name, /, *, idempotency_key: str | None = None, traceparent: str | None = None, tracestate: str | None = None, baggage: str | None = None, **fields: Unpack[schema.NewTransaction]) -> schema.Prepared:
        """Prepare a transaction. Stores half messages, which no consumer sees before commit. Needs `publish` on every topic that it names. Other content under the same id, or an id that was rolled back, is a 409. Without an `id`, an `Idempotency-Key` makes it safe to repeat."""
        return cast(schema.Prepared, await self._send(Request("POST", "/v1/producers/{producer}/transactions", json=fields, header={"Idempotency-Key": idempotency_key, "traceparent": traceparent, "tracestate": tracestate, "baggage": baggage}, path={"producer": producer})))

    async def get_transaction(self, producer: schema.Name, transaction: schema.Name, /) -> schema.Transaction:
        """Get a transaction. With the history of its checks."""
        return cast(schema.Transaction, await self._send(Request("GET", "/v1/producers/{producer}/transactions/{transaction}", path={"producer": producer, "transaction": transaction})))

    async def check_transaction(self, producer: schema.Name, transaction: schema.Name, /) -> schema.Transaction:
        """Check a transaction now. Waits for the answer, and applies it. An unknown one does not count towards `max_checks`."""
        return cast(schema.Transaction, await self._send(Request("POST", "/v1/producers/{producer}/transactions/{transaction}/check", path={"producer": producer, "transaction": transaction})))

    async def commit_transaction(self, producer: schema.Name, transaction: schema.Name, /) -> schema.Decision:
        """Commit a transaction. The first decision wins; after a rollback this is a 409. Needs `publish` on every topic of the transaction, or `admin` on the producer. Behind an undecided transaction with the same `order_key` it is durable and final, but has no effect yet, and answers with `waiting_for`."""
        return cast(schema.Decision, await self._send(Request("POST", "/v1/producers/{producer}/transactions/{transaction}/commit", path={"producer": producer, "transaction": transaction})))

    async def rollback_transaction(self, producer: schema.Name, transaction: schema.Name, /) -> schema.Decision:
        """Roll a transaction back. The first decision wins; after a commit this is a 409. Needs `publish` on every topic of the transaction, or `admin` on the producer. It never waits for an earlier transaction."""
        return cast(schema.Decision, await self._send(Request("POST", "/v1/producers/{producer}/transactions/{transaction}/rollback", path={"producer": producer, "transaction": transaction})))

    async def publish_batch(self, /, *, idempotency_key: str | None = None, traceparent: str | None = None, tracestate: str | None = None, baggage: str | None = None, **fields: Unpack[schema.Batch]) -> schema.BatchResult:
        """Publish, cancel and ack atomically. Needs `publish` on every topic that it names, and `consume` on the topic of every receipt."""
        return cast(schema.BatchResult, await self._send(Request("POST", "/v1/publish", json=fields, header={"Idempotency-Key": idempotency_key, "traceparent": traceparent, "tracestate": tracestate, "baggage": baggage})))

    async def list_topics(self, /, *, limit: int | None = None, page: str | None = None) -> schema.TopicPage:
        """List topics. By name; only those that the caller may read."""
        return cast(schema.TopicPage, await self._send(Request("GET", "/v1/topics", query={"limit": limit, "page": page})))

    async def delete_topic(self, topic: schema.Name, /, *, force: bool | None = None) -> None:
        """Delete a topic. Deletes its groups, timers and schedules too. With pending timers, unconsumed messages or dead letters it needs `force`; with undecided transactions it is always a 409."""
        await self._send(Request("DELETE", "/v1/topics/{topic}", path={"topic": topic}, query={"force": force}, decode=False))

    async def get_topic(self, topic: schema.Name, /) -> schema.Topic:
        """Get a topic. Its settings and counts."""
        return cast(schema.Topic, await self._send(Request("GET", "/v1/topics/{topic}", path={"topic": topic})))

    async def put_topic(self, topic: schema.Name, /, *, if_none_match: str | None = None, **fields: Unpack[schema.TopicSettings]) -> schema.Topic:
        """Create or update a topic. Safe on every deploy."""
        return cast(schema.Topic, await self._send(Request("PUT", "/v1/topics/{topic}", json=fields, header={"If-None-Match": if_none_match}, path={"topic": topic})))

    async def list_groups(self, topic: schema.Name, /, *, limit: int | None = None, page: str | None = None) -> schema.GroupPage:
        """List a topic's groups. By name."""
        return cast(schema.GroupPage, await self._send(Request("GET", "/v1/topics/{topic}/groups", path={"topic": topic}, query={"limit": limit, "page": page})))

    async def delete_group(self, topic: schema.Name, group: schema.Name, /, *, force: bool | None = None) -> None:
        """Delete a group. With dead letters it needs `force`."""
        await self._send(Request("DELETE", "/v1/topics/{topic}/groups/{group}", path={"topic": topic, "group": group}, query={"force": force}, decode=False))

    async def get_group(self, topic: schema.Name, group: schema.Name, /) -> schema.Group:
        """Get a group. Its settings, lag, queues and consumers."""
        return cast(schema.Group, await self._send(Request("GET", "/v1/topics/{topic}/groups/{group}", path={"topic": topic, "group": group})))

    async def put_group(self, topic: schema.Name, group: schema.Name, /, *, if_none_match: str | None = None, **fields: Unpack[schema.GroupSettings]) -> schema.Group:
        """Create or update a group. Safe on every deploy. Creates a missing topic, unless the server forbids that. A changed filter applies to messages not yet passed. Setting `push`, and any `PUT` of a push group, needs `admin`."""
        return cast(schema.Group, await self._send(Request("PUT", "/v1/topics/{topic}/groups/{group}", json=fields, header={"If-None-Match": if_none_match}, path={"topic": topic, "group": group})))

    async def ack_messages(self, topic: schema.Name, group: schema.Name, /, **fields: Unpack[schema.Receipts]) -> schema.StaleReceipts:
        """Settle messages. Each receipt settles its own message and no other."""
        return cast(schema.StaleReceipts, await self._send(Request("POST", "/v1/topics/{topic}/groups/{group}/ack", json=fields, path={"topic": topic, "group": group})))

    async def list_blocked(self, topic: schema.Name, group: schema.Name, /, *, limit: int | None = None, page: str | None = None) -> schema.Blocked:
        """List what holds up a key or queue. By consumer, queue and offset."""
        return cast(schema.Blocked, await self._send(Request("GET", "/v1/topics/{topic}/groups/{group}/blocked", path={"topic": topic, "group": group}, query={"limit": limit, "page": page})))

    async def skip_blocked(self, topic: schema.Name, group: schema.Name, /, **fields: Unpack[schema.SkipRequest]) -> schema.Count:
        """Skip blocked messages. They are dead-lettered, and their key or queue goes on."""
        return cast(schema.Count, await self._send(Request("POST", "/v1/topics/{topic}/groups/{group}/blocked/skip", json=fields, path={"topic": topic, "group": group})))

    async def commit_offsets(self, topic: schema.Name, group: schema.Name, /, **fields: Unpack[schema.CommitRequest]) -> schema.StaleQueues:
        """Commit offsets. In `cluster` and `broadcast`. An entry is stale if its epoch is old, the queue is another's, or it is past what was delivered."""
        return cast(schema.StaleQueues, await self._send(Request("POST", "/v1/topics/{topic}/groups/{group}/commit", json=fields, path={"topic": topic, "group": group})))

    async def list_dead_letters(self, topic: schema.Name, group: schema.Name, /, *, error: str | None = None, error_equals: str | None = None, search: str | None = None, through: str | None = None, limit: int | None = None, page: str | None = None) -> schema.MessagePage:
        """List dead letters. Oldest first."""
        return cast(schema.MessagePage, await self._send(Request("GET", "/v1/topics/{topic}/groups/{group}/dead-letters", path={"topic": topic, "group": group}, query={"error": error, "error_equals": error_equals, "search": search, "through": through, "limit": limit, "page": page})))

    async def count_dead_letter_errors(self, topic: schema.Name, group: schema.Name, /) -> schema.ErrorCounts:
        """Count dead letters by error. Commonest first."""
        return cast(schema.ErrorCounts, await self._send(Request("GET", "/v1/topics/{topic}/groups/{group}/dead-letters/errors", path={"topic": topic, "group": group})))

    async def purge_dead_letters(self, topic: schema.Name, group: schema.Name, /, **fields: Unpack[schema.DeadLetterSelection]) -> schema.Count:
        """Purge dead letters. They are deleted for good."""
        return cast(schema.Count, await self._send(Request("POST", "/v1/topics/{topic}/groups/{group}/dead-letters/purge", json=fields, path={"topic": topic, "group": group})))

    async def redrive_dead_letters(self, topic: schema.Name, group: schema.Name, /, **fields: Unpack[schema.DeadLetterSelection]) -> schema.Count:
        """Redrive dead letters. They come to this group alone, with the same id and `redriven: true`, from attempt 1."""
        return cast(schema.Count, await self._send(Request("POST", "/v1/topics/{topic}/groups/{group}/dead-letters/redrive", json=fields, path={"topic": topic, "group": group})))

    async def dismiss_loss(self, topic: schema.Name, group: schema.Name, /, **fields: Unpack[schema.LossDismissal]) -> schema.Group:
        """Dismiss lost messages. Ends the health reason `messages_lost`, until more are lost. `expired` does not change."""
        return cast(schema.Group, await self._send(Request("POST", "/v1/topics/{topic}/groups/{group}/dismiss-loss", json=fields, path={"topic": topic, "group": group})))

    async def extend_leases(self, topic: schema.Name, group: schema.Name, /, **fields: Unpack[schema.ExtendRequest]) -> schema.StaleReceipts:
        """Extend leases. For work that takes longer than the lease."""
        return cast(schema.StaleReceipts, await self._send(Request("POST", "/v1/topics/{topic}/groups/{group}/extend", json=fields, path={"topic": topic, "group": group})))

    async def nack_messages(self, topic: schema.Name, group: schema.Name, /, **fields: Unpack[schema.NackRequest]) -> schema.StaleReceipts:
        """Fail messages. They come again after a backoff, or are dead-lettered or blocked when out of attempts."""
        return cast(schema.StaleReceipts, await self._send(Request("POST", "/v1/topics/{topic}/groups/{group}/nack", json=fields, path={"topic": topic, "group": group})))

    async def pause_group(self, topic: schema.Name, group: schema.Name, /) -> schema.Group:
        """Pause a group. Nothing is delivered; what is in flight can still be settled."""
        return cast(schema.Group, await self._send(Request("POST", "/v1/topics/{topic}/groups/{group}/pause", path={"topic": topic, "group": group})))

    async def receive_messages(self, topic: schema.Name, group: schema.Name, /, **fields: Unpack[schema.ReceiveRequest]) -> schema.Received:
        """Receive, by long poll. Returns all that is ready, up to `max`. In `cluster` and `broadcast` it starts at each queue's first unsettled message, so what was not committed comes again. A push group answers 409."""
        return cast(schema.Received, await self._send(Request("POST", "/v1/topics/{topic}/groups/{group}/receive", json=fields, path={"topic": topic, "group": group})))

    async def release_messages(self, topic: schema.Name, group: schema.Name, /, **fields: Unpack[schema.ReleaseRequest]) -> schema.StaleReceipts:
        """Hand messages back. At no cost in attempts. They come again at once, or after `delay`."""
        return cast(schema.StaleReceipts, await self._send(Request("POST", "/v1/topics/{topic}/groups/{group}/release", json=fields, path={"topic": topic, "group": group})))

    async def resume_group(self, topic: schema.Name, group: schema.Name, /) -> schema.Group:
        """Resume a group. Wakes its waiting consumers."""
        return cast(schema.Group, await self._send(Request("POST", "/v1/topics/{topic}/groups/{group}/resume", path={"topic": topic, "group": group})))

    async def list_retries(self, topic: schema.Name, group: schema.Name, /, *, limit: int | None = None, page: str | None = None) -> schema.MessagePage:
        """List what waits for a retry and holds nothing up. By consumer, queue and offset, each with its `attempt`, its `error`, and in `deliver_at` the time of the retry. A failing message that holds up a key or a queue is under `blocked`."""
        return cast(schema.MessagePage, await self._send(Request("GET", "/v1/topics/{topic}/groups/{group}/retries", path={"topic": topic, "group": group}, query={"limit": limit, "page": page})))

    async def retry_now(self, topic: schema.Name, group: schema.Name, /) -> schema.Group:
        """End every backoff. Retrying and blocked messages become ready."""
        return cast(schema.Group, await self._send(Request("POST", "/v1/topics/{topic}/groups/{group}/retry-now", path={"topic": topic, "group": group})))

    async def rotate_group_secret(self, topic: schema.Name, group: schema.Name, /, **fields: Unpack[schema.SecretRotation]) -> schema.Secret:
        """Give a push group a new secret. During the overlap each push carries the signatures of both the new secret and the one before it."""
        return cast(schema.Secret, await self._send(Request("POST", "/v1/topics/{topic}/groups/{group}/rotate-secret", json=fields, path={"topic": topic, "group": group})))

    async def seek_group(self, topic: schema.Name, group: schema.Name, /, **fields: Unpack[schema.SeekRequest]) -> schema.SeekResult:
        """Move a group. Safe while consumers are live: their receipts and epochs become stale."""
        return cast(schema.SeekResult, await self._send(Request("POST", "/v1/topics/{topic}/groups/{group}/seek", json=fields, path={"topic": topic, "group": group})))

    async def test_push(self, topic: schema.Name, group: schema.Name, /) -> schema.PushTest:
        """Send a test push. Sends one signed request, about no real message, to a push group's URL. It changes nothing in the group."""
        return cast(schema.PushTest, await self._send(Request("POST", "/v1/topics/{topic}/groups/{group}/test", path={"topic": topic, "group": group})))

    async def lookup_messages(self, topic: schema.Name, /, *, key: str | None = None, timer: str | None = None, limit: int | None = None, page: str | None = None) -> schema.MessagePage:
        """Find messages by key. Every half, scheduled or stored message with that key or order key, or else with that timer's name."""
        return cast(schema.MessagePage, await self._send(Request("GET", "/v1/topics/{topic}/lookup", path={"topic": topic}, query={"key": key, "timer": timer, "limit": limit, "page": page})))

    async def read_messages(self, topic: schema.Name, /, *, cursor: str | None = None, start: str | None = None, tags: str | None = None, filter: str | None = None, max: int | None = None, wait: schema.Duration | None = None, ticket: str | None = None, last_event_id: str | None = None) -> schema.ReadResult:
        """Read without a group. Keeps no state on the server."""
        return cast(schema.ReadResult, await self._send(Request("GET", "/v1/topics/{topic}/messages", header={"Last-Event-ID": last_event_id}, path={"topic": topic}, query={"cursor": cursor, "start": start, "tags": tags, "filter": filter, "max": max, "wait": wait, "ticket": ticket})))

    async def publish_message(self, topic: schema.Name, /, *, idempotency_key: str | None = None, traceparent: str | None = None, tracestate: str | None = None, baggage: str | None = None, **fields: Unpack[schema.NewMessage]) -> schema.Published:
        """Publish one message. Creates a missing topic, unless the server forbids that."""
        return cast(schema.Published, await self._send(Request("POST", "/v1/topics/{topic}/messages", json=fields, header={"Idempotency-Key": idempotency_key, "traceparent": traceparent, "tracestate": tracestate, "baggage": baggage}, path={"topic": topic})))

    async def get_message(self, topic: schema.Name, id: str, /) -> schema.Message:
        """Find a message by id. A half, scheduled or stored message, with where each group stands."""
        return cast(schema.Message, await self._send(Request("GET", "/v1/topics/{topic}/messages/{id}", path={"topic": topic, "id": id})))

    async def get_raw_body(self, topic: schema.Name, id: str, /) -> bytes:
        """Download a message's bytes. What was sent to `.../raw`, byte for byte. Of any other message, the bytes of `body_base64`, the text of a string whose `content_type` is text or a form, or else `body` as compact JSON."""
        return cast(bytes, await self._send(Request("GET", "/v1/topics/{topic}/messages/{id}/raw", path={"topic": topic, "id": id}, decode=False)))

    async def publish_raw(self, topic: schema.Name, content: bytes, /, *, tag: str | None = None, key: list[str] | None = None, property: list[str] | None = None, order_key: str | None = None, delay: schema.Duration | None = None, deliver_at: str | None = None, delay_level: int | None = None, timer: schema.Name | None = None, priority: int | None = None, ttl: schema.Duration | None = None, idempotency_key: str | None = None, traceparent: str | None = None, tracestate: str | None = None, baggage: str | None = None, content_type: str = "application/octet-stream") -> schema.Published:
        """Publish the request's bytes. They come back in `body` as JSON if sent as JSON, as a string if sent as text or a form and valid UTF-8, else in `body_base64`; and byte for byte from `.../messages/{id}/raw`. The `ce-*` headers of a CloudEvent become properties of the same names in lower case, decoded once. They never cause a refusal, lose to `property`, and are no part of what an idempotency key compares."""
        return cast(schema.Published, await self._send(Request("POST", "/v1/topics/{topic}/raw", content=content, header={"Idempotency-Key": idempotency_key, "traceparent": traceparent, "tracestate": tracestate, "baggage": baggage, "Content-Type": content_type}, path={"topic": topic}, query={"tag": tag, "key": key, "property": property, "order_key": order_key, "delay": delay, "deliver_at": deliver_at, "delay_level": delay_level, "timer": timer, "priority": priority, "ttl": ttl})))

    async def list_schedules(self, topic: schema.Name, /, *, limit: int | None = None, page: str | None = None) -> schema.SchedulePage:
        """List schedules. By name."""
        return cast(schema.SchedulePage, await self._send(Request("GET", "/v1/topics/{topic}/schedules", path={"topic": topic}, query={"limit": limit, "page": page})))

    async def delete_schedule(self, topic: schema.Name, schedule: schema.Name, /) -> None:
        """Delete a schedule. What it has published stays."""
        await self._send(Request("DELETE", "/v1/topics/{topic}/schedules/{schedule}", path={"topic": topic, "schedule": schedule}, decode=False))

    async def get_schedule(self, topic: schema.Name, schedule: schema.Name, /) -> schema.Schedule:
        """Get a schedule. With its next and last occurrence."""
        return cast(schema.Schedule, await self._send(Request("GET", "/v1/topics/{topic}/schedules/{schedule}", path={"topic": topic, "schedule": schedule})))

    async def put_schedule(self, topic: schema.Name, schedule: schema.Name, /, *, if_none_match: str | None = None, **fields: Unpack[schema.ScheduleSettings]) -> schema.Schedule:
        """Create or update a schedule. It publishes once for each occurrence, however many nodes run, and once after downtime. Its message takes no delay."""
        return cast(schema.Schedule, await self._send(Request("PUT", "/v1/topics/{topic}/schedules/{schedule}", json=fields, header={"If-None-Match": if_none_match}, path={"topic": topic, "schedule": schedule})))

    async def pause_schedule(self, topic: schema.Name, schedule: schema.Name, /) -> schema.Schedule:
        """Pause a schedule. It publishes nothing by itself until it is resumed, even after a `PUT`."""
        return cast(schema.Schedule, await self._send(Request("POST", "/v1/topics/{topic}/schedules/{schedule}/pause", path={"topic": topic, "schedule": schedule})))

    async def resume_schedule(self, topic: schema.Name, schedule: schema.Name, /) -> schema.Schedule:
        """Resume a schedule. It goes on with its next occurrence. The runs that it missed are not made up."""
        return cast(schema.Schedule, await self._send(Request("POST", "/v1/topics/{topic}/schedules/{schedule}/resume", path={"topic": topic, "schedule": schedule})))

    async def run_schedule(self, topic: schema.Name, schedule: schema.Name, /, *, idempotency_key: str | None = None) -> schema.Published:
        """Run a schedule now. Publishes its message once, even while it is paused. Its next occurrence does not move."""
        return cast(schema.Published, await self._send(Request("POST", "/v1/topics/{topic}/schedules/{schedule}/run", header={"Idempotency-Key": idempotency_key}, path={"topic": topic, "schedule": schedule})))

    async def create_ticket(self, topic: schema.Name, /, **fields: Unpack[schema.NewTicket]) -> schema.Ticket:
        """Create a ticket. A read-only `?ticket=` for `EventSource`, which cannot send a header."""
        return cast(schema.Ticket, await self._send(Request("POST", "/v1/topics/{topic}/tickets", json=fields, path={"topic": topic})))

    async def list_timers(self, topic: schema.Name, /, *, limit: int | None = None, page: str | None = None) -> schema.TimerPage:
        """List pending timers. By due time."""
        return cast(schema.TimerPage, await self._send(Request("GET", "/v1/topics/{topic}/timers", path={"topic": topic}, query={"limit": limit, "page": page})))

    async def cancel_timer(self, topic: schema.Name, timer: schema.Name, /) -> None:
        """Cancel a timer. A 204 means that it will never be delivered; a 404 means that it is not pending."""
        await self._send(Request("DELETE", "/v1/topics/{topic}/timers/{timer}", path={"topic": topic, "timer": timer}, decode=False))

    async def get_timer(self, topic: schema.Name, timer: schema.Name, /) -> schema.Message:
        """Get a pending timer. A 404 means that it is not pending."""
        return cast(schema.Message, await self._send(Request("GET", "/v1/topics/{topic}/timers/{timer}", path={"topic": topic, "timer": timer})))

    async def move_timer(self, topic: schema.Name, timer: schema.Name, /, **fields: Unpack[schema.TimerMove]) -> schema.Message:
        """Move a timer. A 404 means that it is not pending."""
        return cast(schema.Message, await self._send(Request("PATCH", "/v1/topics/{topic}/timers/{timer}", json=fields, path={"topic": topic, "timer": timer})))

    async def get_identity(self, /) -> schema.Identity:
        """Show the caller. Its grants, whether access control is on, and its namespace's quotas and usage."""
        return cast(schema.Identity, await self._send(Request("GET", "/v1/whoami")))
