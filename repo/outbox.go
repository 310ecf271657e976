package repo

import (
	"context"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
)

// Outbox is what halfpast.publish has accepted and no node has yet moved to its topic.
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

type outboxRow struct {
	seq          int64
	publishedAt  time.Time
	id           uuid.UUID
	binary       bool
	topic        string
	fields, body []byte
}

// outboxMark lets a mover skip the dead rows of what has been moved, which another client's snapshot may be keeping.
// A lower seq may commit late, so a moved seq becomes the floor only when every transaction that was open at the move
// has ended.
type outboxMark struct {
	era      time.Time
	floor    int64 // no row is, or will be, at or below it
	moved    int64
	movedXID int64 // of the transaction that moved it; 0 if no move is waiting to become the floor
}

// waiting reports whether the outbox has rows, and moves the floor up if it can.
func (m *outboxMark) waiting(t *tx) (bool, error) {
	var first *int64
	var oldestXID int64
	var era time.Time
	t.queue(`SELECT (SELECT seq FROM halfpast.outbox WHERE seq > $1 ORDER BY seq LIMIT 1),
		pg_snapshot_xmin(pg_current_snapshot())::text::bigint, pg_postmaster_start_time()`, m.floor).scan(&first, &oldestXID, &era)
	switch err := t.flush(); {
	case err != nil:
		return false, err
	case !era.Equal(m.era): // a failover may have set the sequence back
		*m = outboxMark{era: era}
		return true, nil
	case m.movedXID != 0 && oldestXID > m.movedXID:
		if m.floor, m.movedXID = m.moved, 0; first != nil {
			m.floor = min(m.floor, *first-1)
		}
	}
	return first != nil, nil
}

// Move publishes what halfpast.publish has accepted, oldest first, and returns how many messages it moved.
// Only one goroutine may call it.
func (r Outbox) Move(ctx context.Context) (int, error) {
	mark := *r.outbox.Load()
	defer r.outbox.Store(&mark)
	var waiting bool
	err := r.read(ctx, func(t *tx) (err error) {
		waiting, err = mark.waiting(t)
		return err
	})
	if err != nil || !waiting {
		return 0, err
	}
	rows, xid, err := r.moveOutbox(ctx, &mark, false)
	if err == nil && len(rows) > 0 && mark.movedXID == 0 {
		mark.moved, mark.movedXID = rows[len(rows)-1].seq, xid
	}
	return len(rows), err
}

// Drain moves all that SQL has committed so far out of the outbox, for a call that must not overlook any of it.
func (r Outbox) Drain(ctx context.Context) error { return r.admissions.do(ctx, true, 0) }

// DrainTimers is Admit up to the last timer. It comes before whatever names one, or a cancel could miss a timer that
// then fires.
func (r Outbox) DrainTimers(ctx context.Context) error { return r.admissions.do(ctx, false, 0) }

func (r *database) flushAdmissions(ctx context.Context, all []bool) error {
	mark, deadline := r.outbox.Load(), time.Now().Add(callTimeout)
	var last int64
	err := r.read(ctx, func(t *tx) error {
		mark.last(t, slices.Contains(all, true), &last)
		return nil
	})
	for err == nil && last > 0 {
		if time.Now().After(deadline) {
			return unavailable(context.DeadlineExceeded)
		}
		var rows []outboxRow
		if rows, _, err = r.moveOutbox(ctx, mark, true); len(rows) == 0 || rows[len(rows)-1].seq >= last {
			break
		}
	}
	if mq.Transient(err) {
		return unavailable(err) // whatever became of the move, nothing of the caller's was written
	}
	return err
}

// aboveFloor is true of the outbox's rows past a mark's floor ($1), which holds only in its era ($2).
const aboveFloor = `seq > CASE WHEN $2 = pg_postmaster_start_time() THEN $1::bigint ELSE 0 END`

// last queues a look for the seq of the outbox's newest row, or of its newest timer.
func (m *outboxMark) last(t *tx, anyRow bool, seq *int64) {
	t.queue(`SELECT seq FROM halfpast.outbox WHERE `+aboveFloor+` AND ($3 OR fields ? 'deliver_at') ORDER BY seq DESC LIMIT 1`,
		m.floor, m.era, anyRow).scan(seq)
}

// moveOutbox makes one bounded move. One mover at a time keeps the order: if there is another, it waits or moves nothing.
func (r *database) moveOutbox(ctx context.Context, mark *outboxMark, wait bool) (rows []outboxRow, xid int64, err error) {
	err = r.write(ctx, func(t *tx) error {
		if t.lockCatalogShared(); wait {
			t.lock(lockClass, lockOutbox)
		} else if locked, err := t.tryLock(lockClass, lockOutbox); !locked {
			return err
		}
		collect(t.queue(`
			WITH moved AS (
			    DELETE FROM halfpast.outbox WHERE seq = ANY(ARRAY(
			        SELECT seq FROM (
			            SELECT seq, sum(length(body)) OVER (ORDER BY seq ROWS UNBOUNDED PRECEDING) - length(body) AS before
			            FROM halfpast.outbox WHERE `+aboveFloor+` ORDER BY seq LIMIT $3) o
			        WHERE before < $4))
			    RETURNING seq, published_at, id, is_binary, topic, fields, body)
			SELECT *, pg_current_xact_id()::text::bigint FROM moved ORDER BY seq`,
			mark.floor, mark.era, maxFireTimers, maxFireBytes), &rows, func(o *outboxRow) []any {
			return []any{&o.seq, &o.publishedAt, (*[16]byte)(&o.id), &o.binary, &o.topic, &o.fields, &o.body, &xid}
		})
		if err := t.flush(); err != nil {
			return err
		}
		w, topics := &mq.Write{Deferred: true}, map[string]mq.TopicRef{}
		for _, row := range rows {
			if _, known := topics[row.topic]; !known {
				topic, err := t.ensureTopic(row.topic) // the caller has committed, so the message must go somewhere
				if err != nil {
					return err
				}
				topics[row.topic] = topic.TopicRef
			}
			draft, err := row.draft(topics[row.topic])
			if err != nil {
				return err
			}
			w.Drafts = append(w.Drafts, draft)
		}
		return r.apply(t, []*mq.Write{w})
	})
	return rows, xid, err
}

func (o *outboxRow) draft(topic mq.TopicRef) (mq.Draft, error) {
	var in api.NewMessage
	if err := mq.Unmarshal(o.fields, &in); err != nil {
		return mq.Draft{}, err
	}
	if o.binary {
		in.BodyBase64 = append([]byte{}, o.body...) // never nil, which would mean no body
	} else {
		in.Body = o.body
	}
	// The topic may have been made anew, in another shape, since the function checked these.
	if topic.Priority {
		in.OrderKey, in.Priority = nil, new(min(mq.Deref(in.Priority), topic.Queues-1))
	} else {
		in.Priority = nil
	}
	d, err := mq.AcceptedDraft(&in, topic, mq.Origin{Now: o.publishedAt})
	if err == nil {
		d.ID, d.Message.ID = o.id, o.id
	}
	return d, err
}
