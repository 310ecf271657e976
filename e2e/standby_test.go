package e2e

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/localpg"
	"github.com/halfpast/halfpast/internal/pgtest"
)

// withWaitsCancelled sends a request, and cancels every wait for a standby until it is answered.
func withWaitsCancelled(t *testing.T, db *pgx.Conn, c *apitest.Client, method, path string, body any, options ...apitest.Option) *apitest.Reply {
	t.Helper()
	var reply *apitest.Reply
	answered := make(chan error, 1)
	go func() {
		var err error
		reply, err = c.Try(t.Context(), method, path, body, options...)
		answered <- err
	}()
	apitest.Eventually(t, "the answer to "+method+" "+path, func() bool {
		sqlExec(t, db, `SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'`)
		return len(answered) > 0
	})
	if err := <-answered; err != nil {
		t.Fatal(err)
	}
	return reply
}

// attachStandby runs the least that PostgreSQL takes for a synchronous standby, until the test ends.
func attachStandby(t *testing.T, databaseURL string) {
	t.Helper()
	bin, _ := localpg.FindBinaries()
	program, err := exec.LookPath(filepath.Join(cmp.Or(os.Getenv("HALFPAST_TEST_PG_BIN"), bin), "pg_receivewal"))
	if err != nil {
		pgtest.Missing(t, "pg_receivewal")
	}
	ctx, stop := context.WithCancel(context.Background())
	cmd := exec.CommandContext(ctx, program, "--synchronous", "--directory", t.TempDir(), "--dbname", databaseURL)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		stop()
		_ = cmd.Wait() // it was killed
	})
}

func TestNoAnswerVouchesForACommitThatTheStandbyLacks(t *testing.T) {
	t.Parallel()
	// At this level PostgreSQL would not even send its warning.
	url := pgtest.Own(t, pgtest.Dir(t), map[string]string{"client_min_messages": "error", "autovacuum": "off"})
	db := sqlConn(t, url)
	direct, pooled := apitest.StartOn(t, url, apitest.InDefault), apitest.StartOn(t, pgtest.PgBouncer(t, url), apitest.InDefault)

	type write struct {
		method, path string
		body         any
		repeated     int // the answer to a repeat, once the standby has everything
	}
	writes := map[*apitest.Node][]write{}
	for _, n := range []*apitest.Node{direct, pooled} {
		s, doomed, p := newSiteOn(t, n.Client), newSiteOn(t, n.Client), newProducer(t, n.Client, nil)
		s.send(`{"body": 1}`).Want(201)
		s.send(`{"body": 1, "delay": "1h", "timer": "a"}`).Want(201)
		s.send(`{"body": 1, "delay": "1h", "timer": "b"}`).Want(201)
		p.prepare("tx", s.message(`"body": 1`)).Want(201)
		ack := apitest.JSON{"receipts": []string{s.receipt()}}
		writes[n] = []write{
			{http.MethodPost, s.path + "/messages", `{"body": 2}`, 201},
			{http.MethodDelete, s.path + "/timers/a", nil, 404},
			{http.MethodPost, "/v1/publish", `{"cancel_timers": [` + s.timerRef("b") + `]}`, 201},
			{http.MethodPut, s.path, `{"retention": "9d"}`, 200},
			{http.MethodPost, s.path + "/groups/g/ack", ack, 200},
			{http.MethodPost, s.path + "/groups/g/receive", apitest.JSON{"ack": ack["receipts"], "max": 1}, 200},
			{http.MethodPost, p.path + "/transactions/tx/commit", nil, 200},
			{http.MethodPost, p.path + "/transactions/tx/rollback", nil, 409},
			{http.MethodDelete, doomed.path, nil, 404},
		}
	}

	sqlExec(t, db, `ALTER SYSTEM SET synchronous_standby_names = '*'`)
	sqlExec(t, db, `SELECT pg_reload_conf()`)
	send := func(n *apitest.Node, w write) *apitest.Reply {
		if w.repeated == http.StatusCreated && w.path != "/v1/publish" {
			return withWaitsCancelled(t, db, n.Client, w.method, w.path, w.body, idempotencyKey("k"))
		}
		return withWaitsCancelled(t, db, n.Client, w.method, w.path, w.body)
	}
	for n, own := range writes {
		apitest.Eventually(t, "an idle node to find that the standby is missing", func() bool {
			return withWaitsCancelled(t, db, n.Client, http.MethodGet, "/readyz", nil).Status == http.StatusServiceUnavailable
		})
		wantBlocked(t, n, "no_standby")
		for _, w := range own {
			send(n, w).Problem(503, "outcome_unknown", "standby")
			send(n, w).Problem(503, "outcome_unknown", "standby")
		}
	}

	attachStandby(t, url)
	for n, own := range writes {
		awaitReadiness(t, n, http.StatusOK)
		for _, w := range own {
			n.Do(w.method, w.path, w.body).Want(w.repeated)
		}
	}

	// Hints between nodes are commits too, so the count below needs a node that has never met another.
	pooled.Stop()
	direct.Restart()

	// With the standby there, a write that changes something is its own proof, and needs no second commit.
	s := newSiteOn(t, direct.Client)
	s.Put(s.path+"/groups/g", `{"mode": "shared"}`).Want(201)
	const rounds, writesPerRound = 20, 3
	before := nextTransaction(t, db)
	for i := range rounds {
		s.send(fmt.Sprintf(`{"body": %d}`, i)).Want(201)
		receipts := s.Post(s.path+"/groups/g/receive", nil).Want(200).Texts("messages.*.receipt")
		s.Post(s.path+"/groups/g/ack", apitest.JSON{"receipts": receipts}).Want(200)
		s.Post(s.path+"/groups/g/receive", nil).Want(200)
	}
	if used := nextTransaction(t, db) - before; used >= rounds*(writesPerRound+1) {
		t.Errorf("%d writes took %d commits", rounds*writesPerRound, used)
	}
}

// nextTransaction grows by one for every transaction that writes, in any database of the server.
func nextTransaction(t *testing.T, db *pgx.Conn) int {
	t.Helper()
	return sqlValue[int](t, db, `SELECT pg_snapshot_xmax(pg_current_snapshot())::text::int`)
}
