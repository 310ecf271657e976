package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/apitest"
)

// producer is a producer that belongs to one test.
type producer struct {
	*apitest.Client
	t                  *testing.T
	name, path, secret string
}

func newProducer(t *testing.T, c *apitest.Client, settings any) producer {
	t.Helper()
	p := producer{Client: c, t: t, name: name(t)}
	p.path = "/v1/producers/" + p.name
	p.secret = c.Put(p.path, settings).Want(201).Text("secret")
	return p
}

func (p producer) prepare(id string, messages ...string) *apitest.Reply {
	p.t.Helper()
	return p.Post(p.path+"/transactions", fmt.Sprintf(`{"id": %q, "messages": [%s]}`, id, strings.Join(messages, ",")))
}

// act commits, rolls back or checks a transaction.
func (p producer) act(id, verb string) *apitest.Reply {
	p.t.Helper()
	return p.Post(p.path+"/transactions/"+id+"/"+verb, nil)
}

func (p producer) transaction(id string) *apitest.Reply {
	p.t.Helper()
	return p.Get(p.path + "/transactions/" + id).Want(200)
}

func (p producer) await(id, state string) (got *apitest.Reply) {
	p.t.Helper()
	apitest.Eventually(p.t, id+" to be "+state, func() bool {
		got = p.transaction(id)
		return got.Text("state") == state
	})
	return got
}

func TestPutOfAProducerKeepsItsSecretAndWhatIsLeftOut(t *testing.T) {
	t.Parallel()
	p := newProducer(t, shared(t), nil)
	if !strings.HasPrefix(p.secret, "whsec_") || p.secret == newProducer(t, p.Client, nil).secret {
		t.Errorf("the secret is %q", p.secret)
	}
	p.Get(p.path).Want(200).Has("check_url", nil).Has("check_after", "60s").Has("check_interval", "60s").
		Has("check_timeout", "10s").Has("max_checks", 15).Has("on_exhausted", "park")
	p.Put(p.path, apitest.JSON{"check_url": newEndpoint(t, 200, "").URL, "max_checks": 3}).Want(200).Has("secret", p.secret)
	p.Put(p.path, `{"check_url": null}`).Want(200).Has("check_url", nil).Has("max_checks", 3)
	for field, value := range map[string]any{
		"check_url": "shop/check", "check_after": 60, "check_interval": "0s", "check_timeout": "61s", "max_checks": 0, "on_exhausted": "drop",
	} {
		p.Put(p.path, apitest.JSON{field: value}).Problem(400, "invalid").Has("field", field)
	}
	p.Post(p.path+"/test", nil).Problem(409, "wrong_mode", "check_url")
	p.Delete(p.path).Want(204)
	p.Get(p.path).Want(404)
}

func TestAHalfMessageIsUnseenUntilItsCommit(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	p := newProducer(t, s.Client, nil)
	prepared := p.Post(p.path+"/transactions", `{"messages": [`+s.message(`"body": "half"`)+`]}`).Want(201).Has("state", "prepared")
	tx, id := prepared.Text("id"), prepared.Text("messages.0.id")
	s.Get(s.path+"/messages/"+id).Want(200).Has("state", "half").Has("offset", nil).Has("body", "half")
	p.Get(p.path).Has("prepared", 1)
	stream := s.Stream(s.path + "/stream?start=earliest")
	s.send(`{"body": "plain"}`).Want(201).Has("offset", 0)
	stream.Next().Has("body", "plain")

	first := p.act(tx, "commit").Want(200).Has("state", "committed").Has("messages.0.id", id)
	stream.Next().Has("id", id).Has("offset", 1).Has("producer", p.name).Has("transaction_id", tx)
	p.act(tx, "commit").Want(200).Has("", first.Value(""))
	decided := p.transaction(tx).Has("decided_by", "api").Has("next_check_at", nil).Text("decided_at")
	p.act(tx, "rollback").Problem(409, "already_decided", "committed", "api", decided)
	s.holds(2, 0)
}

