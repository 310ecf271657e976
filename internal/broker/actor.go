package broker

import (
	"slices"
	"sync"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/dispatch"
	"github.com/halfpast/halfpast/internal/trouble"
	"github.com/halfpast/halfpast/internal/wake"
	"github.com/halfpast/halfpast/repo"
)

// actor runs the dispatch.Core of one state on this node: it brings the core its events, and does what the core says.
// It decides nothing itself. Its goroutine runs only while there is something to do.
//
// Locks are taken in this order: coreMu, Broker.mu, tail.mu, inboxMu.
type actor struct {
	broker *Broker
	tail   *tail
	key    wake.Key // names the state in hints
	usage           // guarded by Broker.mu

	inboxMu sync.Mutex
	inbox   []dispatch.Event
	running bool

	coreMu sync.Mutex // never held across a call to the database, so that others may look at the core
	core   *dispatch.Core

	// The rest belongs to the goroutine.
	snapshot repo.Snapshot
	taken    []dispatch.Event // the inbox's spare
	waiting  bool             // as the tail was last told
	linger   *time.Timer
	foreseen *foresight // nil unless it is making a step that is to ride in an append
}

func newActor(b *Broker, t *tail, g *mq.Group, consumer string) *actor {
	a := &actor{
		broker: b, tail: t, key: wake.Key{Kind: wake.State, ID: g.ID, Name: consumer},
		snapshot: repo.Snapshot{Group: g, Consumer: consumer},
	}
	a.core = dispatch.New(a)
	return a
}

// post sends the core an event. It does not wait.
func (a *actor) post(event dispatch.Event) {
	a.inboxMu.Lock()
	defer a.inboxMu.Unlock()
	if hint, ok := event.(dispatch.Hint); ok && a.hasHint(hint) {
		return
	}
	a.inbox = append(a.inbox, event)
	if !a.running {
		a.running = true
		go a.run(nil)
	}
}

// hasHint keeps hints from piling up in the inbox while a call to the database is slow.
func (a *actor) hasHint(hint dispatch.Hint) bool {
	const lookBack = 16 // so that posting stays cheap behind a crowd of requests
	return slices.Contains(a.inbox[max(len(a.inbox)-lookBack, 0):], dispatch.Event(hint))
}

// submit posts a request, whose Done closes when it is answered.
func (a *actor) submit(r *dispatch.Request) {
	r.Done = make(chan struct{})
	a.post(r)
}

// withdraw ends a request's wait, and waits for its answer. It may turn out to have been served.
func (a *actor) withdraw(r *dispatch.Request, gone bool) {
	a.post(dispatch.Withdrawal{Request: r, Gone: gone})
	<-r.Done
}

// run is the goroutine. It starts with the result of a call, if one was made without it.
func (a *actor) run(result dispatch.Event) {
	for {
		result = a.turn(result)
		if result == nil && a.rest() {
			return
		}
	}
}

// turn gives the core a result, if there is one, makes its next call, if there is one, and returns the result of that.
// A panic fails the step and its waiters, and the actor goes on with nothing cached.
func (a *actor) turn(result dispatch.Event) (next dispatch.Event) {
	defer func() {
		if failure := a.takePanic(recover()); failure != nil {
			next = failure
		}
	}()
	if call := a.nextCall(result); call != nil {
		return a.perform(call)
	}
	return nil
}

// takePanic reports what was recovered, if anything was, and returns it for the core.
func (a *actor) takePanic(recovered any) dispatch.Event {
	if recovered == nil {
		return nil
	}
	err := trouble.Panic(recovered)
	a.report(err)
	return dispatch.Failed{Err: err}
}

// rest ends the goroutine's run, unless more events have come.
func (a *actor) rest() bool {
	a.inboxMu.Lock()
	defer a.inboxMu.Unlock()
	a.running = len(a.inbox) > 0
	return !a.running
}

// nextCall drives the core until it needs the database or has nothing to do.
func (a *actor) nextCall(result dispatch.Event) dispatch.Call {
	for {
		out := a.ask(result)
		a.emit(out)
		if out.Call != nil || !out.Again {
			return out.Call
		}
		result = nil
	}
}

// ask gives the core a result and the inbox, and returns what it wants done.
func (a *actor) ask(result dispatch.Event) dispatch.Output {
	a.inboxMu.Lock()
	a.inbox, a.taken = a.taken[:0], a.inbox
	a.inboxMu.Unlock()
	defer clear(a.taken)

	a.coreMu.Lock()
	defer a.coreMu.Unlock()
	now := a.broker.repo.Now()
	for _, event := range a.taken {
		a.core.Handle(event, now)
	}
	if result != nil {
		a.core.Handle(result, now)
	}
	a.tellTail()
	out := a.core.Next(now)
	a.tellTail()
	return out
}

// tellTail has the tail send its hints for just as long as the core has waiters.
func (a *actor) tellTail() {
	if waiting := a.core.Waiting(); waiting != a.waiting {
		a.waiting = waiting
		a.tail.setWaiting(a, waiting)
	}
}

// emit does all that the core asks, except its call.
func (a *actor) emit(out dispatch.Output) {
	// A request that is answered with the failure takes it to the log by itself.
	told := slices.ContainsFunc(out.Answers, func(r *dispatch.Request) bool { return r.Err != nil })
	if out.Failure != nil && !told && !mq.IsNotFound(out.Failure) {
		a.report(out.Failure)
	}
	for _, r := range out.Answers {
		close(r.Done)
	}
	for _, read := range out.Prefetch {
		a.prefetch(read)
	}
	if out.Changed {
		a.broker.hub.WakePeers(a.key)
	}
	if !out.Alarm.IsZero() {
		a.broker.Alarm(out.Alarm, wake.Key{Kind: wake.Lease, ID: a.key.ID, Name: a.key.Name})
	}
	switch {
	case out.Linger == 0:
	case a.linger == nil:
		a.linger = time.AfterFunc(out.Linger, func() { a.post(dispatch.LingerEnded) })
	default:
		a.linger.Reset(out.Linger)
	}
}

func (a *actor) report(err error) {
	g := a.snapshot.Group
	a.broker.Trouble.Report("deliver", err, "topic", g.Topic.Name, "group", g.Name)
}

// watch returns what the core's waiters rely on.
func (a *actor) watch() dispatch.Watch {
	a.coreMu.Lock()
	defer a.coreMu.Unlock()
	return a.core.Watch()
}

// consumers returns the names of the consumers that are active on this node.
func (a *actor) consumers(lease time.Duration, now time.Time) []string {
	a.coreMu.Lock()
	defer a.coreMu.Unlock()
	return a.core.Consumers(lease, now)
}
