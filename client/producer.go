package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/halfpast/halfpast/client/api"
)

// decideTimeout bounds each step that follows a local transaction. Checks finish what they leave.
const decideTimeout = 10 * time.Second

// ErrOverruled says that the server had already decided the other way: by an operator, or by on_exhausted "rollback".
// The decision's State is the server's, and the local transaction had the opposite outcome.
var ErrOverruled = errors.New("the server's decision is the opposite of the local transaction's outcome")

// Transaction is what the server does if, and only if, a local transaction commits.
type Transaction struct {
	// ID names the transaction for good. Default: a random one. Choose it to be able to
	// repeat a call to [Producer.Transact]. An ID that was rolled back stays so.
	ID string
	// OrderKey makes the producer's transactions that share it take effect in the order of their local commits, even
	// if a process dies in between. Each message takes it, unless it has its own.
	OrderKey string
	// Messages may be delayed; a Delay counts from the call.
	Messages []Message
	// CancelTimers are cancelled at commit, before the messages are published.
	CancelTimers []api.TimerRef
	// CheckAfter replaces the producer's check_after.
	CheckAfter time.Duration
}

// Producer ties messages to transactions in your own PostgreSQL or MySQL database. Tx is the
// driver's transaction: see [NewPgxProducer], [NewSQLProducer] and [NewMySQLProducer]. It is safe for concurrent use.
//
// Create the producer on the server with [api.Client.PutProducer], and its table with
// [Producer.CreateBarrier]. Then serve [Producer.CheckHandler] or call [Producer.Resolve]
// regularly: they decide what a crashed process left undecided. All processes that use
// one producer name must use one database. Call [Producer.PruneBarrier] now and then, to keep the table small.
type Producer[Tx any] struct {
	client  *Client
	name    string
	barrier barrier
	begin   func(context.Context) (Tx, localTx, error)
}

// Transact prepares t on the server, runs work in a local transaction, and gives t that
// transaction's outcome. work must neither commit nor roll back.
//
// A nil error means that the local transaction has committed and the messages will be
// delivered. If the server could not be told, the decision's State is still "prepared",
// and a check delivers them. If t.ID has committed before, work does not run.
//
// An error, such as that of work, means that nothing was committed, unless it is
// [ErrOverruled] or [ErrOutcomeUnknown]. The latter comes when the local database went
// away during its commit; the messages will follow whichever way that went. An error says
// nothing of an earlier call with the same ID, so after ErrOutcomeUnknown keep to that ID.
//
// With an OrderKey, the local transaction begins first, and holds a lock on the key from
// before the prepare until it ends. The decision has WaitingFor if an earlier transaction
// of the key is undecided. An ID that an earlier call prepared and did not commit is rolled
// back, as it has lost its turn.
func (p *Producer[Tx]) Transact(ctx context.Context, t Transaction, work func(tx Tx) error) (api.Decision, error) {
	a := &transacting[Tx]{Transaction: t, work: work, newID: t.ID == ""}
	a.ID = cmp.Or(t.ID, rand.Text())
	a.decision.ID = a.ID
	run := p.run
	if t.OrderKey != "" {
		run = p.runInOrder
	}
	err := run(ctx, a)
	if !a.prepared {
		return a.decision, err
	}
	return p.conclude(ctx, a, err)
}

// transacting is one call to Transact.
type transacting[Tx any] struct {
	Transaction
	work  func(Tx) error
	newID bool // the ID was made for this call

	decision   api.Decision // as far as the server has told
	prepared   bool
	committing bool // work has succeeded, so the local transaction was asked to commit
}

// run prepares a transaction, and then runs its local transaction.
func (p *Producer[Tx]) run(ctx context.Context, a *transacting[Tx]) error {
	if err := p.prepare(ctx, a); err != nil {
		return err
	}
	return p.inTx(ctx, func(tx Tx, local localTx) error { return p.claimAndWork(tx, local, a) })
}

