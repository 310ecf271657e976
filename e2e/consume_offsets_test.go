package e2e

import (
	"slices"
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
)

func TestWhatIsNotCommittedComesAgainAtNoCost(t *testing.T) {
	inGroupModes(t, groupOffsetModes, nil, func(_ *testing.T, g *rig) {
		ids := g.fill(5)
		lost := g.poll("a", 3)
		again := g.poll("a", 4).Has("messages.*.id", ids[:4]).Has("messages.*.attempt", []int{1, 1, 1, 1})
		again.Has("offsets", []apitest.JSON{{"queue": 0, "next_offset": 4, "epoch": lost.Value("messages.0.epoch")}})
		g.status().Has("queues.0.holder", "a")
		last := g.call("receive", apitest.JSON{"consumer": "a", "commit": again.Value("offsets")}).Has("messages.*.id", ids[4:])
		g.commit("a", last.Value("offsets")).Has("stale", []any{})
		g.status().Has("lag", 0).Has("queues.0.next_offset", 5).Has("queues.0.holder", nil)
	})
}

func TestReceivingAgainDoesNotRenewTheLease(t *testing.T) {
	inGroupModes(t, groupOffsetModes, apitest.JSON{"lease": "200ms"}, func(t *testing.T, g *rig) {
		g.fill(1)
		apitest.Eventually(t, "a second attempt", func() bool { return g.poll("a", 1).Int("messages.0.attempt") > 1 })
	})
}

func TestCommitIsStaleOnlyForItsThreeReasons(t *testing.T) {
	inGroupModes(t, groupOffsetModes, nil, func(_ *testing.T, g *rig) {
		g.fill(5)
		epoch := g.poll("a", 3).Int("messages.0.epoch")
		to := func(next, epoch int) []apitest.JSON {
			return []apitest.JSON{{"queue": 0, "next_offset": next, "epoch": epoch}}
		}
		g.commit("a", to(2, epoch-1)).Has("stale", []int{0})
		g.commit("b", to(2, epoch)).Has("stale", []int{0})
		g.commit("a", to(4, epoch)).Has("stale", []int{0})
		g.call("receive", apitest.JSON{"consumer": "a", "max": 1, "commit": to(4, epoch)}).Has("stale", []int{0}).Has("messages.0.offset", 0)
		g.commit("a", []apitest.JSON{{"queue": 0, "next_offset": 2}}).Has("stale", []any{})
		g.commit("a", to(1, epoch-1)).Has("stale", []any{})
		g.commit("a", to(2, epoch)).Has("stale", []any{})
		g.status().Has("queues.0.next_offset", 2)
	})
}

func TestStaleCommitEntryLeavesTheOthersApplied(t *testing.T) {
	t.Parallel()
	g := newRig(t, apitest.JSON{"queues": 2}).group("g", "cluster", nil)
	g.spread(1)
	g.poll("a", 1000)
	g.commit("a", []apitest.JSON{{"queue": 0, "next_offset": 999}, {"queue": 1, "next_offset": 1}}).Has("stale", []int{0})
	g.status().Has("queues.*.next_offset", []int{0, 1})
}

func TestNoCommitPassesANackedOrReleasedMessage(t *testing.T) {
	inGroupModes(t, groupOffsetModes, apitest.JSON{"backoff": []string{"0s"}}, func(_ *testing.T, g *rig) {
		ids := g.fill(3)
		got := g.poll("a", 3)
		for _, action := range []string{"nack", "release"} {
			g.settle(action, rigReceipts(got)[1])
			g.stale(rigReceipts(got)[1:]...)
			g.commit("a", got.Value("offsets")).Has("stale", []int{0})
			g.commit("a", []apitest.JSON{{"queue": 0, "next_offset": 2}}).Has("stale", []int{0})
			again := g.poll("a", 3).Has("messages.*.id", ids).Has("messages.*.attempt", []int{1, 2, 1})
			g.commit("a", got.Value("offsets")).Has("stale", []int{0})
			got = again
		}
		g.commit("a", got.Value("offsets")).Has("stale", []any{})
		g.status().Has("lag", 0)
	})
}

