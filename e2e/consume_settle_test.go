package e2e

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/apitest"
)

func TestNewGroupGetsWhatIsWaitingUnlessItStartsLater(t *testing.T) {
	t.Parallel()
	for _, mode := range groupModes {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			old := r.fill(2)
			stored := r.Get(r.topic + "/messages").Time("messages.1.stored_at")
			latest := r.group("latest", mode, apitest.JSON{"start": "latest"})
			latest.nothing("a")
			recent := r.fill(1)
			all := slices.Concat(old, recent)
			latest.poll("a", 10).Has("messages.*.id", recent)
			r.group("earliest", mode, nil).poll("a", 10).Has("messages.*.id", all).Has("messages.*.attempt", []int{1, 1, 1})
			r.group("timed", mode, apitest.JSON{"start": stored}).poll("a", 10).Has("messages.*.id", all)
			r.group("future", mode, apitest.JSON{"start": stored.Add(time.Hour)}).nothing("a")
		})
	}
}

func TestRestOfAStoredBatchArrivesAfterPartIsSettled(t *testing.T) {
	inGroupModes(t, groupModes, nil, func(_ *testing.T, g *rig) {
		ids := g.fill(25)
		first := g.call("receive", apitest.JSON{"consumer": "a"}).Has("messages.*.id", ids[:10])
		rest := g.call("receive", apitest.JSON{"consumer": "a", "max": 100, "ack": rigReceipts(first)})
		rest.Has("messages.*.id", ids[10:]).Has("stale", nil)
		g.status().Has("lag", 15).Has("in_flight", 15).Has("queues.0.next_offset", 10).Has("queues.0.head", 25)
		g.call("receive", apitest.JSON{"consumer": "a", "ack": append(rigReceipts(rest), rigReceipts(first)[0])}).
			Has("messages", []any{}).Has("stale", rigReceipts(first)[:1])
		g.status().Has("lag", 0).Has("in_flight", 0).Has("finished", 25).Has("oldest_age", "0s")
	})
}

func TestAckSettlesItsOwnMessageAndNoOther(t *testing.T) {
	inGroupModes(t, groupModes, nil, func(_ *testing.T, g *rig) {
		ids := g.fill(3)
		receipts := rigReceipts(g.poll("a", 3))
		g.settle("ack", receipts[1])
		g.stale(receipts[1])
		g.status().Has("lag", 2).Has("queues.0.next_offset", 0)
		g.settle("release", receipts[0], receipts[2])
		g.stale(receipts[0], receipts[2])
		again := g.poll("a", 3).Has("messages.*.id", []string{ids[0], ids[2]}).Has("messages.*.attempt", []int{1, 1})
		g.settle("ack", again.Text("messages.0.receipt"))
		g.status().Has("lag", 1).Has("queues.0.next_offset", 2)
	})
}

func TestReceiptOfAnotherGroupSettlesNothing(t *testing.T) {
	inGroupModes(t, groupModes, nil, func(_ *testing.T, g *rig) {
		other := g.group("other", g.status().Text("mode"), nil)
		g.fill(1)
		other.poll("a", 1)
		other.stale(rigReceipts(g.poll("a", 1))...)
		other.status().Has("in_flight", 1)
		g.status().Has("in_flight", 1)
	})
}

func TestWaitingPollIsWokenByAPublish(t *testing.T) {
	inGroupModes(t, groupModes, nil, func(t *testing.T, g *rig) {
		started := time.Now()
		g.call("receive", apitest.JSON{"consumer": "a", "wait": "100ms"}).Has("messages", []any{})
		if waited := time.Since(started); waited < 100*time.Millisecond {
			t.Errorf("the poll waited only %v", waited)
		}
		reply := g.waiter("b")
		ids := g.fill(1)
		reply().Want(200).Has("messages.*.id", ids)
	})
}

