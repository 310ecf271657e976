//go:build unix

package faults

import (
	"context"
	"net/url"
	"slices"
	"time"

	"github.com/halfpast/halfpast/e2e/faults/history"
	"github.com/halfpast/halfpast/internal/api"
)

const (
	lease     = 2 * time.Second
	batchSize = 30
)

var groups = []history.Group{
	{Name: "cluster", Mode: api.GroupModeCluster, Lease: lease, Consumers: []string{"cluster1", "cluster2", "cluster3"}},
	{Name: "broadcast", Mode: api.GroupModeBroadcast, Lease: lease, Consumers: []string{"broadcast1", "broadcast2"}},
	{Name: "shared", Mode: api.GroupModeShared, Lease: lease, Consumers: []string{"shared1", "shared2"}},
	{Name: "ordered", Mode: api.GroupModeOrdered, Lease: lease, Consumers: []string{"ordered1", "ordered2"}},
}

// consume receives once and settles. Until the drain it is at times slow, outstays its lease, or hands messages back.
func (c *client) consume(ctx context.Context, g history.Group) {
	var got api.Received
	op := history.Op{Kind: history.Receive, Group: g.Name}
	c.call(&op, post(c.groupPath(g.Name)+"/receive", api.ReceiveRequest{Consumer: &c.name, Max: new(batchSize), Wait: new(pollWait)}), &got)
	op.Messages = observe(got.Messages)
	c.record(op)
	if len(got.Messages) == 0 {
		c.rest(ctx, 50*time.Millisecond, 150*time.Millisecond)
		return
	}

	// Holding messages for a while is what gives a second holder the chance to show. A backlog goes at full speed.
	if !c.draining.Load() && time.Since(op.Messages[0].StoredAt) < lease {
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
	var body api.Receipts
	for _, m := range messages {
		body.Receipts = append(body.Receipts, value(m.Receipt))
	}
	var reply api.StaleReceipts
	op := history.Op{Kind: kind, Group: g.Name, Messages: observe(messages)}
	c.call(&op, post(c.groupPath(g.Name)+"/"+verb, body), &reply)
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

// read gets the next page of the log, and moves the cursor if that worked.
func (c *client) read(cursor *string, wait string) history.Op {
	params := url.Values{"max": {"1000"}, "wait": {wait}}
	if *cursor != "" {
		params.Set("cursor", *cursor)
	}
	var page api.ReadResult
	op := history.Op{Kind: history.Read}
	if c.call(&op, get(c.topicPath()+"/messages?"+params.Encode()), &page); op.Outcome == history.OK {
		*cursor, op.Messages = page.Cursor, observe(page.Messages)
	}
	if value(page.Gap) {
		c.t.Errorf("a cursor met a gap, though nothing was lost or deleted: %v", op)
	}
	return op
}
