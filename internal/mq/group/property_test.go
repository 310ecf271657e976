package group_test

import (
	"cmp"
	"flag"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

// TestMain makes the runs repeatable. To search further, pass -rapid.seed=0 and more -rapid.checks.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1230", "rapid.steps": "120", "rapid.checks": "100", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

func TestEveryModeKeepsItsPromises(t *testing.T) {
	t.Parallel()
	for _, mode := range []mq.Mode{mq.ModeCluster, mq.ModeBroadcast, mq.ModeShared, mq.ModeOrdered} {
		t.Run(string(mode), rapid.MakeCheck(func(t *rapid.T) {
			d := newDriver(t, mode)
			actions := map[string]func(){
				"publish": d.publishSome, "receive": d.receiveSome, "receive again": d.receiveSome, "receive more": d.receiveSome,
				"ack": d.ack, "nack": d.nack, "nack again": d.nack, "release": d.release, "extend": d.extend, "wait": d.wait,
				"restart": d.restart, "operate": d.operate,
			}
			if d.group.ByOffset() {
				actions["commit"] = d.commit
			}
			steps := map[string]func(*rapid.T){}
			for name, action := range actions {
				steps[name] = func(*rapid.T) { action() }
			}
			t.Repeat(steps)
			d.drain()
		}))
	}
}

// sent is a past delivery, which a consumer may act on at any later time.
type sent struct {
	group.Delivery
	consumer string
}

// driver does random things to a machine and to the model.
type driver struct {
	model
	r         *rapid.T
	consumers []string
	streams   map[string]int64
	history   []sent
}

func pick[T any](d *driver, label string, values ...T) T {
	return rapid.SampledFrom(values).Draw(d.r, label)
}

func newDriver(t *rapid.T, mode mq.Mode) *driver {
	queues := rapid.IntRange(1, 3).Draw(t, "queues")
	d := &driver{r: t, consumers: []string{"a", "b", "c"}, streams: map[string]int64{}}
	d.model = model{world: newWorld(t, mode, queues), holds: make([]hold, queues), used: map[int64]bool{}}
	d.group.MaxAttempts = pick(d, "max attempts", 3, 2, 1, 0)
	d.group.Block = mode != mq.ModeShared && pick(d, "block", false, true)
	d.group.Topic.Priority = mode == mq.ModeShared && pick(d, "priority", false, true)
	if mode == mq.ModeBroadcast {
		d.consumers = d.consumers[:1] // each has a state of its own
	}
	return d
}

// do runs one step of the machine, and then the model's account of it.
func (d *driver) do(step func(*group.Machine), account func()) {
	d.buried, d.stale = nil, nil
	d.expire()
	m := d.step(func(m *group.Machine) {
		d.stalls = maps.Clone(m.Stalls)
		step(m)
	})
	account()
	var got []burial
	for _, b := range m.DeadLetters {
		got = append(got, burial{b.Queue, b.Offset, b.Attempts})
	}
	order := func(a, b burial) int {
		return cmp.Or(cmp.Compare(a.queue, b.queue), cmp.Compare(a.offset, b.offset), cmp.Compare(a.attempts, b.attempts))
	}
	slices.SortFunc(got, order)
	slices.SortFunc(d.buried, order)
	d.must(slices.Equal(got, d.buried), "buried %v, want %v", got, d.buried)
	d.compare(m)
}

func (d *driver) tick() { d.do(func(*group.Machine) {}, func() {}) }

func (d *driver) queue() int { return rapid.IntRange(0, len(d.holds)-1).Draw(d.r, "queue") }

func (d *driver) publishSome() {
	queue := d.queue()
	for range pick(d, "count", 3, 1, 6) {
		d.items = append(d.items, &item{Message: d.publish(queue, pick(d, "tag", "x", "y"), pick(d, "key", "k", "l", "", "m"))})
	}
}

func (d *driver) wait() {
	d.now += pick[int64](d, "ms", 101, 51, 1, 50, 100, 400)
	if pick(d, "step", true, false) {
		d.tick()
	}
}

func (d *driver) receiveSome() {
	r := group.Request{
		Consumer: pick(d, "consumer", d.consumers...), Max: pick(d, "max", 4, 1, 2, 50),
		MaxBytes: pick(d, "bytes", noLimit, noLimit, noLimit, 1300), Lease: pick(d, "lease", lease, lease, 3*lease),
	}
	if via := pick(d, "via", "poll", "poll", "stream", "stream", "new stream"); via != "poll" {
		if via == "new stream" || d.streams[r.Consumer] == 0 {
			d.do(func(m *group.Machine) { d.streams[r.Consumer] = d.open(m, r.Consumer) }, func() {})
		}
		r.Stream = d.streams[r.Consumer]
	}
	d.run = pick(d, "run", noLimit, 1, 2)
	d.receiveChecked(r, pick(d, "reads", noLimit, noLimit, noLimit, 0, 1, 3))
}

func (d *driver) open(m *group.Machine, consumer string) int64 {
	if d.group.ByOffset() {
		return m.OpenStream(consumer)
	}
	return d.now + int64(len(d.history)) + int64(consumer[0])<<48
}

func (d *driver) receiveChecked(r group.Request, reads int) (out []group.Delivery) {
	share := len(d.holds)
	d.do(func(m *group.Machine) {
		m.Attend(r.Consumer, time.UnixMilli(d.now).Add(lease), true)
		if d.group.Mode == mq.ModeCluster {
			share = (share + len(m.Members) - 1) / len(m.Members)
		}
		d.must(r.Stream == 0 || !m.Replaced(r.Consumer, r.Stream), "the newest stream is replaced")
		d.reads = reads
		out = d.receive(m, r)
	}, func() {
		room, had := r.Max, d.queuesOf(r.Consumer)
		if r.Stream != 0 {
			room -= len(d.where(func(it *item) bool { return it.leased && it.stream == r.Stream }))
		}
		d.must(len(out) <= max(room, 0) && (len(out) == 0 || !d.group.Paused), "%d deliveries, with room for %d", len(out), room)
		stall, stalled := d.stalls[r.Stream]
		if stalled && d.now >= stall.ProbeAt && room > 0 && !d.group.Paused {
			d.probe(r.Stream)
		}
		d.passFiltered()
		size, last := 0, map[int]int64{}
		for _, delivery := range out {
			d.must(delivery.Offset >= last[delivery.Queue], "queue %d is out of order", delivery.Queue)
			size, last[delivery.Queue] = size+delivery.Size(), delivery.Offset
			d.history = append(d.history, sent{delivery, r.Consumer})
		}
		// Messages join their line in the order in which they were leased, after any that are repeated.
		leasedOrder := func(a, b group.Delivery) int {
			if a.Repeat || b.Repeat {
				return 0
			}
			return cmp.Compare(a.Token, b.Token)
		}
		for _, delivery := range slices.SortedStableFunc(slices.Values(out), leasedOrder) {
			d.delivered(r, delivery)
		}
		d.must(size <= r.MaxBytes || len(out) == 1, "%d bytes in one reply", size)
		d.must(!d.group.ByOffset() || d.queuesOf(r.Consumer) <= max(had, share), "%s holds more than its share of %d", r.Consumer, share)
		if stalled {
			return
		}
		d.checkPriority(out)
		if len(out) < room && !d.cut && r.MaxBytes == noLimit && !d.group.Paused {
			d.checkNothingLeft(r, out, share)
		}
	})
	return out
}

func (d *driver) queuesOf(consumer string) (n int) {
	for queue := range d.holds {
		if held := d.inFlight(queue); len(held) > 0 && held[0].consumer == consumer {
			n++
		}
	}
	return n
}

func (d *driver) checkPriority(out []group.Delivery) {
	if !d.group.Topic.Priority || len(out) == 0 {
		return
	}
	for _, it := range d.where(d.ready) {
		waitsInRow := d.parkedAt(it.Queue, it.Offset, it.letter) >= 0
		d.must(it.Queue <= out[len(out)-1].Queue || waitsInRow || it.letter != 0, "a lower level overtakes %d/%d", it.Queue, it.Offset)
	}
}

// checkNothingLeft checks that a receive with room to spare got all that was ready for its consumer.
func (d *driver) checkNothingLeft(r group.Request, out []group.Delivery, share int) {
	for _, it := range d.items {
		switch {
		case !d.group.ByOffset():
			d.must(!d.ready(it), "%d/%d is ready, and was not delivered", it.Queue, it.Offset)
		case it.leased && it.consumer == r.Consumer && r.Stream == 0:
			d.must(slices.ContainsFunc(out, func(o group.Delivery) bool { return o.Token == it.token }), "%+v did not come again", it)
		case len(d.inFlight(it.Queue)) == 0 && d.queuesOf(r.Consumer) < share && d.parkedAt(it.Queue, it.Offset, it.letter) < 0:
			d.must(!d.ready(it), "queue %d has messages and no holder", it.Queue)
		}
	}
}

// past picks deliveries, mostly recent ones.
func (d *driver) past() (picked []sent) {
	if len(d.history) == 0 {
		return nil
	}
	for _, age := range rapid.SliceOfNDistinct(rapid.IntRange(0, min(len(d.history)-1, 15)), 1, 3, rapid.ID).Draw(d.r, "ages") {
		s := d.history[len(d.history)-1-age]
		if !slices.ContainsFunc(picked, func(p sent) bool { return p.Token == s.Token }) {
			picked = append(picked, s)
		}
	}
	return picked
}

// settle sends receipts, and checks that exactly the stale ones are refused.
func (d *driver) settle(receipts []mq.Receipt, call func(*group.Machine, []mq.Receipt) []mq.Receipt, account func(named []*item, before []item)) {
	var got []mq.Receipt
	d.do(func(m *group.Machine) { got = call(m, receipts) }, func() {
		named, before, stale := d.resolve(receipts)
		d.must(slices.Equal(got, stale), "stale %v, want %v", got, stale)
		d.stale = stale
		account(named, before)
	})
}

func (d *driver) pastReceipts() (receipts []mq.Receipt) {
	for _, s := range d.past() {
		receipts = append(receipts, d.receipts(s.Delivery)...)
	}
	if len(receipts) > 0 && rapid.IntRange(0, 9).Draw(d.r, "foreign") == 5 {
		receipts[0].GroupID++
	}
	return receipts
}

func (d *driver) ack() { d.ackThese(d.pastReceipts()) }

func (d *driver) ackThese(receipts []mq.Receipt) {
	d.settle(receipts, (*group.Machine).Ack, func(named []*item, before []item) {
		for _, it := range named {
			d.finish(it)
		}
		d.renew(before)
	})
}

func (d *driver) nack() {
	f := group.Failure{Error: "no", Dead: pick(d, "dead", false, false, false, true), Delay: pick(d, "delay", nil, new(time.Duration(0)), new(lease))}
	d.settle(d.pastReceipts(), func(m *group.Machine, r []mq.Receipt) []mq.Receipt { return m.Nack(r, f) }, func(named []*item, before []item) {
		for _, it := range named {
			it.lapsed = false // one delivery costs one attempt
		}
		for _, it := range named {
			it.void()
			it.failures++
			it.excuses, it.spared = 0, 0
			d.recall(it)
			switch delay := *cmp.Or(f.Delay, &d.group.Backoff[min(it.failures, len(d.group.Backoff))-1]); {
			case f.Dead:
				d.deadLetter(it)
			case d.spent(it.failures):
				d.exhaust(it)
			case delay > 0:
				it.due = d.now + delay.Milliseconds() + 1
			}
		}
		d.renew(before)
	})
}

func (d *driver) release() {
	d.settle(d.pastReceipts(), (*group.Machine).Release, func(named []*item, _ []item) {
		for _, it := range named {
			it.void()
			d.recall(it)
		}
	})
}

func (d *driver) extend() {
	by := pick(d, "lease", 0, 2*lease)
	restore := func(it *item) {
		it.leased, it.lapsed = true, false
		if by == 0 {
			it.until = max(it.until, d.now+lease.Milliseconds()+1)
		} else {
			it.until, it.batch = d.now+by.Milliseconds()+1, 0
		}
	}
	d.settle(d.pastReceipts(), func(m *group.Machine, r []mq.Receipt) []mq.Receipt { return m.Extend(r, by) }, func(named []*item, _ []item) {
		own := func(it *item) bool { return it.token != 0 && it.consumer == d.holds[it.Queue].holder }
		for _, it := range named {
			if !d.group.ByOffset() || it.letter != 0 && (it.leased || own(it) && len(d.inFlight(it.Queue)) == 0) {
				restore(it)
			}
		}
		for _, it := range named {
			held := len(d.inFlight(it.Queue)) > 0
			for _, other := range d.inLog(it.Queue) {
				if !d.inHold(it) || !own(it) || !other.leased && (held || !own(other) || other.Offset >= d.holds[it.Queue].delivered) {
					break
				}
				restore(other)
			}
		}
	})
}

func (d *driver) commit() {
	past := d.past()
	if len(past) == 0 {
		return
	}
	s := past[0]
	consumer := pick(d, "consumer", s.consumer, s.consumer, s.consumer, d.consumers[0])
	entry := api.Offset{Queue: s.Queue, NextOffset: s.Offset + pick[int64](d, "past", 1, 1, 1, 3), Epoch: pick(d, "epoch", &s.Epoch, &s.Epoch, nil)}
	var got []int
	d.do(func(m *group.Machine) { got = m.Commit(consumer, []api.Offset{entry}) }, func() {
		h, stale := d.holds[s.Queue], false
		settled := d.where(func(it *item) bool {
			return it.letter != 0 && it.token == s.Token && entry.Epoch != nil && it.consumer == consumer && entry.NextOffset == it.Offset+1
		})
		if len(settled) == 0 && entry.NextOffset > d.committed(s.Queue) {
			current := entry.Epoch == nil || *entry.Epoch == h.epoch || *entry.Epoch == h.priorEpoch && entry.NextOffset <= h.priorDelivered
			stale = h.holder != consumer || !current || entry.NextOffset > h.delivered
			settled = slices.DeleteFunc(d.inLog(s.Queue), func(it *item) bool { return stale || it.Offset >= entry.NextOffset })
		}
		d.must(stale == (len(got) == 1), "commit %+v by %s in %+v: stale %v", entry, consumer, h, got)
		var before []item
		for _, it := range settled {
			d.must(it.token != 0, "a commit passes %+v, which is not delivered", it)
			before = append(before, *it)
			if stall, stalled := d.stalls[it.stream]; stalled && it.place == group.Reached {
				before[len(before)-1].token = stall.First
			}
			d.finish(it)
		}
		d.renew(before)
	})
}

// drain checks that one consumer can finish everything, whatever came before.
func (d *driver) drain() {
	d.group.Paused, d.run = false, noLimit
	for round := 0; ; round++ {
		d.now += 10 * lease.Milliseconds()
		d.retryNow()
		out := d.receiveChecked(group.Request{Consumer: "a", Max: 50, MaxBytes: noLimit, Lease: lease}, noLimit)
		d.ackThese(d.receipts(out...))
		if len(d.items) == 0 && len(d.parked) == 0 {
			break
		}
		d.must(round < 1000, "%d messages are never finished", len(d.items))
	}
	d.receiveChecked(group.Request{Consumer: "a", Max: 50, MaxBytes: noLimit, Lease: lease}, noLimit)
	d.restart()
	d.do(func(m *group.Machine) { d.must(m.Lag() == 0 && m.RetryDue == 0, "lag %d at the end", m.Lag()) }, func() {})
}

func (d *driver) deadLetters() (numbers []int64) {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d.letters)), func(n int64) bool { return d.letters[n].redriven })
}
