package e2e

import (
	"fmt"
	"regexp"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

// inNamespace returns a client of a namespace's base URL.
func inNamespace(c *apitest.Client, name string) *apitest.Client {
	derived := *c
	derived.URL = c.NodeURL() + "/ns/" + name
	return &derived
}

// newNamespace creates a namespace, and returns a client of it.
func newNamespace(admin *apitest.Client, name string) *apitest.Client {
	admin.Put("/v1/namespaces/"+name, nil).Want(201).Has("name", name).Has("schema", "halfpast_"+name)
	return inNamespace(admin, name)
}

func TestANamespaceIsCreatedListedAndDeleted(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t, apitest.InDefault)
	other := apitest.StartOn(t, n.DatabaseURL, apitest.InDefault)
	db := sqlConn(t, n.DatabaseURL)

	inNamespace(n.Client, "shop").Post("/v1/topics/orders/messages", `{"body": 1}`).Problem(404, "not_found", "PUT /v1/namespaces/shop")
	n.Put("/v1/namespaces/Shop", nil).Problem(400, "invalid", "a-z")
	inNamespace(n.Client, "Shop").Get("/v1/topics").Problem(400, "invalid", "a-z")
	sqlExec(t, db, `CREATE SCHEMA halfpast_taken`)
	n.Put("/v1/namespaces/taken", nil).Problem(409, "in_use", "not Halfpast's")

	name := "my-shop"
	if pgtest.OnCitus() {
		n.Put("/v1/namespaces/"+name, nil).Problem(400, "invalid", "hyphen", "my_shop")
		name = "my_shop"
	}
	path, schema := "/v1/namespaces/"+name, `"halfpast_`+name+`"`
	created := 0
	for _, reply := range atOnce(t, 4, func(int) (*apitest.Reply, error) { return n.Try(t.Context(), "PUT", path, nil) }) {
		created += reply.Want(200, 201).Status - 200
	}
	if created != 1 {
		t.Errorf("%d of the PUTs say that they created it", created)
	}
	awaitLogged(t, n, "pg_dump")
	n.Get("/v1/namespaces").Has("namespaces.*.name", []string{"default", name}).Has("namespaces.*.schema", []string{"halfpast", "halfpast_" + name})
	n.Delete("/v1/namespaces/default?force=true").Problem(409, "in_use")

	shop, there := inNamespace(n.Client, name), inNamespace(other.Client, name)
	shop.Get("/v1/whoami").Has("namespace", name)
	shop.Get("/readyz").Want(200)
	shop.Get("/").Want(200)
	if to := shop.Get("").Want(308).Header.Get("Location"); to != name+"/" {
		t.Errorf("the base URL leads to %s", to)
	}
	shop.Put("/v1/topics/orders", nil).Want(201)
	stream := there.Stream("/v1/topics/orders/stream")
	sqlExec(t, db, `SELECT `+schema+`.publish('orders', 1)`)
	stream.Next().Has("body", 1)
	if got := sqlValue[string](t, db, `SELECT (SELECT count(*) FROM `+schema+`.messages) || ' ' || count(*) FROM halfpast.messages`); got != "1 0" {
		t.Errorf("the views have %s messages", got)
	}
	inNamespace(n.Client, "default").Get("/v1/topics").Has("topics", []any{})

	n.Delete(path).Problem(409, "in_use", "force")
	n.Delete(path + "?force=true").Want(204)
	shop.Get("/v1/topics").Want(404)
	apitest.Eventually(t, "the other node to hear of it", func() bool { return there.Get("/v1/topics").Status == 404 })
	n.Delete(path).Want(404)
	newNamespace(n.Client, name)
	there.Get("/v1/topics").Want(200).Has("topics", []any{})
	n.Delete(path).Want(204)
}

