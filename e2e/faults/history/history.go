// Package history checks a record of what Halfpast's clients saw against its promises.
// It is for this project's tests only, and does no I/O.
//
// The checker is sound: it reports only what no correct server could have done. So an
// operation whose outcome is unknown may have taken effect at any time after it began,
// even long after its client gave up, or never; and a lease may have begun as early as
// the request that got it.
//
// A history is of one topic that keeps all its messages, with groups that start at the
// earliest, filter nothing and never dead-letter. Clients and database share a clock.
package history

import (
	"fmt"
	"strings"
	"time"

	"github.com/halfpast/halfpast/internal/api"
)

// Kind is what an operation did.
type Kind string

// The kinds of operation.
const (
	Publish  Kind = "publish" // a repeat under an idempotency key is another operation with the same messages
	Cancel   Kind = "cancel"  // of a timer
	Prepare  Kind = "prepare"
	Commit   Kind = "commit"
	Rollback Kind = "rollback"
	Answer   Kind = "answer"  // to a check; its outcome is unknown, since the server may not have heard
	Inquire  Kind = "inquire" // after a transaction's state
	Read     Kind = "read"    // with a cursor
	Receive  Kind = "receive"
	Ack      Kind = "ack"
	Advance  Kind = "commit offsets"
	Return   Kind = "nack or release"
	Audit    Kind = "audit" // the whole log, read after the drain
	Fault    Kind = "fault" // shown beside anomalies, and excuses nothing
)

// Outcome is what a client knows of its operation's effect.
type Outcome string

// The outcomes.
const (
	OK      Outcome = "ok"
	Failed  Outcome = "failed" // certainly had no effect
	Unknown Outcome = "unknown"
)

// Place is a position in the log.
type Place struct {
	Queue  int
	Offset int64
}

// Message is a message as one operation saw it.
type Message struct {
	Label    string // the sender's name for it, carried in the body
	ID       string // the server's, once known
	Key      string
	Place    *Place
	Due      time.Time // as sent: it must not enter the log earlier
	StoredAt time.Time
	Epoch    int64
	Stale    bool // the server said that the operation did nothing to this message
}

// Op is one request, from before it was sent until its reply came or the client gave up.
type Op struct {
	Kind        Kind
	Outcome     Outcome
	Start, End  time.Time
	Client      string // in a group, the consumer
	Group       string
	Transaction string
	State       api.TransactionState // that the reply showed or, in an Answer, was asked for
	Messages    []Message
	Note        string
}

// Group describes a consumer group.
type Group struct {
	Name      string
	Mode      api.GroupMode
	Lease     time.Duration
	Consumers []string
}

// History is a run that ended with every fault healed and the traffic drained.
type History struct {
	Groups []Group
	Ops    []Op
}

// Flaw is a kind of anomaly.
type Flaw string

// The flaws.
const (
	Lost           Flaw = "lost"
	Phantom        Flaw = "never sent, or refused, yet stored"
	Duplicated     Flaw = "duplicated"
	Reordered      Flaw = "reordered"
	Gap            Flaw = "offset gap"
	Collision      Flaw = "two messages at one offset"
	HalfRead       Flaw = "half message read"
	RolledBackRead Flaw = "rolled-back message read"
	Early          Flaw = "early timer"
	CancelledRead  Flaw = "cancelled timer delivered"
	TwoOutcomes    Flaw = "two outcomes for one transaction"
	Unasked        Flaw = "outcome that nobody asked for"
	TwoHolders     Flaw = "two holders"
	Unsettled      Flaw = "never settled"
)

// Anomaly is a broken promise.
type Anomaly struct {
	Flaw   Flaw
	Detail string
	Group  string   // if it concerns only one
	About  []string // labels of messages, and ids of transactions
}

func (a Anomaly) String() string {
	return fmt.Sprintf("%s: %s (%s)", a.Flaw, a.Detail, strings.TrimSpace(a.Group+" "+strings.Join(a.About, " ")))
}
