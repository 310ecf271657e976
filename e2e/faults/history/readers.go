package history

import (
	"maps"
	"slices"
)

// reader is how far one client has come through the log, by pages, by streams or by both.
type reader struct {
	next   map[int]int64 // by queue
	gaps   int           // how many it has been told of
	gapsAt map[int]int   // by queue: how many that was at its last message
}

// warned reports whether the reader has been told of a gap since its last message of a queue.
func (r *reader) warned(queue int) bool { return r.gaps > r.gapsAt[queue] }

// checkReaders checks that each reader with a cursor got every message once and in order, or was told of the gap.
func (c *checker) checkReaders() {
	readers := map[string]*reader{}
	for _, op := range c.ops {
		if op.Kind != Read || op.Outcome != OK {
			continue
		}
		if readers[op.Client] == nil {
			readers[op.Client] = &reader{next: map[int]int64{}, gapsAt: map[int]int{}}
		}
		c.checkRead(readers[op.Client], op)
	}
	for _, name := range slices.Sorted(maps.Keys(readers)) {
		r := readers[name]
		for _, queue := range slices.Sorted(maps.Keys(c.queues)) {
			last := c.queues[queue][len(c.queues[queue])-1]
			excused := r.warned(queue) && c.deletedInTheEnd(last)
			if r.next[queue] <= last.Place.Offset && !excused {
				c.report(Lost, []string{last.Label}, "%s never got as far as %v", name, *last.Place)
			}
		}
	}
}

func (c *checker) checkRead(r *reader, op *Op) {
	if op.Gap && c.Retention == 0 {
		c.report(FalseGap, nil, "%v", op)
	} else if op.Gap {
		r.gaps++
	}
	for _, m := range op.Messages {
		want := Place{m.Place.Queue, r.next[m.Place.Queue]}
		switch {
		case m.Place.Offset < want.Offset:
			c.report(Duplicated, []string{m.Label}, "%s went back from %v to %v", op.Client, want, *m.Place)
		case m.Place.Offset == want.Offset:
		case !r.warned(want.Queue):
			c.report(Gap, []string{m.Label}, "%s skipped from %v to %v", op.Client, want, *m.Place)
		default:
			c.checkMissed(op, want, m.Place.Offset)
		}
		r.next[want.Queue] = m.Place.Offset + 1
		r.gapsAt[want.Queue] = r.gaps
	}
}

// checkMissed checks that a gap took a reader past nothing but what retention can have deleted.
func (c *checker) checkMissed(op *Op, from Place, to int64) {
	for _, m := range c.queues[from.Queue] {
		if m.Place.Offset >= from.Offset && m.Place.Offset < to && op.End.Before(c.oldAt(m)) {
			c.report(DeletedEarly, []string{m.Label}, "a gap took %s past it before its retention was over", op.Client)
		}
	}
}
