// Package clients runs one suite of scenarios on every client library, against the real server, so that they cannot
// drift apart. The scenarios and their assertions are here. Each language has only a driver, which turns lines of JSON
// into calls of its library. `go test ./e2e/clients -run TestClients/python` runs one language.
//
// # The protocol
//
// A driver reads one JSON object a line from standard input, writes the same to standard output, and exits when its
// input ends. It runs all its calls side by side, each with a new client. A field that is not set is left out.
//
//	test:   {"id": 1, "op": "consume", "url": "...", "token": "...", ...}   starts a call
//	driver: {"id": 1, "ask": 7, "message": {...}}                           from a callback, which then waits
//	test:   {"answer": 7, "do": "ok"}                                       lets that callback go on
//	test:   {"stop": 1}                                                     asks a call to stop gracefully
//	driver: {"id": 1, "done": true, ...}                                    ends the call, with its result or "error"
//
// The driver numbers its asks from 1, over all calls. "do" is "ok" to return, "fail" to fail with the text
// "told to fail", "retry" to do that with the library's retry-after of 1 s, or "dead" with its dead-letter. "release" puts
// the message off for 1 s.
//
// An error is {"kind", "code", "text"}. The kind is "outcome_unknown", "overruled", "refused" (by the server, with the
// problem's code) or "other".
//
// A message is {"id", "topic", "body", "body_base64", "tag", "order_key", "priority", "delay_ms", "timer", "attempt"}.
// Its body is JSON text in a string. The driver turns that into the language's own values, and back, by the library's
// exact means, so that no digit may change.
//
// # Calls
//
// Every call has url and token, and may have retry_for_ms. A database is a postgres:// or a mysql:// URL.
//
//	publish         messages. Publishes each by itself, all at once. Result: "published", with {"id"} or {"error"} for each.
//	consume         topic, group, consumer, concurrency, lease_ms. The handler asks with "message". Runs until stopped.
//	read            topic, start, cursor. Asks with "message" and the "cursor" that is just after it, or with
//	                "gap": true. Runs until stopped.
//	serve_push      secret. Serves the push handler on loopback, and asks with its "url". The handler asks with
//	                "message". Runs until stopped.
//	create_barrier  database, producer.
//	serve_checks    database, producer, secret. Serves the check handler, and asks with its "url". Runs until stopped.
//	transact        database, producer, transaction (its id), order_key, messages, cancel_timers, sql. The work runs
//	                the sql, and then asks. Result: "state" and "waiting_for".
//	resolve         database, producer. Resolves transactions of any age. Result: "count".
//	prune           database, producer. Result: "count".
package clients
