package group_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

func TestDeadLettersOfOneNackKeepTheirOrder(t *testing.T) {
	t.Parallel()
	w := newWorld(t, mq.ModeCluster, 1)
	for range 3 {
		w.publish(0, "", "")
	}
	out := w.take(group.Request{Consumer: "a", Max: 3})
	m := w.step(func(m *group.Machine) { m.Nack(w.receipts(out...), group.Failure{Dead: true}) })
	var offsets []int64
	for _, b := range m.DeadLetters {
		offsets = append(offsets, b.Offset)
	}
	w.must(slices.Equal(offsets, []int64{0, 1, 2}), "buried in the order %v", offsets)
}

func TestALateGiveBackLeavesWhatWasRepeated(t *testing.T) {
	t.Parallel()
	for _, streams := range []bool{false, true} {
		w := newWorld(t, mq.ModeCluster, 1)
		w.publish(0, "", "")
		lost := w.receipts(w.take(group.Request{Consumer: "a", Max: 1})...)
		again := group.Request{Consumer: "a", Max: 1}
		if streams {
			w.step(func(m *group.Machine) { again.Stream = m.OpenStream("a") })
		}
		w.must(len(w.take(again)) == 1, "the message is not repeated")
		w.restart()
		w.step(func(m *group.Machine) { m.GiveBack(lost) })
		w.must(len(w.take(group.Request{Consumer: "b", Max: 1})) == 0, "the queue has two holders")
		w.step(func(m *group.Machine) { w.must(len(m.Ack(lost)) == 0, "the holder's ack is stale") })

		w.publish(0, "", "")
		for range 2 {
			out := w.take(group.Request{Consumer: "a", Max: 1})
			w.must(len(out) == 1 && !out[0].Repeat && out[0].Attempt == 1, "what was given back comes as %+v", out)
			w.step(func(m *group.Machine) { m.GiveBack(w.receipts(out...)) })
		}
	}
}

func TestOlderStreamIsReplacedAfterItsConsumerWasIdle(t *testing.T) {
	t.Parallel()
	w := newWorld(t, mq.ModeCluster, 1)
	var older, newer int64
	w.step(func(m *group.Machine) { older, newer = m.OpenStream("a"), m.OpenStream("a") })
	w.now += 2 * lease.Milliseconds()
	w.publish(0, "", "")
	w.take(group.Request{Consumer: "a", Max: 1, Stream: newer})
	w.step(func(m *group.Machine) {
		w.must(m.Replaced("a", older) && !m.Replaced("a", newer), "the wrong stream is replaced")
	})
}

func TestCommitFromALostHistorySettlesOnlyWhatSurvived(t *testing.T) {
	t.Parallel()
	w, r := newWorld(t, mq.ModeCluster, 1), group.Request{Consumer: "a", Max: 10}
	w.publish(0, "", "")
	w.take(r)
	replicated := w.stored
	w.publish(0, "", "")
	epoch := w.take(r)[1].Epoch

	w.stored, w.log[0], w.bounds.Heads[0] = replicated, w.log[0][:1], 1
	w.bounds.Era++
	w.now++
	w.restart()
	w.publish(0, "", "")
	w.take(r)
	w.step(func(m *group.Machine) {
		w.must(len(m.Commit("a", []api.Offset{{NextOffset: 2, Epoch: &epoch}})) == 1, "a commit settles a message that it never saw")
		w.must(len(m.Commit("a", []api.Offset{{NextOffset: 1, Epoch: &epoch}})) == 0 && m.Lag() == 1, "a restart costs a commit")
	})
}

func TestOrderedQueueWaitsWhenTooManyKeysDo(t *testing.T) {
	t.Parallel()
	const keys = group.MaxWaitingKeys + 1
	w := newWorld(t, mq.ModeOrdered, 1)
	for i := range 2 * keys {
		w.publish(0, "", strconv.Itoa(i%keys))
	}
	w.publish(0, "", "last")
	out := w.take(group.Request{Max: 3 * keys})
	w.must(len(out) == keys && w.state.Queues[0].Full(), "%d deliveries", len(out))
	w.step(func(m *group.Machine) { m.Ack(w.receipts(out...)) })
	out = w.take(group.Request{Max: 3 * keys})
	w.must(len(out) == keys+1 && !w.state.Queues[0].Full(), "%d deliveries after the acks", len(out))
}

func TestStateStaysSmallBehindAStuckKey(t *testing.T) {
	t.Parallel()
	w := newWorld(t, mq.ModeOrdered, 1)
	for range 20_000 {
		w.publish(0, "", "stuck")
	}
	w.publish(0, "", "free")
	out := w.take(group.Request{Max: 10})
	w.must(len(out) == 2 && len(w.stored.row) < 200, "%d deliveries, and %d bytes of state", len(out), len(w.stored.row))
}

func TestIdleGroupWritesNothing(t *testing.T) {
	t.Parallel()
	for _, mode := range []mq.Mode{mq.ModeCluster, mq.ModeShared, mq.ModeOrdered} {
		w := newWorld(t, mode, 2)
		for range 5 {
			w.now += lease.Milliseconds()
			m := w.step(func(m *group.Machine) {
				m.Attend("a", time.UnixMilli(w.now).Add(lease), false)
				w.receive(m, group.Request{Consumer: "a", Max: 1})
			})
			w.must(!m.Dirty, "an idle %s group writes", mode)
		}
	}
}

func TestIdleBroadcastConsumerIsForgottenAndMayJoinAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t, mq.ModeBroadcast, 1)
	for range 3 {
		w.publish(0, "", "")
	}
	out := w.take(group.Request{Consumer: "a", Max: 1})
	w.step(func(m *group.Machine) { m.Attend("a", time.UnixMilli(w.now), true) })
	w.now += w.group.ConsumerExpiry.Milliseconds() - 1
	w.step(func(m *group.Machine) {
		_, forgotten := m.Forget()
		w.must(!forgotten, "forgotten early")
	})
	w.now += w.group.ConsumerExpiry.Milliseconds()
	w.step(func(m *group.Machine) {
		left, forgotten := m.Forget()
		w.must(forgotten && left == 3 && m.Lag() == 0, "forgotten %v, leaving %d", forgotten, left)
	})
	w.restart()
	w.step(func(m *group.Machine) {
		w.must(len(m.Ack(w.receipts(out...))) == 1, "a receipt outlives its consumer")
		m.Join([]int64{2})
	})
	out = w.take(group.Request{Consumer: "a", Max: 10})
	w.must(len(out) == 1 && out[0].Offset == 2, "got %+v after joining", out)
}

func TestSeekThatRetentionHasOvertakenCountsTheLoss(t *testing.T) {
	t.Parallel()
	w := newWorld(t, mq.ModeShared, 1)
	for range 10 {
		w.publish(0, "", "")
	}
	out := w.take(group.Request{Max: 10})
	w.step(func(m *group.Machine) { m.Ack(w.receipts(out...)) })
	w.bounds.Floors[0] = 6
	w.step(func(m *group.Machine) {
		counts, _ := m.SeekAndCount(0, 2, group.Split{})
		w.must(counts.Redelivered == 4 && m.Expired == 4 && m.Lag() == 4, "%+v, and %d expired", counts, m.Expired)
	})
}
