package broker

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/repo"
)

// PrepareRequest is a prepare.
type PrepareRequest struct {
	api.NewTransaction
	Producer    string
	Trace       mq.Trace
	Caller      Caller
	Idempotency IdempotencyKey // counts only without an id
}

// maxOrderKeyBytes bounds a transaction's order key however high the limit on labels is, as it must fit in an index.
const maxOrderKeyBytes = 2048

// errHasID means that the request's idempotency key has given it the id of an earlier request's transaction.
var errHasID = errors.New("the idempotency key has a transaction")

// Prepare stores half messages, or finds that the same ones are stored under the id.
func (b *Broker) Prepare(ctx context.Context, req PrepareRequest) (out api.Prepared, created bool, err error) {
	txn, checkAfter, err := newTransaction(req, b.Limits.LabelBytes)
	if err != nil {
		return out, false, err
	}
	c := composer{
		broker: b, ctx: ctx, messages: req.Messages, cancels: req.CancelTimers, allow: req.Caller.Allow, deferred: true,
		origin: mq.Origin{Trace: req.Trace, Producer: txn.Producer, TransactionID: txn.ID, OrderKey: txn.OrderKey}, write: &txn.Write,
		beforeCreate: func() error { return b.precheckPrepare(ctx, txn) },
	}
	var existing *mq.Transaction
	err = c.run(func() (err error) {
		if req.ID == nil && req.Idempotency.Key != "" {
			if err := b.reserveID(ctx, &req, txn); err != nil {
				return err
			}
		}
		txn.PreparedAt = c.origin.Now
		existing, err = b.repo.Transactions.Prepare(ctx, txn, checkAfter)
		return err
	})
	c.refundUnlessStored(existing != nil, err)
	if mq.IsOverQuota(err) {
		existing, err = b.findRefused(ctx, &req, txn, err)
	}
	if errors.Is(err, errHasID) {
		return b.Prepare(ctx, req) // as a repeat under that id; each message carries it, so they are composed again
	}
	if err == nil && existing != nil {
		err = existing.CheckRepeat(txn)
		txn = existing
	}
	if err != nil {
		return out, false, err
	}
	out = api.Prepared{ID: txn.ID, State: api.TransactionState(txn.State)}
	for _, d := range txn.Drafts {
		out.Messages = append(out.Messages, api.Published{ID: d.ID.String()})
	}
	return out, existing == nil, nil
}

// reserveID ties a transaction's id to the request's idempotency key, or gives the request the id that the key has.
func (b *Broker) reserveID(ctx context.Context, req *PrepareRequest, txn *mq.Transaction) error {
	id, err := b.repo.Transactions.ReserveID(ctx, req.Idempotency.stored(txn.Fingerprint, req.Caller), txn)
	if err != nil || id == txn.ID {
		return err
	}
	req.ID = &id
	return errHasID
}

// precheckPrepare refuses a prepare that storing it would refuse.
func (b *Broker) precheckPrepare(ctx context.Context, txn *mq.Transaction) error {
	if _, err := b.repo.Producers.Get(ctx, txn.Producer); err != nil {
		return err
	}
	existing, err := b.repo.Transactions.Get(ctx, txn.Producer, txn.ID)
	switch {
	case mq.IsNotFound(err):
		return nil
	case err != nil:
		return err
	}
	return existing.CheckRepeat(txn)
}

func newTransaction(req PrepareRequest, labelBytes int) (txn *mq.Transaction, checkAfter *time.Duration, err error) {
	txn = &mq.Transaction{Producer: req.Producer, ID: mq.Deref(req.ID), State: mq.Prepared, OrderKey: mq.Deref(req.OrderKey)}
	if req.ID == nil {
		txn.ID = uuid.Must(uuid.NewV7()).String()
	}
	if err := mq.CheckName("id", txn.ID); err != nil {
		return nil, nil, err
	}
	if err := mq.CheckText("order_key", txn.OrderKey, min(labelBytes, maxOrderKeyBytes)); err != nil {
		return nil, nil, err
	}
	if len(req.Messages)+len(req.CancelTimers) == 0 {
		return nil, nil, errNoMessages
	}
	if req.CheckAfter != nil {
		d, err := mq.ParseDuration("check_after", *req.CheckAfter, 0, 10*mq.Year)
		if err != nil {
			return nil, nil, err
		}
		checkAfter = &d
	}
	txn.Fingerprint, err = mq.OrderedFingerprint(req.Messages, req.CancelTimers, txn.OrderKey)
	return txn, checkAfter, err
}

// Decide commits or rolls back a transaction.
func (b *Broker) Decide(ctx context.Context, producer, id string, state mq.TransactionState, allow Allow) (api.Decision, error) {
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
	return api.Decision{
		ID: id, State: api.TransactionState(txn.State), Messages: txn.Result.MessageViews(), Timers: txn.Result.TimerViews(),
		WaitingFor: mq.NonZero(txn.WaitingFor),
	}, nil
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
func (b *Broker) Transactions(ctx context.Context, producer string, in api.ListTransactionsParams, page mq.Page) (api.TransactionPage, error) {
	q, err := transactionQuery(in, b.repo.Now())
	if err != nil {
		return api.TransactionPage{}, err
	}
	p, err := b.repo.Producers.Get(ctx, producer)
	if err != nil {
		return api.TransactionPage{}, err
	}
	found, next, err := b.repo.Transactions.List(ctx, p.ID, q, page)
	out := api.TransactionPage{NextPage: next}
	for _, txn := range found {
		out.Transactions = append(out.Transactions, txn.View())
	}
	return out, err
}

func transactionQuery(in api.ListTransactionsParams, now time.Time) (repo.TransactionQuery, error) {
	q := repo.TransactionQuery{
		States:      []mq.TransactionState{mq.Prepared, mq.Committed, mq.RolledBack, mq.Unresolved},
		PreparedBy:  now.Add(time.Hour), // another node's clock may be a little ahead
		NewestFirst: mq.Deref(in.NewestFirst),
	}
	if state := mq.TransactionState(mq.Deref(in.State)); state != "" {
		if !slices.Contains(q.States, state) {
			return q, mq.Invalid("state", "%s is not a state; use prepared, committed, rolled_back or unresolved", mq.Quote(string(state)))
		}
		q.States = []mq.TransactionState{state}
	}
	if slices.Contains(q.States, mq.Committed) {
		q.States = append(q.States, mq.Waiting)
	}
	if mq.Deref(in.Waiting) {
		q.States = slices.DeleteFunc(q.States, func(state mq.TransactionState) bool { return state != mq.Waiting })
	}
	if in.OlderThan != nil {
		age, err := mq.ParseDuration("older_than", *in.OlderThan, 0, mq.Forever)
		if err != nil {
			return q, err
		}
		q.PreparedBy = now.Add(-age)
	}
	return q, nil
}
