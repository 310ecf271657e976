package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/halfpast/halfpast/internal/mq"
)

const (
	stormLasts = 6 * time.Second
	// stormFades is how long after the storm its late calls and hints may still be felt.
	stormFades = 3 * time.Second
	// slowPoll is how often a node polls while it gets hints.
	slowPoll = time.Second
	// drainWithin bounds how long consumers that settle all that they get may take to catch up.
	drainWithin = 2 * time.Minute
	// A waiter for which there is something at this many looks in a row has been overlooked.
	lookEvery = 60 * time.Millisecond
	maxLooks  = 4
	// slowMark in the second byte of a message's id makes it slow to handle.
	slowMark = 1
)

// place prints where a message is.
type place struct{ *mq.Message }

func (p place) String() string { return fmt.Sprintf("%d/%d", p.Queue, p.Offset) }

// run is the whole story: a storm, a recovery, some healthy traffic, and rest.
func (w *world) run() {
	w.stormy = true
	for _, c := range w.clients {
		w.after(w.upTo(time.Second), c.start)
	}
	w.duringStorm(120*time.Millisecond, func() { w.publish(1+w.random.IntN(pick(w, 1, 4, 12)), 0) })
	w.duringStorm(700*time.Millisecond, w.operate)
	w.duringStorm(600*time.Millisecond, w.retain)
	if w.config.Flow {
		w.changeFlow()
		w.duringStorm(3*time.Second, w.changeFlow)
	}
	if w.config.Push {
		w.changeMood()
		w.duringStorm(3*time.Second, w.changeMood)
		w.duringStorm(lookEvery, w.checkNextPush)
	}
	w.duringStorm(400*time.Millisecond, w.strike)
	w.duringStorm(400*time.Millisecond, func() { w.standby = &history{w.db.clone(), w.ledger.clone()} })
	w.pass(stormLasts)

	w.heal()
	w.drain()
	w.pass(2 * time.Second) // so that the streams have worked off what the storm sent them twice
	w.checkPromptness()
	w.checkWithoutHints()
	w.checkCatchingUp()
	w.checkRest()
	w.checkAccounts()
}

func (w *world) duringStorm(most time.Duration, do func()) {
	w.after(w.upTo(most), func() {
		if w.stormy {
			do()
			w.duringStorm(most, do)
		}
	})
}

func (w *world) publish(count int, mark byte) {
	messages := make([]*mq.Message, count)
	for i := range messages {
		w.published++
		messages[i] = &mq.Message{
			ID: uuid.UUID{byte(w.published), mark},
			Meta: fmt.Appendf(nil, `{%s"tag":%q,"order_key":%q}`, w.someTTL(), pick(w, "wanted", "wanted", "other"),
				pick(w, "", "a", "b", "c", "d", "e")),
			Body: make([]byte, pick(w, 10, 10, 10, 2500)),
		}
	}
	w.counts["messages"] += count
	pick(w, w.nodes...).publish(w.random.IntN(w.config.Queues), messages)
}

// strike injects one of the faults that belong to no call.
func (w *world) strike() {
	n := pick(w, w.nodes...)
	switch {
	case w.fault("crash", 0.2):
		n.crash()
	case w.fault("step of a node's clock", 0.15):
		n.skew = w.upTo(lease) - lease/2
		w.flow.skewed = true
		w.followClocks()
	case w.fault("step of the database's clock", 0.15):
		w.stepClock(w.upTo(4*lease) - 2*lease)
		w.followClocks()
	case w.fault("failover that loses nothing", 0.15):
		w.failOver(history{w.db, w.ledger})
	case w.standby != nil && w.fault("failover that loses commits", 0.3):
		w.failOver(history{w.standby.db.clone(), w.standby.ledger.clone()})
	case len(w.nodes) > 1 && w.fault("node that thinks itself alone", 0.3):
		n.unseen = true
		w.after(w.upTo(time.Second), func() { n.unseen = false })
	default:
		if c := pick(w, w.clients...); c.streams && w.fault("broken stream", 1) {
			c.dropStream()
		}
	}
}

func (w *world) followClocks() {
	w.upsets++
	for _, n := range w.nodes {
		for _, a := range n.actors {
			a.followClock()
		}
	}
}

// failOver makes a history the database's, in a new era. No node is told.
func (w *world) failOver(to history) {
	w.upsets++
	to.db.era = w.db.era + 1 + w.random.Int64N(1<<40)
	to.db.locks = map[string]bool{}
	if to.db != w.db {
		clear(w.flow.batches) // the state has forgotten some of them
	}
	w.db = to.db
	w.ledger = to.ledger
}

func (w *world) retain() {
	w.upsets++
	queue := w.random.IntN(w.config.Queues)
	floor := w.random.Int64N(int64(len(w.db.log[queue])) + 1)
	if w.config.KeepUnconsumed {
		floor = min(floor, w.db.unfinishedFrom(queue))
	}
	w.db.floors[queue] = max(w.db.floors[queue], floor)
	w.tell("retention moves queue %d to %d", queue, w.db.floors[queue])
}

// operate makes one of an operator's changes.
func (w *world) operate() {
	if w.db.group.Paused || w.chance(0.1) {
		w.setPaused(!w.db.group.Paused)
		return
	}
	if len(w.db.states) == 0 {
		return
	}
	state := pick(w, w.db.consumers()...)
	switch w.random.IntN(3) {
	case 0:
		w.change(state, "seeks", func() error { return w.seek(state, 100) })
	case 1:
		w.change(state, "redrives", func() error { return w.db.Redrive(state) })
	default:
		if !w.config.Push || w.chance(0.2) { // it ends the probing, which must have time to begin
			w.retryNow(state)
		}
	}
}

