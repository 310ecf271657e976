package e2e

import (
	"fmt"
	"net/url"
	"slices"
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
)

// lookUp returns the ids of every page of a lookup.
func (r *rig) lookUp(key string, limit int) (ids []string) {
	r.t.Helper()
	for next := ""; ; {
		page := r.Get(fmt.Sprintf("%s/lookup?key=%s&limit=%d%s", r.topic, url.QueryEscape(key), limit, next)).Want(200)
		if ids = append(ids, page.Texts("messages.*.id")...); page.Value("next_page") == nil {
			return ids
		}
		next = "&page=" + page.Text("next_page")
	}
}

func (r *rig) finds(key string, limit int, want []string) {
	r.t.Helper()
	if got := r.lookUp(key, limit); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		r.t.Errorf("key %q in pages of %d finds %d messages, want %d:\n%v\n%v", key, limit, len(got), len(want), got, want)
	}
}

func (r *rig) transactions() string {
	r.t.Helper()
	r.Put("/v1/producers/"+r.name, nil).Want(201)
	return "/v1/producers/" + r.name + "/transactions"
}

func TestLookupFollowsAMessageFromHalfToStored(t *testing.T) {
	t.Parallel()
	g := newRig(t).group("g", "shared", nil)
	path := g.transactions()
	message := apitest.JSON{"topic": g.name, "body": "订单", "keys": []string{"订单 1&2"}, "order_key": "user", "delay": "1h", "timer": "pay"}
	id := g.Post(path, apitest.JSON{"id": "t", "messages": []apitest.JSON{message}}).Want(201).Text("messages.0.id")
	check := func(state string) {
		t.Helper()
		g.Get(g.topic+"/messages/"+id).Want(200).Has("state", state).Has("body", "订单").Has("transaction_id", "t").
			Has("groups", []apitest.JSON{{"group": "g", "status": "waiting"}})
		for _, query := range []string{"key=" + url.QueryEscape("订单 1&2"), "key=user", "timer=pay"} {
			g.Get(g.topic+"/lookup?"+query).Has("messages.*.id", []string{id}).Has("messages.0.state", state)
		}
		for _, query := range []string{"key=pay", "timer=user"} {
			g.Get(g.topic+"/lookup?"+query).Has("messages", []any{})
		}
	}
	check("half")
	g.Post(path+"/t/commit", nil).Want(200)
	check("scheduled")
	g.Patch(g.topic+"/timers/pay", apitest.JSON{"delay": "1ms"}).Want(200)
	g.until("lag", 1)
	check("stored")
	g.Get(g.topic+"/lookup?key=user&timer=pay").Problem(400, "invalid", "timer")
	g.Get(g.topic+"/lookup").Problem(400, "invalid", "key")

	other := newRig(t)
	other.Get(other.topic+"/messages/"+id).Problem(404, "not_found")
	other.Get(other.topic+"/lookup?key=user").Has("messages", []any{})
}

func TestLookupMissesWhatWasRolledBackOrCancelled(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	path := r.transactions()
	ids := r.Post(path, apitest.JSON{"id": "t", "messages": []apitest.JSON{{"topic": r.name, "body": 1, "order_key": "k"}}}).Texts("messages.*.id")
	ids = append(ids, r.fill(1, apitest.JSON{"delay": "1h", "order_key": "k"})...)
	r.Get(r.topic+"/messages/"+ids[1]).Has("state", "scheduled").Has("groups", []any{})
	r.Post(path+"/t/rollback", nil).Want(200)
	r.Delete(r.topic + "/timers/" + ids[1]).Want(204)
	for _, id := range ids {
		r.Get(r.topic+"/messages/"+id).Problem(404, "not_found")
	}
	r.finds("k", 10, nil)
	r.Get(r.topic+"/messages/junk").Problem(400, "invalid", "id")
	for _, query := range []string{"", "?key=", "?key=%00"} {
		r.Get(r.topic+"/lookup"+query).Problem(400, "invalid", "key")
	}
}