func TestAckOfAWaitingPollIsStoredWhetherOrNotAMessageFollows(t *testing.T) {
	inGroupModes(t, groupAckModes, nil, func(t *testing.T, g *rig) {
		g.fill(1)
		receipts := rigReceipts(g.poll("a", 1))
		replies := make(chan *apitest.Reply, 2)
		receive := func(body apitest.JSON) {
			go func() {
				reply, _ := g.Try(t.Context(), "POST", g.groupPath+"/receive", body) // the one left waiting is cut off
				replies <- reply
			}()
		}
		receive(apitest.JSON{"consumer": "b", "wait": "30s"})
		time.Sleep(rigQuiet) // an ack lingers only beside another waiter
		receive(apitest.JSON{"consumer": "a", "wait": "30s", "ack": receipts})
		g.until("lag", 0)
		ids := g.fill(1)
		(<-replies).Want(200).Has("messages.*.id", ids).Has("stale", nil)
	})
}

func TestPollWhoseClientHasGoneTakesNothing(t *testing.T) {
	inGroupModes(t, []string{"cluster", "shared", "ordered"}, apitest.JSON{"lease": "1h"}, func(t *testing.T, g *rig) {
		ctx, hangUp := context.WithCancel(t.Context())
		gone := make(chan struct{})
		go func() {
			defer close(gone)
			_, _ = g.Try(ctx, "POST", g.groupPath+"/receive", apitest.JSON{"consumer": "gone", "wait": "60s"})
		}()
		g.untilActive("gone")
		hangUp()
		<-gone
		time.Sleep(rigQuiet) // nothing tells a client that the server has seen its socket close
		ids := g.fill(1)
		g.await("b", 1).Has("messages.*.id", ids).Has("messages.0.attempt", 1)
	})
}

func TestExpiredLeaseCostsAnAttemptAndStalesOnlyOnRedelivery(t *testing.T) {
	inGroupModes(t, groupModes, nil, func(_ *testing.T, g *rig) {
		ids := g.fill(2)
		first := g.brief("a", 1)
		second := g.brief("a", 1).Has("messages.*.id", ids[:1]).Has("messages.0.attempt", 2)
		g.stale(rigReceipts(first)...)
		g.settle("ack", rigReceipts(second)...)
		g.poll("a", 10).Has("messages.*.id", ids[1:]).Has("messages.0.attempt", 1)
	})
}

func TestWaitingPollGetsAMessageWhenItsLeaseEnds(t *testing.T) {
	inGroupModes(t, []string{"cluster", "shared", "ordered"}, apitest.JSON{"lease": "200ms"}, func(_ *testing.T, g *rig) {
		ids := g.fill(1)
		g.poll("a", 1)
		g.await("b", 1).Has("messages.*.id", ids).Has("messages.0.attempt", 2)
	})
}

func TestExtendKeepsAMessageAndItsReceipt(t *testing.T) {
	inGroupModes(t, groupModes, nil, func(_ *testing.T, g *rig) {
		g.fill(1)
		receipts := rigReceipts(g.call("receive", apitest.JSON{"consumer": "a", "lease": "100ms"}))
		g.call("extend", apitest.JSON{"receipts": receipts, "lease": "1h"}).Has("stale", []any{})
		time.Sleep(rigQuiet)
		g.status().Has("in_flight", 1).Has("retrying", 0)
		g.settle("ack", receipts...)
	})
}

func TestNackWaitsOutEachBackoffAndTheLastRepeats(t *testing.T) {
	inGroupModes(t, groupModes, apitest.JSON{"backoff": []string{"50ms", "150ms"}, "max_attempts": 0}, func(t *testing.T, g *rig) {
		ids := g.fill(1)
		got := g.poll("a", 1)
		for i, backoff := range []time.Duration{50 * time.Millisecond, 150 * time.Millisecond, 150 * time.Millisecond} {
			started := time.Now()
			g.settle("nack", rigReceipts(got)...)
			got = g.await("a", 1).Has("messages.*.id", ids).Has("messages.0.attempt", i+2)
			if waited := time.Since(started); waited < backoff {
				t.Errorf("attempt %d came after %v", i+2, waited)
			}
		}
		g.nack(apitest.JSON{"delay": "1h"}, rigReceipts(got)...)
		g.stale(rigReceipts(got)...)
		g.nothing("a")
		g.status().Has("retrying", 1).Has("lag", 1).Has("in_flight", 0).Has("queues.0.next_offset", 0)
		g.call("retry-now", nil)
		g.poll("a", 1).Has("messages.0.attempt", 5)
	})
}

