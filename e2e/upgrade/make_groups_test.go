//go:build unix

package upgrade

import (
	"encoding/json"
	"fmt"

	"github.com/halfpast/halfpast/internal/apitest"
)

// The fixture's groups.
const (
	jobs     = "/v1/topics/jobs/groups/shared"
	accounts = "/v1/topics/accounts/groups/ordered"
	held     = "/v1/topics/ledger/groups/held"
	stuck    = "/v1/topics/ledger/groups/stuck"
	lapsed   = "/v1/topics/ledger/groups/lapsed"
	paused   = "/v1/topics/ledger/groups/paused"
	late     = "/v1/topics/ledger/groups/late"
	screens  = "/v1/topics/news/groups/screens"
)

// receive takes exactly n messages, and keeps their receipts.
func (m *maker) receive(group string, request object, n int) *apitest.Reply {
	m.t.Helper()
	request["max"] = n
	request["wait"] = "10s"
	reply := m.Post(group+"/receive", request).Want(200)
	bodies := reply.Texts("messages.*.body")
	if len(bodies) != n {
		m.t.Fatalf("%s delivered %q, want %d messages", group, bodies, n)
	}
	for i, receipt := range reply.Texts("messages.*.receipt") {
		m.Receipts[group+" "+bodies[i]] = receipt
	}
	return reply
}

func (m *maker) settle(group, call, body string, request object) {
	m.t.Helper()
	request["receipts"] = []string{m.Receipts[group+" "+body]}
	m.Post(group+call, request).Want(200).Has("stale", []string{})
}

func (m *maker) ack(group, body string) {
	m.t.Helper()
	m.settle(group, "/ack", body, object{})
}

func (m *maker) nack(group, body string, request object) {
	m.t.Helper()
	m.settle(group, "/nack", body, request)
}

// exhaust fails a delivered message twice, which is all the attempts that the groups which block allow.
func (m *maker) exhaust(group, body string, receiveRequest object) {
	m.t.Helper()
	m.nack(group, body, object{"delay": "1ms"})
	m.receive(group, receiveRequest, 1)
	m.nack(group, body, object{"error": body + " is out of attempts"})
}

func (m *maker) keepOffsets(group string, received *apitest.Reply) {
	m.Offsets[group] = apitest.Decode[struct{ Offsets json.RawMessage }](received).Offsets
}

func (m *maker) sharedGroup() {
	m.Put("/v1/topics/jobs", `{"queues": 1}`).Want(201)
	m.Put(jobs, `{"mode": "shared", "lease": "12h", "backoff": ["1h", "2h"], "max_attempts": 5}`).Want(201)
	bodies := []string{
		"acked", "leased", "leased too", "released", "retrying", "retrying too", "dead", "dead with no error",
		"redriven and ready", "redriven and leased", "redriven and retrying",
	}
	for _, body := range bodies {
		m.publish("jobs", body, nil)
	}
	m.receive(jobs, object{"consumer": "worker"}, len(bodies))
	m.ack(jobs, "acked")
	m.nack(jobs, "retrying", object{"error": "超时: timeout\nat line 2"})
	m.nack(jobs, "retrying too", object{})
	m.nack(jobs, "dead with no error", object{"dead": true})
	for _, body := range []string{"dead", "redriven and ready", "redriven and leased", "redriven and retrying"} {
		m.nack(jobs, body, object{"dead": true, "error": "card declined"})
	}
	redrive := func(body string) {
		m.Post(jobs+"/dead-letters/redrive", object{"ids": []string{m.IDs[body]}}).Want(200).Has("count", 1)
	}
	redrive("redriven and leased")
	redrive("redriven and retrying")
	m.receive(jobs, object{"consumer": "worker"}, 2)
	m.nack(jobs, "redriven and retrying", object{"error": "declined again"})

	m.publish("jobs", "lapsed", nil)
	m.publish("jobs", "lapsed and acked late", nil)
	m.receive(jobs, object{"lease": "100ms"}, 2)
	m.await(jobs, "in_flight", 4)
	redrive("redriven and ready")
	m.settle(jobs, "/release", "released", object{})
	m.publish("jobs", "fresh", nil)
}