func TestARollbackLeavesNoTrace(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	p := newProducer(t, s.Client, nil)
	old := s.send(`{"body": 1, "delay": "1h", "timer": "t"}`).Want(201).Text("id")
	request := `{"id": "tx", "cancel_timers": [` + s.timerRef("t") + `], "messages": [` +
		s.message(`"body": 1`) + `,` + s.message(`"body": 2, "delay": "1h", "timer": "t"`) + `]}`
	id := p.Post(p.path+"/transactions", request).Want(201).Text("messages.0.id")
	for range 2 {
		p.act("tx", "rollback").Want(200).Has("state", "rolled_back").Has("messages", []any{})
	}
	p.act("tx", "commit").Problem(409, "already_decided", "rolled back")
	p.Post(p.path+"/transactions", request).Problem(409, "already_decided")
	p.act("never", "commit").Problem(404, "not_found")
	s.Get(s.path + "/messages/" + id).Want(404)
	s.Get(s.path+"/timers/t").Has("id", old)
	s.holds(0, 1)
}

func TestPreparingAgainIsSafeOnlyWithTheSameContent(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	p := newProducer(t, s.Client, nil)
	message := s.message(`"body": 1, "delay": "1h", "properties": {"a": 1, "b": 2, "c": 3, "d": 4}`)
	replies := postAtOnce(t, s.Client, 10, p.path+"/transactions", `{"id": "tx", "messages": [`+message+`]}`)
	created := 0
	for _, got := range replies {
		if got.Want(200, 201).Has("", replies[0].Value("")); got.Status == 201 {
			created++
		}
	}
	if created != 1 {
		t.Errorf("it was prepared %d times", created)
	}
	p.prepare("tx", s.message(`"body": 2`)).Problem(409, "transaction_mismatch")
	newProducer(t, s.Client, nil).prepare("tx", s.message(`"body": 2`)).Want(201)
	p.act("tx", "commit").Want(200)
	p.prepare("tx", message).Want(200).Has("state", "committed").Has("messages.0.id", replies[0].Text("messages.0.id"))
	p.prepare("tx", message, message).Problem(409, "transaction_mismatch")
	s.holds(0, 1)
}

func TestEverythingIsValidatedAtPrepare(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	p := newProducer(t, s.Client, nil)
	good := s.message(`"body": 1`)
	p.prepare("tx", good, s.message(`"body": 1, "priority": 2`)).Problem(400, "invalid").Has("field", "messages[1].priority")
	p.prepare("tx", `{"body": 1}`).Problem(400, "invalid").Has("field", "messages[0].topic")
	p.prepare("a b", good).Problem(400, "invalid").Has("field", "id")
	p.prepare("tx").Problem(400, "invalid", "messages")
	p.Post(p.path+"/transactions", `{"id": "tx", "cancel_timers": [`+s.timerRef("a b")+`]}`).Problem(400, "invalid", "timer")
	p.Post(p.path+"/transactions", `{"id": "tx", "check_after": "5", "messages": [`+good+`]}`).Problem(400, "invalid", "check_after")
	p.Get(p.path+"/transactions").Want(200).Has("transactions", []any{})
}

func TestTwentyCommitsAtOnceDeliverOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	p := newProducer(t, s.Client, nil)
	id := p.prepare("tx", s.message(`"body": 1`)).Want(201).Text("messages.0.id")
	replies := postAtOnce(t, s.Client, 20, p.path+"/transactions/tx/commit", nil)
	for _, got := range replies {
		got.Want(200).Has("", replies[0].Value(""))
	}
	s.log().Has("messages.*.id", []string{id}).Has("messages.0.offset", 0)
}

func TestOfACommitAndARollbackAtOnceOneWins(t *testing.T) {
	t.Parallel()
	const transactions = 20
	s := newSite(t)
	p := newProducer(t, s.Client, nil)
	for i := range transactions {
		p.prepare(fmt.Sprint(i), s.message(fmt.Sprint(`"body": `, i))).Want(201)
	}
	replies := atOnce(t, 2*transactions, func(i int) (*apitest.Reply, error) {
		return s.Try(t.Context(), http.MethodPost, fmt.Sprint(p.path, "/transactions/", i/2, []string{"/commit", "/rollback"}[i%2]), nil)
	})
	var want []int
	for i := range transactions {
		commit, rollback := replies[2*i], replies[2*i+1]
		if commit.Want(200, 409).Status == 200 {
			want = append(want, i)
		}
		rollback.Want(200 + 409 - commit.Status)
	}
	if got := slices.Sorted(slices.Values(s.log().Ints("messages.*.body"))); !slices.Equal(got, want) {
		t.Errorf("delivered %v, committed %v", got, want)
	}
}

