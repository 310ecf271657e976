package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/apitest"
)

func TestRetentionSparesWhatAGroupHasNotFinished(t *testing.T) {
	t.Parallel()
	for _, mode := range groupModes {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			g := newRig(t, apitest.JSON{"queues": 1, "retention": "1ms"}).group("slow", mode, nil)
			g.nothing("a")
			ids := slices.Concat(g.fill(1), g.fill(1), g.fill(1))
			g.group("done", "shared", apitest.JSON{"start": "latest"})
			receipts := rigReceipts(g.poll("a", 2))
			g.settle("nack", receipts[1])
			g.settle("ack", receipts[0])
			g.untilStored(2)
			g.Get(g.topic).Has("retained_by", []string{"slow"}).Has("offsets.0.floor", 1)
			g.call("retry-now", nil).Has("expired", 0)
			g.settle("ack", rigReceipts(g.poll("a", 10).Has("messages.*.id", ids[1:]))...)
			g.untilStored(0)
			g.Get(g.topic).Has("retained_by", []any{}).Has("appended", 3)
			g.Post(g.topic+"/messages", apitest.JSON{"body": 1}).Has("offset", 3)
		})
	}
}

func TestGroupAndCursorThatRetentionOvertakesAreTold(t *testing.T) {
	inGroupModes(t, groupModes, nil, func(t *testing.T, g *rig) {
		ids := g.fill(5, apitest.JSON{"order_key": "k"})
		cursor := g.Get(g.topic + "/messages?max=1").Text("cursor")
		g.settle("ack", rigReceipts(g.poll("a", 1))...)
		leased := rigReceipts(g.poll("a", 2))
		g.Put(g.topic, apitest.JSON{"retention": "1ms", "keep_unconsumed": false}).Want(200)
		g.untilStored(0)
		g.Put(g.topic, apitest.JSON{"retention": "1h"}).Want(200).Has("retained_by", []any{})
		g.status().Has("expired", 4).Has("lag", 0).Has("in_flight", 0).Has("queues.0.next_offset", 5)
		g.Get(g.topic + "/messages/" + ids[0]).Want(404)

		g.nothing("a")
		g.stale(leased...)
		g.call("seek", apitest.JSON{"to": "earliest"}).Has("after.0.next_offset", 5)
		g.status().Has("expired", 4)
		g.Get(g.topic+"/messages?cursor="+cursor).Has("gap", true)
		g.Get(g.topic+"/messages").Has("gap", nil)
		if event := g.Stream(g.topic + "/stream?cursor=" + cursor).Next(); event.Name != "gap" {
			t.Errorf("the first event is %q", event.Name)
		}
		fresh := g.fill(1)
		g.poll("a", 10).Has("messages.*.id", fresh)
	})
}

func TestGapComesBeforeTheMessagesThatFollowIt(t *testing.T) {
	t.Parallel()
	g := newRig(t, apitest.JSON{"queues": 1, "retention": "1ms"}).group("g", "shared", nil)
	cursor := g.Get(g.topic + "/messages").Text("cursor")
	ids := slices.Concat(g.fill(1), g.fill(1))
	g.settle("ack", rigReceipts(g.poll("a", 1))...)
	g.untilStored(1)
	g.Get(g.topic+"/messages?cursor="+cursor).Has("gap", true).Has("messages.*.id", ids[1:])
	stream := g.Stream(g.topic+"/stream", apitest.Header("Last-Event-ID", cursor))
	if event := stream.Next(); event.Name != "gap" {
		t.Fatalf("the first event is %q: %s", event.Name, event.Body)
	}
	stream.Next().Has("id", ids[1])
	stream.Quiet(rigQuiet)
}

func TestRetryThatRetentionOvertakesCountsAsExpired(t *testing.T) {
	t.Parallel()
	g := newRig(t).group("g", "shared", apitest.JSON{"backoff": []string{"1h"}})
	g.fill(1)
	g.settle("nack", rigReceipts(g.poll("a", 1))...)
	g.Put(g.topic, apitest.JSON{"retention": "1ms", "keep_unconsumed": false}).Want(200)
	g.untilStored(0)
	g.call("retry-now", nil)
	g.nothing("a")
	g.status().Has("expired", 1).Has("lag", 0).Has("retrying", 0)
}

