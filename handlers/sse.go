package handlers

import (
	"errors"
	"net/http"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/broker"
	"github.com/halfpast/halfpast/internal/mq"
)

const (
	keepAlive = 15 * time.Second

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
	header.Set("X-Accel-Buffering", "no") // or nginx holds the events back
	header["X-Content-Type-Options"] = noSniff
	out := &outflow{w: w}
	out.text(retryLine)
	return out
}

// flush ends the last event, sends it on its way, and reports whether the reader is still there.
func (o *outflow) flush() bool {
	o.text("\n")
	return o.write() && http.NewResponseController(o.w).Flush() == nil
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
	reading, err := s.Broker.OpenReading(ctx, topic, broker.ReadOptions{
		ReadMessagesParams: api.ReadMessagesParams(params), Stream: true, TicketTags: caller.Tags, TicketFilter: caller.Filter,
	})
	if err != nil {
		s.failOrRetryStream(w, err)
		return
	}
	defer reading.Close()

	out := openEvents(w)
	id := func() { out.set(append(reading.Cursor.Append(append(out.bytes(), "id: "...)), '\n')) }
	// An id with no data moves the reader's Last-Event-ID, past what its filter has rejected too.
	mark := func() {
		if reading.Gap {
			out.text(gapEvent)
			reading.Gap = false
		}
		id()
	}
	for mark(); out.flush() && err == nil && ctx.Err() == nil && !reading.Stopping(); {
		sent := 0
		err = reading.Next(ctx, keepAlive, func(m *mq.Message) {
			if sent++; sent > 1 {
				out.text("\n")
			}
			id()
			out.text("data: ")
			out.message(m, topic)
			out.text("\n")
		})
		if sent == 0 {
			out.text(comment)
			mark()
		}
	}
	s.streamEnded(err)
}

func (s *server) StreamGroup(w http.ResponseWriter, r *http.Request, topic, name string, params api.StreamGroupParams) {
	ctx, cancel := callerOf(w).Bound(r.Context())
	defer cancel()
	stream, err := s.Broker.OpenStream(ctx, topic, name, params)
	if err != nil {
		s.failOrRetryStream(w, err)
		return
	}
	defer stream.Close()

	for out := openEvents(w); out.flush(); {
		received, err := stream.Next(ctx, keepAlive)
		if errors.Is(err, broker.ErrReplaced) {
			out.text(replacedEvent)
			out.flush()
		}
		if err != nil {
			s.streamEnded(err)
			return
		}
		for i := range received.Deliveries {
			if i > 0 {
				out.text("\n")
			}
			out.text("data: ")
			out.delivery(&received, &received.Deliveries[i])
			out.text("\n")
		}
		if s.Metrics.Delivered(len(received.Deliveries)); len(received.Deliveries) == 0 {
			out.text(comment)
		}
	}
}
