package broker

import (
	"context"
	"time"

	"github.com/halfpast/halfpast/internal/logcache"
	"github.com/halfpast/halfpast/internal/mq"
)

// maxCursorEras is how many eras a cursor may gather by reading before it is cut back to those that it needs, which
// are one for each queue and the current one.
const maxCursorEras = mq.MaxQueues + 8

// checkCursor makes sure that the cursor is a place in the log as it is now. If retention has overtaken it, or a
// failover has rewritten what is before it, it is moved and there is a gap. A restart of PostgreSQL changes nothing.
func (r *Reading) checkCursor(ctx context.Context, bounds mq.Bounds) error {
	if r.needsCheck(bounds) {
		if err := r.mendCursor(ctx, bounds.Era); err != nil {
			return err
		}
		r.merge = nil
	}
	if r.merge == nil {
		r.merge = r.broker.Cache.Merge(r.tail.topic, bounds.Era, r.max)
	}
	return nil
}

func (r *Reading) needsCheck(bounds mq.Bounds) bool {
	for queue, offset := range r.Cursor.Offsets {
		if offset < bounds.Floors[queue] || offset > bounds.Heads[queue] {
			return true
		}
	}
	return !r.Cursor.CheckedIn(bounds.Era) || len(r.Cursor.Eras) > maxCursorEras
}

// mendCursor compares the cursor with the database. It changes nothing if it fails.
func (r *Reading) mendCursor(ctx context.Context, era int64) error {
	marks, err := r.marks(ctx, &r.Cursor, era)
	if err != nil {
		return err
	}
	mended := r.Cursor.Clone()
	gap := false
	for queue, mark := range marks {
		offset := r.Cursor.Offsets[queue]
		switch {
		case offset < mark.Floor:
			offset = mark.Floor
		case r.rewritten(offset, mark):
			offset, err = r.partedAt(ctx, queue, mark, era)
		default:
			continue
		}
		if err != nil {
			return err
		}
		mended.Offsets[queue] = offset
		gap = true
	}

	if !gap {
		r.Cursor.Vouch(era, marks)
		return nil
	}
	if err := r.vouch(ctx, &mended, era); err != nil {
		return err
	}
	r.Cursor = mended
	r.Gap = true
	return nil
}

// rewritten reports whether what a queue holds before an offset is not what the cursor has passed.
func (r *Reading) rewritten(offset int64, mark mq.Mark) bool {
	// At the floor, the first release did not put the time of what retention had taken in its cursors.
	newer := offset > mark.Floor && mark.StoredAt.After(r.Cursor.Stamp)
	return offset > mark.Head || newer || r.Cursor.Foreign(mark)
}

// partedAt returns where a rewritten queue parted from the cursor's history. The times say so if the clocks agree, and
// the eras even if they do not, so it takes the earlier answer.
func (r *Reading) partedAt(ctx context.Context, queue int, mark mq.Mark, era int64) (int64, error) {
	reader := r.broker.repo.Log.Reader(ctx)
	offset := r.Cursor.Offsets[queue]
	parted, err := reader.OffsetAt(r.Cursor.TopicID, queue, r.Cursor.Stamp.Add(time.Millisecond))
	if err != nil {
		return 0, err
	}
	// A queue that now ends before the cursor may end in an era so old that the cursor had no need to know it.
	isNew := r.Cursor.Foreign(mark) && (offset <= mark.Head || mark.WrittenIn == era)
	if !isNew {
		return min(parted, offset), nil
	}
	first, err := reader.FirstOfEra(r.Cursor.TopicID, queue, offset, mark.WrittenIn)
	return min(parted, offset, first), err
}

// vouch records in a cursor, whose offsets were found in an era, what will prove its history later.
func (r *Reading) vouch(ctx context.Context, cursor *mq.Cursor, era int64) error {
	marks, err := r.marks(ctx, cursor, era)
	if err == nil {
		cursor.Vouch(era, marks)
	}
	return err
}

func (r *Reading) marks(ctx context.Context, cursor *mq.Cursor, era int64) ([]mq.Mark, error) {
	marks, now, err := r.broker.repo.Log.Reader(ctx).Marks(cursor.TopicID, cursor.Offsets)
	if err == nil && now != era {
		return nil, logcache.ErrMoved
	}
	return marks, err
}
