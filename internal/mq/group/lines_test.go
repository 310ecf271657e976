package group_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

const (
	backlog = 40
	tick    = 50 * time.Millisecond
)

// workshop is consumers that each handle their messages one by one, and settle every one.
type workshop struct {
	mode      mq.Mode
	queues    int
	workers   int
	polls     bool // they poll when they have nothing left, and do not stream
	commits   bool
	window    int
	attempts  int
	each      time.Duration
	slow      int // the number of the slow message
	slowTakes time.Duration
	slowOnce  bool
}

type worker struct {
	request   group.Request
	unread    []group.Delivery
	busyUntil int64 // with unread[0]; 0 if it has not begun
}

// run works through the backlog under a lease of 1 s. It returns how many deliveries were handled.
func (s workshop) run(t *testing.T) (w *world, handled int) {
	w = newWorld(t, s.mode, s.queues)
	w.group.Lease, w.group.MaxAttempts = time.Second, s.attempts
	for i := range backlog {
		w.publish(i%s.queues, "", fmt.Sprint(i))
	}
	workers := make([]worker, s.workers)
	for i := range workers {
		workers[i].request = group.Request{Consumer: fmt.Sprint("w", i), Max: s.window, Stream: int64(i + 1)}
		if s.polls {
			workers[i].request.Stream = 0
		}
	}
	var slow *mq.Message
	for started := w.now; w.state.Finished < backlog; w.now += tick.Milliseconds() {
		w.must(w.now-started < 5*time.Minute.Milliseconds(), "%+v never catches up", s)
		for i := range workers {
			c := &workers[i]
			if c.busyUntil != 0 && w.now >= c.busyUntil {
				w.step(func(m *group.Machine) { s.settle(w, m, c) })
				c.unread, c.busyUntil = c.unread[1:], 0
			}
			if !s.polls || len(c.unread) == 0 {
				c.unread = append(c.unread, w.take(c.request)...)
			}
			if c.busyUntil != 0 || len(c.unread) == 0 {
				continue
			}
			takes := s.each
			if handled == s.slow {
				slow = c.unread[0].Message
			}
			if c.unread[0].Message == slow && (handled == s.slow || !s.slowOnce) {
				takes = s.slowTakes
			}
			c.busyUntil = w.now + takes.Milliseconds()
			handled++
		}
	}
	for _, l := range w.letters {
		w.must(w.log[l.Queue][l.Offset] == slow, "in %+v, the healthy message %d/%d is dead-lettered", s, l.Queue, l.Offset)
	}
	return w, handled
}

func (s workshop) settle(w *world, m *group.Machine, c *worker) {
	d := c.unread[0]
	if s.commits {
		m.Commit(c.request.Consumer, []api.Offset{{Queue: d.Queue, NextOffset: d.Offset + 1, Epoch: &d.Epoch}})
	} else {
		m.Ack(w.receipts(d))
	}
}

// vary returns each workshop with each of some values set.
func vary[T any](shops []workshop, set func(*workshop, T), values ...T) (varied []workshop) {
	for _, shop := range shops {
		for _, value := range values {
			set(&shop, value)
			varied = append(varied, shop)
		}
	}
	return varied
}

func TestOnlyTheSlowMessageSuffers(t *testing.T) {
	t.Parallel()
	shops := []workshop{
		{mode: mq.ModeShared},
		{mode: mq.ModeOrdered},
		{mode: mq.ModeCluster},
		{mode: mq.ModeCluster, commits: true},
	}
	shops = vary(shops, func(s *workshop, n int) { s.queues = n }, 1, 4)
	shops = vary(shops, func(s *workshop, n int) { s.workers = n }, 1, 3)
	shops = append(shops, workshop{mode: mq.ModeBroadcast, queues: 4, workers: 1})
	shops = vary(shops, func(s *workshop, polls bool) { s.polls = polls }, false, true)
	shops = vary(shops, func(s *workshop, n int) { s.window = n }, 1, 10, backlog)
	shops = vary(shops, func(s *workshop, d time.Duration) { s.slowTakes = d }, 2500*time.Millisecond, 7*time.Second)
	shops = vary(shops, func(s *workshop, once bool) { s.slowOnce = once }, true, false)
	for _, shop := range shops {
		shop.attempts, shop.each, shop.slow = 3, 150*time.Millisecond, 3*shop.workers
		t.Run(fmt.Sprintf("%+v", shop), func(t *testing.T) { shop.run(t) })
	}
}

