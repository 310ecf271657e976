package group

import (
	"encoding/binary"
	"errors"
)

// format is the first byte of a stored state. A release that changes the layout takes a new one and still reads this.
const format = 1

var errCorrupt = errors.New("group state is corrupt, or from a newer release")

// Encode returns the state as it is stored: varints, with each span given by how it differs from the one before.
func (s *State) Encode() []byte {
	c := codec{buf: append(make([]byte, 0, 512), format), writing: true}
	c.state(s)
	return c.buf
}

// Decode reads what Encode wrote.
func Decode(data []byte) (*State, error) {
	if len(data) == 0 || data[0] != format {
		return nil, errCorrupt
	}
	s, c := new(State), codec{buf: data[1:]}
	if c.state(s); c.failed || len(c.buf) > 0 {
		return nil, errCorrupt
	}
	return s, nil
}

// codec walks a state in either direction, so that the two cannot disagree about the layout.
type codec struct {
	buf             []byte
	writing, failed bool
}

func (c *codec) state(s *State) {
	c.numbers(&s.Clock, &s.RetryDue, &s.Dead, &s.Redriving, &s.Expired, &s.Finished, &s.SeenUntil)
	s.Turn, s.Absent = int(c.number(int64(s.Turn))), c.flag(s.Absent)
	walkMap(c, &s.Members, func(name *string, m *Member) {
		c.text(name)
		c.numbers(&m.Until, &m.Stream)
	})
	walkSlice(c, &s.Queues, c.queue)
}

func (c *codec) queue(q *Queue) {
	c.numbers(&q.Next, &q.Parked, &q.Epoch, &q.Delivered, &q.OneAtATimeUntil, &q.Era, &q.PriorEpoch, &q.PriorDelivered)
	c.text(&q.Holder)
	previous := new(Span)
	span := func(s *Span) {
		c.span(s, previous)
		previous = s
	}
	walkSlice(c, &q.Spans, span)
	walkSlice(c, &q.Redriven, span)
	walkMap(c, &q.Waiting, func(key *uint64, w *Wait) {
		c.hash(key)
		w.From = q.Next - c.number(q.Next-w.From)
		c.numbers(&w.Count)
	})
	if !c.writing {
		q.busy = make(map[uint64]struct{})
		for _, s := range q.Spans {
			if s.Key != 0 {
				q.busy[s.Key] = struct{}{}
			}
		}
	}
}

func (c *codec) span(s, previous *Span) {
	const keyed, redriven, newSpanState = 1, 2, 4
	var flags int64
	for bit, set := range [...]bool{s.Key != 0, s.Letter != 0, s.SpanState != previous.SpanState} {
		if set {
			flags |= 1 << bit
		}
	}
	flags = c.number(flags)
	s.From = previous.To + c.number(s.From-previous.To)
	s.To = s.From + c.number(s.To-s.From)
	s.Token = previous.Token + c.number(s.Token-previous.Token)
	if flags&keyed != 0 {
		c.hash(&s.Key)
	}
	if flags&redriven != 0 {
		c.numbers(&s.Letter)
	}
	if flags&newSpanState == 0 {
		s.SpanState = previous.SpanState
		return
	}
	s.Phase, s.Failures = Phase(c.number(int64(s.Phase))), int(c.number(int64(s.Failures)))
	s.Until = previous.Until + c.number(s.Until-previous.Until)
	c.numbers(&s.Lease, &s.Stream)
	c.text(&s.Consumer)
	c.text(&s.Error)
}

// number writes n and returns it, or ignores n and returns what it reads.
func (c *codec) number(n int64) int64 {
	if c.writing {
		c.buf = binary.AppendVarint(c.buf, n)
		return n
	}
	n, size := binary.Varint(c.buf)
	if size <= 0 {
		c.failed = true
		return 0
	}
	c.buf = c.buf[size:]
	return n
}

func (c *codec) numbers(numbers ...*int64) {
	for _, n := range numbers {
		*n = c.number(*n)
	}
}

func (c *codec) flag(set bool) bool {
	if set {
		return c.number(1) != 0
	}
	return c.number(0) != 0
}

// count is a number of things that each take at least a byte.
func (c *codec) count(n int) int {
	n = int(c.number(int64(n)))
	if !c.writing && (n < 0 || n > len(c.buf)) {
		c.failed = true
		return 0
	}
	return n
}

func (c *codec) hash(h *uint64) {
	switch {
	case c.writing:
		c.buf = binary.LittleEndian.AppendUint64(c.buf, *h)
	case len(c.buf) < 8:
		c.failed = true
	default:
		*h, c.buf = binary.LittleEndian.Uint64(c.buf), c.buf[8:]
	}
}

func (c *codec) text(s *string) {
	if n := c.count(len(*s)); c.writing {
		c.buf = append(c.buf, *s...)
	} else {
		*s, c.buf = string(c.buf[:n]), c.buf[n:]
	}
}

func walkSlice[T any](c *codec, items *[]T, walk func(*T)) {
	if n := c.count(len(*items)); !c.writing {
		*items = make([]T, n)
	}
	for i := range *items {
		walk(&(*items)[i])
	}
}

func walkMap[K comparable, V any](c *codec, items *map[K]V, walk func(*K, *V)) {
	n := c.count(len(*items))
	var key K
	var value V
	if c.writing {
		for key, value = range *items {
			walk(&key, &value)
		}
		return
	}
	*items = make(map[K]V, n)
	for range n {
		walk(&key, &value)
		(*items)[key] = value
	}
}
