package simulation

import (
	"fmt"
	"maps"
	"slices"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

// ledger is what has become of each message, going only by what consumers were given and what they said. It belongs to
// the database's history, and a failover takes it back too.
type ledger map[entryKey]entry

type entryKey struct {
	state   string
	message *mq.Message
}

type entry struct {
	fate      fate
	leases    int
	token     int64
	consumer  string
	until     int64 // nobody else may be given it before this
	notBefore int64 // a nack has put it off until this

	beforeJoin bool // retention took it before its broadcast consumer first came
}

type fate string

const (
	unfinished fate = ""
	settled    fate = "settled"
	dead       fate = "dead-lettered"
	skipped    fate = "skipped"
	pastTTL    fate = "past its ttl"
)

func (l *ledger) clone() *ledger { return new(maps.Clone(*l)) }

// update changes the entries of some messages.
func (l *ledger) update(state string, messages []*mq.Message, change func(*entry)) {
	for _, m := range messages {
		e := (*l)[entryKey{state, m}]
		change(&e)
		(*l)[entryKey{state, m}] = e
	}
}

func (w *world) entry(state string, m *mq.Message) entry { return (*w.ledger)[entryKey{state, m}] }

// owed reports whether a state has yet to finish a message, which the log still holds.
func (w *world) owed(state string, m *mq.Message) bool {
	return m.Offset >= w.db.floors[m.Queue] && m.Matches(w.db.group.Filter) && w.entry(state, m).fate == unfinished
}

// claims is what a node will tell its clients if a store succeeds.
type claims struct {
	settles    []settle
	leases     []claimedLease
	began      instant
	deliveries int           // the leases, and the repeats
	appended   []*mq.Message // by the same commit, so no ttl of theirs has ended, whatever the node's clock says
}

type claimedLease struct {
	group.Delivery
	consumer string
	until    int64
}

func (a *actor) claims(effects *group.Effects) (c claims) {
	for _, s := range a.settles {
		if &s.machine.Effects == effects {
			c.settles = append(c.settles, s)
		}
	}
	a.settles = nil
	c.began = a.began
	for _, r := range a.open {
		c.deliveries += len(r.Deliveries)
		for _, d := range r.Deliveries {
			if !d.Repeat {
				c.leases = append(c.leases, claimedLease{d, r.client.name, a.leaseEnd(d)})
			}
		}
	}
	slices.SortFunc(c.leases, func(a, b claimedLease) int { return int(a.Token - b.Token) })
	return c
}

// leaseEnd returns when a new lease ends. In an offset mode it ends no later than that of its queue's first message.
func (a *actor) leaseEnd(d group.Delivery) int64 {
	q := &a.snapshot.State.Queues[d.Queue]
	own, _ := q.At(d.Offset)
	if !a.db.group.ByOffset() {
		return own.Until
	}
	first, _ := q.At(q.Committed())
	return min(own.Until, first.Until)
}

// checkCommit checks a store that has just succeeded, and enters it in the ledger.
func (w *world) checkCommit(write write, c claims, before *group.State) {
	state := write.consumer
	after := w.storedState(state)
	w.counts["commits"]++
	w.lastCommit = c
	if write.from == 0 {
		for queue, floor := range w.db.floors {
			w.ledger.update(state, w.db.log[queue][:floor], func(e *entry) { e.beforeJoin = true })
		}
	}
	if w.db.group.ByOffset() {
		w.endHolds(state)
	}
	for _, s := range c.settles {
		w.enterSettle(state, s)
	}
	w.enterDeadLetters(state, write.effects.DeadLetters)
	w.enterPastTTL(state, c, before, after)
	for _, l := range c.leases {
		inTime := !l.PastTTL(c.began.clock.UnixMilli()) || slices.Contains(c.appended, l.Message)
		w.must(l.Redriven || inTime, "%s is delivered past its ttl", place{l.Message})
		w.enterLease(state, l)
	}
	w.checkRate(state, c)
	w.checkPushes(c, after)
	w.checkMaxInFlight(state, c, before, after)
}

// endHolds lets a whole queue go once any of its leases may have ended, as the offset modes do.
func (w *world) endHolds(state string) {
	for queue, messages := range w.db.log {
		lapsed := func(m *mq.Message) bool {
			e := w.entry(state, m)
			return e.until != 0 && e.until <= w.latest.UnixMilli()
		}
		if messages = messages[w.db.floors[queue]:]; slices.ContainsFunc(messages, lapsed) {
			w.ledger.update(state, messages, func(e *entry) { e.until = 0 })
		}
	}
}

func (w *world) enterSettle(state string, s settle) {
	w.must(!s.stored, "a request's %s is stored twice", s.action.verb)
	s.stored = true
	w.tell("%s: %s of %d, %v", s.client.name, s.action.verb, len(s.took), s.passed)
	for _, p := range s.passed {
		for _, m := range w.db.log[p.queue][p.from:p.to] {
			if w.entry(state, m).fate == unfinished && m.Matches(w.db.group.Filter) {
				if !s.client.seen[m] && m.Offset < w.db.floors[m.Queue] && m.PastTTL(w.latest.UnixMilli()) {
					continue // enterPastTTL cannot tell whether its ttl or retention took it
				}
				w.must(s.client.seen[m], "%s committed past %s, which it never got", s.client.name, place{m})
				w.ledger.update(state, []*mq.Message{m}, func(e *entry) { *e = entry{fate: settled} })
			}
		}
	}
	for _, d := range s.took {
		free := s.action.verb == push && w.enterPush(s)
		if d.Redriven {
			continue
		}
		e := w.entry(state, d.Message)
		w.must(e.token == d.Token && e.fate == unfinished, "a stale receipt for %s was taken by %s: %+v", place{d.Message}, s.action.verb, e)
		affected := []*mq.Message{d.Message}
		if w.db.group.ByOffset() {
			affected = w.db.log[d.Queue][d.Offset:]
		}
		switch s.action.verb {
		case ack:
			e = entry{fate: settled}
		case push:
			e = entry{leases: e.leases}
			if free {
				e.leases--
			} else if s.action.pushed.Succeeded() {
				e = entry{fate: settled}
			}
		case extend: // by a clock that is behind, it can shorten a lease
			if w.db.group.ByOffset() {
				affected = w.db.log[d.Queue]
			}
			w.ledger.update(state, affected, func(e *entry) { e.until = min(e.until, s.machine.Now()+lease.Milliseconds()) })
			continue
		default:
			w.ledger.update(state, affected, func(e *entry) { e.until = 0 })
			e = entry{leases: e.leases}
			if s.action.verb != giveUp {
				e.notBefore = s.machine.Now() + s.action.delay.Milliseconds()
			}
		}
		(*w.ledger)[entryKey{state, d.Message}] = e
	}
}

func (w *world) enterDeadLetters(state string, letters []group.DeadLetter) {
	for _, d := range letters {
		w.counts["dead letters"]++
		if d.Again {
			continue
		}
		m := w.db.log[d.Queue][d.Offset]
		e := w.entry(state, m)
		w.tell("%s is dead after %d attempts: %s", place{m}, d.Attempts, d.Error)
		w.must(e.fate == unfinished, "%s is dead-lettered, though it was %s", place{m}, e.fate)
		w.must(d.Attempts <= e.leases, "%s was charged %d attempts for %d leases", place{m}, d.Attempts, e.leases)
		(*w.ledger)[entryKey{state, m}] = entry{fate: dead}
	}
}

func (w *world) enterLease(state string, l claimedLease) {
	m := l.Message
	w.counts["deliveries"]++
	w.leased[l.Token] = true
	w.tell("%s: leased %s, attempt %d, redriven %v", l.consumer, place{m}, l.Attempt, l.Redriven)
	log := w.db.log[m.Queue]
	w.must(m.Offset < int64(len(log)) && log[m.Offset] == m, "%s is delivered as a message that the log does not hold there", place{m})
	w.must(m.Matches(w.db.group.Filter), "%s is delivered, though the filter rejects it", place{m})
	w.must(!w.db.group.Paused, "%s is delivered while the group is paused", place{m})
	if l.Redriven {
		w.counts["redriven deliveries"]++
		letters := slices.Collect(maps.Values(w.db.states[state].letters))
		w.must(slices.Contains(letters, letter{m, true}), "%s comes as redriven, but is not", place{m})
		return
	}
	now := w.latest.UnixMilli()
	e := w.entry(state, m)
	w.must(e.fate == unfinished, "%s is delivered, though it was %s", place{m}, e.fate)
	w.must(e.until <= now, "%s is given to %s while %s has it", place{m}, l.consumer, e.consumer)
	w.must(e.notBefore <= now, "%s is delivered before its retry is due", place{m})
	w.must(l.Attempt <= e.leases+1, "%s is on attempt %d after %d leases", place{m}, l.Attempt, e.leases)
	w.checkOrder(state, l)
	(*w.ledger)[entryKey{state, m}] = entry{leases: e.leases + 1, token: l.Token, consumer: l.consumer, until: l.until}
}

// checkOrder checks that a delivery overtakes nothing that its mode keeps in order, and that a queue has one holder.
func (w *world) checkOrder(state string, l claimedLease) {
	g := w.db.group
	for _, other := range w.db.log[l.Queue][w.db.floors[l.Queue]:] {
		if g.Mode == mq.ModeShared || other == l.Message || !w.owed(state, other) {
			continue
		}
		e := w.entry(state, other)
		if !g.ByOffset() {
			sameKey := l.OrderHash() != 0 && other.OrderHash() == l.OrderHash()
			w.must(!sameKey || other.Offset > l.Offset, "%s overtakes %s, which has its key", place{l.Message}, place{other})
			continue
		}
		mine := e.consumer == l.consumer
		w.must(mine || other.Offset > l.Offset, "%s overtakes %s", place{l.Message}, place{other})
		w.must(mine || e.until <= w.latest.UnixMilli(), "queue %d is held by both %s and %s", l.Queue, l.consumer, e.consumer)
	}
}

// checkAnswer checks what a node is about to tell a client.
func (w *world) checkAnswer(r *request) {
	w.counts["requests"]++
	if r.Err != nil {
		w.must(len(r.Deliveries) == 0, "a request that failed has deliveries")
		w.must(!r.stored || r.Err != errUnavailable, "a request is told that nothing was written, but its settle was") //nolint:errorlint // It is this very one.
		return
	}
	if r.action != nil {
		w.checkSettled(r)
	}
	if r.Receive != nil {
		w.checkReceived(r)
	}
}

func (w *world) checkSettled(r *request) {
	s := r.last
	w.must(s.machine != nil, "a request is answered, but its %s was never applied", r.action.verb)
	w.must(r.stored || len(s.took)+len(s.passed) == 0, "a %s is acknowledged, but was not stored", r.action.verb)
	if r.action.verb != ack || r.upsets != w.upsets || len(s.took) == len(r.action.deliveries) {
		return
	}
	// A receipt that is stale stays so. If the stored state takes it even now, the node went by an old one.
	m, _ := w.db.machine(w.db.group.StateOf(r.client.name), w.latest)
	for _, d := range r.action.deliveries {
		if !slices.Contains(s.took, d) {
			w.must(len(m.Ack([]mq.Receipt{receiptOf(m.Group, d)})) == 1, "the receipt for %s is called stale, but is good", place{d.Message})
		}
	}
}

func (w *world) checkReceived(r *request) {
	var bytes int
	tokens := map[int64]bool{}
	for _, d := range r.Deliveries {
		w.must(w.leased[d.Token], "%s is delivered under a lease that was never stored", place{d.Message})
		w.must(!tokens[d.Token], "%s is twice in one reply", place{d.Message})
		tokens[d.Token] = true
		bytes += d.Size()
	}
	n := len(r.Deliveries)
	w.must(n <= r.Receive.Max, "a reply has %d messages for a max of %d", n, r.Receive.Max)
	w.must(n <= 1 || bytes <= r.Receive.MaxBytes, "a reply has %d bytes for a limit of %d", bytes, r.Receive.MaxBytes)

	// A receive that does not wait gets what was ready when it came, unless something else has happened since.
	if r.gone || r.upsets != w.upsets {
		return
	}
	commits := w.counts["commits"] - r.commits
	w.must(n > 0 || commits > 0 || r.wouldGet == 0, "a receive got nothing, though %d messages were ready", r.wouldGet)
	onlyItsOwn := commits == 1 && n > 0 && len(w.lastCommit.leases) == n && len(w.lastCommit.settles) == 0
	if c := w.config; onlyItsOwn && c.Mode == mq.ModeShared && !c.Filter && !c.TTL && c.KeepUnconsumed && r.Receive.MaxBytes == plenty {
		w.must(n >= r.wouldGet, "a receive got %d messages, though %d were ready", n, r.wouldGet)
	}
}

// unfinished returns what some state has yet to finish, or "" if all is done.
func (w *world) unfinished() string {
	for _, c := range w.clients {
		state := w.db.group.StateOf(c.name)
		for _, messages := range w.db.log {
			for _, m := range messages {
				if w.owed(state, m) {
					return fmt.Sprint(state, " ", place{m})
				}
			}
		}
		if m, _ := w.db.machine(state, w.clock(0)); m.Lag() > 0 || m.Absent {
			return state + " lag"
		}
	}
	return ""
}

// checkAccounts checks a drained group: its counts match its rows, and it has lost nothing without saying so.
func (w *world) checkAccounts() {
	for _, state := range w.db.consumers() {
		row := w.db.states[state]
		m, _ := w.db.machine(state, w.clock(0))
		w.must(m.Dead == int64(len(row.letters)), "%d dead letters are counted, and %d stored", m.Dead, len(row.letters))
		w.must(len(row.retries) == 0, "retries are left behind: %+v", row.retries)
		var lost, lostWithTTL int64
		for _, message := range slices.Concat(w.db.log...) {
			if e := w.entry(state, message); message.Matches(w.db.group.Filter) && e.fate == unfinished && !e.beforeJoin {
				lost++
				if message.PastTTL(w.latest.UnixMilli()) {
					lostWithTTL++
				}
			}
		}
		w.counts["messages expired"] += int(lost)
		lost -= min(lostWithTTL, m.TTLExpired) // a node may count those before it hears of the new floor
		w.must(lost <= m.Expired, "retention took %d unfinished messages, and %d are counted as expired", lost, m.Expired)
	}
}