func TestShortStallOfAStreamRepeatsNothing(t *testing.T) {
	t.Parallel()
	shops := []workshop{{queues: 4, workers: 1, window: 10, each: 150 * time.Millisecond, slowTakes: 2500 * time.Millisecond}}
	shops = vary(shops, func(s *workshop, mode mq.Mode) { s.mode = mode }, mq.ModeShared, mq.ModeOrdered, mq.ModeCluster, mq.ModeBroadcast)
	shops = vary(shops, func(s *workshop, n int) { s.slow = n }, 0, 3)
	shops = vary(shops, func(s *workshop, n int) { s.attempts = n }, 1, 3)
	for _, shop := range shops {
		w, handled := shop.run(t)
		w.must(handled == backlog, "%+v handles %d deliveries", shop, handled)
	}
}

func TestPollsThatKeepSettlingKeepTheirWholeBatch(t *testing.T) {
	t.Parallel()
	for _, mode := range []mq.Mode{mq.ModeShared, mq.ModeOrdered} {
		shop := workshop{mode: mode, queues: 4, workers: 3, polls: true, window: backlog, attempts: 1, each: 900 * time.Millisecond, slow: -1}
		w, handled := shop.run(t)
		w.must(handled == backlog, "%s handles %d deliveries", mode, handled)
	}
}

// A consumer may drop a message and wait for it to come again. Its stream must not stay stalled.
func TestStreamThatDropsMessagesGetsThemAgainUntilTheyDie(t *testing.T) {
	t.Parallel()
	for _, mode := range []mq.Mode{mq.ModeShared, mq.ModeOrdered, mq.ModeCluster} {
		for _, dropped := range []int{1, 2, 4, 9} {
			w := newWorld(t, mode, 1)
			w.group.MaxAttempts = 2
			for i := range backlog {
				w.publish(0, "", fmt.Sprint(i))
			}
			for steps := 0; w.state.Finished < backlog; steps++ {
				w.must(steps < 1000, "%s never gets past %d messages that are dropped", mode, dropped)
				out := w.take(group.Request{Consumer: "a", Max: 4, Stream: 1})
				kept := slices.DeleteFunc(out, func(d group.Delivery) bool { return d.Offset < int64(dropped) })
				m := w.step(func(m *group.Machine) { m.Ack(w.receipts(kept...)) })
				if wake, ok := m.Wake(true); ok && len(out) == 0 {
					w.now = wake.UnixMilli()
				}
			}
			w.must(len(w.letters) == dropped, "%s dead-letters %d messages, of which %d were dropped", mode, len(w.letters), dropped)
		}
	}
}

func TestMessagesOfAStalledStreamAreReadyForOthersAtOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t, mq.ModeShared, 1)
	for range 5 {
		w.publish(0, "", "")
	}
	stream := group.Request{Max: 3, Stream: 1}
	w.take(stream)
	w.now += lease.Milliseconds() + 1
	w.must(len(w.take(stream)) == 0, "a stalled stream is sent more")
	out := w.take(group.Request{Max: 3, Stream: 2})
	w.must(len(out) == 3 && out[2].Offset == 2 && out[2].Attempt == 2, "another stream gets %+v", out)
	w.must(len(w.take(stream)) == 0, "a stalled stream is sent more once others have its messages")
	w.step((*group.Machine).RetryNow)
	w.must(len(w.take(stream)) == 2, "retry-now does not end a stall")
}
