package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/apitest"
)

func TestOneSlowMessageOnAStreamHarmsNoOther(t *testing.T) {
	const lease = 500 * time.Millisecond
	inGroupModes(t, groupModes, apitest.JSON{"lease": lease.String(), "max_attempts": 3}, func(t *testing.T, g *rig) {
		ids := g.fill(20)
		stream := g.Stream(g.groupPath + "/stream?consumer=a")
		for g.status().Int("lag") > 0 {
			message := stream.Next()
			// The sleeps are the consumer's work, which is what is being tested.
			if message.Text("id") == ids[3] {
				time.Sleep(lease * 5 / 2)
			} else {
				time.Sleep(lease * 15 / 100)
			}
			g.call("ack", apitest.JSON{"receipts": []string{message.Text("receipt")}})
		}
		dead := g.Get(g.groupPath + "/dead-letters").Texts("messages.*.id")
		if healthy := slices.DeleteFunc(dead, func(id string) bool { return id == ids[3] }); len(healthy) > 0 {
			t.Errorf("%d healthy messages are dead-lettered", len(healthy))
		}
	})
}

func TestAStalledStreamKeepsNothingFromOtherConsumers(t *testing.T) {
	inGroupModes(t, groupAckModes, nil, func(_ *testing.T, g *rig) {
		ids := g.fill(3)
		stream := g.Stream(g.groupPath + "/stream?consumer=a&lease=1h")
		receipts := []string{stream.Next().Text("receipt"), stream.Next().Text("receipt"), stream.Next().Text("receipt")}
		g.call("extend", apitest.JSON{"receipts": receipts, "lease": "100ms"})
		g.until("in_flight", 0)
		g.poll("b", 10).Has("messages.*.id", ids).Has("messages.*.attempt", []int{2, 2, 2})
		stream.Quiet(rigQuiet)
	})
}

func TestExtendWithoutALeaseNeverShortensOne(t *testing.T) {
	inGroupModes(t, groupModes, apitest.JSON{"lease": "100ms"}, func(_ *testing.T, g *rig) {
		g.fill(1)
		receipts := rigReceipts(g.call("receive", apitest.JSON{"consumer": "a", "lease": "10m"}))
		g.settle("extend", receipts...)
		time.Sleep(rigQuiet)
		g.status().Has("in_flight", 1)
		g.call("extend", apitest.JSON{"receipts": receipts, "lease": "100ms"})
		g.until("in_flight", 0)
	})
}
