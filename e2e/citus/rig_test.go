//go:build unix

package citus

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

func TestMain(m *testing.M) { apitest.Main(m) }

const (
	topic    = "/v1/topics/t"
	messages = topic + "/messages"
)

// rig is a cluster of one test's own, and a node on it.
type rig struct {
	*pgtest.Cluster
	t    testing.TB
	node *apitest.Node
}

func newRig(t testing.TB, workers int, settings map[string]string) *rig {
	t.Helper()
	r := &rig{Cluster: pgtest.NewCluster(t, workers, settings), t: t}
	r.node = r.addNode()
	return r
}

func (r *rig) addNode(flags ...string) *apitest.Node {
	r.t.Helper()
	return apitest.StartOn(r.t, r.Coordinator.URL(), append(flags, apitest.InDefault)...)
}

// in returns a client of a namespace on a node.
func in(n *apitest.Node, namespace string) *apitest.Client {
	c := *n.Client
	c.URL += "/ns/" + namespace
	return &c
}

// namespace creates a namespace that has the topic, with one queue.
func (r *rig) namespace(name string) *apitest.Client {
	r.t.Helper()
	r.node.Put("/v1/namespaces/"+name, nil).Want(201)
	c := in(r.node, name)
	c.Put(topic, `{"queues": 1}`).Want(201)
	return c
}

// workerOf returns the worker that has a namespace, and some other one if there is one.
func (r *rig) workerOf(namespace string) (own, other *pgtest.Server) {
	r.t.Helper()
	port := value[int](r.t, r.Coordinator, `SELECT nodeport FROM pg_dist_shard JOIN pg_dist_shard_placement USING (shardid)
		WHERE logicalrelid = $1::text::regclass`, "halfpast_"+namespace+".log")
	for _, w := range r.Workers {
		if w.Port() == port {
			own = w
		} else {
			other = w
		}
	}
	if own == nil {
		r.t.Fatalf("%s is on no worker", namespace)
	}
	return own, other
}

func moveSQL(namespace string, to *pgtest.Server, mode string) string {
	return fmt.Sprintf(`SELECT citus_schema_move('halfpast_%s', '127.0.0.1', %d, '%s')`, namespace, to.Port(), mode)
}

// move takes a namespace to another worker. A move fails if Citus is still dropping what the last one left.
func (r *rig) move(namespace, mode string) {
	r.t.Helper()
	_, to := r.workerOf(namespace)
	conn := pgtest.Connect(r.t, r.Coordinator.URL())
	apitest.Eventually(r.t, "a move to succeed", func() bool {
		_, err := conn.Exec(r.t.Context(), moveSQL(namespace, to, mode))
		if err != nil {
			r.t.Log(err)
		}
		return err == nil
	})
}

// value runs a query in a session of its own, as the server may have crashed since the last.
func value[T any](t testing.TB, s *pgtest.Server, sql string, args ...any) (v T) {
	t.Helper()
	conn := pgtest.Connect(t, s.URL())
	defer conn.Close(t.Context())
	if err := conn.QueryRow(t.Context(), sql, args...).Scan(&v); err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
	return v
}

func await(t testing.TB, s *pgtest.Server, what, condition string) {
	t.Helper()
	apitest.Eventually(t, what, func() bool { return value[bool](t, s, `SELECT `+condition) })
}

// awaitLockWait waits until a statement on a server waits for a lock.
func awaitLockWait(t testing.TB, s *pgtest.Server, statement string) {
	t.Helper()
	await(t, s, "a wait in "+statement, `EXISTS (SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE '%`+statement+`%')`)
}

// later makes a request in the background, and returns what waits for its reply.
func later(t testing.TB, c *apitest.Client, method, path string, body any) func() *apitest.Reply {
	var reply *apitest.Reply
	done := make(chan error, 1)
	go func() {
		var err error
		reply, err = c.Try(t.Context(), method, path, body)
		done <- err
	}()
	return func() *apitest.Reply {
		t.Helper()
		if err := <-done; err != nil {
			t.Fatal(err)
		}
		return reply
	}
}

// insist publishes a number once, however often it has to ask.
func insist(t testing.TB, c *apitest.Client, body int) {
	t.Helper()
	apitest.Eventually(t, "a publish to be accepted", func() bool {
		key := apitest.Header("Idempotency-Key", fmt.Sprint(body))
		return c.Post(messages, apitest.JSON{"body": body}, key).Want(201, 503).Status == http.StatusCreated
	})
}

// awaitBodies waits until the topic has as many messages as are wanted, and compares them.
func awaitBodies(t testing.TB, c *apitest.Client, want ...int) {
	t.Helper()
	var page *apitest.Reply
	apitest.Eventually(t, fmt.Sprint("the messages ", want), func() bool {
		page = c.Get(messages).Want(200, 503)
		return page.Status == http.StatusOK && page.Len("messages") >= len(want)
	})
	page.Has("messages.*.body", want)
}

// commitHalfway commits conn's transaction on the coordinator, and leaves it prepared on the workers: the coordinator
// waits for a synchronous standby that does not exist. resume lets it go on, if it is still there, and waits for it.
func (r *rig) commitHalfway(conn *pgx.Conn) (resume func() error) {
	r.t.Helper()
	pgtest.Exec(r.t, pgtest.Connect(r.t, r.Coordinator.URL()), `ALTER SYSTEM SET synchronous_standby_names = 'nobody'`, `SELECT pg_reload_conf()`)
	await(r.t, r.Coordinator, "the setting", `current_setting('synchronous_standby_names') <> ''`)
	time.Sleep(200 * time.Millisecond) // commits go by the checkpointer's copy of it, which nothing shows
	done := make(chan error, 1)
	go func() {
		_, err := conn.Exec(r.t.Context(), `COMMIT`)
		done <- err
	}()
	await(r.t, r.Coordinator, "the commit to wait", `EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND query = 'COMMIT')`)
	return func() error {
		pgtest.Exec(r.t, pgtest.Connect(r.t, r.Coordinator.URL()), `ALTER SYSTEM RESET synchronous_standby_names`, `SELECT pg_reload_conf()`)
		return <-done
	}
}
