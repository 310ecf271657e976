package repo

import (
	"context"
	"math"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

// DeadLetters are the messages that groups gave up on.
type DeadLetters struct{ *database }

const (
	letterColumns = `number, consumer, attempts, error, dead_at, queue, "offset", stored_at, id, meta, body`
	letterStep    = 2000 // dead letters redriven or purged under one lock
)

func letterFields(d *mq.DeadLetter) []any {
	m := new(mq.Message)
	d.Message = m
	return []any{
		&d.Number, &d.Consumer, &d.Attempts, &d.Error, &d.DeadAt,
		&m.Queue, &m.Offset, &m.StoredAt, (*[16]byte)(&m.ID), &m.Meta, &m.Body,
	}
}

// storeDeadLetters queues a step's changes to dead letters. A new one takes a copy of its message, so that it outlives retention.
func (t *tx) storeDeadLetters(s *Snapshot, effects *group.Effects) {
	var runs []group.DeadLetter // each stands for consecutive letters, so that a row of the log is unpacked once for them all
	var counts []int32
	for _, b := range effects.DeadLetters {
		switch last := len(runs) - 1; {
		case b.Again:
			t.queue(`UPDATE halfpast.dead_letters SET redriven = false, dead_at = now(), attempts = $4, error = $5
				WHERE group_id = $1 AND number = $2 AND consumer = $3`, s.Group.ID, b.Letter, s.Consumer, b.Attempts, b.Error)
		case last >= 0 && follows(runs[last], int64(counts[last])) == b:
			counts[last]++
		default:
			runs, counts = append(runs, b), append(counts, 1)
		}
	}
	if len(runs) > 0 {
		t.copyLetters(s, runs, counts)
	}
	if len(effects.RedrivesSettled) > 0 {
		t.queue(`DELETE FROM halfpast.dead_letters WHERE group_id = $1 AND consumer = $2 AND number = ANY($3)`,
			s.Group.ID, s.Consumer, effects.RedrivesSettled)
	}
}

// follows returns the burial that would be n places into a run.
func follows(first group.DeadLetter, n int64) group.DeadLetter {
	first.Offset, first.Letter = first.Offset+n, first.Letter+n
	return first
}

// copyLetters fails the step as a conflict if retention has just taken a message. The next try counts that as expired.
func (t *tx) copyLetters(s *Snapshot, runs []group.DeadLetter, counts []int32) {
	var numbers, offsets []int64
	var queues, attempts []int32
	var causes []string
	for _, b := range runs {
		numbers, queues, offsets = append(numbers, b.Letter), append(queues, int32(b.Queue)), append(offsets, b.Offset)
		attempts, causes = append(attempts, int32(b.Attempts)), append(causes, b.Error)
	}
	t.queue(`
		WITH letters AS (
		    INSERT INTO halfpast.dead_letters (group_id, consumer, number, queue, "offset", attempts, error, stored_at, id, meta, body)
		    SELECT $1, $2, b.number + l.first_offset + m.n - b.first, b.queue, l.first_offset + m.n, b.attempts, b.error,
		           l.stored_at, m.id, m.meta, m.body
		    FROM unnest($4::bigint[], $5::int[], $6::bigint[], $7::int[], $8::int[], $9::text[]) b (number, queue, first, count, attempts, error),
		    LATERAL (
		        SELECT first_offset, stored_at, messages FROM halfpast.log
		        WHERE topic_id = $3 AND queue = b.queue AND first_offset < b.first + b.count AND first_offset >= (
		            SELECT first_offset FROM halfpast.log
		            WHERE topic_id = $3 AND queue = b.queue AND first_offset <= b.first AND first_offset > b.first - $10::int
		            ORDER BY first_offset DESC LIMIT 1) OFFSET 0) l,
		    halfpast.unpack(l.messages) m
		    WHERE l.first_offset + m.n BETWEEN b.first AND b.first + b.count - 1
		    RETURNING 1)
		SELECT halfpast.require(count(*) = (SELECT sum(n) FROM unnest($7) n), 'HP409') FROM letters`,
		s.Group.ID, s.Consumer, s.Group.Topic.ID, numbers, queues, offsets, counts, attempts, causes, maxRowMessages)
}

// List returns a group's dead letters whose error contains a text, oldest first, from after the given one and
// up to about maxBytes.
func (r DeadLetters) List(ctx context.Context, groupID int64, contains string, afterNumber int64, afterConsumer string, limit, maxBytes int) (letters []mq.DeadLetter, err error) {
	err = r.read(ctx, func(t *tx) error {
		collect(t.queue(`
			SELECT `+letterColumns+` FROM (
			    SELECT *, sum(length(body)) OVER (ORDER BY number, consumer ROWS BETWEEN UNBOUNDED PRECEDING AND 2 PRECEDING) AS before
			    FROM halfpast.dead_letters
			    WHERE group_id = $1 AND (number, consumer) > ($2, $3) AND NOT redriven AND strpos(error, $4) > 0
			    ORDER BY number, consumer LIMIT $5) d
			WHERE coalesce(before, 0) < $6`, groupID, afterNumber, afterConsumer, contains, limit, maxBytes), &letters, letterFields)
		return nil
	})
	return letters, err
}

// Errors counts the commonest errors among a group's newest dead letters.
func (r DeadLetters) Errors(ctx context.Context, groupID int64) (counts []mq.ErrorCount, err error) {
	err = r.read(ctx, func(t *tx) error {
		collect(t.queue(`
			SELECT error, count(*) FROM (
			    SELECT error FROM halfpast.dead_letters WHERE group_id = $1 AND NOT redriven ORDER BY number DESC LIMIT 100000) d
			GROUP BY error ORDER BY count(*) DESC, error LIMIT 100`, groupID),
			&counts, func(c *mq.ErrorCount) []any { return []any{&c.Error, &c.Count} })
		return nil
	})
	return counts, err
}

// Selection picks dead letters: those with one of the ids or, if there are none, those whose error contains a text.
type Selection struct {
	IDs      [][16]byte
	Contains string
	DryRun   bool
}

// Redrive sends dead letters back to their group, and returns how many.
func (r DeadLetters) Redrive(ctx context.Context, g *mq.Group, which Selection) (int64, error) {
	return r.eachLetterStep(ctx, g, which, func(t *tx, m *group.Machine, consumer string, numbers []int64) (n int64, err error) {
		t.queue(`
			WITH letters AS (
			    UPDATE halfpast.dead_letters SET redriven = true
			    WHERE group_id = $1 AND consumer = $2 AND number = ANY($3) AND NOT redriven RETURNING number, queue, "offset")
			INSERT INTO halfpast.retries (group_id, consumer, letter, queue, "offset", due_ms, failures, error)
			SELECT $1, $2, number, queue, "offset", $4, 0, '' FROM letters`, g.ID, consumer, numbers, m.Now()).count(&n)
		err = t.flush()
		m.Redrive(n)
		return n, err
	})
}

// Purge deletes dead letters, and returns how many.
func (r DeadLetters) Purge(ctx context.Context, g *mq.Group, which Selection) (int64, error) {
	return r.eachLetterStep(ctx, g, which, func(t *tx, m *group.Machine, consumer string, numbers []int64) (n int64, err error) {
		t.queue(`DELETE FROM halfpast.dead_letters WHERE group_id = $1 AND consumer = $2 AND number = ANY($3) AND NOT redriven`,
			g.ID, consumer, numbers).count(&n)
		err = t.flush()
		m.Purge(n)
		return n, err
	})
}

// eachLetterStep applies fn to the selected dead letters, a bounded number at a time, so that consumers get their
// turn. It leaves those that die after it started, so it ends however fast they come.
func (r *database) eachLetterStep(ctx context.Context, g *mq.Group, which Selection,
	fn func(t *tx, m *group.Machine, consumer string, numbers []int64) (int64, error),
) (total int64, err error) {
	started := r.Now().Add(time.Millisecond)
	var after mq.DeadLetter
	for {
		letters, err := r.selectLetters(ctx, g.ID, which, after, started)
		if err != nil || len(letters) == 0 {
			return total, partial(err, total, which)
		}
		after = letters[len(letters)-1]
		if which.DryRun {
			total += int64(len(letters))
			continue
		}
		numbers := map[string][]int64{}
		for _, letter := range letters {
			numbers[letter.Consumer] = append(numbers[letter.Consumer], letter.Number)
		}
		for consumer, own := range numbers {
			var n int64
			err := r.change(ctx, g, consumer, func(t *tx, m *group.Machine) (err error) {
				n, err = fn(t, m, consumer, own)
				return err
			})
			if err != nil {
				return total, partial(err, total, which)
			}
			total += n
		}
	}
}

// partial keeps an error from claiming that nothing was written when earlier steps were.
func partial(err error, done int64, which Selection) error {
	if !mq.Transient(err) || done == 0 || which.DryRun {
		return err
	}
	return mq.OutcomeUnknown(err, "the database went away after %d dead letters; repeat the call for the rest", done)
}

func (r *database) selectLetters(ctx context.Context, groupID int64, which Selection, after mq.DeadLetter, deadBy time.Time) (letters []mq.DeadLetter, err error) {
	const rest = ` AND NOT redriven AND dead_at <= $2 AND (number, consumer) > ($3, $4) ORDER BY number, consumer LIMIT $5`
	err = r.read(ctx, func(t *tx) error {
		var s statement
		if which.IDs != nil {
			s = t.queue(`SELECT number, consumer FROM (SELECT * FROM halfpast.dead_letters WHERE id = ANY($6) OFFSET 0) d
				WHERE group_id = $1`+rest, groupID, deadBy, after.Number, after.Consumer, math.MaxInt32, which.IDs)
		} else {
			s = t.queue(`SELECT number, consumer FROM halfpast.dead_letters WHERE group_id = $1 AND strpos(error, $6) > 0`+rest,
				groupID, deadBy, after.Number, after.Consumer, letterStep, which.Contains)
		}
		collect(s, &letters, func(d *mq.DeadLetter) []any { return []any{&d.Number, &d.Consumer} })
		return nil
	})
	return letters, err
}
