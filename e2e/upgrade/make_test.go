//go:build unix

package upgrade

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

var makeFixture = flag.Bool("make-fixture", false, "have the first release write "+fixturePath+" again")

// maker drives the release's binary into every state that it can store. A message's body names its state.
//
// Topics and producers named z-* have work that is due as soon as the fixture is opened. Replies about them are not
// recorded, and they come last in every list.
type maker struct {
	*apitest.Client
	*fixture
	t  *testing.T
	db database
}

func TestMakeTheFixture(t *testing.T) {
	if !*makeFixture {
		t.Skip("make fixture runs this")
	}
	source := releaseSource(t)
	binary := build(t, source, "./cmd/halfpast")
	producers := httptest.NewServer(http.HandlerFunc(answerByID))
	defer producers.Close()

	// The date is far enough back that a year has passed by any machine's clock.
	today := time.Date(2025, time.January, 15, 12, 0, 0, 0, time.UTC)
	databaseURL := pgtest.URL(t)
	db := connect(t, databaseURL)
	db.setClock(today.AddDate(0, 0, -10))
	n := apitest.StartOther(t, binary, databaseURL, adminFlag)
	m := &maker{Client: asAdmin(n), t: t, db: db, fixture: &fixture{
		IDs: map[string]string{}, Receipts: map[string]string{}, Offsets: map[string]json.RawMessage{}, Tokens: map[string]string{},
	}}
	m.oldMessages()
	m.forgottenConsumer()
	n.Stop()
	db.setClock(today)
	n.Restart()

	runShop(t, source, n.URL)
	m.indexedLog()
	m.kindsOfMessage()
	m.sharedGroup()
	m.orderedGroup()
	m.clusterGroups()
	m.broadcastGroup()
	m.timersAndSchedules()
	m.transactions(producers.URL)
	m.access()
	m.idempotencyKeys()
	m.recordReads()
	m.Options = options(t, binary)
	m.Metrics = metrics(m.Client)

	m.dueSoon(producers.URL)
	m.garbage()
	n.Kill()
	m.outbox()
	m.StoppedAt = value[time.Time](db, `SELECT now()`)
	m.Tables = db.dump()
	for table, rows := range m.Tables {
		if rows == "" {
			t.Fatalf("the table %s is empty", table)
		}
	}
	if value[int](db, `SELECT count(DISTINCT kind) FROM halfpast.garbage`) != 3 {
		t.Fatal("the release freed its garbage before it was stopped; run this again")
	}
	m.save(t, producers.URL)
}

// answerByID is a producer that decides only the transactions whose id says so.
func answerByID(w http.ResponseWriter, r *http.Request) {
	var asked struct {
		ID string `json:"transaction_id"`
	}
	_ = json.NewDecoder(r.Body).Decode(&asked) // Without an id, the answer is the last one below.
	switch asked.ID {
	case "committed-by-check":
		_, _ = fmt.Fprint(w, `{"state": "commit"}`)
	case "rolled-back-by-check":
		_, _ = fmt.Fprint(w, `{"state": "rollback"}`)
	default:
		http.Error(w, "数据库 is away", http.StatusBadGateway)
	}
}

func (m *maker) publish(topic, body string, fields object) {
	m.t.Helper()
	message := object{"body": body}
	for name, field := range fields {
		message[name] = field
	}
	m.IDs[body] = m.Post("/v1/topics/"+topic+"/messages", message).Want(201).Text("id")
}

func (m *maker) publishFromSQL(topic, body, arguments string) {
	m.t.Helper()
	m.IDs[body] = value[string](m.db, `SELECT halfpast.publish($1, to_json($2::text)`+arguments+`)::text`, topic, body)
}

// await waits for a field of a resource to have a value.
func (m *maker) await(path, field string, want any) {
	m.t.Helper()
	await(m.t, m.Client, path, field, want)
}

func (m *maker) record(e exchange) *apitest.Reply {
	m.t.Helper()
	reply := e.send(m.Client).Want(e.Status)
	e.Replayed = reply.Header.Get("Idempotent-Replayed")
	e.Reply = string(reply.Body)
	m.Exchanges = append(m.Exchanges, e)
	return reply
}

func (m *maker) recordGet(path string) *apitest.Reply {
	m.t.Helper()
	return m.record(exchange{Method: http.MethodGet, Path: path, Status: 200})
}

const oldBatches, oldBatchSize = 65, 500

