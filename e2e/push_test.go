package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/apitest"
)

const someTraceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"

func TestAPushIsTheMessageAsAReceiveGivesIt(t *testing.T) {
	t.Parallel()
	h := newHook(t)
	topic := newRig(t)
	pull := topic.group("pull", "shared", nil)
	g := topic.pushGroup("g", "", apitest.JSON{"push": apitest.JSON{"url": h.URL + "/in?k=v", "headers": apitest.JSON{"X-Team": "mail"}}})
	made := g.status().Has("mode", "shared").Has("max_in_flight", 16).Has("push.timeout", "10s").Has("push.format", "message").
		Has("push.status", "ok").Has("push.last_success_at", nil)
	id := g.Post(g.topic+"/messages", `{"body": {"total": 1.50}, "tag": "paid"}`, apitest.Header("traceparent", someTraceparent)).Want(201).Text("id")

	got := h.await(1)[0]
	if got.id != id || !got.signedBy(made.Text("push.secret")) || got.RequestURI != "/in?k=v" {
		t.Errorf("%s came with %v", got.RequestURI, got.Header)
	}
	got.wantHeaders(t, map[string]string{"Content-Type": "application/json", "X-Team": "mail", "traceparent": someTraceparent})
	received := pull.call("receive", nil)
	message, _ := received.Value("messages.0").(map[string]any)
	delete(message, "receipt")
	var pushed any
	decoder := json.NewDecoder(strings.NewReader(string(got.body)))
	decoder.UseNumber()
	if err := decoder.Decode(&pushed); err != nil || string(rigJSON(t, pushed)) != string(rigJSON(t, message)) {
		t.Errorf("the push is %s, and a receive gives %v", got.body, message)
	}
	g.until("finished", 1)
	g.status().Has("lag", 0).Has("push.last_error", nil).Time("push.last_success_at")
}

func (a arrival) wantHeaders(t *testing.T, want map[string]string) {
	t.Helper()
	for name, value := range want {
		if got := a.Header.Get(name); got != value {
			t.Errorf("%s is %q, want %q", name, got, value)
		}
	}
}

func TestPushSettingsAreCheckedAndMergedByField(t *testing.T) {
	t.Parallel()
	h := newHook(t)
	g := newRig(t).pushGroup("g", h.URL, nil)
	secret := g.status().Text("push.secret")
	put := func(body string) *apitest.Reply { return g.Put(g.groupPath, body) }
	put(`{"push": {"timeout": "15m", "headers": {"A": "b"}}}`).Want(200).Has("push.url", h.URL).Has("push.secret", secret)
	put(`{"max_in_flight": 3}`).Want(200).Has("push.timeout", "15m").Has("push.headers.A", "b").Has("max_in_flight", 3)
	put(`{"max_in_flight": null, "push": {"timeout": null, "headers": null}}`).Want(200).
		Has("push.timeout", "10s").Has("push.headers", apitest.JSON{}).Has("max_in_flight", 16)

	for body, field := range map[string]string{
		`{"push": {"url": null}}`:                      "push.url",
		`{"push": {"url": "ftp://example.com"}}`:       "push.url",
		`{"push": {"timeout": "16m"}}`:                 "push.timeout",
		`{"push": {"timeout": 10}}`:                    "push.timeout",
		`{"push": {"format": "xml"}}`:                  "push.format",
		`{"push": {"headers": {"A b": "c"}}}`:          "push.headers",
		`{"push": {"headers": {"A": "b\r\nC: d"}}}`:    "push.headers",
		`{"push": {"headers": {"A": "b", "a": "c"}}}`:  "push.headers",
		`{"push": {"headers": {"Webhook-Id": "x"}}}`:   "push.headers",
		`{"push": {"headers": {"content-type": "x"}}}`: "push.headers",
		`{"push": {"headers": ["A: b"]}}`:              "push.headers",
		`{"push": "https://example.com"}`:              "push",
	} {
		put(body).Problem(400, "invalid").Has("field", field)
	}
	put(`{"push": {"uri": "x"}}`).Problem(400, "unknown_field", "timeout").Has("field", "push.uri")
	g.Put(g.topic+"/groups/new", `{"push": {}}`).Problem(400, "invalid").Has("field", "push.url")
	cluster := g.group("cluster", "cluster", nil)
	cluster.Put(cluster.groupPath, apitest.JSON{"push": apitest.JSON{"url": h.URL}}).Problem(400, "invalid", "shared").Has("field", "push")
	cluster.Post(cluster.groupPath+"/test", nil).Problem(409, "wrong_mode")
	cluster.Post(cluster.groupPath+"/rotate-secret", nil).Problem(409, "wrong_mode")
}

