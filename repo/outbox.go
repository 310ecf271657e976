package repo

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
)

// SetPublishRules gives halfpast.publish the rules that this node's API enforces.
func (r *Repo) SetPublishRules(ctx context.Context, l mq.Limits, autoCreate bool) error {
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

// MoveOutbox publishes what halfpast.publish has accepted, oldest first, and returns how many messages it moved.
func (r *Repo) MoveOutbox(ctx context.Context) (int, error) {
	var waiting bool
	err := r.read(ctx, func(t *tx) error {
		t.queue(`SELECT min(seq) IS NOT NULL FROM halfpast.outbox`).scan(&waiting)
		return nil
	})
	if err != nil || !waiting {
		return 0, err
	}
	var rows []outboxRow
	err = r.write(ctx, func(t *tx) error {
		t.enter()
		if locked, err := t.tryLock(lockClass, lockOutbox); !locked { // one mover at a time keeps the order
			return err
		}
		collect(t.queue(`
			WITH moved AS (
			    DELETE FROM halfpast.outbox WHERE seq = ANY(ARRAY(
			        SELECT seq FROM (
			            SELECT seq, sum(length(body)) OVER (ORDER BY seq ROWS UNBOUNDED PRECEDING) - length(body) AS before
			            FROM halfpast.outbox ORDER BY seq LIMIT $1) o
			        WHERE before < $2))
			    RETURNING seq, published_at, id, is_binary, topic, fields, body)
			SELECT * FROM moved ORDER BY seq`, maxFireTimers, maxFireBytes), &rows, func(o *outboxRow) []any {
			return []any{&o.seq, &o.publishedAt, (*[16]byte)(&o.id), &o.binary, &o.topic, &o.fields, &o.body}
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
	return len(rows), err
}

func (o *outboxRow) draft(topic mq.TopicRef) (mq.Draft, error) {
	var in api.NewMessage
	if err := mq.Unmarshal(o.fields, &in); err != nil {
		return mq.Draft{}, err
	}
	if o.binary {
		in.BodyBase64 = notNull(o.body)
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