// oldMessages fills most of a lookup run with messages that retention will take, which keeps the fixture small.
func (m *maker) oldMessages() {
	m.Put("/v1/topics/indexed", `{"queues": 2, "retention": "30d", "keep_unconsumed": false}`).Want(201)
	m.Put("/v1/topics/indexed/groups/overtaken", `{"mode": "shared"}`).Want(201)
	batch := `{"messages": [` + strings.Repeat(`{"topic": "indexed", "body": 0},`, oldBatchSize-1) + `{"topic": "indexed", "body": 0}]}`
	for range oldBatches {
		m.Post("/v1/publish", batch).Want(201)
	}
	m.Tokens["overtaken cursor"] = m.Get("/v1/topics/indexed/messages").Want(200).Text("cursor")
}

// indexedLog leaves a log that retention has cut, with messages in a lookup run and after it.
func (m *maker) indexedLog() {
	const inRun = 300
	var messages []object
	for i := range inRun {
		messages = append(messages, object{"topic": "indexed", "body": i, "keys": []string{fmt.Sprint("key-", i%100)}, "order_key": fmt.Sprint("order-", i%50)})
	}
	ids := m.Post("/v1/publish", object{"messages": messages}).Want(201).Texts("messages.*.id")
	apitest.Eventually(m.t, "a lookup run", func() bool { return value[bool](m.db, `SELECT EXISTS (SELECT FROM halfpast.lookup_runs)`) })
	m.Put("/v1/topics/indexed", `{"retention": "5d"}`).Want(200)
	m.await("/v1/topics/indexed", "stored", inRun)
	m.publish("indexed", "after the run", object{"keys": []string{"key-7"}})

	m.recordGet("/v1/topics/indexed/lookup?key=key-7").Has("messages.3.state", "stored")
	m.recordGet("/v1/topics/indexed/lookup?key=order-49").Has("messages.5.state", "stored")
	m.recordGet("/v1/topics/indexed/messages/" + ids[0])
	m.recordGet("/v1/topics/indexed/messages/" + ids[inRun-1])
	m.recordGet("/v1/topics/indexed/messages?cursor="+m.Tokens["overtaken cursor"]).Has("gap", true)
	m.recordGet("/v1/topics/indexed/groups/overtaken").Has("expired", oldBatches*oldBatchSize)
}

// kindsOfMessage stores a message with each field, each kind of body and each origin but a transaction.
func (m *maker) kindsOfMessage() {
	const topic = "/v1/topics/kinds"
	m.Put(topic, `{"queues": 1, "retention": "36500d"}`).Want(201)
	m.Post(topic+"/messages", `{"body": {"z": 1.50, "a": [12345678901234567890, "\u00e9 <龙井茶> 🍵\u0000"]}, "tag": "paid",
		"keys": ["A-1001", "张三"], "order_key": "A", "properties": {"total": 120, "gift": true, "city": "杭州"},
		"content_type": "application/vnd.order+json"}`,
		apitest.Header("traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01")).Want(201)
	m.Post(topic+"/messages", `{"body": null}`).Want(201)
	m.Post(topic+"/messages", `{"body_base64": "AP8QgA==", "tag": "paid"}`).Want(201)
	m.Tokens["cursor"] = m.Get(topic + "/messages").Want(200).Text("cursor")

	m.Post(topic+"/raw", "plain\r\ntext", apitest.Header("Content-Type", "text/plain")).Want(201)
	m.Post(topic+"/raw", "{\n  \"indented\": true\n}\n", apitest.Header("Content-Type", "application/json")).Want(201)
	m.Post(topic+"/raw", "", apitest.Header("Content-Type", "application/octet-stream")).Want(201)
	m.publish("kinds", "from a timer", object{"delay": "1ms", "timer": "fired"})
	m.publishFromSQL("kinds", "from SQL", `, tag => 'paid', keys => '{A-1001}', properties => '{"total": 5}'`)
	m.await(topic, "appended", 8)
	m.Post(topic+"/messages", object{"body": strings.Repeat("large ", 50_000)}).Want(201)
	m.Put(topic+"/schedules/has-run", `{"cron": "* * * * * *", "message": {"body": "from a schedule"}}`).Want(201)
	apitest.Eventually(m.t, "the schedule to run", func() bool { return m.Get(topic+"/schedules/has-run").Value("last_at") != nil })
	m.Put(topic+"/schedules/has-run", `{"cron": "@monthly"}`).Want(200)

	m.Put("/v1/topics/ranked", `{"priority_levels": 3}`).Want(201)
	m.Put("/v1/topics/ranked/groups/by-rank", `{"mode": "shared"}`).Want(201)
	m.publish("ranked", "low", nil)
	m.publish("ranked", "high", object{"priority": 2})
	m.publish("ranked", "middle", object{"priority": 1})
}