// Every operation of the contract is tried, so that a route which is added later is tried too.
func TestNothingCrossesBetweenNamespaces(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t, "--admin-token", adminToken, apitest.InDefault)
	admin := n.With(apitest.Token(adminToken))
	clients := map[string]*apitest.Client{"default": admin, "a": newNamespace(admin, "a"), "b": newNamespace(admin, "b")}

	type handles struct{ key, ticket, receipt, cursor, id string }
	own := map[string]handles{}
	const topic, path = "orders", "/v1/topics/orders"
	for name, c := range clients {
		var h handles
		h.key = c.Post("/v1/api-keys", apitest.JSON{"name": "team", "grants": []any{grant("admin", "*")}}).Want(201).Text("key")
		c.Put(path+"/groups/x", `{"mode": "shared", "lease": "1h"}`).Want(201)
		// One idempotency key and other content in each.
		h.id = c.Post(path+"/messages", apitest.JSON{"body": name}, idempotencyKey("k")).Want(201).Text("id")
		h.receipt = c.Post(path+"/groups/x/receive", nil).Want(200).Has("messages.*.body", []string{name}).Text("messages.0.receipt")
		h.cursor = c.Get(path + "/messages").Want(200).Text("cursor")
		h.ticket = c.Post(path+"/tickets", nil).Want(201).Text("ticket")
		own[name] = h
	}

	for _, pair := range [][2]string{{"a", "b"}, {"a", "default"}, {"default", "b"}} {
		h, name := own[pair[0]], pair[1]
		c, anyone := clients[name], guarded{Client: inNamespace(n.Client, name)}
		for _, op := range operations(t, topic) {
			if op.Extensions["x-access"] == "public" {
				continue
			}
			if got := statusOf(t, anyone, op.method, op.path, h.key); got != 401 {
				t.Errorf("%s in %s with a key of %s: got %d", op.OperationID, name, pair[0], got)
			}
			if op.Parameters.GetByInAndName("query", "ticket") != nil {
				if got := statusOf(t, anyone, op.method, op.with("ticket="+h.ticket), ""); got != 401 {
					t.Errorf("%s in %s with a ticket of %s: got %d", op.OperationID, name, pair[0], got)
				}
			}
			if takesField(op, "receipts") {
				c.Post(op.path, apitest.JSON{"receipts": []string{h.receipt}}).Want(200).Has("stale", []string{h.receipt})
			}
		}
		c.Post(path+"/groups/x/receive", apitest.JSON{"ack": []string{h.receipt}}).Want(200).Has("stale", []string{h.receipt})
		c.Post("/v1/publish", apitest.JSON{"ack": []string{h.receipt}}).Problem(409, "stale_receipt")
		c.Get(path+"/messages?cursor="+h.cursor).Want(200).Has("gap", true).Has("messages.*.body", []string{name})
		c.Get(path + "/messages/" + h.id).Want(404)
	}
	for name, c := range clients {
		c.Get(path+"/groups/x").Has("in_flight", 1).Has("finished", 0)
		c.Get("/v1/api-keys").Has("api_keys.*.name", []string{"team"})
		team := c.With(apitest.Token(own[name].key))
		team.Get("/v1/whoami").Want(200).Has("namespace", name)
		team.Put("/v1/namespaces/"+name, nil).Problem(403, "forbidden", "admin token")
	}
	inNamespace(n.Client, "missing").Get("/v1/topics", apitest.Token(own["a"].key)).Want(401)

	lag := regexp.MustCompile(`halfpast_group_lag\{group="x",(ns="\w+",)?topic="orders"\} 1`)
	for scraper, want := range map[*apitest.Client]int{
		admin: 3, n.With(apitest.Token(own["default"].key)): 1, clients["a"].With(apitest.Token(own["a"].key)): 1,
	} {
		if got := lag.FindAll(scraper.Get("/metrics").Want(200).Body, -1); len(got) != want {
			t.Errorf("%s/metrics has %q, want %d of them", scraper.URL, got, want)
		}
	}
}

func takesField(op operation, field string) bool {
	if op.RequestBody == nil {
		return false
	}
	body := op.RequestBody.Value.Content.Get("application/json")
	return body != nil && body.Schema.Value.Properties[field] != nil
}

func TestAnIdleNamespaceIsClosedAndWokenForItsWork(t *testing.T) {
	t.Parallel()
	first := apitest.Start(t, apitest.InDefault)
	db := sqlConn(t, first.DatabaseURL)
	checks := newEndpoint(t, 200, `{"state": "commit"}`)
	names := []string{"timer", "schedule", "check", "sql"}
	in := map[string]*apitest.Client{}
	for _, name := range names {
		in[name] = newNamespace(first.Client, name)
		in[name].Put("/v1/topics/t", nil).Want(201)
	}
	due := time.Now().Add(time.Hour).UTC()
	in["timer"].Post("/v1/topics/t/messages", `{"body": 1, "delay": "1h"}`).Want(201)
	in["schedule"].Put("/v1/topics/t/schedules/s", apitest.JSON{
		"cron": fmt.Sprintf("%d %d %d * * *", due.Second(), due.Minute(), due.Hour()), "message": apitest.JSON{"body": 1},
	}).Want(201)
	in["check"].Put("/v1/producers/p", checks.manual()).Want(201)
	in["check"].Post("/v1/producers/p/transactions", `{"messages": [{"topic": "t", "body": 1}], "check_after": "1h"}`).Want(201)

	in["timer"].Put("/v1/topics/t/schedules/paused", `{"cron": "@every 10m", "message": {"body": 0}}`).Want(201)
	in["timer"].Post("/v1/topics/t/schedules/paused/pause", nil).Want(200)

	// Each closes with a wakeup for just when its work is due.
	apitest.Eventually(t, "the namespaces to close", func() bool {
		return sqlValue[int](t, db, `SELECT count(*) FROM halfpast.wakeups WHERE leased`) == 0
	})
	wantMetric(t, first, "namespaces_open 0")
	for name, work := range map[string]string{
		"timer": "due_at FROM halfpast_timer.timers", "schedule": "next_at FROM halfpast_schedule.schedules",
		"check": "next_check_at FROM halfpast_check.transactions",
	} {
		if !sqlValue[bool](t, db, `SELECT at = (SELECT `+work+`) FROM halfpast.wakeups WHERE namespace = $1`, name) {
			t.Errorf("the wakeup of %s is not when its work is due", name)
		}
	}
	first.Kill()

	// An hour passes, and a node that has had no request does the work.
	for namespace, change := range map[string]string{
		"timer": "timers SET due_at = due_at", "schedule": "schedules SET next_at = next_at", "check": "transactions SET next_check_at = next_check_at",
	} {
		sqlExec(t, tablesConnIn(t, first.DatabaseURL, namespace), `UPDATE halfpast.`+change+` - interval '1 h'`)
	}
	sqlExec(t, db, `UPDATE halfpast.wakeups SET at = at - interval '1 h'; SELECT halfpast_sql.publish('t', 1)`)
	second := apitest.StartOn(t, first.DatabaseURL, apitest.InDefault)
	stored := func(name string, want int) {
		apitest.Eventually(t, name+" to have its message", func() bool {
			return sqlValue[int](t, db, `SELECT count(*) FROM halfpast_`+name+`.messages`) == want
		})
	}
	for _, name := range names {
		stored(name, 1)
	}

	// What a node had open when it died is taken over.
	inNamespace(second.Client, "timer").Post("/v1/topics/t/messages", `{"body": 2, "delay": "1s"}`).Want(201)
	second.Kill()
	first.Restart()
	stored("timer", 2)
}

