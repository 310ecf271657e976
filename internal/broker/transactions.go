package broker

import (
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/repo"
)

// Prepare stores half messages, or finds that the same ones are stored under the id.
func (b *Broker) Prepare(ctx context.Context, producer string, in api.NewTransaction, trace mq.Trace, allow Allow) (out api.Prepared, created bool, err error) {
	txn, checkAfter, err := newTransaction(producer, in)
	if err != nil {
		return out, false, err
	}
	c := composer{
		Broker: b, ctx: ctx, messages: in.Messages, cancels: in.CancelTimers, allow: allow, deferred: true,
		origin: mq.Origin{Trace: trace, Producer: producer, TransactionID: txn.ID},
		beforeCreate: func() error { // a prepare that is bound to be refused creates no topic
			if _, err := b.repo.Producers.Get(ctx, producer); err != nil {
				return err
			}
			if existing, err := b.repo.Transactions.Get(ctx, producer, txn.ID); err == nil {
				return existing.CheckRepeat(txn)
			}
			return nil
		},
	}
	var existing *mq.Transaction
	err = c.write(func(w mq.Write) (err error) {
		txn.Write, txn.PreparedAt = w, c.origin.Now
		existing, err = b.repo.Transactions.Prepare(ctx, txn, checkAfter)
		return err
	})
	if err == nil && existing != nil {
		txn, err = existing, existing.CheckRepeat(txn)
	}
	if err != nil {
		return out, false, err
	}
	out = api.Prepared{ID: txn.ID, State: txn.State}
	for _, d := range txn.Drafts {
		out.Messages = append(out.Messages, api.Published{ID: d.ID.String()})
	}
	return out, existing == nil, nil
}

func newTransaction(producer string, in api.NewTransaction) (txn *mq.Transaction, checkAfter *time.Duration, err error) {
	txn = &mq.Transaction{Producer: producer, ID: mq.Deref(in.ID), State: api.TransactionStatePrepared}
	if in.ID == nil {
		txn.ID = uuid.Must(uuid.NewV7()).String()
	}
	if err := mq.CheckName("id", txn.ID); err != nil {
		return nil, nil, err
	}
	if len(in.Messages)+len(in.CancelTimers) == 0 {
		return nil, nil, mq.Invalid("messages", `is empty; send {"messages": [{"topic": "...", "body": ...}]}`)
	}
	if in.CheckAfter != nil {
		d, err := mq.ParseDuration("check_after", *in.CheckAfter, 0, 10*mq.Year)
		if err != nil {
			return nil, nil, err
		}
		checkAfter = &d
	}
	txn.Fingerprint, err = mq.PrepareFingerprint(in.Messages, in.CancelTimers)
	return txn, checkAfter, err
}

// Decide commits or rolls back a transaction.
func (b *Broker) Decide(ctx context.Context, producer, id string, state api.TransactionState, allow Allow) (api.Decision, error) {
	txn, err := b.repo.Transactions.Decide(ctx, producer, id, state, func(txn *mq.Transaction) error {
		for _, topic := range txn.Topics() {
			if err := allow(api.ActionPublish, topic.Name); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return api.Decision{}, err
	}
	return api.Decision{ID: id, State: txn.State, Messages: txn.Result.Messages, Timers: txn.Result.Timers}, nil
}

// Transaction returns a transaction and its history.
func (b *Broker) Transaction(ctx context.Context, producer, id string) (api.Transaction, error) {
	txn, err := b.repo.Transactions.Get(ctx, producer, id)
	if err != nil {
		return api.Transaction{}, err
	}
	return txn.View(), nil
}

// Transactions lists a producer's transactions.
func (b *Broker) Transactions(ctx context.Context, producer string, in api.ListTransactionsParams, page mq.Page) (out api.TransactionPage, err error) {
	q := repo.TransactionQuery{
		States:     []string{"prepared", "committed", "rolled_back", "unresolved"},
		PreparedBy: b.repo.Now().Add(time.Hour), NewestFirst: mq.Deref(in.NewestFirst), Limit: page.Limit,
	}
	if state := string(mq.Deref(in.State)); state != "" {
		if !slices.Contains(q.States, state) {
			return out, mq.Invalid("state", "%s is not a state; use prepared, committed, rolled_back or unresolved", mq.Quote(state))
		}
		q.States = []string{state}
	}
	if in.OlderThan != nil {
		age, err := mq.ParseDuration("older_than", *in.OlderThan, 0, mq.Forever)
		if err != nil {
			return out, err
		}
		q.PreparedBy = b.repo.Now().Add(-age)
	}
	if page.After.Text != "" {
		q.AfterTime, q.AfterID = time.UnixMicro(page.After.N[0]), page.After.Text
	}
	p, err := b.repo.Producers.Get(ctx, producer)
	if err != nil {
		return out, err
	}
	found, more, err := b.repo.Transactions.List(ctx, p.ID, q)
	if err != nil {
		return out, err
	}
	if more {
		last := found[len(found)-1]
		out.NextPage = mq.PageKey{N: [3]int64{last.PreparedAt.UnixMicro()}, Text: last.ID}.Token()
	}
	for _, txn := range found {
		out.Transactions = append(out.Transactions, txn.View())
	}
	return out, nil
}