func (m *maker) timersAndSchedules() {
	m.publish("later", "unnamed", object{"delay": "30d", "keys": []string{"pending"}})
	m.publish("later", "to move", object{"delay": "30d", "timer": "to-move", "keys": []string{"pending"}, "order_key": "k", "tag": "t"})
	m.publish("later", "to replace", object{"delay": "31d", "timer": "to-replace", "properties": object{"p": "q"}})
	m.publish("later", "to cancel", object{"deliver_at": "2025-03-01T00:00:00+08:00", "timer": "to-cancel"})
	m.Post("/v1/topics/later/messages", `{"body_base64": "AP8=", "delay_level": 18}`).Want(201)
	m.Put("/v1/topics/cron", nil).Want(201)
	m.Put("/v1/topics/cron/schedules/nightly",
		`{"cron": "30 2 * * *", "timezone": "Asia/Shanghai", "message": {"body": "nightly", "tag": "job", "keys": ["settle"]}}`).Want(201)
	m.Put("/v1/topics/cron/schedules/yearly", `{"cron": "@yearly", "message": {"body_base64": "AP8="}}`).Want(201)
}

func (m *maker) transactions(checkURL string) {
	m.Tokens["secret"] = m.Put("/v1/producers/bank", object{"check_url": checkURL, "check_after": "1h", "check_interval": "1h"}).Want(201).Text("secret")
	m.Put("/v1/producers/parking", object{"check_url": checkURL, "max_checks": 2, "check_interval": "100ms"}).Want(201)
	m.Put("/v1/producers/strict", object{"check_url": checkURL, "max_checks": 1, "on_exhausted": "rollback"}).Want(201)
	m.Put("/v1/producers/polling", nil).Want(201)

	for _, checked := range []struct{ producer, id, field, want string }{
		{"bank", "committed-by-check", "state", "committed"},
		{"bank", "rolled-back-by-check", "state", "rolled_back"},
		{"bank", "checked", "checks.0.outcome", "unknown"},
		{"parking", "unresolved", "state", "unresolved"},
		{"strict", "exhausted", "decided_by", "exhaustion"},
	} {
		path := "/v1/producers/" + checked.producer + "/transactions"
		m.Post(path, object{"id": checked.id, "check_after": "100ms", "messages": []object{{"topic": "payments", "body": checked.id}}}).Want(201)
		m.await(path+"/"+checked.id, checked.field, checked.want)
	}
	m.Post("/v1/producers/polling/transactions", `{"id": "polled", "messages": [{"topic": "payments", "body": "polled"}]}`).Want(201)

	const bank = "/v1/producers/bank/transactions"
	m.publish("payments", "cancelled by committed", object{"delay": "30d", "timer": "by-committed"})
	m.publish("payments", "cancelled by prepared", object{"delay": "30d", "timer": "by-prepared"})
	prepared := `{"id": "prepared", "cancel_timers": [{"topic": "payments", "timer": "by-prepared"}], "messages": [
		{"topic": "payments", "body": "prepared", "keys": ["half"], "order_key": "k"},
		{"topic": "payments", "body": "set by prepared", "delay": "36d", "timer": "set-by-prepared"}]}`
	committed := `{"id": "committed", "cancel_timers": [{"topic": "payments", "timer": "by-committed"}],
		"messages": [{"topic": "kinds", "body": "from a transaction"}]}`
	m.Post(bank, prepared).Want(201)
	m.Post(bank, committed).Want(201)
	m.Post(bank, `{"id": "rolled-back", "messages": [{"topic": "payments", "body": "rolled back"}]}`).Want(201)
	m.Post(bank+"/committed/commit", nil).Want(200)
	m.Post(bank+"/rolled-back/rollback", nil).Want(200)

	for _, repeat := range []exchange{
		{Path: bank, Body: prepared, Status: 200},
		{Path: bank, Body: committed, Status: 200},
		{Path: bank, Body: `{"id": "prepared", "messages": [{"topic": "payments", "body": "other"}]}`, Status: 409},
		{Path: bank + "/committed/commit", Status: 200},
		{Path: bank + "/committed/rollback", Status: 409},
		{Path: bank + "/rolled-back/rollback", Status: 200},
		{Path: bank + "/rolled-back/commit", Status: 409},
	} {
		repeat.Method = http.MethodPost
		m.record(repeat)
	}
}

