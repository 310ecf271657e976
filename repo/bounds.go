package repo

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/mq"
)

// Bounds returns the bounds of each of the topics that still exists.
func (r Log) Bounds(ctx context.Context, topicIDs []int64) (bounds map[int64]*mq.Bounds, err error) {
	err = r.read(ctx, func(t *tx) error {
		bounds = t.bounds(topicIDs)
		return nil
	})
	return bounds, err
}

// bounds returns a map that the next flush fills.
func (t *tx) bounds(topicIDs []int64) map[int64]*mq.Bounds {
	all := map[int64]*mq.Bounds{}
	t.queue(`SELECT topic_id, floor, head, last_stored_at, pg_postmaster_start_time() FROM halfpast.bounds
		WHERE topic_id = ANY($1) ORDER BY topic_id, queue`, topicIDs).each(func(row pgx.Row) error {
		var id, floor, head int64
		var stamp, era time.Time
		if err := row.Scan(&id, &floor, &head, &stamp, &era); err != nil {
			return err
		}
		if all[id] == nil {
			all[id] = &mq.Bounds{Era: era.UnixMicro()}
		}
		b := all[id]
		b.Floors = append(b.Floors, floor)
		b.Heads = append(b.Heads, head)
		b.Stamps = append(b.Stamps, stamp)
		return nil
	})
	return all
}
