package repo

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
)

// Usage is what a namespace holds of the things that its quotas bound.
type Usage struct{ *database }

// enforced is the part of a namespace's quotas that its transactions need to know.
type enforced struct {
	maxTopics atomic.Int64
	held      heldChanges
}

// Enforce tells this node's transactions of the namespace's quotas.
func (r Usage) Enforce(quotas mq.Quotas) {
	r.enforced.maxTopics.Store(quotas.Topics)
	r.enforced.held.followed.Store(quotas.StoredBytes > 0)
}

// Topics counts the topics.
func (r Usage) Topics(ctx context.Context) (count int64, err error) {
	err = r.read(ctx, func(t *tx) error {
		t.queue(`SELECT count(*) FROM halfpast.topics`).scan(&count)
		return nil
	})
	return count, err
}

// CheckRoom refuses topics that would not all fit the quota, so that a request which needs several creates none.
func (r Topics) CheckRoom(ctx context.Context, names []string) error {
	if r.enforced.maxTopics.Load() == 0 {
		return nil
	}
	return r.read(ctx, func(t *tx) error { return t.checkTopicsFit(names) })
}

// reserveTopic refuses a topic that is missing and would not fit the quota. If it lets one in, no other request creates
// a topic until the commit.
func (t *tx) reserveTopic(name string) error {
	if t.space.enforced.maxTopics.Load() == 0 {
		return nil
	}
	if _, err := t.topic(name); !mq.IsNotFound(err) {
		return err
	}
	t.lock(quotaLockClass, topicsQuotaLock)
	return t.checkTopicsFit([]string{name})
}

func (t *tx) checkTopicsFit(names []string) error {
	var all, found int64
	t.queue(`SELECT count(*), count(*) FILTER (WHERE name = ANY($1)) FROM halfpast.topics`, names).scan(&all, &found)
	if err := t.flush(); err != nil {
		return err
	}
	missing := int64(len(names)) - found
	limit := t.space.enforced.maxTopics.Load()
	if limit > 0 && missing > 0 && all+missing > limit {
		return mq.OverTopics(limit)
	}
	return nil
}

// quotaColumns are of a row of the directory, for quotaFields.
const quotaColumns = `max_publish_rate, max_waiting, max_stored_bytes, max_topics, quotas_at`

func quotaFields(n *mq.Namespace) []any {
	return []any{&n.Quotas.PublishRate, &n.Quotas.Waiting, &n.Quotas.StoredBytes, &n.Quotas.Topics, &n.QuotasAt}
}

// setQuotas queues a change of quotas. A new rate forgives what was overdrawn at the old one.
func (t *tx) setQuotas(name string, q mq.Quotas) {
	t.queue(`
		UPDATE "halfpast".namespaces
		SET (`+quotaColumns+`) = ($2, $3, $4, $5, now()), spent_until = CASE WHEN max_publish_rate = $2 THEN spent_until ELSE 'epoch' END
		WHERE name = $1`, name, q.PublishRate, q.Waiting, q.StoredBytes, q.Topics)
}

// skipDurability lets the commit return before it is on disk or on a standby. It is for counts that are made again
// within seconds, which no answer vouches for.
func (t *tx) skipDurability() { t.queue(`SELECT set_config('synchronous_commit', 'off', true)`) }

const (
	// publishBurst is how much of publish_rate a namespace can save up.
	publishBurst = time.Second
	// drawsASecond is about how often all nodes together draw, as each draw takes this part of a second's messages extra.
	drawsASecond = 10
)

// DrawMessages takes at least need messages from the namespace's publish_rate, which all nodes share. If not even one
// is left, it takes none and says how long until one is. A draw may overdraw, so that a batch of any size can pass;
// later ones then wait until that has been made good.
func (r Namespaces) DrawMessages(ctx context.Context, name string, need int64) (drawn int64, wait time.Duration, err error) {
	const from = `greatest(spent_until, now() - $2::interval)`
	const nextAt = from + ` + interval '1 s' / greatest(max_publish_rate, 1)`
	const size = `($3::bigint + max_publish_rate / $4::int)`
	limited := false
	err = r.write(ctx, func(t *tx) error {
		t.skipDurability()
		t.queue(`
			UPDATE "halfpast".namespaces SET spent_until = `+from+` + interval '1 s' * (`+size+`::float8 / max_publish_rate)
			WHERE name = $1 AND max_publish_rate > 0 AND `+nextAt+` <= now() RETURNING `+size,
			name, publishBurst, need, drawsASecond).scan(&drawn)
		t.queue(`SELECT max_publish_rate > 0, `+nextAt+` - now() FROM "halfpast".namespaces WHERE name = $1`, name, publishBurst).
			scan(&limited, &wait)
		return nil
	})
	if err == nil && drawn == 0 && !limited { // the quota has just been lifted
		drawn = need
	}
	return drawn, wait, err
}

// rateMemory is how long a node's report of its rate counts.
const rateMemory = 2500 * time.Millisecond

// ReportPublishRate stores how many messages a second this node has just let into a namespace.
func (r Namespaces) ReportPublishRate(ctx context.Context, name, node string, rate float64) error {
	return r.write(ctx, func(t *tx) error {
		t.skipDurability()
		t.queue(`INSERT INTO "halfpast".publish_rates (namespace, node, rate) VALUES ($1, $2, $3)
			ON CONFLICT (namespace, node) DO UPDATE SET rate = $3, at = now()`, name, node, rate)
		t.queue(`DELETE FROM "halfpast".publish_rates WHERE ctid = ANY(ARRAY(
			SELECT ctid FROM "halfpast".publish_rates WHERE namespace = $1 AND at < now() - $2::interval FOR UPDATE SKIP LOCKED))`,
			name, rateMemory)
		return nil
	})
}

// PublishRate returns how many messages a second all nodes have just let into a namespace that has that quota.
func (r Namespaces) PublishRate(ctx context.Context, name string) (int64, error) {
	var rate float64
	err := r.read(ctx, func(t *tx) error {
		t.queue(`SELECT coalesce(sum(rate), 0) FROM "halfpast".publish_rates WHERE namespace = $1 AND at > now() - $2::interval`,
			name, rateMemory).scan(&rate)
		return nil
	})
	return int64(math.Round(rate)), err
}
