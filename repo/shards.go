package repo

import (
	"context"
	"errors"
	"slices"
	"time"
)

// What a namespace needs only when Citus has distributed it, besides the fence.

const (
	// preparedPatience is far longer than Citus takes between the two phases of a commit, when nothing fails.
	preparedPatience = 2 * time.Second
	preparedPoll     = 2 * time.Millisecond
)

var errInDoubt = errors.New("a transaction that called publish is prepared on the worker, and Citus has yet to finish it")

// awaitPreparedPublishes waits until the transactions that are now prepared with rows in the outbox have ended.
//
// Citus commits on the coordinator first, and tells the application that it has even if the worker is then lost. The
// rows show only when Citus recovers the transaction. To go on without them would let later messages overtake them,
// a cancel miss its timer, or the namespace close with nothing left to wake it.
func (t *tx) awaitPreparedPublishes() error {
	if t.place.shards == nil {
		return nil
	}
	deadline := time.Now().Add(preparedPatience)
	awaited, err := t.preparedPublishes()
	for err == nil && len(awaited) > 0 {
		if time.Now().After(deadline) {
			return unavailable(errInDoubt)
		}
		time.Sleep(preparedPoll)
		var still []string
		still, err = t.preparedPublishes()
		awaited = slices.DeleteFunc(awaited, func(id string) bool { return !slices.Contains(still, id) })
	}
	return err
}

// preparedPublishes knows a prepared transaction by its locks, which belong to no process. It reads pg_locks, which is
// costly, only if there is one.
func (t *tx) preparedPublishes() (ids []string, err error) {
	t.queue(`
		SELECT array_agg(virtualtransaction) FROM pg_catalog.pg_locks
		WHERE EXISTS (SELECT FROM pg_catalog.pg_prepared_xact()) AND pid IS NULL AND relation = 'halfpast.outbox'::regclass
		  AND database = (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database())`).scan(&ids)
	err = t.flush()
	return ids, err
}

// restoreToastOptions gives the out-of-line part of each hot table the table's own options for vacuum, as the
// migrations did. Citus drops them whenever it makes a shard, and vacuum would then stall writers to truncate it.
func (r *database) restoreToastOptions(ctx context.Context) error {
	place := r.place.Load()
	if place == nil || place.shards == nil || place.tuned.Load() {
		return nil
	}
	err := r.write(ctx, func(t *tx) error {
		var changes []string
		t.queue(`SELECT set_config('citus.show_shards_for_app_name_prefixes', '*', true)`)
		t.queue(`
			SELECT array_agg(format('ALTER TABLE %s SET (toast.%s)', c.oid::regclass, array_to_string(o.options, ', toast.')))
			FROM unnest($1::text[]) name, LATERAL (SELECT * FROM pg_catalog.pg_class WHERE oid = name::regclass OFFSET 0) c,
			     LATERAL (SELECT array_agg(o) AS options FROM unnest(c.reloptions) o WHERE o LIKE '%vacuum%') o
			WHERE o.options IS NOT NULL AND (SELECT reloptions IS NULL FROM pg_catalog.pg_class WHERE oid = c.reltoastrelid)`,
			place.shardNames()).scan(&changes)
		if err := t.flush(); err != nil {
			return err
		}
		for _, change := range changes {
			t.batch.Queue(change)
		}
		return nil
	})
	place.tuned.Store(err == nil)
	return err
}

func (p *placement) shardNames() (names []string) {
	for table := range p.shards {
		names = append(names, p.sql(`halfpast.`+table))
	}
	slices.Sort(names) // so that two nodes lock them in the same order
	return names
}
