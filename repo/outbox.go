package repo

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/mq"
)

// Outbox is what halfpast.publish has accepted and no node has yet moved to its topic. Order is promised only within a
// topic, so each topic's rows are a line of their own.
type Outbox struct{ *database }

// SetRules gives halfpast.publish the rules that this node's API enforces.
func (r Outbox) SetRules(ctx context.Context, l mq.Limits, autoCreate bool) error {
	rules := map[string]any{
		"auto_create": autoCreate, "body_bytes": l.BodyBytes, "keys": l.Keys, "properties": l.Properties,
		"property_bytes": l.PropertyBytes, "label_bytes": l.LabelBytes, "json_depth": l.JSONDepth, "delay_ms": l.Delay.Milliseconds(),
	}
	return r.write(ctx, func(t *tx) error {
		t.queue(`UPDATE halfpast.settings SET publish_rules = $1 WHERE publish_rules <> $1`, rules)
		return nil
	})
}

// Topics returns the names of the topics that have rows in the outbox. A sweep also looks below the floor.
// Only one goroutine may call it.
func (r Outbox) Topics(ctx context.Context, sweep bool) (topics []string, err error) {
	defer r.polls.take()()
	var look outboxLook
	err = r.read(ctx, func(t *tx) error {
		t.queue(`
			SELECT array_agg(topic), min(seq), `+floorHolds+`, pg_postmaster_start_time(),
			       pg_snapshot_xmin(pg_current_snapshot())::text::bigint
			FROM (SELECT topic, seq FROM halfpast.outbox
			      WHERE seq > least(`+currentFloor+`, CASE WHEN $3 THEN -9223372036854775807 END) ORDER BY seq LIMIT $4) o`,
			r.outboxFloor.arguments(sweep, sampleRows)...).scan(&topics, &look.first, &look.floorHolds, &look.era, &look.oldestXID)
		if err := t.flush(); err != nil || len(topics) < sampleRows {
			return err
		}
		// One topic may be hiding the others behind its backlog, so hop from each topic's newest row to the next's.
		t.queue(`
			WITH RECURSIVE hop AS (
			    (SELECT topic FROM halfpast.outbox ORDER BY topic DESC, seq DESC LIMIT 1)
			    UNION ALL
			    SELECT o.topic FROM hop, LATERAL (
			        SELECT topic FROM halfpast.outbox WHERE topic < hop.topic ORDER BY topic DESC, seq DESC LIMIT 1) o)
			SELECT array_agg(topic) FROM hop`).scan(&topics)
		return nil
	})
	if err != nil {
		return nil, err
	}
	r.outboxFloor.update(look)
	return distinct(topics), nil
}

// OutboxStatus is how far the nodes are behind halfpast.publish.
type OutboxStatus struct {
	Rows   int64      // counted up to mq.CountLimit
	Oldest *time.Time // when the oldest of them was published
}

// Status measures the outbox. It looks below the floor too, so that it shows a row which nothing else would.
func (r Outbox) Status(ctx context.Context) (s OutboxStatus, err error) {
	err = r.read(ctx, func(t *tx) error {
		t.queue(`SELECT count(*), min(published_at) FILTER (WHERE isfinite(published_at))
			FROM (SELECT published_at FROM halfpast.outbox ORDER BY seq LIMIT $1) o`, mq.CountLimit).scan(&s.Rows, &s.Oldest)
		return nil
	})
	return s, err
}

// Drain moves all that SQL has so far committed to a topic out of the outbox, for a call that must not overlook any of it.
func (r Outbox) Drain(ctx context.Context, topic string) error {
	return r.drain(ctx, &outboxProbe{topics: []string{topic}})
}

// DrainTimers is Drain up to each topic's last timer. It comes before whatever names a timer, or a cancel could miss
// one that then fires.
func (r Outbox) DrainTimers(ctx context.Context, topics ...string) error {
	if len(topics) == 0 {
		return nil
	}
	return r.drain(ctx, &outboxProbe{topics: topics, timersOnly: true})
}

func (r Outbox) drain(ctx context.Context, probe *outboxProbe) error {
	deadline := time.Now().Add(callTimeout)
	for time.Now().Before(deadline) {
		if err := r.outboxProbes.do(ctx, probe, 0); err != nil || len(probe.waiting) == 0 {
			return err
		}
		for _, topic := range probe.waiting {
			_, err := r.Move(Unaudited(ctx), topic)
			switch {
			case mq.Transient(err):
				return unavailable(err) // whatever became of the move, nothing of the caller's was written
			case err != nil && !IsSetAside(err):
				return err
			}
		}
	}
	return unavailable(context.DeadlineExceeded)
}

// outboxProbe asks which of some topics have rows in the outbox.
type outboxProbe struct {
	topics     []string
	timersOnly bool

	// through is the newest row that it first saw, of any of the topics. It ignores later ones from then on, so that
	// a drain ends however fast they come.
	through *int64
	waiting []string
}

// flushOutboxProbes answers many probes with one query, as every publish that names a timer makes one.
func (r *database) flushOutboxProbes(ctx context.Context, probes []*outboxProbe) error {
	return r.read(ctx, func(t *tx) error { return r.probeOutbox(t, probes) })
}

func (r *database) probeOutbox(t *tx, probes []*outboxProbe) error {
	if err := t.awaitPreparedPublishes(); err != nil {
		return err
	}
	var owners []*outboxProbe
	var topics []string
	for _, p := range probes {
		p.waiting = nil
		for _, topic := range p.topics {
			owners = append(owners, p)
			topics = append(topics, topic)
		}
	}
	t.queue(`
		SELECT n, o.seq FROM unnest($3::text[], $4::boolean[], $5::bigint[]) WITH ORDINALITY u (topic, timers_only, through, n),
		LATERAL (
		    SELECT seq FROM halfpast.outbox
		    WHERE (topic, seq) > (u.topic, `+currentFloor+`) AND (topic, seq) <= (u.topic, coalesce(through, 9223372036854775807))
		      AND (NOT timers_only OR fields ? 'deliver_at')
		    ORDER BY topic DESC, seq DESC LIMIT 1) o`,
		r.outboxFloor.arguments(topics,
			mapSlice(owners, func(p *outboxProbe) bool { return p.timersOnly }),
			mapSlice(owners, func(p *outboxProbe) *int64 { return p.through }))...,
	).each(func(row pgx.Row) error {
		var n, seq int64
		if err := row.Scan(&n, &seq); err != nil {
			return err
		}
		p := owners[n-1]
		p.waiting = append(p.waiting, topics[n-1])
		if p.through == nil || seq > *p.through {
			p.through = &seq
		}
		return nil
	})
	return t.flush()
}