func TestARestoredSchemaIsTakenOver(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t, apitest.InDefault)
	db := sqlConn(t, n.DatabaseURL)
	newNamespace(n.Client, "shop").Post("/v1/topics/orders/messages", `{"body": 1}`).Want(201)
	n.Stop()
	sqlExec(t, db, `DELETE FROM halfpast.namespaces WHERE name = 'shop'; DELETE FROM halfpast.wakeups`)
	n.Restart()
	newNamespace(n.Client, "shop").Get("/v1/topics/orders/messages").Has("messages.*.body", []int{1})
}

func TestNamespacesWorkThroughPgBouncer(t *testing.T) {
	t.Parallel()
	direct := pgtest.URL(t)
	pooled := pgtest.PgBouncer(t, direct)
	a, b := apitest.StartOn(t, pooled, apitest.InDefault), apitest.StartOn(t, pooled, apitest.InDefault)
	db := sqlConn(t, direct)
	shop := newNamespace(a.Client, "shop")
	sqlExec(t, db, `SELECT halfpast_shop.publish('t', 1, delay => '100 ms')`)
	apitest.Eventually(t, "a namespace that nobody has opened to fire its timer", func() bool {
		return sqlValue[int](t, db, `SELECT count(*) FROM halfpast_shop.messages`) == 1
	})

	there := inNamespace(b.Client, "shop")
	stream := there.Stream("/v1/topics/t/stream")
	withQuotas(a.Client, "shop", `{"publish_rate": 1000, "stored_bytes": 500, "topics": 1}`)
	shop.Put("/v1/topics/u", nil).Problem(403, "quota_exceeded", "topics")
	shop.Post("/v1/topics/t/messages", apitest.JSON{"body": textOf(500)}).Want(201)
	stream.Next().Has("body", textOf(500))
	apitest.Eventually(t, "the other node to refuse", func() bool { return there.Post("/v1/topics/t/messages", `{"body": 1}`).Status == 403 })

	a.Delete("/v1/namespaces/shop?force=true").Want(204)
	stream.Rest()
	apitest.Eventually(t, "the other node to hear of it", func() bool { return there.Get("/v1/topics").Status == 404 })
}

// Each transaction that calls publish leaves a wakeup, and these are all earlier than that of a timer which is nearly due.
func TestAFloodOfWakeupsHidesNoOtherNamespace(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t, apitest.InDefault)
	db := sqlConn(t, n.DatabaseURL)
	newNamespace(n.Client, "loud")
	newNamespace(n.Client, "quiet")
	n.Stop()
	sqlExec(t, db, `INSERT INTO halfpast.wakeups (namespace, owner) SELECT 'loud', n FROM generate_series(1, 2000) n`)
	sqlExec(t, db, `SELECT halfpast_quiet.publish('t', 1)`)
	sqlExec(t, sqlConn(t, n.DatabaseURL), `BEGIN; SELECT FROM halfpast.wakeups WHERE namespace = 'loud' FOR UPDATE`) // so that they stay
	n.Restart()
	apitest.Eventually(t, "the quiet namespace to be woken", func() bool {
		return sqlValue[int](t, db, `SELECT count(*) FROM halfpast_quiet.messages`) == 1
	})
}
