// Package history checks a record of what Halfpast's clients saw against its promises.
// It is for this project's tests only, and does no I/O.
//
// The checker is sound: it reports only what no correct server could have done. So an
// operation whose outcome is unknown may have taken effect at any time after it began,
// even long after its client gave up, or never; and a lease may have begun as early as
// the request that got it.
//
// A history is of one topic, with groups that start at the earliest and filter nothing.
// Clients and database share a clock.
//
// To check a new feature, give it a [Kind] of operation and a file with its checks, and
// list those in topicChecks or groupChecks.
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
	Publish    Kind = "publish"          // a repeat under an idempotency key is another operation with the same messages
	PublishSQL Kind = "publish from SQL" // a whole transaction, which failed if it was rolled back
	Schedule   Kind = "put a schedule"   // once; its one message has the schedule's name as its label
	Pause      Kind = "pause a schedule"
	Resume     Kind = "resume a schedule"
	Run        Kind = "run a schedule" // by hand; these three name it as Schedule does
	Cancel     Kind = "cancel"         // of a timer, by deleting or replacing it; stale if there was no such timer
	Prepare    Kind = "prepare"
	Commit     Kind = "commit"
	Rollback   Kind = "rollback"
	Answer     Kind = "answer"  // to a check; its outcome is unknown, since the server may not have heard
	Inquire    Kind = "inquire" // after a transaction's state
	Open       Kind = "open a stream"
	Read       Kind = "read" // with a cursor
	Receive    Kind = "receive"
	Pushed     Kind = "push" // as its endpoint saw it; it failed unless that answered with a 2xx
	Ack        Kind = "ack"
	Advance    Kind = "commit offsets"
	Return     Kind = "nack or release"
	DeadLetter Kind = "nack as dead"
	ListDead   Kind = "list dead letters"
	Redrive    Kind = "redrive" // of dead letters as a list showed them
	Seek       Kind = "seek"
	Bounds     Kind = "get the topic"
	Audit      Kind = "audit"       // the whole log, read after the drain, and then its floors
	AuditGroup Kind = "audit group" // a group's dead letters and its status, once it has no lag
	Fault      Kind = "fault"       // shown beside anomalies, and excuses nothing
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
	Label     string // the sender's name for it, carried in the body
	ID        string // the server's, once known
	Key       string
	Place     *Place
	Due       time.Time // as sent: it must not enter the log earlier
	StoredAt  time.Time
	ExpiresAt time.Time // zero if it has no ttl
	Schedule  string    // that published it; each run needs a label of its own
	Epoch     int64
	Receipt   string
	Attempt   int
	Redriven  bool
	DeadAt    time.Time // of a dead letter
	Consumer  string    // of a dead letter in a broadcast group
	Stale     bool      // the server said that the operation did nothing to this message
}

// Op is one request, from before it was sent until its reply came or the client gave up.
// Each burst of a stream is a Read or a Receive that starts when the stream was asked for.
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

	Stream       int           // tells one client's streams apart; 0 outside a stream
	Gap          bool          // a Read was told that messages were missed, before any that it has
	OrderKey     string        // of a Prepare
	Committing   time.Time     // when a PublishSQL sent its COMMIT
	Occurrences  []time.Time   // all of a Schedule's, in order
	Targets      map[int]int64 // where a Seek puts the queues that it moves
	Floors       map[int]int64 // each queue's oldest offset, in Bounds and Audit
	Appended     int64         // how many messages had entered the log, in AuditGroup
	ExpiredCount int64         // the group's expired, in AuditGroup
	TTLExpired   int64         // and its ttl_expired
	Delay        time.Duration // of a Return that is a release
}

// Group describes a consumer group.
type Group struct {
	Name        string
	Mode        api.GroupMode
	Lease       time.Duration
	MaxAttempts int // 0 for no limit, as are the next two
	MaxInFlight int
	Rate        float64
	Consumers   []string
}

// Topic describes a topic and its groups.
type Topic struct {
	Retention      time.Duration // 0 if it keeps every message
	KeepUnconsumed bool
	Groups         []Group
	Push           *Push // nil unless it has a push group too
}

// History is a run that ended with every fault healed and the traffic drained.
type History struct {
	Topic
	Ops []Op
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
	OutOfTurn      Flaw = "transactions of one key out of order"
	TwoHolders     Flaw = "two holders"
	Unsettled      Flaw = "never settled"
	TimerMissed    Flaw = "pending timer not found"
	ExtraRun       Flaw = "occurrence published twice or early"
	MissedRun      Flaw = "last occurrence never published"
	FalseGap       Flaw = "gap reported with nothing deleted"
	SeekIgnored    Flaw = "seek ignored"
	OldReceipt     Flaw = "receipt outlived a seek"
	LetterLost     Flaw = "dead letter lost"
	DeadDelivered  Flaw = "dead letter delivered without a redrive"
	DeadAndSettled Flaw = "both dead and settled"
	RedriveIgnored Flaw = "redrive ignored"
	WrongAttempts  Flaw = "too few or too many attempts"
	OutageCharged  Flaw = "more than probes during an outage"
	DeletedEarly   Flaw = "deleted too soon"
	Uncounted      Flaw = "loss not counted in expired"
	Overcounted    Flaw = "expired counts what was not lost"
	OverRate       Flaw = "rate passed"
	OverLimit      Flaw = "max_in_flight passed"
	DelayIgnored   Flaw = "released message back too soon"
	PastTTL        Flaw = "delivered past its ttl"
	TTLMiscounted  Flaw = "ttl_expired is wrong"
	RanPaused      Flaw = "paused schedule ran"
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