func TestOnlyTheMessageThatCrashesItsConsumerRunsOutOfAttempts(t *testing.T) {
	inGroupModes(t, groupOffsetModes, apitest.JSON{"max_attempts": 2}, func(_ *testing.T, g *rig) {
		ids := g.fill(5)
		g.brief("a", 3)
		g.settle("ack", rigReceipts(g.poll("a", 10).Has("messages.*.id", ids[:1]).Has("messages.0.attempt", 2))...)
		g.brief("a", 10).Has("messages.*.id", ids[1:2]).Has("messages.0.attempt", 1)
		g.brief("a", 10).Has("messages.*.id", ids[1:2]).Has("messages.0.attempt", 2)
		g.settle("ack", rigReceipts(g.poll("a", 10).Has("messages.*.id", ids[2:3]).Has("messages.0.attempt", 1))...)
		g.poll("a", 10).Has("messages.*.id", ids[3:])
		g.Get(g.groupPath+"/dead-letters").Has("messages.*.id", ids[1:2]).Has("messages.0.error", "lease expired")
	})
}

func TestChangeOfHolderStalesTheOldCommit(t *testing.T) {
	t.Parallel()
	g := newRig(t).group("g", "cluster", nil)
	g.fill(2)
	late := g.brief("a", 1)
	g.commit("a", late.Value("offsets")).Has("stale", []any{})
	overtaken := g.brief("a", 1)
	taken := g.poll("b", 1).Has("messages.0.offset", 1)
	g.nothing("a")
	g.commit("a", overtaken.Value("offsets")).Has("stale", []int{0})
	g.commit("b", taken.Value("offsets")).Has("stale", []any{})
}

func TestActiveConsumersShareTheQueuesEvenly(t *testing.T) {
	t.Parallel()
	g := newRig(t, apitest.JSON{"queues": 4}).group("g", "cluster", apitest.JSON{"lease": "1h"})
	g.spread(1)
	all := g.poll("a", 1000)
	g.status().Has("queues.*.holder", []string{"a", "a", "a", "a"})
	g.nothing("b")
	g.commit("a", all.Value("offsets"))
	g.spread(1)
	g.poll("a", 1000)
	g.poll("b", 1000)
	holders := g.status().Has("consumers.*.name", []string{"a", "b"}).Texts("queues.*.holder")
	if slices.Sort(holders); !slices.Equal(holders, []string{"a", "a", "b", "b"}) {
		t.Errorf("the holders are %v", holders)
	}
}

func TestShareOfAConsumerThatLeftGoesToOneThatWaits(t *testing.T) {
	t.Parallel()
	g := newRig(t, apitest.JSON{"queues": 4}).group("g", "cluster", apitest.JSON{"lease": "300ms"})
	g.nothing("left")
	total := g.spread(1)
	stream := g.Stream(g.groupPath + "/stream?consumer=stays&lease=1h&max_in_flight=1000")
	for range total {
		stream.Next().Has("attempt", 1)
	}
}

func TestEveryBroadcastConsumerHasAPlaceOfItsOwn(t *testing.T) {
	t.Parallel()
	g := newRig(t).group("g", "broadcast", apitest.JSON{"start": "latest"})
	g.nothing("a")
	g.nothing("b")
	ids := g.fill(2)
	g.settle("nack", rigReceipts(g.poll("a", 1))...)
	g.commit("b", g.poll("b", 10).Has("messages.*.id", ids).Value("offsets")).Has("stale", []any{})
	g.nothing("c")
	g.status().Has("consumers.*.name", []string{"a", "b", "c"}).Has("consumers.*.lag", []int{2, 0, 0}).Has("lag", 2)
	g.call("seek", apitest.JSON{"to": "earliest", "consumer": "c"})
	g.poll("c", 10).Has("messages.*.id", ids)
	g.nothing("b")
	g.Post(g.groupPath+"/seek", apitest.JSON{"to": "earliest", "consumer": "d"}).Problem(404, "not_found")
}

func TestIdleBroadcastConsumerIsForgottenButAStreamingOneIsNot(t *testing.T) {
	t.Parallel()
	g := newRig(t).group("g", "broadcast", apitest.JSON{"consumer_expiry": "1s"})
	ids := g.fill(3)
	stream := g.Stream(g.groupPath + "/stream?consumer=live")
	for range ids {
		g.settle("ack", stream.Next().Text("receipt"))
	}
	g.settle("ack", rigReceipts(g.poll("idle", 1))...)
	g.until("expired", 2)
	g.status().Has("consumers.*.name", []string{"live"}).Has("lag", 0)
	stream.Quiet(rigQuiet)
	g.poll("idle", 10).Has("messages.*.id", ids)
}
