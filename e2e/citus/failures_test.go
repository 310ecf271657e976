//go:build unix

package citus

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

func awaitWorkerUp(t testing.TB, n *apitest.Node, w *pgtest.Server, up int) {
	t.Helper()
	line := regexp.MustCompile(fmt.Sprintf(`(?m)^halfpast_worker_up\{worker="127.0.0.1:%d"\} %d$`, w.Port(), up))
	apitest.Eventually(t, line.String(), func() bool { return line.Match(n.Get("/metrics").Want(200).Body) })
}

// freeze suspends all of a server, which then takes connections and answers nothing.
func freeze(t testing.TB, s *pgtest.Server) (thaw func()) {
	t.Helper()
	pids := append(value[[]int](t, s, `SELECT array_agg(pid) FROM pg_stat_activity`), s.PID(t))
	signal := func(signal syscall.Signal) {
		for _, pid := range pids {
			_ = syscall.Kill(pid, signal) // some have exited
		}
	}
	signal(syscall.SIGSTOP)
	thaw = func() { signal(syscall.SIGCONT) }
	t.Cleanup(thaw)
	return thaw
}

func TestADeadWorkerStopsOnlyItsOwnNamespaces(t *testing.T) {
	r := newRig(t, 2, nil)
	stopped, spared := r.namespace("stopped"), r.namespace("spared")
	dying, _ := r.workerOf("stopped")
	crash := func() func() {
		dying.Crash(t)
		return func() { dying.Start(t) }
	}
	var want []int
	for _, kill := range []func() func(){crash, func() func() { return freeze(t, dying) }} {
		n := len(want)
		want = append(want, n, n+1)
		insist(t, stopped, n)
		stopped.Post(messages, apitest.JSON{"body": n + 1, "delay": "1s"}).Want(201)
		revive := kill()

		awaitWorkerUp(t, r.node, dying, 0)
		stopped.Post(messages, `{"body": -1}`).Problem(503, "unavailable", "nothing was written")
		r.node.Get("/readyz").Want(200)
		r.node.Post(messages, `{"body": 0}`).Want(201)
		// A node that starts now has to open both.
		late := r.addNode()
		in(late, "stopped").Get(topic).Want(503)
		in(late, "spared").Post(messages, apitest.JSON{"body": n}).Want(201)
		pgtest.Exec(t, pgtest.Connect(t, r.Coordinator.URL()), fmt.Sprintf(`SELECT halfpast_spared.publish('t', %d, delay => '100 ms')`, n+1))
		awaitBodies(t, spared, want...)
		late.Kill()

		revive()
		awaitWorkerUp(t, r.node, dying, 1)
		awaitBodies(t, stopped, want...)
	}
	if phrase := fmt.Sprintf(`msg="the database does not take writes" worker=127.0.0.1:%d`, dying.Port()); !strings.Contains(r.node.Logs(), phrase) {
		t.Errorf("the log does not say %s", phrase)
	}
}

func TestAWorkerIsFollowedToItsNewAddress(t *testing.T) {
	r := newRig(t, 1, nil)
	shop := r.namespace("shop")
	insist(t, shop, 1)
	worker := r.Workers[0]
	worker.Crash(t)
	worker.StartElsewhere(t)
	pgtest.Exec(t, pgtest.Connect(t, r.Coordinator.URL()),
		fmt.Sprintf(`SELECT citus_update_node(nodeid, '127.0.0.1', %d) FROM pg_dist_node WHERE groupid <> 0`, worker.Port()))
	insist(t, shop, 2)
	awaitBodies(t, shop, 1, 2)
}

func TestAnOpenNamespaceGoesOnWithoutTheCoordinator(t *testing.T) {
	r := newRig(t, 1, nil)
	tr := startTraffic(t, r.namespace("shop"), in(r.addNode(), "shop"))
	tr.flow()
	r.Coordinator.Crash(t)
	r.node.Post(messages, `{"body": 0}`).Want(503)
	tr.flow()
	tr.finish()
}

// A serialization failure is found after Citus has had its turn at the commit.
func TestAPublishFromSQLFailsWithItsTransactionAtTheLastMoment(t *testing.T) {
	r := newRig(t, 1, nil)
	shop := r.namespace("shop")
	winner, loser := pgtest.Connect(t, r.Coordinator.URL()), pgtest.Connect(t, r.Coordinator.URL())
	pgtest.Exec(t, winner, `CREATE TABLE seats (n int)`)
	for i, db := range []*pgx.Conn{winner, loser} {
		pgtest.Exec(t, db, `BEGIN ISOLATION LEVEL SERIALIZABLE`, `INSERT INTO seats SELECT count(*) FROM seats`,
			fmt.Sprintf(`SELECT halfpast_shop.publish('t', %d)`, i))
	}
	pgtest.Exec(t, winner, `COMMIT`)
	if _, err := loser.Exec(t.Context(), `COMMIT`); err == nil {
		t.Fatal("both transactions committed")
	}
	pgtest.Exec(t, winner, `SELECT halfpast_shop.publish('t', 2)`)
	awaitBodies(t, shop, 0, 2)
}

func TestAPublishFromSQLThatIsLeftPreparedIsNotOvertaken(t *testing.T) {
	r := newRig(t, 1, map[string]string{"citus.recover_2pc_interval": "-1"})
	shop := r.namespace("shop")
	worker := r.Workers[0]
	db := pgtest.Connect(t, r.Coordinator.URL())
	pgtest.Exec(t, db, `BEGIN`, `SELECT halfpast_shop.publish('t', 1)`, `SELECT halfpast_shop.publish('t', 0, delay => '1 h', timer => 'unpaid')`)
	resume := r.commitHalfway(db)
	worker.Crash(t)
	if err := resume(); err != nil {
		t.Fatalf("Citus did not report the commit: %v", err)
	}
	worker.Start(t)

	db = pgtest.Connect(t, r.Coordinator.URL())
	pgtest.Exec(t, db, `SELECT halfpast_shop.publish('t', 2)`)
	apitest.Eventually(t, "the log to say why the outbox waits", func() bool { return strings.Contains(r.node.Logs(), "is prepared on the worker") })
	shop.Delete(topic + "/timers/unpaid").Want(503)
	pgtest.Exec(t, db, `SELECT recover_prepared_transactions()`)
	shop.Delete(topic + "/timers/unpaid").Want(204)
	awaitBodies(t, shop, 1, 2)
}

func TestADeleteWaitsForAWriteThatIsUnderWay(t *testing.T) {
	r := newRig(t, 1, nil)
	r.node.Put("/v1/namespaces/shop", nil).Want(201)
	worker := r.Workers[0]
	holder := pgtest.Connect(t, worker.URL())
	floors := value[string](t, worker, `SELECT shard_name(logicalrelid, shardid) FROM pg_dist_shard WHERE logicalrelid = 'halfpast_shop.floors'::regclass`)
	pgtest.Exec(t, holder, `SET citus.enable_ddl_propagation = off`, `BEGIN`, `LOCK `+floors+` IN SHARE MODE`)

	created := later(t, in(r.node, "shop"), http.MethodPut, topic, nil)
	awaitLockWait(t, worker, "floors")
	deleted := later(t, r.node.Client, http.MethodDelete, "/v1/namespaces/shop", nil)
	awaitLockWait(t, worker, "lock_shard_metadata(7")
	pgtest.Exec(t, holder, `COMMIT`)
	created().Want(201)
	deleted().Problem(409, "in_use")
}
