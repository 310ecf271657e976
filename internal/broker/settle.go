package broker

import (
	"cmp"
	"context"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/dispatch"
	"github.com/halfpast/halfpast/internal/mq/group"
	"github.com/halfpast/halfpast/repo"
)

// settler applies receipts to a state and returns the stale ones.
type settler func(*group.Machine, []mq.Receipt) []mq.Receipt

// Ack settles messages.
func (b *Broker) Ack(ctx context.Context, topic, name string, in api.Receipts) (api.StaleReceipts, error) {
	return b.settle(ctx, topic, name, in.Receipts, (*group.Machine).Ack)
}

// Release hands messages back at no cost.
func (b *Broker) Release(ctx context.Context, topic, name string, in api.ReleaseRequest) (api.StaleReceipts, error) {
	if in.Delay == nil {
		return b.settle(ctx, topic, name, in.Receipts, (*group.Machine).Release)
	}
	delay, err := mq.ParseDuration("delay", *in.Delay, 0, b.Limits.Delay)
	if err != nil {
		return api.StaleReceipts{}, err
	}
	return b.settle(ctx, topic, name, in.Receipts, func(m *group.Machine, r []mq.Receipt) []mq.Receipt { return m.ReleaseAfter(r, delay) })
}

// Nack fails messages. Its error is cleaned and cut, not refused: the nack matters more than its text.
func (b *Broker) Nack(ctx context.Context, topic, name string, in api.NackRequest) (api.StaleReceipts, error) {
	failure := group.Failure{Error: mq.CleanText(mq.Deref(in.Error), mq.MaxErrorBytes), Dead: mq.Deref(in.Dead)}
	if in.Delay != nil {
		delay, err := mq.ParseDuration("delay", *in.Delay, 0, b.Limits.Delay)
		if err != nil {
			return api.StaleReceipts{}, err
		}
		failure.Delay = &delay
	}
	return b.settle(ctx, topic, name, in.Receipts, func(m *group.Machine, r []mq.Receipt) []mq.Receipt { return m.Nack(r, failure) })
}

// Extend renews leases.
func (b *Broker) Extend(ctx context.Context, topic, name string, in api.ExtendRequest) (api.StaleReceipts, error) {
	lease, err := mq.ParseLease(in.Lease)
	if err != nil {
		return api.StaleReceipts{}, err
	}
	return b.settle(ctx, topic, name, in.Receipts, func(m *group.Machine, r []mq.Receipt) []mq.Receipt { return m.Extend(r, lease) })
}

func (b *Broker) settle(ctx context.Context, topic, name string, texts []string, apply settler) (out api.StaleReceipts, err error) {
	if texts == nil {
		return out, mq.Invalid("receipts", `is missing; send {"receipts": [...]} with the receipt of each delivery`)
	}
	receipts, err := b.Limits.ParseReceipts("receipts", texts)
	if err != nil {
		return out, err
	}
	err = b.withGroup(ctx, topic, name, func(g *mq.Group) error {
		var stored bool
		stale, err := b.settleIn(g, receipts, func(m *group.Machine, own []mq.Receipt) []mq.Receipt {
			refused := apply(m, own)
			stored = m.Dirty
			return refused
		})
		skipConfirmationIf(ctx, stored && err == nil)
		out.Stale = make([]string, len(stale))
		for i, r := range stale {
			out.Stale[i] = r.String()
		}
		return err
	})
	return out, err
}

// skipConfirmationIf spares a settle a second commit. A step that changed the state has made one, and that has waited
// for any synchronous standby. A settle that changed nothing, such as a repeat, has not.
func skipConfirmationIf(ctx context.Context, stored bool) {
	if stored {
		repo.SkipConfirmation(ctx)
	}
}

// settleIn applies receipts to their states, of which only a broadcast group has more than one.
func (b *Broker) settleIn(g *mq.Group, receipts []mq.Receipt, apply settler) (stale []mq.Receipt, err error) {
	byState := map[string][]mq.Receipt{"": receipts}
	if g.Mode == mq.ModeBroadcast && len(receipts) > 0 {
		clear(byState)
		for _, r := range receipts {
			byState[r.Consumer] = append(byState[r.Consumer], r)
		}
	}
	for state, own := range byState {
		var refused []mq.Receipt
		err = cmp.Or(err, b.change(g, state, func(m *group.Machine) { refused = apply(m, own) }))
		stale = append(stale, refused...)
	}
	if len(byState) > 1 {
		err = asOutcomeUnknown(err) // another of the states may have been stored
	}
	return stale, err
}

// change makes a change to a state in its next step, and waits until that is stored.
func (b *Broker) change(g *mq.Group, state string, apply func(*group.Machine)) error {
	a := b.useActor(g, state)
	defer b.releaseActor(a)
	r := &dispatch.Request{Settle: apply}
	a.submit(r)
	<-r.Done
	return r.Err
}

// Commit settles queues up to offsets.
func (b *Broker) Commit(ctx context.Context, topic, name string, in api.CommitRequest) (out api.StaleQueues, err error) {
	err = b.withGroup(ctx, topic, name, func(g *mq.Group) error {
		if err := cmp.Or(checkCommit(g, "offsets", in.Offsets), checkConsumer(g, mq.NonZero(in.Consumer))); err != nil {
			return err
		}
		if in.Offsets == nil {
			return mq.Invalid("offsets", "is missing; send the offsets of the receive's reply")
		}
		var stored bool
		err := b.change(g, g.StateOf(in.Consumer), func(m *group.Machine) {
			out.Stale = m.Commit(in.Consumer, in.Offsets)
			stored = m.Dirty
		})
		skipConfirmationIf(ctx, stored && err == nil)
		return err
	})
	return out, err
}
