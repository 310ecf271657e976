package group_test

import (
	"testing"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

func TestAReceiptFromALostHistoryIsStaleThoughTheClockIsBehind(t *testing.T) {
	t.Parallel()
	w := newWorld(t, mq.ModeShared, 1)
	w.bounds.Era = 1_800_000_000_123_456
	w.publish(0, "", "")
	w.publish(0, "", "")
	one := group.Request{Max: 1}
	w.take(one)
	standby := w.stored
	lost := w.take(one)

	w.stored = standby
	w.restart()
	w.bounds.Era = 1_800_000_000_654_321
	w.now -= 60_000
	w.take(one)
	w.step(func(m *group.Machine) {
		w.must(len(m.Ack(w.receipts(lost...))) == 1, "the receipt settles whatever has its offset now")
	})
}
