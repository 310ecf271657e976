package repo

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/mq"
)

// Transactions are half messages and their decisions.
type Transactions struct{ *database }

// takesChecks is true of a producer p that has a check_url.
const takesChecks = `p.check_settings ->> 'check_url' <> ''`

// transactionColumns are of t, a transaction, and p, its producer. A select adds t.messages, or NULL in its place.
const transactionColumns = `p.name, t.id, t.fingerprint, t.state, t.prepared_at, CASE WHEN ` + takesChecks + ` THEN t.next_check_at END,
	coalesce(t.waiting_since, t.decided_at), coalesce(t.decided_by, ''), t.checks, t.plan, t.result,
	coalesce(t.order_key, ''), coalesce(t.place, 0), coalesce(t.waiting_for, ''), t.waiting_since IS NOT NULL`

// storedTransaction is the columns of a transaction that have formats of their own.
type storedTransaction struct{ checks, plan, result, messages []byte }

// scanTransaction reads transactionColumns, the messages, and then any more columns. A corrupt transaction is no
// error, as that would fail the query for all the others.
func scanTransaction(row pgx.Row, more ...any) (*mq.Transaction, error) {
	t := new(mq.Transaction)
	var stored storedTransaction
	fields := []any{
		&t.Producer, &t.ID, &t.Fingerprint, (*string)(&t.State), &t.PreparedAt, &t.NextCheckAt, &t.DecidedAt, (*string)(&t.DecidedBy),
		&stored.checks, &stored.plan, &stored.result, &t.OrderKey, &t.Place, &t.WaitingFor, &t.Waited, &stored.messages,
	}
	if err := row.Scan(append(fields, more...)...); err != nil {
		return nil, err
	}
	if err := stored.decode(t); err != nil {
		t.Write = mq.Write{}
		t.Unreadable = fmt.Errorf("read transaction %q of producer %q: %w", t.ID, t.Producer, err)
	}
	if t.State == mq.Waiting {
		t.WaitFor(t.WaitingFor)
	}
	return t, nil
}

func (s *storedTransaction) decode(t *mq.Transaction) error {
	if s.checks != nil {
		if err := mq.Unmarshal(s.checks, &t.Checks); err != nil {
			return err
		}
	}
	if err := mq.Unmarshal(s.plan, &t.Write); err != nil {
		return err
	}
	switch {
	case s.messages != nil:
		return attachMessages(t, s.messages)
	case s.result != nil:
		return mq.Unmarshal(s.result, &t.Result)
	case t.State == mq.Committed: // a commit that touched no timer has nothing else to say, so nothing was stored
		t.StartResult()
	}
	return nil
}

func attachMessages(t *mq.Transaction, stored []byte) error {
	var messages packed
	if err := messages.ScanBytes(stored); err != nil {
		return err
	}
	if len(messages) != len(t.Drafts) {
		return errCorrupt
	}
	for i, m := range messages {
		t.Drafts[i].Message = m
	}
	return nil
}

// transactions appends every row to a slice.
func (s statement) transactions(into *[]*mq.Transaction) {
	s.each(func(row pgx.Row) error {
		t, err := scanTransaction(row)
		*into = append(*into, t)
		return err
	})
}

// transaction returns a transaction with its half messages, or a not-found error. lock is empty, or a locking clause.
func (t *tx) transaction(producer, id, lock string) (*mq.Transaction, error) {
	var found []*mq.Transaction
	t.queue(`SELECT `+transactionColumns+`, t.messages FROM halfpast.producers p, LATERAL (
		SELECT * FROM halfpast.transactions t WHERE producer_id = p.id AND id = $2 OFFSET 0 `+lock+`) t WHERE p.name = $1`,
		producer, id).transactions(&found)
	if err := t.flush(); err != nil {
		return nil, err
	}
	if len(found) > 0 {
		return found[0], t.fillWaitingFor(found[0])
	}
	if _, err := t.producer(producer); err != nil {
		return nil, err
	}
	return nil, mq.NoTransaction(producer, id)
}

// Get returns a transaction with its half messages, or a not-found error.
func (r Transactions) Get(ctx context.Context, producer, id string) (txn *mq.Transaction, err error) {
	err = r.read(ctx, func(t *tx) error {
		txn, err = t.transaction(producer, id, "")
		return err
	})
	return txn, err
}

// TransactionQuery picks some of a producer's transactions.
type TransactionQuery struct {
	States      []mq.TransactionState // as they are stored
	PreparedBy  time.Time
	NewestFirst bool
}

// List returns a page of a producer's transactions, by the time of prepare and then by id, without their half messages.
func (r Transactions) List(ctx context.Context, producerID int64, q TransactionQuery, page mq.Page) (found []*mq.Transaction, next *string, err error) {
	beyond, order := `>`, `prepared_at, id`
	after := time.UnixMicro(page.After.N[0])
	if q.NewestFirst {
		beyond, order = `<`, `prepared_at DESC, id DESC`
		if page.After.Text == "" {
			after = q.PreparedBy.Add(time.Second)
		}
	}
	fill := mq.NewPageFill[*mq.Transaction](page)
	err = r.read(ctx, func(t *tx) error {
		t.queue(`
			SELECT `+transactionColumns+`, NULL::bytea FROM halfpast.producers p, unnest($2::text[]) s (state), LATERAL (
			    SELECT * FROM halfpast.transactions
			    WHERE producer_id = p.id AND state = s.state AND prepared_at <= $3 AND (prepared_at, id) `+beyond+` ($4, $5)
			    ORDER BY `+order+` LIMIT $6) t
			WHERE p.id = $1 ORDER BY `+order+` LIMIT $6`, producerID, q.States, q.PreparedBy, after, page.After.Text, page.Limit+1).
			each(func(row pgx.Row) error {
				if fill.Full() {
					return nil
				}
				txn, err := scanTransaction(row)
				if err == nil {
					fill.Add(txn, mq.PageKey{N: [3]int64{txn.PreparedAt.UnixMicro()}, Text: txn.ID}, listedBytes(txn))
				}
				return err
			})
		if err := t.flush(); err != nil {
			return err
		}
		return t.fillWaitingFor(fill.Items...)
	})
	return fill.Items, fill.Next(), err
}

// listedBytes is about how much a transaction takes in a list.
func listedBytes(txn *mq.Transaction) int {
	const entryBytes, checkBytes = 256, 1024
	return entryBytes*(len(txn.Drafts)+len(txn.Cancels)) + checkBytes*len(txn.Checks)
}
