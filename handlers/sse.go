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
	retryLine = "retry: 1000\n"
)

// events is a response of server-sent events.
type events struct {
	w       http.ResponseWriter
	control *http.ResponseController
}

func openEvents(w http.ResponseWriter) events {
	header := w.Header()
	header.Set("Content-Type", "text/event-stream")
	header.Set("Cache-Control", "no-store")
	header.Set("X-Accel-Buffering", "no") // or nginx holds the events back
	header["X-Content-Type-Options"] = noSniff
	w.WriteHeader(http.StatusOK)
	return events{w, http.NewResponseController(w)}
}

// send writes whole events, or a comment if there are none, and reports whether the reader took them.
func (e events) send(frames []byte) bool {
	if len(frames) == 0 {
		frames = []byte(": keep-alive\n\n")
	}
	_ = e.control.SetWriteDeadline(time.Now().Add(writeTimeout))
	_, err := e.w.Write(frames)
	return err == nil && e.control.Flush() == nil
}

// failOrRetryStream is fail, except that a stream is asked to come back when the trouble will pass: a browser gives
// up for good on any status but 200.
func (s *server) failOrRetryStream(w http.ResponseWriter, err error) {
	if id := exchangeOf(w).operation.ID; mq.Transient(err) && (id == "streamMessages" || id == "streamGroup") {
		openEvents(w).send([]byte(retryLine + "\n"))
		return
	}
	s.fail(w, err)
}

// streamEnded logs what no reply can tell any more.
func (s *server) streamEnded(err error) {
	if err != nil && mq.CodeOf(err) == api.ProblemCodeInternal && !cutShort(err) {
		s.Log.Error("a stream failed", "status", http.StatusInternalServerError, "error", err)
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

	var frames []byte
	// An id with no data moves the reader's Last-Event-ID, past what its filter has rejected too.
	mark := func() {
		if reading.Gap {
			frames = append(frames, "event: gap\ndata: {\"detail\":\"messages were missed: the cursor was behind retention, or from a log that is gone\"}\n"...)
			reading.Gap = false
		}
		frames = append(reading.Cursor.Append(append(frames, "id: "...)), "\n\n"...)
	}
	frames = append(frames, retryLine...)
	mark()
	for out := openEvents(w); out.send(frames) && err == nil && ctx.Err() == nil && !reading.Stopping(); {
		frames = nil // an idle stream keeps no buffer
		err = reading.Next(ctx, keepAlive, func(m *mq.Message) {
			frames = append(reading.Cursor.Append(append(frames, "id: "...)), "\ndata: "...)
			frames = append(appendMessage(frames, m, topic), "\n\n"...)
		})
		if frames == nil {
			frames = append(frames, ": keep-alive\n"...)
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

	out := openEvents(w)
	for alive := out.send([]byte(retryLine + "\n")); alive; {
		received, err := stream.Next(ctx, keepAlive)
		if errors.Is(err, broker.ErrReplaced) {
			out.send(append(appendJSON([]byte("event: replaced\ndata: "), map[string]string{"detail": err.Error()}), "\n\n"...))
		}
		if err != nil {
			s.streamEnded(err)
			return
		}
		buf := getBuffer()
		for i := range received.Deliveries {
			*buf = append(appendDelivery(append(*buf, "data: "...), &received, &received.Deliveries[i]), "\n\n"...)
		}
		s.Metrics.Delivered(len(received.Deliveries))
		alive = out.send(*buf)
		putBuffer(buf)
	}
}
