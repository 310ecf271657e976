package repo

import (
	"time"

	"github.com/halfpast/halfpast/internal/mq"
)

// Events tell the rest of this node what it commits. Other nodes hear nothing through them.
type Events struct {
	// Appending carries a row before it is sent, for the steps that can ride in its commit.
	Appending Event[Appending]
	// Appended carries the rows that have entered the log. Their bodies may be their requests' buffers, so a subscriber
	// that keeps a batch must clone it.
	Appended Event[[]mq.Batch]
	// TimerSet carries a topic, and when the earliest of its new or moved timers is due.
	TimerSet Event[Due]
	// CheckSet carries a producer, and when one of its checks is due.
	CheckSet Event[Due]
	// ReleaseLeft carries the id of a chain that has more commits to release than one step could take.
	ReleaseLeft Event[int64]
	// TopicChanged carries the id of a topic whose settings or groups have changed, or one of whose groups has moved
	// on, so that retention may now be able to take more.
	TopicChanged Event[int64]
	// SetAside carries each row that has been set aside, whether by a job or by a request that had to get past it.
	SetAside Event[*SetAsideError]
	// Audited carries the action of each event that has entered the audit trail.
	Audited Event[string]
}

// Due says when a topic or a producer has work to do.
type Due struct {
	ID int64
	At time.Time
}

// Event passes values to its subscribers.
type Event[T any] struct{ handlers []func(T) }

// Subscribe adds a handler, which must not block. Constructors call it, before the node does any work.
func (e *Event[T]) Subscribe(handler func(T)) { e.handlers = append(e.handlers, handler) }

func (e *Event[T]) emit(value T) {
	for _, handler := range e.handlers {
		handler(value)
	}
}

// Events returns what can be subscribed to.
func (r *Repo) Events() *Events { return &r.events }

// earliestDue is when each of some topics or producers first has work to do.
type earliestDue map[int64]time.Time

func (e earliestDue) note(id int64, at time.Time) {
	if known, ok := e[id]; !ok || at.Before(known) {
		e[id] = at
	}
}

func (e earliestDue) emit(event *Event[Due]) {
	for id, at := range e {
		event.emit(Due{ID: id, At: at})
	}
}
