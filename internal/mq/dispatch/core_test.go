package dispatch_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/dispatch"
	"github.com/halfpast/halfpast/internal/mq/group"
)

var errAway = mq.Unavailable(nil, "the database is away")

func TestAStepFromAFreshCacheCostsOneRoundTrip(t *testing.T) {
	s := newScript(t, mq.ModeShared, 1)
	s.warm()
	s.poll("a", 10)
	s.expect("load") // a step that stores nothing has to prove its cache some other way
	s.publish(0, 3)
	s.expect("save, a gets 3")
}

func TestRequestsThatComeDuringAStepShareTheNext(t *testing.T) {
	s := newScript(t, mq.ModeShared, 1)
	s.warm()
	s.publish(0, 9)
	s.receive("a", 3)
	s.during("save", func() {
		s.receive("b", 3)
		s.receive("c", 3)
	})
	s.expect("save, a gets 3, save, b gets 3, c gets 3")
}

func TestAReceiveAsksTheDatabaseBeforeItComesUpShort(t *testing.T) {
	s := newScript(t, mq.ModeShared, 1)
	s.warm()
	s.publish(0, 2)
	s.store(0, 2, 10)
	s.receive("a", 10)
	s.expect("load, read 8 from 0/2, save, a gets 4")
}

func TestASlowStepLeasesNothingThatWasStoredAfterItBegan(t *testing.T) {
	s := newScript(t, mq.ModeShared, 1)
	s.warm()
	s.store(0, 2, 10)
	s.receive("a", 10)
	s.during("readlog", func() {
		s.now = s.now.Add(lease)
		s.store(0, 2, 10)
	})
	s.expect("load, read 10 from 0/0, save, a gets 2")
}

func TestALongPollTrustsTheHeadsOnlyOnALoneNode(t *testing.T) {
	s := newScript(t, mq.ModeShared, 1)
	s.warm()
	s.publish(0, 1)
	s.poll("a", 10)
	s.expect("save, a gets 1")
	s.alone = false
	s.publish(0, 1)
	s.poll("b", 10)
	s.expect("load, save, b gets 1")
}

func TestAnAckLingersOnlyWhileNobodyCouldNotice(t *testing.T) {
	s := newScript(t, mq.ModeShared, 1)
	s.publish(0, 1)
	a := s.poll("a", 1)
	b := s.poll("b", 1)
	s.expect("load, save, a gets 1")
	ackAndPoll := func(name string, served *dispatch.Request) *dispatch.Request {
		return s.request(name, &dispatch.Request{Settle: s.acking(served), Receive: wanting(name, 1), Wait: true})
	}

	a = ackAndPoll("a", a)
	s.expect("linger")
	s.publish(0, 1)
	s.expect("save, b gets 1") // the ack and the lease share a commit

	b = ackAndPoll("b", b)
	s.expect("linger")
	s.send(dispatch.LingerEnded)
	s.expect("save")

	s.publish(0, 1)
	s.expect("save, a gets 1")
	s.now = s.now.Add(lease - 10*time.Millisecond)
	ackAndPoll("a", a)
	s.expect("save") // its lease is about to end

	s.alone = false
	s.publish(0, 1)
	s.expect("save, b gets 1")
	ackAndPoll("b", b)
	s.expect("load, save")
}

func TestAfterLosingToAnotherNodeStepsLockForAWhile(t *testing.T) {
	s := newScript(t, mq.ModeShared, 1)
	s.warm()
	s.publish(0, 10)
	s.fail("save", dispatch.Conflict{})
	a := s.receive("a", 2)
	s.expect("save, lock, commit, a gets 2")
	if a.Deliveries[0].Offset != 0 {
		t.Errorf("the try that lost left its mark: %+v", a.Deliveries)
	}
	s.receive("b", 2)
	s.expect("lock, commit, b gets 2")
	s.now = s.now.Add(-time.Hour) // a clock that is set back must not make it last
	s.receive("c", 2)
	s.expect("save, c gets 2")
}

func TestALockedStepReadsTheLogBeforeItLocks(t *testing.T) {
	s := newScript(t, mq.ModeShared, 2)
	s.warm()
	s.publish(0, 1)
	s.fail("save", dispatch.Conflict{})
	s.receive("a", 1)
	s.expect("save, lock, commit, a gets 1")
	s.store(0, 100, 10)
	s.store(1, 100, 10)
	s.tail.Learn(new(s.bounds()))
	s.receive("b", 10)
	s.expect("read 10 from 0/1, lock, commit, b gets 10")
}

func TestAStepThatKeepsLosingGivesUp(t *testing.T) {
	s := newScript(t, mq.ModeShared, 1)
	s.publish(0, 1)
	s.fail("save", dispatch.Conflict{})
	for range 5 {
		s.fail("commit", dispatch.Conflict{})
	}
	a := s.receive("a", 1)
	s.expect("load, save" + strings.Repeat(", lock, commit", 5) + ", a fails")
	if !mq.Transient(a.Err) || len(a.Deliveries) > 0 {
		t.Errorf("got %v and %d deliveries", a.Err, len(a.Deliveries))
	}
}

