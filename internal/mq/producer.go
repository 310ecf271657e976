package mq

import (
	"time"

	"github.com/halfpast/halfpast/internal/api"
)

// ProducerSettings are a producer's settings as the user wrote them. Their JSON is a storage format.
type ProducerSettings struct {
	CheckURL      string `json:"check_url"`
	CheckAfter    string `json:"check_after"`
	CheckInterval string `json:"check_interval"`
	CheckTimeout  string `json:"check_timeout"`
	MaxChecks     int    `json:"max_checks"`
	OnExhausted   string `json:"on_exhausted"`
}

// Producer is a source of transactions.
type Producer struct {
	ID        int64
	Name      string
	Secret    string
	Settings  ProducerSettings
	CreatedAt time.Time

	// Set by Parse.
	CheckAfter, CheckInterval, CheckTimeout time.Duration
}

// With returns the producer after a PUT. A producer with no id is being created.
func (p Producer) With(in api.ProducerSettings) (Producer, error) {
	s := &p.Settings
	def := ProducerSettings{CheckAfter: "60s", CheckInterval: "60s", CheckTimeout: "10s", MaxChecks: 15, OnExhausted: "park"}
	if p.ID == 0 {
		*s = def
	}
	patch(&s.CheckURL, in.CheckURL, def.CheckURL)
	patch(&s.CheckAfter, in.CheckAfter, def.CheckAfter)
	patch(&s.CheckInterval, in.CheckInterval, def.CheckInterval)
	patch(&s.CheckTimeout, in.CheckTimeout, def.CheckTimeout)
	patch(&s.MaxChecks, in.MaxChecks, def.MaxChecks)
	patch(&s.OnExhausted, in.OnExhausted, def.OnExhausted)
	err := p.Parse()
	return p, err
}

// Parse validates the settings and fills in the durations.
func (p *Producer) Parse() error {
	var in parser
	s := &p.Settings
	in.check(CheckText("check_url", s.CheckURL, 2<<10))
	in.check(CheckRange("max_checks", s.MaxChecks, 1, 1_000_000))
	in.check(checkOneOf("on_exhausted", s.OnExhausted, "park", "rollback"))
	p.CheckAfter = in.duration("check_after", s.CheckAfter, 0, 10*Year)
	p.CheckInterval = in.duration("check_interval", s.CheckInterval, time.Millisecond, 10*Year)
	p.CheckTimeout = in.duration("check_timeout", s.CheckTimeout, time.Millisecond, time.Minute)
	return in.err
}

// Transaction is half messages and what became of them.
type Transaction struct {
	Write       // a draft has its Message only while the transaction is undecided, and only if that was asked for
	Producer    string
	ID          string
	Fingerprint int64
	State       api.TransactionState
	PreparedAt  time.Time
	NextCheckAt *time.Time
	DecidedAt   *time.Time
	DecidedBy   *api.TransactionDecidedBy
	Checks      []api.Check
}

// Undecided reports whether the transaction is still open to commit or rollback.
func (t *Transaction) Undecided() bool {
	return t.State == api.TransactionStatePrepared || t.State == api.TransactionStateUnresolved
}

// Decided is the refusal of what contradicts the transaction's outcome.
func (t *Transaction) Decided() *Error {
	outcome := map[api.TransactionState]string{
		api.TransactionStateCommitted: "committed", api.TransactionStateRolledBack: "rolled back",
	}[t.State]
	by := map[api.TransactionDecidedBy]string{
		api.TransactionDecidedByAPI: "a call to the api", api.TransactionDecidedByCheck: "the answer to a check",
		api.TransactionDecidedByExhaustion: "the exhaustion of its checks",
	}[Deref(t.DecidedBy)]
	return Errorf(api.ProblemCodeAlreadyDecided, "transaction %q was %s by %s at %s; the first decision stands, so go on under a new id",
		t.ID, outcome, by, Deref(t.DecidedAt).UTC().Format(time.RFC3339Nano))
}

// View returns the transaction as the API shows it.
func (t *Transaction) View() api.Transaction {
	view := api.Transaction{
		ID: t.ID, Producer: t.Producer, State: t.State, PreparedAt: t.PreparedAt, NextCheckAt: t.NextCheckAt,
		DecidedAt: t.DecidedAt, DecidedBy: t.DecidedBy, Checks: t.Checks,
	}
	for _, d := range t.Drafts {
		view.Messages = append(view.Messages, api.TransactionMessage{ID: d.ID.String(), Topic: d.Topic.Name})
	}
	for _, c := range t.Cancels {
		view.CancelTimers = append(view.CancelTimers, api.TimerRef{Topic: c.Topic.Name, Timer: c.Timer})
	}
	return view
}

// HalfView returns a half message as the API shows it.
func (d *Draft) HalfView() api.Message {
	view := d.Message.View(d.Topic.Name)
	view.DeliverAt = NonZero(d.Due)
	return view
}

// CheckRequest returns what the producer is asked in the transaction's next check.
func (t *Transaction) CheckRequest() api.CheckRequest {
	req := api.CheckRequest{Producer: t.Producer, TransactionID: t.ID, Attempt: t.NextAttempt(), PreparedAt: t.PreparedAt}
	for i := range t.Drafts {
		req.Messages = append(req.Messages, t.Drafts[i].HalfView())
	}
	return req
}

// NextAttempt returns the number of the transaction's next check.
func (t *Transaction) NextAttempt() int {
	if n := len(t.Checks); n > 0 {
		return t.Checks[n-1].Attempt + 1
	}
	return 1
}

// Checked moves an undecided transaction on after a check, of which it has now spent the given number.
func (t *Transaction) Checked(p *Producer, outcome api.CheckOutcome, spent int, now time.Time) {
	t.NextCheckAt = nil
	decide := func(state api.TransactionState, by api.TransactionDecidedBy) {
		t.State, t.DecidedBy, t.DecidedAt = state, &by, &now
	}
	switch {
	case outcome == api.CheckOutcomeCommit:
		decide(api.TransactionStateCommitted, api.TransactionDecidedByCheck)
	case outcome == api.CheckOutcomeRollback:
		decide(api.TransactionStateRolledBack, api.TransactionDecidedByCheck)
	case t.State == api.TransactionStateUnresolved: // only recheck starts its checks again
	case spent < p.Settings.MaxChecks:
		t.NextCheckAt = new(CeilMilli(now.Add(p.CheckInterval)))
	case p.Settings.OnExhausted == string(api.ProducerOnExhaustedRollback):
		decide(api.TransactionStateRolledBack, api.TransactionDecidedByExhaustion)
	default:
		t.State = api.TransactionStateUnresolved
	}
}

// CheckRepeat refuses a second prepare under the transaction's id, unless it is a harmless repeat.
func (t *Transaction) CheckRepeat(again *Transaction) error {
	switch {
	case t.State == api.TransactionStateRolledBack:
		return t.Decided()
	case t.Fingerprint != again.Fingerprint:
		return FieldErrorf(api.ProblemCodeTransactionMismatch, "id",
			"transaction %q was prepared with other content; send the same content, or use a new id", t.ID)
	}
	return nil
}
