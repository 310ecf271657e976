package dispatch_test

import (
	"strings"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/dispatch"
	"github.com/halfpast/halfpast/internal/mq/group"
)

func TestADrainIsPrefetchedAndASmallOneIsNot(t *testing.T) {
	const batch, bodyBytes = 100, 1000
	s := newScript(t, mq.ModeShared, 2)
	s.store(0, 5000, bodyBytes)
	s.store(1, 5000, bodyBytes)
	s.warm()
	for i := range 100 {
		r := s.receive("a", batch)
		did := s.run()
		switch {
		case len(r.Deliveries) != batch:
			t.Fatalf("receive %d: %s", i, did)
		case i < 10 && s.prefetches > 0:
			t.Fatalf("a prefetch came after only %d messages", i*batch)
		case i > 40 && strings.Contains(did, "read"):
			t.Fatalf("receive %d waited for the log: %s", i, did)
		}
	}
	if want := 10_000 * bodyBytes; s.read != want {
		t.Errorf("read %d bytes to deliver %d", s.read, want)
	}
}

func TestANodeThatContendsKeepsToOneQueue(t *testing.T) {
	s := newScript(t, mq.ModeShared, 4)
	for queue := range 4 {
		s.store(queue, 100, 10)
	}
	s.warm()
	s.fail("save", dispatch.Conflict{})
	nextQueue := func() int {
		r := s.receive("a", 1)
		s.run()
		return r.Deliveries[0].Queue
	}
	first := nextQueue()
	if again := nextQueue(); again != first {
		t.Fatalf("it went from queue %d to %d", first, again)
	}

	state, err := group.Decode(s.stored)
	if err != nil {
		t.Fatal(err)
	}
	state.Queues[first].Next++ // as another node would
	s.stored = state.Encode()
	second := nextQueue()
	if second == first {
		t.Error("it stayed in a queue that another node takes from")
	}
	s.now = s.now.Add(300 * time.Millisecond)
	if nextQueue() == second {
		t.Error("it never gives the other queues a turn")
	}
}

func TestABacklogInOneQueueHoldsUpNoOtherWhileNodesContend(t *testing.T) {
	const queues, busy = 16, 8
	for quiet := range queues {
		if quiet == busy {
			continue
		}
		s := newScript(t, mq.ModeShared, queues)
		s.store(busy, 100, 10)
		s.warm()
		s.fail("save", dispatch.Conflict{})
		s.receive("a", 1)
		s.run()

		s.publish(quiet, 1)
		for range 2 { // A step that only settles must not cost a queue its turn.
			s.now = s.now.Add(300 * time.Millisecond)
			s.request("settle", &dispatch.Request{Settle: func(*group.Machine) {}})
			s.run()
		}
		r := s.receive("a", 1)
		s.run()
		if got := r.Deliveries[0].Queue; got != quiet {
			t.Errorf("queue %d had another turn while queue %d waited", got, quiet)
		}
	}
}

func TestWhatComesDuringTheWaitForTheLockSharesItsStep(t *testing.T) {
	s := newScript(t, mq.ModeShared, 1)
	s.alone = false
	s.warm()
	s.publish(0, 4)
	s.fail("save", dispatch.Conflict{})
	s.during("lock", func() { s.receive("b", 1) })
	s.receive("a", 1)
	s.expect("save, lock, commit, a gets 1, b gets 1")

	// The heads that came with the lock may lack what was published just before this one asked.
	s.during("lock", func() { s.receive("d", 5) })
	s.receive("c", 1)
	s.expect("lock, commit, c gets 1, lock, commit, d gets 1")
}