func TestAFailedStepEndsItsWaitersButDeniesNoStoredAck(t *testing.T) {
	s := newScript(t, mq.ModeShared, 1)
	s.publish(0, 1)
	first := s.receive("first", 1)
	s.expect("load, save, first gets 1")
	s.request("acked", &dispatch.Request{Settle: s.acking(first), Receive: wanting("acked", 1), Wait: true})
	s.poll("idle", 1)
	s.expect("save")

	s.publish(0, 2)
	s.instead["save"] = append(s.instead["save"], func() dispatch.Event {
		s.receive("later", 2)
		return dispatch.Failed{Err: errAway}
	})
	s.expect("save, acked gets 0, idle fails, load, save, later gets 2")
}

func TestAFailureWithNobodyToTellIsStillPassedOn(t *testing.T) {
	s := newScript(t, mq.ModeShared, 1)
	s.fail("load", dispatch.Failed{Err: errors.New("corrupt")})
	s.send(dispatch.AlarmRang)
	s.expect("load, failure")
}

func TestWithdrawal(t *testing.T) {
	s := newScript(t, mq.ModeShared, 1)
	a := s.poll("a", 1)
	s.expect("load")
	s.send(dispatch.Withdrawal{Request: a})
	s.send(dispatch.Withdrawal{Request: a})
	s.expect("a gets 0")

	s.publish(0, 2)
	s.send(dispatch.Withdrawal{Request: s.poll("impatient", 1)})
	s.expect("save, impatient gets 1") // however short its wait, a poll gets one look

	s.send(dispatch.Withdrawal{Request: s.poll("gone", 1), Gone: true})
	s.expect("load, gone gets 0")

	b := s.poll("b", 1)
	s.during("save", func() { s.send(dispatch.Withdrawal{Request: b}) })
	s.expect("save, b gets 1")
	if s.core.Waiting() {
		t.Error("somebody still waits")
	}
}

func TestHintsCostNothingWhileNobodyWaits(t *testing.T) {
	s := newScript(t, mq.ModeShared, 1)
	s.warm()
	s.publish(0, 1)
	s.send(dispatch.StateChanged)
	s.expect("")
	s.poll("a", 1)
	s.expect("load, save, a gets 1")
}

func TestAHintDuringALoadIsNotLost(t *testing.T) {
	s := newScript(t, mq.ModeShared, 1)
	s.poll("a", 1)
	s.during("load", func() { s.send(dispatch.StateChanged) })
	s.expect("load, load")
}

func TestAnIdleClusterGroupStoresAConsumerOnlyOnce(t *testing.T) {
	s := newScript(t, mq.ModeCluster, 2)
	a := s.poll("a", 1)
	s.expect("load, save")
	for range 5 {
		s.now = s.now.Add(lease / 2)
		s.send(dispatch.Withdrawal{Request: a})
		s.expect("a gets 0")
		a = s.poll("a", 1)
		s.expect("load")
	}
	if got := s.core.Consumers(lease, s.now); !slices.Equal(got, []string{"a"}) {
		t.Errorf("the consumers are %v", got)
	}
}

func TestTheLastLeaseEndsInADeadLetterWithNobodyWaiting(t *testing.T) {
	s := newScript(t, mq.ModeShared, 1)
	s.group.MaxAttempts = 1
	s.publish(0, 1)
	s.receive("a", 1)
	s.expect("load, save, a gets 1")
	s.now = s.now.Add(2 * lease)
	s.send(dispatch.AlarmRang)
	s.expect("save")
	if s.loaded.Dead != 1 {
		t.Errorf("%d dead letters", s.loaded.Dead)
	}
}

func TestRetriesAreLoadedWhenDueAndAsFarAsWanted(t *testing.T) {
	s := newScript(t, mq.ModeShared, 1)
	s.publish(0, 5)
	a := s.receive("a", 5)
	s.expect("load, save, a gets 5")
	s.request("nack", &dispatch.Request{Settle: func(m *group.Machine) { m.Nack(s.receipts(a), group.Failure{}) }})
	s.poll("b", 2)
	s.expect("save, nack gets 0")
	s.now = s.now.Add(2 * time.Second)
	s.send(dispatch.AlarmRang)
	s.expect("readretries, save, b gets 2")
	if len(s.parked) != 3 {
		t.Errorf("%d retries are still parked, want 3", len(s.parked))
	}
}

func TestAReplyThatTakesSeveralReadsIsWholeAndWithinItsLimits(t *testing.T) {
	for _, mode := range []mq.Mode{mq.ModeShared, mq.ModeOrdered, mq.ModeCluster} {
		t.Run(string(mode), func(t *testing.T) {
			s := newScript(t, mode, 4)
			state := group.NewState(make([]int64, 4))
			state.Turn = 2 // so that the queues are not taken in the order of their numbers
			s.stored = state.Encode()
			s.store(2, 2, 10)
			s.store(3, 2, 10)
			s.store(0, 2, 10)
			s.store(1, 1, plenty)
			a := s.receive("a", 10)
			s.expect("load, read 10 from 2/0, read 8 from 3/0, read 6 from 0/0, read 4 from 1/0, save, a gets 6")
			if slices.ContainsFunc(a.Deliveries, func(d group.Delivery) bool { return d.Repeat }) {
				t.Error("a new lease is taken for a repeat")
			}
			b := s.receive("b", 10)
			s.run()
			if len(b.Deliveries) != 1 || b.Deliveries[0].Attempt != 1 {
				t.Errorf("what did not fit came as %+v", b.Deliveries)
			}
		})
	}
}

