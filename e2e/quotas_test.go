package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/apitest"
)

// withQuotas creates or updates a namespace, and returns a client of it.
func withQuotas(admin *apitest.Client, name, quotas string) *apitest.Client {
	admin.Put("/v1/namespaces/"+name, `{"quotas": `+quotas+`}`).Want(200, 201)
	return inNamespace(admin, name)
}

// batchOf is the body of a publish or a prepare of many messages.
func batchOf(count int, message apitest.JSON) apitest.JSON {
	return apitest.JSON{"messages": slices.Repeat([]apitest.JSON{message}, count)}
}

// textOf is a body that takes so many bytes.
func textOf(bytes int) string { return strings.Repeat("x", bytes-len(`""`)) }

func TestQuotasAreSetShownAndLifted(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t, "--admin-token", adminToken, apitest.InDefault)
	admin := n.With(apitest.Token(adminToken))
	other := apitest.StartOn(t, n.DatabaseURL, "--admin-token", adminToken, apitest.InDefault).With(apitest.Token(adminToken))
	db := sqlConn(t, n.DatabaseURL)

	admin.Put("/v1/namespaces/shop", `{"quotas": {"topics": 0}}`).Problem(400, "invalid", "quotas.topics", "leave it out")
	admin.Put("/v1/namespaces/shop", `{"quotas": {"topic": 1}}`).Problem(400, "unknown_field")
	admin.Get("/v1/namespaces/shop").Want(404)

	// Without quotas, nothing is measured unless the operator asks.
	admin.Post("/v1/topics/t/messages", apitest.JSON{"body": textOf(1000), "delay": "1h"}).Want(201)
	admin.Get("/v1/whoami").Has("quotas", apitest.JSON{}).Has("usage", apitest.JSON{"topics": 1, "waiting": 0})
	if sqlValue[bool](t, db, `SELECT held_counted_at > 'epoch' FROM halfpast.tally`) {
		t.Error("a namespace with no quotas has been measured")
	}
	admin.Get("/v1/namespaces/default").Has("usage", apitest.JSON{"topics": 1, "waiting": 0, "stored_bytes": 1000})

	all := apitest.JSON{"publish_rate": 100, "waiting": 2, "stored_bytes": 5000, "topics": 3}
	newNamespace(admin, "shop")
	for _, name := range []string{"default", "shop"} {
		there := inNamespace(other, name)
		there.Get("/v1/whoami").Has("quotas", apitest.JSON{})
		admin.Put("/v1/namespaces/"+name, apitest.JSON{"quotas": all}).Want(200).Has("quotas", all)
		admin.Put("/v1/namespaces/"+name, nil).Want(200).Has("quotas", all)
		inNamespace(admin, name).Get("/v1/whoami").Has("quotas", all).Has("usage.publish_rate", 0)
		apitest.Eventually(t, "the other node to hear of it", func() bool { return there.Get("/v1/whoami").Value("quotas.topics") != nil })
	}
	admin.Get("/v1/namespaces").Has("namespaces.*.quotas.topics", []int{3, 3})
	metrics := string(admin.Get("/metrics").Body)
	for _, want := range []string{`quota_limit{ns="shop",quota="waiting"} 2`, `quota_usage{quota="stored_bytes"} 1000`} {
		if !strings.Contains(metrics, want) {
			t.Errorf("the metrics lack %s", want)
		}
	}
	admin.Put("/v1/namespaces/shop", `{"quotas": {"topics": 4}}`).Has("quotas", apitest.JSON{"topics": 4})
	admin.Put("/v1/namespaces/shop", `{"quotas": {}}`).Has("quotas", apitest.JSON{})
}

