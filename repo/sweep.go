package repo

import (
	"context"

	"github.com/halfpast/halfpast/internal/mq"
)

// One step deletes at most this many rows of a table.
const (
	sweepRows      = 5000
	sweepLargeRows = 200 // where a row holds whole messages
)

// Sweep deletes idempotency keys, decisions and audit events that have been kept long enough, and reports whether there are more.
func (r Upkeep) Sweep(ctx context.Context) (more bool, err error) {
	if err := r.restoreToastOptions(ctx); err != nil {
		return false, err
	}
	var keys, decisions, events int64
	err = r.write(ctx, func(t *tx) error {
		t.queue(`DELETE FROM halfpast.idempotency_keys WHERE ctid = ANY(ARRAY(
			SELECT ctid FROM halfpast.idempotency_keys WHERE used_at < now() - $1::interval
			ORDER BY used_at LIMIT $2 FOR UPDATE SKIP LOCKED))`, mq.IdempotencyMemory, sweepRows).count(&keys)
		t.queue(`DELETE FROM halfpast.transactions WHERE ctid = ANY(ARRAY(
			SELECT t.ctid FROM halfpast.producers p, unnest('{committed,rolled_back}'::text[]) s (state), LATERAL (
			    SELECT ctid FROM halfpast.transactions
			    WHERE producer_id = p.id AND state = s.state AND prepared_at < now() - $1::interval AND decided_at < now() - $1::interval
			    ORDER BY prepared_at LIMIT $2 FOR UPDATE SKIP LOCKED) t
			LIMIT $2))`, mq.DecisionMemory, sweepRows).count(&decisions)
		t.queue(`DELETE FROM halfpast.audit_events WHERE ctid = ANY(ARRAY(
			SELECT ctid FROM halfpast.audit_events WHERE at < now() - $1::interval
			ORDER BY at LIMIT $2 FOR UPDATE SKIP LOCKED))`, mq.AuditMemory, sweepRows).count(&events)
		t.dropHalfRuns()
		return nil
	})
	return keys == sweepRows || decisions == sweepRows || events == sweepRows, err
}

// garbageTables lists, for each kind of deleted thing, the tables that may still hold its rows.
var garbageTables = map[string][]struct {
	name string
	step int64
}{
	"topic": {
		{"timers", sweepRows}, {"log", sweepLargeRows}, {"lookup_slots", sweepRows}, {"lookup_runs", sweepRows},
		{"job_errors", sweepRows}, {"log_stretches", sweepRows},
	},
	"group": {
		{"retries", sweepRows}, {"dead_letters", sweepRows}, {"group_states", sweepRows}, {"group_journals", sweepLargeRows},
		{"hold_up_errors", sweepRows},
	},
	"producer": {{"transactions", sweepRows}, {"half_runs", sweepRows}},
}

// Free deletes a bounded number of the rows of a deleted topic, group or producer, and reports whether there are more.
func (r Upkeep) Free(ctx context.Context, id int64) (more bool, err error) {
	err = r.write(ctx, func(t *tx) error {
		var kind string
		t.lock(upkeepLockClass, upkeepLock(id))
		t.queue(`SELECT noun FROM halfpast.garbage WHERE id = $1`, id).scan(&kind)
		if err := t.flush(); err != nil {
			return err
		}
		for _, table := range garbageTables[kind] {
			var n int64
			t.deleteHeld(&n, table.name, `ctid = ANY(ARRAY(
				SELECT ctid FROM halfpast.`+table.name+` WHERE `+kind+`_id = $1 LIMIT $2))`, id, table.step)
			err := t.flush()
			more = n == table.step
			if err != nil || more {
				return err
			}
		}
		t.queue(`DELETE FROM halfpast.garbage WHERE id = $1`, id)
		return nil
	})
	return more, err
}
