package system

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"net/http"

	"github.com/tidwall/gjson"

	"github.com/halfpast/halfpast/bench/internal/body"
	"github.com/halfpast/halfpast/bench/internal/rig"
)

// Consume polls or streams.
func (h *Topic) Consume(t *rig.Turn, consumers int, sink Sink) {
	t.Each(consumers, func(t *rig.Turn, i int) {
		node, name := h.ConsumeAt, fmt.Sprint("consumer-", i)
		if node == nil {
			node = h.Nodes[i%len(h.Nodes)]
		}
		if h.SSE {
			h.stream(t, node, name, sink)
		} else {
			h.poll(t, node, name, sink)
		}
	})
}

// poll settles each batch in the receive that asks for the next.
func (h *Topic) poll(t *rig.Turn, node *rig.Process, name string, sink Sink) {
	conn, path := Dial(t, node), h.GroupPath()+"/receive"
	request := fmt.Appendf(nil, `{"consumer":%q,"max":%d,"wait":"20s"`, name, receiveMax)
	fixed := len(request)
	reply := scanner{bodySize: h.BodySize, sink: sink}
	for {
		t.Must(reply.scan(conn.Do(http.MethodPost, path, append(request, '}'))))
		switch request = request[:fixed]; {
		case len(reply.receipts) == 0:
		case h.Offsets:
			request = append(append(request, `,"commit":`...), gjson.GetBytes(reply.envelope, "offsets").Raw...)
		default:
			request = append(appendList(append(request, `,"ack":[`...), reply.receipts), ']')
		}
	}
}

// stream acks on a second connection: in each request, whatever has arrived during the one before.
func (h *Topic) stream(t *rig.Turn, node *rig.Process, name string, sink Sink) {
	arrived := make(chan []byte, prefetch)
	t.Start(func(t *rig.Turn) { h.ack(t, node, arrived) })
	path := fmt.Sprintf("%s/stream?consumer=%s&max_in_flight=%d", h.GroupPath(), name, prefetch)
	lines := bufio.NewReaderSize(OpenStream(t, node, path), bufferSize)
	event := scanner{bodySize: h.BodySize, sink: sink}
	var receipts []byte
	for {
		line, err := lines.ReadSlice('\n')
		t.Must(err)
		if bytes.HasPrefix(line, []byte("data:")) {
			t.Must(event.scan(line))
			receipts = append(receipts, event.receipts...)
		}
		if len(receipts) > 0 && lines.Buffered() == 0 {
			select {
			case arrived <- receipts:
			case <-t.Ctx.Done():
			}
			receipts = nil
		}
	}
}

func (h *Topic) ack(t *rig.Turn, node *rig.Process, arrived <-chan []byte) {
	conn, path := Dial(t, node), h.GroupPath()+"/ack"
	var request []byte
	for {
		select {
		case <-t.Ctx.Done():
			return
		case receipts := <-arrived:
			for len(arrived) > 0 {
				receipts = append(receipts, <-arrived...)
			}
			request = append(appendList(append(request[:0], `{"receipts":[`...), receipts), "]}"...)
			t.Must(checkStale(conn.Do(http.MethodPost, path, request)))
		}
	}
}

// appendList drops the comma after the last item.
func appendList(dst, items []byte) []byte { return append(dst, items[:len(items)-1]...) }

// scanner reads every message's body and receipt from compact JSON. It steps over the bodies, whose size it knows: the
// peers' clients do not parse bodies either, as their protocols give the length.
type scanner struct {
	bodySize int
	sink     Sink

	envelope []byte // the reply, with 0 for each body
	receipts []byte // quoted, each with a comma after it
}

func (s *scanner) scan(reply []byte) error {
	s.envelope, s.receipts = s.envelope[:0], s.receipts[:0]
	unmatched := 0
	for start := body.Index(reply); start >= 0; start = body.Index(reply) {
		end := start + s.bodySize
		if end > len(reply) || string(reply[end-2:end]) != `"}` {
			return fmt.Errorf("a body came back changed: %.200s", reply[start:])
		}
		s.sink(reply[start:end])
		s.envelope, reply = append(append(s.envelope, reply[:start]...), '0'), reply[end:]
		unmatched++
	}
	s.envelope = append(s.envelope, reply...)

	for rest := s.envelope; ; unmatched-- {
		_, after, found := bytes.Cut(rest, []byte(`"receipt":"`))
		if !found {
			break
		}
		var receipt []byte
		receipt, rest, _ = bytes.Cut(after, []byte(`"`))
		s.receipts = append(append(append(s.receipts, '"'), receipt...), `",`...)
	}
	if unmatched != 0 {
		return fmt.Errorf("a reply's bodies and receipts differ in number: %.300s", s.envelope)
	}
	return checkStale(s.envelope)
}

func checkStale(reply []byte) error {
	if _, list, found := bytes.Cut(reply, []byte(`"stale":[`)); found && !bytes.HasPrefix(list, []byte("]")) {
		return errors.New("an ack or commit was stale")
	}
	return nil
}
