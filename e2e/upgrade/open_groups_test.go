//go:build unix

package upgrade

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/halfpast/halfpast/internal/apitest"
)

// received is a reply with messages whose bodies are strings or bytes.
type received struct{ Messages []message }

type message struct {
	Body       string
	BodyBase64 string `json:"body_base64"`
	OrderKey   string `json:"order_key"`
	Queue      int
	Attempt    int
	Receipt    string
}

// wantDeliveries receives and acks until nothing is ready. Each delivery is written "body #attempt". They are compared
// in the order in which they came within each order key, and otherwise by name.
func (o opened) wantDeliveries(group, consumer string, want ...string) {
	o.t.Helper()
	var all []message
	for len(all) <= len(want) {
		batch := apitest.Decode[received](o.Post(group+"/receive", object{"consumer": consumer, "max": 100}).Want(200)).Messages
		if len(batch) == 0 {
			break
		}
		for _, m := range batch {
			o.Post(group+"/ack", object{"receipts": []string{m.Receipt}}).Want(200).Has("stale", []string{})
		}
		all = append(all, batch...)
	}
	slices.SortStableFunc(all, func(a, b message) int { return cmp.Compare(cmp.Or(a.OrderKey, a.Body), cmp.Or(b.OrderKey, b.Body)) })
	var got []string
	for _, m := range all {
		got = append(got, fmt.Sprintf("%s #%d", m.Body, m.Attempt))
	}
	if !slices.Equal(got, want) {
		o.t.Errorf("%s delivered to %s\n%q, want\n%q", group, consumer, got, want)
	}
}

// settle uses a receipt that the release gave out, and reports whether it counted.
func (o opened) settle(group, call, body string) bool {
	o.t.Helper()
	return o.Post(group+call, object{"receipts": []string{o.Receipts[group+" "+body]}}).Want(200).Len("stale") == 0
}

func (o opened) mustSettle(group, call, body string) {
	o.t.Helper()
	if !o.settle(group, call, body) {
		o.t.Errorf("%s%s: the release's receipt of %q is stale", group, call, body)
	}
}

// commit uses the offsets and epochs that the release gave out.
func (o opened) commit(group string) {
	o.t.Helper()
	o.Post(group+"/commit", object{"consumer": "worker", "offsets": o.Offsets[group]}).Want(200).Has("stale", []int{})
}

func (o opened) redriveAll(group string, count int) {
	o.t.Helper()
	o.Post(group+"/dead-letters/redrive", `{"all": true}`).Want(200).Has("count", count)
}

func (o opened) wantFinished(group string) {
	o.t.Helper()
	status := o.Get(group).Want(200)
	for _, count := range []string{"lag", "in_flight", "retrying", "blocked", "dead"} {
		status.Has(count, 0)
	}
}

func (o opened) groupsGoOn() {
	o.run("shared", opened.sharedGoesOn)
	o.run("ordered", opened.orderedGoesOn)
	o.run("cluster", opened.clusterGoesOn)
	o.run("broadcast", opened.broadcastGoesOn)
}

func (o opened) sharedGoesOn() {
	for _, body := range []string{"acked", "released", "retrying", "dead"} {
		if o.settle(jobs, "/ack", body) {
			o.t.Errorf("the stale receipt of %q counts again", body)
		}
	}
	o.mustSettle(jobs, "/extend", "leased")
	o.mustSettle(jobs, "/ack", "leased")
	o.mustSettle(jobs, "/nack", "leased too")
	o.mustSettle(jobs, "/ack", "redriven and leased")
	o.mustSettle(jobs, "/ack", "lapsed and acked late")
	o.wantDeliveries(jobs, "worker", "fresh #1", "lapsed #2", "redriven and ready #1", "released #1")
	o.Post(jobs+"/retry-now", nil).Want(200)
	o.wantDeliveries(jobs, "worker", "leased too #2", "redriven and retrying #2", "retrying #2", "retrying too #2")
	o.Post(jobs+"/dead-letters/purge", `{"error": "declined"}`).Want(200).Has("count", 1)
	o.redriveAll(jobs, 1)
	o.wantDeliveries(jobs, "worker", "dead with no error #1")
	o.wantFinished(jobs)

	o.Post("/v1/topics/ranked/groups/by-rank/receive", nil).Want(200).Has("messages.*.body", []string{"high", "middle", "low"})

	o.wantDeliveries(paused, "worker")
	o.Post(paused+"/resume", nil).Want(200)
	o.Post(paused+"/receive", `{"max": 100}`).Want(200).Has("messages.*.properties.number", []string{"3", "3"})
}

func (o opened) orderedGoesOn() {
	o.wantDeliveries(accounts, "worker", "fresh 1 #1", "skipped 2 #1", "skipped 3 #1")
	o.mustSettle(accounts, "/ack", "held 1")
	o.wantDeliveries(accounts, "worker", "held 2 #1", "held 3 #1")
	o.Get(accounts+"/blocked").Has("messages.*.error", []string{"blocked 1 is out of attempts", "the bank is closed"})
	o.Post(accounts+"/retry-now", nil).Want(200)
	o.wantDeliveries(accounts, "worker", "backoff 1 #2", "backoff 2 #1", "backoff 3 #1", "blocked 1 #3", "blocked 2 #1", "blocked 3 #1")
	o.redriveAll(accounts, 1)
	o.wantDeliveries(accounts, "worker", "skipped 1 #1")
	o.wantFinished(accounts)
}

func (o opened) clusterGoesOn() {
	o.commit(held)
	o.wantDeliveries(held, "worker", "e4 #1")
	o.wantFinished(held)

	o.wantDeliveries(stuck, "worker")
	o.Post(stuck+"/blocked/skip", object{"ids": []string{o.IDs["f1"]}}).Want(200).Has("count", 1)
	o.Get(stuck+"/dead-letters").Has("messages.*.error", []string{"f1 is out of attempts"})
	o.Post(stuck+"/retry-now", nil).Want(200)
	o.wantDeliveries(stuck, "worker", "e1 #2", "e2 #1", "e3 #1", "e4 #1", "f2 #1", "f3 #1")

	o.Post(lapsed+"/receive", `{"consumer": "worker"}`).Want(200).Has("messages.*.attempt", []int{2, 2})
	o.wantDeliveries(lapsed, "worker", "e1 #2", "e2 #1", "e3 #1", "e4 #1", "f1 #2", "f2 #1", "f3 #1")
	o.wantFinished(lapsed)

	o.wantDeliveries(late, "worker", "e4 #1")
	o.Post(late+"/seek", `{"to": "earliest"}`).Want(200)
	o.wantDeliveries(late, "worker", "e1 #1", "e2 #1", "e3 #1", "e4 #1", "f1 #1", "f2 #1", "f3 #1")
}

func (o opened) broadcastGoesOn() {
	o.wantDeliveries(screens, "caught-up")
	o.commit(screens)
	o.wantDeliveries(screens, "worker", "news 3 #1")
	o.mustSettle(screens, "/ack", "news 1")
	o.wantDeliveries(screens, "acking", "news 2 #1", "news 3 #1")
	o.wantDeliveries(screens, "failing")
	o.wantDeliveries(screens, "forgotten", "news 1 #1", "news 2 #1", "news 3 #1")
	o.Post(screens+"/retry-now", nil).Want(200)
	o.wantDeliveries(screens, "failing", "news 2 #2", "news 3 #1")
	o.redriveAll(screens, 2)
	o.wantDeliveries(screens, "failing", "news 1 #1")
	o.wantDeliveries(screens, "forgotten", "news 1 #1")
	o.wantFinished(screens)
}
