package repo

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/halfpast/halfpast/internal/mq"
)

type transactionKey struct{ producer, id string }

func (k transactionKey) compare(other transactionKey) int {
	return cmp.Or(cmp.Compare(k.producer, other.producer), cmp.Compare(k.id, other.id))
}

// decideJob is a commit or a rollback on its way through a flush.
type decideJob struct {
	transactionKey
	state   mq.TransactionState
	allow   func(*mq.Transaction) error
	drained bool // the outbox has been drained of the timers that it could name

	orderKey string          // set by the first flush, which leaves a transaction that has one to decideInChain
	txn      *mq.Transaction // nil if there is none
	refusal  error           // fails this job, and not its flush
}

// errUndrained turns back a commit that names timers while the outbox holds some of the same topics.
var errUndrained = errors.New("the outbox holds timers")

// Decide commits or rolls back a transaction, if allow lets it, and returns it. The first decision wins: a repeat
// changes nothing, and the opposite is refused.
func (r Transactions) Decide(ctx context.Context, producer, id string, state mq.TransactionState, allow func(*mq.Transaction) error) (*mq.Transaction, error) {
	job := &decideJob{transactionKey: transactionKey{producer, id}, state: state, allow: allow}
	err := r.decide(ctx, job)
	if errors.Is(err, errUndrained) {
		if err := Outbox(r).DrainTimers(ctx, job.txn.NamedTimerTopics()...); err != nil {
			return nil, err
		}
		job.drained = true
		err = r.decide(ctx, job)
	}
	if err == nil && job.orderKey != "" {
		err = r.decideInChain(ctx, job)
	}
	if err != nil || job.txn != nil {
		return job.txn, err
	}
	if _, err := Producers(r).Get(ctx, producer); err != nil {
		return nil, err
	}
	return nil, mq.NoTransaction(producer, id)
}

func (r *database) decide(ctx context.Context, job *decideJob) error {
	if err := r.decisions.do(ctx, job, 0); err != nil {
		return err
	}
	return job.refusal
}

// lockedTransaction is a transaction whose row this database transaction has locked.
type lockedTransaction struct {
	*mq.Transaction
	row pgtype.TID
}

func (r *database) flushDecisions(ctx context.Context, jobs []*decideJob) error {
	return r.write(ctx, func(t *tx) error {
		keys := mapSlice(jobs, func(job *decideJob) transactionKey { return job.transactionKey })
		found, err := t.lockTransactions(lockUnlinked, keys, maxDecideBytes)
		if err != nil {
			return err
		}
		for _, job := range jobs {
			job.txn = found[job.transactionKey].Transaction
		}
		t.findOrderKeys(jobs)
		undrained, err := r.undrained(t, jobs)
		if err != nil {
			return err
		}
		var decided []lockedTransaction
		for _, job := range jobs {
			job.refusal = job.check(undrained[job])
			if job.refusal == nil && job.txn != nil && job.txn.Undecided() {
				job.txn.Decide(job.state, mq.ByAPI, r.Now())
				decided = append(decided, found[job.transactionKey])
			}
		}
		return r.storeDecisions(t, decided)
	})
}

// check returns why the job's decision cannot be made, if it cannot.
func (j *decideJob) check(undrained bool) error {
	if j.txn == nil {
		return nil
	}
	if err := j.allow(j.txn); err != nil {
		return err
	}
	switch {
	case !j.txn.Undecided() && j.txn.State != j.state:
		return j.txn.Decided()
	case j.state == mq.Committed && j.txn.Unreadable != nil:
		return j.txn.Unreadable
	case undrained && j.txn.Undecided():
		return errUndrained
	}
	return nil
}

const (
	// maxDecideBytes is the most half messages that one flush of several decisions loads.
	maxDecideBytes = 8 << 20
	// unlimitedBytes is for a caller that knows the sizes, and has bounded them itself.
	unlimitedBytes = math.MaxInt
)

// The queries for lockTransactions. A transaction that has an order key may be locked only under its chain's lock.
var (
	lockUnlinked = lockTransactionsWhere(`order_key IS NULL`)
	lockLinked   = lockTransactionsWhere(`order_key IS NOT NULL`)
	lockWaiting  = lockTransactionsWhere(`state = 'waiting'`)
)

func lockTransactionsWhere(condition string) string {
	return `
		SELECT ` + transactionColumns + `, t.messages, t.ctid FROM unnest($1::text[], $2::text[]) u (producer, id),
		LATERAL (SELECT * FROM halfpast.producers WHERE name = u.producer OFFSET 0) p,
		LATERAL (SELECT ctid, * FROM halfpast.transactions WHERE producer_id = p.id AND id = u.id AND ` + condition + ` OFFSET 0 FOR UPDATE) t`
}

