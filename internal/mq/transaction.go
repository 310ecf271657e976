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

// Waiting is how a commit is stored, and looked for, until it has taken effect. A Transaction that has been read never
// has this state: it is Committed, with WaitingFor.
const Waiting TransactionState = "waiting"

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
	Write       // a draft has its Message only while the transaction is undecided or waits, and only if that was asked for
	Producer    string
	ID          string
	Fingerprint int64
	State       TransactionState
	PreparedAt  time.Time
	NextCheckAt *time.Time
	DecidedAt   *time.Time
	DecidedBy   Decider
	Checks      []Check

	OrderKey   string // empty if it has none, and then the next three are zero too
	Place      int64  // in its chain
	WaitingFor string // the id of an earlier transaction, while its commit waits
	Waited     bool   // its commit was stored as waiting, whether or not it has taken effect since

	// Unreadable is set if what is stored of it is corrupt. It can then be listed and rolled back, but not committed.
	Unreadable error
}

// Undecided reports whether the transaction is still open to commit or rollback.
func (t *Transaction) Undecided() bool { return t.State == Prepared || t.State == Unresolved }

// Waiting reports whether the transaction is committed, and has not yet taken effect.
func (t *Transaction) Waiting() bool { return t.WaitingFor != "" }

// WaitFor makes the transaction a commit that waits for an earlier one. Its result has only the ids of its messages.
func (t *Transaction) WaitFor(id string) {
	t.State = Committed
	t.WaitingFor = id
	t.StartResult()
	t.Result.Timers = nil
}

// TakePlace stamps a transaction with the time at which it joins its chain. Its messages count as published then, so
// that of two timers under one name, the later transaction's stands. Its place is past all of them.
func (t *Transaction) TakePlace(at time.Time) {
	t.PreparedAt = at
	for i := range t.Drafts {
		t.Drafts[i].Seq = at.UnixMicro() + int64(i)
	}
	t.Place = at.UnixMicro() + int64(len(t.Drafts))
}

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
		OrderKey: NonZero(t.OrderKey), WaitingFor: NonZero(t.WaitingFor),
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

// NoteSetAside adds to the history why the transaction cannot be applied.
func (t *Transaction) NoteSetAside(cause error, now time.Time) {
	t.AddCheck(Check{
		At: now.Truncate(time.Millisecond), Outcome: CheckUnknown, Took: "0s",
		Error: CleanText("set aside: "+cause.Error(), MaxErrorBytes),
	})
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
