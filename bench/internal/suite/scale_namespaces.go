package suite

import (
	"fmt"
	"log"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/halfpast/halfpast/bench/internal/load"
	"github.com/halfpast/halfpast/bench/internal/report"
	"github.com/halfpast/halfpast/bench/internal/rig"
	"github.com/halfpast/halfpast/bench/internal/system"
)

// namespaceTopic creates a namespace with some settings, and a topic and its group in it.
func (c trial) namespaceTopic(node *rig.Process, name, settings string) *system.Topic {
	system.Call(c.Turn, node, http.MethodPut, "/v1/namespaces/"+name, settings)
	topic := &system.Topic{Nodes: []*rig.Process{node}, Namespace: name, Name: "bench", BodySize: c.bodies.Size}
	return topic.NewGroup(c.Turn, "workers", "shared")
}

func numberedNamespace(i int) string { return fmt.Sprint("team-", i) }

// idleNamespaces measures the node that has served every one of them, as that is the one with most to remember.
func idleNamespaces(c trial) {
	const creators = 4
	n := c.count(1000)
	db := c.Database()
	node := c.Node(db)
	conn := c.Connect(db.URL)
	measure := func(when string) {
		meter := c.Meter()
		span := c.span(time.Minute) // in which autovacuum looks at every table once
		c.Sleep(span)
		used := meter()
		c.record("Processor time, "+when, 100*used.Service()/float64(span.Microseconds()), report.Percent)
		c.record("The node's part of that, "+when, 100*used.Servers/float64(span.Microseconds()), report.Percent)
		memory, _ := node.Memory(c.Turn)
		c.record("Memory, "+when, memory, report.MiB)
		var connections float64
		c.Must(conn.QueryRow(c.Ctx, `SELECT count(*) - 1 FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend'`).
			Scan(&connections))
		c.record("Connections, "+when, connections, report.Count)
	}
	measure("no namespaces")

	c.spread(node, creators, n, func(conn *system.Conn, i int) {
		conn.Do(http.MethodPut, "/v1/namespaces/"+numberedNamespace(i), nil)
		conn.Do(http.MethodPut, "/ns/"+numberedNamespace(i)+"/v1/topics/bench/groups/workers", []byte(`{"mode": "shared"}`))
	})
	// These timers are far enough off for their namespaces to close first.
	const timers, delay = 20, 40 * time.Second
	due := time.Now().Add(delay)
	for i := range min(timers, n) {
		system.Call(c.Turn, node, http.MethodPost, "/ns/"+numberedNamespace(i)+"/v1/topics/bench/messages", fmt.Sprintf(`{"body": 1, "delay": %q}`, delay))
	}
	c.Sleep(time.Until(due) + 3*time.Second)
	lateness := make([]float64, min(timers, n))
	for i := range lateness {
		c.Must(conn.QueryRow(c.Ctx, `SELECT extract(epoch FROM stored_at - published_at - $1::interval) * 1000 FROM "halfpast_`+
			numberedNamespace(i)+`".messages`, delay).Scan(&lateness[i]))
	}
	c.record("Lateness of timers in "+number(len(lateness))+" closed namespaces, worst", slices.Max(lateness), report.Millis)

	for open := 1; open > 0; c.Sleep(time.Second) {
		c.Must(conn.QueryRow(c.Ctx, `SELECT count(*) FROM halfpast.wakeups WHERE leased`).Scan(&open))
	}
	measure(number(n) + " idle namespaces")
}

// manyNamespaces has the same clients publish to one namespace, and then shared between twenty.
func manyNamespaces(c trial) {
	const many = 20
	measure := func(n int) (singles, batches float64) {
		c.apart(func(c trial) {
			db := c.Database()
			node := c.Node(db)
			spread := system.Namespaced{Turns: new(atomic.Int64)}
			for i := range n {
				spread.Topics = append(spread.Topics, c.namespaceTopic(node, numberedNamespace(i), ""))
			}
			run := load.New(c.Turn, spread, c.bodies)
			// Neither the vacuum of the catalog that follows so many new tables, nor each connection's first use of each
			// namespace's statements, is what is measured.
			run.PublishRate(load.Singles, 2*time.Second)
			db.Vacuum(c.Turn)
			run.PublishRate(load.Singles, 4*time.Second)
			singles = run.PublishRate(load.Singles, 3*c.Duration)
			log.Printf("ns-spread: microseconds of processor time for a single publish, over %d: %s", n, run.Cost)
			batches = run.PublishRate(load.Shape{Clients: many, Batch: load.Batches.Batch}, c.Duration)
			if stored := spread.Appended(c.Turn); stored != run.Ledger.Issued() {
				c.Failf("%d messages were published and %d stored", run.Ledger.Issued(), stored)
			}
		})
		return singles, batches
	}
	oneSingles, oneBatches := measure(1)
	singles, batches := measure(many)
	c.share("Single publishes, one namespace", oneSingles, "Single publishes, "+number(many)+" namespaces", singles)
	c.share("Batches, one namespace", oneBatches, "Batches, "+number(many)+" namespaces", batches)
}

// besideNamespace times one namespace's messages while another floods the node, and then while it floods at its quota.
func besideNamespace(c trial) {
	const quota = 1000
	node := c.Node(c.Database())
	quiet := load.New(c.Turn, c.namespaceTopic(node, "quiet", ""), c.bodies)
	probe := func(when string) {
		c.record("Publish to receive, p99, "+when, p99(quiet.Lateness(200, 0, c.latencySpan())), report.Millis)
	}
	probe("alone")

	flood := load.New(c.Turn, c.namespaceTopic(node, "flooded", ""), c.bodies)
	finish := flood.Consume(load.Consumers)
	stop := flood.Flood(load.Batches)
	probe("beside a flooded namespace")
	stop()
	finish()

	// These clients ignore Retry-After, and so send refused requests as fast as they are answered.
	limited := c.namespaceTopic(node, "limited", fmt.Sprintf(`{"quotas": {"publish_rate": %d, "stored_bytes": 1000000000}}`, quota))
	var stopped atomic.Bool
	var accepted, refused atomic.Int64
	clients := c.Start(func(t *rig.Turn) {
		t.Each(load.Singles.Clients, func(t *rig.Turn, _ int) {
			conn := system.Dial(t, node)
			for !stopped.Load() {
				switch status, reply := conn.Try(http.MethodPost, limited.Path()+"/messages", []byte(`{"body": 1}`)); status {
				case http.StatusCreated:
					accepted.Add(1)
				case http.StatusTooManyRequests:
					refused.Add(1)
				default:
					t.Failf("a publish at the quota got %d %.300s", status, reply)
				}
			}
		})
	})
	c.Sleep(time.Second) // for what the namespace had saved up to be spent
	started, acceptedBefore, refusedBefore := time.Now(), accepted.Load(), refused.Load()
	probe("beside a namespace at its quota")
	seconds := time.Since(started).Seconds()
	c.record("Accepted, at a publish_rate of "+number(quota), float64(accepted.Load()-acceptedBefore)/seconds, report.Rate)
	c.record("Refused meanwhile", float64(refused.Load()-refusedBefore)/seconds, report.Rate)
	stopped.Store(true)
	clients.Wait()
}
