package broker

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/dispatch"
	"github.com/halfpast/halfpast/internal/mq/group"
)

// streamBytes bounds one burst of a stream, which is all that a reader that has stalled keeps in memory.
const streamBytes = 256 << 10

// ErrReplaced ends a stream whose consumer has opened a newer one.
var ErrReplaced = mq.Errorf(api.ProblemCodeWrongMode, "a newer stream has this consumer's name")

// Stream is a group's deliveries to one consumer, without end.
type Stream struct {
	broker  *Broker
	actor   *actor
	group   *mq.Group
	request group.Request
	pending *dispatch.Request // stays in line from one call of Next to another, until it is served
}

// OpenStream starts a stream, for the caller to close.
func (b *Broker) OpenStream(ctx context.Context, topic, name string, in api.StreamGroupParams) (*Stream, error) {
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
	request.MaxBytes = streamBytes
	request.Stream = 1 + rand.Int64N(1<<40)
	s := &Stream{broker: b, request: request}
	err = b.withGroup(ctx, topic, name, func(g *mq.Group) error {
		if err := checkConsumer(g, in.Consumer); err != nil {
			return err
		}
		return s.open(g)
	})
	if err != nil {
		b.dismissWaiter()
		return nil, err
	}
	return s, nil
}

// open makes a receive of nothing, which gives a new broadcast consumer its place before the stream is said to be open.
// In an offset mode it also has the state name the stream, which replaces the consumer's older ones.
func (s *Stream) open(g *mq.Group) error {
	consumer := s.request.Consumer
	s.group = g
	s.actor = s.broker.useActor(g, g.StateOf(consumer))
	s.actor.post(dispatch.StreamOpened{Consumer: consumer})
	r := &dispatch.Request{Receive: &group.Request{Consumer: consumer}}
	if g.ByOffset() {
		r.Settle = func(m *group.Machine) { s.request.Stream = m.OpenStream(consumer) }
	}
	s.actor.submit(r)
	<-r.Done
	if r.Err != nil {
		s.leave()
	}
	return r.Err
}

func (s *Stream) leave() {
	s.actor.post(dispatch.StreamClosed{Consumer: s.request.Consumer})
	s.broker.releaseActor(s.actor)
}

// Next returns the next deliveries, or none after the given time. After an error the stream is over.
func (s *Stream) Next(ctx context.Context, patience time.Duration) (Received, error) {
	out := Received{Group: s.group, Consumer: s.request.Consumer}
	if s.pending == nil {
		s.pending = &dispatch.Request{Receive: &s.request, Wait: true, Resumed: true}
		s.actor.submit(s.pending)
	}
	r := s.pending
	done := s.broker.await(ctx, r, patience)
	switch {
	case s.broker.stopped():
		return out, errStopping
	case ctx.Err() != nil || !done:
		return out, ctx.Err()
	case r.Replaced:
		return out, ErrReplaced
	}
	s.pending = nil
	out.Deliveries = r.Deliveries
	return out, r.Err
}

// Close ends the stream. What it sent stays leased.
func (s *Stream) Close() {
	if r := s.pending; r != nil {
		s.actor.withdraw(r, true)
		s.broker.GiveBack(&Received{Group: s.group, Consumer: s.request.Consumer, Deliveries: r.Deliveries})
	}
	s.leave()
	s.broker.dismissWaiter()
}