func bearer(token string) map[string]string {
	return map[string]string{"Authorization": "Bearer " + token}
}

func (m *maker) access() {
	create := func(name string) *apitest.Reply {
		return m.Post("/v1/api-keys", object{"name": name, "grants": []object{
			{"actions": []string{"read"}, "topics": []string{"kind*"}},
			{"actions": []string{"publish"}, "topics": []string{"once"}, "producers": []string{"bank"}},
		}}).Want(201)
	}
	ticket := func(key, settings string) string {
		return m.Post("/v1/topics/kinds/tickets", settings, apitest.Token(key)).Want(201).Text("ticket")
	}
	key := create("service").Text("key")
	create("spare")
	revoked := create("revoked")
	revokedTicket := ticket(revoked.Text("key"), `{}`)
	m.Delete("/v1/api-keys/" + revoked.Text("id")).Want(204)
	m.Tokens["key"] = key
	m.Tokens["ticket"] = ticket(key, `{"ttl": "7d", "tags": "paid", "filter": "total > 100"}`)

	for _, read := range []exchange{
		{Path: "/v1/whoami", Header: bearer(key), Status: 200},
		{Path: "/v1/topics", Header: bearer(key), Status: 200},
		{Path: "/v1/topics/jobs", Header: bearer(key), Status: 403},
		{Path: "/v1/whoami", Header: bearer(revoked.Text("key")), Status: 401},
		{Path: "/v1/topics/kinds/messages?ticket=" + m.Tokens["ticket"], Status: 200},
		{Path: "/v1/topics/kinds/messages?max=2&ticket=" + ticket(adminToken, `{}`), Status: 200},
		{Path: "/v1/topics/jobs/messages?ticket=" + m.Tokens["ticket"], Status: 403},
		{Path: "/v1/topics/kinds/messages?ticket=" + revokedTicket, Status: 401},
	} {
		read.Method = http.MethodGet
		if read.Header == nil {
			read.Header = map[string]string{"Authorization": ""}
		}
		m.record(read)
	}
}

func (m *maker) idempotencyKeys() {
	for i, write := range []exchange{
		{Path: "/v1/topics/once/messages", Body: `{"body": "once"}`, Header: bearer(adminToken)},
		{Path: "/v1/topics/once/messages", Body: `{"body": "delayed", "delay": "30d"}`, Header: bearer(m.Tokens["key"])},
		{Path: "/v1/topics/once/raw?tag=t&key=k&property=p=q", Body: "raw", Header: map[string]string{"Content-Type": "text/plain"}},
		{Path: "/v1/topics/once/raw", Body: "{ \"indented\": true }\n", Header: map[string]string{
			"Content-Type": "application/json", "traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
			"tracestate": "vendor=1", "baggage": "user=7",
		}},
		{Path: "/v1/publish", Header: bearer(m.Tokens["key"]),
			Body: `{"messages": [{"topic": "once", "body": 1}, {"topic": "once", "body": 2}], "cancel_timers": [{"topic": "once", "timer": "none"}]}`},
	} {
		write.Method = http.MethodPost
		write.Header["Idempotency-Key"] = fmt.Sprint("key-", i)
		write.Status = 201
		write.send(m.Client).Want(201)
		m.record(write)
	}
	m.record(exchange{
		Method: http.MethodPost, Path: "/v1/topics/once/messages", Body: `{"body": "other"}`,
		Header: map[string]string{"Idempotency-Key": "key-0"}, Status: 422,
	})
}

