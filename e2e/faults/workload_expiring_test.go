//go:build unix

package faults

import (
	"context"
	"time"

	"github.com/halfpast/halfpast/e2e/faults/history"
	"github.com/halfpast/halfpast/internal/api"
)

const (
	deleted   event = "deletion by retention seen"
	heldBack  event = "retention held back by a group"
	overtaken event = "group overtaken by retention"
	counted   event = "loss counted in expired"

	shortRetention = time.Second
	watchEvery     = 400 * time.Millisecond
)

// expiring lets retention overtake its groups and its readers. One group is sought back towards the floor meanwhile.
var expiring = workload{
	name: "expiring",
	topic: func(turn int) history.Topic {
		return history.Topic{Retention: shortRetention, Groups: twoGroups(turn)}
	},
	start: func(r *run) {
		r.startReader("reader", lagging((*reader).poll))
		r.startReader("streamer", lagging((*reader).stream))
		r.startConsumers((*client).work)
		r.startProducers("plain", 2, 700*time.Millisecond, (*client).sendPlain)
		sought := r.Groups[r.random.IntN(len(r.Groups))]
		r.startProducers("seeker", 1, 4*time.Second, func(c *client, _ context.Context) { c.seek(sought) })
		r.startProducers("watcher", 1, 6*time.Second, func(c *client, ctx context.Context) {
			c.lullUntil(ctx, overtaken, floorPassedHead)
			for _, g := range r.Groups {
				var status api.Group
				if c.fetch(c.groupPath(g.Name), &status) && status.Expired > 0 {
					c.saw(counted, 1)
				}
			}
		})
	},
	wants: []event{event(history.Ack), event(history.Seek), deleted, overtaken, counted, gapInPage, gapInStream},
}

// lagging makes a reader fall behind retention, read for a while, and fall behind again.
func lagging(step func(*reader, context.Context)) func(*reader, context.Context) {
	return func(c *reader, ctx context.Context) {
		if !c.draining.Load() {
			c.watch(c.producers.ctx, floorPassedHead)
		}
		for until := time.Now().Add(2 * time.Second); ctx.Err() == nil && time.Now().Before(until); {
			step(c, ctx)
			c.rest(ctx, 50*time.Millisecond, 200*time.Millisecond)
		}
	}
}

// floorPassedHead reports whether retention has taken a message that came after the first look.
func floorPassedHead(first, now api.Topic) bool {
	for i, queue := range now.Offsets {
		if queue.Floor > first.Offsets[i].Head {
			return true
		}
	}
	return false
}

// lullUntil keeps the consumers from receiving until the topic meets a condition, and counts that as an event.
func (c *client) lullUntil(ctx context.Context, e event, done func(first, now api.Topic) bool) {
	c.lull.Store(true)
	defer c.lull.Store(false)
	if c.watch(ctx, done) {
		c.saw(e, 1)
	}
}

// watch looks at the topic until it meets a condition, and reports whether it did before ctx ended.
func (c *client) watch(ctx context.Context, done func(first, now api.Topic) bool) bool {
	var first *api.Topic
	for live := true; live; live = pause(ctx, watchEvery) {
		now, ok := c.getTopic()
		if ok && first == nil {
			first = &now
		} else if ok && done(*first, now) {
			return true
		}
	}
	return false
}

// getTopic gets the topic, and records its floors.
func (c *client) getTopic() (topic api.Topic, ok bool) {
	op := history.Op{Kind: history.Bounds}
	c.call(&op, get(c.topicPath()), &topic)
	op.Floors = floorsOf(topic)
	c.record(op)
	if topic.Stored < topic.Appended {
		c.saw(deleted, 1)
	}
	return topic, op.Outcome == history.OK
}

func floorsOf(topic api.Topic) map[int]int64 {
	floors := map[int]int64{}
	for _, queue := range topic.Offsets {
		floors[queue.Queue] = queue.Floor
	}
	return floors
}
