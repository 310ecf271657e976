package dispatch

import (
	"container/list"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

// Event is something that has happened. Requests, hints and alarms may come at any time. A result may come only in
// reply to a [Call].
type Event interface{ event() }

// Request is a consumer's call: something to settle, something to receive, or the one and then the other. It is
// answered exactly once. From when it is handled until then, only the core may touch it.
type Request struct {
	// Settle changes the state. It runs again if its step does, so it must set its results afresh each time.
	Settle func(*group.Machine)
	// Receive asks for messages. It is nil for a request that only settles.
	Receive *group.Request
	// Wait keeps the request until there is something to receive, or until it is withdrawn.
	Wait bool
	// Resumed marks a stream that comes back for more. It takes what this node knows of, so it needs no proof that the
	// cache is fresh.
	Resumed bool
	// Done is for the caller, to close when the request is answered. The core does not use it.
	Done chan struct{}

	// The core sets these before it answers.
	Deliveries []group.Delivery
	Group      *mq.Group // for a pusher: the settings under which its deliveries were leased
	LeasedAt   time.Time // and when
	Replaced   bool      // the consumer has opened a newer stream
	Err        error

	place   *list.Element // among the waiters, from its first step on
	settled bool          // its Settle is stored
	gone    bool          // its client has left, so it must be given nothing
	over    bool          // it has been answered
}

// Withdrawal ends a request's wait. The request is still answered, and may turn out to have been served.
type Withdrawal struct {
	Request *Request
	Gone    bool // the client has left, rather than run out of patience
}

// StreamOpened makes a consumer count as active between its stream's requests, until [StreamClosed].
type StreamOpened struct{ Consumer string }

// StreamClosed undoes a [StreamOpened].
type StreamClosed struct{ Consumer string }

// Hint says that something may have changed. Any hint may be lost or repeated: [Watch] makes up for that.
type Hint uint8

// The hints.
const (
	LogGrew      Hint = iota // the node's tail has moved
	StateChanged             // the stored state or the group's settings may have changed, or they may be gone
	AlarmRang                // the time of an [Output.Alarm] has come
	LingerEnded              // an [Output.Linger] is over
)

// Loaded is the result of [Load] and of [Lock]. The node's tail must have learnt the bounds by now.
type Loaded struct {
	Group  *mq.Group
	State  *group.State // the core changes it in place, and [Save] and [Commit] store it as it then is
	Bounds mq.Bounds
}

// Stored is the result of [Save] and of [Commit].
type Stored struct{}

// Messages is the result of [ReadLog]: consecutive messages, one of which has the offset that was asked for.
type Messages []*mq.Message

// Letters is the result of [ReadLetters].
type Letters map[int64]*mq.Message

// Retries is the result of [ReadRetries].
type Retries []group.Retry

// Offsets is the result of [ReadStart].
type Offsets []int64

// Conflict is the result of a store that wrote nothing, as the state, the settings or the era had changed.
type Conflict struct{}

// LogMoved is the result of a [ReadLog] whose offset retention or a failover has taken, and of any call of a step
// that counted on an append which was not made. It ends a [Lock].
type LogMoved struct{}

// Failed is the result of any call that failed otherwise. It ends a [Lock]. It may also come with no call, to give up
// a step that has panicked.
type Failed struct{ Err error }

func (*Request) event()     {}
func (Withdrawal) event()   {}
func (StreamOpened) event() {}
func (StreamClosed) event() {}
func (Hint) event()         {}
func (Loaded) event()       {}
func (Stored) event()       {}
func (Messages) event()     {}
func (Letters) event()      {}
func (Retries) event()      {}
func (Offsets) event()      {}
func (Conflict) event()     {}
func (LogMoved) event()     {}
func (Failed) event()       {}

// Call is something to ask of the store. The core makes one at a time.
type Call interface{ call() }

// Load asks for the group, the state and the topic's bounds.
type Load struct {
	// Whole says that the last state loaded has changes that were never stored, so it cannot be brought up to date.
	Whole bool
}

// Lock is a [Load] that first takes the state's lock. Reads may follow, and then a [Commit] lets it go.
type Lock Load

// Save stores the state and the effects, if nobody has stored the state since it was loaded or last stored.
type Save struct{ Effects *group.Effects }

// Commit ends a [Lock]. It stores the state and the effects, or nothing if Effects is nil.
type Commit struct{ Effects *group.Effects }

// ReadLog asks for messages from an offset on, up to about a count and a size, and for one at least.
type ReadLog struct {
	Era   int64
	Queue int
	From  int64
	Count int
	Bytes int
}

// ReadLetters asks for the messages of dead letters, in this order and up to about a size.
type ReadLetters struct {
	Numbers []int64
	Bytes   int
}

// ReadRetries asks for the state's earliest parked messages.
type ReadRetries struct{ Limit int }

// ReadStart asks where the group's start falls in each queue.
type ReadStart struct{}

func (Load) call()        {}
func (Lock) call()        {}
func (Save) call()        {}
func (Commit) call()      {}
func (ReadLog) call()     {}
func (ReadLetters) call() {}
func (ReadRetries) call() {}
func (ReadStart) call()   {}

// Output is what the core wants done.
type Output struct {
	// Call is to be made, and its result handled. It is nil if there is none.
	Call Call
	// Answers are the requests that are over. The slice is good until the core is next used.
	Answers []*Request
	// Prefetch is what the next steps are likely to read. The node may load it into its cache, and sends no result.
	Prefetch []ReadLog
	// Changed says that a new version of the state is stored, which the other nodes should hear of.
	Changed bool
	// Alarm, unless it is zero, is a time by the database's clock at which to send [AlarmRang].
	Alarm time.Time
	// Linger, unless it is zero, is a delay after which to send [LingerEnded].
	Linger time.Duration
	// Failure is why a step was given up. Its requests have it too, but a step may have none.
	Failure error
	// Again says that a step has ended and another may be due, so [Core.Next] must be called again.
	Again bool
}
