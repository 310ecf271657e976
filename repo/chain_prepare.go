package repo

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// insertLinkedTransactions is insertTransactions for those that have order keys. Each that is new joins its chain.
const insertLinkedTransactions = `
	WITH created AS (` + insertTransactions + `
	    RETURNING producer_id, id, order_key, place, next_check_at, octet_length(messages) + octet_length(plan) AS bytes
	), linked AS (
	    INSERT INTO halfpast.chain_links (producer_id, order_key, place, id, bytes, first_check_at)
	    SELECT producer_id, order_key, place, id, bytes, next_check_at FROM created)
	SELECT ` + preparedColumns + ` FROM created`

// flushLinkedPrepares stores prepares that have order keys. They go apart, so that no other waits for a key's lock.
func (r *database) flushLinkedPrepares(ctx context.Context, jobs []*prepareJob) error {
	return r.write(ctx, func(t *tx) error {
		keys := mapSlice(jobs, func(job *prepareJob) chainKey { return chainOf(job.Transaction) })
		t.lockProducersShared(jobs)
		t.lockChains(keys...)
		next, err := t.nextPlaces(keys)
		if err != nil {
			return err
		}
		for i, job := range jobs {
			job.TakePlace(next[keys[i]])
			next[keys[i]] = time.UnixMicro(job.Place + 1)
			if err := job.encodePlan(); err != nil {
				return err
			}
		}
		r.insertPrepares(t, insertLinkedTransactions, jobs)
		return nil
	})
}

// nextPlaces returns, for each locked chain, a time after the place of every transaction that it has or has had. It is
// the database's own clock, read under the lock, so it does not matter which nodes took the prepares.
func (t *tx) nextPlaces(keys []chainKey) (map[chainKey]time.Time, error) {
	next := make(map[chainKey]time.Time, len(keys))
	producers, orderKeys := splitChainKeys(keys)
	t.queue(`
		SELECT u.producer, u.order_key, clock_timestamp(), coalesce((
		    SELECT place FROM halfpast.chain_links
		    WHERE producer_id = (SELECT id FROM halfpast.producers WHERE name = u.producer) AND order_key = u.order_key
		    ORDER BY place DESC LIMIT 1), 0)
		FROM unnest($1::text[], $2::text[]) u (producer, order_key)`, producers, orderKeys).each(func(row pgx.Row) error {
		var key chainKey
		var now time.Time
		var last int64
		err := row.Scan(&key.producer, &key.orderKey, &now, &last)
		next[key] = time.UnixMicro(max(now.UnixMicro(), last+1))
		return err
	})
	return next, t.flush()
}
