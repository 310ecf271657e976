//go:build unix

package faults

import (
	"context"
	"time"

	"github.com/halfpast/halfpast/e2e/faults/history"
	"github.com/halfpast/halfpast/internal/api"
)

const (
	backedUp   event = "backlog of several bursts"
	atTheLimit event = "reply as large as max_in_flight"
	putOff     event = "release with a delay"
	pastTTL    event = "message counted in ttl_expired"

	limitedInFlight = 3
	limitedRate     = 8
	releaseDelay    = time.Second
	// ttl is short enough to end during a lull, and keeps the backlog of a long outage within what the rate can drain.
	ttl = "2s"
)

// limited has groups with max_in_flight and a rate, and lets backlogs build up for them to hold back. Its messages may
// have a ttl, its consumers put some off, and its schedules are paused.
var limited = workload{
	name: "limited",
	topic: func(turn int) history.Topic {
		groups := twoGroups(turn)
		groups[1] = withStreamer(groups[1])
		for i := range groups {
			groups[i].MaxInFlight = limitedInFlight
			groups[i].Rate = limitedRate
		}
		return history.Topic{Groups: groups}
	},
	start: func(r *run) {
		r.startConsumers((*client).workOrPutOff)
		r.startProducers("plain", 1, 600*time.Millisecond, (*client).sendPerishable)
		r.startProducers("schedule", 1, 3*time.Second, (*client).pauseSchedule)
		r.startProducers("watcher", 1, 20*time.Second, func(c *client, ctx context.Context) {
			c.lullUntil(ctx, backedUp, func(first, now api.Topic) bool { return now.Appended-first.Appended > 3*limitedRate })
		})
		r.startProducers("counter", 1, 2*time.Second, func(c *client, _ context.Context) {
			var status api.Group
			if c.fetch(c.groupPath(r.Groups[0].Name), &status) && status.TTLExpired > 0 {
				c.saw(pastTTL, 1)
			}
		})
	},
	wants: []event{
		event(history.Ack), backedUp, atTheLimit, putOff, pastTTL, event(history.Pause), event(history.Resume), event(history.Run),
	},
}

func (c *client) sendPerishable(ctx context.Context) {
	notes, messages := c.draft(1 + c.random.IntN(3))
	for i := range messages {
		if c.chance(2) {
			messages[i].TTL = new(ttl)
		}
	}
	c.publish(ctx, notes, messages)
}

func (c *client) workOrPutOff(ctx context.Context, g history.Group, got api.Received) {
	if len(got.Messages) == limitedInFlight {
		c.saw(atTheLimit, 1)
	}
	if c.draining.Load() || !c.chance(10) {
		c.work(ctx, g, got)
		return
	}
	c.saw(putOff, 1)
	c.settleAs(history.Op{Kind: history.Return, Group: g.Name, Delay: releaseDelay}, "release", got.Messages)
}

// pauseSchedule pauses a new schedule before it is due, runs it by hand, and resumes it amid its occurrences or after them.
func (c *client) pauseSchedule(ctx context.Context) {
	put := c.newSchedule()
	call := func(kind history.Kind, verb string) bool {
		op := history.Op{Kind: kind, Messages: put.Messages}
		c.call(&op, post(c.topicPath()+"/schedules/"+put.Messages[0].Label+"/"+verb, nil), nil)
		c.record(op)
		return op.Outcome == history.OK
	}
	if put.Outcome != history.OK || !call(history.Pause, "pause") {
		return
	}
	call(history.Run, "run")
	if c.rest(ctx, 2*time.Second, 4*time.Second) {
		call(history.Resume, "resume")
	}
}
