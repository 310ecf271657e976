package suite

import (
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/tidwall/gjson"

	"github.com/halfpast/halfpast/bench/internal/body"
	"github.com/halfpast/halfpast/bench/internal/load"
	"github.com/halfpast/halfpast/bench/internal/stats"
	"github.com/halfpast/halfpast/bench/internal/system"
)

// readSamples is how often each read is timed.
const readSamples = 41

// millionsStored keeps one node, and so the same connections and their plans, from empty tables to full ones. Its
// bodies are of 100 bytes, to load quickly, and each message has a key of its own.
func millionsStored(c trial) {
	c.bodies = body.New("small")
	topic, run := c.start("shared")
	topic.Fields = func(dst []byte, id int) []byte {
		return append(strconv.AppendInt(append(dst, `"keys":["order-`...), int64(id), 10), `"],`...)
	}
	_, probe := c.topic("probe", "shared", topic.Nodes...)
	// Many at once reach every connection of the pool, often enough for PostgreSQL to settle on a plan.
	run.Fill(load.Singles, 1, time.Time{})
	c.together(16, func(c trial) { c.timeReads(topic, 1) })

	measure := func(total int) []timing {
		run.Fill(load.Bulk, total-run.Ledger.Issued(), time.Time{})
		c.Sleep(c.span(3 * time.Second)) // the lookup index trails the log
		latency := timing{"Publish to receive on another topic", stats.Median(probe.Lateness(200, 0, c.Duration/2))}
		return append(c.timeReads(topic, total), latency)
	}
	few, many := 5000, max(c.count(10_000_000), 10_000)
	before, after := measure(few), measure(many)
	if lag := topic.Unsettled(c.Turn); lag != many {
		c.Failf("%d messages were published and the lag is %d", many, lag)
	}
	for i, read := range after {
		fewName, manyName := read.name+", p50, "+number(few)+" stored", read.name+", p50, "+number(many)+" stored"
		c.times(fewName, before[i].millis, manyName, read.millis)
	}
	c.peakMemory("Peak memory", topic.Nodes[0])
}

type timing struct {
	name   string
	millis float64
}

// timeReads returns median times. Lookups and seeks aim at messages spread evenly over all that are stored.
func (c trial) timeReads(topic *system.Topic, stored int) []timing {
	conn := system.Dial(c.Turn, topic.Nodes[0])
	var ids, times [readSamples]string
	get := func(path string) func(int) { return func(int) { conn.Do(http.MethodGet, path, nil) } }
	reads := []struct {
		name string
		call func(i int)
	}{
		{"Lookup by key", func(i int) {
			id := stored * i / readSamples
			reply := conn.Do(http.MethodGet, fmt.Sprint(topic.Path(), "/lookup?key=order-", id), nil)
			found := gjson.GetBytes(reply, "messages").Array()
			if len(found) != 1 || body.ID([]byte(found[0].Get("body").Raw)) != id {
				c.Failf("the lookup of order-%d found %.300s", id, reply)
			}
			ids[i], times[i] = found[0].Get("id").Str, found[0].Get("stored_at").Str
		}},
		{"Lookup by id", func(i int) { conn.Do(http.MethodGet, topic.Path()+"/messages/"+ids[i], nil) }},
		{"Seek by time", func(i int) {
			conn.Do(http.MethodPost, topic.GroupPath()+"/seek", fmt.Appendf(nil, `{"to": %q, "dry_run": true}`, times[i]))
		}},
		{"Group status", get(topic.GroupPath())},
		{"Topic status", get(topic.Path())},
		{"List of topics", get("/v1/topics")},
		{"List of groups", get("/v1/groups")},
		{"Metrics", get("/metrics")},
	}
	var timings []timing
	for _, read := range reads {
		var millis []float64
		for i := range readSamples {
			start := time.Now()
			read.call(i)
			millis = append(millis, millisSince(start))
		}
		timings = append(timings, timing{read.name, stats.Median(millis)})
	}
	return timings
}