func TestDeadLetterOutlivesRetention(t *testing.T) {
	t.Parallel()
	g := newRig(t, apitest.JSON{"queues": 1, "retention": "1ms"}).group("g", "cluster", nil)
	ids := g.send(apitest.JSON{"body": "keep me", "properties": apitest.JSON{"a": "b"}})
	g.bury("bad", rigReceipts(g.poll("a", 1))...)
	g.untilStored(0)
	g.Get(g.groupPath+"/dead-letters").Has("messages.0.body", "keep me")
	g.call("dead-letters/redrive", apitest.JSON{"all": true})
	got := g.poll("a", 1).Has("messages.*.id", ids).Has("messages.0.body", "keep me").Has("messages.0.properties.a", "b")
	g.commit("a", got.Value("offsets")).Has("stale", []any{})
	g.status().Has("lag", 0).Has("dead", 0).Has("expired", 0)
}

func TestLastLeaseThatEndsUnwatchedStillMakesADeadLetter(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t)
	var groups []*rig
	var ids []string
	for range 3 {
		g := newRigOn(t, n.Client).group("g", "shared", apitest.JSON{"max_attempts": 1, "lease": "1s"})
		groups, ids = append(groups, g), append(ids, g.fill(1)...)
	}
	for _, g := range groups {
		g.poll("a", 1)
	}
	n.Kill()
	time.Sleep(time.Second) // the lease
	n.Restart()

	t.Run("lookup", func(t *testing.T) {
		n.For(t).Get(groups[0].topic+"/messages/"+ids[0]).Has("groups.0.status", "dead")
	})
	t.Run("delete", func(t *testing.T) { n.For(t).Delete(groups[1].topic).Problem(409, "in_use") })
	g := groups[2]
	g.Put(g.topic, apitest.JSON{"retention": "1ms"}).Want(200)
	g.untilStored(0)
	g.status().Has("dead", 1).Has("expired", 0)
	g.Get(g.groupPath+"/dead-letters").Has("messages.*.id", ids[2:])
}

func TestDeletingWhatHoldsMessagesNeedsForce(t *testing.T) {
	t.Parallel()
	g := newRig(t).group("g", "shared", nil)
	g.fill(1)
	g.Delete(g.topic).Problem(409, "in_use", "force")
	g.bury("bad", rigReceipts(g.poll("a", 1))...)
	g.Delete(g.topic).Problem(409, "in_use", "force")
	g.Delete(g.groupPath).Problem(409, "in_use", "force")
	g.call("dead-letters/purge", apitest.JSON{"all": true})
	g.Delete(g.topic).Want(204)
	g.Post(g.groupPath+"/receive", nil).Problem(404, "not_found")
}

func TestDeletesFreeTheirRows(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.fill(3)
	r.fill(1, apitest.JSON{"delay": "1h"})
	topic := rigNumber(t, `SELECT id FROM halfpast.topics WHERE name = $1`, r.name)
	rows := func(column string, id int64, tables ...string) (n int64) {
		for _, table := range tables {
			n += rigNumber(t, `SELECT count(*) FROM halfpast.`+table+` WHERE `+column+` = $1`, id)
		}
		return n
	}
	for _, path := range []string{r.topic + "/groups/g", r.topic} {
		g := r.group("g", "shared", nil)
		receipts := rigReceipts(g.poll("a", 3))
		g.settle("nack", receipts[0])
		g.bury("bad", receipts[1])
		id := rigNumber(t, `SELECT id FROM halfpast.groups WHERE topic_id = $1`, topic)
		left := func() int64 { return rows("group_id", id, "group_states", "retries", "dead_letters") }
		if n := left(); n != 3 {
			t.Fatalf("the group has %d rows", n)
		}
		r.Delete(path + "?force=true").Want(204)
		apitest.Eventually(t, "the group's rows to go", func() bool { return left() == 0 })
	}
	apitest.Eventually(t, "the topic's rows to go", func() bool { return rows("topic_id", topic, "log", "timers", "floors", "groups") == 0 })
}
