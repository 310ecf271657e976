package mq

import (
	"time"

	"github.com/halfpast/halfpast/internal/api"
)

// TransactionState is where a transaction stands. The values are stored, and are the API's too.
type TransactionState string

// The states. The first two are undecided.
const (
	Prepared   TransactionState = "prepared"
	Unresolved TransactionState = "unresolved"
	Committed  TransactionState = "committed"
	RolledBack TransactionState = "rolled_back"
)

// Decider is what decided a transaction. The values are stored, and are the API's too.
type Decider string

// The deciders.
const (
	ByAPI        Decider = "api"
	ByCheck      Decider = "check"
	ByExhaustion Decider = "exhaustion"
)

// CheckOutcome is what a producer answered. The values are stored, and are the API's too.
type CheckOutcome string

// The outcomes.
const (
	CheckCommit   CheckOutcome = "commit"
	CheckRollback CheckOutcome = "rollback"
	CheckUnknown  CheckOutcome = "unknown"
)

// Check is one entry of a transaction's history. Its JSON is a storage format.
type Check struct {
	At      time.Time    `json:"at"`
	Attempt int          `json:"attempt"`
	Error   string       `json:"error,omitempty"`
	Outcome CheckOutcome `json:"outcome"`
	Reply   string       `json:"reply,omitempty"`
	Status  int          `json:"status,omitzero"`
	Took    string       `json:"took"`
}

// View returns the check as the API shows it.
func (c *Check) View() api.Check {
	return api.Check{
		At: c.At, Attempt: c.Attempt, Outcome: api.CheckOutcome(c.Outcome), Took: c.Took,
		Status: NonZero(c.Status), Reply: NonZero(c.Reply), Error: NonZero(c.Error),
	}
}

// keptChecks is how long a transaction's history may grow. Past it the oldest entry goes.
const keptChecks = 100

// Transaction is half messages and what became of them.
type Transaction struct {
	Write       // a draft has its Message only while the transaction is undecided, and only if that was asked for
	Producer    string
	ID          string
	Fingerprint int64
	State       TransactionState
	PreparedAt  time.Time
	NextCheckAt *time.Time
	DecidedAt   *time.Time
	DecidedBy   Decider
	Checks      []Check
	// Unreadable is set if what is stored of it is corrupt. It can then be listed and rolled back, but not committed.
	Unreadable error
}

// Undecided reports whether the transaction is still open to commit or rollback.
func (t *Transaction) Undecided() bool { return t.State == Prepared || t.State == Unresolved }

// Decide gives an undecided transaction its outcome.
func (t *Transaction) Decide(state TransactionState, by Decider, now time.Time) {
	t.State = state
	t.DecidedBy = by
	t.DecidedAt = &now
	t.NextCheckAt = nil
}

// Decided is the refusal of what contradicts the transaction's outcome.
func (t *Transaction) Decided() *Error {
	outcome := map[TransactionState]string{Committed: "committed", RolledBack: "rolled back"}[t.State]
	by := map[Decider]string{
		ByAPI: "a call to the api", ByCheck: "the answer to a check", ByExhaustion: "the exhaustion of its checks",
	}[t.DecidedBy]
	return Errorf(api.ProblemCodeAlreadyDecided, "transaction %q was %s by %s at %s; the first decision stands, so go on under a new id",
		t.ID, outcome, by, Deref(t.DecidedAt).UTC().Format(time.RFC3339Nano))
}

// View returns the transaction as the API shows it.
func (t *Transaction) View() api.Transaction {
	view := api.Transaction{
		ID: t.ID, Producer: t.Producer, State: api.TransactionState(t.State), PreparedAt: t.PreparedAt, NextCheckAt: t.NextCheckAt,
		DecidedAt: t.DecidedAt, DecidedBy: NonZero(api.TransactionDecidedBy(t.DecidedBy)),
	}
	for i := range t.Checks {
		view.Checks = append(view.Checks, t.Checks[i].View())
	}
	for _, d := range t.Drafts {
		view.Messages = append(view.Messages, api.TransactionMessage{ID: d.ID.String(), Topic: d.Topic.Name})
	}
	for _, c := range t.Cancels {
		view.CancelTimers = append(view.CancelTimers, api.TimerRef{Topic: c.Topic.Name, Timer: c.Timer})
	}
	return view
}

// CheckRequest returns what the producer is asked in the transaction's next check.
func (t *Transaction) CheckRequest() api.CheckRequest {
	req := api.CheckRequest{Producer: t.Producer, TransactionID: t.ID, Attempt: t.nextAttempt(), PreparedAt: t.PreparedAt}
	for _, d := range t.Drafts {
		view := d.Message.View(d.Topic.Name)
		view.DeliverAt = NonZero(d.Due)
		req.Messages = append(req.Messages, view)
	}
	return req
}

func (t *Transaction) nextAttempt() int {
	if n := len(t.Checks); n > 0 {
		return t.Checks[n-1].Attempt + 1
	}
	return 1
}

// AddCheck adds a check to the history.
func (t *Transaction) AddCheck(check Check) {
	check.Attempt = t.nextAttempt()
	t.Checks = append(t.Checks[max(len(t.Checks)-keptChecks+1, 0):], check)
}

// Checked moves an undecided transaction on after a check, of which it has now spent the given number.
func (t *Transaction) Checked(p *Producer, outcome CheckOutcome, spent int, now time.Time) {
	t.NextCheckAt = nil
	switch {
	case outcome == CheckCommit:
		t.Decide(Committed, ByCheck, now)
	case outcome == CheckRollback:
		t.Decide(RolledBack, ByCheck, now)
	case t.State == Unresolved: // only recheck starts its checks again
	case spent < p.Settings.MaxChecks:
		t.NextCheckAt = new(CeilMilli(now.Add(p.CheckInterval)))
	case p.Settings.OnExhausted == string(api.ProducerOnExhaustedRollback):
		t.Decide(RolledBack, ByExhaustion, now)
	default:
		t.State = Unresolved
	}
}

// CheckRepeat refuses a second prepare under the transaction's id, unless it is a harmless repeat.
func (t *Transaction) CheckRepeat(again *Transaction) error {
	switch {
	case t.State == RolledBack:
		return t.Decided()
	case t.Fingerprint != again.Fingerprint:
		return FieldErrorf(api.ProblemCodeTransactionMismatch, "id",
			"transaction %q was prepared with other content; send the same content, or use a new id", t.ID)
	}
	return t.Unreadable
}
