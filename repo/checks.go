package repo

import (
	"context"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
)

// Checks are the questions to producers about their undecided transactions.
type Checks struct{ *database }

const (
	// claimGrace is how long after its timeout a check is given up for lost, as when its node died.
	claimGrace  = 3 * time.Second
	restartRows = 5000 // transactions whose checks one commit starts again
	nextCheck   = `SELECT next_check_at FROM halfpast.transactions WHERE producer_id = $1 AND next_check_at BETWEEN $2 AND $3
		ORDER BY next_check_at LIMIT 1`
)

// Claim is transactions that this node is to check.
type Claim struct {
	Producer     mq.Producer
	Transactions []*mq.Transaction
	Next         *time.Time // when the producer's next check is due, if that is soon
}

// Claim takes up to limit of a producer's checks that fell due since from. It moves each past its timeout, so that no
// other node takes it and no lock is held across the call.
func (r Checks) Claim(ctx context.Context, producerID int64, from time.Time, limit int, horizon time.Duration) (c Claim, err error) {
	err = r.write(ctx, func(t *tx) error {
		producers, err := t.producers(`id = $1 AND `+takesChecks, producerID)
		if err != nil || len(producers) == 0 {
			return err
		}
		c.Producer = producers[0]
		if c.Producer.Unreadable != nil {
			return c.Producer.Unreadable
		}
		t.queue(`
			WITH t AS (
			    UPDATE halfpast.transactions SET next_check_at = statement_timestamp() + $4::interval
			    WHERE producer_id = $1 AND id = ANY(ARRAY(
			        SELECT id FROM halfpast.transactions WHERE producer_id = $1 AND next_check_at BETWEEN $2 AND statement_timestamp()
			        ORDER BY next_check_at LIMIT $3 FOR UPDATE SKIP LOCKED))
			    RETURNING *)
			SELECT `+transactionColumns+`, t.messages FROM t, halfpast.producers p WHERE p.id = $1`,
			producerID, from, limit, c.Producer.CheckTimeout+claimGrace).transactions(&c.Transactions)
		t.queue(nextCheck, producerID, from, r.Now().Add(horizon)).scan(&c.Next)
		return nil
	})
	return c, err
}

// Release gives up a claim, so that another node need not wait for it to run out.
func (r Checks) Release(ctx context.Context, producerID int64, id string) error {
	return r.write(ctx, func(t *tx) error {
		t.queue(`UPDATE halfpast.transactions SET next_check_at = now() WHERE producer_id = $1 AND id = $2 AND state = 'prepared'`,
			producerID, id)
		return nil
	})
}

// SetAside makes a transaction unresolved, with the cause in its history, because what it holds cannot be applied. It
// returns a SetAsideError if it succeeds.
func (r Checks) SetAside(ctx context.Context, producerID int64, txn *mq.Transaction, cause error) error {
	txn.NoteSetAside(cause, r.Now())
	err := r.write(ctx, func(t *tx) error {
		t.queue(`UPDATE halfpast.transactions SET state = 'unresolved', next_check_at = NULL, checks = $3
			WHERE producer_id = $1 AND id = $2 AND state = 'prepared'`, producerID, txn.ID, txn.Checks)
		return nil
	})
	if err != nil {
		return err
	}
	return r.noteSetAside(cause)
}

// Record adds a check to a transaction's history and acts on it, and returns the transaction as it then is. An unknown
// answer to one that was not planned, but that an operator asked for, changes nothing else, so that looking cannot
// exhaust a transaction.
func (r Checks) Record(ctx context.Context, p mq.Producer, asked *mq.Transaction, check mq.Check, planned bool) (txn *mq.Transaction, err error) {
	tries := chainTries{budget: fullBudget()}
	if check.Outcome == mq.CheckCommit {
		tries.drained = asked.NamedTimerTopics()
		if err := Outbox(r).DrainTimers(ctx, tries.drained...); err != nil {
			return nil, err
		}
	}
	try := func() error {
		return r.write(ctx, func(t *tx) error {
			txn, err = t.lockAsked(asked)
			if err != nil {
				return err
			}
			return r.record(t, p, txn, check, planned, &tries)
		})
	}
	if asked.OrderKey == "" {
		err = try()
	} else {
		err = r.tryInChain(ctx, &tries, try)
	}
	if r.isToBlame(ctx, err, asked.Topics()) {
		return nil, r.SetAside(ctx, p.ID, asked, err)
	}
	return txn, err
}

