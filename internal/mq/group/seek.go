package group

import "math"

// Seek moves a queue to an offset and forgets all that was unfinished in it, redriven messages apart. The caller
// deletes the queue's parked messages. If retention has passed the offset since the caller chose it, what it took
// counts as expired.
func (m *Machine) Seek(queue int, offset int64) {
	q := &m.Queues[queue]
	floor := m.Bounds.Floors[queue]
	m.Expired += max(floor-offset, 0)
	m.clearLog(queue)
	m.endStalls()
	q.Cursor = Cursor{Next: max(offset, floor), Holder: q.Holder, Epoch: m.next()}
}

// clearLog forgets a queue's spans and waits.
func (m *Machine) clearLog(queue int) {
	q := &m.Queues[queue]
	for _, s := range q.cutBelow(math.MaxInt64) {
		m.dropError(queue, &s)
	}
	for key := range q.Waiting {
		q.setWait(key, Wait{})
	}
}

// SeekCounts says what a seek does to messages.
type SeekCounts struct {
	Redelivered int64 // finished, and will come again
	Skipped     int64 // unfinished, and will never come
}

// Add adds another seek's counts.
func (c *SeekCounts) Add(other SeekCounts) {
	c.Redelivered += other.Redelivered
	c.Skipped += other.Skipped
}

// Subtract takes away a part of the counts.
func (c *SeekCounts) Subtract(part SeekCounts) {
	c.Redelivered -= part.Redelivered
	c.Skipped -= part.Skipped
}

// Split counts unfinished messages by where they are in relation to a seek.
type Split struct {
	Lost   int64 // below the floor
	Before int64 // from the floor up to the seek's offset
}

// SeekAndCount is Seek, and says what it does before filters. The caller splits the queue's parked messages. It is
// not ok, and has changed nothing, if the log cut it short.
func (m *Machine) SeekAndCount(queue int, offset int64, parked Split) (counts SeekCounts, ok bool) {
	q := &m.Queues[queue]
	target := max(offset, m.Bounds.Floors[queue])
	waiting, ok := m.splitWaiting(queue, target)
	if !ok {
		return counts, false
	}
	lost := parked.Lost + waiting.Lost
	before := parked.Before + waiting.Before
	for s := range q.Spans(0) {
		before += max(min(s.To, target)-s.From, 0)
	}
	after := q.Parked + q.waiting + q.spans.total() - lost - before
	counts.Skipped = before + max(target-q.Next, 0)
	counts.Redelivered = max(q.Next-target-after, 0)
	m.Expired += lost // their turn to be counted will now never come
	m.Seek(queue, offset)
	return counts, true
}

// splitWaiting splits the messages that wait behind their keys. The state says only how many each key has, so it
// reads the log where that is not enough.
func (m *Machine) splitWaiting(queue int, target int64) (split Split, ok bool) {
	q := &m.Queues[queue]
	from := q.Next
	var mayHaveLost bool // then only finding all that are left tells how many
	for _, w := range q.Waiting {
		from = min(from, w.From)
		mayHaveLost = mayHaveLost || w.Cut
	}
	to := q.Next
	if !mayHaveLost {
		if target >= q.Next {
			return Split{Before: q.waiting}, true
		}
		to = target
	}
	var found int64
	for from < to {
		run := m.Log.Read(queue, from)
		if len(run) == 0 {
			return split, false
		}
		run = run[:min(int64(len(run)), to-from)]
		for _, message := range run {
			w, waiting := q.Waiting[message.OrderHash()]
			if !waiting || message.Offset < w.From {
				continue
			}
			found++
			if message.Offset < target {
				split.Before++
			}
		}
		from += int64(len(run))
	}
	if mayHaveLost {
		split.Lost = q.waiting - found
	}
	return split, true
}
