package suite

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/tidwall/gjson"

	"github.com/halfpast/halfpast/bench/internal/body"
	"github.com/halfpast/halfpast/bench/internal/load"
	"github.com/halfpast/halfpast/bench/internal/report"
	"github.com/halfpast/halfpast/bench/internal/rig"
	"github.com/halfpast/halfpast/bench/internal/system"
)

// besideTimers keeps a trickle of timers on one topic, and of live messages on another, while a third's timers all fall
// due at one instant.
func besideTimers(c trial) {
	n := c.count(200_000)
	neighbour, burst := c.start("shared")
	_, timers := c.topic("timers", "shared", neighbour.Nodes...)
	_, live := c.topic("live", "shared", neighbour.Nodes...)
	measure := func(when string, meanwhile func()) {
		finishTimers := timers.Probe(100, load.TimerDelay)
		finishLive := live.Probe(200, 0)
		meanwhile()
		latency := finishLive()
		lateness := finishTimers()
		c.record("Timer lateness, p99, "+when, p99(lateness), report.Millis)
		c.record("Timer lateness, worst, "+when, slices.Max(lateness), report.Millis)
		c.record("Publish to receive, p99, "+when, p99(latency), report.Millis)
	}
	measure("alone", func() { c.Sleep(c.Duration) })

	due := c.loadBurst(neighbour, burst, n)
	// Timers usually wait long enough to reach the disk. Otherwise this measures the kernel writing out their load.
	c.Checkpoint()
	c.Sleep(time.Until(due) - burstNotice)
	measure("as "+number(n)+" timers fall due", func() {
		c.awaitFired(neighbour, n, due)
		c.record("Until they had all fired", millisSince(due), report.Millis)
	})
	burst.Drain()
}

// besideSQL cancels timers and looks up a key on one topic, from the commit of another's timers until the node has taken
// them all in. A topic's messages from SQL keep their order, so a plain one that comes last shows when that is.
func besideSQL(c trial) {
	n := c.count(100_000)
	db := c.Database()
	node := c.Node(db)
	neighbour, _ := c.topic("bench", "shared", node)
	quiet, _ := c.topic("quiet", "shared", node)
	cancel, lookup := c.quietCalls(quiet)
	measure := func(when string, meanwhile func()) {
		finishCancels := c.watch(node, cancel)
		finishLookups := c.watch(node, lookup)
		meanwhile()
		c.recordCalls("Cancel", when, finishCancels())
		c.recordCalls("Lookup", when, finishLookups())
	}
	measure("alone", func() { c.Sleep(c.Duration) })

	c.Must(pgx.BeginFunc(c.Ctx, c.Connect(db.URL), func(tx pgx.Tx) error {
		_, err := tx.Exec(c.Ctx, `
			SELECT count(halfpast.publish($1, to_json(i), delay => '1 day', timer => 'timer-' || i))
			FROM generate_series(1, $2::int) i`, neighbour.Name, n)
		if err != nil {
			return err
		}
		_, err = tx.Exec(c.Ctx, `SELECT halfpast.publish($1, '"last"'::json)`, neighbour.Name)
		return err
	}))
	committed := time.Now()
	measure("beside "+number(n)+" timers from SQL", func() {
		c.awaitFired(neighbour, 1, committed)
		c.record("Until they were all taken in", millisSince(committed), report.Millis)
	})
	system.Call(c.Turn, node, http.MethodGet, fmt.Sprint(neighbour.Path(), "/timers/timer-", n), "")
}

// quietCalls gives a topic a message to look up, and more timers than a watch can cancel in its time.
func (c trial) quietCalls(topic *system.Topic) (cancel, lookup func(*system.Conn) bool) {
	system.Call(c.Turn, topic.Nodes[0], http.MethodPost, topic.Path()+"/messages", `{"keys": ["wanted"], "body": 1}`)
	topic.Fields = func(dst []byte, id int) []byte { return fmt.Appendf(dst, `"timer":"timer-%d",`, id) }
	timers := int((c.Duration + burstLimit) / watchPause)
	load.New(c.Turn, topic, body.New("small")).Fill(load.Bulk, timers, time.Now().Add(24*time.Hour))

	next := 0
	cancel = func(conn *system.Conn) bool {
		status, _ := conn.Try(http.MethodDelete, fmt.Sprint(topic.Path(), "/timers/timer-", next), nil)
		next++
		return status == http.StatusNoContent
	}
	lookup = func(conn *system.Conn) bool {
		_, reply := conn.Try(http.MethodGet, topic.Path()+"/lookup?key=wanted", nil)
		return gjson.GetBytes(reply, "messages.#").Int() == 1
	}
	return cancel, lookup
}

