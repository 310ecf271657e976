package wheel

import (
	"cmp"
	"container/heap"
	"time"
)

// overdue is a heap of the entries that were added behind the wheel's position.
// They keep their times, because the clock may since have gone back before them.
type overdue[T any] struct {
	entries []overdueEntry[T]
	added   uint64
}

type overdueEntry[T any] struct {
	at    time.Time
	order uint64
	value T
}

func (o *overdue[T]) add(at time.Time, v T) {
	o.added++
	heap.Push(o, overdueEntry[T]{at, o.added, v})
}

func (o *overdue[T]) Len() int { return len(o.entries) }

func (o *overdue[T]) Less(i, j int) bool {
	a, b := &o.entries[i], &o.entries[j]
	return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.order, b.order)) < 0
}

func (o *overdue[T]) Swap(i, j int) { o.entries[i], o.entries[j] = o.entries[j], o.entries[i] }

func (o *overdue[T]) Push(e any) {
	added, _ := e.(overdueEntry[T])
	o.entries = append(o.entries, added)
}

// Pop returns nothing: Advance has read the entry already.
func (o *overdue[T]) Pop() any {
	last := len(o.entries) - 1
	clear(o.entries[last:])
	o.entries = o.entries[:last]
	return nil
}
