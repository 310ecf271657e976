package group_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

const ttl = 50 // milliseconds; less than a lease

func (w *world) publishWithTTL(key string) *mq.Message {
	m := w.publish(0, "", key)
	m.Meta = fmt.Appendf(nil, `{"ttl_ms":%d,%s`, ttl, m.Meta[1:])
	m.StoredAt = time.UnixMilli(w.now)
	return m
}

func (w *world) wantNext(want *mq.Message, pastTTL int64) []group.Delivery {
	w.t.Helper()
	got := w.take(group.Request{Consumer: "a", Max: 1})
	w.must(len(got) == 1 && got[0].Message == want, "got %+v, want offset %d", got, want.Offset)
	w.must(w.state.TTLExpired == pastTTL && w.state.Expired == 0, "%d are past their ttl, want %d", w.state.TTLExpired, pastTTL)
	return got
}

func TestARetryPastItsTTLIsFinishedAndFreesItsKey(t *testing.T) {
	inEachMode(t, 0, func(w *world) {
		first := w.publishWithTTL("k")
		w.publishWithTTL("k")
		last := w.publish(0, "", "k")
		w.now += ttl - 1
		got := w.wantNext(first, 0)
		w.step(func(m *group.Machine) { m.Nack(w.receipts(got...), group.Failure{Error: "no"}) })
		w.now += lease.Milliseconds()
		w.wantNext(last, 2)
		w.must(w.state.Finished == 2 && len(w.parked) == 0, "%d are finished, and %d parked", w.state.Finished, len(w.parked))
		w.checkErrors()
	})
}

func TestAMessageThatWaitsBehindItsKeyIsJudgedAtItsTurn(t *testing.T) {
	t.Parallel()
	w := newWorld(t, mq.ModeOrdered, 1)
	w.publish(0, "", "k")
	w.publishWithTTL("k")
	last := w.publish(0, "", "k")
	got := w.take(group.Request{Max: 10})
	w.now += ttl
	w.step(func(m *group.Machine) { m.Ack(w.receipts(got...)) })
	w.wantNext(last, 1)
}

func TestADeliveryInFlightIsSettledPastItsTTLAndARedriveIgnoresIt(t *testing.T) {
	inEachMode(t, 0, func(w *world) {
		message := w.publishWithTTL("")
		got := w.wantNext(message, 0)
		w.now += ttl
		w.step(func(m *group.Machine) {
			w.must(len(m.Nack(w.receipts(got...), group.Failure{Dead: true})) == 0, "the receipt is stale")
		})
		w.must(len(w.letters) == 1, "there are %d dead letters", len(w.letters))
		for number, l := range w.letters {
			l.redriven = true
			w.parked = append(w.parked, group.Retry{Letter: number, Due: w.now})
		}
		w.step(func(m *group.Machine) { m.Redrive(1) })
		w.wantNext(message, 0)
	})
}
