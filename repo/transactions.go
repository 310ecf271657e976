package repo

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
)

// Transactions are half messages and their decisions.
type Transactions struct{ *database }

// transactionColumns are of t, a transaction, and p, its producer. A select adds t.messages, or NULL in its place.
const transactionColumns = `p.name, t.id, t.fingerprint, t.state, t.prepared_at,
	CASE WHEN p.settings ->> 'check_url' <> '' THEN t.next_check_at END, t.decided_at, t.decided_by, t.checks, t.plan, t.result`

func scanTransaction(row pgx.Row, more ...any) (*mq.Transaction, error) {
	t := new(mq.Transaction)
	var plan, result []byte
	var messages packed
	if err := row.Scan(append([]any{
		&t.Producer, &t.ID, &t.Fingerprint, (*string)(&t.State), &t.PreparedAt, &t.NextCheckAt, &t.DecidedAt, &t.DecidedBy,
		&t.Checks, &plan, &result, &messages,
	}, more...)...); err != nil {
		return nil, err
	}
	err := mq.Unmarshal(plan, &t.Write)
	switch {
	case err != nil:
	case messages != nil && len(messages) != len(t.Drafts):
		err = errCorrupt
	case messages != nil:
		for i, m := range messages {
			t.Drafts[i].Message = m
		}
	case result != nil:
		err = mq.Unmarshal(result, &t.Result)
	case t.State == api.TransactionStateCommitted:
		t.Result = plainResult(t)
	}
	return t, err
}

// plainResult is the result of a commit that touched no timer, which is not worth storing.
func plainResult(t *mq.Transaction) (result api.BatchResult) {
	for _, d := range t.Drafts {
		result.Messages = append(result.Messages, api.Published{ID: d.ID.String()})
	}
	return result
}

func (s statement) transactions(into *[]*mq.Transaction) {
	s.each(func(row pgx.Row) error {
		t, err := scanTransaction(row)
		*into = append(*into, t)
		return err
	})
}