func TestFailingMessageHoldsUpOnlyWhatItsModeSays(t *testing.T) {
	t.Parallel()
	for mode, flows := range map[string][]int{"cluster": {}, "broadcast": {}, "shared": {1, 2, 3}, "ordered": {2, 3}} {
		g := newRig(t).group("g", mode, nil)
		g.send(apitest.JSON{"order_key": "k"}, apitest.JSON{"order_key": "k"}, apitest.JSON{"order_key": "other"}, apitest.JSON{})
		g.settle("nack", rigReceipts(g.poll("a", 1))...)
		g.poll("a", 10).Has("messages.*.offset", flows)
	}
}

func TestSharedConsumersMayOutnumberQueues(t *testing.T) {
	inGroupModes(t, groupAckModes, nil, func(_ *testing.T, g *rig) {
		for i, id := range g.fill(5) {
			g.poll(fmt.Sprint("c", i), 1).Has("messages.*.id", []string{id}).Has("offsets", nil)
		}
		g.call("receive", nil).Has("messages", []any{})
		g.status().Has("consumers.*.in_flight", []int{1, 1, 1, 1, 1})
		offsets := []apitest.JSON{{"queue": 0, "next_offset": 1}}
		g.Post(g.groupPath+"/commit", apitest.JSON{"consumer": "c0", "offsets": offsets}).Problem(409, "wrong_mode", "ack")
		g.Post(g.groupPath+"/receive", apitest.JSON{"commit": offsets}).Problem(409, "wrong_mode")
	})
}

func TestOtherKeysFlowPastAStuckOneAndItGoesOnAfterADeadLetter(t *testing.T) {
	t.Parallel()
	g := newRig(t).group("g", "ordered", apitest.JSON{"lease": "1h"})
	g.flood(20, apitest.JSON{"order_key": "stuck"})
	free := g.send(apitest.JSON{"order_key": "a"}, apitest.JSON{"order_key": "b"}, apitest.JSON{"order_key": "a"}, apitest.JSON{}, apitest.JSON{})
	stuck := g.poll("a", 1).Has("messages.0.offset", 0)
	got := g.poll("b", 10).Has("messages.*.id", []string{free[0], free[1], free[3], free[4]})
	g.call("receive", apitest.JSON{"ack": rigReceipts(got)}).Has("messages.*.id", free[2:3])
	g.status().Has("lag", 20_001)
	reply := g.waiter("c")
	g.bury("poison", rigReceipts(stuck)...)
	reply().Has("messages.*.offset", []int{1})
}

func TestReplyStopsAtItsByteLimitAndTheRestFollows(t *testing.T) {
	t.Parallel()
	g := newRig(t).group("g", "shared", nil)
	unchecked := g.unchecked()
	for range 3 {
		unchecked.Post(g.topic+"/raw", strings.Repeat("x", 3<<20), apitest.Header("Content-Type", "text/plain")).Want(201)
	}
	for _, want := range []int{2, 1} {
		reply := unchecked.Post(g.groupPath+"/receive", nil).Want(200)
		if got := bytes.Count(reply.Body, []byte(`"receipt"`)); got != want || len(reply.Body) > 8<<20 {
			t.Errorf("%d messages in %d bytes, want %d", got, len(reply.Body), want)
		}
	}
}

