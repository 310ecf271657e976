package suite

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/halfpast/halfpast/bench/internal/body"
	"github.com/halfpast/halfpast/bench/internal/load"
	"github.com/halfpast/halfpast/bench/internal/report"
	"github.com/halfpast/halfpast/bench/internal/rig"
	"github.com/halfpast/halfpast/bench/internal/system"
)

// idleLoad returns what happens a second in each database while it is left alone. Their counts are apart, so one
// wait serves them all.
func (c trial) idleLoad(dbs ...rig.Database) []rig.Activity {
	for _, db := range dbs {
		db.Vacuum(c.Turn)
	}
	c.Sleep(rig.ActivityLag)
	activity := make([]rig.Activity, len(dbs))
	for i, db := range dbs {
		activity[i] = db.Activity(c.Turn)
	}
	window := c.span(15 * time.Second)
	c.Sleep(window)
	for i, db := range dbs {
		before, after := activity[i], db.Activity(c.Turn)
		activity[i] = rig.Activity{
			Transactions: (after.Transactions - before.Transactions) / window.Seconds(),
			Blocks:       (after.Blocks - before.Blocks) / window.Seconds(),
			Writes:       (after.Writes - before.Writes) / window.Seconds(),
		}
	}
	return activity
}

// loads records the load on a database without the strain and with it.
func (c trial) loads(what, usualName string, usual float64, name string, rate float64) {
	c.record(what+", "+usualName, usual, report.Rate)
	c.record(what+", "+name, rate, report.Rate)
}

// idleNode has carried a thousand messages, and has consumers waiting for more.
func idleNode(c trial) {
	db := c.Database()
	topic, run := c.topic("bench", "shared", c.Node(db))
	run.Fill(load.Batches, 1000, time.Time{})
	run.Drain()
	finish := run.Consume(load.Listeners)
	idle := c.idleLoad(db)[0]
	memory, _ := topic.Nodes[0].Memory(c.Turn)
	finish()
	c.record("Memory", memory, report.MiB)
	c.record("Database transactions", idle.Transactions, report.Rate)
	c.record("Database transactions that write", idle.Writes, report.Rate)
}

func idleStreams(c trial) {
	few, many := 100, max(c.count(10_000), 100)
	fewDB, manyDB := c.Database(), c.Database()
	fewNode, manyNode := c.Node(fewDB), c.Node(manyDB)
	c.openStreams(fewNode, few)
	c.openStreams(manyNode, many)
	idle := c.idleLoad(fewDB, manyDB)
	_, memory := fewNode.Memory(c.Turn)
	c.record("Peak memory, 100 streams", memory, report.MiB)
	c.peakMemory("Peak memory, "+number(many)+" streams", manyNode)
	c.loads("Database transactions", "100 streams", idle[0].Transactions, number(many)+" streams", idle[1].Transactions)
}

// openStreams spreads streams over ten topics, half of them on a group. One that closes fails the turn.
func (c trial) openStreams(node *rig.Process, n int) {
	var paths []string
	for i := range 10 {
		topic, _ := c.topic(fmt.Sprint("topic-", i), "shared", node)
		paths = append(paths, topic.Path()+"/stream", topic.GroupPath()+"/stream")
	}
	for i := range n {
		var open sync.WaitGroup
		open.Add(1)
		c.Start(func(t *rig.Turn) {
			opened := sync.OnceFunc(open.Done)
			defer opened()
			events := system.OpenStream(t, node, paths[i%len(paths)])
			opened()
			_, err := io.Copy(io.Discard, events)
			t.Failf("an idle stream ended: %v", err)
		})
		open.Wait()
		c.Must(c.Ctx.Err())
	}
}

// bigBodies has all clients send at once, and each try again, as a 429 asks, until its message is in.
func bigBodies(c trial) {
	const attempts = 120
	topic, _ := c.start("shared")
	node, clients := topic.Nodes[0], c.count(200)
	message := []byte(`{"body":"` + body.Text(rand.New(rand.NewPCG(1, 2)), 4*rig.MiB-2) + `"}`)
	var refused, cut atomic.Int64
	start := time.Now()
	c.Each(clients, func(t *rig.Turn, _ int) {
		for range attempts {
			switch status, err := post(t, "http://"+node.Addr+topic.Path()+"/messages", message); {
			case err != nil:
				// A server that refuses without reading can close the connection before its answer is seen.
				cut.Add(1)
			case status == http.StatusCreated:
				return
			case status == http.StatusTooManyRequests:
				refused.Add(1)
			default:
				t.Failf("a 4 MiB body got a %d", status)
			}
			t.Sleep(time.Second)
		}
		t.Failf("a 4 MiB body was not accepted in %d attempts", attempts)
	})
	c.peakMemory("Peak memory, "+number(clients)+" clients sending 4 MiB", node)
	c.record("Until all were accepted", millisSince(start), report.Millis)
	c.record("Answers of 429", float64(refused.Load()), report.Count)
	c.record("Connections cut with no answer", float64(cut.Load()), report.Count)
	if stored := topic.Status(c.Turn, topic.Path(), "appended"); stored != clients {
		c.Failf("%d messages were accepted and %d stored", clients, stored)
	}
}

func post(t *rig.Turn, url string, message []byte) (status int, err error) {
	request, err := http.NewRequestWithContext(t.Ctx, http.MethodPost, url, bytes.NewReader(message))
	t.Must(err)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	_ = response.Body.Close()
	return response.StatusCode, nil
}

// shortRetention leaves the first half for the disk to fill and autovacuum to find its stride. Growth without end
// would make the size at the end twice that at half time.
func shortRetention(c trial) {
	db := c.Database()
	topic, run := c.topic("bench", "shared", c.Node(db))
	system.Call(c.Turn, topic.Nodes[0], http.MethodPut, topic.Path(), `{"retention": "5s"}`)
	finish, stop := run.Consume(load.Consumers), run.Pace(c.count(200), 100, 0)
	var sizes []float64
	for range 80 {
		c.Sleep(c.span(80*time.Second) / 80)
		sizes = append(sizes, db.Size(c.Turn))
	}
	stop()
	finish()
	half := slices.Max(sizes[:40])
	c.record("Published, with a retention of 5 s", float64(run.Ledger.Issued()*c.bodies.Size)/rig.MiB, report.MiB)
	c.record("Largest database in the first half", half, report.MiB)
	c.record("Largest database in the second half", slices.Max(sizes[40:]), report.MiB)
}