// lockTransactions locks each transaction, so that it has one outcome, and returns those that the query finds.
func (t *tx) lockTransactions(query string, keys []transactionKey, maxBytes int) (map[transactionKey]lockedTransaction, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	slices.SortFunc(keys, transactionKey.compare)
	found := map[transactionKey]lockedTransaction{}
	bytes := 0
	t.queue(query,
		mapSlice(keys, func(k transactionKey) string { return k.producer }),
		mapSlice(keys, func(k transactionKey) string { return k.id }),
	).each(func(row pgx.Row) error {
		var place pgtype.TID
		txn, err := scanTransaction(row, &place)
		if err != nil {
			return err
		}
		found[transactionKey{txn.Producer, txn.ID}] = lockedTransaction{txn, place}
		if txn.Undecided() || txn.Waiting() {
			bytes += txn.Bytes()
		}
		if bytes > maxBytes && len(keys) > 1 {
			return errRace // a decision's size shows only now; the batcher takes them one by one instead
		}
		return nil
	})
	return found, t.flush()
}

// undrained finds the commits that name timers in a topic for which the outbox holds some. Others cost no query.
func (r *database) undrained(t *tx, jobs []*decideJob) (map[*decideJob]bool, error) {
	probes := map[*decideJob]*outboxProbe{}
	for _, job := range jobs {
		if job.txn == nil || job.drained || job.state != mq.Committed || !job.txn.Undecided() {
			continue
		}
		if topics := job.txn.NamedTimerTopics(); len(topics) > 0 {
			probes[job] = &outboxProbe{topics: topics, timersOnly: true}
		}
	}
	if len(probes) == 0 {
		return nil, nil
	}
	err := r.probeOutbox(t, slices.Collect(maps.Values(probes)))
	undrained := map[*decideJob]bool{}
	for job, probe := range probes {
		undrained[job] = len(probe.waiting) > 0
	}
	return undrained, err
}

// storeDecisions queues the decisions that have been set on locked transactions, and the writes of those that commit.
func (r *database) storeDecisions(t *tx, decided []lockedTransaction) error {
	if len(decided) == 0 {
		return nil
	}
	var writes []*mq.Write
	for _, txn := range decided {
		t.noteHeld(-halfBytes(txn.Transaction))
		if txn.State == mq.Committed {
			txn.Deferred = true
			txn.WaitingFor = ""
			writes = append(writes, &txn.Write)
		}
	}
	if err := r.apply(t, writes); err != nil {
		return err
	}
	results := make([]*string, len(decided))
	decidedAt := make([]time.Time, len(decided))
	for i, txn := range decided {
		decidedAt[i] = *txn.DecidedAt
		if txn.Waited { // the time for which it is remembered starts now; waiting_since keeps that of its commit
			decidedAt[i] = r.Now()
		}
		result, err := storedResult(&txn.Result)
		if err != nil {
			return err
		}
		results[i] = result
	}
	// By ctid and with no join, which leaves the planner no choice to get wrong.
	t.queue(`
		UPDATE halfpast.transactions t
		SET (state, decided_by, decided_at, result) = (
		        SELECT ($2::text[])[i], ($3::text[])[i], ($4::timestamptz[])[i], ($5::text[])[i]
		        FROM (SELECT array_position($1::tid[], t.ctid) AS i) own),
		    next_check_at = NULL, waiting_for = NULL, messages = NULL, topic_ids = NULL, hashes = NULL
		WHERE ctid = ANY($1)`,
		mapSlice(decided, func(txn lockedTransaction) pgtype.TID { return txn.row }),
		mapSlice(decided, func(txn lockedTransaction) string { return string(txn.State) }),
		mapSlice(decided, func(txn lockedTransaction) string { return string(txn.DecidedBy) }),
		decidedAt, results)
	return nil
}

// storedResult takes the places out of a commit's result, and returns it as it is stored, or nil if it need not be.
// The places are not known until the append returns, and a repeat must get the same reply.
func storedResult(result *mq.Result) (*string, error) {
	for i := range result.Messages {
		result.Messages[i].Queue = nil
		result.Messages[i].Offset = nil
	}
	if !result.TouchedTimers() {
		return nil, nil
	}
	encoded, err := mq.Marshal(result)
	return new(string(encoded)), err
}
