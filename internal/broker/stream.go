package broker

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

// streamBytes bounds one burst of a stream, which is all that a reader that has stalled keeps in memory.
const streamBytes = 256 << 10

// Stream is a group's deliveries to one consumer, without end.
type Stream struct {
	broker  *Broker
	actor   *actor
	group   *mq.Group
	request group.Request
	pending *op
	leave   func()
}

// OpenStream starts a stream, for the caller to close.
func (b *Broker) OpenStream(ctx context.Context, topic, name string, in api.StreamGroupParams) (s *Stream, err error) {
	request, err := b.request(in.Consumer, in.Lease, "max_in_flight", in.MaxInFlight)
	if err != nil {
		return nil, err
	}
	if b.stopped() {
		return nil, errStopping
	}
	if err := b.admitWaiter(); err != nil {
		return nil, err
	}
	request.MaxBytes, request.Stream = streamBytes, 1+rand.Int64N(1<<40)
	err = b.withGroup(ctx, topic, name, func(g *mq.Group) error {
		if err := checkConsumer(g, in.Consumer); err != nil {
			return err
		}
		a := b.useActor(g, g.StateOf(request.Consumer))
		s = &Stream{broker: b, actor: a, group: g, request: request, leave: a.attend(request.Consumer)}
		// A receive of nothing gives a new broadcast consumer its place before the stream is said to be open.
		open := &op{ctx: ctx, receive: &group.Request{Consumer: request.Consumer}, settle: func(m *group.Machine) {
			if g.ByOffset() {
				s.request.Stream = m.OpenStream(request.Consumer)
			}
		}}
		a.submit(open)
		if <-open.done; open.err != nil {
			s.leave()
			b.releaseActor(a)
		}
		return open.err
	})
	if err != nil {
		b.waiting.Add(-1)
		return nil, err
	}
	return s, nil
}

// ErrReplaced ends a stream whose consumer has opened a newer one.
var ErrReplaced = mq.Errorf(api.ProblemCodeWrongMode, "a newer stream has this consumer's name")

// Next returns the next deliveries, or none after the given time. After an error the stream is over.
func (s *Stream) Next(ctx context.Context, patience time.Duration) (Received, error) {
	out := Received{Group: s.group, Consumer: s.request.Consumer}
	if s.pending == nil {
		s.pending = &op{ctx: ctx, receive: &s.request, wait: true, resumed: true}
		s.actor.submit(s.pending)
	}
	o := s.pending
	done := s.broker.await(ctx, o, patience)
	switch {
	case s.broker.stopped():
		return out, errStopping
	case ctx.Err() != nil || !done:
		return out, ctx.Err()
	case o.replaced:
		return out, ErrReplaced
	}
	s.pending, out.Deliveries = nil, o.out
	return out, o.err
}

// Close ends the stream. What it sent stays leased.
func (s *Stream) Close() {
	if o := s.pending; o != nil {
		s.actor.withdraw(o)
		s.broker.GiveBack(&Received{Group: s.group, Consumer: s.request.Consumer, Deliveries: o.out})
	}
	s.leave()
	s.broker.releaseActor(s.actor)
	s.broker.waiting.Add(-1)
}