// recordReads asks the release about everything that stays as it is until a test acts.
func (m *maker) recordReads() {
	for _, name := range m.Get("/v1/topics").Texts("topics.*.name") {
		topic := "/v1/topics/" + name
		m.recordGet(topic)
		m.recordGet(topic + "/timers")
		m.recordGet(topic + "/schedules")
		m.recordGet(topic + "/messages?max=1000")
		if strings.HasPrefix(name, "shop-") {
			continue // Its consumers stay active for a lease, which is over when the fixture is opened.
		}
		for _, group := range m.recordGet(topic + "/groups").Texts("groups.*.name") {
			for _, list := range []string{"/retries", "/blocked", "/dead-letters", "/dead-letters/errors"} {
				m.recordGet(topic + "/groups/" + group + list)
			}
		}
	}
	for _, topic := range []string{"jobs", "accounts", "ledger", "news"} {
		for _, id := range m.Get("/v1/topics/" + topic + "/messages?max=1000").Texts("messages.*.id") {
			m.recordGet("/v1/topics/" + topic + "/messages/" + id)
		}
	}
	for _, name := range m.Get("/v1/producers").Texts("producers.*.name") {
		m.recordGet("/v1/producers/" + name)
		m.recordGet("/v1/producers/" + name + "/transactions")
	}
	m.recordGet("/v1/topics/kinds/lookup?key=" + url.QueryEscape("张三"))
	m.recordGet("/v1/topics/kinds/messages?max=3&cursor=" + m.Tokens["cursor"])
	m.recordGet("/v1/topics/payments/lookup?key=half").Has("messages.0.state", "half")
	m.recordGet("/v1/topics/later/messages/"+m.IDs["unnamed"]).Has("state", "scheduled")

	for _, list := range []string{
		"/v1/topics?", "/v1/groups?", "/v1/producers?", "/v1/api-keys?", "/v1/topics/ledger/groups?", "/v1/topics/later/timers?",
		"/v1/topics/cron/schedules?", "/v1/topics/indexed/lookup?key=key-7&", "/v1/topics/later/lookup?key=pending&",
		"/v1/producers/bank/transactions?", "/v1/producers/bank/transactions?newest_first=true&",
		jobs + "/retries?", jobs + "/dead-letters?", accounts + "/blocked?",
	} {
		m.recordGet(list + "limit=1&page=" + m.recordGet(list+"limit=1").Text("next_page"))
	}
	m.View = value[string](m.db, viewQuery)
}

// dueSoon leaves a timer, a schedule and a check that fall due while no node runs.
func (m *maker) dueSoon(checkURL string) {
	due := value[time.Time](m.db, `SELECT now() + interval '30 s'`).UTC()
	m.publish("z-due", "timer", object{"deliver_at": due})
	m.Put("/v1/topics/z-due/schedules/daily", object{"cron": due.Format("5 4 15 * * *"), "message": object{"body": "schedule"}}).Want(201)
	m.Put("/v1/producers/z-due", object{"check_url": checkURL, "check_after": "30s"}).Want(201)
	m.Post("/v1/producers/z-due/transactions", `{"id": "due", "messages": [{"topic": "z-due", "body": "check"}]}`).Want(201)
}

// garbage deletes a topic, a group and a producer that have rows, which the release frees within a second.
func (m *maker) garbage() {
	const group = "/v1/topics/z-deleted/groups/deleted"
	m.Put(group, `{"mode": "shared"}`).Want(201)
	m.publish("z-deleted", "deleted", nil)
	m.publish("z-deleted", "deleted timer", object{"delay": "30s"})
	m.receive(group, object{}, 1)
	m.nack(group, "deleted", object{"dead": true})
	m.Put("/v1/producers/z-deleted", nil).Want(201)
	m.Post("/v1/producers/z-deleted/transactions", `{"id": "deleted", "messages": [{"topic": "z-deleted", "body": 0}]}`).Want(201)
	m.Post("/v1/producers/z-deleted/transactions/deleted/rollback", nil).Want(200)

	m.Delete("/v1/producers/z-deleted").Want(204)
	m.Delete(group + "?force=true").Want(204)
	m.Delete("/v1/topics/z-deleted?force=true").Want(204)
}

// outbox publishes from SQL while no node runs.
func (m *maker) outbox() {
	m.publishFromSQL("z-outbox", "first", `, order_key => 'k', tag => 't', keys => '{a,b}', properties => '{"n": 1}'`)
	// A timer that is named after the id of an unnamed one in the same batch stops the release's outbox for good.
	m.publishFromSQL("z-wedged", "replaced", `, delay => '1h'`)
	m.publishFromSQL("z-wedged", "replacement", `, delay => '2h', timer => '`+m.IDs["replaced"]+`'`)
	m.publishFromSQL("z-wedged", "behind the wedge", ``)
	m.publishFromSQL("z-outbox", "second", `, order_key => 'k'`)
	m.publishFromSQL("z-outbox", "named", `, delay => '30d', timer => 'named'`)
	m.db.exec(`SELECT halfpast.publish('z-outbox', '\x00ff'::bytea, order_key => 'k', content_type => 'image/png')`)
}
