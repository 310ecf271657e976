package handlers

import (
	"context"
	"errors"
	"net/http"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/broker"
	"github.com/halfpast/halfpast/internal/budget"
	"github.com/halfpast/halfpast/internal/mq"
)

const (
	// socketBytes is a reply that fits a socket's buffer, so that its reader cannot hold it up.
	socketBytes = 32 << 10
	// maxRoomTries is how often a reply is made before it is refused for want of room. It takes a third try only if
	// the message for which room was made has gone to another consumer, and the next is larger.
	maxRoomTries = 3
)

// replyBytes is the replies' part of --max-bytes-in-flight. The rest is for the cache that they are read into, and for
// what the garbage collector has yet to free.
func replyBytes(maxBytesInFlight int64) int { return int(maxBytesInFlight / 2) }

// asOverloaded turns a wait for room that ran out into the refusal that says so.
func asOverloaded(err error) error {
	if errors.Is(err, budget.ErrFull) {
		return errOverloaded
	}
	return err
}

// writeBody writes a whole reply, which counts against the budget for as long as the client takes over it.
func writeBody(w http.ResponseWriter, body []byte) {
	if len(body) <= socketBytes {
		_, _ = w.Write(body) // A client that has gone is told nothing.
		return
	}
	out := newOutflow(w)
	out.w.reply.Force(len(body))
	out.send(body)
}

// makeInRoom makes the body of a reply that changes nothing, from up to so many items. It passes read the most that
// they may take. One item is read whatever its size; if there is no room for it, it is dropped and read again later.
func (s *server) makeInRoom(w http.ResponseWriter, items int, read func(maxBytes int) ([]byte, error)) ([]byte, error) {
	x := exchangeOf(w)
	maxBytes := x.reply.Offer(items, s.Limits.ReplyBytes, false)
	for range maxRoomTries {
		body, err := read(maxBytes)
		if err != nil || x.reply.TryHold(len(body)) {
			return body, err
		}
		if err := x.reply.Hold(x.ctx, len(body)); err != nil {
			return nil, asOverloaded(err)
		}
	}
	return nil, errOverloaded
}

// answerInRoom is makeInRoom for a reply in JSON, and sends it.
func (s *server) answerInRoom(w http.ResponseWriter, items int, read func(maxBytes int) (any, error)) {
	body, err := s.makeInRoom(w, items, func(maxBytes int) ([]byte, error) {
		reply, err := read(maxBytes)
		if err != nil {
			return nil, err
		}
		return mq.Marshal(reply)
	})
	if err != nil {
		s.fail(w, err)
		return
	}
	s.sendJSON(w, http.StatusOK, body)
}

// receiveInRoom is a receive whose deliveries are held against the budget. A long poll cannot keep room while it
// waits, and the first message is delivered whatever its size. So there may be no room for what comes; then it is given
// back, at no cost in attempts, and received again once there is room for the first message.
func (s *server) receiveInRoom(ctx context.Context, w http.ResponseWriter, topic, group string, in api.ReceiveRequest) (broker.Received, error) {
	room := &exchangeOf(w).reply
	messages := mq.DefaultMax
	if in.Max != nil {
		messages = *in.Max
	}
	maxBytes := room.Offer(messages, s.Limits.ReplyBytes, in.Wait != nil)
	received, err := brokerOf(w).Receive(ctx, topic, group, in, maxBytes)
	if err != nil {
		return received, err
	}

	settled := len(in.Ack)+len(in.Commit) > 0
	again := api.ReceiveRequest{Consumer: in.Consumer, Lease: in.Lease, Max: in.Max}
	for try := 1; err == nil && !room.TryHold(sizeOf(&received)); try++ {
		first := received.Deliveries[0].Size()
		brokerOf(w).GiveBack(&received)
		if try == maxRoomTries {
			err = errOverloaded
			break
		}
		err = room.Hold(ctx, first)
		if err == nil {
			var next broker.Received
			next, err = brokerOf(w).Receive(ctx, topic, group, again, max(first, min(maxBytes, budget.Small)))
			received.Deliveries = next.Deliveries
		}
	}
	if settled { // A refusal would say that nothing was written.
		return received, nil
	}
	return received, asOverloaded(err)
}

func sizeOf(r *broker.Received) (bytes int) {
	for i := range r.Deliveries {
		bytes += r.Deliveries[i].Size()
	}
	return bytes
}
