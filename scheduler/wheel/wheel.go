// Package wheel is a hierarchical timing wheel with ticks of one millisecond.
//
// Picture it with ten slots a level, so that a slot is a decimal digit. An entry
// goes on the level of the highest digit in which its tick differs from the
// present one, in the slot of that digit. At tick 120:
//
//	due at 123: level 0, slot 3
//	due at 157: level 1, slot 5
//	due at 804: level 2, slot 8
//
// Advancing to 155 jumps to 123 and fires it, then jumps to 150, where slot 5 of
// level 1 begins, and places its entries again: 157 drops to level 0, slot 7.
// Nothing touches 804 until 800. So adding is cheap, an entry moves at most once
// a level, and empty time costs nothing. The real wheel has 64 slots a level and
// adds levels as needed: seven reach past a century.
//
// The wheel is told the time, by the wall clock, and has no goroutines or locks:
// its owner calls it from one goroutine at a time. Due times are rounded up to a
// whole millisecond, so nothing fires early.
//
// The package is the server's own and is not meant for import by users.
package wheel

import (
	"container/heap"
	"math/bits"
	"time"
)

const (
	// slotsPerLevel is the width of level.occupied.
	slotsPerLevel = 64
	// horizon, about a million years in milliseconds either side of 1970, bounds
	// times so that arithmetic on ticks cannot overflow.
	horizon = 1 << 55
)

// Wheel holds values until they are due.
type Wheel[T any] struct {
	slots   int64
	told    time.Time // the time last given, which may have gone back
	tick    int64     // the highest tick reached; every entry in levels is after it
	levels  []level[T]
	overdue overdue[T]
	count   int
}

type level[T any] struct {
	span     int64  // ticks in one slot
	occupied uint64 // a bit for each slot that has entries
	slots    []slot[T]
}

// slot keeps its entries in the order added. An entry's slot depends only on its
// tick and the wheel's, so the entries of one tick are always together.
type slot[T any] struct {
	entries  []entry[T]
	earliest int64
}

type entry[T any] struct {
	tick  int64
	value T
}

// New returns an empty wheel whose time is now.
func New[T any](now time.Time) *Wheel[T] {
	return newWheel[T](now, slotsPerLevel)
}

func newWheel[T any](now time.Time, slots int64) *Wheel[T] {
	return &Wheel[T]{slots: slots, told: now.Round(0), tick: floorTick(now)}
}

// Len returns the number of entries that have not fired.
func (w *Wheel[T]) Len() int { return w.count }

// Add holds v until due. If the time that the wheel was last told is not before
// due, v comes out of the next Advance, without waiting for its tick to end.
func (w *Wheel[T]) Add(due time.Time, v T) {
	w.count++
	tick := floorTick(due)
	if timeOf(tick).Before(due) {
		tick++
	}
	switch at := timeOf(tick); {
	case !due.After(w.told) && at.After(w.told):
		w.overdue.add(w.told, v)
	case tick <= w.tick:
		w.overdue.add(at, v)
	default:
		w.place(entry[T]{tick, v})
	}
}

// Advance fires what is due at now, by tick and then in the order added. If now
// has gone back, entries wait until it reaches them again. fire may call Add;
// what it adds is left for a later Advance.
func (w *Wheel[T]) Advance(now time.Time, fire func(T)) {
	w.told = now.Round(0)
	var due []T
	for w.overdue.Len() > 0 && !w.overdue.entries[0].at.After(now) {
		due = append(due, w.overdue.entries[0].value)
		heap.Pop(&w.overdue)
	}
	due = w.turn(floorTick(now), due)
	w.count -= len(due)
	for _, v := range due {
		fire(v)
	}
}

// Next returns when Advance will next have something to fire, which may be in
// the past, and false if the wheel is empty.
func (w *Wheel[T]) Next() (time.Time, bool) {
	if w.overdue.Len() > 0 {
		return w.overdue.entries[0].at, true
	}
	if l, i := w.first(); l != nil {
		return timeOf(l.slots[i].earliest), true
	}
	return time.Time{}, false
}

// turn moves the wheel to target, from one occupied slot to the next, and
// appends the values that it passes to due.
func (w *Wheel[T]) turn(target int64, due []T) []T {
	for l, i := w.first(); l != nil; l, i = w.first() {
		s := l.slots[i]
		start := s.earliest - s.earliest%l.span
		if start > target {
			break
		}
		w.tick = start
		l.slots[i] = slot[T]{}
		l.occupied &^= 1 << i
		for _, e := range s.entries {
			if e.tick == start {
				due = append(due, e.value)
			} else {
				w.place(e)
			}
		}
	}
	w.tick = max(w.tick, target)
	return due
}

// first finds the slot with the earliest entries, or returns a nil level. All of
// a level is due before any of the level above.
func (w *Wheel[T]) first() (*level[T], int) {
	for i := range w.levels {
		if l := &w.levels[i]; l.occupied != 0 {
			return l, bits.TrailingZeros64(l.occupied)
		}
	}
	return nil, 0
}

// place files an entry whose tick is after the wheel's.
func (w *Wheel[T]) place(e entry[T]) {
	for depth, span := 0, int64(1); ; depth, span = depth+1, span*w.slots {
		if depth == len(w.levels) {
			w.levels = append(w.levels, level[T]{span: span, slots: make([]slot[T], w.slots)})
		}
		if whole := span * w.slots; e.tick/whole != w.tick/whole {
			continue
		}
		l, i := &w.levels[depth], e.tick/span%w.slots
		s := &l.slots[i]
		if len(s.entries) == 0 || e.tick < s.earliest {
			s.earliest = e.tick
		}
		s.entries = append(s.entries, e)
		l.occupied |= 1 << i
		return
	}
}

// floorTick counts from the earlier horizon, so that no tick is negative.
func floorTick(t time.Time) int64 {
	switch {
	case t.Before(time.UnixMilli(-horizon)):
		return 0
	case t.After(time.UnixMilli(horizon)):
		return 2 * horizon
	default:
		return t.UnixMilli() + horizon
	}
}

func timeOf(tick int64) time.Time {
	return time.UnixMilli(tick - horizon).UTC()
}