// besideSchedules has a schedule that runs every second, while many others fall due at once: first on one topic, and
// then spread over many, where a fair share for each topic leaves the lone schedule a small one.
func besideSchedules(c trial) {
	n := c.count(10_000)
	c.apart(func(c trial) {
		db, _ := c.startTicking()
		from := time.Now().Add(time.Second)
		c.Sleep(2 * c.Duration)
		c.recordTicks("alone", db, from)
	})
	for _, topics := range []int{1, max(n/10, 2)} {
		c.apart(func(c trial) {
			when := fmt.Sprintf("as %s fall due on %s topics", number(n), number(topics))
			if topics == 1 {
				when = fmt.Sprintf("as %s fall due on one topic", number(n))
			}
			db, node := c.startTicking()
			due := c.loadSchedules(node, n, topics)
			c.Sleep(time.Until(due))
			last := c.awaitSchedules(db, n, due)
			c.recordTicks(when, db, due)
			c.record("Until they had all run, "+when, last.Sub(due).Seconds()*1000, report.Millis)
		})
	}
}

// startTicking starts a node whose topic "ticks" has a schedule for every second. The connection is for reading the view
// of messages, which counts those of many topics at less cost to the node than asking about each would.
func (c trial) startTicking() (*pgx.Conn, *rig.Process) {
	db := c.Database()
	node := c.Node(db)
	system.Call(c.Turn, node, http.MethodPut, "/v1/topics/ticks", "")
	system.Call(c.Turn, node, http.MethodPut, "/v1/topics/ticks/schedules/tick", `{"cron": "* * * * * *", "message": {"body": 1}}`)
	conn := c.Connect(db.URL)
	_, err := conn.Exec(c.Ctx, "SET jit = off") // compiling a query of the view would take longer than running it
	c.Must(err)
	return conn, node
}

// loadSchedules returns the second at which they all fall due.
func (c trial) loadSchedules(node *rig.Process, n, topics int) time.Time {
	c.setUp(node, topics, func(conn *system.Conn, i int) { conn.Do(http.MethodPut, numberedTopic(i), nil) })
	put := func(n int, due time.Time) {
		settings := fmt.Appendf(nil, `{"cron": "%s * * *", "message": {"body": 1}}`, due.UTC().Format("5 4 15"))
		c.setUp(node, n, func(conn *system.Conn, i int) {
			conn.Do(http.MethodPut, fmt.Sprint(numberedTopic(i%topics), "/schedules/schedule-", i), settings)
		})
	}
	few := max(n/5, 1)
	start := time.Now()
	put(few, start.Add(12*time.Hour))
	due := afterLoading(n, float64(few)/time.Since(start).Seconds()).Truncate(time.Second)
	put(n, due)
	if time.Now().After(due) {
		c.Failf("the schedules were loaded %s after they were due", time.Since(due))
	}
	return due
}

// awaitSchedules returns when the last of them ran. Each must run once.
func (c trial) awaitSchedules(db *pgx.Conn, n int, due time.Time) (last time.Time) {
	for ran := 0; ran < n; {
		c.Sleep(time.Second)
		c.Must(db.QueryRow(c.Ctx,
			`SELECT count(*), coalesce(max(stored_at), now()) FROM halfpast.messages WHERE topic <> 'ticks'`).Scan(&ran, &last))
		if ran > n || time.Since(due) > burstLimit {
			c.Failf("%d schedules had run %d times %s after they were due", n, ran, time.Since(due))
		}
	}
	return last
}

// recordTicks judges the runs from the last one before a time until the first one after now.
func (c trial) recordTicks(when string, db *pgx.Conn, from time.Time) {
	now := time.Now()
	var runs []time.Time
	for len(runs) == 0 || runs[len(runs)-1].Before(now) {
		if time.Since(now) > burstLimit {
			c.Failf("a schedule for every second has not run for %s", burstLimit)
		}
		c.Sleep(200 * time.Millisecond)
		rows, err := db.Query(c.Ctx, `SELECT stored_at FROM halfpast.messages WHERE topic = 'ticks' ORDER BY 1`)
		c.Must(err)
		runs, err = pgx.CollectRows(rows, pgx.RowTo[time.Time])
		c.Must(err)
	}
	after, _ := slices.BinarySearchFunc(runs, from, time.Time.Compare)
	skipped, longest := gaps(runs[max(after-1, 0):])
	c.record("Runs skipped by a schedule for every second, "+when, float64(skipped), report.Count)
	c.record("Longest time between its runs, "+when, longest.Seconds()*1000, report.Millis)
}

// gaps returns how many more seconds began than there were runs, and the longest time from one run to the next.
func gaps(runs []time.Time) (skipped int, longest time.Duration) {
	for i := 1; i < len(runs); i++ {
		longest = max(longest, runs[i].Sub(runs[i-1]))
	}
	seconds := int(runs[len(runs)-1].Unix()-runs[0].Unix()) + 1
	return seconds - len(runs), longest
}
