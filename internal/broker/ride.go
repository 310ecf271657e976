package broker

import (
	"errors"
	"maps"
	"slices"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/dispatch"
	"github.com/halfpast/halfpast/repo"
)

// maxRiders bounds what an append does for the states that wait on its topic. With more, they share a commit of their own.
const maxRiders = 4

// foresight is the log as it will be if an append gets the offsets that the node expects.
type foresight struct {
	tail     dispatch.Tail
	messages []*mq.Message
}

// foresee copies the messages, as a reply may outlive their request.
func (b *Broker) foresee(tail dispatch.Tail, batch mq.Batch) *foresight {
	messages := batch.Clone().Messages
	now := b.repo.Now()
	for i, m := range messages {
		m.Offset = tail.Heads[m.Queue] + int64(i)
		m.StoredAt = now // near enough to judge a ttl by; the append gives the true one
	}
	tail.Advance(messages[len(messages)-1])
	return &foresight{tail: tail, messages: messages}
}

// cached is dispatch.Node's Cached for the messages that are foreseen.
func (f *foresight) cached(era int64, queue int, offset int64) []*mq.Message {
	first := f.messages[0]
	skip := offset - first.Offset
	if era != f.tail.Era || queue != first.Queue || skip < 0 || skip >= int64(len(f.messages)) {
		return nil
	}
	return f.messages[skip:]
}

// appending lets the states whose consumers wait for an append ride in its commit. Only a lone node does this: with
// others, the append may wait for a lock that one of them holds, and the riders' acks would wait with it.
func (b *Broker) appending(appending repo.Appending) {
	t := b.tail(appending.TopicID)
	if t == nil || !b.hub.Alone() {
		return
	}
	log, waiting := t.riders()
	for _, a := range waiting {
		if a.claim() {
			a.ride(appending, log)
		}
	}
}

// riders returns the actors that wait, unless they are too many or the heads may be out of date.
func (t *tail) riders() (dispatch.Tail, []*actor) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.waiting) > maxRiders || t.log.Behind || t.log.Gone || t.log.Heads == nil {
		return t.log, nil
	}
	return t.log, slices.Collect(maps.Keys(t.waiting))
}

// claim makes the caller the actor's goroutine, if it has none and its next step would need only a save.
func (a *actor) claim() bool {
	now := a.broker.repo.Now()
	a.coreMu.Lock()
	defer a.coreMu.Unlock()
	a.inboxMu.Lock()
	defer a.inboxMu.Unlock()
	if a.running || !a.core.Poised(now) || a.snapshot.State.HasJournal() {
		return false
	}
	a.running = true
	return true
}

// ride makes a step as if the append had been made. The core does not know: to it, this is one more save that holds
// only if it is stored. A step that turns out to need anything else is thrown away, and made again.
func (a *actor) ride(appending repo.Appending, log dispatch.Tail) {
	var result dispatch.Event
	carried := false
	defer func() {
		a.foreseen = nil
		if failure := a.takePanic(recover()); failure != nil {
			result = failure
		}
		if !carried {
			go a.run(result)
		}
	}()
	foreseen := a.broker.foresee(log, appending.Batch)
	a.foreseen = foreseen
	call := a.nextCall(dispatch.LogGrew)
	if call == nil {
		return
	}
	result = dispatch.LogMoved{}
	if save, ok := call.(dispatch.Save); ok && save.Effects.None() {
		done := func(ride repo.Ride) { go a.run(foreseen.resultOf(ride)) }
		carried = appending.Carry(&a.snapshot, foreseen.messages[0].Offset, done)
	}
}

func (f *foresight) resultOf(ride repo.Ride) dispatch.Event {
	switch {
	case ride.Stored:
		for _, m := range f.messages {
			m.StoredAt = ride.StoredAt
		}
		return dispatch.Stored{}
	case errors.Is(ride.Err, repo.ErrConflict):
		return dispatch.Conflict{}
	case ride.Err != nil:
		return dispatch.Failed{Err: ride.Err}
	}
	return dispatch.LogMoved{}
}
