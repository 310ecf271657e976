package group_test

import (
	"cmp"
	"slices"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

// item is an unfinished message. The model keeps one for each, where the machine keeps cursors and spans.
type item struct {
	*mq.Message
	letter int64 // if it is redriven

	seen, leased, lapsed, blocked bool
	failures                      int
	token, until, lease, due      int64
	stream, batch                 int64
	place                         group.Place
	excuses, spared               int
	consumer                      string
}

// hold is a queue in an offset mode. An epoch of 0 has been renewed, and not yet seen.
type hold struct {
	holder                 string
	epoch, delivered, solo int64

	era, priorEpoch, priorDelivered int64
}

type burial struct {
	queue    int
	offset   int64
	attempts int
}

// model is the rules of the API, message by message.
type model struct {
	*world
	items             []*item // those of the log are in order within each queue
	holds             []hold
	used              map[int64]bool // tokens and epochs
	buried            []burial       // in this step
	finished, expired int64
	// Retention took a parked or waiting message, which the machine counts when its turn comes.
	lossy bool
	// The streams that were stalled when this step began. When that is so is left to the tests of lines.
	stalls map[int64]group.Stall
	stale  []mq.Receipt // in this step
}

func (m *model) where(keep func(*item) bool) (items []*item) {
	for _, it := range m.items {
		if keep(it) {
			items = append(items, it)
		}
	}
	return items
}

func (m *model) inLog(queue int) []*item {
	return m.where(func(it *item) bool { return it.Queue == queue && it.letter == 0 })
}

func (m *model) inFlight(queue int) []*item {
	return m.where(func(it *item) bool { return it.Queue == queue && it.leased })
}

func (m *model) drop(it *item) {
	m.items = slices.DeleteFunc(m.items, func(other *item) bool { return other == it })
}

func (m *model) finish(it *item) {
	m.drop(it)
	m.finished++
}

func (m *model) deadLetter(it *item) {
	m.finish(it)
	m.buried = append(m.buried, burial{it.Queue, it.Offset, it.failures})
}

func (m *model) keyed(it *item) bool {
	return m.group.Mode == mq.ModeOrdered && it.letter == 0 && it.Fields().OrderKey != ""
}

func (m *model) inHold(it *item) bool { return m.group.ByOffset() && it.letter == 0 }

func (m *model) spent(failures int) bool {
	return m.group.MaxAttempts > 0 && failures >= m.group.MaxAttempts
}

func (it *item) void() {
	if it.lapsed {
		it.failures++
	}
	it.token, it.leased, it.lapsed = 0, false, false
	it.stream, it.batch, it.place = 0, 0, group.Reached
}

// recall makes a message and the later ones of its queue count as not delivered.
func (m *model) recall(from *item) {
	if !m.inHold(from) {
		return
	}
	for _, it := range m.inLog(from.Queue) {
		if it.Offset > from.Offset {
			it.void()
		}
	}
	h := &m.holds[from.Queue]
	h.epoch, h.priorEpoch, h.delivered = 0, 0, min(h.delivered, from.Offset)
}

func (m *model) exhaust(it *item) {
	it.excuses, it.spared = 0, 0
	it.blocked = m.group.Block && (m.inHold(it) || m.keyed(it))
	if it.blocked {
		m.recall(it)
	} else {
		m.deadLetter(it)
	}
}

// expire ends the leases that have run out. A hold has one lease, which its first message pays for.
func (m *model) expire() {
	for _, it := range m.where(func(it *item) bool { return it.leased && it.until <= m.now }) {
		if m.inHold(it) {
			held := m.inFlight(it.Queue)
			if len(held) == 0 || held[0] != it {
				continue
			}
			for _, other := range held {
				other.leased = false
				m.holds[it.Queue].solo = max(m.holds[it.Queue].solo, other.Offset+1)
			}
		}
		it.leased, it.lapsed = false, true
		if it.place == group.Behind {
			it.excuses = min(it.excuses+1, 8)
		}
		switch {
		case !m.spent(it.failures + 1):
		case it.excuses > 0 && it.spared < 8:
			it.excuses--
			it.lapsed = false
			it.spared++
		default:
			it.void()
			m.exhaust(it)
		}
	}
}

func (it *item) line() int64 { return cmp.Or(it.stream, -it.batch) }

// renew applies what settling does to the leases of other messages.
func (m *model) renew(settled []item) {
	for _, r := range m.stale {
		for stream, stall := range m.stalls {
			if r.Token == stall.Last && r.GroupID == m.group.ID {
				settled = append(settled, item{Message: &mq.Message{}, stream: stream, token: r.Token})
			}
		}
	}
	tokens := map[int64][]int64{}
	for _, s := range settled {
		tokens[s.line()] = append(tokens[s.line()], s.token)
	}
	delete(tokens, 0)
	for _, s := range settled {
		if own := tokens[s.line()]; own != nil {
			m.advance(s.line(), slices.Min(own), slices.Max(own))
			delete(tokens, s.line())
		}
	}
	for _, s := range settled {
		for _, it := range m.inFlight(s.Queue) {
			if s.leased && m.group.ByOffset() {
				m.renewLease(it)
			}
		}
	}
}

func (m *model) renewLease(it *item) {
	it.leased, it.lapsed = true, false
	if it.until > m.now+it.lease {
		return
	}
	it.until = m.now + it.lease + 1
	for !m.group.ByOffset() && it.until%(it.lease/8) != 0 {
		it.until++
	}
}

// advance applies what settling does to the rest of a line.
func (m *model) advance(line, first, last int64) {
	for _, it := range m.where(func(it *item) bool { return it.line() == line }) {
		if it.token > first && (it.leased || it.stream != 0 && !m.group.ByOffset()) {
			m.renewLease(it)
		}
		if it.token < last {
			it.place = group.Passed
		} else if it.batch != 0 {
			it.place = group.Behind
		}
	}
	stall, stalled := m.stalls[line]
	if last >= stall.Last {
		m.reachFirst(m.where(func(it *item) bool { return it.line() == line && it.token > last }))
	}
	if !stalled || !m.group.ByOffset() {
		return
	}
	for queue, h := range m.holds {
		redrivenOut := slices.ContainsFunc(m.inFlight(queue), func(it *item) bool { return it.letter != 0 })
		for _, it := range m.inLog(queue) {
			if it.leased {
				continue
			}
			if redrivenOut || it.stream != line || it.token < first || it.consumer != h.holder || it.Offset >= h.delivered {
				break
			}
			m.renewLease(it)
		}
	}
}

// reachFirst notes that a consumer has come to the first of some messages.
func (m *model) reachFirst(items []*item) {
	if len(items) == 0 {
		return
	}
	first := slices.MinFunc(items, func(a, b *item) int { return cmp.Compare(a.token, b.token) })
	if first.place == group.Behind {
		first.place = group.Reached
	}
}

// probe applies what a receive does to a stalled stream whose probe is due.
func (m *model) probe(stream int64) {
	at := func(place group.Place) []*item {
		return m.where(func(it *item) bool { return it.stream == stream && it.place == place })
	}
	if len(at(group.Reached)) == 0 {
		m.reachFirst(at(group.Behind))
	}
}

// resolve splits receipts into the messages that they name and the stale ones.
func (m *model) resolve(receipts []mq.Receipt) (named []*item, before []item, stale []mq.Receipt) {
	for _, r := range receipts {
		found := m.where(func(it *item) bool { return it.token == r.Token && it.Queue == r.Queue && it.Offset == r.Offset })
		if len(found) == 0 || r.GroupID != m.group.ID {
			stale = append(stale, r)
		} else {
			named, before = append(named, found[0]), append(before, *found[0])
		}
	}
	return named, before, stale
}

func (m *model) committed(queue int) int64 {
	for _, it := range m.inLog(queue) {
		if m.parkedAt(queue, it.Offset, 0) < 0 {
			return it.Offset
		}
	}
	return m.bounds.Heads[queue]
}

// ready reports whether nothing keeps a message from being leased, but for who holds its queue.
func (m *model) ready(it *item) bool {
	if it.leased || it.blocked || it.due > m.now {
		return false
	}
	for _, earlier := range m.inLog(it.Queue) {
		sameKey := m.keyed(it) && earlier.Fields().OrderKey == it.Fields().OrderKey
		if earlier.Offset < it.Offset && (sameKey || m.inHold(it) && !earlier.leased) {
			return false
		}
	}
	return true
}

// holdsOn reports whether the machine has a message of the log down as unfinished.
func (m *model) holdsOn(it *item) bool {
	q := &m.state.Queues[it.Queue]
	_, inSpan := q.At(it.Offset)
	wait, waiting := q.Waiting[it.OrderHash()]
	return inSpan || it.Offset >= q.Next || waiting && it.Offset >= wait.From || m.parkedAt(it.Queue, it.Offset, 0) >= 0
}

// passFiltered finishes what the machine passed over, which is allowed only if the filter rejects it.
func (m *model) passFiltered() {
	for _, it := range m.where(func(it *item) bool { return it.letter == 0 && !it.seen && !m.holdsOn(it) }) {
		m.must(!it.Matches(m.group.Filter), "%d/%d is lost", it.Queue, it.Offset)
		m.finish(it)
	}
}

// delivered checks one delivery and takes note of it.
func (m *model) delivered(r group.Request, d group.Delivery) {
	var number int64
	for s := range m.state.Queues[d.Queue].Redriven(0) {
		if s.Token == d.Token {
			number = s.Letter
		}
	}
	found := m.where(func(it *item) bool { return it.Message == d.Message && it.letter == number })
	m.must(len(found) == 1 && d.Redriven == (number != 0), "%d/%d is delivered, but is finished", d.Queue, d.Offset)
	it, h := found[0], &m.holds[d.Queue]
	place := m.placeOf(r, it, d)
	if d.Repeat {
		m.must(m.group.ByOffset() && it.leased && it.consumer == r.Consumer && it.token == d.Token, "%+v is repeated", it)
		m.must(r.Stream == 0 || r.Stream != it.stream, "%+v is sent twice on a stream", it)
		if r.Stream != 0 {
			it.stream, it.place = r.Stream, place
		}
	} else {
		m.must(m.ready(it), "%d/%d is delivered out of turn: %+v", d.Queue, d.Offset, it)
		m.must(it.seen || it.letter != 0 || it.Matches(m.group.Filter), "%+v passes the filter", it)
		m.must(!m.used[d.Token], "token %d is used twice", d.Token)
		if m.group.ByOffset() {
			m.joinHold(r.Consumer, it)
		}
		it.void()
		m.used[d.Token], it.seen, it.leased, it.token, it.consumer, it.stream = true, true, true, d.Token, r.Consumer, r.Stream
		it.batch, it.place = d.Batch, place
		it.lease, it.until = r.Lease.Milliseconds(), m.now+r.Lease.Milliseconds()+1
	}
	m.must(d.Attempt == it.failures+1, "attempt %d of %+v", d.Attempt, it)
	if m.inHold(it) {
		m.must(d.Epoch == h.epoch || h.epoch == 0 && !m.used[d.Epoch], "epoch %d in %+v", d.Epoch, h)
		m.must(d.Epoch != 0, "a delivery has no epoch")
		h.epoch, m.used[d.Epoch] = d.Epoch, true
	}
}

// placeOf returns the place in its line of a message that is being delivered.
func (m *model) placeOf(r group.Request, it *item, d group.Delivery) group.Place {
	stall, stalled := m.stalls[r.Stream]
	if stalled && it.stream == r.Stream && it.place != group.Passed {
		m.must(m.now >= stall.ProbeAt && it.place == group.Reached, "%+v is sent again on a stalled stream", it)
		return group.Reached
	}
	queued := stalled || len(m.where(func(other *item) bool { return other.leased && other.stream == r.Stream })) > 0
	if r.Stream != 0 && queued || r.Stream == 0 && it.place == group.Behind && d.Batch != 0 && d.Batch != d.Token {
		return group.Behind
	}
	return group.Reached
}

func (m *model) joinHold(consumer string, it *item) {
	h := &m.holds[it.Queue]
	for _, other := range m.inFlight(it.Queue) {
		m.must(other.consumer == consumer, "queue %d has two holders", it.Queue)
		m.must(it.letter == 0 && other.letter == 0, "a redriven message is not alone in queue %d", it.Queue)
		m.must(other.Offset >= h.solo, "queue %d delivers several at a time after an expired lease", it.Queue)
	}
	if h.holder != consumer {
		*h = hold{holder: consumer, solo: h.solo}
	} else if h.era != m.bounds.Era {
		h.epoch, h.priorEpoch, h.priorDelivered = 0, h.epoch, h.delivered
	}
	h.era = m.bounds.Era
	if it.letter == 0 {
		h.delivered = max(h.delivered, it.Offset+1)
	}
}

// compare checks a machine's counts and places against the model's.
func (m *model) compare(machine *group.Machine) {
	m.checkErrors()
	var want group.Counts
	for _, it := range m.items {
		m.must(it.letter != 0 || m.holdsOn(it), "%d/%d is lost", it.Queue, it.Offset)
		switch {
		case it.leased:
			want.InFlight++
		case it.blocked:
			want.Blocked++
		case it.letter != 0 && m.parkedAt(it.Queue, it.Offset, it.letter) >= 0: // counted only in the lag
		case it.lapsed || it.failures > 0:
			want.Retrying++
		}
	}
	got, lag := machine.Counts(), int64(len(m.items))
	m.must(got.InFlight == want.InFlight && got.Blocked == want.Blocked, "counts %+v, want %+v", got, want)
	m.must(machine.Finished == m.finished, "finished %d, want %d", machine.Finished, m.finished)
	m.must(machine.Dead+machine.Redriving == int64(len(m.letters)), "there are %d dead letters", len(m.letters))
	m.must(machine.Redriving == int64(len(m.where(func(it *item) bool { return it.letter != 0 }))), "redriving is wrong")
	m.must(m.lossy || got.Retrying == want.Retrying, "counts %+v, want %+v", got, want)
	m.must(machine.Lag() == lag || m.lossy && machine.Lag() > lag, "lag %d, want %d", machine.Lag(), lag)
	m.must(machine.Lag()+machine.Expired == lag+m.expired, "expired %d, want %d", machine.Expired, m.expired)
	for queue := range m.holds {
		q, want := &machine.Queues[queue], m.committed(queue)
		m.must(q.Committed() == want || len(q.Waiting) > 0 && q.Committed() < want, "queue %d is committed to %d, want %d", queue, q.Committed(), want)
		m.must(!m.group.ByOffset() || q.Held() == (len(m.inFlight(queue)) > 0), "queue %d is wrong about being held", queue)
	}
	wake, wakes := machine.Wake(true)
	for _, it := range m.items {
		if it.leased && it.until > m.now {
			m.must(wakes && wake.UnixMilli() <= it.until, "no wake for the lease of %+v", it)
		} else if it.due > m.now && (machine.RetryDue == 0 || machine.RetryDue > m.now) {
			m.must(wakes && wake.UnixMilli() <= it.due, "no wake for the retry of %+v", it)
		}
	}
}
