//go:build unix

package citus

import (
	"net/url"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

func TestNamespacesSpreadOverTheWorkersWithNoSuperuser(t *testing.T) {
	cluster := pgtest.NewCluster(t, 3, map[string]string{"citus.enable_schema_based_sharding": "on"})
	pgtest.Exec(t, pgtest.Connect(t, cluster.Coordinator.URL()), `CREATE ROLE app LOGIN PASSWORD 'secret'`, `GRANT CREATE ON DATABASE postgres TO app`)
	for _, s := range cluster.Servers() {
		pgtest.Exec(t, pgtest.Connect(t, s.URL()), `INSERT INTO pg_dist_authinfo VALUES (0, 'app', 'password=secret')`)
	}
	u, _ := url.Parse(cluster.Coordinator.URL()) // pgtest made it
	u.User = url.UserPassword("app", "secret")
	r := &rig{Cluster: cluster, t: t, node: apitest.StartOn(t, u.String(), apitest.InDefault)}

	used := map[*pgtest.Server]bool{}
	for _, name := range []string{"a", "b", "c"} {
		c := r.namespace(name)
		insist(t, c, 1)
		pgtest.Exec(t, pgtest.Connect(t, r.Coordinator.URL()), `SELECT halfpast_`+name+`.publish('t', 2)`)
		awaitBodies(t, c, 1, 2)
		own, _ := r.workerOf(name)
		used[own] = true
	}
	if len(used) != len(r.Workers) {
		t.Errorf("three namespaces are on %d workers", len(used))
	}
	r.move("a", "block_writes")
	insist(t, in(r.node, "a"), 3)

	// Another node has the namespace open while it is made anew, with other shards.
	other := in(r.addNode(), "a")
	awaitBodies(t, other, 1, 2, 3)
	r.node.Delete("/v1/namespaces/a?force=true").Want(204)
	other.Get(topic).Want(404, 503)
	r.namespace("a")
	insist(t, other, 4)
	awaitBodies(t, in(r.node, "a"), 4)
}

func TestSQLPublishKeepsBackslashesHoweverTheServersQuote(t *testing.T) {
	r := newRig(t, 1, nil)
	shop := r.namespace("shop")
	var want []string
	for _, onWorker := range []string{"on", "off"} {
		pgtest.Exec(t, pgtest.Connect(t, r.Coordinator.URL()), `ALTER DATABASE postgres SET standard_conforming_strings = `+onWorker)
		for _, inSession := range []string{"on", "off"} {
			db := pgtest.Connect(t, r.Coordinator.URL())
			pgtest.Exec(t, db, `SET standard_conforming_strings = `+inSession, `SET DateStyle = German`,
				`SELECT halfpast_shop.publish('t', to_json(E'a\\b'::text), tag => E'a\\b')`)
			want = append(want, `a\b`)
		}
	}
	apitest.Eventually(t, "the messages", func() bool { return shop.Get(messages).Len("messages") == len(want) })
	shop.Get(messages).Has("messages.*.body", want).Has("messages.*.tag", want)
}

func TestWithNoWorkerANamespaceNeedsACoordinatorThatTakesShards(t *testing.T) {
	r := newRig(t, 0, nil)
	r.node.Put("/v1/namespaces/shop", nil).Problem(503, "unavailable", "citus_add_node")
	pgtest.Exec(t, pgtest.Connect(t, r.Coordinator.URL()), `SELECT citus_set_node_property(nodename, nodeport, 'shouldhaveshards', true) FROM pg_dist_node`)
	shop := r.namespace("shop")
	insist(t, shop, 1)
	pgtest.Exec(t, pgtest.Connect(t, r.Coordinator.URL()), `SELECT halfpast_shop.publish('t', 2)`)
	awaitBodies(t, shop, 1, 2)
	r.node.Delete("/v1/namespaces/shop?force=true").Want(204)
}

func TestAStandbyServesOnlyTheNamespacesOfTheServerThatItFollows(t *testing.T) {
	const backlog = 200 // enough to count as catching up
	r := newRig(t, 2, nil)
	for _, name := range []string{"followed", "other"} {
		r.namespace(name).Post("/v1/publish", apitest.JSON{"messages": slices.Repeat([]apitest.JSON{{"topic": "t", "body": 1}}, backlog)}).Want(201)
	}
	worker, _ := r.workerOf("followed")
	n := r.addNode("--standby-url=" + worker.Standby(t))
	hasMetric := func(pattern string) bool {
		return regexp.MustCompile(`(?m)^halfpast_standby_` + pattern).Match(n.Get("/metrics").Body)
	}
	apitest.Eventually(t, "the standby to be in use", func() bool { return hasMetric(`up 1`) })

	in(n, "other").Get(messages+"?max=1000").Has("messages.199.offset", backlog-1)
	if hasMetric(`reads_total\S+ [1-9]`) {
		t.Error("a read of another worker's namespace was offered to the standby")
	}
	in(n, "followed").Get(messages+"?max=1000").Has("messages.199.offset", backlog-1)
	if !hasMetric(`reads_total\{outcome="served"\} [1-9]`) {
		t.Error("the standby served nothing")
	}
}

func TestAWorkerIsNoPlaceForANode(t *testing.T) {
	r := newRig(t, 1, nil)
	r.namespace("shop")
	worker := r.Workers[0]
	if _, err := pgtest.Connect(t, worker.URL()).Exec(t.Context(), `SELECT halfpast_shop.publish('t', 1)`); err == nil {
		t.Error("a worker took a publish, whose place in the outbox it would draw from a range of its own")
	}
	apitest.StartOn(t, worker.URL(), apitest.InDefault).Put("/v1/namespaces/other", nil).Problem(503, "unavailable", "leads to a worker")
}

func TestAnUntestedVersionHoldsNoNamespace(t *testing.T) {
	r := newRig(t, 1, map[string]string{"citus.enable_version_checks": "off"})
	r.namespace("shop")
	pgtest.Exec(t, pgtest.Connect(t, r.Coordinator.URL()), `UPDATE pg_extension SET extversion = '99.1-1' WHERE extname = 'citus'`)
	r.node.Restart()
	for _, reply := range []*apitest.Reply{r.node.Put("/v1/namespaces/other", nil), in(r.node, "shop").Get(topic)} {
		reply.Problem(503, "unavailable", "version 99.1")
	}
	r.node.Post(messages, `{"body": 1}`).Want(201)
}

// The way back is also that of a database which had namespaces before it had Citus.
func TestADumpRestoresToPlainPostgreSQLAndOntoWorkers(t *testing.T) {
	r := newRig(t, 1, nil)
	insist(t, r.namespace("shop"), 1)
	dump := filepath.Join(t.TempDir(), "dump")
	run := func(program string, args ...string) {
		t.Helper()
		if out, err := exec.CommandContext(t.Context(), filepath.Join(pgtest.CitusBinaries(), program), args...).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", program, err, out)
		}
	}
	run("pg_dump", "--format=custom", "--schema=halfpast*", "--file", dump, "--dbname", r.Coordinator.URL())

	plain := pgtest.Own(t, pgtest.Dir(t), nil)
	run("pg_restore", "--single-transaction", "--dbname", plain, dump)
	shop := in(apitest.StartOn(t, plain, apitest.InDefault), "shop")
	insist(t, shop, 2)
	awaitBodies(t, shop, 1, 2)

	r = &rig{Cluster: pgtest.NewCluster(t, 1, nil), t: t}
	run("pg_restore", "--single-transaction", "--dbname", r.Coordinator.URL(), dump)
	r.node = r.addNode()
	insist(t, in(r.node, "shop"), 2)
	r.node.Stop()
	pgtest.Exec(t, pgtest.Connect(t, r.Coordinator.URL()), `SELECT citus_schema_distribute('halfpast_shop')`)
	r.workerOf("shop")
	r.node.Restart()
	insist(t, in(r.node, "shop"), 3)
	pgtest.Exec(t, pgtest.Connect(t, r.Coordinator.URL()), `SELECT halfpast_shop.publish('t', 4)`)
	awaitBodies(t, in(r.node, "shop"), 1, 2, 3, 4)
}
