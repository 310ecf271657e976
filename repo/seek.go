package repo

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

// Seek moves some queues of one state to the given offsets, and counts what that does.
func (r States) Seek(
	ctx context.Context, g *mq.Group, consumer string, offsets map[int]int64, sieve *group.Sieve,
) (counts group.SeekCounts, err error) {
	err = r.change(ctx, g, consumer, func(t *tx, m *group.Machine) error {
		var parked []int32
		for queue := range offsets {
			if m.Queues[queue].Parked > 0 {
				parked = append(parked, int32(queue))
			}
		}
		counts, err = t.seek(m, consumer, offsets, sieve)
		t.tally("redelivered", counts.Redelivered)
		t.tally("skipped", counts.Skipped)
		if g.Mode == mq.ModeBroadcast {
			t.tally("consumers_moved", 1)
		}
		if len(parked) > 0 {
			t.queue(`DELETE FROM halfpast.retries WHERE group_id = $1 AND consumer = $2 AND letter = 0 AND queue = ANY($3)`,
				g.ID, consumer, parked)
		}
		return err
	})
	return counts, err
}

// CountSeek is Seek's dry run. It takes no lock.
func (r States) CountSeek(
	ctx context.Context, g *mq.Group, consumer string, offsets map[int]int64, sieve *group.Sieve,
) (counts group.SeekCounts, err error) {
	err = r.snapshot(ctx, func(t *tx) error {
		s := Snapshot{Group: g, Consumer: consumer}
		if err := t.load(&s); err != nil {
			return err
		}
		counts, err = t.seek(group.Begin(s.State, s.Group, s.Bounds, r.Now()), consumer, offsets, sieve)
		return err
	})
	return counts, err
}

// seek moves the machine, and writes nothing.
func (t *tx) seek(m *group.Machine, consumer string, offsets map[int]int64, sieve *group.Sieve) (total group.SeekCounts, err error) {
	if m.Absent {
		return total, nil
	}
	log := &seekLog{reader: Reader{tx: t}, topicID: m.Group.Topic.ID}
	m.Log = log
	for _, queue := range slices.Sorted(maps.Keys(offsets)) {
		offset := min(offsets[queue], m.Bounds.Heads[queue])
		parked, err := t.splitParked(m, consumer, queue, offset)
		if err != nil {
			return total, err
		}
		if m.Group.Filter != nil {
			parkedAt, err := t.parkedFrom(m, consumer, queue, offset)
			if err != nil {
				return total, err
			}
			refused, ok := sieve.Refused(m, queue, offset, parkedAt)
			if !ok {
				return total, log.whyCutShort()
			}
			total.Subtract(refused)
		}
		counts, ok := m.SeekAndCount(queue, offset, parked)
		if !ok {
			return total, log.whyCutShort()
		}
		total.Add(counts)
	}
	return total, nil
}

// parkedFrom returns the offsets of a queue's parked messages, from a given one on and as far as a sieve can get.
func (t *tx) parkedFrom(m *group.Machine, consumer string, queue int, offset int64) (map[int64]bool, error) {
	if m.Queues[queue].Parked == 0 {
		return nil, nil
	}
	parked := map[int64]bool{}
	t.queue(`SELECT "offset" FROM halfpast.retries
		WHERE group_id = $1 AND consumer = $2 AND letter = 0 AND queue = $3 AND "offset" >= $4 ORDER BY "offset" LIMIT $5`,
		m.Group.ID, consumer, queue, max(offset, m.Bounds.Floors[queue]), group.MaxSieveMessages).each(func(row pgx.Row) error {
		var at int64
		err := row.Scan(&at)
		parked[at] = true
		return err
	})
	return parked, t.flush()
}

func (t *tx) splitParked(m *group.Machine, consumer string, queue int, offset int64) (split group.Split, err error) {
	if m.Queues[queue].Parked == 0 {
		return split, nil
	}
	t.queue(`
		SELECT count(*) FILTER (WHERE "offset" < $4), count(*) FILTER (WHERE "offset" >= $4) FROM halfpast.retries
		WHERE group_id = $1 AND consumer = $2 AND letter = 0 AND queue = $3 AND "offset" < greatest($4::bigint, $5::bigint)`,
		m.Group.ID, consumer, queue, m.Bounds.Floors[queue], offset).scan(&split.Lost, &split.Before)
	err = t.flush()
	return split, err
}

// A seek reads the log this much at a time, and keeps none of it.
const (
	seekReadMessages = 8192
	seekReadBytes    = 4 << 20
)

// seekLog is the group.Log of a seek, which reads only to count: what waits behind keys, and what a filter refuses.
type seekLog struct {
	reader  Reader
	topicID int64
	err     error
}

func (l *seekLog) Read(queue int, from int64) (run []*mq.Message) {
	var batches []mq.Batch
	batches, l.err = l.reader.Log(l.topicID, []mq.Range{{Queue: queue, From: from, To: from + seekReadMessages}}, seekReadBytes)
	if l.err == nil && len(batches) == 0 { // its one row may be larger than the limit
		batches, l.err = l.reader.Log(l.topicID, []mq.Range{{Queue: queue, From: from, To: from + 1}}, math.MaxInt32)
	}
	if l.err != nil {
		return nil
	}
	for _, batch := range batches {
		run = append(run, batch.Messages...)
	}
	return slices.DeleteFunc(run, func(m *mq.Message) bool { return m.Offset < from })
}

// whyCutShort returns the error of a read that gave nothing. With none, retention has moved the floor, and the step is
// made again.
func (l *seekLog) whyCutShort() error { return cmp.Or(l.err, ErrConflict) }

func (*seekLog) Letters([]int64) map[int64]*mq.Message { return nil }
