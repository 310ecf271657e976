package handlers

import (
	"net/http"
	"strconv"
	"time"

	"github.com/halfpast/halfpast/internal/broker"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

// outflow writes messages to a client through a small buffer, so that one large message for many readers is not
// copied whole for each of them.
type outflow struct {
	w       http.ResponseWriter
	buf     *[]byte // nil while there is nothing to write, so that an idle stream holds none
	started bool
	failed  bool
}

func (o *outflow) bytes() []byte {
	if o.buf == nil {
		o.buf = getBuffer()
	}
	return *o.buf
}

func (o *outflow) set(buf []byte) { *o.buf = buf }

func (o *outflow) text(text string) { o.set(append(o.bytes(), text...)) }

// write sends what is buffered, and reports whether the client has taken all so far.
func (o *outflow) write() bool {
	if buf := o.bytes(); !o.failed {
		_ = http.NewResponseController(o.w).SetWriteDeadline(time.Now().Add(writeTimeout))
		_, err := o.w.Write(buf)
		o.failed = err != nil
	}
	putBuffer(o.buf)
	o.buf, o.started = nil, true
	return !o.failed
}

// members adds a message's members, after the opening brace.
func (o *outflow) members(m *mq.Message, topic string) {
	if len(o.bytes()) > mq.BodyPart {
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

// sendMessages answers with n messages, and then the members that rest appends. It reports whether all was written.
// The messages count against the budget for as long as the client takes over them.
func (s *server) sendMessages(w http.ResponseWriter, n int, message func(int) *mq.Message, add func(*outflow, int), rest func([]byte) []byte) bool {
	var size int64
	for i := range n {
		size += int64(message(i).Size())
	}
	s.replies.used.Add(size)
	defer s.replies.give(size)

	header, out := w.Header(), &outflow{w: w}
	header["Content-Type"], header["X-Content-Type-Options"] = []string{"application/json"}, noSniff
	out.text(`{"messages":[`)
	for i := range n {
		if i > 0 {
			out.text(",")
		}
		add(out, i)
	}
	if out.set(append(rest(append(out.bytes(), ']')), "}\n"...)); !out.started {
		header["Content-Length"] = []string{strconv.Itoa(len(out.bytes()))}
	}
	return out.write()
}