func TestLookupSaysWhereEachGroupStands(t *testing.T) {
	inGroupModes(t, groupModes, nil, func(_ *testing.T, g *rig) {
		ids := g.fill(5, apitest.JSON{"keys": []string{"k"}})
		g.settle("ack", rigReceipts(g.poll("a", 1))...)
		g.bury("poison", rigReceipts(g.poll("a", 1))...)
		g.nack(apitest.JSON{"error": "later"}, rigReceipts(g.poll("a", 2))[1])
		g.Get(g.topic+"/lookup?key=k").Has("messages.*.id", ids).
			Has("messages.*.groups.0.status", []string{"passed", "dead", "in_flight", "retrying", "waiting"}).
			Has("messages.*.groups.0.error", []any{nil, "poison", nil, "later", nil})
		g.group("later", "shared", apitest.JSON{"start": "latest"})
		g.Get(g.topic+"/messages/"+ids[2]).Has("groups.*.group", []string{"g", "later"}).Has("groups.*.status", []string{"in_flight", "passed"})
	})
}

func TestLookupShowsMessagesBehindTheirKeyAsWaiting(t *testing.T) {
	t.Parallel()
	g := newRig(t).group("g", "ordered", nil)
	g.fill(3, apitest.JSON{"order_key": "k"})
	g.call("receive", apitest.JSON{"ack": rigReceipts(g.poll("a", 10))})
	g.Get(g.topic+"/lookup?key=k").Has("messages.*.groups.0.status", []string{"passed", "in_flight", "waiting"})
}

func TestLookupPagesThroughEveryState(t *testing.T) {
	t.Parallel()
	r := newRig(t, apitest.JSON{"queues": 4})
	path, keys := r.transactions(), []string{"k", "other"}
	half := apitest.JSON{"topic": r.name, "body": 1, "keys": keys}
	var replies []func() *apitest.Reply
	for range 12 { // at once, so that some share a commit
		replies = append(replies, r.later("POST", path, apitest.JSON{"messages": []apitest.JSON{half, half}}))
	}
	ids := slices.Concat(r.fill(3, apitest.JSON{"keys": keys, "delay": "1h"}), r.fill(3, apitest.JSON{"keys": keys}), r.fill(2, apitest.JSON{"keys": keys, "order_key": "k"}))
	for _, reply := range replies {
		ids = append(ids, reply().Want(201).Texts("messages.*.id")...)
	}
	r.fill(2, apitest.JSON{"keys": []string{"K", "kk"}})
	for _, limit := range []int{1, 5, 100} {
		r.finds("k", limit, ids)
	}
}

func TestLookupFindsMessagesOnBothSidesOfTheIndex(t *testing.T) {
	t.Parallel()
	r := newRig(t, apitest.JSON{"queues": 4})
	wanted := apitest.JSON{"keys": []string{"wanted"}}
	ids := r.fill(2, wanted)
	r.flood(16, apitest.JSON{})
	ids = append(ids, r.fill(2, apitest.JSON{"order_key": "wanted"})...)
	r.flood(17, apitest.JSON{})
	topic := rigNumber(t, `SELECT id FROM halfpast.topics WHERE name = $1`, r.name)
	rows := func(table string) int64 {
		return rigNumber(t, `SELECT count(*) FROM halfpast.`+table+` WHERE topic_id = $1`, topic)
	}
	apitest.Eventually(t, "a run of the index", func() bool { return rows("lookup_runs") > 0 })
	ids = append(ids, r.fill(2, wanted)...)
	r.finds("wanted", 1, ids)
	r.finds("wanted", 100, ids)
	for _, id := range ids {
		r.Get(r.topic+"/messages/"+id).Has("id", id).Has("state", "stored")
	}

	r.Put(r.topic, apitest.JSON{"retention": "1ms"}).Want(200)
	r.untilStored(0)
	r.finds("wanted", 100, nil)
	apitest.Eventually(t, "the index to go with its messages", func() bool { return rows("lookup_runs")+rows("lookup_slots") == 0 })
}
