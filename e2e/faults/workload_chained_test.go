//go:build unix

package faults

import (
	"context"
	"fmt"
	"time"

	"github.com/halfpast/halfpast/e2e/faults/history"
	"github.com/halfpast/halfpast/internal/api"
)

const (
	commitWaited  event = "commit that waited in a shared chain"
	cancelWaited  event = "cancel that waited for the transaction that sets its timer"
	longestChain        = 5
	chainTimerDue       = 300 * time.Millisecond
)

// chained prepares transactions that share order keys, and decides them in any order, or leaves them to their checks.
var chained = workload{
	name: "chained",
	topic: func(int) history.Topic {
		return history.Topic{Groups: []history.Group{newGroup(api.GroupModeOrdered, 1)}}
	},
	start: func(r *run) {
		r.startReader("reader", (*reader).poll)
		r.startConsumers((*client).work)
		r.startTransactions(func(c *client, ctx context.Context) {
			if c.chance(3) {
				c.sendOrder(ctx)
			} else {
				c.sendChain(ctx)
			}
		})
	},
	wants: []event{event(history.Commit), event(history.Rollback), checkAnswered, commitWaited, cancelWaited},
}

// chainLink is a transaction with an order key.
type chainLink struct {
	body   api.NewTransaction
	notes  []history.Message
	intent verdict
}

// newLink drafts a transaction whose messages take its key. Its id ends in the answer that checks will get.
func (c *client) newLink(key string, messages int, intent verdict) chainLink {
	notes, drafts := c.draft(messages)
	for i := range drafts {
		notes[i].Key = key
		drafts[i].OrderKey = nil
	}
	id := fmt.Sprintf("%s:%s", notes[0].Label, intent.kind)
	return chainLink{api.NewTransaction{ID: &id, OrderKey: &key, Messages: drafts}, notes, intent}
}

// sendChain adds transactions to a chain that other clients add to as well.
func (c *client) sendChain(ctx context.Context) {
	key := fmt.Sprint("k", c.random.IntN(2))
	var links []chainLink
	for range 1 + c.random.IntN(longestChain) {
		intent := commit
		if c.chance(4) {
			intent = rollback
		}
		l := c.newLink(key, 1+c.random.IntN(2), intent)
		if c.prepare(ctx, l.body, l.notes) {
			links = append(links, l)
		}
	}
	for _, i := range c.random.Perm(len(links)) {
		l := links[i]
		if !c.chance(4) && c.decide(ctx, *l.body.ID, l.intent, l.notes) {
			c.saw(commitWaited, 1)
		}
	}
}

// sendOrder tells an order's story: "created" sets a timeout and is left to its check, and "paid" cancels the timeout.
// If "paid" has to wait then the two are released together, and the timeout never fires, however overdue it is.
func (c *client) sendOrder(ctx context.Context) {
	key := fmt.Sprintf("order-%s-%d", c.name, c.sent)
	created := c.newLink(key, 2, commit)
	timeout := &created.notes[1]
	timeout.Due = time.Now().Add(chainTimerDue).Truncate(time.Millisecond)
	created.body.Messages[1].DeliverAt = &timeout.Due
	created.body.Messages[1].Timer = &timeout.Label
	if !c.prepare(ctx, created.body, created.notes) {
		return
	}

	paid := c.newLink(key, 1, commit)
	paid.body.CancelTimers = []api.TimerRef{{Topic: c.topic, Timer: timeout.Label}}
	cancel := history.Op{Kind: history.Cancel, Outcome: history.Unknown, Client: c.name, Start: time.Now(), Messages: created.notes[1:]}
	if c.prepare(ctx, paid.body, paid.notes) && c.decide(ctx, *paid.body.ID, commit, paid.notes) {
		cancel.Outcome = history.OK
		c.saw(cancelWaited, 1)
	}
	cancel.End = time.Now()
	c.record(cancel)
}