func TestTheQuotaOfTopicsHoldsHoweverOneIsCreated(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t, apitest.InDefault)
	c := withQuotas(n.Client, "default", `{"topics": 3}`)
	c.Put("/v1/producers/p", nil).Want(201)
	c.Put("/v1/topics/a", nil).Want(201)
	const three = `{"messages": [{"topic": "x", "body": 1}, {"topic": "y", "body": 1}, {"topic": "z", "body": 1}]}`
	c.Post("/v1/publish", three).Problem(403, "quota_exceeded", "topics")
	c.Post("/v1/producers/p/transactions", three).Problem(403, "quota_exceeded", "topics")
	c.Get("/v1/whoami").Has("usage.topics", 1)

	for _, reply := range atOnce(t, 8, func(i int) (*apitest.Reply, error) {
		return c.Try(t.Context(), "PUT", fmt.Sprint("/v1/topics/t", i), nil)
	}) {
		reply.Want(201, 403)
	}
	c.Get("/v1/whoami").Has("usage.topics", 3)
	c.Post("/v1/topics/x/messages", `{"body": 1}`).Problem(403, "quota_exceeded", "topics")
	c.Put("/v1/topics/x/groups/g", `{"mode": "shared"}`).Problem(403, "quota_exceeded", "topics")
	c.Put("/v1/topics/a", `{"retention": "1h"}`).Want(200)
	c.Put("/v1/topics/a/groups/g", `{"mode": "shared"}`).Want(201)
	c.Post("/v1/publish", `{"cancel_timers": [{"topic": "x", "timer": "t"}]}`).Want(201)
	c.Delete("/v1/topics/a?force=true").Want(204)
	c.Put("/v1/topics/x", nil).Want(201)

	// What SQL has committed must go somewhere.
	sqlExec(t, sqlConn(t, n.DatabaseURL), `SELECT halfpast.publish('from-sql', 1)`)
	apitest.Eventually(t, "the message from SQL", func() bool { return c.Get("/v1/topics/from-sql").Status == 200 })
	wantMetric(t, n, `quota_refusals_total{quota="topics"} 10`)
}

func TestTheQuotaOfWaitsStopsNoSettle(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t, apitest.InDefault)
	c := withQuotas(n.Client, "shop", `{"waiting": 1}`)
	const group = "/v1/topics/t/groups/g"
	c.Put(group, `{"mode": "shared"}`).Want(201)
	c.Post("/v1/topics/t/messages", `{"body": 1}`).Want(201)
	stream := c.Stream("/v1/topics/t/stream")
	c.Get("/v1/whoami").Has("usage.waiting", 1)

	for _, refused := range []*apitest.Reply{
		c.Post(group+"/receive", `{"wait": "1s"}`), c.Get(group + "/stream"), c.Get("/v1/topics/t/stream"), c.Get("/v1/topics/t/messages?wait=1s"),
	} {
		if got := refused.Problem(429, "rate_limited", "waiting").Header.Get("Retry-After"); got != "1" {
			t.Errorf("Retry-After is %q", got)
		}
	}
	receipts := c.Post(group+"/receive", nil).Want(200).Texts("messages.*.receipt")
	c.Post(group+"/receive", apitest.JSON{"wait": "1m", "ack": receipts}).Want(200)
	c.Get(group).Has("finished", 1)
	n.Put("/v1/topics/t", nil).Want(201)
	n.Get("/v1/topics/t/messages?wait=1ms").Want(200)
	stream.Close()
	apitest.Eventually(t, "room for a wait", func() bool { return c.Get("/v1/topics/t/messages?wait=1ms").Status == 200 })
}

func TestAQuotaStopsOnlyNewMessages(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t, apitest.InDefault)
	for _, quota := range []struct {
		name, code string
		status     int
	}{{"publish_rate", "rate_limited", 429}, {"stored_bytes", "quota_exceeded", 403}} {
		const messages, transactions, group = "/v1/topics/t/messages", "/v1/producers/p/transactions", "/v1/topics/t/groups/g"
		one := batchOf(1, apitest.JSON{"topic": "t", "body": 1})
		const named = `{"id": "a", "messages": [{"topic": "t", "body": 1}]}`
		c := newNamespace(n.Client, quota.name)
		c.Put("/v1/producers/p", nil).Want(201)
		c.Put(group, `{"mode": "shared"}`).Want(201)
		id := c.Post(messages, `{"body": 1}`, idempotencyKey("k")).Want(201).Text("id")
		c.Post(transactions, named).Want(201)
		keyed := c.Post(transactions, one, idempotencyKey("k")).Want(201).Text("id")
		for _, timer := range []string{"fires", "cancelled"} {
			c.Post(messages, apitest.JSON{"body": 1, "delay": "1h", "timer": timer}).Want(201)
		}

		withQuotas(n.Client, quota.name, `{"`+quota.name+`": 1}`)
		if quota.status == 429 { // a batch larger than a second's worth passes, and is then waited for
			c.Post("/v1/publish", batchOf(500, apitest.JSON{"topic": "other", "body": 1})).Want(201)
			if wait, _ := strconv.Atoi(c.Post("/v1/publish", one).Want(429).Header.Get("Retry-After")); wait < 450 || wait > 500 {
				t.Errorf("Retry-After is %d", wait)
			}
		}
		for _, refused := range []*apitest.Reply{
			c.Post(messages, `{"body": 1}`), c.Post(messages, `{"body": 1}`, idempotencyKey("new")), c.Post("/v1/topics/new/raw", "x"),
			c.Post(transactions, one), c.Post(transactions, one, idempotencyKey("new")), c.Post(transactions, strings.Replace(named, `"a"`, `"b"`, 1)),
		} {
			refused.Problem(quota.status, quota.code, quota.name)
		}
		c.Get("/v1/topics/new").Want(404)

		c.Post(messages, `{"body": 1}`, idempotencyKey("k")).Want(201).Has("id", id)
		c.Post(messages, `{"body": 2}`, idempotencyKey("k")).Problem(422, "idempotency_mismatch")
		c.Post(transactions, named).Want(200)
		c.Post(transactions, one, idempotencyKey("k")).Want(200).Has("id", keyed)
		c.Post(transactions+"/a/commit", nil).Want(200)
		c.Post("/v1/publish", `{"cancel_timers": [{"topic": "t", "timer": "cancelled"}]}`).Want(201)
		c.Patch("/v1/topics/t/timers/fires", `{"delay": "1ms"}`).Want(200)
		apitest.Eventually(t, "the timer", func() bool { return len(c.Get(messages).Texts("messages.*.id")) == 3 })
		receipts := c.Post(group+"/receive", `{"max": 3}`).Want(200).Texts("messages.*.receipt")
		c.Post("/v1/publish", apitest.JSON{"ack": receipts[:1]}).Want(201)
		onward := c.Post("/v1/publish", apitest.JSON{"ack": receipts[1:], "messages": one["messages"]})
		onward.Want(map[string]int{"publish_rate": 429, "stored_bytes": 201}[quota.name])
		c.Post(transactions+"/"+keyed+"/rollback", nil).Want(200)
		c.Delete("/v1/topics/t?force=true").Want(204)

		withQuotas(n.Client, quota.name, `{"`+quota.name+`": 1000000}`).Post("/v1/publish", one).Want(201)
	}
}

