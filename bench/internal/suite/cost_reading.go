package suite

import (
	"bufio"
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/halfpast/halfpast/bench/internal/body"
	"github.com/halfpast/halfpast/bench/internal/load"
	"github.com/halfpast/halfpast/bench/internal/report"
	"github.com/halfpast/halfpast/bench/internal/rig"
	"github.com/halfpast/halfpast/bench/internal/system"
)

const manyQueues = 64

// stalledReaders opens streams that are never read. Each starts at a round of its own, a message in every queue, so no
// two want the same messages.
func stalledReaders(c trial) {
	const readers = 7
	size := c.count(4_000_000)
	db := c.Database()
	node := c.Node(db)
	conn := system.Dial(c.Turn, node)
	path := "/v1/topics/large"
	conn.Do(http.MethodPut, path, fmt.Appendf(nil, `{"queues": %d}`, manyQueues))
	// The text repeats, so that it takes little time and disk to store. A node holds it at its full size.
	text := strings.Repeat(body.Text(rand.New(rand.NewPCG(1, 2)), 1000), size/1000+1)[:size]
	message := []byte(`{"body":"` + text + `"}`)
	var rounds []string
	for range readers {
		c.Sleep(2 * time.Millisecond) // messages are stored at whole milliseconds
		rounds = append(rounds, time.Now().UTC().Truncate(time.Millisecond).Format(time.RFC3339Nano))
		// They go one at a time, as messages that share a commit share a queue.
		for range manyQueues {
			conn.Do(http.MethodPost, path+"/messages", message)
		}
	}

	node = c.restart(node, db)
	idle, _ := node.Memory(c.Turn)
	var streams []*system.SlowGet
	for _, start := range rounds {
		streams = append(streams, system.StartSlowGet(c.Turn, node, path+"/stream?start="+start))
	}
	c.Sleep(c.span(6 * time.Second))
	c.record("Memory, idle", idle, report.MiB)
	c.peakMemory(fmt.Sprintf("Peak memory, %d stalled readers in %d queues of %s-byte bodies", readers, manyQueues, number(size)), node)
	opened := 0
	for _, stream := range streams {
		if stream.Status(time.Second) == http.StatusOK {
			opened++
		}
	}
	c.record("Streams that had opened", float64(opened), report.Count)
}

func replayOverQueues(c trial) {
	one := c.replayCost(1, "one queue")
	many := c.replayCost(manyQueues, fmt.Sprintf("%d queues", manyQueues))
	c.record(fmt.Sprintf("%d queues against one", manyQueues), many/one, report.Times)
}

// replayCost streams a topic from its start on a new node, and returns the processor time for a message. A replay that is
// slow is cut short, and judged by the part that came.
func (c trial) replayCost(queues int, from string) (micros float64) {
	c.apart(func(c trial) {
		n := c.count(100_000)
		db := c.Database()
		topic := &system.Topic{Nodes: []*rig.Process{c.Node(db)}, Name: "bench", Fields: system.OrderKeys(orderKeys)}
		system.Call(c.Turn, topic.Nodes[0], http.MethodPut, topic.Path(), fmt.Sprintf(`{"queues": %d}`, queues))
		run := load.New(c.Turn, topic, c.bodies)
		run.Fill(load.Bulk, n, time.Time{})
		c.Sleep(c.span(2 * time.Second)) // the lookup index trails the log
		db.Vacuum(c.Turn)
		node := c.restart(topic.Nodes[0], db)

		meter := c.Meter()
		replayed := run.Ledger.Await(n)
		stream := c.Start(func(t *rig.Turn) { replay(t, node, topic, run.Ledger.Receive) })
		select {
		case <-replayed:
			c.Must(run.Ledger.Check())
		case <-time.After(3 * c.Duration):
		case <-c.Ctx.Done():
		}
		received := run.Ledger.Received()
		if received == 0 {
			c.Failf("nothing was replayed in %s", 3*c.Duration)
		}
		micros = meter().Per(received).Service()
		stream.Stop()
		c.record("Messages replayed from "+from, float64(received), report.Count)
		c.record("Node and PostgreSQL, a message replayed from "+from, micros, report.Micros)
	})
	return micros
}

// replay streams a topic from its start until the turn ends, and passes on each message's id.
func replay(t *rig.Turn, node *rig.Process, topic *system.Topic, receive func(id int)) {
	lines := bufio.NewReaderSize(system.OpenStream(t, node, topic.Path()+"/stream?start=earliest"), 128<<10)
	for {
		line, err := lines.ReadSlice('\n')
		t.Must(err)
		if bytes.HasPrefix(line, []byte("data:")) && body.Index(line) >= 0 {
			receive(body.ID(line))
		}
	}
}

// readsFromBacklogs has one worker take a few messages from each topic in turn, on a new node. What the node reads from
// its sockets is nearly all from the database, as the worker sends only receipts.
func readsFromBacklogs(c trial) {
	const receiveMax = 10
	db := c.Database()
	node := c.Node(db)
	var topics []*system.Topic
	for i := range 12 {
		topic, run := c.topic(fmt.Sprint("topic-", i), "shared", node)
		topic.Fields = system.OrderKeys(orderKeys)
		run.Fill(load.Bulk, max(c.count(10_000), 2*receiveMax), time.Time{})
		topics = append(topics, topic)
	}

	node = c.restart(node, db)
	conn := system.Dial(c.Turn, node)
	before := node.BytesRead(c.Turn)
	delivered := 0
	for turn := 0; delivered < c.count(8*rig.MiB/c.bodies.Size); turn++ {
		topic := topics[turn%len(topics)]
		receipts := c.lease(conn, topic, receiveMax)
		c.settle(conn, topic, "ack", receipts, "")
		delivered += len(receipts)
	}
	read := node.BytesRead(c.Turn) - before
	c.record(fmt.Sprintf("Bodies delivered, %d at a time from %d topics with backlogs", receiveMax, len(topics)),
		float64(delivered*c.bodies.Size)/rig.MiB, report.MiB)
	c.record("Read by the node meanwhile", read/rig.MiB, report.MiB)
}
