package handlers

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/broker"
	"github.com/halfpast/halfpast/internal/budget"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

const (
	// keepAlive is the longest that a stream stays silent, so that proxies keep it open.
	keepAlive = 15 * time.Second
	// keepRoomFor is how long a group's stream keeps the room that it waited for, if its message does not come back.
	keepRoomFor = time.Second

	retryLine     = "retry: 1000\n"
	comment       = ": keep-alive\n"
	gapEvent      = "event: gap\n" + `data: {"detail":"messages were missed: the cursor was behind retention, or from a log that is gone"}` + "\n"
	replacedEvent = "event: replaced\n" + `data: {"detail":"a newer stream has this consumer's name; give each process a name of its own"}` + "\n"
)

// openEvents starts a response of server-sent events with its retry line.
func openEvents(w http.ResponseWriter) *outflow {
	header := w.Header()
	header.Set("Content-Type", "text/event-stream")
	header.Set("Cache-Control", "no-store")
	header.Set("X-Accel-Buffering", "no") // Or nginx holds the events back.
	header["X-Content-Type-Options"] = noSniff
	out := newOutflow(w)
	out.text(retryLine)
	return out
}

// flush ends the last event, sends it on its way, and reports whether the reader is still there.
func (o *outflow) flush() bool {
	o.text("\n")
	o.write()
	o.attempt(http.NewResponseController(o.w).Flush)
	return !o.failed
}

// failOrRetryStream is fail, except that a stream is asked to come back when the trouble will pass: a browser gives
// up for good on any status but 200.
func (s *server) failOrRetryStream(w http.ResponseWriter, err error) {
	if id := exchangeOf(w).operation.ID; mq.Transient(err) && (id == "streamMessages" || id == "streamGroup") {
		openEvents(w).flush()
		s.report(exchangeOf(w), err)
		return
	}
	s.fail(w, err)
}

// streamEnded reports what no reply can tell any more.
func (s *server) streamEnded(err error) {
	e, ok := errors.AsType[*mq.Error](err)
	switch {
	case err == nil || errors.Is(err, broker.ErrReplaced):
	case !ok && cutShort(err): // the reader left, or its ticket ended
	case ok && e.Cause == nil: // the node ended it on purpose
	case problemOf(err).Code == api.ProblemCodeInternal:
		s.Trouble.Report("stream", err, "status", http.StatusInternalServerError)
	case mq.Transient(err):
		s.Trouble.Report("stream", err)
	}
}

func (s *server) StreamMessages(w http.ResponseWriter, r *http.Request, topic string, params api.StreamMessagesParams) {
	caller := callerOf(w)
	ctx, cancel := caller.Bound(r.Context())
	defer cancel()
	reading, err := brokerOf(w).OpenReading(ctx, topic, broker.ReadOptions{
		ReadMessagesParams: api.ReadMessagesParams(params), Stream: true, TicketTags: caller.Tags, TicketFilter: caller.Filter,
	})
	if err != nil {
		s.failOrRetryStream(w, err)
		return
	}
	defer reading.Close()

	room := &exchangeOf(w).reply
	out := &topicEvents{outflow: openEvents(w), reading: reading}
	out.place()
	for out.flush() && err == nil && ctx.Err() == nil && !reading.Stopping() {
		room.Release()
		var read broker.Read
		read, err = reading.Next(ctx, keepAlive, room)
		if errors.Is(err, budget.ErrFull) { // A stream has time to wait again.
			err = nil
		}
		if len(read.Messages) > 0 {
			out.messages(read)
		} else {
			out.text(comment)
			out.place()
		}
	}
	s.streamEnded(err)
}

// topicEvents writes the events of a stream without a group.
type topicEvents struct {
	*outflow
	reading *broker.Reading
	lastID  []byte
}

