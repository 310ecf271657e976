package suite

import (
	"net/http"
	"time"

	"github.com/tidwall/gjson"

	"github.com/halfpast/halfpast/bench/internal/body"
	"github.com/halfpast/halfpast/bench/internal/load"
	"github.com/halfpast/halfpast/bench/internal/report"
	"github.com/halfpast/halfpast/bench/internal/rig"
	"github.com/halfpast/halfpast/bench/internal/system"
)

const (
	burstSize = 500_000
	// burstNotice is enough to start a probe of timers and then one of live messages.
	burstNotice = load.TimerDelay + 2*load.WarmUp
	// burstLimit is how long a node may take over a burst.
	burstLimit = 5 * time.Minute
)

// loadFarTimers spreads timers over the hours of a day that starts tomorrow.
func loadFarTimers(run *load.Run, n int) {
	for hour := range 24 {
		run.Ballast(n*(hour+1)/24-n*hour/24, time.Now().Add(time.Duration(24+hour)*time.Hour))
	}
}

// farTimers, like pendingTimers, has bodies of 100 bytes, to load quickly.
func farTimers(c trial) {
	c.bodies = body.New("small")
	n := c.count(1_000_000)
	empty, full := c.Database(), c.Database()
	c.topic("bench", "shared", c.Node(empty))
	_, run := c.topic("bench", "shared", c.Node(full))
	loadFarTimers(run, n)
	idle, name := c.idleLoad(empty, full), number(n)+" timers"
	c.loads("Idle database transactions", "no timers", idle[0].Transactions, name, idle[1].Transactions)
	c.loads("Idle database blocks read", "no timers", idle[0].Blocks, name, idle[1].Blocks)
	c.record("Idle database transactions that write", idle[1].Writes, report.Rate)
}

// pendingTimers puts the near timers on the topic of the far ones.
func pendingTimers(c trial) {
	c.bodies = body.New("small")
	n := c.count(5_000_000)
	db := c.Database()
	topic, run := c.topic("bench", "shared", c.Node(db))
	usual := p99(run.Lateness(1000, load.TimerDelay, 2*c.latencySpan()))
	loadFarTimers(run, n)
	// What is measured is having timers, not the aftermath of loading millions in a minute.
	db.Vacuum(c.Turn)
	c.Checkpoint()
	lateness := p99(run.Lateness(1000, load.TimerDelay, 2*c.latencySpan()))
	c.times("Timer lateness, p99, none pending", usual, "Timer lateness, p99, "+number(n)+" pending", lateness)
	c.peakMemory("Peak memory", topic.Nodes[0])
}

func timerBurst(c trial) {
	batches := c.publishRate(load.Batches)
	topic, run := c.start("shared")
	due := c.loadBurst(topic, run, c.count(burstSize))
	_, live := c.topic("live", "shared", topic.Nodes...)
	c.Sleep(time.Until(due) - time.Second/2)
	rate := c.watchBurst(topic, live, due, due)
	c.share("Batches", batches, "Firing "+number(c.count(burstSize))+" timers due at one instant", rate)
	run.Drain()
}

func downtime(c trial) {
	db := c.Database()
	topic, run := c.topic("bench", "shared", c.Node(db))
	due := c.loadBurst(topic, run, c.count(burstSize))
	topic.Nodes[0].Stop()
	if time.Now().After(due) {
		c.Failf("the timers fell due before the node had stopped")
	}
	c.Sleep(time.Until(due) + time.Second)
	start := time.Now()
	topic.Nodes = []*rig.Process{c.Node(db)}
	_, live := c.topic("live", "shared", topic.Nodes...)
	rate := c.watchBurst(topic, live, due, start)
	c.record("Firing "+number(c.count(burstSize))+" timers that fell due with no node up", rate, report.Rate)
	run.Drain()
}

// loadBurst loads n timers for one instant, and returns it at least [burstNotice] before it comes.
func (c trial) loadBurst(topic *system.Topic, run *load.Run, n int) time.Time {
	rate := run.Ballast(max(n/10, 1), time.Now().Add(24*time.Hour))
	due := afterLoading(n, rate).Truncate(time.Millisecond)
	run.Fill(load.Bulk, n, due)
	if time.Until(due) < burstNotice || topic.Status(c.Turn, topic.Path(), "appended") > 0 {
		c.Failf("the timers were loaded only %s before they were due, or some fired early", time.Until(due))
	}
	return due
}

// afterLoading chooses when n things will fall due. That must be known before they are loaded, so it goes by the rate at
// which a few far ones were, with room to spare.
func afterLoading(n int, rate float64) time.Time {
	loading := time.Duration(1.75 * float64(n) / rate * float64(time.Second))
	return time.Now().Add(loading + burstNotice + 1500*time.Millisecond)
}

// watchBurst sends live traffic until all the timers are in the log, and returns how many fired a second since start.
func (c trial) watchBurst(topic *system.Topic, live *load.Run, due, start time.Time) float64 {
	n := c.count(burstSize)
	finish := live.Probe(200, 0)
	c.awaitFired(topic, n, due)
	rate := float64(n) / time.Since(start).Seconds()
	c.record("Live publish to receive meanwhile, p99", p99(finish()), report.Millis)
	c.peakMemory("Peak memory", topic.Nodes[0])
	return rate
}

// awaitFired returns once n messages are in a topic's log. None may come before it is due.
func (c trial) awaitFired(topic *system.Topic, n int, due time.Time) {
	conn := system.Dial(c.Turn, topic.Nodes[0])
	for fired := 0; fired < n; {
		c.Sleep(50 * time.Millisecond)
		fired = int(gjson.GetBytes(conn.Do(http.MethodGet, topic.Path(), nil), "appended").Int())
		if fired > 0 && time.Now().Before(due) || time.Since(due) > burstLimit {
			c.Failf("%d of %d messages were in the log %s after they were due", fired, n, time.Since(due))
		}
	}
}
