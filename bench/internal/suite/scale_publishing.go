package suite

import (
	"fmt"
	"net/http"
	"time"

	"github.com/halfpast/halfpast/bench/internal/load"
	"github.com/halfpast/halfpast/bench/internal/report"
	"github.com/halfpast/halfpast/bench/internal/rig"
	"github.com/halfpast/halfpast/bench/internal/stats"
	"github.com/halfpast/halfpast/bench/internal/system"
)

// publishRate measures and checks publishing to one topic of a new node.
func (c trial) publishRate(shape load.Shape) (rate float64) {
	c.apart(func(c trial) {
		_, run := c.start("shared")
		rate = run.PublishRate(shape, c.Duration)
		run.Drain()
	})
	return rate
}

func manyTopics(c trial) {
	one := c.publishRate(load.Singles)
	topic, run := c.start("shared")
	conn := system.Dial(c.Turn, topic.Nodes[0])
	for i := range c.count(1000) {
		topic.Spread = append(topic.Spread, fmt.Sprint("topic-", i))
		conn.Do(http.MethodPut, "/v1/topics/"+topic.Spread[i], nil)
	}
	many := run.PublishRate(load.Singles, c.Duration)
	stored := 0
	for _, name := range topic.Spread {
		stored += topic.Status(c.Turn, "/v1/topics/"+name, "appended")
	}
	if stored != run.Ledger.Issued() {
		c.Failf("%d messages were published and %d stored", run.Ledger.Issued(), stored)
	}
	c.share("Single publishes, one topic", one, "Single publishes, "+number(len(topic.Spread))+" topics", many)
}

func quietTopic(c trial) {
	topic, quiet := c.start("shared")
	c.record("Publish to receive, p99, alone", p99(quiet.Lateness(200, 0, c.Duration)), report.Millis)
	_, flood := c.topic("flooded", "shared", topic.Nodes...)
	finish, stop := flood.Consume(load.Consumers), flood.Flood(load.Batches)
	beside := quiet.Lateness(200, 0, c.Duration)
	stop()
	finish()
	c.record("Publish to receive, p50, beside a flooded topic", stats.Median(beside), report.Millis)
	c.record("Publish to receive, p99, beside a flooded topic", p99(beside), report.Millis)
}

func transactions(c trial) {
	single := c.publishRate(load.Singles)
	topic, run := c.start("shared")
	topic.UseProducer(c.Turn)
	pairs := run.PublishRate(load.Singles, c.Duration)
	run.Drain()
	c.share("Single publishes", single, "Prepare and commit", pairs)
}

// openTransaction has another client write in a transaction and leave it open.
func openTransaction(c trial) {
	measure := func(open bool) (rate, latency float64) {
		c.apart(func(c trial) {
			db := c.Database()
			_, run := c.topic("bench", "shared", c.Node(db))
			if open {
				_, err := c.Connect(db.URL).Exec(c.Ctx, "BEGIN; CREATE TABLE other AS SELECT 1")
				c.Must(err)
			}
			rate = run.LiveRate(2 * c.Duration)
			latency = p99(run.Lateness(200, 0, c.latencySpan()))
		})
		return rate, latency
	}
	usualRate, usualLatency := measure(false)
	rate, latency := measure(true)
	c.share("Live messages", usualRate, "Live messages, a transaction open", rate)
	c.times("Publish to receive, p99", usualLatency, "Publish to receive, p99, a transaction open", latency)
}

func slowLink(c trial) {
	measure := func(open func(trial, rig.Database) system.System) (rate float64) {
		c.apart(func(c trial) {
			run := load.New(c.Turn, open(c, c.Database().Distant(c.Turn, 2*time.Millisecond)), c.bodies)
			rate = run.PublishRate(load.Singles, c.Duration)
			run.Drain()
		})
		return rate
	}
	baseline := measure(func(c trial, db rig.Database) system.System { return system.Baseline(c.Turn, db) })
	ours := measure(func(c trial, db rig.Database) system.System {
		return system.NewTopic(c.Turn, "bench", "shared", c.bodies, c.Node(db))
	})
	c.share("Baseline's single publishes, 2 ms away", baseline, "Single publishes, 2 ms away", ours)
}

// twoNodes splits the clients of one topic and one group evenly, as a load balancer would.
func twoNodes(c trial) {
	measure := func(count int) (rates []float64) {
		c.apart(func(c trial) {
			db := c.Database()
			var nodes []*rig.Process
			for range count {
				nodes = append(nodes, c.Node(db))
			}
			_, run := c.topic("bench", "shared", nodes...)
			live := run.LiveRate(c.Duration)
			batches := run.Fill(load.Batches, c.count(backlog), time.Time{})
			drain := run.DrainRate(c.count(backlog))
			rates = []float64{run.PublishRate(load.Singles, c.Duration), batches, drain, live}
			run.Drain()
		})
		return rates
	}
	one, two := measure(1), measure(2)
	for i, name := range []string{"Single publishes", "Batches", "Drain", "Live messages"} {
		c.share(name+", one node", one[i], name+", two nodes", two[i])
	}
}

func wakeAcrossNodes(c trial) {
	db := c.Database()
	topic, run := c.topic("bench", "shared", c.Node(db))
	topic.ConsumeAt = c.Node(db)
	lateness := run.Lateness(200, 0, c.latencySpan())
	c.record("Publish on one node to receive on another, p50", stats.Median(lateness), report.Millis)
	c.record("Publish on one node to receive on another, p99", p99(lateness), report.Millis)
}