func (e *topicEvents) id(cursor *mq.Cursor) {
	e.lastID = cursor.Append(e.lastID[:0])
	e.text("id: ")
	e.set(append(e.bytes(), e.lastID...))
	e.text("\n")
}

// place tells the reader of a gap, or of a cursor that has moved with no message: when the stream opens, and past what
// its filter has rejected. The event needs data, because some clients ignore an id that has none.
func (e *topicEvents) place() {
	cursor := e.reading.Cursor.Append(nil)
	switch {
	case e.reading.Gap:
		e.reading.Gap = false
		e.text(gapEvent)
	case !bytes.Equal(cursor, e.lastID):
		e.text("event: cursor\n" + `data: {"cursor":"` + string(cursor) + `"}` + "\n")
	default:
		return
	}
	e.id(&e.reading.Cursor)
}

func (e *topicEvents) messages(read broker.Read) {
	for i, m := range read.Messages {
		if i > 0 {
			e.text("\n")
		}
		if i < len(read.Messages)-1 {
			read.From.Pass(m)
			e.id(&read.From)
		} else {
			e.id(&e.reading.Cursor) // This is also past what the filter has rejected.
		}
		e.text("data: ")
		e.message(m, e.reading.Topic())
		e.text("\n")
	}
}

func (s *server) StreamGroup(w http.ResponseWriter, r *http.Request, topic, name string, params api.StreamGroupParams) {
	ctx, cancel := callerOf(w).Bound(r.Context())
	defer cancel()
	stream, err := brokerOf(w).OpenStream(ctx, topic, name, params)
	if err != nil {
		s.failOrRetryStream(w, err)
		return
	}
	defer stream.Close()

	room := &exchangeOf(w).reply
	out := openEvents(w)
	for open := out.flush(); open; {
		room.Release()
		received, err := s.nextInRoom(ctx, w, stream)
		if errors.Is(err, broker.ErrReplaced) {
			out.text(replacedEvent)
			out.flush()
		}
		if err != nil {
			s.streamEnded(err)
			return
		}
		open = s.sendDeliveries(out, &received)
	}
}

// nextInRoom returns a stream's next deliveries, held against the budget as receiveInRoom does for a receive.
func (s *server) nextInRoom(ctx context.Context, w http.ResponseWriter, stream *broker.Stream) (broker.Received, error) {
	room := &exchangeOf(w).reply
	patience := keepAlive
	for range maxRoomTries {
		received, err := stream.Next(ctx, patience)
		size := sizeOf(&received)
		if err != nil || room.TryHold(size) {
			return received, err
		}
		// What the consumer already had cannot be given back, and only a new stream will repeat it.
		repeats := slices.ContainsFunc(received.Deliveries, func(d group.Delivery) bool { return d.Repeat })
		brokerOf(w).GiveBack(&received)
		if repeats {
			return received, errOverloaded
		}
		if room.Hold(ctx, size) != nil {
			break
		}
		patience = keepRoomFor
	}
	return broker.Received{}, ctx.Err()
}

// sendDeliveries writes a burst of a group's stream, and reports whether the reader is still there. If it is not, the
// deliveries that it cannot have seen go back to the group. It may be working on the others, so they stay leased.
func (s *server) sendDeliveries(out *outflow, received *broker.Received) bool {
	ends := make([]int, len(received.Deliveries))
	for i := range received.Deliveries {
		if i > 0 {
			out.text("\n")
		}
		out.text("data: ")
		out.delivery(received, &received.Deliveries[i])
		ends[i] = out.position()
		out.text("\n")
	}
	if len(ends) == 0 {
		out.text(comment)
	}
	exchangeOf(out.w).ns.Metrics.Delivered(len(ends))
	s.traceDeliveries(out.w, received)
	if out.flush() {
		return true
	}
	sent, _ := slices.BinarySearch(ends, out.taken+1)
	received.Deliveries = received.Deliveries[sent:]
	brokerOf(out.w).GiveBack(received)
	return false
}
