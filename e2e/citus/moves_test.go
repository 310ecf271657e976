//go:build unix

package citus

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

// traffic publishes numbers in order on one namespace, through each node, while a reader and a group follow them.
// Nothing is retried: a move may hold a request up, and may not fail it.
type traffic struct {
	t       testing.TB
	clients []*apitest.Client
	running sync.WaitGroup
	stopped atomic.Bool

	published, read, received atomic.Int64
	longestStall              atomic.Int64
}

// numbered is the nth message of one publisher.
type numbered struct{ Publisher, N int }

type page struct {
	Messages []struct {
		Body    numbered
		Receipt string
	}
	Cursor string
	Gap    bool
}

func startTraffic(t testing.TB, clients ...*apitest.Client) *traffic {
	tr := &traffic{t: t, clients: clients}
	clients[0].Put(topic+"/groups/g", `{"mode": "shared", "lease": "1h"}`).Want(201)
	ctx, cancel := context.WithCancel(t.Context())
	var followers sync.WaitGroup
	t.Cleanup(func() {
		tr.stopped.Store(true)
		cancel()
		tr.running.Wait()
		followers.Wait()
	})
	for i, c := range clients {
		tr.running.Go(func() { tr.publish(ctx, c, i) })
	}
	followers.Go(func() { tr.follow(ctx, clients[0]) })
	followers.Go(func() { tr.consume(ctx, clients[len(clients)-1]) })
	return tr
}

// call reports whether a request succeeded. One that did not fails the test, unless the test has ended.
func (tr *traffic) call(ctx context.Context, c *apitest.Client, method, path string, body any) (got page, ok bool) {
	reply, err := c.Try(ctx, method, path, body)
	if err == nil && reply.Status >= http.StatusMultipleChoices {
		err = fmt.Errorf("%d %s", reply.Status, reply.Body)
	}
	if err == nil {
		err = json.Unmarshal(reply.Body, &got)
	}
	if err != nil && ctx.Err() == nil {
		tr.t.Errorf("%s %s: %v", method, path, err)
	}
	return got, err == nil
}

func (tr *traffic) publish(ctx context.Context, c *apitest.Client, publisher int) {
	for n := 0; !tr.stopped.Load(); n++ {
		began := time.Now()
		if _, ok := tr.call(ctx, c, http.MethodPost, messages, apitest.JSON{"body": numbered{publisher, n}}); !ok {
			return
		}
		tr.longestStall.Store(max(tr.longestStall.Load(), int64(time.Since(began))))
		tr.published.Add(1)
		time.Sleep(2 * time.Millisecond)
	}
}

// inOrder returns a check that each publisher's messages come once each, in order.
func (tr *traffic) inOrder(who string, count *atomic.Int64) func(page) bool {
	next := map[int]int{}
	return func(p page) bool {
		for _, m := range p.Messages {
			if m.Body.N != next[m.Body.Publisher] || p.Gap {
				tr.t.Errorf("%s got %+v in place of number %d (gap: %v)", who, m.Body, next[m.Body.Publisher], p.Gap)
				return false
			}
			next[m.Body.Publisher]++
			count.Add(1)
		}
		return true
	}
}

func (tr *traffic) follow(ctx context.Context, c *apitest.Client) {
	check := tr.inOrder("the reader", &tr.read)
	for cursor := ""; ; {
		got, ok := tr.call(ctx, c, http.MethodGet, messages+"?wait=1s&max=1000"+cursor, nil)
		if !ok || !check(got) {
			return
		}
		cursor = "&cursor=" + got.Cursor
		time.Sleep(20 * time.Millisecond)
	}
}

