package history

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// never is later than any operation.
var never = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

// clockSlack is by how much a lease or a retention may seem short. A node follows the database's
// clock over its link, so it runs ahead of the others by as much as that link is slow.
const clockSlack = 250 * time.Millisecond

// mayFallBetween reports whether the operation can have taken effect after one time and before another.
func (op *Op) mayFallBetween(from, to time.Time) bool {
	return op.Outcome != Failed && !op.Start.After(to) && (op.Outcome == Unknown || !op.End.Before(from))
}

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
	Topic
	ops          []*Op // in order of Start
	audit        *Op
	stories      []*story
	byLabel      map[string]*story
	schedules    map[string]*Op
	transactions map[string]*transaction
	queues       map[int][]*Message // what is known of the log up to the audit, by queue and in order of offset
	found        []Anomaly
}

// topicChecks are run on each history, in this order.
var topicChecks = []func(*checker){
	(*checker).checkTransactions,
	eachStory((*checker).checkPresence),
	eachStory((*checker).checkTimer),
	eachStory((*checker).checkPendingTimer),
	eachStory((*checker).checkIsolation),
	eachStory((*checker).checkSQLIsolation),
	(*checker).checkPlaces,
	(*checker).checkOrder,
	(*checker).checkSQLOrder,
	(*checker).checkChains,
	(*checker).checkSchedules,
	(*checker).checkReaders,
	(*checker).checkDeletions,
	(*checker).checkGroups,
	(*checker).checkPushes,
}

func eachStory(check func(*checker, *story)) func(*checker) {
	return func(c *checker) {
		for _, s := range c.stories {
			check(c, s)
		}
	}
}

// Check returns the anomalies in a history, which it does not change.
func Check(h History) []Anomaly {
	c := index(h)
	if c.audit == nil {
		return []Anomaly{{Flaw: Lost, Detail: "the log could not be read at the end"}}
	}
	c.recallDeleted()
	for _, queue := range c.queues {
		slices.SortStableFunc(queue, func(a, b *Message) int { return cmp.Compare(a.Place.Offset, b.Place.Offset) })
	}
	for _, check := range topicChecks {
		check(c)
	}
	return c.found
}

func index(h History) *checker {
	c := &checker{
		Topic: h.Topic, byLabel: map[string]*story{}, schedules: map[string]*Op{},
		transactions: map[string]*transaction{}, queues: map[int][]*Message{},
	}
	for i := range h.Ops {
		c.ops = append(c.ops, &h.Ops[i])
	}
	// The bursts of a stream share their Start.
	slices.SortStableFunc(c.ops, func(a, b *Op) int { return cmp.Or(a.Start.Compare(b.Start), a.End.Compare(b.End)) })
	for _, op := range c.ops {
		if op.Kind == Audit && op.Outcome == OK {
			c.audit = op
		}
		if op.Kind == Schedule {
			c.schedules[op.Messages[0].Label] = op
		}
	}
	for _, op := range c.ops {
		for i := range op.Messages {
			c.note(sighting{op, &op.Messages[i]})
		}
	}
	return c
}

func (c *checker) note(m sighting) {
	switch m.op.Kind {
	case Schedule, Pause, Resume, Run:
		return // its runs are the messages
	case Ack, Advance, Return, DeadLetter, Redrive:
		return // their places only repeat an earlier reply's
	}
	s := c.byLabel[m.Label]
	if s == nil {
		s = &story{label: m.Label, sends: c.scheduledBy(m.Message)}
		c.byLabel[m.Label] = s
		c.stories = append(c.stories, s)
	}
	switch m.op.Kind {
	case Publish, PublishSQL, Prepare:
		s.sends = append(s.sends, m)
	case Cancel:
		s.cancels = append(s.cancels, m)
	}
	if m.op.Outcome == OK && m.Place != nil {
		s.placed = append(s.placed, m)
	}
	if m.op == c.audit {
		s.audited = true
		c.queues[m.Place.Queue] = append(c.queues[m.Place.Queue], m.Message)
	}
}

// log returns the known messages, queue by queue.
func (c *checker) log() (messages []*Message) {
	for _, queue := range slices.Sorted(maps.Keys(c.queues)) {
		messages = append(messages, c.queues[queue]...)
	}
	return messages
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

// sentBy reports whether the message was sent by an operation of the given kind.
func (s *story) sentBy(kind Kind) bool { return len(s.sends) > 0 && s.sends[0].op.Kind == kind }

// anyBetween reports whether one of the operations can have had its effect after one time and before another.
func anyBetween(list []sighting, from, to time.Time) bool {
	return slices.ContainsFunc(list, func(s sighting) bool { return s.possible() && s.op.mayFallBetween(from, to) })
}

// count is how many of the sightings pass a test.
func count(list []sighting, test func(sighting) bool) (n int) {
	for _, s := range list {
		if test(s) {
			n++
		}
	}
	return n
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
