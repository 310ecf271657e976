//go:build unix

package faults

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/halfpast/halfpast/e2e/faults/history"
	"github.com/halfpast/halfpast/internal/api"
)

const scheduleRan event = "run of a schedule read"

// mixed publishes in every way to a topic that keeps everything, and takes messages from it in every way.
var mixed = workload{
	name: "mixed",
	topic: func(int) (topic history.Topic) {
		for _, g := range groups {
			topic.Groups = append(topic.Groups, withStreamer(g))
		}
		return topic
	},
	start: func(r *run) {
		r.startReader("reader", (*reader).poll)
		r.startReader("streamer", (*reader).stream)
		r.startReplayer()
		r.startConsumers((*client).work)
		r.startProducers("plain", 2, 400*time.Millisecond, (*client).sendPlain)
		r.startProducers("delayed", 2, 400*time.Millisecond, (*client).sendDelayed)
		r.startProducers("schedule", 1, 3*time.Second, (*client).putSchedule)
		r.startTransactions((*client).sendTransaction)
		r.startSQL()
	},
	wants: []event{
		event(history.Publish), event(history.Cancel), event(history.Prepare), event(history.Commit), event(history.Rollback),
		event(history.Read), event(history.Receive), event(history.Ack), event(history.Advance), event(history.Return),
		event(history.PublishSQL), sqlRolledBack, sqlDelayed, sqlReplaced, event(history.Schedule), scheduleRan,
		checkAnswered, streamResumed, streamedToGroup,
	},
}

// putSchedule makes a schedule, and has the audit wait for its last run.
func (c *client) putSchedule(context.Context) {
	op := c.newSchedule()
	name := op.Messages[0].Label
	if last := op.Occurrences[len(op.Occurrences)-1]; op.OwesLastRun() {
		c.owe(func(m history.Message) bool { return m.Schedule == name && !m.StoredAt.Before(last) })
	}
}

// newSchedule makes a schedule that runs on up to three consecutive seconds, and then not for a year. A run does not
// say which occurrence it is for, so one too many shows only in a schedule that has few.
func (c *client) newSchedule() history.Op {
	notes, messages := c.draft(1)
	message := api.NewMessage{Body: messages[0].Body}
	op := history.Op{Kind: history.Schedule, Messages: notes}
	first := time.Now().UTC().Add(2 * time.Second).Truncate(time.Second)
	var seconds []string
	for i := range min(1+c.random.IntN(3), 60-first.Second()) {
		op.Occurrences = append(op.Occurrences, first.Add(time.Duration(i)*time.Second))
		seconds = append(seconds, fmt.Sprint(first.Second()+i))
	}
	cron := fmt.Sprintf("%s %d %d %d %d *", strings.Join(seconds, ","), first.Minute(), first.Hour(), first.Day(), first.Month())
	name := notes[0].Label
	c.call(&op, request{method: http.MethodPut, path: c.topicPath() + "/schedules/" + name, body: object{"cron": cron, "message": message}}, nil)
	c.record(op)
	return op
}