func (w *world) setPaused(paused bool) {
	w.upsets++
	_ = w.db.SetPaused(paused)
	n := pick(w, w.nodes...)
	n.hearOfGroup()
	n.tellPeers((*node).hearOfGroup)
}

// change runs an operator's change once the state is not locked, and then has the nodes look at the group again.
func (w *world) change(state, name string, do func() error) {
	if w.db.locks[state] {
		w.after(w.hop(), func() { w.change(state, name, do) })
		return
	}
	if w.db.states[state] == nil {
		return // a failover has lost it
	}
	w.upsets++
	w.counts[name]++
	w.tell("operator %s %q", name, state)
	before, _ := w.db.machine(state, w.clock(0))
	w.enterDeadLetters(state, before.DeadLetters) // of leases that have just ended; the change stores them
	err := do()
	w.must(err == nil, "the operator's change failed: %v", err)
	if w.fault("operator's node that dies half way", 0.05) {
		w.lostTouch = true
		return
	}
	w.setPaused(w.db.group.Paused)
}

// seek moves one queue to some offset near its head.
func (w *world) seek(state string, near int64) error {
	queue := w.random.IntN(w.config.Queues)
	log := w.db.log[queue]
	to := max(int64(len(log))-w.random.Int64N(near), w.db.floors[queue])
	w.ledger.update(state, log[:to], func(e *entry) { *e = entry{fate: cmp.Or(e.fate, skipped)} })
	w.ledger.update(state, log[to:], func(e *entry) { *e = entry{} })
	return w.db.Seek(state, queue, to)
}

func (w *world) retryNow(state string) {
	w.change(state, "retries now", func() error {
		w.ledger.update(state, slices.Concat(w.db.log...), func(e *entry) { e.notBefore = 0 })
		return w.db.RetryNow(state)
	})
}

// heal ends the faults, and waits until the last of them can no longer be felt.
func (w *world) heal() {
	w.stormy = false
	w.tell("the storm is over")
	for _, n := range w.nodes {
		n.skew = 0
	}
	w.followClocks()
	if w.db.group.Paused {
		w.setPaused(false)
	}
	if g := w.db.group; g.Rate != 0 {
		w.setFlow(g.MaxInFlight, calmRate)
	}
	w.pass(stormFades)
	if w.lostTouch {
		w.pass(time.Minute)
	}
}

// drain lets time pass until every message is finished, and sees to it that no waiter is overlooked meanwhile.
func (w *world) drain() {
	deadline := w.time + drainWithin
	for looks := 1; ; looks++ {
		w.pass(lookEvery)
		left := w.unfinished()
		if left == "" {
			return
		}
		w.must(w.time < deadline, "the consumers never catch up: %s is left", left)
		w.lookAtWaiters()
		w.checkNextPush()
		if w.db.group.Paused { // by a 410 that was stored after the storm
			w.setPaused(false)
		}
		if w.config.Block && looks%20 == 0 {
			for _, state := range w.db.consumers() {
				w.retryNow(state)
			}
		}
	}
}

func (w *world) lookAtWaiters() {
	if slices.ContainsFunc(w.lostAlarms, func(due time.Duration) bool { return due <= w.time && w.time < due+slowPoll }) {
		return // the poll has yet to cover for it
	}
	for _, n := range w.nodes {
		for _, a := range n.actors {
			for _, r := range a.open {
				unsettled := r.action != nil && r.last.machine == nil
				if !unsettled && r.Receive != nil && w.db.wouldGet(*r.Receive, n.now()) == 0 {
					r.overlooked = 0
					continue
				}
				r.overlooked++
				w.must(r.overlooked < maxLooks, "a request of %s on node %d waits, though it could be settled or served", r.client.name, n.number)
			}
		}
	}
}

// checkPromptness publishes in short bursts, so that messages come during steps and no later one covers for them.
func (w *world) checkPromptness() {
	w.tell("healthy traffic begins")
	for range 8 {
		for range 1 + w.random.IntN(3) {
			w.publish(1, 0)
			w.pass(w.upTo(3 * time.Millisecond))
		}
		w.drain()
	}
}

// checkWithoutHints gives idle consumers work that their nodes hear nothing of. The poll must find it.
func (w *world) checkWithoutHints() {
	for _, change := range []func(){
		func() { w.publish(3, 0) },
		func() {
			state := pick(w, w.db.consumers()...)
			w.change(state, "seeks", func() error { return w.seek(state, 5) })
		},
	} {
		w.deaf = true
		change()
		w.pass(lookEvery)
		w.deaf = false
		w.pass(time.Second)
		w.drain()
	}
}

// checkCatchingUp gives healthy consumers a backlog of slow messages, and has a stream stall over one of them. That
// one may be dead-lettered, or blocked, and no other.
func (w *world) checkCatchingUp() {
	before := w.counts["dead letters"]
	pick(w, w.clients...).stall = true
	w.publish(40, slowMark)
	w.pass(lookEvery)
	w.drain()
	died := w.counts["dead letters"] - before
	w.must(died <= 1, "one slow message made %d dead letters", died)
}

// checkRest checks that a group with nothing to do writes nothing, and leaves no request without an answer.
func (w *world) checkRest() {
	w.pass(3 * time.Second)
	commits := w.counts["commits"]
	w.pass(2 * time.Second)
	w.must(w.counts["commits"] == commits, "an idle group made %d commits", w.counts["commits"]-commits)
	for range maxLooks {
		w.pass(lookEvery)
		w.lookAtWaiters()
	}
}
