package handlers

import (
	"context"
	"net"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/halfpast/halfpast/internal/broker"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

const (
	// writeTimeout is how long a reader may take over one write before it is dropped, even if nobody needs its room.
	writeTimeout = 30 * time.Second
	// hangUpAfter is how long a dropped reader's write gets to fail before its whole connection is closed.
	hangUpAfter = 500 * time.Millisecond
)

type connKey struct{}

// AllowHangUps lets the handlers close a server's stalled connections. Over HTTP/2 nothing else ends a write to a
// client that has stopped reading, because the frame that would end its stream cannot be sent either.
func AllowHangUps(server *http.Server) {
	server.HTTP2 = &http.HTTP2Config{WriteByteTimeout: writeTimeout}
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, conn)
	}
}

// outflow writes messages to a client through a small buffer, so that one large message for many readers is not
// copied whole for each of them.
type outflow struct {
	w      *exchange
	buf    *[]byte // nil while there is nothing to write, so that an idle stream holds none
	queued int     // the bytes that have left the buffer
	taken  int     // those of them that the connection took; the same until a write fails
	failed bool
	hangUp *time.Timer // set when the budget drops the reader
}

func newOutflow(w http.ResponseWriter) *outflow { return &outflow{w: exchangeOf(w)} }

func (o *outflow) bytes() []byte {
	if o.buf == nil {
		o.buf = getBuffer()
	}
	return *o.buf
}

func (o *outflow) set(buf []byte) { *o.buf = buf }

func (o *outflow) text(text string) { o.set(append(o.bytes(), text...)) }

// position returns how many bytes have been added so far.
func (o *outflow) position() int { return o.queued + len(o.bytes()) }

// write sends what is buffered, and reports whether the client has taken all so far.
func (o *outflow) write() bool {
	o.send(o.bytes())
	putBuffer(o.buf)
	o.buf = nil
	return !o.failed
}

// send writes bytes that are not in the buffer, a part at a time so that a slow reader is not taken for a stalled one.
func (o *outflow) send(data []byte) {
	o.queued += len(data)
	for part := range slices.Chunk(data, 2*mq.BodyPart) {
		o.attempt(func() error {
			n, err := o.w.Write(part)
			o.taken += n
			return err
		})
	}
}

// attempt runs a write that the client can hold up. It fails if that takes too long, or the budget drops the reader.
func (o *outflow) attempt(write func() error) {
	if o.failed {
		return
	}
	_ = http.NewResponseController(o.w).SetWriteDeadline(time.Now().Add(writeTimeout)) // The server clears it after the reply.
	o.w.reply.Write(func() { o.failed = write() != nil }, o.interrupt)
	if o.hangUp != nil {
		o.hangUp.Stop()
	}
}

// interrupt makes the write that is under way fail.
func (o *outflow) interrupt() {
	_ = http.NewResponseController(o.w).SetWriteDeadline(time.Now().Add(-time.Second))
	if conn, ok := o.w.ctx.Value(connKey{}).(net.Conn); ok {
		o.hangUp = time.AfterFunc(hangUpAfter, func() { _ = conn.Close() })
	}
}

// members adds a message's opening brace and its members.
func (o *outflow) members(m *mq.Message, topic string) {
	if len(o.bytes())+len(m.Body) > mq.BodyPart {
		o.write()
	}
	if len(m.Body) <= mq.BodyPart {
		o.set(m.AppendMembers(append(o.bytes(), '{'), topic))
		return
	}
	o.set(m.AppendHead(append(o.bytes(), '{'), topic))
	for from := 0; from < len(m.Body); from += mq.BodyPart {
		o.set(m.AppendBody(o.bytes(), from, min(from+mq.BodyPart, len(m.Body))))
		o.write()
	}
}

func (o *outflow) message(m *mq.Message, topic string) {
	o.members(m, topic)
	o.text("}")
}

func (o *outflow) delivery(r *broker.Received, d *group.Delivery) {
	o.members(d.Message, r.Group.Topic.Name)
	buf := strconv.AppendInt(append(o.bytes(), `,"attempt":`...), int64(d.Attempt), 10)
	if r.Group.ByOffset() {
		buf = strconv.AppendInt(append(buf, `,"epoch":`...), d.Epoch, 10)
	}
	if d.Redriven {
		buf = append(buf, `,"redriven":true`...)
	}
	o.set(append(r.Receipt(d).Append(append(buf, `,"receipt":"`...)), `"}`...))
}

// sendMessages answers with the n messages that add adds, and then the members that rest appends. It reports whether
// all was written. The caller's claim on the budget must hold the messages.
func sendMessages(w http.ResponseWriter, n int, add func(*outflow, int), rest func([]byte) []byte) bool {
	header := w.Header()
	header["Content-Type"] = []string{"application/json"}
	header["X-Content-Type-Options"] = noSniff
	out := newOutflow(w)
	out.text(`{"messages":[`)
	for i := range n {
		if i > 0 {
			out.text(",")
		}
		add(out, i)
	}
	out.text("]")
	out.set(rest(out.bytes()))
	out.text("}\n")
	if out.queued == 0 {
		header["Content-Length"] = []string{strconv.Itoa(len(out.bytes()))}
	}
	return out.write()
}