func TestALongScanIsStoredInParts(t *testing.T) {
	s := newScript(t, mq.ModeShared, 1)
	limits := mq.DefaultLimits()
	s.group.Filter, _ = limits.CompileFilter("rare", "")
	body := make([]byte, 1<<20)
	for _, m := range s.store(0, 60, 0) {
		m.Body = body
	}
	s.store(0, 1, 10)[0].Meta = []byte(`{"tag":"rare"}`)
	s.receive("a", 1)
	if did := s.run(); strings.Count(did, "save") != 3 || !strings.HasSuffix(did, "a gets 1") {
		t.Errorf("the core did: %s", did)
	}
}

func TestReadsFollowWhatIsTaken(t *testing.T) {
	const bodyBytes = 500
	for name, test := range map[string]struct {
		max, receives int
		pause         time.Duration
		mostReads     int
		mostRead      float64 // for each byte delivered
	}{
		"a little now and then": {max: 10, receives: 100, pause: time.Second, mostReads: 100, mostRead: 1},
		"a little, quickly":     {max: 10, receives: 100, mostReads: 40, mostRead: 1.5},
		"a drain":               {max: 100, receives: 400, mostReads: 90, mostRead: 1.1},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t, mq.ModeShared, 4)
			for queue := range 4 {
				s.store(queue, test.max*test.receives/2, bodyBytes)
			}
			var reads int
			var last *dispatch.Request
			for range test.receives {
				r := &dispatch.Request{Receive: wanting("", test.max)}
				if last != nil {
					r.Settle = s.acking(last)
				}
				last = s.request("a", r)
				reads += strings.Count(s.run(), "read")
				s.now = s.now.Add(test.pause)
			}
			ratio := float64(s.read) / float64(test.max*test.receives*bodyBytes)
			if reads > test.mostReads || ratio > test.mostRead {
				t.Errorf("%d reads, of %.2f times what was delivered", reads, ratio)
			}
		})
	}
}

func TestAStreamReadsNoMoreThanItsBurst(t *testing.T) {
	s := newScript(t, mq.ModeShared, 8)
	for queue := range 8 {
		s.store(queue, 2, 1<<20)
	}
	s.request("a", &dispatch.Request{Receive: &group.Request{Max: 100, MaxBytes: 256 << 10, Stream: 1}, Wait: true, Resumed: true})
	s.expect("load, read 100 from 0/0, save, a gets 1")
	if s.read != 1<<20 {
		t.Errorf("read %d bytes", s.read)
	}
}

func TestTheWatchMakesUpForLostHints(t *testing.T) {
	s := newScript(t, mq.ModeShared, 1)
	s.poll("a", 1)
	s.expect("load")
	switch w := s.core.Watch(); {
	case w.Stale(1, s.now):
		t.Error("an idle state is loaded at every poll")
	case !w.Stale(2, s.now):
		t.Error("a change of settings is missed")
	case !w.Stale(1, s.now.Add(time.Minute)):
		t.Error("an idle state is never loaded again")
	}
	s.poll("b", 1)
	s.publish(0, 1)
	s.expect("save, a gets 1")
	if !s.core.Watch().Stale(1, s.now) {
		t.Error("a release on another node would be missed")
	}
}

func TestAStepAllocatesNothingForEachMessage(t *testing.T) {
	allocations := func(batch int) float64 {
		s := newScript(t, mq.ModeShared, 1)
		s.warm()
		s.publish(0, 11*batch)
		return testing.AllocsPerRun(10, func() {
			s.receive("a", batch)
			s.run()
		})
	}
	// The reply's slice doubles as it grows.
	if few, many := allocations(10), allocations(1000); many > few+15 {
		t.Errorf("%v allocations for 10 messages, and %v for 1000", few, many)
	}
}

func TestWhatWasReadAheadOfAFailoverIsNotDelivered(t *testing.T) {
	s := newScript(t, mq.ModeShared, 1)
	s.warm()
	s.publish(0, 1)
	s.fail("save", dispatch.Conflict{})
	s.receive("a", 1)
	s.expect("save, lock, commit, a gets 1")
	s.store(0, 1, 10)
	s.tail.Learn(new(s.bounds()))
	s.during("lock", func() {
		s.era++
		s.log[0] = s.log[0][:1:1]
		s.store(0, 1, 10)
	})
	b := s.receive("b", 1)
	s.expect("read 1 from 0/1, lock, read 1 from 0/1, commit, b gets 1")
	if b.Deliveries[0].Message != s.log[0][1] {
		t.Error("the message is from the lost history")
	}
}
