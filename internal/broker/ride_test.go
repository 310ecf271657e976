package broker

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/oapi-codegen/nullable"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

// publish stores one message in the first queue of "orders", and then overwrites its body as the next request would.
func (r *rig) publish(body, key string) *mq.Publish {
	sent := []byte(body)
	p, err := r.Publish(r.t.Context(), &PublishRequest{
		Topic: "orders", Batch: api.Batch{Messages: []api.NewMessage{{Body: sent}}}, Idempotency: IdempotencyKey{Key: key},
		Caller: Caller{Allow: func(api.Action, string) error { return nil }},
	})
	r.ok(err)
	clear(sent)
	return p
}

// loneWaiter returns a stream that waits on a node which believes itself alone.
func loneWaiter(t *testing.T) (*rig, *Stream) {
	r := newRig(t)
	r.beAlone()
	_, _, err := r.PutTopic(t.Context(), "orders", api.TopicSettings{Queues: nullable.NewNullableWithValue(1)}, mq.CreateOrUpdate)
	r.ok(err)
	s := r.waiter(r.group("orders", shared), "a")
	r.publish("0", "first")
	r.expect(s, "0:0")
	return r, s
}

// expect takes deliveries, each written as offset:body, and returns the last once the stream waits again.
func (r *rig) expect(s *Stream, want ...string) (last group.Delivery) {
	r.t.Helper()
	var got []string
	for patience := 20 * time.Second; ; {
		if len(got) >= len(want) {
			patience = 0
		}
		received, err := s.Next(r.t.Context(), patience)
		r.ok(err)
		if len(received.Deliveries) == 0 {
			break
		}
		for _, last = range received.Deliveries {
			got = append(got, fmt.Sprintf("%d:%s", last.Offset, last.Body))
		}
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("got %v, want %v", got, want)
	}
	for !s.actor.resting() {
		time.Sleep(time.Millisecond)
	}
	return last
}

func TestAWaiterIsServedByTheCommitThatAppends(t *testing.T) {
	r, s := loneWaiter(t)
	var published *mq.Publish
	var delivered group.Delivery
	trips := r.roundTrips(func() {
		published = r.publish("1", "")
		delivered = r.expect(s, "1:1")
	})
	stored := published.Drafts[0].Message
	if trips != 1 || delivered.ID != stored.ID || !delivered.StoredAt.Equal(stored.StoredAt) {
		t.Errorf("%d transactions gave %+v for %+v", trips, delivered.Message, stored)
	}
}

func TestARideAtTheWrongOffsetIsNotStored(t *testing.T) {
	r, s := loneWaiter(t)
	r.peer().publish("1", "")
	r.publish("2", "")
	r.expect(s, "1:1", "2:2")
}

func TestARideInAnAppendThatRollsBackDeliversNothing(t *testing.T) {
	r, s := loneWaiter(t)
	if !r.publish("0", "first").Replayed {
		t.Fatal("the repeat was stored")
	}
	r.expect(s)
	r.publish("1", "")
	r.expect(s, "1:1")
}

func TestARideThatLosesToAnotherNodeIsMadeAgain(t *testing.T) {
	r, s := loneWaiter(t)
	r.ok(r.peer().change(s.actor.snapshot.Group, "", func(m *group.Machine) { m.Dirty = true }))
	r.publish("1", "")
	r.expect(s, "1:1")
}
