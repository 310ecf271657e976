package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/apitest"
)

func TestGroupPutKeepsWhatIsLeftOutAndNullRestores(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	path := r.topic + "/groups/g"
	r.Put(path, nil).Want(201).Has("mode", "cluster").Has("start", "earliest").Has("lease", "30s").Has("max_attempts", 17).
		Has("backoff", strings.Fields("10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 1h 2h")).
		Has("on_exhausted", "dead_letter").Has("consumer_expiry", "72h").Has("tags", "*").Has("paused", false)
	r.fill(1)
	r.Put(path, apitest.JSON{"lease": "1m", "max_attempts": 0, "start": "latest"}).Want(200).Has("lag", 1)
	r.Put(path, apitest.JSON{"lease": nil, "mode": "cluster"}).Want(200).Has("lease", "30s").Has("max_attempts", 0)
	r.Put(path, apitest.JSON{"mode": "shared"}).Problem(409, "immutable_field", "mode")
}

func TestBadGroupSettingsCreateNothing(t *testing.T) {
	t.Parallel()
	c, topic := shared(t), "/v1/topics/"+name(t)
	for body, field := range map[string]string{
		`{"mode": "fanout"}`: "mode", `{"start": "now"}`: "start", `{"start": "2026-01-01T00:00:00"}`: "start",
		`{"lease": "99ms"}`: "lease", `{"lease": "13h"}`: "lease", `{"lease": 30}`: "lease", `{"max_attempts": -1}`: "max_attempts",
		`{"backoff": []}`: "backoff", `{"backoff": ["1s", "2"]}`: "backoff", `{"on_exhausted": "drop"}`: "on_exhausted",
		`{"mode": "shared", "on_exhausted": "block"}`: "on_exhausted", `{"consumer_expiry": "0s"}`: "consumer_expiry",
		`{"max_in_flight": 0}`: "max_in_flight", `{"max_in_flight": 1.5}`: "max_in_flight",
		`{"rate": 0}`: "rate", `{"rate": 0.0009}`: "rate", `{"rate": "10/s"}`: "rate", `{"rate": 1e999}`: "rate",
	} {
		c.Put(topic+"/groups/g", body).Problem(400, "invalid", field)
	}
	c.Get(topic).Want(404)
}

func TestGroupsAreListedByPage(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for _, name := range []string{"c", "a", "b"} {
		r.group(name, "shared", nil)
	}
	next := r.Get(r.topic+"/groups?limit=2").Has("groups.*.name", []string{"a", "b"}).Text("next_page")
	r.Get(r.topic+"/groups?limit=2&page="+next).Has("groups.*.name", []string{"c"}).Has("next_page", nil)
}

func TestPausedGroupDeliversNothingButStillSettles(t *testing.T) {
	inGroupModes(t, groupModes, nil, func(_ *testing.T, g *rig) {
		ids := g.fill(2)
		got := g.poll("a", 1)
		g.call("pause", nil).Has("paused", true)
		g.Put(g.groupPath, apitest.JSON{"lease": "1m"}).Has("paused", true)
		g.settle("ack", rigReceipts(got)...)
		stream := g.Stream(g.groupPath + "/stream?consumer=a")
		stream.Quiet(rigQuiet)
		g.call("resume", nil).Has("paused", false)
		stream.Next().Has("id", ids[1])
	})
}

func TestReplayIsUnaffectedByAReceiptFromBeforeTheSeek(t *testing.T) {
	inGroupModes(t, groupModes, nil, func(_ *testing.T, g *rig) {
		ids := g.fill(3)
		old := rigReceipts(g.poll("a", 3))
		g.settle("ack", old[0])
		g.settle("nack", old[2])
		g.call("seek", apitest.JSON{"to": "earliest"}).Has("before.0.next_offset", 1).Has("after.0.next_offset", 0)
		g.stale(old...)
		g.poll("a", 10).Has("messages.*.id", ids).Has("messages.*.attempt", []int{1, 1, 1})
		g.stale(old...)
		g.status().Has("lag", 3).Has("retrying", 0)
	})
}

func TestSeekStalesAnEpoch(t *testing.T) {
	inGroupModes(t, groupOffsetModes, nil, func(_ *testing.T, g *rig) {
		g.fill(1)
		old := g.poll("a", 1)
		g.call("seek", apitest.JSON{"to": "earliest"})
		g.poll("a", 1)
		g.commit("a", old.Value("offsets")).Has("stale", []int{0})
	})
}

func TestSeekByTimeOffsetsAndEndsWithADryRun(t *testing.T) {
	inGroupModes(t, groupModes, nil, func(_ *testing.T, g *rig) {
		ids := g.fill(2)
		time.Sleep(2 * time.Millisecond) // so that the two batches have different times
		ids = append(ids, g.fill(2)...)
		stored := g.poll("a", 10).Time("messages.2.stored_at")
		g.call("seek", apitest.JSON{"to": "latest", "dry_run": true}).Has("before.0.next_offset", 0).Has("after.0.next_offset", 4)
		g.status().Has("in_flight", 4)
		for to, want := range map[time.Time]int{
			stored: 2, stored.In(time.FixedZone("", 8*3600)): 2, stored.Add(time.Microsecond): 4, stored.AddDate(-100, 0, 0): 0,
		} {
			g.call("seek", apitest.JSON{"to": to}).Has("after.0.next_offset", want)
			g.poll("a", 10).Has("messages.*.id", ids[want:])
		}
		g.call("seek", apitest.JSON{"to": "latest"})
		g.status().Has("lag", 0).Has("in_flight", 0)
		stream := g.Stream(g.groupPath + "/stream?consumer=a")
		g.call("seek", apitest.JSON{"offsets": []apitest.JSON{{"queue": 0, "next_offset": 3}}})
		stream.Next().Has("id", ids[3])
	})
}

func TestDeletedGroupEndsItsConsumersAndANewOneStartsAfresh(t *testing.T) {
	t.Parallel()
	g := newRig(t).group("g", "shared", nil)
	ids := g.fill(1)
	old := rigReceipts(g.poll("a", 1))
	reply, stream := g.waiter("b"), g.Stream(g.groupPath+"/stream")
	g.Delete(g.groupPath).Want(204)
	reply().Problem(404, "not_found")
	stream.Rest()
	g.Delete(g.groupPath).Want(404)

	g = g.group("g", "cluster", nil)
	got := g.poll("a", 1).Has("messages.*.id", ids).Has("messages.0.attempt", 1)
	g.stale(old...)
	g.commit("a", got.Value("offsets")).Has("stale", []any{})
}
