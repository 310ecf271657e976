//go:build unix

package upgrade

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

// opened is today's server on the release's data.
type opened struct {
	*apitest.Client
	*fixture
	t    *testing.T
	node *apitest.Node
}

// open restores the fixture and starts a node on it. prepare is given the database while it is still empty.
func open(t *testing.T, prepare func(database, *fixture)) opened {
	t.Helper()
	producers := httptest.NewUnstartedServer(nil)
	f := loadFixture(t, "http://"+producers.Listener.Addr().String())
	producers.Config.Handler = commitAll(t, f.Tokens["secret"])
	producers.Start()
	t.Cleanup(producers.Close)

	databaseURL := pgtest.URL(t)
	db := connect(t, databaseURL)
	prepare(db, f)
	db.restore(f)
	n := apitest.StartOn(t, databaseURL, adminFlag)
	return opened{Client: asAdmin(n), fixture: f, t: t, node: n}
}

// commitAll is a producer that commits whatever it is asked about. It verifies the checks that are the bank's.
func commitAll(t *testing.T, bankSecret string) http.HandlerFunc {
	t.Helper()
	bank, err := standardwebhooks.NewWebhook(bankSecret)
	check(t, err)
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // A body that is cut short fails to verify.
		if bytes.Contains(body, []byte(`"bank"`)) && bank.Verify(body, r.Header) != nil {
			t.Error("a check is not signed with the secret that the release gave out")
		}
		_, _ = fmt.Fprint(w, `{"state": "commit"}`)
	}
}

// run runs a subtest.
func (o opened) run(name string, test func(opened)) {
	o.t.Run(name, func(t *testing.T) {
		test(opened{Client: o.For(t), fixture: o.fixture, t: t, node: o.node})
	})
}

func await(t *testing.T, c *apitest.Client, path, field string, want any) {
	t.Helper()
	apitest.Eventually(t, fmt.Sprintf("%s of %s to be %v", field, path, want), func() bool {
		return fmt.Sprint(c.Get(path).Value(field)) == fmt.Sprint(want)
	})
}

// awaitLog waits for a topic's log to be as long as want, and checks that it has just those bodies, in any order.
func (o opened) awaitLog(topic string, want ...string) {
	o.t.Helper()
	await(o.t, o.Client, "/v1/topics/"+topic, "stored", len(want))
	var got []string
	for _, m := range apitest.Decode[received](o.Get("/v1/topics/" + topic + "/messages?max=100").Want(200)).Messages {
		got = append(got, m.Body+m.BodyBase64)
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		o.t.Errorf("%s has %q, want %q", topic, got, want)
	}
}

func TestTheReleasesDataOpensAMinuteLater(t *testing.T) {
	t.Parallel()
	o := open(t, func(db database, f *fixture) { db.setClock(f.StoppedAt.Add(time.Minute)) })

	// These change nothing, so they come first.
	o.run("every reply is the release's", opened.sameReplies)
	o.run("the view has the same rows", opened.sameView)
	o.run("its messages have raw bytes", opened.rawBytesAreGiven)
	o.run("streams resume", opened.streamsResume)

	o.run("what fell due happens once", opened.dueWorkIsDone)
	o.run("the outbox drains", opened.outboxDrains)
	o.run("what wedged the release's outbox is applied", opened.wedgeIsApplied)
	o.run("garbage is freed", opened.garbageIsFreed)
	o.run("groups go on", opened.groupsGoOn)
	o.run("timers can be changed", opened.timersChange)
	o.run("transactions can be decided", opened.transactionsAreDecided)
	o.run("logs go on", opened.logsGoOn)
	o.run("every metric stays", func(o opened) { wantAll(o.t, "/metrics", metrics(o.Client), o.Metrics) })
	o.run("the shop runs", opened.shopRuns)
}

func (o opened) sameReplies() {
	for _, e := range o.Exchanges {
		reply := e.send(o.Client)
		if reply.Status != e.Status || reply.Header.Get("Idempotent-Replayed") != e.Replayed {
			o.t.Errorf("%s %s: got %d %.500s\nthe release gave %d %.500s", e.Method, e.Path, reply.Status, reply.Body, e.Status, e.Reply)
			continue
		}
		if e.Path == "/v1/topics/ledger/groups/lapsed/blocked" { // the release left out messages that had outlived their leases
			reply.Has("messages.*.body", []string{"e1", "f1"})
			continue
		}
		for _, difference := range differences("", json.RawMessage(e.Reply), reply.Body) {
			o.t.Errorf("%s %s: %s", e.Method, e.Path, difference)
		}
	}
}

// mayDiffer are the fields that change with time, are wording, or are opaque.
var mayDiffer = []string{"oldest_age", "version", "detail", "cursor", "next_page"}