func TestPriorityTopicGivesTheHighestLevelFirst(t *testing.T) {
	t.Parallel()
	r := newRig(t, apitest.JSON{"priority_levels": 3})
	g := r.group("g", "shared", nil)
	ids := g.send(apitest.JSON{}, apitest.JSON{"priority": 2}, apitest.JSON{"priority": 1}, apitest.JSON{"priority": 2})
	g.poll("a", 1).Has("messages.*.id", ids[1:2])
	urgent := g.send(apitest.JSON{"priority": 2})
	g.poll("a", 10).Has("messages.*.id", []string{ids[3], urgent[0], ids[2], ids[0]}).Has("messages.*.priority", []int{2, 2, 1, 0})

	r.Post(r.topic+"/messages", apitest.JSON{"body": 1, "order_key": "k"}).Problem(400, "invalid", "order_key")
	r.Post(r.topic+"/messages", apitest.JSON{"body": 1, "priority": 3}).Problem(400, "invalid", "priority")
	for _, mode := range []string{"cluster", "broadcast", "ordered"} {
		r.Put(r.topic+"/groups/"+mode, apitest.JSON{"mode": mode}).Problem(400, "invalid", "shared")
	}
}

func TestBadConsumingCallsNameTheirFault(t *testing.T) {
	t.Parallel()
	g := newRig(t).group("g", "cluster", nil)
	g.fill(1)
	for _, c := range [][3]string{
		{"receive", `{}`, "consumer"},
		{"receive", `{"consumer": "a b"}`, "consumer"},
		{"receive", `{"consumer": "a", "max": 0}`, "max"},
		{"receive", `{"consumer": "a", "max": 1001}`, "max"},
		{"receive", `{"consumer": "a", "wait": "61s"}`, "wait"},
		{"receive", `{"consumer": "a", "wait": 5}`, "wait"},
		{"receive", `{"consumer": "a", "lease": "99ms"}`, "lease"},
		{"receive", `{"consumer": "a", "ack": ["?"]}`, "ack"},
		{"commit", `{"consumer": "a"}`, "offsets"},
		{"commit", `{"offsets": []}`, "consumer"},
		{"commit", `{"consumer": "a", "offsets": [{"queue": 1, "next_offset": 0}]}`, "queue"},
		{"commit", `{"consumer": "a", "offsets": [{"queue": 0, "next_offset": -1}]}`, "next_offset"},
		{"ack", `{}`, "receipts"},
		{"nack", `{"receipts": ["nonsense"]}`, "receipts"},
		{"nack", `{"receipts": [], "delay": "-1s"}`, "delay"},
		{"extend", `{"receipts": [], "lease": "13h"}`, "lease"},
		{"seek", `{}`, "to"},
		{"seek", `{"to": "yesterday"}`, "to"},
		{"seek", `{"to": "latest", "consumer": "a"}`, "consumer"},
		{"seek", `{"offsets": [{"queue": 0, "next_offset": 2}]}`, "next_offset"},
		{"seek", `{"offsets": [{"queue": 0}]}`, "next_offset"},
		{"seek", `{"offsets": [{"next_offset": 1}]}`, "queue"},
		{"blocked/skip", `{"ids": ["x"]}`, "ids"},
		{"dead-letters/redrive", `{}`, "all"},
		{"dead-letters/purge", `{"error": ""}`, "error"},
		{"dead-letters/purge", `{"all": false}`, "all"},
		{"dead-letters/purge", `{"ids": []}`, "ids"},
		{"dead-letters/purge", `{"all": true, "error": "x"}`, "one of"},
	} {
		t.Run(c[0]+c[1], func(t *testing.T) { g.For(t).Post(g.groupPath+"/"+c[0], c[1]).Problem(400, "invalid", c[2]) })
	}
	g.Post(g.groupPath+"/receive", `{"consumer": "a", "maximum": 1}`).Problem(400, "unknown_field", "maximum")
	g.Post(g.groupPath+"s/receive", `{"consumer": "a"}`).Problem(404, "not_found", "PUT")
	g.Get(g.groupPath+"/stream").Problem(400, "invalid", "consumer")
	g.status().Has("in_flight", 0).Has("lag", 1)
}
