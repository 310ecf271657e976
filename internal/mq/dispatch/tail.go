package dispatch

import (
	"slices"

	"github.com/halfpast/halfpast/internal/mq"
)

// Tail is what a node knows of a topic's log. Its slices are replaced and never changed, so a copy stays as it was.
type Tail struct {
	mq.Bounds
	Behind bool // the log may have grown since the bounds were read
	Gone   bool // the topic has been deleted
}

// Learn takes in bounds from the database, which may be older than an append that this node has since made. It takes
// nil to mean that the topic is gone. It reports whether waiters have anything new to look at.
func (t *Tail) Learn(read *mq.Bounds) (news bool) {
	if read == nil {
		t.Gone = true
		return true
	}
	if read.Era != t.Era {
		t.Bounds = *read
		return true
	}
	t.Floors = slices.Clone(t.Floors)
	t.Heads = slices.Clone(t.Heads)
	t.Stamps = slices.Clone(t.Stamps)
	for queue, head := range read.Heads {
		t.Floors[queue] = max(t.Floors[queue], read.Floors[queue])
		if head > t.Heads[queue] {
			t.Heads[queue] = head
			t.Stamps[queue] = read.Stamps[queue]
			news = true
		}
	}
	return news
}

// Advance moves a head past a message of the tail's own era, and reports whether it moved.
func (t *Tail) Advance(last *mq.Message) (news bool) {
	if last.Offset < t.Heads[last.Queue] {
		return false
	}
	t.Heads = slices.Clone(t.Heads)
	t.Stamps = slices.Clone(t.Stamps)
	t.Heads[last.Queue] = last.Offset + 1
	t.Stamps[last.Queue] = last.StoredAt
	return true
}