func TestThePublishRateHoldsOverAllNodes(t *testing.T) {
	t.Parallel()
	const rate, size = 400, 10
	n := apitest.Start(t, apitest.InDefault)
	nodes := []*apitest.Client{
		withQuotas(n.Client, "shop", fmt.Sprintf(`{"publish_rate": %d}`, rate)), inNamespace(apitest.StartOn(t, n.DatabaseURL, apitest.InDefault).Client, "shop"),
	}
	db := sqlConn(t, n.DatabaseURL)
	sqlExec(t, db, `CREATE TABLE public.draws ();
		CREATE FUNCTION count_draw() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO public.draws DEFAULT VALUES; RETURN NULL; END';
		CREATE TRIGGER count_draws AFTER UPDATE OF spent_until ON halfpast.namespaces FOR EACH ROW EXECUTE FUNCTION count_draw()`)

	// The nodes take turns. The test ends on a count, so a slow machine only makes it longer.
	started := time.Now()
	requests := 0
	for turn := 0; requests*size < 3*rate; turn++ {
		if nodes[turn%2].Post("/v1/publish", batchOf(size, apitest.JSON{"topic": "t", "body": 1})).Want(201, 429).Status == 201 {
			requests++
		} else {
			time.Sleep(5 * time.Millisecond)
		}
	}
	took := time.Since(started)
	const burst = 1.25 * rate // a second's worth, and what the nodes have drawn ahead
	if most := burst + rate*took.Seconds(); float64(requests*size) > most {
		t.Errorf("%d messages passed in %s", requests*size, took)
	}
	if draws := sqlValue[int](t, db, `SELECT count(*) FROM draws`); draws > requests/3 {
		t.Errorf("%d requests wrote to the directory %d times", requests, draws)
	}
	// Nothing was drawn and then wasted, which would keep a namespace below its rate.
	if owed := sqlValue[float64](t, db, `SELECT extract(epoch FROM spent_until - now()) FROM halfpast.namespaces WHERE name = 'shop'`); owed > 0.25 {
		t.Errorf("the namespace is overdrawn by %.2f s", owed)
	}
	apitest.Eventually(t, "the rate to show", func() bool {
		nodes[0].Post("/v1/topics/t/messages", `{"body": 1}`).Want(201, 429)
		return nodes[1].Get("/v1/whoami").Int("usage.publish_rate") > 0
	})
}

// storedBytes is what a namespace shop stores, counted in full.
const storedBytes = `SELECT (SELECT coalesce(sum(bytes - count * 63), 0) FROM halfpast_shop.log WHERE topic_id IN (SELECT id FROM halfpast_shop.topics))
	+ (SELECT coalesce(sum(length(body)), 0) FROM halfpast_shop.timers) + (SELECT coalesce(sum(length(body)), 0) FROM halfpast_shop.dead_letters)
	+ (SELECT coalesce(sum(length(messages)), 0) FROM halfpast_shop.transactions)`