// differences lists where today's JSON does not say what the release's said. It may say more. A message's body must
// be the same bytes.
func differences(path string, released, today json.RawMessage) (found []string) {
	var wantFields, gotFields map[string]json.RawMessage
	var wantItems, gotItems []json.RawMessage
	switch {
	case bytes.Equal(released, today):
	case json.Unmarshal(released, &wantFields) == nil && json.Unmarshal(today, &gotFields) == nil && wantFields != nil:
		for name, want := range wantFields {
			got, present := gotFields[name]
			switch {
			case !present || name == "body" && !bytes.Equal(got, want):
				found = append(found, fmt.Sprintf("%s.%s is %#.200q, and was %#.200q", path, name, got, want))
			case !slices.Contains(mayDiffer, name):
				found = append(found, differences(path+"."+name, want, got)...)
			}
		}
	case json.Unmarshal(released, &wantItems) == nil && json.Unmarshal(today, &gotItems) == nil && len(wantItems) == len(gotItems):
		for i := range wantItems {
			found = append(found, differences(fmt.Sprint(path, ".", i), wantItems[i], gotItems[i])...)
		}
	default:
		found = append(found, fmt.Sprintf("%s is %#.200q, and was %#.200q", path, today, released))
	}
	return found
}

func (o opened) sameView() {
	got := value[string](connect(o.t, o.node.DatabaseURL), viewQuery)
	for _, difference := range differences("", json.RawMessage(o.View), json.RawMessage(got)) {
		o.t.Error(difference)
	}
}

func (o opened) streamsResume() {
	firstMessage := func(s *apitest.Stream) *apitest.Event {
		event := s.Next()
		for event.Name == "cursor" {
			event = s.Next()
		}
		return event
	}
	firstMessage(o.Stream("/v1/topics/kinds/stream", apitest.Header("Last-Event-ID", o.Tokens["cursor"]))).Has("offset", 3)
	firstMessage(o.Stream("/v1/topics/kinds/stream?start=earliest&ticket="+o.Tokens["ticket"], apitest.Header("Authorization", ""))).Has("offset", 0)
}

func (o opened) dueWorkIsDone() {
	o.awaitLog("z-due", "timer", "schedule", "check")
	o.Get("/v1/producers/z-due/transactions/due").Has("decided_by", "check")
}

func (o opened) outboxDrains() {
	await(o.t, o.Client, "/v1/topics/z-outbox", "appended", 3)
	o.Get("/v1/topics/z-outbox/messages").
		Has("messages.*.body", []any{"first", "second", nil}).
		Has("messages.0.id", o.IDs["first"]).Has("messages.0.tag", "t").
		Has("messages.0.keys", []string{"a", "b"}).Has("messages.0.properties", object{"n": "1"}).
		Has("messages.2.body_base64", "AP8=").Has("messages.2.content_type", "image/png")
	o.Get("/v1/topics/z-outbox/timers/named").Want(200).Has("id", o.IDs["named"])

	connect(o.t, o.node.DatabaseURL).exec(`SELECT halfpast.publish('z-outbox', '"today"'::json)`)
	o.awaitLog("z-outbox", "first", "second", "AP8=", "today")
}

func (o opened) wedgeIsApplied() {
	o.awaitLog("z-wedged", "behind the wedge")
	o.Get("/v1/topics/z-wedged/timers").
		Has("timers.*.timer", []string{o.IDs["replaced"]}).
		Has("timers.*.id", []string{o.IDs["replacement"]})
}

func (o opened) garbageIsFreed() {
	db := connect(o.t, o.node.DatabaseURL)
	apitest.Eventually(o.t, "the rows of what was deleted to go", func() bool {
		return value[bool](db, `SELECT NOT EXISTS (
			SELECT FROM halfpast.log WHERE topic_id NOT IN (SELECT id FROM halfpast.topics) UNION ALL
			SELECT FROM halfpast.timers WHERE topic_id NOT IN (SELECT id FROM halfpast.topics) UNION ALL
			SELECT FROM halfpast.group_states WHERE group_id NOT IN (SELECT id FROM halfpast.groups) UNION ALL
			SELECT FROM halfpast.dead_letters WHERE group_id NOT IN (SELECT id FROM halfpast.groups) UNION ALL
			SELECT FROM halfpast.transactions WHERE producer_id NOT IN (SELECT id FROM halfpast.producers))`)
	})
	o.Get("/v1/topics/z-deleted").Want(404)
}

func (o opened) timersChange() {
	const timers = "/v1/topics/later/timers/"
	o.Delete(timers + "to-cancel").Want(204)
	o.Post("/v1/topics/later/messages", `{"body": "replacement", "delay": "1ms", "timer": "to-replace"}`).Want(201).Has("replaced", o.IDs["to replace"])
	o.Patch(timers+"to-move", `{"delay": "1ms"}`).Want(200)
	o.Patch(timers+o.IDs["unnamed"], `{"delay": "1ms"}`).Want(200)
	o.awaitLog("later", "replacement", "to move", "unnamed")
	o.Get("/v1/topics/later/messages/"+o.IDs["to move"]).Has("state", "stored").Has("order_key", "k").Has("tag", "t")
	o.Get("/v1/topics/later").Has("timers", 1)

	o.Put("/v1/topics/cron/schedules/nightly", `{"cron": "* * * * * *"}`).Want(200).Has("timezone", "Asia/Shanghai")
	o.Get("/v1/topics/cron/messages?wait=30s").Has("messages.0.body", "nightly").Has("messages.0.tag", "job")
	o.Delete("/v1/topics/cron/schedules/nightly").Want(204)
}

