package simulation

import (
	"errors"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/dispatch"
)

// This file stands for internal/broker/ride.go: steps that are stored by the commit which appends their messages.

// foresight is the log as it will be if an append gets the offsets that the node expects.
type foresight struct {
	tail     dispatch.Tail
	messages []*mq.Message
}

func (a *actor) Tail() dispatch.Tail {
	if a.foreseen != nil {
		return a.foreseen.tail
	}
	return a.node.Tail()
}

func (a *actor) Cached(era int64, queue int, offset int64) []*mq.Message {
	if f := a.foreseen; f != nil && era == f.tail.Era && queue == f.messages[0].Queue {
		if skip := offset - f.messages[0].Offset; skip >= 0 && skip < int64(len(f.messages)) {
			return f.messages[skip:]
		}
	}
	return a.node.Cached(era, queue, offset)
}

// rider is a step in an append's transaction.
type rider struct {
	*actor
	write  write
	claims claims
	offset int64          // at which it takes the messages to start
	result dispatch.Event // of the transaction
}

type riders []*rider

// board has the actors that wait make their steps as if the messages had been appended.
func (n *node) board(queue int, messages []*mq.Message) (all riders) {
	if !n.Alone() || n.tail.Behind || n.tail.Heads == nil {
		return nil
	}
	foreseen := &foresight{tail: n.tail, messages: messages}
	for i, m := range messages {
		m.Queue = queue
		m.Offset = n.tail.Heads[queue] + int64(i)
		m.StoredAt = n.now()
	}
	foreseen.tail.Advance(messages[len(messages)-1])
	for _, a := range n.waiting() {
		if r := a.ride(foreseen); r != nil {
			all = append(all, r)
		}
	}
	return all
}

// ride returns nil unless the actor's step needs only a save with no effects.
func (a *actor) ride(foreseen *foresight) *rider {
	if !a.core.Poised(a.now()) {
		return nil
	}
	a.foreseen = foreseen
	defer func() { a.foreseen = nil }()
	a.core.Handle(dispatch.LogGrew, a.now())
	call := a.next()
	if save, ok := call.(dispatch.Save); ok && save.Effects.None() && a.snapshot.Version != 0 {
		claims := a.claims(save.Effects)
		claims.appended = foreseen.messages
		return &rider{
			actor: a, write: newWrite(&a.snapshot, save.Effects, a.now()), claims: claims,
			offset: foreseen.messages[0].Offset, result: dispatch.LogMoved{},
		}
	}
	if call != nil {
		a.post(dispatch.LogMoved{})
	}
	return nil
}

// store runs at the database, just after the append has put its messages at an offset.
func (all riders) store(offset int64) {
	for _, r := range all {
		switch {
		case offset != r.offset:
			r.counts["rides at the wrong offset"]++
		case r.commit(r.write, r.claims, false) != nil:
			r.result = dispatch.Conflict{}
		default:
			r.counts["rides"]++
			r.result = dispatch.Stored{}
		}
	}
}

// end runs on the node, once it has heard how the append went, or has given up.
func (all riders) end(lost error) {
	for _, r := range all {
		if errors.Is(lost, errUnknown) {
			r.result = dispatch.Failed{Err: lost}
		}
		if r.result == (dispatch.Stored{}) {
			r.snapshot.Version = r.write.to
		}
		r.post(r.result)
	}
}
