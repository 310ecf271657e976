package e2e

import (
	"fmt"
	"net/url"
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
)

func TestGroupsAndReadersFilterAlike(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.send(
		apitest.JSON{"tag": "paid", "properties": apitest.JSON{"amount": 100, "city": "上海", "vip": true}},
		apitest.JSON{"tag": "shipped", "properties": apitest.JSON{"amount": "99.5", "a-b": "x_y"}},
		apitest.JSON{"tag": "paid", "properties": apitest.JSON{"amount": "lots"}},
		apitest.JSON{},
	)
	for i, c := range []struct {
		tags, filter string
		want         []int
	}{
		{"*", "", []int{0, 1, 2, 3}},
		{"paid || shipped", "", []int{0, 1, 2}},
		{"paid", "amount > 99", []int{0}},
		{"*", "NOT amount > 99.5", []int{1}},
		{"*", "TAGS IS NULL OR city = '上海' AND vip = TRUE", []int{0, 3}},
		{"*", "`a-b` LIKE 'x!_%' ESCAPE '!'", []int{1}},
		{"Paid", "", []int{}},
	} {
		g := r.group(fmt.Sprint("g", i), groupModes[i%len(groupModes)], apitest.JSON{"tags": c.tags, "filter": c.filter})
		g.poll("a", 10).Has("messages.*.offset", c.want)
		g.status().Has("lag", len(c.want))
		r.Get(r.topic+"/messages?"+url.Values{"tags": {c.tags}, "filter": {c.filter}}.Encode()).Has("messages.*.offset", c.want)
	}
}

func TestBadFilterIsRefusedWhereverItIsSet(t *testing.T) {
	t.Parallel()
	g := newRig(t).group("g", "shared", apitest.JSON{"tags": "paid"})
	for _, c := range [][3]string{{"tags", "a,b", "||"}, {"tags", "||", "||"}, {"filter", "a = 1 b", ""}} {
		query := "?" + url.Values{c[0]: {c[1]}}.Encode()
		for _, reply := range []*apitest.Reply{g.Put(g.groupPath, apitest.JSON{c[0]: c[1]}), g.Get(g.topic + "/messages" + query), g.Get(g.topic + "/stream" + query)} {
			if reply.Problem(400, "invalid_filter", c[2]).Has("field", c[0]); c[0] == "filter" {
				reply.Has("position", 7)
			}
		}
	}
	g.status().Has("tags", "paid").Has("filter", "")
}

func TestChangedFilterAppliesToMessagesNotYetPassed(t *testing.T) {
	inGroupModes(t, groupModes, apitest.JSON{"tags": "a"}, func(_ *testing.T, g *rig) {
		ids := g.send(apitest.JSON{"tag": "b"}, apitest.JSON{"tag": "a"}, apitest.JSON{"tag": "a"}, apitest.JSON{"tag": "b"})
		g.settle("ack", rigReceipts(g.poll("a", 1).Has("messages.*.id", ids[1:2]))...)
		g.Put(g.groupPath, apitest.JSON{"tags": "b"}).Want(200).Has("lag", 2)
		g.poll("a", 10).Has("messages.*.id", ids[3:])
	})
}

func TestOneAcceptedMessageIsFoundBehindFiftyThousandRejected(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.flood(50, apitest.JSON{"tag": "noise"})
	live := r.group("live", "cluster", apitest.JSON{"tags": "signal"})
	reply := live.waiter("a")
	ids := r.send(apitest.JSON{"tag": "signal"})
	live.commit("a", reply().Has("messages.*.id", ids).Value("offsets"))
	live.status().Has("lag", 0)

	late := r.group("late", "shared", apitest.JSON{"tags": "signal"})
	late.settle("ack", rigReceipts(late.poll("a", 1).Has("messages.*.id", ids))...)
	late.status().Has("lag", 0)
	r.Get(r.topic+"/messages?tags=signal&wait=30s").Has("messages.*.id", ids)
}