func TestAGroupTurnsFromPullToPushAndBackAtTheSamePlace(t *testing.T) {
	t.Parallel()
	h := newHook(t)
	g := newRig(t).group("g", "shared", nil)
	waiting := g.waiter("a")
	g.Put(g.groupPath, apitest.JSON{"push": apitest.JSON{"url": h.URL}}).Want(200)
	waiting().Problem(409, "wrong_mode")
	g.Post(g.groupPath+"/receive", nil).Problem(409, "wrong_mode", `"push": null`)
	g.Get(g.groupPath+"/stream").Problem(409, "wrong_mode")
	g.fill(3)
	g.until("finished", 3)

	g.Put(g.groupPath, `{"push": null}`).Want(200).Has("push", nil).Has("max_in_flight", nil)
	later := g.fill(2)
	g.poll("a", 10).Has("messages.*.id", later).Has("messages.*.attempt", []int{1, 1})
	if len(h.arrivals()) != 3 {
		t.Errorf("%d were pushed", len(h.arrivals()))
	}
}

func TestAFailedPushIsRetriedInOrderThenDiesAndCanBeRedriven(t *testing.T) {
	t.Parallel()
	h := newHook(t)
	h.do(func(w http.ResponseWriter, a arrival) {
		if strings.Contains(string(a.body), "poison") {
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(http.StatusFound)
			_, _ = io.WriteString(w, "moved")
		}
	})
	g := newRig(t).pushGroup("g", h.URL, apitest.JSON{"mode": "ordered", "backoff": []string{"20ms"}, "max_attempts": 3, "tags": "a"})
	ids := g.send(apitest.JSON{"body": "poison", "order_key": "k", "tag": "a"}, apitest.JSON{"order_key": "k", "tag": "b"},
		apitest.JSON{"order_key": "k", "tag": "a"})
	g.until("finished", 3)
	if want := []string{ids[0], ids[0], ids[0], ids[2]}; !slices.Equal(h.ids(), want) {
		t.Errorf("%v were pushed, want %v", h.ids(), want)
	}
	cause := g.Get(g.groupPath+"/dead-letters").Has("messages.*.attempt", []int{3}).Text("messages.0.error")
	if !strings.HasPrefix(cause, "302 Found (redirects are not followed") || !strings.HasSuffix(cause, ": moved") {
		t.Errorf("the error is %q", cause)
	}
	g.status().Has("push.last_error", cause).Has("push.status", "ok")

	h.say(http.StatusOK)
	g.call("dead-letters/redrive", apitest.JSON{"all": true})
	if again := h.await(5)[4]; again.id != ids[0] || !strings.Contains(string(again.body), `"redriven":true`) {
		t.Errorf("the redrive pushed %s", again.body)
	}
	g.until("lag", 0)
	g.call("seek", apitest.JSON{"to": "earliest"})
	h.await(7)
}

