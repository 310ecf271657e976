package e2e

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/apitest"
)

func TestMaxAttemptsIsExactAndTheDeadLetterShowsAtOnce(t *testing.T) {
	inGroupModes(t, groupModes, apitest.JSON{"max_attempts": 3, "backoff": []string{"1ms", "1ms", "1h"}}, func(_ *testing.T, g *rig) {
		ids := g.send(apitest.JSON{"body": "坏", "order_key": "k", "tag": "paid", "keys": []string{"A-1"}}, apitest.JSON{"order_key": "k"})
		for attempt := 1; attempt <= 3; attempt++ {
			got := g.await("a", 1)
			if got.Text("messages.0.id") == ids[1] { // in a shared group nothing holds it up
				got = g.await("a", 1)
			}
			got.Has("messages.0.id", ids[0]).Has("messages.0.attempt", attempt)
			g.nack(apitest.JSON{"error": fmt.Sprint("declined ", attempt)}, rigReceipts(got)...)
		}
		g.Get(g.groupPath+"/dead-letters").Has("messages.*.id", ids[:1]).Has("messages.0.attempt", 3).
			Has("messages.0.error", "declined 3").Has("messages.0.body", "坏").Has("messages.0.keys", []string{"A-1"})
		g.status().Has("dead", 1).Has("lag", 1).Has("retrying", 0)
	})
}

func TestRedriveReachesOnlyTheGroupThatFailed(t *testing.T) {
	inGroupModes(t, groupModes, nil, func(_ *testing.T, g *rig) {
		other := g.group("other", "shared", nil)
		ids := g.fill(1)
		other.settle("ack", rigReceipts(other.poll("a", 1))...)
		g.bury("bad", rigReceipts(g.poll("a", 1))...)
		for range 2 {
			g.call("dead-letters/redrive", apitest.JSON{"ids": ids}).Has("count", 1)
			g.call("dead-letters/redrive", apitest.JSON{"ids": ids}).Has("count", 0)
			g.status().Has("dead", 0).Has("lag", 1)
			got := g.poll("a", 10).Has("messages.*.id", ids).Has("messages.0.redriven", true).Has("messages.0.attempt", 1)
			g.nack(apitest.JSON{"delay": "1ms"}, rigReceipts(got)...)
			g.bury("again", rigReceipts(g.await("a", 1).Has("messages.0.redriven", true).Has("messages.0.attempt", 2))...)
			g.Get(g.groupPath+"/dead-letters").Has("messages.*.error", []string{"again"})
		}
		stream := g.Stream(g.groupPath + "/stream?consumer=a")
		g.call("dead-letters/redrive", apitest.JSON{"all": true})
		g.settle("ack", stream.Next().Has("id", ids[0]).Text("receipt"))
		g.status().Has("dead", 0).Has("lag", 0)
		other.nothing("a")
		g.Get(g.topic).Has("appended", 1)
	})
}

func TestRedriveInBroadcastReachesOnlyTheConsumerThatFailed(t *testing.T) {
	t.Parallel()
	g := newRig(t).group("g", "broadcast", nil)
	ids := g.fill(1)
	g.settle("ack", rigReceipts(g.poll("a", 1))...)
	g.bury("bad", rigReceipts(g.poll("b", 1))...)
	g.Get(g.groupPath+"/dead-letters").Has("messages.*.consumer", []string{"b"})
	g.call("dead-letters/redrive", apitest.JSON{"all": true}).Has("count", 1)
	g.nothing("a")
	g.poll("b", 1).Has("messages.*.id", ids)
}

func TestRedrivenMessageIsItsQueuesOnlyDelivery(t *testing.T) {
	inGroupModes(t, groupOffsetModes, nil, func(_ *testing.T, g *rig) {
		ids := g.fill(4)
		g.bury("bad", rigReceipts(g.poll("a", 2))...)
		g.call("dead-letters/redrive", apitest.JSON{"all": true}).Has("count", 2)
		for i := range 2 {
			g.poll("a", 10).Has("messages.*.id", ids[i:i+1])
			g.commit("a", g.poll("a", 10).Has("messages.*.id", ids[i:i+1]).Value("offsets")).Has("stale", []any{})
			g.status().Has("lag", 3-i).Has("queues.0.next_offset", 2)
		}
		g.poll("a", 10).Has("messages.*.id", ids[2:])
	})
}

