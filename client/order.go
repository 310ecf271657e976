package client

import (
	"context"
	"errors"
	"fmt"

	"github.com/halfpast/halfpast/client/api"
)

// errOutOfTurn ends a local transaction whose id an earlier call prepared. It took its place in the key's order then,
// and other work on the key may have committed since, so its own work must not run now.
var errOutOfTurn = errors.New("an earlier call prepared this ID and did not commit, so it is rolled back; go on under a new ID")

// runInOrder runs a transaction that has an order key. The prepare is inside the local transaction, under the
// key's lock, so the server stores prepares in the order in which their local transactions commit.
func (p *Producer[Tx]) runInOrder(ctx context.Context, a *transacting[Tx]) error {
	return p.inTx(ctx, func(tx Tx, local localTx) error {
		if err := p.barrier.lock(local, p.name, a.OrderKey); err != nil {
			return fmt.Errorf("lock the order key of transaction %s: %w", a.ID, err)
		}
		repeat, err := p.preparedBefore(ctx, a)
		if err != nil {
			return fmt.Errorf("look for transaction %s: %w", a.ID, err)
		}
		if err := p.prepare(ctx, a); err != nil {
			return err
		}
		if repeat {
			return errOutOfTurn
		}
		return p.claimAndWork(tx, local, a)
	})
}

// preparedBefore reports whether the server has the id already. The prepare's own reply cannot tell, as it
// may be the reply to a retry.
func (p *Producer[Tx]) preparedBefore(ctx context.Context, a *transacting[Tx]) (bool, error) {
	if a.newID {
		return false, nil
	}
	_, err := retry(ctx, p.client, p.client.usual(), func(ctx context.Context) (api.Transaction, error) {
		return p.client.api.GetTransaction(ctx, p.name, a.ID)
	})
	if hasCode(err, api.ProblemCodeNotFound) {
		return false, nil
	}
	return err == nil, err
}