// transaction returns a transaction with its half messages, or a not-found error.
func (t *tx) transaction(producer, id, lock string) (*mq.Transaction, error) {
	var found []*mq.Transaction
	t.queue(`SELECT `+transactionColumns+`, t.messages FROM halfpast.producers p, LATERAL (
		SELECT * FROM halfpast.transactions t WHERE producer_id = p.id AND id = $2 OFFSET 0 `+lock+`) t WHERE p.name = $1`,
		producer, id).transactions(&found)
	if err := t.flush(); err != nil || len(found) > 0 {
		return mq.Deref(first(found)), err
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

// TransactionQuery picks a page of a producer's transactions, by the time of prepare and then by id.
type TransactionQuery struct {
	States      []string
	PreparedBy  time.Time
	NewestFirst bool
	AfterTime   time.Time // zero for the first page
	AfterID     string
	Limit       int
}

// List lists a producer's transactions, without their half messages, and says whether there are more.
func (r Transactions) List(ctx context.Context, producerID int64, q TransactionQuery) (found []*mq.Transaction, more bool, err error) {
	page := pageFill{limit: q.Limit}
	beyond, order := `>`, `prepared_at, id`
	if q.NewestFirst {
		beyond, order = `<`, `prepared_at DESC, id DESC`
		if q.AfterTime.IsZero() {
			q.AfterTime = q.PreparedBy.Add(time.Second)
		}
	}
	err = r.read(ctx, func(t *tx) error {
		t.queue(`
			SELECT `+transactionColumns+`, NULL::bytea FROM halfpast.producers p, unnest($2::text[]) s (state), LATERAL (
			    SELECT * FROM halfpast.transactions
			    WHERE producer_id = p.id AND state = s.state AND prepared_at <= $3 AND (prepared_at, id) `+beyond+` ($4, $5)
			    ORDER BY `+order+` LIMIT $6) t
			WHERE p.id = $1 ORDER BY `+order+` LIMIT $6`, producerID, q.States, q.PreparedBy, q.AfterTime, q.AfterID, q.Limit+1).
			each(func(row pgx.Row) error {
				if page.more {
					return nil
				}
				txn, err := scanTransaction(row)
				if err == nil && page.take(256*(len(txn.Drafts)+len(txn.Cancels))+1024*len(txn.Checks)) {
					found = append(found, txn)
				}
				return err
			})
		return nil
	})
	return found, page.more, err
}

type transactionKey struct{ producer, id string }

type decideJob struct {
	transactionKey
	state    api.TransactionState
	allow    func(*mq.Transaction) error
	txn      *mq.Transaction
	refusal  error
	admitted bool // AdmitTimers has run for it
}

// errUnadmitted turns back a commit that names timers while the outbox holds some.
var errUnadmitted = errors.New("the outbox holds timers")

// Decide commits or rolls back a transaction, if allow lets it, and returns it. The first decision wins: a repeat
// changes nothing, and the opposite is refused.
func (r Transactions) Decide(ctx context.Context, producer, id string, state api.TransactionState, allow func(*mq.Transaction) error) (*mq.Transaction, error) {
	job := &decideJob{transactionKey: transactionKey{producer, id}, state: state, allow: allow}
	err := cmp.Or(r.decisions.do(ctx, job, 0), job.refusal)
	if errors.Is(err, errUnadmitted) {
		if job.admitted, err = true, (Outbox{r.database}).DrainTimers(ctx); err == nil {
			err = cmp.Or(r.decisions.do(ctx, job, 0), job.refusal)
		}
	}
	if err != nil || job.txn != nil {
		return job.txn, err
	}
	if _, err := (Producers{r.database}).Get(ctx, producer); err != nil {
		return nil, err
	}
	return nil, mq.NoTransaction(producer, id)
}

// lockedTransaction is a transaction whose row this database transaction has locked.
type lockedTransaction struct {
	*mq.Transaction
	row pgtype.TID
}

// maxDecideBytes is the most half messages, past the first transaction, that one flush of decisions loads.
const maxDecideBytes = 8 << 20

func (r *database) flushDecisions(ctx context.Context, jobs []*decideJob) error {
	sorted := slices.SortedFunc(slices.Values(jobs), func(a, b *decideJob) int {
		return cmp.Or(cmp.Compare(a.producer, b.producer), cmp.Compare(a.id, b.id))
	})
	var producers, ids []string
	for _, job := range sorted {
		producers, ids = append(producers, job.producer), append(ids, job.id)
	}
	return r.write(ctx, func(t *tx) error {
		found, bytes := map[transactionKey]lockedTransaction{}, 0
		t.lockCatalogShared()
		// Locks each transaction, in order, so that it has one outcome.
		t.queue(`
			SELECT `+transactionColumns+`, t.messages, t.ctid FROM unnest($1::text[], $2::text[]) u (producer, id),
			LATERAL (SELECT * FROM halfpast.producers WHERE name = u.producer OFFSET 0) p,
			LATERAL (SELECT ctid, * FROM halfpast.transactions WHERE producer_id = p.id AND id = u.id OFFSET 0 FOR UPDATE) t`, producers, ids).
			each(func(row pgx.Row) (err error) {
				var locked lockedTransaction
				if locked.Transaction, err = scanTransaction(row, &locked.row); err != nil {
					return err
				}
				found[transactionKey{locked.Producer, locked.ID}] = locked
				if locked.Undecided() {
					bytes += locked.Bytes()
				}
				if bytes > maxDecideBytes && len(jobs) > 1 {
					return errRace // a decision's size shows only now; the batcher takes them one by one instead
				}
				return nil
			})
		var outboxTimer int64
		r.outbox.Load().last(t, false, &outboxTimer)
		if err := t.flush(); err != nil {
			return err
		}
		var decided []lockedTransaction
		for _, job := range jobs {
			locked := found[job.transactionKey]
			if job.txn, job.refusal = locked.Transaction, nil; job.txn == nil {
				continue
			}
			switch job.refusal = job.allow(job.txn); {
			case job.refusal != nil:
			case job.txn.Undecided() && outboxTimer > 0 && !job.admitted && job.txn.NamesTimers():
				job.refusal = errUnadmitted
			case job.txn.Undecided():
				job.txn.State, job.txn.DecidedBy, job.txn.DecidedAt = job.state, new(api.TransactionDecidedByAPI), new(r.Now())
				decided = append(decided, locked)
			case job.txn.State != job.state:
				job.refusal = job.txn.Decided()
			}
		}
		return r.storeDecisions(t, decided)
	})
}

// storeDecisions queues the decisions that have been set on locked transactions, and the writes of those that commit.
func (r *database) storeDecisions(t *tx, decided []lockedTransaction) error {
	var writes []*mq.Write
	for _, txn := range decided {
		if txn.State == api.TransactionStateCommitted {
			txn.Deferred, writes = true, append(writes, &txn.Write)
		}
	}
	if err := r.apply(t, writes); err != nil || len(decided) == 0 {
		return err
	}
	var (
		rows       []pgtype.TID
		states, by []string
		times      []time.Time
		results    []*string
	)
	for _, txn := range decided {
		timers := len(txn.Result.Timers) > 0
		for i := range txn.Result.Messages {
			m := &txn.Result.Messages[i]
			m.Queue, m.Offset = nil, nil // not known until the append returns, and a repeat must get the same reply
			timers = timers || m.Timer != nil
		}
		var result *string
		if timers {
			encoded, err := mq.Marshal(txn.Result)
			if err != nil {
				return err
			}
			result = new(string(encoded))
		}
		txn.NextCheckAt = nil
		rows, results = append(rows, txn.row), append(results, result)
		states, by, times = append(states, string(txn.State)), append(by, string(*txn.DecidedBy)), append(times, *txn.DecidedAt)
	}
	// By ctid and with no join, which leaves the planner no choice to get wrong.
	t.queue(`
		UPDATE halfpast.transactions t
		SET (state, decided_by, decided_at, result) = (
		        SELECT ($2::text[])[i], ($3::text[])[i], ($4::timestamptz[])[i], ($5::text[])[i]
		        FROM (SELECT array_position($1::tid[], t.ctid) AS i) own),
		    next_check_at = NULL, messages = NULL, topic_ids = NULL, hashes = NULL
		WHERE ctid = ANY($1)`, rows, states, by, times, results)
	return nil
}
