package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/apitest"
)

// link prepares a transaction with the order key "k". fields are the rest of the request.
func (p producer) link(id, fields string) *apitest.Reply {
	p.t.Helper()
	return p.Post(p.path+"/transactions", fmt.Sprintf(`{"id": %q, "order_key": "k", %s}`, id, fields)).Want(200, 201)
}

// says is the fields of a prepare that has one message, and then any others.
func (s site) says(body string, others ...string) string {
	return `"messages": [` + strings.Join(append([]string{s.message(`"body": "` + body + `"`)}, others...), ",") + `]`
}

func (s site) cancels(timer string) string { return `"cancel_timers": [` + s.timerRef(timer) + `]` }

func (p producer) waiting(ids ...string) *apitest.Reply {
	p.t.Helper()
	got := p.Get(p.path + "/transactions?waiting=true").Want(200)
	if listed := got.Texts("transactions.*.id"); !slices.Equal(listed, ids) {
		p.t.Fatalf("%q wait, and not %q", listed, ids)
	}
	return got
}

// ownRows is true of a producer's rows, given its name as $1.
const ownRows = `producer_id = (SELECT id FROM halfpast.producers WHERE name = $1)`

func TestACommitWaitsForTheTransactionBeforeIt(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	p := newProducer(t, s.Client, nil)
	p.link("created", s.says("created", s.message(`"body": "timeout", "delay": "1ms", "timer": "unpaid"`)))
	paid := s.says("paid") + "," + s.cancels("unpaid")
	id := p.link("paid", paid).Text("messages.0.id")
	for range 2 {
		p.act("paid", "commit").Want(200).Has("state", "committed").Has("waiting_for", "created").
			Has("timers", []any{}).Has("messages.0.id", id)
	}
	p.act("paid", "rollback").Problem(409, "already_decided")
	p.link("paid", paid).Has("state", "committed")
	decidedAt := p.transaction("paid").Has("order_key", "k").Has("waiting_for", "created").Text("decided_at")
	p.waiting("paid").Has("transactions.0.waiting_for", "created").Has("transactions.0.state", "committed")
	p.Get(p.path+"/transactions?state=committed").Has("transactions.*.id", []string{"paid"})
	p.Get(p.path+"/transactions?state=prepared&waiting=true").Has("transactions", []any{})
	p.Get(p.path).Has("prepared", 1).Has("waiting", 1).Has("waiting_since", decidedAt)
	s.Get(s.path+"/messages/"+id).Want(200).Has("state", "half")
	s.holds(0, 0)

	p.act("created", "commit").Want(200).Has("waiting_for", nil)
	s.log().Has("messages.*.body", []string{"created", "paid"}).Has("messages.*.order_key", []string{"k", "k"})
	s.holds(2, 0)
	p.act("paid", "commit").Want(200).Has("waiting_for", nil).Has("timers.0.cancelled", true)
	p.transaction("paid").Has("decided_at", decidedAt)
	p.waiting()
	p.Delete(p.path).Want(204)
}

func TestOnlyAProducersTransactionsWithOneKeyWaitForEachOther(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	p, other := newProducer(t, s.Client, nil), newProducer(t, s.Client, nil)
	p.link("stuck", s.says("stuck"))
	other.link("a", `"messages": [`+s.message(`"body": "a", "order_key": "own"`)+`]`)
	other.act("a", "commit").Has("waiting_for", nil)
	s.log().Has("messages.0.order_key", "own")
	for id, key := range map[string]string{"b": "K", "c": ""} {
		p.Post(p.path+"/transactions", fmt.Sprintf(`{"id": %q, "order_key": %q, %s}`, id, key, s.says(id))).Want(201)
		p.act(id, "commit").Want(200).Has("waiting_for", nil)
	}
	p.prepare("c", s.message(`"body": "c"`)).Want(200)
	p.prepare("stuck", s.message(`"body": "stuck"`)).Problem(409, "transaction_mismatch")
	for _, key := range []string{strings.Repeat("k", 257), `\u0000`} {
		p.Post(p.path+"/transactions", `{"order_key": "`+key+`", `+s.cancels("t")+`}`).Want(400, 413).Has("field", "order_key")
	}

	levels := name(t)
	s.Put("/v1/topics/"+levels, `{"priority_levels": 2}`).Want(201)
	p.link("urgent", `"messages": [{"topic": "`+levels+`", "body": 1, "priority": 1}]`)
	p.act("urgent", "rollback").Want(200).Has("state", "rolled_back").Has("waiting_for", nil)
}

