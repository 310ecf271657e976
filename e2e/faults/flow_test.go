//go:build unix

package faults

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/apitest"
)

type object = apitest.JSON

// insist repeats a request for as long as the database is away. It must be safe to repeat.
func insist(t testing.TB, n *apitest.Node, method, path string, body any, options ...apitest.Option) (reply *apitest.Reply) {
	t.Helper()
	apitest.Eventually(t, "an answer to "+method+" "+path, func() bool {
		t.Helper()
		reply = n.For(t).Do(method, path, body, options...)
		return reply.Status != http.StatusServiceUnavailable
	})
	return reply
}

// send publishes each text once, whatever faults there are.
func send(t testing.TB, n *apitest.Node, topic string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		insist(t, n, http.MethodPost, topic+"/messages", object{"body": text}, apitest.Header("Idempotency-Key", text)).Want(201)
	}
}

// stored returns the texts in a topic's log.
func stored(t testing.TB, n *apitest.Node, topic string) []string {
	t.Helper()
	return insist(t, n, http.MethodGet, topic+"/messages?max=1000", nil).Want(200).Texts("messages.*.body")
}

func awaitStored(t testing.TB, n *apitest.Node, topic string, want ...string) {
	t.Helper()
	var got []string
	apitest.Eventually(t, fmt.Sprintf("%q in %s", want, topic), func() bool {
		got = stored(t, n, topic)
		return len(got) >= len(want)
	})
	wantTexts(t, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))...)
}

