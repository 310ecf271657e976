package e2e

import (
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/apitest"
)

func TestMaxInFlightHoldsAStreamBackUntilAnAckOrAChange(t *testing.T) {
	inGroupModes(t, groupModes, apitest.JSON{"max_in_flight": 2}, func(_ *testing.T, g *rig) {
		ids := g.fill(5)
		stream := g.Stream(g.groupPath + "/stream?consumer=a")
		first := stream.Next().Has("id", ids[0]).Text("receipt")
		stream.Next().Has("id", ids[1])
		g.status().Has("max_in_flight", 2).Has("in_flight", 2).Has("rate", nil)
		g.settle("ack", first)
		stream.Next().Has("id", ids[2])
		g.status().Has("in_flight", 2)
		g.Put(g.groupPath, apitest.JSON{"max_in_flight": nil}).Want(200).Has("max_in_flight", nil)
		stream.Next().Has("id", ids[3])
	})
}

func TestRateSpacesDeliveriesOutAndCanBeChanged(t *testing.T) {
	inGroupModes(t, groupModes, apitest.JSON{"rate": 0.001}, func(t *testing.T, g *rig) {
		ids := g.fill(60)
		began := time.Now()
		g.settle("ack", rigReceipts(g.poll("a", 10).Has("messages.*.id", ids[:1]))...)
		g.nothing("a")
		stream := g.Stream(g.groupPath + "/stream?consumer=a&max_in_flight=100")
		g.Put(g.groupPath, apitest.JSON{"rate": 100}).Want(200).Has("rate", 100)
		for _, id := range ids[1:] {
			stream.Next().Has("id", id)
		}
		if took := time.Since(began); took < 585*time.Millisecond {
			t.Errorf("59 deliveries at 100 a second, with the burst used up, took %v", took)
		}
	})
}

func TestReleaseWithADelayCostsNoAttemptAndKeepsOrder(t *testing.T) {
	inGroupModes(t, groupModes, apitest.JSON{"max_attempts": 1}, func(t *testing.T, g *rig) {
		ids := g.fill(2, apitest.JSON{"order_key": "k"})
		release := func(got *apitest.Document, delay string) {
			g.call("release", apitest.JSON{"receipts": rigReceipts(got), "delay": delay}).Has("stale", []any{})
		}
		release(g.poll("a", 1), "1h")
		g.status().Has("retrying", 1).Has("in_flight", 0).Has("dead", 0)
		g.Get(g.topic+"/messages/"+ids[0]).Has("groups.0.status", "retrying")
		if g.status().Text("mode") == "shared" {
			g.settle("ack", rigReceipts(g.poll("a", 10).Has("messages.*.id", ids[1:]))...)
		}
		g.nothing("a")
		g.call("retry-now", nil)
		got := g.poll("a", 1).Has("messages.*.id", ids[:1])
		began := time.Now()
		release(got, "100ms")
		g.await("a", 1).Has("messages.*.id", ids[:1]).Has("messages.0.attempt", 1)
		if took := time.Since(began); took < 100*time.Millisecond {
			t.Errorf("it came again after %v", took)
		}
		g.Post(g.groupPath+"/release", `{"receipts": [], "delay": 5}`).Problem(400, "invalid", "delay")
		g.Post(g.groupPath+"/ack", `{"receipts": [], "delay": "5s"}`).Problem(400, "unknown_field", "delay")
	})
}

func TestAPausedScheduleRunsOnlyByHandAndMakesNothingUp(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	path := s.path + "/schedules/tick"
	for _, action := range []string{"/pause", "/resume", "/run"} {
		s.Post(path+action, nil).Problem(404, "not_found", "no schedule")
	}
	next := s.Put(path, `{"cron": "@every 1h", "message": {"body": 1}}`).Want(201).Has("paused", false).Time("next_at")
	s.Post(path+"/resume", nil).Want(200).Has("next_at", next)
	s.Post(path+"/pause", nil).Want(200).Has("paused", true).Has("next_at", nil).Has("upcoming", []any{})
	s.Put(path, `{"cron": "never"}`).Problem(400, "invalid", "cron")
	s.Put(path, `{"cron": "* * * * * *"}`).Want(200).Has("paused", true).Has("next_at", nil)

	// Another schedule shows that seconds go by.
	clock := newSite(t)
	clock.Put(clock.path+"/schedules/tick", `{"cron": "* * * * * *", "message": {"body": 1}}`).Want(201)
	clock.await(2)
	clock.Delete(clock.path + "/schedules/tick").Want(204)
	id := s.Post(path+"/run", nil, idempotencyKey("k")).Want(201).Has("offset", 0).Text("id")
	s.Post(path+"/run", nil, idempotencyKey("k")).Want(201).Has("id", id)
	s.log().Has("messages.*.schedule", []string{"tick"})
	ran := s.Get(path).Has("paused", true).Time("last_at")

	if next := s.Post(path+"/resume", nil).Want(200).Has("paused", false).Time("next_at"); next.Before(ran) {
		t.Errorf("it goes on at %v, which the pause had missed", next)
	}
	s.await(2)
	s.Delete(path).Want(204)
}

func TestBothLimitsHoldAcrossNodesAndARestart(t *testing.T) {
	t.Parallel()
	first := apitest.Start(t)
	second := apitest.StartOn(t, first.DatabaseURL)
	here := newRigOn(t, first.Client).group("g", "shared", apitest.JSON{"max_in_flight": 1, "lease": "1h"})
	there := here.via(second.Client)
	ids := here.fill(4)
	held := here.poll("a", 10).Has("messages.*.id", ids[:1])
	there.nothing("b")
	reply := there.waiter("c")
	here.settle("ack", rigReceipts(held)...)
	reply().Has("messages.*.id", ids[1:2])

	here.Put(here.groupPath, apitest.JSON{"max_in_flight": nil, "rate": 0.001}).Want(200)
	there.poll("b", 10).Has("messages.*.id", ids[2:3])
	first.Kill()
	first.Restart()
	here.call("seek", apitest.JSON{"to": "earliest"})
	here.nothing("a")
	there.nothing("b")
}

func TestAPushGroupKeepsToItsRateAndDropsWhatIsPastItsTTL(t *testing.T) {
	t.Parallel()
	h := newHook(t)
	g := newRig(t).pushGroup("g", h.URL, apitest.JSON{"rate": 0.001})
	ids := g.send(apitest.JSON{}, apitest.JSON{"ttl": "1ms"}, apitest.JSON{})
	g.until("finished", 1)
	g.status().Has("lag", 2).Has("in_flight", 0)
	g.Put(g.groupPath, apitest.JSON{"rate": 2}).Want(200)
	if got := h.await(2)[1].id; got != ids[2] {
		t.Errorf("the second push is %s, want %s", got, ids[2])
	}
	g.status().Has("ttl_expired", 1)
}
