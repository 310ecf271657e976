package repo

import (
	"context"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
)

// Timers are the delayed messages that are not yet due.
type Timers struct{ *database }

const timerColumns = `name, due_at, seq, id, meta, body`

func timerFields(t *mq.Timer) []any {
	t.Message = new(mq.Message)
	return []any{&t.Name, &t.Due, &t.Seq, (*[16]byte)(&t.Message.ID), &t.Message.Meta, &t.Message.Body}
}

// List returns a page of a topic's pending timers, by due time.
func (r Timers) List(ctx context.Context, topicID int64, page mq.Page) (timers []mq.Timer, next *string, err error) {
	after := page.After
	err = r.read(ctx, func(t *tx) error {
		// The sum leaves out the last two rows, so that one row more than fits comes back and shows that there is more.
		collect(t.queue(`
			SELECT `+timerColumns+` FROM (
			    SELECT *, sum(bytes) OVER (ORDER BY due_at, seq, name ROWS BETWEEN UNBOUNDED PRECEDING AND 2 PRECEDING) AS before
			    FROM halfpast.timers
			    WHERE topic_id = $1 AND due_at >= $2 AND (due_at, seq) >= ($2, $3) AND (due_at, seq, name) > ($2, $3, $4)
			    ORDER BY due_at, seq, name LIMIT $5) t
			WHERE coalesce(before, 0) < $6`,
			topicID, time.UnixMicro(after.N[0]), after.N[1], after.Text, page.Limit+1, page.Bytes), &timers, timerFields)
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	fill := mq.NewPageFill[mq.Timer](page)
	for _, timer := range timers {
		fill.Add(timer, mq.PageKey{N: [3]int64{timer.Due.UnixMicro(), timer.Seq}, Text: timer.Name}, timer.Message.Size())
	}
	return fill.Items, fill.Next(), nil
}

// Get returns a pending timer, or nil.
func (r Timers) Get(ctx context.Context, topicID int64, name string) (*mq.Timer, error) {
	var timers []mq.Timer
	err := r.read(ctx, func(t *tx) error {
		collect(t.queue(`SELECT `+timerColumns+` FROM halfpast.timers WHERE topic_id = $1 AND name = $2`, topicID, name),
			&timers, timerFields)
		return nil
	})
	return first(timers), err
}

// Move changes when a timer is due and returns it, or nil if it is not pending.
func (r Timers) Move(ctx context.Context, topicID int64, name string, due time.Time) (*mq.Timer, error) {
	var timers []mq.Timer
	err := r.write(ctx, func(t *tx) error {
		t.lock(timerLockClass, idLock(topicID))
		collect(t.queue(`UPDATE halfpast.timers SET due_at = $3 WHERE topic_id = $1 AND name = $2 RETURNING `+timerColumns,
			topicID, name, due), &timers, timerFields)
		t.after = append(t.after, func() { r.events.TimerSet.emit(Due{ID: topicID, At: due}) })
		return nil
	})
	return first(timers), err
}
