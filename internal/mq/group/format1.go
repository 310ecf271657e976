package group

import "github.com/halfpast/halfpast/internal/mq"

// format1 is the first byte of a state that the first release stored: one value, errors and all. It is only read.
const format1 = 1

// inlineError is the error that a span of format 1 carried.
type inlineError struct {
	queue    int
	from, to int64
	text     string
}

// readFormat1 fills an empty state, and reports whether the data was well formed.
func (s *State) readFormat1(data []byte) bool {
	c := &codec{buf: data}
	c.numbers(&s.Clock, &s.RetryDue, &s.Dead, &s.Redriving, &s.Expired, &s.Finished, &s.SeenUntil)
	integer(c, &s.Turn)
	c.flag(&s.Absent)
	var body change
	walkSlice(c, &body.members, func(e *entry[string, Member]) {
		c.text(&e.key)
		c.numbers(&e.value.Until, &e.value.Stream)
	})
	queues := c.count(0)
	if queues > mq.MaxQueues {
		return false
	}
	s.Queues = make([]Queue, queues)
	for queue := range s.Queues {
		body.add(s.readFormat1Queue(c, queue))
	}
	return c.done() && s.apply(body)
}

func (s *State) readFormat1Queue(c *codec, queue int) queueChange {
	q := &s.Queues[queue]
	c.numbers(&q.Next, &q.Parked, &q.Epoch, &q.Delivered, &q.OneAtATimeUntil, &q.Era, &q.PriorEpoch, &q.PriorDelivered)
	c.text(&q.Holder)
	whole := queueChange{queue: queue}
	var span Span
	var cause string
	for range 2 { // the spans of the log, and then the redriven ones
		for range c.count(0) {
			readFormat1Span(c, &span, &cause)
			whole.spans = append(whole.spans, span)
			if span.HasError {
				s.inlineErrors = append(s.inlineErrors, inlineError{queue, span.From, span.To, cause})
			}
		}
	}
	walkSlice(c, &whole.waits, func(e *entry[uint64, Wait]) {
		c.hash(&e.key)
		e.value.From = q.Next - c.number(0)
		c.numbers(&e.value.Count)
	})
	return whole
}

// readFormat1Span turns a span and its error into the next, which is given by how it differs.
func readFormat1Span(c *codec, s *Span, cause *string) {
	var keyed, redriven, newState bool
	c.flags(&keyed, &redriven, &newState)
	c.near(&s.From, s.To)
	c.near(&s.To, s.From)
	c.near(&s.Token, s.Token)
	s.Key = 0
	if keyed {
		c.hash(&s.Key)
	}
	s.Letter = 0
	if redriven {
		c.numbers(&s.Letter)
	}
	if !newState {
		return
	}
	integer(c, &s.Phase)
	integer(c, &s.Failures)
	c.near(&s.Until, s.Until)
	c.numbers(&s.Lease, &s.Stream)
	c.text(&s.Consumer)
	c.text(cause)
	s.HasError = *cause != ""
}
