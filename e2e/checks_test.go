package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/apitest"
)

// endpoint is a producer's check endpoint. It records what it is asked.
type endpoint struct {
	*httptest.Server
	mu     sync.Mutex
	asked  []askedCheck
	answer http.HandlerFunc
}

type askedCheck struct {
	api.CheckRequest
	header http.Header
	body   []byte
}

func newEndpoint(t *testing.T, status int, reply string) *endpoint {
	e := &endpoint{}
	e.say(status, reply)
	e.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		check := askedCheck{header: r.Header}
		check.body, _ = io.ReadAll(r.Body)
		_ = json.Unmarshal(check.body, &check.CheckRequest) // tests look at the fields
		e.mu.Lock()
		e.asked = append(e.asked, check)
		answer := e.answer
		e.mu.Unlock()
		answer(w, r)
	}))
	t.Cleanup(e.Close)
	return e
}

func (e *endpoint) do(answer http.HandlerFunc) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.answer = answer
}

func (e *endpoint) say(status int, reply string) {
	e.do(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, reply)
	})
}

// hold makes checks wait until release is called, or the test ends, and then get the reply.
func (e *endpoint) hold(t *testing.T, reply string) (release func()) {
	released := make(chan struct{})
	e.do(func(w http.ResponseWriter, _ *http.Request) {
		select {
		case <-released:
			_, _ = io.WriteString(w, reply)
		case <-t.Context().Done():
		}
	})
	return func() { close(released) }
}

func (e *endpoint) checks() []askedCheck {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.asked
}

func (e *endpoint) await(t *testing.T, n int) {
	t.Helper()
	apitest.Eventually(t, fmt.Sprint(n, " checks"), func() bool { return len(e.checks()) >= n })
}

// eager returns the settings of a producer that is checked at once and often.
func (e *endpoint) eager(maxChecks int) apitest.JSON {
	return apitest.JSON{"check_url": e.URL, "check_after": "1ms", "check_interval": "20ms", "check_timeout": "60s", "max_checks": maxChecks}
}

// manual returns the settings of a producer that is checked only on demand.
func (e *endpoint) manual() apitest.JSON {
	return apitest.JSON{"check_url": e.URL, "check_after": "1h", "check_interval": "1h", "check_timeout": "60s"}
}

func TestChecksAreSignedAndEndInAParkedTransactionThatCanBeRechecked(t *testing.T) {
	t.Parallel()
	s, e := newSite(t), newEndpoint(t, 200, `{"state": "unknown"}`)
	p := newProducer(t, s.Client, e.eager(3))
	id := p.prepare("tx", s.message(`"body": {"订单":1.10}, "keys": ["k"]`)).Want(201).Text("messages.0.id")
	parked := p.await("tx", "unresolved").Has("checks.*.attempt", []int{1, 2, 3}).Has("next_check_at", nil)
	p.Get(p.path).Has("prepared", 0).Has("unresolved", 1)
	p.Get(p.path+"/transactions?state=unresolved").Has("transactions.*.id", []string{"tx"})
	p.Delete(p.path).Want(409)

	verifier, err := webhooks.NewWebhook(p.secret)
	if err != nil {
		t.Fatal(err)
	}
	webhookIDs := map[string]bool{}
	for i, check := range e.checks() {
		webhookIDs[check.header.Get("webhook-id")] = true
		if err := verifier.Verify(check.body, check.header); err != nil {
			t.Error(err)
		}
		if check.Producer != p.name || check.TransactionID != "tx" || check.Attempt != i+1 || !check.PreparedAt.Equal(parked.Time("prepared_at")) ||
			len(check.Messages) != 1 || check.Messages[0].ID != id || string(check.Messages[0].Body) != `{"订单":1.10}` {
			t.Errorf("check %d is %s", i+1, check.body)
		}
	}
	if len(webhookIDs) != 3 {
		t.Errorf("got the webhook ids %v, want 3", webhookIDs)
	}

	p.Post(p.path+"/recheck", nil).Want(200).Has("count", 1)
	p.await("tx", "unresolved").Has("checks.*.attempt", []int{1, 2, 3, 4, 5, 6})
	e.say(200, `{"state": "commit"}`)
	p.Post(p.path+"/recheck", nil).Want(200).Has("count", 1)
	p.await("tx", "committed").Has("decided_by", "check").Has("checks.6.outcome", "commit")
	s.log().Has("messages.*.id", []string{id})
	p.Post(p.path+"/recheck", nil).Want(200).Has("count", 0)
}

