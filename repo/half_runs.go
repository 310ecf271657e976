package repo

import (
	"context"
	"strconv"
	"time"
)

// Half messages are found by a scan of the undecided transactions, which are usually few. An index would slow every
// prepare, so only a producer that has many gets one, and it trails them in runs. A run lists the topics and hashes of
// the transactions that were prepared in a stretch of time, and a scan passes over the stretches that lack what it seeks.
const (
	halfRunTransactions = 512
	halfRunHashes       = 16_384 // past the first transaction
	halfRunsInStep      = 32
	// prepareSlack is how long before its insert a transaction's prepared_at can be.
	prepareSlack = time.Second
)

// halfRunsEnd is the first instant that no run of the producer p covers.
const halfRunsEnd = `coalesce((
	SELECT last_at + interval '1 us' FROM halfpast.half_runs WHERE producer_id = p.id ORDER BY last_at DESC LIMIT 1), 'epoch')`

// undecidedBetween is a FROM list whose t is the undecided transactions of the producer p that were prepared between
// two times: of each state, the earliest up to a limit. A commit that waits counts as undecided, as it has had no effect.
func undecidedBetween(from, to, limit string) string {
	return `unnest('{prepared,unresolved,waiting}'::text[]) s (state), LATERAL (
		SELECT * FROM halfpast.transactions
		WHERE producer_id = p.id AND state = s.state AND prepared_at BETWEEN ` + from + ` AND ` + to + `
		ORDER BY prepared_at LIMIT ` + limit + ` OFFSET 0) t`
}

// undecidedWhere is a FROM list and a WHERE clause, whose t is every undecided transaction that meets a condition on
// its topic_ids and hashes, with p as its producer.
func undecidedWhere(condition string) string {
	return `halfpast.producers p, LATERAL (
		SELECT first_at, last_at FROM halfpast.half_runs WHERE producer_id = p.id AND ` + condition + `
		UNION ALL SELECT ` + halfRunsEnd + `, 'infinity' OFFSET 0) r, ` + undecidedBetween(`r.first_at`, `r.last_at`, `ALL`) + `
		WHERE ` + condition
}

var halfRunLimit = strconv.Itoa(halfRunTransactions)

// needsHalfRun is true of a producer p that has a run's worth of undecided transactions which no run covers, and which
// are old enough for one.
var needsHalfRun = halfRunLimit + ` <= (SELECT count(*) FROM ` +
	undecidedBetween(halfRunsEnd, `now() - interval '`+prepareSlack.String()+`'`, halfRunLimit) + `)`

// addHalfRun writes the next run of a producer ($1), over transactions that were prepared no later than $2.
var addHalfRun = `
	INSERT INTO halfpast.half_runs (producer_id, first_at, last_at, topic_ids, hashes)
	SELECT p.id, r.first_at, r.last_at,
	       ARRAY(SELECT DISTINCT unnest(t.topic_ids) FROM ` + undecidedBetween(`r.first_at`, `r.last_at`, `ALL`) + `),
	       ARRAY(SELECT unnest(t.hashes) FROM ` + undecidedBetween(`r.first_at`, `r.last_at`, `ALL`) + `)
	FROM halfpast.producers p, LATERAL (
	    SELECT min(prepared_at) AS first_at, max(prepared_at) AS last_at FROM (
	        SELECT prepared_at, sum(cardinality(hashes)) OVER (ORDER BY prepared_at ROWS UNBOUNDED PRECEDING) - cardinality(hashes) AS before
	        FROM ` + undecidedBetween(halfRunsEnd, `$2`, halfRunLimit) + `
	        ORDER BY prepared_at LIMIT ` + halfRunLimit + `) t
	    WHERE before < $3) r
	WHERE p.id = $1 AND r.first_at IS NOT NULL AND ` + needsHalfRun

// IndexHalf writes some runs for a producer, and reports whether it may need more.
func (r Upkeep) IndexHalf(ctx context.Context, producerID int64) (more bool, err error) {
	// A run must miss no transaction, so this waits for the prepares in progress. Any later one is after sealed.
	var sealed time.Time
	err = r.write(ctx, func(t *tx) error {
		producers, err := t.producers(`id = $1`, producerID)
		if err != nil || len(producers) == 0 {
			return err
		}
		t.lock(producerLockClass, nameLock(producers[0].Name))
		t.queue(`SELECT clock_timestamp() - $1::interval`, prepareSlack+time.Microsecond).scan(&sealed)
		return nil
	})
	if err != nil || sealed.IsZero() {
		return false, err
	}
	var added int64
	err = r.write(ctx, func(t *tx) error {
		t.lock(upkeepLockClass, upkeepLock(producerID))
		for range halfRunsInStep {
			t.queue(addHalfRun, producerID, sealed, halfRunHashes).count(&added)
		}
		return nil
	})
	return added > 0, err
}

// dropHalfRuns deletes the runs whose transactions have all been decided.
func (t *tx) dropHalfRuns() {
	t.queue(`DELETE FROM halfpast.half_runs WHERE ctid = ANY(ARRAY(
		SELECT r.ctid FROM halfpast.half_runs r, LATERAL (SELECT r.producer_id AS id) p
		WHERE NOT EXISTS (SELECT FROM ` + undecidedBetween(`r.first_at`, `r.last_at`, `1`) + ` OFFSET 0)
		FOR UPDATE OF r SKIP LOCKED))`)
}