func wantTexts(t testing.TB, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

// newTopic creates a topic with one queue, so that it has one order, and returns its path.
func newTopic(t testing.TB, n *apitest.Node, name string) string {
	t.Helper()
	n.For(t).Put("/v1/topics/"+name, object{"queues": 1}).Want(201)
	return "/v1/topics/" + name
}

// checkEndpoint answers each check with a state.
func checkEndpoint(t testing.TB, state func() string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"state": "`+state()+`"}`)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func half(id, topic, text string) object {
	return object{"id": id, "messages": []object{{"topic": topic, "body": text}}}
}

// inBackground sends a request, and returns what waits for its reply.
func inBackground(t testing.TB, n *apitest.Node, path string, body any, options ...apitest.Option) func() *apitest.Reply {
	var reply *apitest.Reply
	var err error
	var running sync.WaitGroup
	running.Go(func() {
		ctx, cancel := context.WithTimeout(t.Context(), 2*apitest.Patience)
		defer cancel()
		reply, err = n.For(t).Try(ctx, http.MethodPost, path, body, options...)
	})
	t.Cleanup(running.Wait)
	return func() *apitest.Reply {
		t.Helper()
		running.Wait()
		must(t, err)
		return reply
	}
}

// mainFlow uses every main feature, and takes each next step on the other node.
func mainFlow(t *testing.T, a, b *apitest.Node) {
	t.Helper()
	for _, step := range []func(*testing.T, *apitest.Node, *apitest.Node){
		flowOfPublishes, flowOfGroups, flowOfDeadLetters, flowOfTimers, flowOfTransactions, flowOfContention, flowOfRetention,
	} {
		step(t, a, b)
	}
}

func flowOfPublishes(t *testing.T, a, b *apitest.Node) {
	topic, key := newTopic(t, a, "publishes"), apitest.Header("Idempotency-Key", "once")
	stream := b.Stream(topic + "/stream")
	message := object{"body": "one", "keys": []string{"order-1"}}
	id := a.Post(topic+"/messages", message, key).Want(201).Has("offset", 0).Text("id")
	again := b.Post(topic+"/messages", message, key).Want(201)
	if again.Has("id", id); again.Header.Get("Idempotent-Replayed") != "true" {
		t.Error("the other node did not mark its reply as a replay")
	}
	b.Post(topic+"/messages", object{"body": "other"}, key).Problem(422, "idempotency_mismatch")
	stream.Next().Has("id", id)
	b.Get(topic+"/messages/"+id).Want(200).Has("state", "stored")
	b.Get(topic+"/lookup?key=order-1").Want(200).Has("messages.*.id", []string{id})

	cursor := b.Get(topic+"/messages").Want(200).Has("messages.*.body", []string{"one"}).Text("cursor")
	b.Post(topic+"/messages", object{"body": "two"}).Want(201).Has("offset", 1)
	a.Get(topic+"/messages?cursor="+cursor).Want(200).Has("messages.*.body", []string{"two"})
	a.Stream(topic+"/stream", apitest.Header("Last-Event-ID", stream.LastID)).Next().Has("body", "two")

	// The other node must forget what it knew of the topic.
	a.Delete(topic + "?force=true").Want(204)
	newTopic(t, a, "publishes")
	b.Post(topic+"/messages", object{"body": "anew"}).Want(201).Has("offset", 0)
	wantTexts(t, stored(t, a, topic), "anew")
}

func flowOfGroups(t *testing.T, a, b *apitest.Node) {
	topic := newTopic(t, a, "groups")
	for _, text := range []string{"one", "two"} {
		b.Post(topic+"/messages", object{"body": text, "order_key": "k"}).Want(201)
	}
	for _, g := range groups {
		group, one := topic+"/groups/"+g.Name, object{"consumer": "c", "max": 1}
		a.Put(group, object{"mode": g.Mode, "lease": "1h"}).Want(201)
		first := b.Post(group+"/receive", one).Want(200).Has("messages.*.body", []string{"one"})
		receipts := object{"receipts": first.Texts("messages.*.receipt")}
		a.Post(group+"/extend", receipts).Want(200).Has("stale", []string{})
		a.Post(group+"/ack", receipts).Want(200).Has("stale", []string{})
		b.Post(group+"/ack", receipts).Want(200).Has("stale", receipts["receipts"])

		second := a.Post(group+"/receive", one).Want(200).Has("messages.*.body", []string{"two"})
		if offsets := second.Value("offsets"); g.Mode == api.GroupModeCluster || g.Mode == api.GroupModeBroadcast {
			b.Post(group+"/commit", object{"consumer": "c", "offsets": offsets}).Want(200).Has("stale", []int{})
		} else {
			b.Post("/v1/publish", object{"ack": second.Texts("messages.*.receipt"), "messages": []object{{"topic": "results", "body": g.Name}}}).Want(201)
		}
		a.Post(group+"/receive", one).Want(200).Has("messages", []string{})
		a.Get(group).Want(200).Has("lag", 0)
	}
	awaitStored(t, a, "/v1/topics/results", "shared", "ordered")
}

func flowOfDeadLetters(t *testing.T, a, b *apitest.Node) {
	topic := newTopic(t, a, "failures")
	group, poll := topic+"/groups/g", object{"wait": "60s"}
	b.Put(group, object{"mode": "shared", "lease": "1h", "max_attempts": 2, "backoff": []string{"50ms"}}).Want(201)
	send(t, a, topic, "poison")
	for attempt := 1; attempt <= 2; attempt++ {
		got := a.Post(group+"/receive", poll).Want(200).Has("messages.*.attempt", []int{attempt})
		b.Post(group+"/nack", object{"receipts": got.Texts("messages.*.receipt"), "error": "bad"}).Want(200).Has("stale", []string{})
	}
	a.Get(group+"/dead-letters").Want(200).Has("messages.*.error", []string{"bad"})
	a.Post(group+"/dead-letters/redrive", object{"all": true}).Want(200).Has("count", 1)
	b.Post(group+"/receive", poll).Want(200).Has("messages.*.body", []string{"poison"}).Has("messages.0.redriven", true)
}

func flowOfTimers(t *testing.T, a, b *apitest.Node) {
	topic := newTopic(t, a, "timers")
	for _, name := range []string{"moved", "cancelled"} {
		a.Post(topic+"/messages", object{"body": name, "timer": name, "delay": "1h"}).Want(201)
	}
	b.Delete(topic + "/timers/cancelled").Want(204)
	a.Delete(topic + "/timers/cancelled").Want(404)
	b.Patch(topic+"/timers/moved", object{"delay": "100ms"}).Want(200)
	awaitStored(t, a, topic, "moved")

	a.Put(topic+"/schedules/tick", object{"cron": "* * * * * *", "message": object{"body": "tick"}}).Want(201)
	apitest.Eventually(t, "the schedule to publish", func() bool { return slices.Contains(stored(t, b, topic), "tick") })
	b.Delete(topic + "/schedules/tick").Want(204)
}

func flowOfTransactions(t *testing.T, a, b *apitest.Node) {
	const producer = "/v1/producers/shop"
	topic := newTopic(t, a, "transactions")
	b.Put(producer, object{"check_url": checkEndpoint(t, func() string { return "commit" }), "check_after": "1h", "check_interval": "100ms"}).Want(201)
	for _, id := range []string{"kept", "dropped"} {
		a.Post(producer+"/transactions", half(id, "transactions", id)).Want(201)
		b.Post(producer+"/transactions", half(id, "transactions", id)).Want(200).Has("state", "prepared")
	}
	wantTexts(t, stored(t, b, topic))
	b.Post(producer+"/transactions/kept/commit", nil).Want(200)
	a.Post(producer+"/transactions/kept/commit", nil).Want(200)
	a.Post(producer+"/transactions/kept/rollback", nil).Problem(409, "already_decided")
	b.Post(producer+"/transactions/dropped/rollback", nil).Want(200)
	a.Post(producer+"/transactions/dropped/commit", nil).Problem(409, "already_decided")

	abandoned := half("checked", "transactions", "checked")
	abandoned["check_after"] = "50ms"
	a.Post(producer+"/transactions", abandoned).Want(201)
	awaitStored(t, b, topic, "kept", "checked")
}

// flowOfContention has both nodes write to one queue and one group at once, which must fail nobody.
func flowOfContention(t *testing.T, a, b *apitest.Node) {
	topic := newTopic(t, a, "contention")
	a.Put(topic+"/groups/g", object{"mode": "shared", "lease": "1h"}).Want(201)
	var sent, received []string
	var publishes, receives []func() *apitest.Reply
	for i, n := range slices.Repeat([]*apitest.Node{a, b}, 10) {
		sent = append(sent, fmt.Sprintf("m%02d", i))
		publishes = append(publishes, inBackground(t, n, topic+"/messages", object{"body": sent[i]}))
		receives = append(receives, inBackground(t, n, topic+"/groups/g/receive", object{"max": 1, "wait": "60s"}))
	}
	for i := range sent {
		publishes[i]().Want(201)
		received = append(received, strings.Join(receives[i]().Want(200).Texts("messages.*.body"), ""))
	}
	wantTexts(t, slices.Sorted(slices.Values(received)), sent...)
	awaitStored(t, b, topic, sent...)
}

func flowOfRetention(t *testing.T, a, b *apitest.Node) {
	topic := newTopic(t, a, "retention")
	send(t, a, topic, "old")
	b.Put(topic, object{"retention": "1ms"}).Want(200)
	apitest.Eventually(t, "retention to delete the message", func() bool { return a.Get(topic).Want(200).Int("stored") == 0 })
	a.Post(topic+"/messages", object{"body": "new"}).Want(201).Has("offset", 1)
}
