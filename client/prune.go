package client

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/halfpast/halfpast/client/api"
)

// PruneBarrier deletes the producer's rows of halfpast_barrier that nothing can need again, and returns how many. Call it
// every hour or so, from any number of processes. It works in short local transactions.
//
// A row stays for four days, and for as long as the server knows a transaction that is about as old. So one that is left
// unresolved holds pruning back until it is decided. Nothing is deleted unless the server answers.
func (p *Producer[Tx]) PruneBarrier(ctx context.Context) (int64, error) {
	known, err := retry(ctx, p.client, p.client.usual(), func(ctx context.Context) (api.TransactionPage, error) {
		return p.client.api.ListTransactions(ctx, p.name, api.ListTransactionsParams{Limit: 1})
	})
	if err != nil {
		return 0, fmt.Errorf("find the oldest transaction: %w", err)
	}
	var oldest sql.NullTime
	if len(known.Transactions) > 0 {
		oldest = sql.NullTime{Time: known.Transactions[0].PreparedAt, Valid: true}
	}

	var total int64
	var after string
	for {
		last, deleted, err := p.pruneRange(ctx, after, oldest)
		if err != nil {
			return total, fmt.Errorf("prune halfpast_barrier: %w", err)
		}
		if !last.Valid {
			return total, nil
		}
		total += deleted
		after = last.String
	}
}

// pruneRange prunes the next rows after an id, and returns the last id that it looked at, if there was any.
func (p *Producer[Tx]) pruneRange(ctx context.Context, after string, oldest sql.NullTime) (last sql.NullString, deleted int64, err error) {
	err = p.inTx(ctx, func(_ Tx, local localTx) error {
		last, deleted, err = p.barrier.prune(local, p.name, after, oldest)
		return err
	})
	return last, deleted, err
}
