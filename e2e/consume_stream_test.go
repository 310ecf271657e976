package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/apitest"
)

func TestGroupStreamStopsAtMaxInFlight(t *testing.T) {
	inGroupModes(t, groupModes, nil, func(_ *testing.T, g *rig) {
		stream := g.Stream(g.groupPath + "/stream?consumer=a&max_in_flight=2")
		ids := g.fill(4)
		first := stream.Next().Has("id", ids[0]).Has("attempt", 1).Text("receipt")
		stream.Next().Has("id", ids[1])
		stream.Quiet(rigQuiet)
		g.settle("ack", first)
		stream.Next().Has("id", ids[2])
		stream.Quiet(rigQuiet)
	})
}

func TestWhatAGroupStreamSentStaysLeasedAfterItCloses(t *testing.T) {
	inGroupModes(t, []string{"cluster", "shared", "ordered"}, nil, func(_ *testing.T, g *rig) {
		g.fill(1)
		stream := g.Stream(g.groupPath + "/stream?consumer=a")
		receipt := stream.Next().Text("receipt")
		stream.Close()
		g.call("receive", apitest.JSON{"consumer": "b", "wait": rigQuiet.String()}).Has("messages", []any{})
		g.settle("ack", receipt)
	})
}

func TestSettlingRenewsTheLeasesOfWhatWasSentAfter(t *testing.T) {
	inGroupModes(t, groupModes, nil, func(_ *testing.T, g *rig) {
		g.fill(2)
		stream := g.Stream(g.groupPath + "/stream?consumer=a&lease=1h")
		first, second := stream.Next().Text("receipt"), stream.Next().Text("receipt")
		g.call("extend", apitest.JSON{"receipts": []string{second}, "lease": "2s"})
		g.settle("ack", first)
		stream.Quiet(2*time.Second + rigQuiet)
		g.settle("ack", second)
	})
}

func TestNewStreamReplacesTheOldAndLastEventIDIsNoCommit(t *testing.T) {
	inGroupModes(t, groupOffsetModes, nil, func(t *testing.T, g *rig) {
		ids := g.fill(2)
		path := g.groupPath + "/stream?consumer=a"
		old := g.Stream(path)
		old.Next()
		old.Next()
		fresh := g.Stream(path, apitest.Header("Last-Event-ID", cmp.Or(old.LastID, ids[1])))
		fresh.Next().Has("id", ids[0]).Has("attempt", 1)
		last := fresh.Next().Has("id", ids[1])
		if rest := old.Rest(); len(rest) != 1 || rest[0].Name != "replaced" {
			t.Errorf("the old stream ended with %v", rest)
		}
		g.commit("a", []apitest.JSON{{"queue": 0, "next_offset": 2, "epoch": last.Value("epoch")}}).Has("stale", []any{})
		g.status().Has("lag", 0)
	})
}

func TestGroupStreamSendsRetriesAndExpiredLeasesAgain(t *testing.T) {
	inGroupModes(t, groupModes, apitest.JSON{"backoff": []string{"20ms"}}, func(_ *testing.T, g *rig) {
		id := g.fill(1)[0]
		stream := g.Stream(g.groupPath + "/stream?consumer=a&max_in_flight=1")
		g.settle("nack", stream.Next().Text("receipt"))
		receipt := stream.Next().Has("id", id).Has("attempt", 2).Text("receipt")
		g.call("extend", apitest.JSON{"receipts": []string{receipt}, "lease": "100ms"})
		stream.Next().Has("id", id).Has("attempt", 3)
	})
}

// churn is consumers that come and go, and what they have settled.
type churn struct {
	mu      sync.Mutex
	settled map[string]int
}

// work receives a few times under a new name, and dies holding the last batch.
func (c *churn) work(ctx context.Context, g *rig, consumer string) error {
	for round := range 4 {
		reply, err := g.Try(ctx, "POST", g.groupPath+"/receive", apitest.JSON{"consumer": consumer, "max": 4, "wait": "50ms"})
		if err != nil || round == 3 {
			return err
		}
		var got api.Received
		if err := json.Unmarshal(reply.Body, &got); err != nil || reply.Status != 200 {
			return fmt.Errorf("receive: %s", reply.Body)
		}
		for _, m := range got.Messages {
			if reply, err = g.Try(ctx, "POST", g.groupPath+"/ack", apitest.JSON{"receipts": []string{*m.Receipt}}); err != nil {
				return err
			}
			var acked api.StaleReceipts
			if err := json.Unmarshal(reply.Body, &acked); err != nil || reply.Status != 200 {
				return fmt.Errorf("ack: %s", reply.Body)
			}
			c.mu.Lock()
			if len(acked.Stale) == 0 {
				c.settled[m.ID]++
			}
			c.mu.Unlock()
		}
	}
	return nil
}

func (c *churn) count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.settled)
}

func TestEveryMessageIsSettledOnceAsConsumersJoinLeaveAndDie(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"cluster", "shared", "ordered"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			g := newRig(t, apitest.JSON{"queues": 4}).group("g", mode, apitest.JSON{"lease": "150ms", "max_attempts": 0})
			var ids []string
			for key := range 12 {
				ids = append(ids, g.fill(5, apitest.JSON{"order_key": fmt.Sprint(key)})...)
			}
			ctx, cancel := context.WithTimeout(t.Context(), apitest.Patience)
			defer cancel()
			c := churn{settled: map[string]int{}}
			var workers sync.WaitGroup
			for worker := range 3 {
				workers.Go(func() {
					for life := 0; c.count() < len(ids); life++ {
						if err := c.work(ctx, g, fmt.Sprintf("w%d-%d", worker, life)); err != nil {
							t.Error(err)
							return
						}
					}
				})
			}
			workers.Wait()
			for _, id := range ids {
				if c.settled[id] != 1 {
					t.Errorf("%s was settled %d times", id, c.settled[id])
				}
			}
			g.status().Has("lag", 0).Has("dead", 0).Has("finished", len(ids))
		})
	}
}

func TestGroupsWorkAcrossNodesAndRestarts(t *testing.T) {
	t.Parallel()
	one := apitest.Start(t)
	two := apitest.StartOn(t, one.DatabaseURL)
	var checks []func()
	for _, mode := range groupModes {
		g := newRigOn(t, one.Client).group("g", mode, nil)
		there := g.via(two.Client)
		reply := there.waiter("a")
		ids := g.fill(1)
		g.settle("ack", rigReceipts(reply().Has("messages.*.id", ids))...)

		ids = g.fill(3)
		receipts := rigReceipts(there.poll("a", 3).Has("messages.*.id", ids))
		g.nack(apitest.JSON{"delay": "1h"}, receipts[2])
		there.stale(receipts[2])
		checks = append(checks, func() {
			g.status().Has("lag", 3).Has("in_flight", 2).Has("retrying", 1)
			g.settle("ack", receipts[:2]...)
			g.call("retry-now", nil)
			there.poll("a", 3).Has("messages.*.id", ids[2:]).Has("messages.0.attempt", 2)
		})
	}
	g := newRigOn(t, one.Client).group("g", "cluster", nil)
	old := g.Stream(g.groupPath + "/stream?consumer=a")
	two.Stream(g.groupPath + "/stream?consumer=a")
	if event := old.Next(); event.Name != "replaced" {
		t.Errorf("a stream that was replaced on another node got %q", event.Name)
	}
	one.Kill()
	one.Restart()
	for _, check := range checks {
		check()
	}
}
