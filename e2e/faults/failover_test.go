//go:build unix

package faults

import (
	"net/http"
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

// rideOut checks that all kinds of state outlast an outage, and that the same nodes serve on.
func rideOut(t *testing.T, a, b *apitest.Node, name string, outage func()) {
	t.Helper()
	topic, producer := newTopic(t, a, name), "/v1/producers/"+name
	group := topic + "/groups/g"
	a.Put(group, object{"mode": "shared", "lease": "1h"}).Want(201)
	a.Put(producer, nil).Want(201)
	a.Post(producer+"/transactions", half("t", name, "half")).Want(201)
	send(t, a, topic, "before")
	receipts := b.Post(group+"/receive", nil).Want(200).Texts("messages.*.receipt")
	a.Post(topic+"/messages", object{"body": "timer", "delay": "1s"}).Want(201)

	outage()

	awaitStored(t, b, topic, "before", "timer")
	send(t, b, topic, "before") // its idempotency key still holds
	insist(t, b, http.MethodPost, producer+"/transactions/t/commit", nil).Want(200)
	send(t, a, topic, "after")
	wantTexts(t, stored(t, a, topic), "before", "timer", "half", "after")
	insist(t, a, http.MethodPost, group+"/ack", object{"receipts": receipts}).Want(200)
	insist(t, b, http.MethodGet, group, nil).Want(200).Has("lag", 3)
	insist(t, b, http.MethodPost, group+"/receive", nil).Want(200).Has("messages.*.body", []string{"timer", "half", "after"})
	awaitPromptWakes(t, a, b, name+"-wakes")
}

func TestNodesRideOutADatabaseRestart(t *testing.T) {
	t.Parallel()
	db := startPostgres(t, installedBinaries(t), nil)
	a, b := twoNodes(t, db.url())
	rideOut(t, a, b, "crash", func() {
		db.crash()
		a.Get("/healthz").Want(200)
		apitest.Eventually(t, "the node to be unready", func() bool { return a.Get("/readyz").Status == http.StatusServiceUnavailable })
		// A connection that died unnoticed leaves the outcome open, but soon the node knows that it wrote nothing.
		apitest.Eventually(t, "a publish to be refused outright", func() bool {
			return a.Post("/v1/topics/crash/messages", object{"body": "refused"}).Want(503).Text("code") == "unavailable"
		})
		db.start()
		insist(t, a, http.MethodGet, "/readyz", nil).Want(200)
	})
	rideOut(t, b, a, "restart", func() {
		must(t, db.server.Stop())
		db.start()
	})
}

func TestNodesFollowAFailoverAndAFailback(t *testing.T) {
	t.Parallel()
	db := startPair(t, synchronous)
	a, b := twoNodes(t, db.url())
	rideOut(t, a, b, "over", db.failOver)
	rideOut(t, b, a, "back", db.failOver)
}

func TestOldReceiptsAndCursorsAfterAFailoverThatLostWrites(t *testing.T) {
	t.Parallel()
	db := startPair(t, nil)
	a, b := twoNodes(t, db.url())
	topic, poll := newTopic(t, a, "t"), object{"consumer": "c"}
	send(t, a, topic, "kept")
	for _, g := range groups {
		a.Put(topic+"/groups/"+g.Name, object{"mode": g.Mode, "lease": "1h"}).Want(201)
		receipts := a.Post(topic+"/groups/"+g.Name+"/receive", poll).Want(200).Texts("messages.*.receipt")
		a.Post(topic+"/groups/"+g.Name+"/ack", object{"receipts": receipts}).Want(200).Has("stale", []string{})
	}
	safeCursor := a.Get(topic + "/messages").Want(200).Text("cursor")
	db.primary.awaitStandby()
	db.standby.crash()

	send(t, a, topic, "lost1", "lost2")
	old := map[string]*apitest.Reply{}
	for _, g := range groups {
		old[g.Name] = a.Post(topic+"/groups/"+g.Name+"/receive", poll).Want(200)
		old[g.Name].Has("messages.*.offset", []int{1, 2})
	}
	lostCursor := a.Get(topic + "/messages").Want(200).Text("cursor")
	db.primary.crash()
	db.standby.start()
	db.standby.promote()

	// The node that handed out the lost messages must not serve them from a cache.
	fresh := []string{"new1", "new2", "new3"}
	send(t, b, topic, fresh...)
	wantTexts(t, stored(t, a, topic), "kept", "new1", "new2", "new3")
	for _, n := range []*apitest.Node{a, b} {
		n.Get(topic+"/messages?cursor="+safeCursor).Want(200).Has("messages.*.body", fresh)
		got := n.Get(topic+"/messages?cursor="+lostCursor).Want(200).Has("gap", true).Texts("messages.*.body")
		wantTexts(t, got[max(len(got)-len(fresh), 0):], fresh...)
	}

	for _, g := range groups {
		group, receipts := topic+"/groups/"+g.Name, old[g.Name].Texts("messages.*.receipt")
		insist(t, a, http.MethodPost, group+"/receive", poll).Want(200).Has("messages.*.body", fresh)
		for _, n := range []*apitest.Node{a, b} {
			insist(t, n, http.MethodPost, group+"/ack", object{"receipts": receipts}).Want(200).Has("stale", receipts)
			if offsets := old[g.Name].Value("offsets"); offsets != nil {
				n.Post(group+"/commit", object{"consumer": "c", "offsets": offsets}).Want(200).Has("stale", []int{0})
			}
		}
		b.Get(group).Want(200).Has("lag", len(fresh))
	}
}

func TestLaxDatabaseDefaultsWeakenNothing(t *testing.T) {
	t.Parallel()
	// The longer the log's writer sleeps, the surer a commit that did not wait for it is lost.
	db := startPostgres(t, installedBinaries(t), map[string]string{"wal_writer_delay": "10s"})
	pgtest.Exec(t, pgtest.Connect(t, db.url()),
		`ALTER DATABASE postgres SET default_transaction_isolation = 'serializable'`,
		`ALTER DATABASE postgres SET synchronous_commit = off`)
	a, b := twoNodes(t, db.url())
	mainFlow(t, a, b)
	b.Stop()

	// A durable commit takes all earlier ones with it, so each kind of write gets a crash of its own.
	crash := func() { db.crash(); db.start() }
	read := func(path string) *apitest.Reply { return insist(t, a, http.MethodGet, path, nil).Want(200) }
	topic, transactions := newTopic(t, a, "durable"), "/v1/producers/shop/transactions"
	insist(t, a, http.MethodPut, topic+"/groups/g", object{"mode": "shared", "lease": "1h"}).Want(201)
	crash()
	read(topic + "/groups/g")
	insist(t, a, http.MethodPost, transactions, half("t", "durable", "half")).Want(200, 201)
	crash()
	read(transactions+"/t").Has("state", "prepared")
	insist(t, a, http.MethodPost, transactions+"/t/commit", nil).Want(200)
	crash()
	wantTexts(t, stored(t, a, topic), "half")
	insist(t, a, http.MethodPost, topic+"/messages", object{"body": "plain"}).Want(201)
	crash()
	wantTexts(t, stored(t, a, topic), "half", "plain")
	receipts := insist(t, a, http.MethodPost, topic+"/groups/g/receive", nil).Want(200).Texts("messages.*.receipt")
	insist(t, a, http.MethodPost, topic+"/groups/g/ack", object{"receipts": receipts}).Want(200)
	crash()
	read(topic+"/groups/g").Has("lag", 0)
}
