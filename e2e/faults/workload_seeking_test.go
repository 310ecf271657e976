//go:build unix

package faults

import (
	"context"
	"time"

	"github.com/halfpast/halfpast/e2e/faults/history"
	"github.com/halfpast/halfpast/internal/api"
)

const (
	soughtBack  event = "seek back"
	soughtAhead event = "seek past an unfinished message"

	// furthestBack is how many of a queue's messages a seek replays at most.
	furthestBack = 6
)

// seeking moves groups back and ahead while their consumers are live.
var seeking = workload{
	name: "seeking",
	topic: func(turn int) history.Topic {
		groups := twoGroups(turn)
		groups[turn/2%2] = withStreamer(groups[turn/2%2])
		return history.Topic{Groups: groups}
	},
	start: func(r *run) {
		r.startConsumers((*client).work)
		r.startProducers("plain", 2, 500*time.Millisecond, (*client).sendPlain)
		r.startProducers("seeker", 1, 1500*time.Millisecond, func(c *client, _ context.Context) {
			c.seek(r.Groups[c.random.IntN(len(r.Groups))])
		})
	},
	wants: []event{event(history.Ack), soughtBack, soughtAhead},
}

// seek moves some of a group's queues to their heads or to just before. It names offsets, and not a time or "latest",
// so that its targets are known even if its reply is lost.
func (c *client) seek(g history.Group) {
	topic, ok := c.getTopic()
	if !ok {
		return
	}
	op := history.Op{Kind: history.Seek, Group: g.Name, Targets: map[int]int64{}}
	var body api.SeekRequest
	back := c.random.Int64N(2) * furthestBack
	for _, i := range c.random.Perm(len(topic.Offsets))[c.random.IntN(len(topic.Offsets)):] {
		queue := topic.Offsets[i]
		op.Targets[queue.Queue] = max(queue.Floor, queue.Head-c.random.Int64N(back+1))
		body.Offsets = append(body.Offsets, api.Offset{Queue: queue.Queue, NextOffset: op.Targets[queue.Queue]})
	}
	var reply api.SeekResult
	c.call(&op, post(c.groupPath(g.Name)+"/seek", body), &reply)
	for i, after := range reply.After {
		target, moved := op.Targets[after.Queue]
		if moved && c.Retention > 0 { // the floor may have risen since
			op.Targets[after.Queue] = max(target, after.NextOffset)
		}
		if after.NextOffset < reply.Before[i].NextOffset {
			c.saw(soughtBack, 1)
		} else if after.NextOffset > reply.Before[i].NextOffset {
			c.saw(soughtAhead, 1)
		}
	}
	c.record(op)
}
