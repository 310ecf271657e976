//go:build unix

package faults

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/halfpast/halfpast/e2e/faults/history"
	"github.com/halfpast/halfpast/internal/api"
)

const (
	lease     = 2 * time.Second
	batchSize = 30
)

var (
	modes  = []api.GroupMode{api.GroupModeCluster, api.GroupModeShared, api.GroupModeBroadcast, api.GroupModeOrdered}
	groups = []history.Group{
		newGroup(api.GroupModeCluster, 3), newGroup(api.GroupModeBroadcast, 2), newGroup(api.GroupModeShared, 2), newGroup(api.GroupModeOrdered, 2),
	}
)

// newGroup describes a group that is named for its mode, with consumers that poll.
func newGroup(mode api.GroupMode, consumers int) history.Group {
	g := history.Group{Name: string(mode), Mode: mode, Lease: lease}
	for i := range consumers {
		g.Consumers = append(g.Consumers, fmt.Sprint(mode, i+1))
	}
	return g
}

// twoGroups describes a group that settles by offset and one that settles by ack. All modes come up in any two turns.
func twoGroups(turn int) []history.Group {
	first := 2 * (turn % 2)
	return []history.Group{newGroup(modes[first], 2), newGroup(modes[first+1], 2)}
}

// handler is what a consumer does with its deliveries.
type handler func(c *client, ctx context.Context, g history.Group, got api.Received)

// startConsumers starts every consumer of every group.
func (r *run) startConsumers(handle handler) {
	for _, g := range r.Groups {
		for i, name := range g.Consumers {
			c := r.newClient(name, i == 0)
			receive := c.poll
			if name == streamerOf(g) {
				receive = c.streamDeliveries
			}
			r.consumers.add(func(ctx context.Context) {
				if r.lull.Load() || !receive(ctx, g, handle) {
					c.rest(ctx, 50*time.Millisecond, 150*time.Millisecond)
				}
			})
		}
	}
}

// poll receives once, and reports whether it got anything.
func (c *client) poll(ctx context.Context, g history.Group, handle handler) bool {
	var got api.Received
	op := history.Op{Kind: history.Receive, Group: g.Name}
	c.call(&op, post(c.groupPath(g.Name)+"/receive", api.ReceiveRequest{Consumer: &c.name, Max: new(batchSize), Wait: new(pollWait)}), &got)
	op.Messages = observe(got.Messages)
	c.record(op)
	if len(got.Messages) > 0 {
		handle(c, ctx, g, got)
	}
	return len(got.Messages) > 0
}

// work settles deliveries. Until the drain it is at times slow, outstays its lease, or hands messages back.
func (c *client) work(ctx context.Context, g history.Group, got api.Received) {
	// Holding messages for a while is what gives a second holder the chance to show. A backlog goes at full speed.
	if !c.draining.Load() && time.Since(value(got.Messages[0].StoredAt)) < lease {
		c.rest(ctx, 100*time.Millisecond, 400*time.Millisecond)
		switch some := 1 + c.random.IntN(len(got.Messages)); c.random.IntN(40) {
		case 0:
			c.rest(ctx, lease, lease*3/2)
		case 1:
			return
		case 2, 3:
			c.settle(history.Return, g, "nack", got.Messages[some-1:])
			return
		case 4, 5:
			c.settle(history.Return, g, "release", got.Messages[some-1:])
			return
		case 6, 7:
			c.settle(history.Ack, g, "ack", got.Messages[:some])
			return
		}
	}
	if len(got.Offsets) > 0 && !c.chance(3) {
		c.advance(g, got)
	} else {
		c.settle(history.Ack, g, "ack", got.Messages)
	}
}

func (c *client) settle(kind history.Kind, g history.Group, verb string, messages []api.Message) {
	c.settleAs(history.Op{Kind: kind, Group: g.Name}, verb, messages)
}

func (c *client) settleAs(op history.Op, verb string, messages []api.Message) {
	var body api.NackRequest // with only its receipts, it is the body of an ack or a release too
	if op.Kind == history.DeadLetter {
		body.Dead = new(true)
	}
	if op.Delay > 0 {
		body.Delay = new(op.Delay.String())
	}
	for _, m := range messages {
		body.Receipts = append(body.Receipts, value(m.Receipt))
	}
	var reply api.StaleReceipts
	op.Messages = observe(messages)
	c.call(&op, post(c.groupPath(op.Group)+"/"+verb, body), &reply)
	for i, receipt := range body.Receipts {
		op.Messages[i].Stale = slices.Contains(reply.Stale, receipt)
	}
	c.record(op)
}

func (c *client) advance(g history.Group, got api.Received) {
	var reply api.StaleQueues
	op := history.Op{Kind: history.Advance, Group: g.Name, Messages: observe(got.Messages)}
	c.call(&op, post(c.groupPath(g.Name)+"/commit", api.CommitRequest{Consumer: c.name, Offsets: got.Offsets}), &reply)
	for i, m := range op.Messages {
		op.Messages[i].Stale = slices.Contains(reply.Stale, m.Place.Queue)
	}
	c.record(op)
}
