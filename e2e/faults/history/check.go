package history

import (
	"fmt"
	"slices"
	"time"
)

// never is later than any operation.
var never = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

// sighting is one message in one operation.
type sighting struct {
	op *Op
	*Message
}

// effective reports whether the operation certainly did its work on the message.
func (s sighting) effective() bool { return s.op.Outcome == OK && !s.Stale }

// possible reports whether it may have.
func (s sighting) possible() bool { return s.op.Outcome != Failed && !s.Stale }

// story is all that happened to a message outside of groups' settling. Lists are in order of Start.
type story struct {
	label   string
	sends   []sighting // publishes or prepares
	cancels []sighting
	placed  []sighting // replies that showed it in the log
	audited bool
}

type checker struct {
	ops          []*Op // in order of Start
	audit        *Op
	stories      []*story
	byLabel      map[string]*story
	transactions map[string]*transaction
	queues       map[int][]*Message // the audit, by queue and in order of offset
	found        []Anomaly
}

// Check returns the anomalies in a history, which it does not change.
func Check(h History) []Anomaly {
	c := index(h)
	if c.audit == nil {
		return []Anomaly{{Flaw: Lost, Detail: "the log could not be read at the end"}}
	}
	c.checkTransactions()
	for _, s := range c.stories {
		c.checkPresence(s)
		c.checkTimer(s)
		c.checkIsolation(s)
	}
	c.checkPlaces()
	c.checkOrder()
	c.checkReaders()
	for _, g := range h.Groups {
		c.checkGroup(g)
	}
	return c.found
}

func index(h History) *checker {
	c := &checker{byLabel: map[string]*story{}, transactions: map[string]*transaction{}, queues: map[int][]*Message{}}
	for i := range h.Ops {
		c.ops = append(c.ops, &h.Ops[i])
	}
	slices.SortStableFunc(c.ops, func(a, b *Op) int { return a.Start.Compare(b.Start) })
	for _, op := range c.ops {
		if op.Kind == Audit && op.Outcome == OK {
			c.audit = op
		}
		for i := range op.Messages {
			c.note(sighting{op, &op.Messages[i]})
		}
	}
	for _, queue := range c.queues {
		slices.SortStableFunc(queue, func(a, b *Message) int { return int(a.Place.Offset - b.Place.Offset) })
	}
	return c
}

func (c *checker) note(m sighting) {
	s := c.byLabel[m.Label]
	if s == nil {
		s = &story{label: m.Label}
		c.byLabel[m.Label], c.stories = s, append(c.stories, s)
	}
	switch m.op.Kind {
	case Publish, Prepare:
		s.sends = append(s.sends, m)
	case Cancel:
		s.cancels = append(s.cancels, m)
	case Ack, Advance, Return:
		return // their places only repeat a delivery's
	}
	if m.op.Outcome == OK && m.Place != nil {
		s.placed = append(s.placed, m)
	}
	if m.op == c.audit {
		s.audited = true
		c.queues[m.Place.Queue] = append(c.queues[m.Place.Queue], m.Message)
	}
}

func (c *checker) report(flaw Flaw, about []string, format string, args ...any) {
	c.found = append(c.found, Anomaly{Flaw: flaw, Detail: fmt.Sprintf(format, args...), About: about})
}

// about names the message, and its transaction if it has one.
func (s *story) about() []string {
	if id := s.transaction(); id != "" {
		return []string{s.label, id}
	}
	return []string{s.label}
}

func (s *story) transaction() string {
	if len(s.sends) == 0 {
		return ""
	}
	return s.sends[0].op.Transaction
}

func (s *story) due() time.Time {
	if len(s.sends) == 0 {
		return time.Time{}
	}
	return s.sends[0].Due
}

// firstStart is when the first of the operations that may have had an effect began.
func firstStart(list []sighting) time.Time {
	if i := slices.IndexFunc(list, sighting.possible); i >= 0 {
		return list[i].op.Start
	}
	return never
}

// firstEnd is when one of the operations was first known to have had its effect.
func firstEnd(list []sighting) time.Time {
	end := never
	for _, s := range list {
		if s.effective() {
			end = earlier(end, s.op.End)
		}
	}
	return end
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