func (m *maker) orderedGroup() {
	m.Put("/v1/topics/accounts", `{"queues": 2}`).Want(201)
	m.Put(accounts, `{"mode": "ordered", "lease": "12h", "backoff": ["1h"], "max_attempts": 2, "on_exhausted": "block"}`).Want(201)
	keys := []string{"held", "backoff", "blocked", "skipped"}
	for _, number := range []string{" 1", " 2", " 3"} {
		for _, key := range keys {
			m.publish("accounts", key+number, object{"order_key": key})
		}
	}
	m.receive(accounts, object{}, len(keys))
	m.nack(accounts, "backoff 1", object{"error": "the bank is closed"})
	m.exhaust(accounts, "blocked 1", object{})
	m.exhaust(accounts, "skipped 1", object{})
	m.Post(accounts+"/blocked/skip", object{"ids": []string{m.IDs["skipped 1"]}}).Want(200).Has("count", 1)
	m.publish("accounts", "fresh 1", object{"order_key": "fresh"})
}

// clusterGroups share a topic whose order keys, e and f, have a queue each.
func (m *maker) clusterGroups() {
	m.Put("/v1/topics/ledger", `{"queues": 2}`).Want(201)
	for number, tag := range []string{"debit", "credit", "credit"} {
		for _, key := range []string{"e", "f"} {
			m.publish("ledger", fmt.Sprint(key, number+1), object{"order_key": key, "tag": tag, "properties": object{"number": number + 1}})
		}
	}
	m.Get("/v1/topics/ledger").Has("offsets.*.head", []int{3, 3})

	m.Put(held, `{"lease": "12h"}`).Want(201)
	m.keepOffsets(held, m.receive(held, object{"consumer": "worker"}, 6))
	m.Post(held+"/commit", `{"consumer": "worker", "offsets": [{"queue": 0, "next_offset": 1}]}`).Want(200).Has("stale", []int{})

	m.Put(stuck, `{"lease": "12h", "backoff": ["1h"], "max_attempts": 2, "on_exhausted": "block"}`).Want(201)
	m.receive(stuck, object{"consumer": "worker"}, 6)
	m.nack(stuck, "e1", object{"error": "the ledger is locked"})
	m.exhaust(stuck, "f1", object{"consumer": "worker"})

	// After a lease has run out, a queue delivers one message at a time.
	m.Put(lapsed, `{"lease": "12h"}`).Want(201)
	m.receive(lapsed, object{"consumer": "worker", "lease": "100ms"}, 6)
	m.await(lapsed, "in_flight", 0)
	m.receive(lapsed, object{"consumer": "worker"}, 2)

	m.Put(paused, `{"mode": "shared", "tags": "credit || refund", "filter": "number > 2"}`).Want(201)
	m.Post(paused+"/pause", nil).Want(200)
	m.Put(late, `{"start": "latest"}`).Want(201)
	m.publish("ledger", "e4", object{"order_key": "e"})
}

// forgottenConsumer leaves a broadcast consumer with a dead letter, which keeps its state after it has expired.
func (m *maker) forgottenConsumer() {
	m.Put("/v1/topics/news", `{"queues": 1, "retention": "30d"}`).Want(201)
	m.Put(screens, `{"mode": "broadcast", "lease": "12h", "backoff": ["1h"]}`).Want(201)
	for _, body := range []string{"news 1", "news 2", "news 3"} {
		m.publish("news", body, object{"order_key": "news"})
	}
	m.receive(screens, object{"consumer": "forgotten"}, 1)
	m.nack(screens, "news 1", object{"dead": true, "error": "the screen is off"})
}

func (m *maker) broadcastGroup() {
	m.await(screens, "expired", 2)

	m.receive(screens, object{"consumer": "caught-up"}, 3)
	m.Post(screens+"/commit", `{"consumer": "caught-up", "offsets": [{"queue": 0, "next_offset": 3}]}`).Want(200).Has("stale", []int{})

	m.receive(screens, object{"consumer": "failing"}, 3)
	m.nack(screens, "news 1", object{"dead": true, "error": "cannot draw it"})
	m.receive(screens, object{"consumer": "failing"}, 2)
	m.nack(screens, "news 2", object{"error": "cannot draw it yet"})

	m.keepOffsets(screens, m.receive(screens, object{"consumer": "worker"}, 2))
	m.receive(screens, object{"consumer": "acking"}, 1) // This is last, so that its receipt is the one kept.
}