func TestOutOfChecksATransactionStaysOpenOrRollsBackAsSet(t *testing.T) {
	t.Parallel()
	s, e := newSite(t), newEndpoint(t, 503, "")
	p := newProducer(t, s.Client, e.eager(2))
	p.prepare("parked", s.message(`"body": 1`)).Want(201)
	p.await("parked", "unresolved").Has("checks.*.status", []int{503, 503})
	p.act("parked", "commit").Want(200)

	p.Put(p.path, `{"on_exhausted": "rollback"}`).Want(200)
	p.prepare("dropped", s.message(`"body": 2`)).Want(201)
	p.await("dropped", "rolled_back").Has("decided_by", "exhaustion")
	p.act("dropped", "commit").Problem(409, "already_decided", "exhaustion")
	s.holds(1, 0)
}

func TestACommitAfterACheckAnsweredRollbackIsRefused(t *testing.T) {
	t.Parallel()
	s, e := newSite(t), newEndpoint(t, 200, `{"state": "rollback"}`)
	p := newProducer(t, s.Client, e.eager(15))
	p.prepare("tx", s.message(`"body": 1`)).Want(201)
	decided := p.await("tx", "rolled_back").Has("next_check_at", nil).Text("decided_at")
	p.act("tx", "commit").Problem(409, "already_decided", "check", decided)
	p.act("tx", "check").Want(200, 409)
	if got := len(e.checks()); got != 1 {
		t.Errorf("got %d checks, want 1", got)
	}
	s.holds(0, 0)
}

func TestOnlyAClearAnswerDecides(t *testing.T) {
	t.Parallel()
	s, e := newSite(t), newEndpoint(t, 200, "")
	p := newProducer(t, s.Client, e.manual())
	states := map[string]string{"commit": "committed", "rollback": "rolled_back", "unknown": "prepared"}
	cases := []struct {
		status         int
		reply, outcome string
	}{
		{200, `{"state": "COMMIT", "more": 1}`, "commit"}, {202, `{"state": "committed"}`, "commit"},
		{200, `{"state": "COMMIT_MESSAGE"}`, "commit"}, {200, "\uFEFF{\"state\": \"CommitTransaction\"}\r\n", "commit"},
		{200, `{"state": "Rolled_Back"}`, "rollback"}, {200, `{"state": "ROLLBACK_MESSAGE"}`, "rollback"},
		{200, `{"state": "RollbackTransaction"}`, "rollback"},
		{200, ``, "unknown"}, {200, `<html>commit</html>`, "unknown"}, {200, `{"error": "cannot commit"}`, "unknown"},
		{200, `"commit"`, "unknown"}, {200, `{"state": true}`, "unknown"}, {200, `{"state": "do not commit"}`, "unknown"},
		{500, `{"state": "commit"}`, "unknown"}, {404, `{"state": "rollback"}`, "unknown"}, {307, `{"state": "commit"}`, "unknown"},
		{200, "\x00\xff", "unknown"}, {200, `{"state": "\u0000"}`, "unknown"}, {200, `{"state": "\ud800"}`, "unknown"},
		{200, strings.Repeat("长", 1<<20), "unknown"},
	}
	for i, c := range cases {
		id := fmt.Sprint("case-", i)
		e.say(c.status, c.reply)
		p.prepare(id, s.message(`"body": 1`)).Want(201)
		p.act(id, "check").Want(200).Has("state", states[c.outcome])
		got := p.transaction(id).Has("checks.*.outcome", []string{c.outcome}).Has("checks.0.status", c.status)
		if len(got.Body) > 16<<10 || c.outcome == "unknown" && got.Text("checks.0.error") == "" {
			t.Errorf("case %d: want a short history that says why, got %d bytes", i, len(got.Body))
		}
	}
	if got := len(e.checks()); got != len(cases) {
		t.Errorf("got %d requests for %d checks: a redirect was followed", got, len(cases))
	}
	s.holds(4, 0)
}

func TestTheTestCallShowsWhatCameBack(t *testing.T) {
	t.Parallel()
	e := newEndpoint(t, 418, "短 and stout")
	p := newProducer(t, shared(t), e.manual())
	p.Post(p.path+"/test", nil).Want(200).Has("outcome", "unknown").Has("status", 418).Has("reply", "短 and stout")
	if check := e.checks()[0]; check.Test == nil || !*check.Test || check.header.Get("webhook-signature") == "" {
		t.Errorf("the check is %s, with the headers %v", check.body, check.header)
	}
	e.hold(t, "")
	p.Put(p.path, `{"check_timeout": "20ms"}`).Want(200)
	p.Post(p.path+"/test", nil).Want(200).Has("outcome", "unknown").Has("status", nil).Text("error")
	p.Get(p.path+"/transactions").Has("transactions", []any{})
}