func TestAWaitingCommitCountsAsUndecided(t *testing.T) {
	t.Parallel()
	s, only := newSite(t), newSite(t)
	db := sqlConn(t, sharedDatabase(t))
	p := newProducer(t, s.Client, nil)
	p.link("first", s.says("first"))
	p.link("second", s.says("second"))
	p.link("third", only.says("third"))
	p.act("third", "commit").Has("waiting_for", "first")
	only.Delete(only.path+"?force=true").Problem(409, "in_use", "wait")
	p.act("first", "rollback").Want(200)
	p.act("third", "commit").Has("waiting_for", "second")

	sqlExec(t, db, `UPDATE halfpast.transactions SET waiting_since = now() - interval '9 days' WHERE id = 'third' AND `+ownRows, p.name)
	wantMetric(t, sharedNode, `transactions_waiting_oldest_age_seconds\{producer="`+p.name+`"\} 7776[\d.]+`)
	p.act("second", "rollback").Want(200)
	only.holds(1, 0)
	if !sqlValue[bool](t, db, `SELECT decided_at > now() - interval '1 hour' FROM halfpast.transactions WHERE id = 'third' AND `+ownRows, p.name) {
		t.Error("its 72 hours count from its commit, and not from when it took effect")
	}
}

func TestAWaitingCommitMovesUpTheFirstChecksBeforeIt(t *testing.T) {
	t.Parallel()
	s, e := newSite(t), newEndpoint(t, 200, `{"state": "unknown"}`)
	p := newProducer(t, s.Client, apitest.JSON{"check_url": e.URL, "check_after": "1h", "max_checks": 1})
	for _, id := range []string{"a", "b", "c", "d"} {
		p.link(id, s.says(id))
	}
	p.act("c", "commit").Has("waiting_for", "a")
	for id, want := range map[string]time.Duration{"b": 5 * time.Second, "d": time.Hour} {
		got := p.transaction(id)
		if got.Text("state") == "prepared" && len(e.checks()) == 0 {
			if after := got.Time("next_check_at").Sub(got.Time("prepared_at")); after.Round(time.Second) != want {
				t.Errorf("%s is first checked after %s, and not %s", id, after, want)
			}
		}
	}
	p.await("a", "unresolved")
	p.await("b", "unresolved")
	p.waiting("c")

	e.say(200, `{"state": "commit"}`)
	p.act("b", "check").Want(200).Has("state", "committed").Has("waiting_for", "a")
	p.Post(p.path+"/recheck", nil).Want(200).Has("count", 1)
	s.await(3).Has("messages.*.body", []string{"a", "b", "c"})
}

func TestACheckThatIsOutIsNotMovedUp(t *testing.T) {
	t.Parallel()
	s, e := newSite(t), newEndpoint(t, 200, "")
	release := e.hold(t, `{"state": "rollback"}`)
	p := newProducer(t, s.Client, e.eager(3))
	p.link("a", s.says("a"))
	e.await(t, 1)
	lostAt := p.transaction("a").Text("next_check_at")
	p.link("b", s.says("b")+`, "check_after": "1h"`)
	p.act("b", "commit").Has("waiting_for", "a")
	p.transaction("a").Has("next_check_at", lostAt)
	release()
	s.await(1).Has("messages.*.body", []string{"b"})
}

