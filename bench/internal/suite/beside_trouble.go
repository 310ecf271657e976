package suite

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/halfpast/halfpast/bench/internal/body"
	"github.com/halfpast/halfpast/bench/internal/load"
	"github.com/halfpast/halfpast/bench/internal/report"
	"github.com/halfpast/halfpast/bench/internal/rig"
	"github.com/halfpast/halfpast/bench/internal/system"
)

// besideDelete has one client try without pause to delete a topic that has unconsumed messages. Any client in a loop
// takes a share of the processors, so a loop that only reads the topic's status is measured too.
//
// The machine's speed drifts by more than is being measured, so the three take short turns under one flood.
func besideDelete(c trial) {
	const turn = 100 * time.Millisecond
	topic, run := c.start("shared")
	neighbour, backlog := c.topic("neighbour", "shared", topic.Nodes...)
	backlog.Ballast(100, time.Time{})
	conn := system.Dial(c.Turn, topic.Nodes[0])
	call := func(method string, want int) func() {
		return func() {
			if status, reply := conn.Try(method, neighbour.Path(), nil); status != want {
				c.Failf("%s %s: %d %.300s", method, neighbour.Path(), status, reply)
			}
		}
	}
	type side struct {
		step                      func()
		steps, publishes, seconds float64
	}
	alone := &side{step: func() { c.Sleep(turn) }}
	deletes := &side{step: call(http.MethodDelete, http.StatusConflict)}
	reads := &side{step: call(http.MethodGet, http.StatusOK)}

	stop := run.Flood(load.Singles)
	c.Sleep(load.WarmUp)
	for range max(c.Duration/turn, 1) {
		for _, s := range []*side{alone, deletes, reads} {
			start, before := time.Now(), run.Ledger.Issued()
			for time.Since(start) < turn {
				s.step()
				s.steps++
			}
			s.publishes += float64(run.Ledger.Issued() - before)
			s.seconds += time.Since(start).Seconds()
		}
	}
	stop()
	run.Drain()

	rate := func(s *side) float64 { return s.publishes / s.seconds }
	c.share("Single publishes, alone", rate(alone), "Single publishes, beside a loop of refused deletes", rate(deletes))
	c.record("Single publishes, beside a loop of status reads, against alone", 100*rate(reads)/rate(alone), report.Percent)
	c.record("Refused deletes", deletes.steps/deletes.seconds, report.Rate)
}

// besideSlowReaders has enough clients take the largest replies slowly to hold more than a node's default budget for
// replies. Their number and size are what the case is about, so they are not scaled.
func besideSlowReaders(c trial) {
	const (
		readers        = 17
		bytesPerSecond = 256 << 10
		receiveMax     = 10
	)
	quiet, run := c.start("shared")
	node := quiet.Nodes[0]
	run.Ballast(4*receiveMax*int(c.Duration/watchPause+10), time.Time{})
	large := []byte(`{"body":"` + body.Text(rand.New(rand.NewPCG(1, 2)), 64<<10) + `"}`)
	c.setUp(node, 160, func(conn *system.Conn, _ int) { conn.Do(http.MethodPost, "/v1/topics/large/messages", large) })

	request := fmt.Appendf(nil, `{"max": %d, "wait": "1s", "lease": "1h"}`, receiveMax)
	measure := func(when string) {
		finish := c.watch(node, func(conn *system.Conn) bool {
			_, reply := conn.Try(http.MethodPost, quiet.GroupPath()+"/receive", request)
			return gjson.GetBytes(reply, "messages.#").Int() > 0
		})
		c.Sleep(c.Duration)
		c.recordCalls("Receive", when, finish())
	}
	measure("alone")

	// A reader that is refused or dropped comes back, as a client would.
	var reading atomic.Int64
	for range readers {
		c.Start(func(t *rig.Turn) {
			for {
				t.Do(func(t *rig.Turn) {
					get := system.StartSlowGet(t, node, fmt.Sprint("/v1/topics/large/messages?max=", pageMax))
					if get.Status(time.Minute) == http.StatusOK {
						reading.Add(1)
						defer reading.Add(-1)
						get.Trickle(t, bytesPerSecond)
					}
				})
				t.Sleep(time.Second)
			}
		})
	}
	c.Sleep(c.Duration)
	if reading.Load() == 0 {
		c.Failf("no slow reader was served in %s", c.Duration)
	}
	measure(fmt.Sprintf("as %d clients read 8 MiB slowly", readers))
	c.record("Those that were reading at the end", float64(reading.Load()), report.Count)
}

