package broker

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/dispatch"
	"github.com/halfpast/halfpast/internal/mq/group"
)

// Received is the outcome of a receive.
type Received struct {
	Group      *mq.Group
	Consumer   string
	Deliveries []group.Delivery
	Stale      []any // receipts and queues
}

// Receipt returns the receipt of a delivery.
func (r *Received) Receipt(d *group.Delivery) mq.Receipt {
	return mq.Receipt{GroupID: r.Group.ID, Queue: d.Queue, Offset: d.Offset, Token: d.Token, Consumer: r.Group.StateOf(r.Consumer)}
}

// Offsets returns the commit that settles all the deliveries, in an offset mode.
func (r *Received) Offsets() []api.Offset {
	offsets := []api.Offset{}
	for i := range r.Deliveries {
		d := &r.Deliveries[i]
		entry := api.Offset{Queue: d.Queue, NextOffset: d.Offset + 1, Epoch: &d.Epoch}
		if at := slices.IndexFunc(offsets, func(o api.Offset) bool { return o.Queue == d.Queue }); at >= 0 {
			offsets[at] = entry
		} else {
			offsets = append(offsets, entry)
		}
	}
	return offsets
}

func checkConsumer(g *mq.Group, consumer *string) error {
	switch {
	case consumer != nil:
		return mq.CheckName("consumer", *consumer)
	case g.ByOffset():
		return mq.Invalid("consumer", `is required in a %s group; send this process's own name, such as "worker-1"`, g.Mode)
	}
	return nil
}

// request reads what a receive and a stream have in common. They have different names for the most to take.
func (b *Broker) request(consumer, lease *string, maxField string, most *int) (r group.Request, err error) {
	r.Consumer = mq.Deref(consumer)
	r.Max, err = b.Limits.ParseMax(maxField, most)
	if err != nil {
		return r, err
	}
	r.Lease, err = mq.ParseLease(lease)
	return r, err
}

// Receive settles what the request carries, and then leases what is ready or waits for it. Past the first, the
// deliveries take no more than maxBytes.
func (b *Broker) Receive(ctx context.Context, topic, name string, in api.ReceiveRequest, maxBytes int) (out Received, err error) {
	request, err := b.request(in.Consumer, in.Lease, "max", in.Max)
	if err != nil {
		return out, err
	}
	request.MaxBytes = maxBytes
	wait, err := b.Limits.ParseWait(in.Wait)
	if err != nil {
		return out, err
	}
	acks, err := b.Limits.ParseReceipts("ack", in.Ack)
	if err != nil {
		return out, err
	}
	if wait > 0 {
		switch err := b.admitWaiter(); {
		case err == nil:
			defer b.dismissWaiter()
		case mq.IsOverQuota(err) && len(acks)+len(in.Commit) > 0: // a quota never stops a settle
			wait = 0
		default:
			return out, err
		}
	}
	err = b.withGroup(ctx, topic, name, func(g *mq.Group) error {
		if err := checkConsumer(g, in.Consumer); err != nil {
			return err
		}
		if err := checkCommit(g, "commit", in.Commit); len(in.Commit) > 0 && err != nil {
			return err
		}
		out = Received{Group: g, Consumer: request.Consumer}
		return b.receive(ctx, &out, request, wait, acks, in.Commit)
	})
	return out, err
}

func (b *Broker) receive(ctx context.Context, out *Received, request group.Request, wait time.Duration, acks []mq.Receipt, commit []api.Offset) (err error) {
	g := out.Group
	state := g.StateOf(out.Consumer)
	var staleOthers, staleAcks []mq.Receipt
	var staleQueues []int
	confirmed := len(acks)+len(commit) == 0 // a receive that settles nothing vouches for nothing
	if slices.ContainsFunc(acks, func(r mq.Receipt) bool { return g.StateOf(r.Consumer) != state }) {
		// Another broadcast consumer's receipts are in another state, so they cannot share this one's step.
		staleOthers, err = b.settleIn(g, acks, (*group.Machine).Ack)
		if err != nil {
			return err
		}
		acks = nil
		defer func() { err = asOutcomeUnknown(err) }()
	}
	r := &dispatch.Request{Receive: &request, Wait: wait > 0}
	if len(acks)+len(commit) > 0 {
		r.Settle = func(m *group.Machine) {
			staleAcks = m.Ack(acks)
			staleQueues = m.Commit(out.Consumer, commit)
			confirmed = m.Dirty
		}
	}
	a := b.useActor(g, state)
	defer b.releaseActor(a)
	a.submit(r)
	if !b.await(ctx, r, wait) {
		a.withdraw(r, ctx.Err() != nil)
	}
	skipConfirmationIf(ctx, confirmed && r.Err == nil)
	out.Deliveries = r.Deliveries
	for _, receipt := range append(staleOthers, staleAcks...) {
		out.Stale = append(out.Stale, receipt.String())
	}
	for _, queue := range staleQueues {
		out.Stale = append(out.Stale, queue)
	}
	if ctx.Err() != nil {
		b.GiveBack(out)
	}
	return r.Err
}

// await reports whether a request was answered before its client left. One that waits for messages also gives up when
// its time is up, or the node begins to stop.
func (b *Broker) await(ctx context.Context, r *dispatch.Request, patience time.Duration) bool {
	var timeout <-chan time.Time
	var stopping <-chan struct{}
	if r.Wait {
		timer := time.NewTimer(patience)
		defer timer.Stop()
		timeout = timer.C
		stopping = b.stopping
	}
	select {
	case <-r.Done:
		return true
	case <-timeout:
	case <-stopping:
	case <-ctx.Done():
	}
	return false
}

// GiveBack releases deliveries that never reached their consumer. If that fails, they come again when their leases run
// out, at the cost of an attempt.
func (b *Broker) GiveBack(r *Received) {
	var receipts []mq.Receipt
	for i := range r.Deliveries {
		if d := &r.Deliveries[i]; !d.Repeat {
			receipts = append(receipts, r.Receipt(d))
		}
	}
	r.Deliveries = nil
	if len(receipts) == 0 {
		return
	}
	_, err := b.settleIn(r.Group, receipts, (*group.Machine).GiveBack)
	if err != nil && !mq.IsNotFound(err) {
		b.Trouble.Report("give back", err, "topic", r.Group.Topic.Name, "group", r.Group.Name)
	}
}

func checkCommit(g *mq.Group, field string, offsets []api.Offset) error {
	if !g.ByOffset() {
		return mq.Errorf(api.ProblemCodeWrongMode, "a %s group has no offsets to commit; ack each message's receipt instead", g.Mode)
	}
	return checkOffsets(g, field, offsets)
}

func checkOffsets(g *mq.Group, field string, offsets []api.Offset) error {
	if len(offsets) > mq.MaxPage {
		return mq.TooLarge(field, "%d entries are too many; send one for each queue", len(offsets))
	}
	for i, o := range offsets {
		err := mq.CheckRange("queue", o.Queue, 0, g.Topic.Queues-1)
		if err == nil && o.NextOffset < 0 {
			err = mq.Invalid("next_offset", "%d is negative; offsets start at 0", o.NextOffset)
		}
		if err != nil {
			return mq.Within(fmt.Sprintf("%s[%d]", field, i), err)
		}
	}
	return nil
}
