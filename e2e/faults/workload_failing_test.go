//go:build unix

package faults

import (
	"context"
	"hash/crc32"
	"net/url"
	"slices"
	"time"

	"github.com/halfpast/halfpast/e2e/faults/history"
	"github.com/halfpast/halfpast/internal/api"
)

const (
	exhausted   event = "dead letter that ran out of attempts"
	redriven    event = "delivery of a redrive"
	outlivedLog event = "redrive of what retention had deleted"

	maxAttempts = 3
)

// failing has poison among its messages, and an operator who redrives the dead letters. Its topic has a short
// retention, which must wait for the groups and spare their dead letters.
var failing = workload{
	name: "failing",
	topic: func(turn int) history.Topic {
		groups := twoGroups(turn)
		for i := range groups {
			groups[i].MaxAttempts = maxAttempts
		}
		return history.Topic{Retention: shortRetention, KeepUnconsumed: true, Groups: groups}
	},
	start: func(r *run) {
		r.startReader("reader", (*reader).poll)
		r.startConsumers((*client).workOrFail)
		r.startProducers("plain", 2, 700*time.Millisecond, (*client).sendPlain)
		r.startProducers("redriver", 1, 1500*time.Millisecond, (*client).redrive)
		r.startProducers("watcher", 1, 8*time.Second, func(c *client, ctx context.Context) {
			c.lullUntil(ctx, heldBack, func(_, now api.Topic) bool { return len(now.RetainedBy) > 0 })
		})
	},
	wants: []event{event(history.Ack), event(history.DeadLetter), exhausted, redriven, outlivedLog, heldBack, deleted},
}

// workOrFail fails one message in five, always the same ones: half by nacks, and half by giving up at once.
// Most redrives succeed.
func (c *client) workOrFail(ctx context.Context, g history.Group, got api.Received) {
	var healthy, poison, hopeless []api.Message
	for _, m := range got.Messages {
		lot := crc32.ChecksumIEEE(m.Body) % 10
		if value(m.Redriven) {
			c.saw(redriven, 1)
			lot = c.random.Uint32N(10)
		}
		switch lot {
		case 0:
			poison = append(poison, m)
		case 1:
			hopeless = append(hopeless, m)
		default:
			healthy = append(healthy, m)
		}
	}
	if len(healthy) == len(got.Messages) {
		c.work(ctx, g, got)
		return
	}
	if len(healthy) > 0 {
		c.settle(history.Ack, g, "ack", healthy)
	}
	if len(hopeless) > 0 {
		c.settle(history.DeadLetter, g, "nack", hopeless)
	}
	if len(poison) > 0 {
		c.settle(history.Return, g, "nack", poison)
	}
}

// redrive lists a group's dead letters and redrives about half. The rest stay, some of them to the end.
func (c *client) redrive(context.Context) {
	g := c.Groups[c.random.IntN(len(c.Groups))]
	topic, _ := c.getTopic() // without it, no letter counts as having outlived the log's copy
	list, _ := c.listDeadLetters(g, "")
	c.record(list)
	var body api.DeadLetterSelection
	for _, letter := range list.Messages {
		if letter.Attempt >= maxAttempts {
			c.saw(exhausted, 1)
		}
		if c.chance(2) {
			body.Ids = append(body.Ids, letter.ID)
		}
	}
	if len(body.Ids) == 0 {
		return
	}
	// An id selects the letters of every consumer of a broadcast group.
	op := history.Op{Kind: history.Redrive, Group: g.Name}
	op.Messages = slices.DeleteFunc(slices.Clone(list.Messages), func(m history.Message) bool { return !slices.Contains(body.Ids, m.ID) })
	c.call(&op, post(c.groupPath(g.Name)+"/dead-letters/redrive", body), nil)
	c.record(op)
	for _, m := range op.Messages {
		if op.Outcome == history.OK && m.Place.Offset < floorsOf(topic)[m.Place.Queue] {
			c.saw(outlivedLog, 1)
		}
	}
}

func (c *client) listDeadLetters(g history.Group, page string) (op history.Op, nextPage string) {
	params := url.Values{"limit": {"1000"}}
	if page != "" {
		params.Set("page", page)
	}
	var list api.MessagePage
	op = history.Op{Kind: history.ListDead, Group: g.Name}
	c.call(&op, get(c.groupPath(g.Name)+"/dead-letters?"+params.Encode()), &list)
	op.Messages = observe(list.Messages)
	return op, value(list.NextPage)
}

// allDeadLetters reads every page of the list, and reports whether it got through them.
func (c *client) allDeadLetters(g history.Group) (letters []history.Message, ok bool) {
	for page := ""; ; {
		op, nextPage := c.listDeadLetters(g, page)
		letters = append(letters, op.Messages...)
		if op.Outcome != history.OK || nextPage == "" {
			return letters, op.Outcome == history.OK
		}
		page = nextPage
	}
}