func TestTimersOfWaitingCommits(t *testing.T) {
	t.Parallel()
	s, db := newSite(t), sqlConn(t, sharedDatabase(t))
	p := newProducer(t, s.Client, nil)
	timer := func(name string) string { return s.message(`"body": 1, "delay": "1h", "timer": "` + name + `"`) }
	first := p.link("a", `"messages": [`+timer("both")+`]`).Text("messages.0.id")
	second := p.link("b", `"messages": [`+timer("both")+","+timer("outside")+`], `+s.cancels("sql")).Text("messages.0.id")
	p.act("b", "commit").Has("waiting_for", "a")
	outside := s.send(`{"body": 1, "delay": "1h", "timer": "outside"}`).Want(201).Text("id")
	sqlExec(t, db, `SELECT halfpast.publish($1, 1, delay => '1 hour', timer => 'sql')`, s.topic)

	p.act("a", "commit").Want(200)
	p.act("b", "commit").Has("messages.0.replaced", first).Has("messages.1.superseded_by", outside).Has("timers.0.cancelled", true)
	s.Get(s.path+"/timers/both").Has("id", second)
	s.holds(0, 2)
}

func TestDecisionsAtOnceOnTwoNodesTakeEffectInOrder(t *testing.T) {
	t.Parallel()
	const transactions = 60
	nodes := []*apitest.Node{apitest.Start(t)}
	nodes = append(nodes, apitest.StartOn(t, nodes[0].DatabaseURL))
	s := newSiteOn(t, nodes[0].Client)
	p := newProducer(t, s.Client, nil)
	atOnce(t, transactions, func(i int) (*apitest.Reply, error) {
		return nodes[i%2].Try(t.Context(), "POST", p.path+"/transactions",
			fmt.Sprintf(`{"id": "t%d", "order_key": "k", %s, %s}`, i, s.says("m"), s.cancels("t")))
	})

	// Each transaction is asked to commit twice, and every third also to roll back.
	var calls []string
	for i := range transactions {
		calls = append(calls, fmt.Sprintf("t%d/commit", i), fmt.Sprintf("t%d/commit", i))
		if i%3 == 0 {
			calls = append(calls, fmt.Sprintf("t%d/rollback", i))
		}
	}
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(calls), func(i, j int) { calls[i], calls[j] = calls[j], calls[i] })
	for _, got := range atOnce(t, len(calls), func(i int) (*apitest.Reply, error) {
		return nodes[i%2].Try(t.Context(), "POST", p.path+"/transactions/"+calls[i], nil)
	}) {
		got.Want(200, 409)
	}

	committed := p.Get(p.path + "/transactions?state=committed").Texts("transactions.*.id")
	s.await(len(committed)).Has("messages.*.transaction_id", committed)
	p.waiting()
	left := `SELECT (SELECT count(*) FROM halfpast.chain_links) + (SELECT count(*) FROM halfpast.waiting_chains)`
	if rows := sqlValue[int](t, sqlConn(t, nodes[0].DatabaseURL), left); rows > 0 {
		t.Errorf("%d rows of the chain are left", rows)
	}
}

func TestALongReleaseOutlivesItsNodeAndLetsNoTimerFire(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t)
	s, bystander, last := newSiteOn(t, n.Client), newSiteOn(t, n.Client), newSiteOn(t, n.Client)
	db := tablesConn(t, n.DatabaseURL)
	p := newProducer(t, s.Client, nil)
	p.link("first", s.says("first",
		s.message(`"body": "cancelled", "delay": "1ms", "timer": "unpaid"`), s.message(`"body": "kept", "delay": "1ms"`)))
	want := []string{"first"}
	for i := range 110 { // more than one step takes
		id := fmt.Sprint("t", i)
		want = append(want, id)
		p.link(id, s.says(id))
		p.act(id, "commit").Has("waiting_for", "first")
	}
	p.link("last", last.says("last")+","+s.cancels("unpaid"))
	p.act("last", "commit").Want(200)

	mend := refuse(t, db, "INSERT", `NEW.topic_id = `+fmt.Sprint(sqlValue[int64](t, db, `SELECT `+last.topicID())))
	p.act("first", "commit").Want(200).Has("waiting_for", nil)
	apitest.Eventually(t, "all but the last to be released", func() bool { return p.Get(p.path).Int("waiting") == 1 })
	bystander.send(`{"body": 1, "delay": "300ms"}`).Want(201)
	bystander.await(1)
	s.holds(len(want), 2)
	for _, held := range []site{s, last} {
		if cause := held.untilFailing("release").Text("errors.0.error"); !strings.Contains(cause, p.name) {
			t.Errorf("the status does not name the producer: %q", cause)
		}
	}
	bystander.untilFailing()

	n.Kill()
	mend()
	n.Restart()
	last.await(1)
	s.await(len(want)+1).Has("messages.*.body", append(want, "kept"))
	p.act("last", "commit").Has("timers.0.cancelled", true)
	s.untilFailing()
}