func TestOneTransactionPublishesDelaysAndCancelsAcrossTopics(t *testing.T) {
	t.Parallel()
	orders, reminders := newSite(t), newSite(t)
	p := newProducer(t, orders.Client, nil)
	orders.send(`{"body": "unpaid", "delay": "30m", "timer": "timeout"}`).Want(201)
	p.Post(p.path+"/transactions", `{"id": "paid", "cancel_timers": [`+orders.timerRef("timeout")+`,`+orders.timerRef("none")+`],
		"messages": [`+orders.message(`"body": 1, "order_key": "A"`)+`,`+reminders.message(`"body": 2, "delay": "48h", "timer": "ship"`)+`,`+
		orders.message(`"body": 3, "order_key": "A"`)+`,`+reminders.message(`"body": 4, "delay": "1ms"`)+`]}`).Want(201)
	orders.holds(0, 1)
	reminders.holds(0, 0)
	reminders.Delete(reminders.path + "/timers/ship").Want(404) // a half message is not yet a timer

	first := p.act("paid", "commit").Want(200).Has("timers.*.cancelled", []bool{true, false}).Has("messages.1.timer", "ship")
	orders.log().Has("messages.*.body", []int{1, 3})
	reminders.await(1).Has("messages.*.body", []int{4})
	timer := reminders.Get(reminders.path+"/timers/ship").Want(200).Has("transaction_id", "paid")
	wantDelay(t, p.transaction("paid").Time("prepared_at").Truncate(time.Millisecond), timer.Time("deliver_at"), 48*time.Hour)

	orders.send(`{"body": "again", "delay": "30m", "timer": "timeout"}`).Want(201)
	p.act("paid", "commit").Want(200).Has("", first.Value(""))
	orders.holds(2, 1)
}

func TestOfTwoTimersUnderOneNameTheLaterPublishedStands(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	p := newProducer(t, s.Client, nil)
	const fields = `"body": 1, "delay": "1h", "timer": "t"`
	plain := s.send(`{` + fields + `}`).Want(201).Text("id")
	p.prepare("earlier", s.message(fields)).Want(201)
	later := p.prepare("later", s.message(fields)).Want(201).Text("messages.0.id")
	s.Get(s.path+"/timers/t").Has("id", plain)

	for range 2 {
		p.act("later", "commit").Want(200).Has("messages.0.replaced", plain)
		p.act("earlier", "commit").Want(200).Has("messages.0.superseded_by", later).Has("messages.0.replaced", nil)
	}
	s.Get(s.path+"/timers").Has("timers.*.id", []string{later})
}

func TestUndecidedTransactionsKeepTheirTopicAndProducer(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	p := newProducer(t, s.Client, nil)
	p.prepare("tx", s.message(`"body": 1`)).Want(201)
	s.Delete(s.path+"?force=true").Problem(409, "in_use", "transaction")
	p.Delete(p.path).Problem(409, "in_use", "transaction")
	p.act("tx", "rollback").Want(200)
	s.Delete(s.path).Want(204)
	p.Delete(p.path).Want(204)

	p.prepare("tx", s.message(`"body": 1`)).Problem(404, "not_found", "PUT "+p.path)
	s.Get(s.path).Want(404)
	p.Put(p.path, nil).Want(201)
	p.prepare("tx", s.message(`"body": 1`)).Want(201)
}

func TestAProducerWithNoCheckURLPollsItsOwnTransactions(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	p := newProducer(t, s.Client, `{"check_after": "1ms", "check_interval": "1ms", "max_checks": 1, "on_exhausted": "rollback"}`)
	for _, id := range []string{"d", "c", "b", "a"} {
		p.prepare(id, s.message(`"body": 1`)).Want(201)
	}
	p.act("c", "commit").Want(200)
	apitest.Eventually(t, "the transactions to age", func() bool {
		return p.Get(p.path+"/transactions?state=prepared&older_than=300ms").Want(200).Len("transactions") == 3
	})
	for query, want := range map[string]string{
		"": "d c b a", "&newest_first=true": "a b c d", "&state=prepared": "d b a", "&state=committed": "c", "&older_than=1h": "",
	} {
		if got := allPages(s.Client, p.path+"/transactions?limit=2"+query, "transactions.*.id"); strings.Join(got, " ") != want {
			t.Errorf("%s: got %v, want %s", query, got, want)
		}
	}
	p.Get(p.path+"/transactions?state=open").Problem(400, "invalid", "state")
	p.act("a", "check").Problem(409, "wrong_mode", "check_url")
	p.transaction("a").Has("checks", []any{})

	// Once it has an endpoint, what was waiting is checked.
	p.Put(p.path, apitest.JSON{"check_url": newEndpoint(t, 200, `{"state": "commit"}`).URL}).Want(200)
	s.await(4)
}
