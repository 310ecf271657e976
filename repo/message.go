package repo

import (
	"context"

	"github.com/google/uuid"

	"github.com/halfpast/halfpast/internal/mq"
)

// Message returns a topic's message as it is stored, or nil. It looks where a lookup does, and then among the dead
// letters, which outlive retention.
func (r Log) Message(ctx context.Context, topic mq.TopicRef, id uuid.UUID) (*mq.Message, error) {
	s := &search{Sought: Sought{ID: id}, topic: topic, page: mq.Page{Limit: 1}}
	var dead []mq.Message
	err := r.snapshot(ctx, func(t *tx) error {
		for _, find := range []func(*tx) error{s.half, s.scheduled, s.inLog} {
			if err := find(t); err != nil || s.newest != nil {
				return err
			}
		}
		collect(t.queue(`
			SELECT d.id, d.meta, d.body FROM (SELECT * FROM halfpast.dead_letters WHERE id = $1 OFFSET 0) d,
			LATERAL (SELECT topic_id FROM halfpast.groups WHERE id = d.group_id OFFSET 0) g
			WHERE g.topic_id = $2 LIMIT 1`, [16]byte(id), topic.ID),
			&dead, func(m *mq.Message) []any { return []any{(*[16]byte)(&m.ID), &m.Meta, &m.Body} })
		return nil
	})
	if len(dead) > 0 {
		return &dead[0], err
	}
	return s.newest, err
}