func TestATransactionsOwnCheckAfterWinsAndIsNeverEarly(t *testing.T) {
	t.Parallel()
	s, e := newSite(t), newEndpoint(t, 200, `{"state": "commit"}`)
	p := newProducer(t, s.Client, e.manual())
	p.prepare("later", s.message(`"body": 1`)).Want(201)
	p.Post(p.path+"/transactions", `{"id": "soon", "check_after": "200ms", "messages": [`+s.message(`"body": 2`)+`]}`).Want(201)
	got := p.await("soon", "committed")
	if waited := got.Time("checks.0.at").Sub(got.Time("prepared_at")); waited.Milliseconds() < 199 {
		t.Errorf("it was checked after %v", waited)
	}
	p.transaction("later").Has("checks", []any{})
}

func TestACheckOnDemandThatLearnsNothingChangesNothing(t *testing.T) {
	t.Parallel()
	s, e := newSite(t), newEndpoint(t, 200, "")
	p := newProducer(t, s.Client, apitest.JSON{"check_url": e.URL, "check_after": "1h", "max_checks": 1, "on_exhausted": "rollback"})
	p.prepare("tx", s.message(`"body": 1`)).Want(201)
	planned := p.transaction("tx").Text("next_check_at")
	for range 2 {
		p.act("tx", "check").Want(200).Has("state", "prepared").Has("next_check_at", planned)
	}
	p.transaction("tx").Has("checks.*.attempt", []int{1, 2})
}

func TestADecisionMadeWhileACheckIsOutStands(t *testing.T) {
	t.Parallel()
	s, e := newSite(t), newEndpoint(t, 200, "")
	release := e.hold(t, `{"state": "commit"}`)
	p := newProducer(t, s.Client, e.manual())
	for id, verb := range map[string]string{"kept": "commit", "dropped": "rollback"} {
		asked := len(e.checks())
		p.prepare(id, s.message(`"body": "`+id+`"`)).Want(201)
		done := make(chan error, 1)
		go func() {
			_, err := s.Try(t.Context(), http.MethodPost, p.path+"/transactions/"+id+"/check", nil)
			done <- err
		}()
		e.await(t, asked+1)
		p.act(id, verb).Want(200)
		release()
		if err := <-done; err != nil {
			t.Fatal(err)
		}
		p.transaction(id).Has("decided_by", "api")
		release = e.hold(t, `{"state": "commit"}`)
	}
	s.log().Has("messages.*.body", []string{"kept"})
}

func TestACheckThatMeetsAnOpenLocalTransactionWaitsForItsOutcome(t *testing.T) {
	t.Parallel()
	s, e := newSite(t), newEndpoint(t, 200, "")
	local, checker := sqlConn(t, sharedDatabase(t)), sqlConn(t, sharedDatabase(t))
	table := `"` + name(t)[:40] + `"`
	sqlExec(t, local, `CREATE TABLE `+table+` (id text PRIMARY KEY, state text)`)
	e.do(func(w http.ResponseWriter, r *http.Request) {
		var state string // an error leaves it empty, which is unknown
		_ = checker.QueryRow(r.Context(), `INSERT INTO `+table+` AS t VALUES ('tx', 'rollback')
			ON CONFLICT (id) DO UPDATE SET state = t.state RETURNING state`).Scan(&state)
		_, _ = fmt.Fprintf(w, `{"state": %q}`, state)
	})
	p := newProducer(t, s.Client, e.eager(1))
	sqlExec(t, local, `BEGIN; INSERT INTO `+table+` VALUES ('tx', 'commit')`)
	p.prepare("tx", s.message(`"body": 1`)).Want(201)
	e.await(t, 1)
	s.holds(0, 0)
	sqlExec(t, local, `COMMIT`)
	p.await("tx", "committed")
	s.holds(1, 0)
}

func TestASlowEndpointGetsFewChecksAtOnceAndDelaysNobodyElse(t *testing.T) {
	t.Parallel()
	const waiting, bound = 20, 8
	s, stuck, well := newSite(t), newEndpoint(t, 200, ""), newEndpoint(t, 200, `{"state": "commit"}`)
	release := stuck.hold(t, `{"state": "commit"}`)
	slow, other := newProducer(t, s.Client, stuck.eager(1)), newProducer(t, s.Client, well.eager(1))
	for i := range waiting {
		slow.prepare(fmt.Sprint(i), s.message(`"body": 1`)).Want(201)
	}
	stuck.await(t, bound)
	other.prepare("tx", s.message(`"body": 1`)).Want(201)
	other.await("tx", "committed")
	if got := len(stuck.checks()); got != bound {
		t.Errorf("%d checks are out at once, want %d", got, bound)
	}
	release()
	s.await(waiting + 1)
}