func (tr *traffic) consume(ctx context.Context, c *apitest.Client) {
	check := tr.inOrder("the group", &tr.received)
	receipts := []string{}
	for {
		got, ok := tr.call(ctx, c, http.MethodPost, topic+"/groups/g/receive", apitest.JSON{"wait": "1s", "max": 1000, "ack": receipts})
		if !ok || !check(got) {
			return
		}
		receipts = receipts[:0]
		for _, m := range got.Messages {
			receipts = append(receipts, m.Receipt)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// flow waits until some more has been published.
func (tr *traffic) flow() {
	tr.t.Helper()
	want := tr.published.Load() + 100
	apitest.Eventually(tr.t, "more to be published", func() bool { return tr.t.Failed() || tr.published.Load() >= want })
}

// finish stops publishing, and checks that the followers got everything and that the log has it.
func (tr *traffic) finish() {
	tr.t.Helper()
	tr.flow()
	tr.stopped.Store(true)
	tr.running.Wait()
	all := tr.published.Load()
	tr.clients[0].Get(topic).Want(200).Has("appended", all)
	apitest.Eventually(tr.t, "the followers to get everything", func() bool {
		return tr.t.Failed() || tr.read.Load() == all && tr.received.Load() == all
	})
	tr.t.Logf("%d messages; the slowest publish took %v", all, time.Duration(tr.longestStall.Load()).Round(time.Millisecond))
}

// TestMovesUnderLoadLoseNothing pins the fence.
func TestMovesUnderLoadLoseNothing(t *testing.T) {
	r := newRig(t, 2, nil)
	tr := startTraffic(t, r.namespace("shop"), in(r.addNode(), "shop"))
	// While a neighbour is busy on the same worker, the publishes of both share commits.
	neighbour := startTraffic(t, slices.Repeat([]*apitest.Client{r.namespace("neighbour")}, 8)...)
	for _, mode := range []string{"force_logical", "force_logical", "block_writes", "block_writes"} {
		tr.flow()
		r.move("shop", mode)
	}
	tr.finish()
	neighbour.finish()
	if stored := value[int64](t, r.Coordinator, `SELECT count(*) FROM halfpast_shop.messages`); stored != tr.published.Load() {
		t.Errorf("Citus has %d of %d messages", stored, tr.published.Load())
	}

	// A move drops these.
	own, _ := r.workerOf("shop")
	await(t, own, "the log's options for vacuum", `EXISTS (
		SELECT FROM pg_dist_shard, pg_class WHERE logicalrelid = 'halfpast_shop.log'::regclass AND 'vacuum_truncate=off' = ANY(reloptions)
		  AND relname = 'pg_toast_' || ('halfpast_shop.log_' || shardid)::regclass::oid)`)
}

func TestTheRebalancerFillsANewWorkerUnderLoad(t *testing.T) {
	r := newRig(t, 2, nil)
	db := pgtest.Connect(t, r.Coordinator.URL())
	pgtest.Exec(t, db, fmt.Sprintf(`SELECT citus_remove_node('127.0.0.1', %d)`, r.Workers[1].Port()))
	all := []*traffic{startTraffic(t, r.namespace("a")), startTraffic(t, r.namespace("b"))}

	pgtest.Exec(t, db, fmt.Sprintf(`SELECT citus_add_node('127.0.0.1', %d)`, r.Workers[1].Port()),
		`SELECT citus_rebalance_start(rebalance_strategy => 'by_shard_count')`, `SELECT citus_rebalance_wait()`)
	for _, tr := range all {
		tr.finish()
	}
	a, _ := r.workerOf("a")
	if b, _ := r.workerOf("b"); a == b {
		t.Error("both namespaces are still on one worker")
	}
}

// A status is read under REPEATABLE READ, whose snapshot is from before it waited.
func TestAReadThatWaitsForAMoveSeesWhatCameAfterIt(t *testing.T) {
	r := newRig(t, 2, nil)
	r.namespace("shop")
	shop := in(r.addNode("--pool-size=40"), "shop") // so that the namespace's own polls leave the read a connection
	shop.Get(topic).Want(200)
	from, to := r.workerOf("shop")
	db := pgtest.Connect(t, r.Coordinator.URL())
	pgtest.Exec(t, db, `BEGIN`, moveSQL("shop", to, "block_writes"), `UPDATE halfpast_shop.topics SET retention = '99h'`)

	status := later(t, shop, http.MethodGet, topic, nil)
	await(t, from, "the read to wait", `EXISTS (SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query_start > xact_start)`)
	time.Sleep(500 * time.Millisecond) // it may not be the first
	pgtest.Exec(t, db, `COMMIT`)
	status().Want(200).Has("retention", "99h")
}

func TestAMoveThatTheCoordinatorLeftHalfCommittedLosesNothing(t *testing.T) {
	r := newRig(t, 2, map[string]string{"citus.recover_2pc_interval": "-1"})
	shop := r.namespace("shop")
	insist(t, shop, 1)
	from, to := r.workerOf("shop")
	db := pgtest.Connect(t, r.Coordinator.URL())
	pgtest.Exec(t, db, `BEGIN`, moveSQL("shop", to, "block_writes"))
	resume := r.commitHalfway(db)
	r.Coordinator.Crash(t)
	r.Coordinator.Start(t)
	_ = resume() // its connection is gone

	// The old worker still believes that it has the namespace, even after a crash of its own.
	awaitLockWait(t, from, "lock_shard_metadata")
	from.Crash(t)
	from.Start(t)
	if !value[bool](t, from, `SELECT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND pid IS NULL)`) {
		t.Error("the old worker has let go of the lock")
	}
	awaitLockWait(t, to, "lock_shard_metadata") // the node has asked the coordinator meanwhile
	published := later(t, shop, http.MethodPost, messages, `{"body": 2}`)
	pgtest.Exec(t, pgtest.Connect(t, r.Coordinator.URL()), `SELECT recover_prepared_transactions()`)
	published().Want(201)
	if own, _ := r.workerOf("shop"); own != to {
		t.Error("the move was undone")
	}
	awaitBodies(t, shop, 1, 2)
}
