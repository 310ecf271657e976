package broker

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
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
	for _, d := range r.Deliveries {
		entry := api.Offset{Queue: d.Queue, NextOffset: d.Offset + 1, Epoch: &d.Epoch}
		if i := slices.IndexFunc(offsets, func(o api.Offset) bool { return o.Queue == d.Queue }); i >= 0 {
			offsets[i] = entry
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

func (b *Broker) request(consumer, lease *string, maxField string, most *int) (r group.Request, err error) {
	r.Consumer, r.MaxBytes = mq.Deref(consumer), b.Limits.ReplyBytes
	if r.Max, err = b.Limits.ParseMax(maxField, most); err == nil {
		r.Lease, err = mq.ParseLease(lease)
	}
	return r, err
}

// Receive settles what the request carries, and then leases what is ready or waits for it.
func (b *Broker) Receive(ctx context.Context, topic, name string, in api.ReceiveRequest) (out Received, err error) {
	request, err := b.request(in.Consumer, in.Lease, "max", in.Max)
	if err != nil {
		return out, err
	}
	wait, err := b.Limits.ParseWait(in.Wait)
	if err != nil {
		return out, err
	}
	acks, err := b.Limits.ParseReceipts("ack", in.Ack)
	if err != nil {
		return out, err
	}
	if wait > 0 {
		if err := b.admitWaiter(); err != nil {
			return out, err
		}
		defer b.waiting.Add(-1)
	}
	err = b.withGroup(ctx, topic, name, func(g *mq.Group) error {
		if err := checkConsumer(g, in.Consumer); err != nil {
			return err
		}
		if err := checkCommit(g, "commit", in.Commit); len(in.Commit) > 0 && err != nil {
			return err
		}
		out = Received{Group: g, Consumer: request.Consumer}
		return b.receive(ctx, &out, &op{ctx: ctx, receive: &request, wait: wait > 0}, wait, acks, in.Commit)
	})
	return out, err
}

func (b *Broker) receive(ctx context.Context, out *Received, o *op, wait time.Duration, acks []mq.Receipt, commit []api.Offset) (err error) {
	g, state := out.Group, out.Group.StateOf(out.Consumer)
	var staleOthers, staleAcks []mq.Receipt
	var staleQueues []int
	if slices.ContainsFunc(acks, func(r mq.Receipt) bool { return g.StateOf(r.Consumer) != state }) {
		// Another broadcast consumer's receipts are in another state.
		if staleOthers, err = b.settleIn(ctx, g, acks, (*group.Machine).Ack); err != nil {
			return err
		}
		acks = nil
		defer func() { err = asOutcomeUnknown(err) }()
	}
	if len(acks)+len(commit) > 0 {
		o.settle = func(m *group.Machine) { staleAcks, staleQueues = m.Ack(acks), m.Commit(out.Consumer, commit) }
	}
	a := b.useActor(g, state)
	defer b.releaseActor(a)
	defer a.attend(out.Consumer)()
	a.submit(o)
	if !o.wait {
		<-o.done
	} else if !b.await(ctx, o, wait) {
		a.withdraw(o)
	}
	out.Deliveries = o.out
	for _, r := range append(staleOthers, staleAcks...) {
		out.Stale = append(out.Stale, r.String())
	}
	for _, queue := range staleQueues {
		out.Stale = append(out.Stale, queue)
	}
	if ctx.Err() != nil {
		b.GiveBack(out)
	}
	return o.err
}

// await reports whether an op ended before its time was up, its client left or the node began to stop.
func (b *Broker) await(ctx context.Context, o *op, patience time.Duration) bool {
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case <-o.done:
		return true
	case <-timer.C:
	case <-ctx.Done():
	case <-b.stopping:
	}
	return false
}

// GiveBack releases deliveries that never reached their consumer. If that fails, their leases run out.
func (b *Broker) GiveBack(r *Received) {
	var receipts []mq.Receipt
	for i := range r.Deliveries {
		if d := &r.Deliveries[i]; !d.Repeat {
			receipts = append(receipts, r.Receipt(d))
		}
	}
	if r.Deliveries = nil; len(receipts) > 0 {
		_, _ = b.settleIn(context.Background(), r.Group, receipts, (*group.Machine).Release)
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
