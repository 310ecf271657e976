package e2e

import (
	"fmt"
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

func TestNamespacesShareCommitsAndNotTheirTrouble(t *testing.T) {
	t.Parallel()
	if pgtest.OnCitus() {
		t.Skip("the namespaces would be on different workers")
	}
	for _, keyed := range []bool{true, false} {
		t.Run(fmt.Sprint("with idempotency keys: ", keyed), func(t *testing.T) {
			t.Parallel()
			shareCommitsBesideAStuckNamespace(t, keyed)
		})
	}
}

func shareCommitsBesideAStuckNamespace(t *testing.T, keyed bool) {
	const path, callers = "/v1/topics/orders/messages", 12
	n := apitest.Start(t)
	db := sqlConn(t, n.DatabaseURL)
	names := []string{"a", "b", "stuck"}
	var clients []*apitest.Client
	for _, name := range names {
		clients = append(clients, newNamespace(n.Client, name))
		clients[len(clients)-1].Put("/v1/topics/orders", `{"queues": 1}`).Want(201)
	}

	send := func(c *apitest.Client, body, key string) (*apitest.Reply, error) {
		if keyed {
			return c.Try(t.Context(), "POST", path, apitest.JSON{"body": body}, idempotencyKey(key))
		}
		return c.Try(t.Context(), "POST", path, apitest.JSON{"body": body})
	}

	// One namespace's publishes wait for a lock, and so stay under way: the others' are then fit to share.
	holder := sqlConn(t, n.DatabaseURL)
	sqlExec(t, holder, `BEGIN; LOCK halfpast_stuck.log, halfpast_stuck.idempotency_keys`)
	const waiting = 6
	stuck := make(chan *apitest.Reply, waiting)
	publishStuck := func(i int) {
		reply, _ := send(clients[2], "stuck", fmt.Sprint(i))
		stuck <- reply
	}
	for i := range waiting - 1 {
		go publishStuck(i)
	}

	// Both namespaces use the same keys.
	rounds := 0
	publish := func(i int) (*apitest.Reply, error) {
		if rounds == 2 && i == callers/2 {
			go publishStuck(waiting - 1) // this one comes among the others, and so may be in their commit
		}
		return send(clients[i%2], names[i%2], fmt.Sprint(rounds, "-", i/2))
	}
	var last []*apitest.Reply
	apitest.Eventually(t, "a commit that two namespaces share", func() bool {
		rounds++
		last = atOnce(t, callers, publish)
		return rounds > 2 && sqlValue[bool](t, db, `SELECT EXISTS (SELECT xmin::text FROM halfpast_a.log INTERSECT SELECT xmin::text FROM halfpast_b.log)`)
	})
	if keyed {
		for i, again := range atOnce(t, callers, publish) {
			wantReplay(t, last[i].Want(201), again)
		}
	}
	if len(stuck) > 0 {
		t.Fatal("the others were served only once the stuck namespace had given up")
	}

	sqlExec(t, holder, `ROLLBACK`)
	for range waiting {
		if reply := <-stuck; reply == nil || reply.Status != 201 {
			t.Fatalf("a publish that waited got %+v", reply)
		}
	}
	for i, want := range []int{rounds * callers / 2, rounds * callers / 2, waiting} {
		clients[i].Get("/v1/topics/orders").Has("appended", want)
		own := sqlValue[int](t, db, `SELECT count(DISTINCT "offset") FROM halfpast_`+names[i]+`.messages WHERE body #>> '{}' = $1`, names[i])
		if own != want {
			t.Errorf("%s has %d messages of its own, want %d", names[i], own, want)
		}
	}
}
