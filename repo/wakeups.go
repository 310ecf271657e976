package repo

import (
	"context"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
)

// Wakeups say when each namespace next needs some node to have it open, so that one poll watches them all.
//
// A node that has a namespace open holds a lease on it: a wakeup a few seconds ahead, which it keeps renewing. If the
// node dies, that falls due. When it closes the namespace, it leaves a wakeup for the next work that is stored there.
// halfpast.publish leaves one that is due at once. A node that takes a lease deletes the others, as it will either do
// their work or leave a wakeup for it.
type Wakeups struct{ *database }

// maxWakeups bounds the namespaces of one poll. The next finds the rest.
const maxWakeups = 1000

// Poll is what a node learns from one look at the directory.
type Poll struct {
	Due     []string     // the namespaces that need a node, earliest first
	Others  bool         // there is some namespace besides the default one
	Default mq.Namespace // only its quotas; it has no lease to bring them
}

// Due finds the namespaces that need a node within a time, leaving aside this node's own leases while they last. One
// with many wakeups, as from a flood of halfpast.publish, counts once, and so hides no other.
func (r Wakeups) Due(ctx context.Context, node string, within time.Duration) (poll Poll, err error) {
	defer r.polls.take()()
	err = r.read(ctx, func(t *tx) error {
		t.queue(`
			SELECT ARRAY(SELECT namespace FROM (
			                 SELECT namespace, at FROM "halfpast".wakeups
			                 WHERE at < now() + $2::interval AND NOT (leased AND owner = $1 AND at > now()) ORDER BY at OFFSET 0) w
			             GROUP BY namespace ORDER BY min(at) LIMIT $3),
			       EXISTS (SELECT FROM "halfpast".namespaces WHERE name <> $4), `+quotaColumns+`
			FROM "halfpast".namespaces WHERE name = $4`, node, within, maxWakeups, mq.DefaultNamespace).
			scan(append([]any{&poll.Due, &poll.Others}, quotaFields(&poll.Default)...)...)
		return nil
	})
	return poll, err
}

// Leases is what a node learns when it takes or renews some.
type Leases struct {
	Entries []Entry  // of the namespaces that still exist
	Woken   []string // the namespaces whose wakeups it has deleted, and so must act on
}

// Lease takes or renews this node's leases on namespaces. It deletes their other wakeups, but for leases that have more
// than margin left.
func (r Wakeups) Lease(ctx context.Context, node string, names []string, lease, margin time.Duration) (leases Leases, err error) {
	err = r.write(ctx, func(t *tx) error {
		t.queue(`
			WITH deleted AS (
			    DELETE FROM "halfpast".wakeups WHERE ctid = ANY(ARRAY(
			        SELECT ctid FROM "halfpast".wakeups WHERE namespace = ANY($2) AND owner <> $1 AND (NOT leased OR at < now() + $3::interval)
			        FOR UPDATE SKIP LOCKED))
			    RETURNING namespace)
			SELECT ARRAY(SELECT DISTINCT namespace FROM deleted)`, node, names, margin).scan(&leases.Woken)
		t.queue(`
			INSERT INTO "halfpast".wakeups (namespace, owner, leased, at)
			SELECT name, $1, true, now() + $3::interval FROM "halfpast".namespaces WHERE name = ANY($2) ORDER BY name
			ON CONFLICT (namespace, owner) DO UPDATE SET leased = true, at = excluded.at`, node, names, lease)
		// Those of a namespace that has been deleted.
		t.queue(`DELETE FROM "halfpast".wakeups w WHERE namespace = ANY($2) AND owner = $1
			AND NOT EXISTS (SELECT FROM "halfpast".namespaces WHERE name = w.namespace OFFSET 0)`, node, names)
		leases.Entries, err = t.entries(`name = ANY($1)`, names)
		return err
	})
	return leases, err
}

// Release turns this node's lease on a namespace into a wakeup.
func (r Wakeups) Release(ctx context.Context, node, name string, at time.Time) error {
	return r.write(ctx, func(t *tx) error {
		t.queue(`
			WITH n AS (UPDATE "halfpast".namespaces SET closed_at = now() WHERE name = $2 RETURNING name)
			INSERT INTO "halfpast".wakeups (namespace, owner, at) SELECT name, $1, $3 FROM n
			ON CONFLICT (namespace, owner) DO UPDATE SET leased = false, at = excluded.at`, node, name, at)
		return nil
	})
}

// Upkeep need not be punctual, so a namespace is woken for it no sooner than upkeepDelay after it was closed. It is
// woken after maxSleep whatever it holds.
const (
	upkeepDelay = time.Minute
	maxSleep    = 24 * time.Hour
)

// NextWork returns when a namespace that no node has open would next have background work to do. Messages that are
// past retention already are left aside: the caller's retention has seen them, and a group holds them back.
func (r Upkeep) NextWork(ctx context.Context) (at time.Time, err error) {
	err = r.read(ctx, func(t *tx) error {
		if err := t.awaitPreparedPublishes(); err != nil {
			return err
		}
		t.queue(`
			SELECT greatest(now(), least(
			    (SELECT due_at FROM halfpast.timers WHERE bytes > 0 ORDER BY due_at LIMIT 1),
			    (SELECT min(next_at) FROM halfpast.schedules),
			    (SELECT min(t.next_check_at) FROM halfpast.producers p, LATERAL (
			        SELECT next_check_at FROM halfpast.transactions WHERE producer_id = p.id AND next_check_at IS NOT NULL
			        ORDER BY next_check_at LIMIT 1) t WHERE `+takesChecks+`),
			    (SELECT now() FROM halfpast.outbox ORDER BY seq LIMIT 1),
			    (SELECT now() FROM halfpast.garbage LIMIT 1),
			    (SELECT now() FROM halfpast.waiting_chains WHERE releasing LIMIT 1),
			    greatest(now() + $1::interval, least(
			        now() + $2::interval,
			        (SELECT min(at) + $5::interval FROM halfpast.audit_events),
			        (SELECT min(used_at) + $3::interval FROM halfpast.idempotency_keys),
			        (SELECT min(t.decided_at) + $4::interval
			         FROM halfpast.producers p, unnest('{committed,rolled_back}'::text[]) s (state), LATERAL (
			             SELECT decided_at FROM halfpast.transactions WHERE producer_id = p.id AND state = s.state AND prepared_at > 'epoch'
			             ORDER BY prepared_at LIMIT 1) t),
			        (SELECT to_timestamp(min(s.seen_until_ms + g.consumer_expiry_ms) / 1000.0) FROM halfpast.groups g, LATERAL (
			             SELECT seen_until_ms FROM halfpast.group_states WHERE group_id = g.id AND seen_until_ms IS NOT NULL
			             ORDER BY seen_until_ms LIMIT 1) s WHERE g.consumer_expiry_ms IS NOT NULL),
			        (SELECT min(expires_at) FROM halfpast.topics t, LATERAL (
			             SELECT `+oldestStoredAt+` + `+keepFor+` AS expires_at FROM halfpast.bounds b WHERE topic_id = t.id OFFSET 0) q
			         WHERE expires_at > now() - interval '5 s')))))`,
			upkeepDelay, maxSleep, mq.IdempotencyMemory, mq.DecisionMemory, mq.AuditMemory).scan(&at)
		return nil
	})
	if err != nil {
		return at, err
	}
	return r.nextPush(ctx, at)
}
