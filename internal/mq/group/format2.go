package group

import "github.com/halfpast/halfpast/internal/mq"

// format2 is the first byte of a state's row. The head follows, and then the body unless that is in a journal.
//
// To store one more field of State, add it at the end of walkState. That needs no new format: an older row reads it as
// zero, and an older release keeps it as it finds it. Any other change needs a new format, and golden tests for it.
const format2 = 2

func (c *codec) walkState(s *State) {
	c.numbers(&s.Clock, &s.RetryDue, &s.Dead, &s.Redriving, &s.Expired, &s.Finished, &s.SeenUntil)
	integer(c, &s.Turn)
	c.flag(&s.Absent)
	c.numbers(&s.ClockEra)
	c.numbers(&s.Meter.Spent, &s.Meter.At, &s.Meter.BehindAt, &s.TTLExpired)
	c.walkEndpoint(&s.Endpoint)
}

// walkEndpoint takes one byte for a group that has never pushed.
func (c *codec) walkEndpoint(e *Endpoint) {
	known := e.LastError != "" || e.LastSuccess != 0
	c.flag(&known)
	if !known && !c.writing {
		*e = Endpoint{} // the head may be read over one that a step has changed and not stored
	}
	if !known {
		return
	}
	c.text(&e.LastError)
	c.numbers(&e.LastSuccess, &e.Generation, &e.ProbeGap, &e.ProbeAt, &e.ThrottledUntil, &e.HeadStartUntil)
	c.flags(&e.Gone, &e.Several, &e.Yields)
	integer(c, &e.Failures)
	c.walkPosition(&e.FirstFail)
	walkSlice(c, &e.Refusals, func(r *Refusal) {
		c.walkPosition(&r.Position)
		c.near(&r.Due, e.ThrottledUntil)
		c.flag(&r.Overtaken)
	})
}

func (c *codec) walkPosition(p *Position) {
	integer(c, &p.Queue)
	c.numbers(&p.Offset)
}

func (c *codec) walkCursor(q *Cursor) {
	c.numbers(&q.Next, &q.Parked, &q.Epoch, &q.Delivered, &q.OneAtATimeUntil, &q.Era, &q.PriorEpoch, &q.PriorDelivered)
	c.text(&q.Holder)
}

// walkHead walks the part of a state whose size is fixed, and how many entries its journal has.
func (c *codec) walkHead(s *State, entries *int) {
	integer(c, entries)
	c.record(&s.newerFields, func(fields *codec) { fields.walkState(s) })
	queues := c.count(len(s.Queues))
	if queues > mq.MaxQueues || s.Queues != nil && queues != len(s.Queues) {
		c.failed = true
		return
	}
	if s.Queues == nil {
		s.Queues = make([]Queue, queues)
	}
	for i := range s.Queues {
		c.walkCursor(&s.Queues[i].Cursor)
	}
}

func (s *State) encodeHead(entries int) []byte {
	c := codec{buf: append(make([]byte, 0, 512), format2), writing: true}
	c.walkHead(s, &entries)
	return c.buf
}

// decodeHead overwrites the state's head. It returns how many entries the journal has, and the rest of the row.
func (s *State) decodeHead(row []byte) (entries int, body []byte, ok bool) {
	if len(row) == 0 || row[0] != format2 {
		return 0, nil, false
	}
	c := codec{buf: row[1:]}
	c.walkHead(s, &entries)
	return entries, c.buf, !c.failed
}

func encodeChange(body change) []byte {
	c := codec{buf: make([]byte, 0, 256), writing: true}
	c.walkChange(&body)
	return c.buf
}

func decodeChange(data []byte) (body change, ok bool) {
	c := codec{buf: data}
	c.walkChange(&body)
	return body, c.done()
}

func (c *codec) walkChange(body *change) {
	walkSlice(c, &body.members, func(e *entry[string, Member]) {
		c.text(&e.key)
		c.numbers(&e.value.Until, &e.value.Stream)
	})
	walkSlice(c, &body.stalls, func(e *entry[int64, Stall]) {
		c.numbers(&e.key, &e.value.Unsettled, &e.value.First, &e.value.Last, &e.value.ProbeAt, &e.value.Lease)
	})
	walkSlice(c, &body.queues, c.walkQueueChange)
}

// walkQueueChange gives each item by how it differs from the one before.
func (c *codec) walkQueueChange(q *queueChange) {
	integer(c, &q.queue)
	var offset int64
	walkSlice(c, &q.deleted, func(id *spanID) {
		c.near(&id.from, offset)
		c.numbers(&id.letter)
		offset = id.from
	})
	previous := new(Span)
	walkSlice(c, &q.spans, func(s *Span) {
		c.walkSpan(s, previous)
		previous = s
	})
	walkSlice(c, &q.waits, func(e *entry[uint64, Wait]) {
		c.hash(&e.key)
		c.near(&e.value.From, offset)
		c.numbers(&e.value.Count)
		c.flag(&e.value.Cut)
		offset = e.value.From
	})
}

func (c *codec) walkSpan(s, previous *Span) {
	keyed := s.Key != 0
	redriven := s.Letter != 0
	newState := s.SpanState != previous.SpanState
	newConsumer := s.Consumer != previous.Consumer
	c.flags(&keyed, &redriven, &newState, &newConsumer, &s.HasError, &s.Repeated, &s.Outlived)
	c.near(&s.From, previous.To)
	c.near(&s.To, s.From)
	c.near(&s.Token, previous.Token)
	if keyed {
		c.hash(&s.Key)
	}
	if redriven {
		c.numbers(&s.Letter)
	}
	if !newState {
		s.SpanState = previous.SpanState
		return
	}
	integer(c, &s.Phase)
	integer(c, &s.Place)
	integer(c, &s.Excuses)
	integer(c, &s.Spared)
	integer(c, &s.Failures)
	c.near(&s.Until, previous.Until)
	c.near(&s.Lease, previous.Lease)
	c.near(&s.Stream, previous.Stream)
	c.near(&s.Batch, previous.Batch)
	if newConsumer {
		c.text(&s.Consumer)
	} else {
		s.Consumer = previous.Consumer
	}
}