func (o opened) transactionsAreDecided() {
	const bank = "/v1/producers/bank/transactions/"
	o.Post(bank+"prepared/commit", nil).Want(200).Has("timers.0.cancelled", true)
	o.Get("/v1/topics/payments/timers").Has("timers.*.timer", []string{"set-by-prepared"})
	o.Post(bank+"checked/check", nil).Want(200).Has("state", "committed").Has("checks.*.outcome", []string{"unknown", "commit"})
	o.Post("/v1/producers/parking/recheck", nil).Want(200).Has("count", 1)
	o.Post("/v1/producers/polling/transactions/polled/rollback", nil).Want(200)
	o.awaitLog("payments", "committed-by-check", "prepared", "checked", "unresolved")
	o.Get("/v1/producers/parking/transactions/unresolved").Has("checks.*.attempt", []int{1, 2, 3})
}

func (o opened) logsGoOn() {
	// An order key keeps its queue, or its new messages could overtake its old ones.
	for _, old := range apitest.Decode[received](o.Get("/v1/topics/accounts/messages?max=100")).Messages {
		o.Post("/v1/topics/accounts/messages", object{"body": "new", "order_key": old.OrderKey}).Want(201).Has("queue", old.Queue)
	}
	o.Post("/v1/topics/indexed/messages", `{"body": "today", "keys": ["key-7"]}`).Want(201)
	if found := o.Get("/v1/topics/indexed/lookup?key=key-7").Len("messages"); found != 5 {
		o.t.Errorf("a lookup found %d messages, want the release's 4 and today's", found)
	}
	// The repeats under idempotency keys stored nothing.
	o.Post("/v1/topics/once/messages", `{"body": "new"}`, apitest.Token(o.Tokens["key"])).Want(201)
	o.Get("/v1/topics/once").Has("appended", 6).Has("timers", 1)
}

func (o opened) shopRuns() {
	runShop(o.t, root, o.URL)
	// Each count is that of the release's run, and then that of today's.
	o.Get("/v1/topics/shop-orders").Has("appended", 4+5)
	o.Get("/v1/topics/shop-timeouts").Has("appended", 2+1).Has("timers", 0)
	o.Get("/v1/topics/shop-reminders").Has("appended", 1+2)
}

// By the real clock more than a year has passed, so all that can run out has. Nothing unfinished may go with it.
func TestTheReleasesDataOpensYearsLater(t *testing.T) {
	t.Parallel()
	o := open(t, func(database, *fixture) {})

	o.dueWorkIsDone()
	o.awaitLog("later", "unnamed", "to move", "to replace", "to cancel", "AP8=")
	o.awaitLog("z-wedged", "behind the wedge", "replacement")
	o.awaitLog("cron", "nightly", "AP8=")
	await(t, o.Client, "/v1/producers/bank", "prepared", 0)
	o.Get("/v1/producers/parking/transactions/unresolved").Has("state", "unresolved")
	o.Get("/v1/producers/polling/transactions/polled").Has("state", "prepared")

	await(t, o.Client, "/v1/producers/bank/transactions/committed", "status", 404)
	await(t, o.Client, "/v1/topics/indexed", "stored", 0)
	await(t, o.Client, "/v1/topics/jobs", "offsets.0.floor", 1)
	apitest.Eventually(t, "an idempotency key to be forgotten", func() bool {
		return o.Post("/v1/topics/once/messages", `{"body": "other"}`, apitest.Header("Idempotency-Key", "key-0")).Status == 201
	})
	o.Get("/v1/topics/kinds/messages?ticket="+o.Tokens["ticket"], apitest.Header("Authorization", "")).Problem(401, "unauthorized", "expired")
	o.Get("/v1/topics/kinds/messages", apitest.Token(o.Tokens["key"])).Want(200).Has("messages.0.offset", 0)

	o.wantDeliveries(jobs, "worker", "fresh #1", "lapsed #2", "lapsed and acked late #2", "leased #2", "leased too #2",
		"redriven and leased #2", "redriven and ready #1", "redriven and retrying #2", "released #1", "retrying #2", "retrying too #2")
	o.Get(jobs+"/dead-letters").Has("messages.*.body", []string{"dead with no error", "dead"})
	o.wantDeliveries(accounts, "worker", "backoff 1 #2", "backoff 2 #1", "backoff 3 #1", "fresh 1 #1",
		"held 1 #2", "held 2 #1", "held 3 #1", "skipped 2 #1", "skipped 3 #1")
	o.Get(accounts).Has("blocked", 1).Has("lag", 3).Has("expired", 0)
}