func TestRetryAfterSetsTheDelayAndATimeoutNacks(t *testing.T) {
	t.Parallel()
	h := newHook(t)
	h.do(func(w http.ResponseWriter, _ arrival) {
		w.Header().Set("Retry-After", "1800")
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	g := newRig(t).pushGroup("g", h.URL, nil)
	g.fill(1)
	g.until("retrying", 1)
	due := g.Get(g.groupPath+"/retries").Has("messages.0.error", "503 Service Unavailable").Time("messages.0.deliver_at")
	if wait := time.Until(due); wait < 29*time.Minute || wait > 31*time.Minute {
		t.Errorf("the retry is in %v", wait)
	}
	h.hang()
	g.Put(g.groupPath, `{"max_attempts": 2, "push": {"timeout": "200ms"}}`).Want(200)
	g.call("retry-now", nil)
	g.until("dead", 1)
	g.status().Has("push.last_error", "timed out: no complete reply within 200ms")
}

func TestA410PausesTheGroupUntilItIsResumed(t *testing.T) {
	t.Parallel()
	h := newHook(t)
	h.say(http.StatusGone)
	g := newRig(t).pushGroup("g", h.URL, apitest.JSON{"max_in_flight": 1, "backoff": []string{"1ms"}})
	g.fill(3)
	g.untilPush("gone")
	g.status().Has("paused", true).Has("retrying", 1).Has("push.last_error", "410 Gone")
	g.Get("/v1/audit?actor=halfpast&topic="+g.name).Want(200).Has("events.*.action", []string{"pauseGroup"}).
		Has("events.0.group", "g").Has("events.0.actor_id", nil).Has("events.0.detail.cause", "the endpoint answered 410")
	h.say(http.StatusOK)
	g.Put(g.groupPath, apitest.JSON{"push": apitest.JSON{"url": h.URL + "/new"}}).Want(200).Has("paused", true).Has("push.status", "gone")
	g.call("resume", nil).Has("paused", false).Has("push.status", "ok")
	g.until("finished", 3)
	if n := len(h.arrivals()); n != 4 {
		t.Errorf("%d requests", n)
	}
}

func TestAPushGroupThatCannotReadTheLogIsNotHealthy(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t)
	n.ExpectInternalErrors()
	n.Post("/v1/topics/t/messages", `{"body": 1}`).Want(201)
	sqlExec(t, tablesConn(t, n.DatabaseURL), `UPDATE halfpast.log SET messages = 'torn', stored_at = stored_at - interval '1 minute'`)
	n.Put("/v1/topics/t/groups/g", apitest.JSON{"mode": "shared", "start": "earliest", "push": apitest.JSON{"url": newHook(t).URL}}).Want(201)
	awaitLogged(t, n, "corrupt")
	n.Get("/v1/topics/t/groups/g").Want(200).Has("health.status", "warning").Has("health.reasons.*.code", []string{"not_pushed"})
}

func TestAfterA429TheGroupWaitsAndAnotherMessageGoesFirst(t *testing.T) {
	t.Parallel()
	h := newHook(t)
	var calls atomic.Int32
	h.do(func(w http.ResponseWriter, _ arrival) {
		if calls.Add(1) == 1 {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		}
	})
	g := newRig(t).pushGroup("g", h.URL, apitest.JSON{"max_in_flight": 1, "max_attempts": 1})
	ids := g.fill(2)
	g.until("finished", 2)
	g.status().Has("dead", 0).Has("push.status", "ok").Has("push.last_error", "429 Too Many Requests")
	got := h.arrivals()
	if !slices.Equal(h.ids(), []string{ids[0], ids[1], ids[0]}) || got[1].at.Sub(got[0].at) < time.Second {
		t.Errorf("%v were pushed, the second after %v", h.ids(), got[1].at.Sub(got[0].at))
	}
}

func TestAnOutageCostsOnlyItsProbes(t *testing.T) {
	t.Parallel()
	h := newHook(t)
	h.say(http.StatusInternalServerError)
	g := newRig(t).pushGroup("g", h.URL, apitest.JSON{"max_in_flight": 1, "max_attempts": 1})
	g.fill(100)
	g.untilPush("failing")
	if got := h.await(11); got[10].at.Sub(got[9].at) < time.Second {
		t.Errorf("the first probe came after %v", got[10].at.Sub(got[9].at))
	}
	h.say(http.StatusOK)
	g.call("retry-now", nil)
	g.until("lag", 0)
	if dead := g.status().Has("push.status", "ok").Int("dead"); dead > 13 || len(h.arrivals()) != 100 {
		t.Errorf("%d are dead, after %d requests", dead, len(h.arrivals()))
	}
}

func TestHangingEndpointsDelayOnlyTheirOwnGroups(t *testing.T) {
	t.Parallel()
	const hanging = 200
	node := apitest.Start(t)
	db := tablesConn(t, node.DatabaseURL)
	slow, healthy := newHook(t), newHook(t)
	slow.hang()
	topic := newRigOn(t, node.Client)
	for i := range hanging {
		topic.via(topic.unchecked()).pushGroup(fmt.Sprint("slow", i), "", apitest.JSON{
			"max_in_flight": 2, "push": apitest.JSON{"url": fmt.Sprint(slow.URL, "/", i), "timeout": "15m"},
		})
	}
	g := topic.pushGroup("healthy", healthy.URL, nil)
	g.fill(2)
	slow.await(2 * hanging)
	g.fill(100)
	g.until("finished", 102)
	if n := len(slow.arrivals()); n != 2*hanging {
		t.Errorf("the endpoints that hang have had %d requests", n)
	}
	apitest.Eventually(t, "no transaction to be open", func() bool {
		return sqlValue[int](t, db, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND state LIKE 'idle in%'`) == 0
	})
	wantMetric(t, node, `pushes_total{outcome="acked"} 102`)
	wantMetric(t, node, `group_push_status{group="healthy",status="ok",topic=".*"} 1`)
	node.Kill()
}

func TestAnotherNodeSendsWhatADeadOneLeft(t *testing.T) {
	t.Parallel()
	first := apitest.Start(t, apitest.InDefault)
	h := newHook(t)
	h.hang()
	g := newRigOn(t, newNamespace(first.Client, "shop")).pushGroup("g", "", apitest.JSON{
		"max_in_flight": 1, "push": apitest.JSON{"url": h.URL, "timeout": "2s"},
	})
	ids := g.fill(3)
	h.await(1)
	first.Kill()
	h.say(http.StatusOK)

	// No request reaches the new node, so it must find both the namespace and the lease's end by itself.
	apitest.StartOn(t, first.DatabaseURL, apitest.InDefault)
	apitest.Eventually(t, "all to be pushed", func() bool {
		return !slices.ContainsFunc(ids, func(id string) bool { return !slices.Contains(h.ids()[1:], id) })
	})
}

func TestANodeThatStopsHandsItsPushesBackAtNoCost(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	h := newHook(t)
	h.hang()
	g := newRigOn(t, node.Client).pushGroup("g", "", apitest.JSON{"push": apitest.JSON{"url": h.URL, "timeout": "15m", "format": "raw"}})
	g.fill(1)
	h.await(1)
	node.Stop()
	h.say(http.StatusOK)
	apitest.StartOn(t, node.DatabaseURL)
	h.await(2)[1].wantHeaders(t, map[string]string{"Halfpast-Attempt": "1"})
}

func TestANamespaceClosesBesideIdlePushGroupsAndIsWokenForARetry(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t, apitest.InDefault)
	db := sqlConn(t, node.DatabaseURL)
	healthy, failing, slow := newHook(t), newHook(t), newHook(t)
	failing.say(http.StatusInternalServerError)
	slow.hang()
	idle := newRigOn(t, newNamespace(node.Client, "idle")).pushGroup("g", healthy.URL, nil)
	retrying := newRigOn(t, newNamespace(node.Client, "retrying")).pushGroup("g", failing.URL, apitest.JSON{"backoff": []string{"50s"}})
	busy := newRigOn(t, newNamespace(node.Client, "busy")).pushGroup("g", "", apitest.JSON{"push": apitest.JSON{"url": slow.URL, "timeout": "15m"}})
	busy.fill(1)
	slow.await(1)
	idle.fill(1)
	retrying.fill(1)

	apitest.Eventually(t, "only the namespace with a push in flight to be open", func() bool {
		return sqlValue[string](t, db, `SELECT coalesce(string_agg(namespace, ' '), '') FROM halfpast.wakeups WHERE leased`) == "busy"
	})
	const wokenForTheRetry = `SELECT (extract(epoch FROM at) * 1000)::bigint = (SELECT due_ms FROM halfpast_retrying.retries)
		FROM halfpast.wakeups WHERE namespace = 'retrying'`
	if !sqlValue[bool](t, db, wokenForTheRetry) {
		t.Error("the wakeup is not when the retry is due")
	}
	sqlExec(t, db, `SELECT halfpast_idle.publish($1, 2)`, idle.name)
	healthy.await(2)
	if n := len(slow.arrivals()); n != 1 {
		t.Errorf("the push that hangs was sent %d times", n)
	}
	node.Kill()
}