func TestAWaitingCommitThatCannotBeReadIsSetAsideInItsPlace(t *testing.T) {
	t.Parallel()
	s, db := newSite(t), sqlConn(t, sharedDatabase(t))
	p := newProducer(t, s.Client, nil)
	p.link("first", s.says("first"))
	for _, id := range []string{"before", "bad", "after"} {
		p.link(id, s.says(id))
		p.act(id, "commit").Has("waiting_for", "first")
	}
	sqlExec(t, db, `UPDATE halfpast.transactions SET plan = '[' WHERE id = 'bad' AND `+ownRows, p.name)
	p.act("first", "rollback").Want(200)
	if cause := p.await("bad", "unresolved").Text("checks.0.error"); !strings.Contains(cause, "set aside") {
		t.Errorf("the history says %q", cause)
	}
	p.waiting("after").Has("transactions.0.waiting_for", "bad")
	s.send(`{"body": "timer", "delay": "1ms", "order_key": "k"}`).Want(201)
	s.await(2)
	p.act("bad", "rollback").Want(200)
	s.log().Has("messages.*.body", []string{"before", "timer", "after"})
}

func TestACommitThatTheLogRefusesIsSetAsideAndHoldsNoTimer(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t)
	s := newSiteOn(t, n.Client)
	mend := refuse(t, tablesConn(t, n.DatabaseURL), "INSERT", `position('poison' IN NEW.messages) > 0`)
	p := newProducer(t, s.Client, nil)
	p.link("first", s.says("first"))
	p.link("waiting", s.says("poison"))
	p.act("waiting", "commit").Has("waiting_for", "first")
	p.act("first", "commit").Want(200)
	s.send(`{"body": "timer", "delay": "1ms"}`).Want(201)

	checked := newProducer(t, s.Client, newEndpoint(t, 200, `{"state": "commit"}`).manual())
	checked.Post(checked.path+"/transactions", `{"id": "checked", "check_after": "100ms", `+s.says("poison")+`}`).Want(201)

	for _, aside := range []*apitest.Reply{p.await("waiting", "unresolved"), checked.await("checked", "unresolved")} {
		if cause := aside.Text("checks.0.error"); !strings.Contains(cause, "refused by a trigger") {
			t.Errorf("the history says %q", cause)
		}
	}
	s.await(2)
	mend()
	p.act("waiting", "commit").Want(200)
	s.await(3).Has("messages.2.body", "poison")
}

func TestChainsOfTwoNamespacesDoNotMeet(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t)
	n.Put("/v1/namespaces/other", nil).Want(201)
	const producer = "/v1/producers/shop"
	for _, base := range []string{"", "/ns/other"} {
		n.Put(base+producer, nil).Want(201)
		for _, id := range []string{"a", "b"} {
			n.Post(base+producer+"/transactions", `{"id": "`+id+`", "order_key": "k", "messages": [{"topic": "t", "body": 1}]}`).Want(201)
		}
		n.Post(base+producer+"/transactions/b/commit", nil).Want(200).Has("waiting_for", "a")
	}
	n.Post("/ns/other"+producer+"/transactions/a/commit", nil).Want(200)
	n.Get("/ns/other/v1/topics/t/messages").Has("messages.*.transaction_id", []string{"a", "b"})
	n.Get(producer+"/transactions/b").Has("waiting_for", "a")
}