func (p *Producer[Tx]) claimAndWork(tx Tx, local localTx, a *transacting[Tx]) error {
	if err := p.claim(local, a.ID); err != nil {
		return err
	}
	if err := a.work(tx); err != nil {
		return err
	}
	if err := p.barrier.confirm(local, p.name, a.ID); err != nil {
		return err
	}
	a.committing = true
	return nil
}

// conclude gives a prepared transaction the outcome of its local transaction, which ended with localErr.
func (p *Producer[Tx]) conclude(ctx context.Context, a *transacting[Tx], localErr error) (api.Decision, error) {
	decision := a.decision
	// The caller's context may be the very reason for the failure.
	ctx = context.WithoutCancel(ctx)
	outcome := verdictCommit
	if localErr != nil {
		// A commit that reported an error may have happened, so the barrier decides.
		judging, cancel := context.WithTimeout(ctx, decideTimeout)
		defer cancel()
		var err error
		outcome, err = p.judge(judging, a.ID)
		if outcome == verdictUnknown {
			if a.committing || errors.Is(localErr, errBarred) || errors.Is(localErr, errOutOfTurn) {
				return decision, fmt.Errorf("transaction %s: %w: %w", a.ID, ErrOutcomeUnknown, errors.Join(localErr, err))
			}
			return decision, localErr
		}
	}

	ctx, cancel := context.WithTimeout(ctx, decideTimeout)
	defer cancel()
	switch decided, err := p.decide(ctx, a.ID, outcome); {
	case err == nil:
		decision = decided
	case errors.Is(err, ErrOverruled):
		if outcome == verdictCommit {
			decision.State = api.TransactionStateRolledBack
			return decision, err
		}
		decision.State = api.TransactionStateCommitted
		return decision, errors.Join(err, localErr)
	default:
		p.client.log.WarnContext(ctx, "halfpast: the server did not take a transaction's outcome",
			"producer", p.name, "transaction", a.ID, "outcome", outcome, "error", err)
	}
	if outcome == verdictCommit {
		return decision, nil
	}
	return decision, localErr
}

func (p *Producer[Tx]) prepare(ctx context.Context, a *transacting[Tx]) error {
	prepared, err := p.sendPrepare(ctx, a.Transaction)
	if err != nil {
		return fmt.Errorf("prepare transaction %s: %w", a.ID, err)
	}
	a.prepared = true
	a.decision.State = prepared.State
	a.decision.Messages = prepared.Messages
	return nil
}

func (p *Producer[Tx]) sendPrepare(ctx context.Context, t Transaction) (api.Prepared, error) {
	messages, err := encodeAll(t.Messages)
	if err != nil {
		return api.Prepared{}, err
	}
	body := api.NewTransaction{ID: t.ID, OrderKey: t.OrderKey, Messages: messages, CancelTimers: t.CancelTimers}
	if t.CheckAfter != 0 {
		body.CheckAfter = formatDuration(t.CheckAfter)
	}
	// A prepare that is stored despite an error is harmless: its check rolls it back.
	return retry(ctx, p.client, p.client.usual(), func(ctx context.Context) (api.Prepared, error) {
		return p.client.api.PrepareTransaction(ctx, p.name, api.PrepareTransactionParams{}, body)
	})
}

func (p *Producer[Tx]) decide(ctx context.Context, id string, outcome verdict) (api.Decision, error) {
	send := p.client.api.RollbackTransaction
	if outcome == verdictCommit {
		send = p.client.api.CommitTransaction
	}
	decision, err := retry(ctx, p.client, p.client.usual(), func(ctx context.Context) (api.Decision, error) {
		return send(ctx, p.name, id)
	})
	if hasCode(err, api.ProblemCodeAlreadyDecided) {
		err = fmt.Errorf("%w: %w", ErrOverruled, err)
	}
	return decision, err
}