const (
	// refusal is the error with which the database refuses to delete one topic's messages.
	refusal = "this topic is under a legal hold"
	// upkeepPatience is many rounds of upkeep.
	upkeepPatience = 10 * time.Second
)

// besideFailure makes retention fail for one topic, and watches that of others. The failing one is first by name, by age
// and to expire, so a walk that stops at an error reaches few of the others.
func besideFailure(c trial) {
	const others = 20
	db := c.Database()
	node := c.Node(db)
	conn := system.Dial(c.Turn, node)
	failing := "/v1/topics/failing"
	conn.Do(http.MethodPut, failing, []byte(`{"retention": "1s"}`))
	for i := range others {
		conn.Do(http.MethodPut, numberedTopic(i), []byte(`{"retention": "1s"}`))
	}
	measure := func(when string) {
		conn.Do(http.MethodPost, failing+"/messages", []byte(`{"body": 1}`))
		for i := range others {
			conn.Do(http.MethodPost, numberedTopic(i)+"/messages", []byte(`{"body": 1}`))
		}
		start := time.Now()
		emptied := 0
		for emptied < others && time.Since(start) < upkeepPatience {
			c.Sleep(200 * time.Millisecond)
			emptied = countEmpty(conn, others)
		}
		c.record("Other topics that retention emptied, "+when, 100*float64(emptied)/others, report.Percent)
		c.record("Waited for that, with a retention of 1 s, "+when, millisSince(start), report.Millis)
	}
	measure("alone")

	c.refuseDeletes(db, "failing")
	start := time.Now()
	measure("as one topic's fails")
	for countRefusals(conn, failing) == 0 && time.Since(start) < upkeepPatience {
		c.Sleep(200 * time.Millisecond)
	}
	if gjson.GetBytes(conn.Do(http.MethodGet, failing, nil), "stored").Int() == 0 {
		c.Failf("retention got past the trigger")
	}
	c.record("Errors in the failing topic's status that give the cause", float64(countRefusals(conn, failing)), report.Count)
	misplaced := 0
	for i := range others {
		misplaced += countRefusals(conn, numberedTopic(i))
	}
	c.record("Such errors in the other topics' status", float64(misplaced), report.Count)
}

func (c trial) refuseDeletes(db rig.Database, topic string) {
	conn := c.Connect(db.URL)
	var id int64
	c.Must(conn.QueryRow(c.Ctx, "SELECT id FROM halfpast.topics WHERE name = $1", topic).Scan(&id))
	_, err := conn.Exec(c.Ctx, fmt.Sprintf(`
		CREATE FUNCTION public.refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE '%s'; END $$;
		CREATE TRIGGER refuse BEFORE DELETE ON halfpast.log FOR EACH ROW WHEN (OLD.topic_id = %d)
		EXECUTE FUNCTION public.refuse()`, refusal, id))
	c.Must(err)
}

func countEmpty(conn *system.Conn, topics int) (n int) {
	for i := range topics {
		if gjson.GetBytes(conn.Do(http.MethodGet, numberedTopic(i), nil), "stored").Raw == "0" {
			n++
		}
	}
	return n
}

// countRefusals counts the errors in a topic's status that say what failed, why, and since when.
func countRefusals(conn *system.Conn, path string) (n int) {
	for _, entry := range gjson.GetBytes(conn.Do(http.MethodGet, path, nil), "errors").Array() {
		if strings.Contains(entry.Get("error").Str, refusal) && entry.Get("job").Str != "" && entry.Get("since").Str != "" {
			n++
		}
	}
	return n
}