func TestDeadLettersAreSearchedPagedAndPurged(t *testing.T) {
	t.Parallel()
	g := newRig(t).group("g", "shared", nil)
	ids, path := g.fill(4), g.groupPath+"/dead-letters"
	receipts := rigReceipts(g.poll("a", 4))
	g.bury("超时 timeout", receipts[:2]...)
	g.bury("100% wrong\x00", receipts[2])
	g.bury(strings.Repeat("长", 2000), receipts[3])

	next := g.Get(path+"?limit=3").Has("messages.*.id", ids[:3]).Text("next_page")
	g.Get(path+"?limit=3&page="+next).Has("messages.*.id", ids[3:]).Has("next_page", nil)
	g.Get(path+"?error="+url.QueryEscape("超时")).Has("messages.*.id", ids[:2])
	g.Get(path+"?error=%25").Has("messages.*.id", ids[2:3])
	g.Get(path+"/errors").Has("errors.0", apitest.JSON{"error": "超时 timeout", "count": 2})

	g.call("dead-letters/redrive", apitest.JSON{"error": "timeout", "dry_run": true}).Has("count", 2)
	g.call("dead-letters/purge", apitest.JSON{"all": true, "dry_run": true}).Has("count", 4)
	g.status().Has("dead", 4).Has("lag", 0)
	g.call("dead-letters/purge", apitest.JSON{"error": "timeout"}).Has("count", 2)
	g.call("dead-letters/purge", apitest.JSON{"ids": ids[1:3]}).Has("count", 1)
	g.Get(path).Has("messages.*.id", ids[3:])
	g.status().Has("dead", 1)
	g.nothing("a")
}

func TestBlockedMessageWaitsForRetryNowOrASkip(t *testing.T) {
	inGroupModes(t, []string{"cluster", "broadcast", "ordered"}, apitest.JSON{"on_exhausted": "block", "max_attempts": 1}, func(_ *testing.T, g *rig) {
		ids := g.fill(2, apitest.JSON{"order_key": "k"})
		g.nack(apitest.JSON{"error": "first"}, rigReceipts(g.poll("a", 1))...)
		g.nothing("a")
		g.status().Has("blocked", 1).Has("dead", 0).Has("lag", 2)
		g.Get(g.groupPath+"/blocked").Has("messages.*.id", ids[:1]).Has("messages.0.error", "first").Has("messages.0.deliver_at", nil)

		g.call("retry-now", nil).Has("blocked", 0)
		g.nack(apitest.JSON{"error": "second"}, rigReceipts(g.poll("a", 1).Has("messages.0.attempt", 2))...)
		g.call("blocked/skip", apitest.JSON{"ids": ids[1:]}).Has("count", 0)
		stream := g.Stream(g.groupPath + "/stream?consumer=a")
		g.call("blocked/skip", apitest.JSON{"ids": ids[:1]}).Has("count", 1)
		stream.Next().Has("id", ids[1])
		g.Get(g.groupPath+"/dead-letters").Has("messages.*.id", ids[:1]).Has("messages.0.error", "second")
		g.Get(g.groupPath+"/blocked").Has("messages", []any{}).Has("full_queues", []any{})
	})
}

func TestBlockedListsBackoffsByPage(t *testing.T) {
	t.Parallel()
	g := newRig(t).group("g", "ordered", apitest.JSON{"backoff": []string{"1h"}})
	ids := g.send(apitest.JSON{"order_key": "a"}, apitest.JSON{"order_key": "b"}, apitest.JSON{}, apitest.JSON{"order_key": "c"})
	g.settle("nack", rigReceipts(g.poll("a", 10))...)
	page := g.Get(g.groupPath+"/blocked?limit=2").Has("messages.*.id", ids[:2])
	if due := page.Time("messages.0.deliver_at"); time.Until(due) < 50*time.Minute {
		t.Errorf("the retry is at %v", due)
	}
	g.Get(g.groupPath+"/blocked?page="+page.Text("next_page")).Has("messages.*.id", ids[3:]).Has("next_page", nil)
}