// lockAsked locks the transaction that a check was about, and its chain if it has one, and returns it as it is now.
func (t *tx) lockAsked(asked *mq.Transaction) (*mq.Transaction, error) {
	if asked.OrderKey != "" {
		t.lockChains(chainOf(asked))
	}
	txn, err := t.transaction(asked.Producer, asked.ID, `FOR UPDATE`)
	switch {
	case err != nil:
		return nil, err
	case txn.OrderKey != asked.OrderKey: // the producer has been made anew, and has used the id again
		return nil, mq.NoTransaction(asked.Producer, asked.ID)
	case txn.Unreadable != nil:
		return nil, badRow(txn.Unreadable)
	}
	return txn, nil
}

func (r Checks) record(t *tx, p mq.Producer, txn *mq.Transaction, check mq.Check, planned bool, tries *chainTries) error {
	var spent int
	locked := lockedTransaction{Transaction: txn}
	txn.AddCheck(check)
	t.queue(`UPDATE halfpast.transactions SET checks = $3, checks_spent = checks_spent + $4::boolean::int
		WHERE producer_id = $1 AND id = $2 RETURNING checks_spent, ctid`, p.ID, txn.ID, txn.Checks, planned).scan(&spent, &locked.row)
	if err := t.flush(); err != nil {
		return err
	}
	if !txn.Undecided() || !planned && check.Outcome == mq.CheckUnknown {
		return nil
	}
	txn.Checked(&p, check.Outcome, spent, r.Now())
	if !txn.Undecided() && txn.OrderKey != "" {
		return r.stepChain(t, &chainStep{chainKey: chainOf(txn), decided: []lockedTransaction{locked}}, tries)
	}
	if !txn.Undecided() {
		return r.storeDecisions(t, []lockedTransaction{locked})
	}
	t.queue(`UPDATE halfpast.transactions SET state = $3, next_check_at = $4 WHERE producer_id = $1 AND id = $2`,
		p.ID, txn.ID, string(txn.State), txn.NextCheckAt)
	if due := txn.NextCheckAt; due != nil {
		t.after = append(t.after, func() { r.events.CheckSet.emit(Due{ID: p.ID, At: *due}) })
	}
	return nil
}

// Restart starts the checks again for a producer's unresolved transactions, a bounded number to a commit, and returns
// how many.
func (r Checks) Restart(ctx context.Context, producerID int64) (total int64, err error) {
	var after time.Time // moves on, so that one which runs out of checks again meanwhile is not taken twice
	for {
		var n int64
		err = r.write(ctx, func(t *tx) error {
			t.queue(`
				WITH t AS (
				    UPDATE halfpast.transactions SET state = 'prepared', checks_spent = 0, next_check_at = statement_timestamp()
				    WHERE producer_id = $1 AND id = ANY(ARRAY(
				        SELECT id FROM halfpast.transactions WHERE producer_id = $1 AND state = 'unresolved' AND prepared_at >= $2
				        ORDER BY prepared_at LIMIT $3 FOR UPDATE SKIP LOCKED))
				    RETURNING prepared_at)
				SELECT count(*), coalesce(max(prepared_at), $2) FROM t`, producerID, after, restartRows).scan(&n, &after)
			r.announceCheck(t, producerID)
			err := t.flush()
			t.tally("count", n)
			return err
		})
		total += n
		if err != nil || n < restartRows {
			return total, err
		}
	}
}

// announceCheck tells the scheduler of a producer's earliest check, once the transaction commits.
func (r *database) announceCheck(t *tx, producerID int64) {
	var due *time.Time
	t.queue(nextCheck, producerID, time.Time{}, r.Now().Add(time.Minute)).scan(&due)
	t.after = append(t.after, func() {
		if due != nil {
			r.events.CheckSet.emit(Due{ID: producerID, At: *due})
		}
	})
}