func TestStoredBytesFollowEveryChangeWithoutCountingAgain(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t, apitest.InDefault)
	db := sqlConn(t, n.DatabaseURL)
	c := withQuotas(n.Client, "shop", `{"stored_bytes": 1000000}`)
	const topic, group, transactions = "/v1/topics/t", "/v1/topics/t/groups/g", "/v1/producers/p/transactions"
	c.Put(topic, `{"queues": 1, "keep_unconsumed": false}`).Want(201)
	c.Put(group, `{"mode": "shared", "max_attempts": 1}`).Want(201)
	c.Put("/v1/producers/p", nil).Want(201)
	want := func(what string) (bytes int) {
		t.Helper()
		apitest.Eventually(t, "stored_bytes after "+what, func() bool {
			bytes = sqlValue[int](t, db, storedBytes)
			return c.Get("/v1/whoami").Int("usage.stored_bytes") == bytes
		})
		return bytes
	}

	// As if the last full count had taken so long that the next is far off.
	sqlExec(t, db, `UPDATE halfpast.namespaces SET quotas_at = 'epoch'`)
	n.Stop()
	sqlExec(t, db, `UPDATE halfpast_shop.tally SET held_counted_at = now() - interval '1 min', held_count_took = '1 h'`)
	n.Restart()
	c = inNamespace(n.Client, "shop")

	c.Post("/v1/publish", batchOf(10, apitest.JSON{"topic": "t", "body": textOf(1000)})).Want(201)
	if got := want("publishing"); got < 10_000 || got > 10_040 {
		t.Errorf("bodies of 10,000 bytes count as %d", got)
	}
	for i, name := range []string{"replaced", "replaced", "cancelled", "fires", "left"} {
		c.Post(topic+"/messages", apitest.JSON{"body": textOf(100 << i), "delay": "1h", "timer": name}).Want(201)
	}
	c.Delete(topic + "/timers/cancelled").Want(204)
	c.Patch(topic+"/timers/fires", `{"delay": "1ms"}`).Want(200)
	for i, id := range []string{"commit", "rollback", "left"} {
		c.Post(transactions, apitest.JSON{"id": id, "order_key": id[:i%2], "messages": []any{apitest.JSON{"topic": "t", "body": textOf(33 << i)}}}).Want(201)
	}
	c.Post(transactions+"/commit/commit", nil).Want(200)
	c.Post(transactions+"/rollback/rollback", nil).Want(200)
	c.Post(group+"/nack", apitest.JSON{"receipts": c.Post(group+"/receive", `{"max": 5}`).Texts("messages.*.receipt")}).Want(200)
	ids := c.Get(group + "/dead-letters").Texts("messages.*.id")
	c.Post(group+"/dead-letters/purge", apitest.JSON{"ids": ids[:1]}).Want(200)
	c.Post(group+"/dead-letters/redrive", apitest.JSON{"ids": ids[1:2]}).Want(200)
	c.Post(group+"/ack", apitest.JSON{"receipts": c.Post(group+"/receive", `{"max": 20}`).Texts("messages.*.receipt")}).Want(200)
	want("timers, transactions and dead letters")

	// Several stretches of old rows, and then retention cuts into one.
	c.Put("/v1/topics/long", `{"queues": 1}`).Want(201)
	sqlExec(t, tablesConnIn(t, n.DatabaseURL, "shop"), `INSERT INTO halfpast.log (topic_id, queue, first_offset, stored_at, count, bytes, hashes, messages)
		SELECT t.id, 0, n * l.count, now() - interval '1 min' * (3000 - n), l.count, l.bytes, l.hashes, l.messages
		FROM halfpast.topics t, generate_series(0, 2999) n, (SELECT * FROM halfpast.log ORDER BY bytes DESC OFFSET 1 LIMIT 1) l
		WHERE t.name = 'long'`)
	long := want("a long log")
	c.Post(topic+"/messages", `{"body": 1}`).Problem(403, "quota_exceeded", "stored_bytes")
	c.Put("/v1/topics/long", `{"retention": "10h"}`).Want(200)
	apitest.Eventually(t, "retention", func() bool { return sqlValue[int](t, db, storedBytes) < long/4 })
	want("retention")
	c.Post(topic+"/messages", `{"body": 1}`).Want(201)

	c.Post(transactions+"/left/rollback", nil).Want(200)
	c.Delete(topic + "?force=true").Want(204)
	c.Delete("/v1/topics/long?force=true").Want(204)
	apitest.Eventually(t, "everything to be freed", func() bool { return want("deleting") == 0 })
	if !sqlValue[bool](t, db, `SELECT held_count_took = '1 h' FROM halfpast_shop.tally`) {
		t.Error("the tables were counted again")
	}
}