func TestBlockedSaysWhenAQueueHasTooManyWaitingKeys(t *testing.T) {
	t.Parallel()
	const keys = 4096
	g := newRig(t).group("g", "ordered", apitest.JSON{"lease": "1h"})
	g = g.via(g.unchecked())
	var messages []apitest.JSON
	for i := range 2 * (keys + 1) {
		messages = append(messages, apitest.JSON{"order_key": fmt.Sprint(i / 2)})
	}
	g.send(append(messages, apitest.JSON{"order_key": "last"})...)
	first := g.poll("a", 1)
	for range 5 {
		g.poll("a", 1000)
	}
	g.status().Has("in_flight", keys+1)
	g.Get(g.groupPath+"/blocked").Has("full_queues", []int{0})
	g.call("receive", apitest.JSON{"ack": rigReceipts(first)}).Has("messages.*.order_key", []string{"0", "last"})
}

func TestDeadLettersTakeTheirOwnBodiesOutOfAStoredBatch(t *testing.T) {
	t.Parallel()
	g := newRig(t).group("g", "shared", nil)
	long := strings.Repeat("订单", 20_000)
	g.Post("/v1/publish", apitest.JSON{"messages": []apitest.JSON{
		{"topic": g.name, "body": "first"}, {"topic": g.name, "body_base64": "", "tag": "empty"},
		{"topic": g.name, "body": long}, {"topic": g.name, "body_base64": "AP8=", "keys": []string{"last"}},
	}}).Want(201)
	got := g.poll("a", 10)
	g.bury("bad", rigReceipts(got)[1:]...)
	g.Get(g.groupPath+"/dead-letters").Has("messages.*.id", got.Texts("messages.*.id")[1:]).
		Has("messages.0.body_base64", "").Has("messages.0.tag", "empty").Has("messages.1.body", long).
		Has("messages.2.body_base64", "AP8=").Has("messages.2.keys", []string{"last"})
}

func TestDeadLettersKeepTheirOrderAcrossStoredBatchesAndGaps(t *testing.T) {
	t.Parallel()
	g := newRig(t).group("g", "shared", nil)
	ids := slices.Concat(g.fill(300), g.fill(1), g.fill(2))
	receipts := rigReceipts(g.poll("a", 1000))
	g.bury("bad", slices.Concat(receipts[5:200], receipts[201:302])...)
	g.Get(g.groupPath+"/dead-letters?limit=1000").Has("messages.*.id", slices.Concat(ids[5:200], ids[201:302])).
		Has("messages.195.offset", 201).Has("messages.195.body", 201)
	g.call("dead-letters/redrive", apitest.JSON{"ids": ids[250:251]}).Has("count", 1)
	g.poll("a", 10).Has("messages.*.id", ids[250:251])
}

func TestRetriesAreListedWithTheirErrorsAndPaged(t *testing.T) {
	t.Parallel()
	g := newRig(t).group("g", "shared", apitest.JSON{"backoff": []string{"1h"}})
	path, ids := g.groupPath+"/retries", g.fill(4)
	g.Get(path).Has("messages", []any{})
	receipts := rigReceipts(g.poll("a", 4))
	g.nack(apitest.JSON{"error": "no database"}, receipts[:3]...)
	g.bury("bad", receipts[3])
	g.call("dead-letters/redrive", apitest.JSON{"all": true})
	g.nack(apitest.JSON{"error": "still bad"}, rigReceipts(g.poll("a", 1))...)

	page := g.Get(path+"?limit=2").Has("messages.*.id", ids[:2]).Has("messages.0.error", "no database").Has("messages.0.attempt", 1)
	if wait := time.Until(page.Time("messages.0.deliver_at")); wait < 50*time.Minute || wait > 61*time.Minute {
		t.Errorf("the retry is in %v", wait)
	}
	g.Get(path+"?limit=2&page="+page.Text("next_page")).Has("messages.*.id", ids[2:]).Has("next_page", nil).
		Has("messages.1.error", "still bad").Has("messages.1.redriven", true).Has("messages.1.body", 3)
	g.call("retry-now", nil)
	g.settle("ack", rigReceipts(g.poll("a", 4))...)
	g.Get(path).Has("messages", []any{})
}
