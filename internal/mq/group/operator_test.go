package group_test

import (
	"slices"

	"pgregory.net/rapid"

	"github.com/halfpast/halfpast/internal/filter"
	"github.com/halfpast/halfpast/internal/mq/group"
)

// operate does one of the rarer things, which an operator or upkeep does.
func (d *driver) operate() {
	actions := []func(){d.redrive, d.seek, d.retain, d.changeFilter, d.redrive, d.retryNow, d.skip, d.purge, d.pause, d.newEra}
	actions[rapid.IntRange(0, len(actions)-1).Draw(d.r, "operation")]()
}

// newEra is a restart of the database.
func (d *driver) newEra() { d.bounds.Era++ }

func (d *driver) pause() { d.group.Paused = !d.group.Paused && pick(d, "pause", false, true) }

func (d *driver) changeFilter() {
	f, err := filter.Limits{Bytes: 100, Depth: 10}.Compile(pick(d, "tags", "x", "y", "*"), "")
	d.must(err == nil, "compile: %v", err)
	d.group.Filter = f
}

// checkRefused checks how much of a seek's counts is left out for the filter.
func (d *driver) checkRefused(queue int, to int64, got group.SeekCounts) {
	var want group.SeekCounts
	unfinished := map[int64]bool{}
	for _, it := range d.inLog(queue) {
		unfinished[it.Offset] = true
		if it.Offset < to && !it.seen && !it.Matches(d.group.Filter) {
			want.Skipped++
		}
	}
	for _, message := range d.log[queue][to:] {
		if !unfinished[message.Offset] && !message.Matches(d.group.Filter) {
			want.Redelivered++
		}
	}
	d.must(got == want, "a seek of %d to %d leaves out %+v, want %+v", queue, to, got, want)
}

func (d *driver) seek() {
	queue := d.queue()
	to := rapid.Int64Range(d.bounds.Floors[queue], d.bounds.Heads[queue]).Draw(d.r, "to")
	var got, refused group.SeekCounts
	d.do(func(m *group.Machine) {
		var parked group.Split
		parkedAt := map[int64]bool{}
		for _, r := range d.parked {
			switch {
			case r.Queue != queue || r.Letter != 0:
			case r.Offset < d.bounds.Floors[queue]:
				parked.Lost++
			case r.Offset < to:
				parked.Before++
			default:
				parkedAt[r.Offset] = true
			}
		}
		refused, _ = new(group.Sieve).Refused(m, queue, to, parkedAt)
		got, _ = m.SeekAndCount(queue, to, parked)
	}, func() {
		want := group.SeekCounts{Redelivered: d.bounds.Heads[queue] - to}
		for _, it := range d.inLog(queue) {
			if it.Offset < to {
				want.Skipped++
			} else {
				want.Redelivered--
			}
		}
		d.must(got == want, "a seek of %d to %d counts %+v, want %+v", queue, to, got, want)
		d.checkRefused(queue, to, refused)
		d.parked = slices.DeleteFunc(d.parked, func(r group.Retry) bool { return r.Queue == queue && r.Letter == 0 })
		for _, it := range d.inLog(queue) {
			d.drop(it)
		}
		for _, message := range d.log[queue][to:] {
			d.items = append(d.items, &item{Message: message})
		}
		d.holds[queue] = hold{holder: d.holds[queue].holder}
	})
}

// retain moves a floor, as retention does on a topic that does not keep what is unconsumed.
func (d *driver) retain() {
	d.tick()
	d.store() // an expiry that was not stored would charge the first message that is left
	queue := d.queue()
	floor := rapid.Int64Range(d.bounds.Floors[queue], d.bounds.Heads[queue]).Draw(d.r, "floor")
	for _, it := range d.inLog(queue) {
		if it.Offset < floor {
			_, inSpan := d.state.Queues[queue].At(it.Offset)
			d.lossy = d.lossy || !inSpan && it.Offset < d.state.Queues[queue].Next
			d.drop(it)
			d.expired++
		}
	}
	d.bounds.Floors[queue] = floor
	d.tick()
}

func (d *driver) redrive() {
	d.tick()
	numbers := d.deadLetters()
	if len(numbers) == 0 {
		return
	}
	d.do(func(m *group.Machine) { m.Redrive(int64(len(numbers))) }, func() {
		for _, n := range numbers {
			l := d.letters[n]
			l.redriven = true
			d.parked = append(d.parked, group.Retry{Queue: l.Queue, Offset: l.Offset, Letter: n, Due: d.now})
			d.items = append(d.items, &item{Message: d.log[l.Queue][l.Offset], letter: n})
		}
	})
}

func (d *driver) purge() {
	if numbers := d.deadLetters(); len(numbers) > 0 {
		d.do(func(m *group.Machine) { m.Purge(1) }, func() { delete(d.letters, numbers[0]) })
	}
}

func (d *driver) retryNow() {
	d.do((*group.Machine).RetryNow, func() {
		for i := range d.parked {
			d.parked[i].Due = min(d.parked[i].Due, d.now)
		}
		for _, it := range d.items {
			it.due, it.blocked = 0, false
		}
	})
}

func (d *driver) skip() {
	for _, s := range d.past() {
		var skipped bool
		d.do(func(m *group.Machine) { skipped = m.Skip(s.Queue, s.Offset) }, func() {
			found := d.where(func(it *item) bool {
				return it.Message == s.Message && (d.inHold(it) || d.keyed(it)) && (it.blocked || it.due > d.now || it.lapsed || it.failures > 0)
			})
			d.must(skipped == (len(found) == 1), "skip of %d/%d: %v", s.Queue, s.Offset, skipped)
			if skipped {
				if found[0].lapsed { // the attempt that it owes
					found[0].failures++
				}
				if found[0].token != 0 {
					d.recall(found[0])
				}
				d.deadLetter(found[0])
			}
		})
	}
}
