package repo

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

// DeadLetters are the messages that groups gave up on.
type DeadLetters struct{ *database }

const (
	letterStep      = 2000    // dead letters redriven or purged under one lock
	countedLetters  = 100_000 // the newest, whose errors are counted
	countedErrors   = 100
	searchedLetters = 10_000 // in one call of Search
)

const letterColumns = `number, consumer, attempts, error, dead_at, queue, "offset", stored_at, id, meta, body`

func letterFields(d *mq.DeadLetter) []any {
	m := new(mq.Message)
	d.Message = m
	return []any{
		&d.Number, &d.Consumer, &d.Attempts, &d.Error, &d.DeadAt,
		&m.Queue, &m.Offset, &m.StoredAt, (*[16]byte)(&m.ID), &m.Meta, &m.Body,
	}
}

// Mark returns a mark that every letter so far is within, and no later one. It waits for the steps that are storing
// dead letters, so that no letter is stamped before the mark and committed after it.
func (r DeadLetters) Mark(ctx context.Context, groupID int64) (mq.Through, error) {
	through := mq.Through{GroupID: groupID}
	err := r.read(ctx, func(t *tx) error {
		t.queue(`SELECT clock_timestamp() FROM (SELECT pg_advisory_xact_lock($1::int, $2::int) OFFSET 0) locked`,
			t.space.class(stateLockClass), deathLock(groupID)).scan(&through.DiedBy)
		return nil
	})
	return through, err
}

// Selection picks those of a group's dead letters that meet all of its conditions.
type Selection struct {
	Through  mq.Through
	IDs      [][16]byte // nil for any
	Contains string     // a part of the error
	Equals   *string    // the whole of it
	Consumer string     // of a broadcast group; "" for any. List ignores it.
}

// selected is true of the rows that the arguments of Selection.after pick. It ends with their order and limit.
const selected = `group_id = $1 AND NOT redriven AND dead_at <= $2 AND strpos(error, $3) > 0 AND ($4::text IS NULL OR error = $4)
	AND (number, consumer) > ($5, $6) ORDER BY number, consumer LIMIT $7`

// LetterKey names a dead letter of a group, and orders them.
type LetterKey struct {
	Number   int64
	Consumer string
}

func letterKeyFields(k *LetterKey) []any { return []any{&k.Number, &k.Consumer} }

func (s *Selection) after(key LetterKey, limit int) []any {
	return []any{s.Through.GroupID, s.Through.DiedBy, s.Contains, s.Equals, key.Number, key.Consumer, limit}
}

// List returns dead letters by their errors, oldest first, from after the given one and up to about maxBytes.
func (r DeadLetters) List(ctx context.Context, which Selection, after LetterKey, limit, maxBytes int) (letters []mq.DeadLetter, err error) {
	err = r.read(ctx, func(t *tx) error {
		collect(t.queue(letterPage(`true`), append(which.after(after, limit), maxBytes)...), &letters, letterFields)
		return nil
	})
	return letters, err
}

// letterPage is the query for those of the selected letters that also meet a condition. It goes one letter past the
// bytes in $8, so that the caller knows that there is another page.
func letterPage(condition string) string {
	return `
		SELECT ` + letterColumns + ` FROM (
		    SELECT *, sum(length(body)) OVER (ORDER BY number, consumer ROWS BETWEEN UNBOUNDED PRECEDING AND 2 PRECEDING) AS before
		    FROM halfpast.dead_letters WHERE ` + condition + ` AND ` + selected + `) d
		WHERE coalesce(before, 0) < $8`
}

// Search is List for the dead letters that have a text as their id, key, order key or timer's name. No index has those,
// so it looks through a bounded number. If there may be others, it returns the last that it came to.
func (r DeadLetters) Search(
	ctx context.Context, which Selection, text string, after LetterKey, limit, maxBytes int,
) (letters []mq.DeadLetter, last *LetterKey, err error) {
	err = r.read(ctx, func(t *tx) error {
		var bound []LetterKey
		collect(t.queue(`SELECT number, consumer FROM halfpast.dead_letters WHERE `+selected+` OFFSET $8`,
			append(which.after(after, 1), searchedLetters-1)...), &bound, letterKeyFields)
		if err := t.flush(); err != nil {
			return err
		}
		last = first(bound)
		end := cmp.Or(last, &LetterKey{Number: math.MaxInt64})
		rows := t.queue(letterPage(`(number, consumer) <= ($9, $10) AND (id::text = lower($11) OR jsonb_path_exists(
			convert_from(meta, 'UTF8')::jsonb, '$ ? (@.keys[*] == $t || @.order_key == $t || @.timer == $t)', jsonb_build_object('t', $11::text)))`),
			append(which.after(after, limit), maxBytes, end.Number, end.Consumer, text)...)
		collect(rows, &letters, letterFields)
		return nil
	})
	return letters, last, err
}

// Errors counts the commonest errors among a group's newest dead letters.
func (r DeadLetters) Errors(ctx context.Context, through mq.Through) (counts []mq.ErrorCount, err error) {
	err = r.read(ctx, func(t *tx) error {
		rows := t.queue(`
			SELECT error, count(*) FROM (
			    SELECT error FROM halfpast.dead_letters WHERE group_id = $1 AND NOT redriven AND dead_at <= $2
			    ORDER BY number DESC LIMIT $3) d
			GROUP BY error ORDER BY count(*) DESC, error LIMIT $4`, through.GroupID, through.DiedBy, countedLetters, countedErrors)
		collect(rows, &counts, func(c *mq.ErrorCount) []any { return []any{&c.Error, &c.Count} })
		return nil
	})
	return counts, err
}

// Count counts dead letters. It is the dry run of Redrive and Purge.
func (r DeadLetters) Count(ctx context.Context, which Selection) (total int64, err error) {
	err = r.eachChunk(ctx, which, func(keys []LetterKey) error {
		total += int64(len(keys))
		return nil
	})
	return total, err
}

// stillSelected is true of the rows of one state that have been chosen by number, and have not been redriven or died
// again since.
const stillSelected = `group_id = $1 AND consumer = $2 AND number = ANY($3) AND NOT redriven AND dead_at <= $4`

// Redrive sends dead letters back to their group, and returns how many.
func (r DeadLetters) Redrive(ctx context.Context, g *mq.Group, which Selection) (int64, error) {
	return r.changeEach(ctx, g, which, func(t *tx, m *group.Machine, chosen []any) (n int64, err error) {
		t.queue(`
			WITH letters AS (UPDATE halfpast.dead_letters SET redriven = true WHERE `+stillSelected+` RETURNING number, queue, "offset")
			INSERT INTO halfpast.retries (group_id, consumer, letter, queue, "offset", due_ms, failures, error)
			SELECT $1, $2, number, queue, "offset", $5, 0, '' FROM letters`, append(chosen, m.Now())...).count(&n)
		err = t.flush()
		m.Redrive(n)
		return n, err
	})
}

// Purge deletes dead letters, and returns how many.
func (r DeadLetters) Purge(ctx context.Context, g *mq.Group, which Selection) (int64, error) {
	return r.changeEach(ctx, g, which, func(t *tx, m *group.Machine, chosen []any) (n int64, err error) {
		t.deleteHeld(&n, "dead_letters", stillSelected, chosen...)
		err = t.flush()
		m.Purge(n)
		return n, err
	})
}

// letterChange changes some dead letters of a locked state, and returns how many. chosen is the arguments of
// stillSelected.
type letterChange func(t *tx, m *group.Machine, chosen []any) (int64, error)

// changeEach applies a change to dead letters, a bounded number at a time, so that consumers get their turn.
func (r DeadLetters) changeEach(ctx context.Context, g *mq.Group, which Selection, change letterChange) (total int64, err error) {
	err = r.eachChunk(ctx, which, func(keys []LetterKey) error {
		numbers := map[string][]int64{}
		for _, key := range keys {
			numbers[key.Consumer] = append(numbers[key.Consumer], key.Number)
		}
		for _, consumer := range slices.Sorted(maps.Keys(numbers)) {
			var changed int64
			err := r.change(ctx, g, consumer, func(t *tx, m *group.Machine) (err error) {
				changed, err = change(t, m, []any{g.ID, consumer, numbers[consumer], which.Through.DiedBy})
				t.tally("count", changed)
				return err
			})
			if err != nil {
				return err
			}
			total += changed
		}
		return nil
	})
	if total > 0 && mq.Transient(err) { // which would claim that nothing was written
		err = mq.OutcomeUnknown(err, "the database went away after %d dead letters; repeat the call for the rest", total)
	}
	return total, err
}

// eachChunk calls fn with the keys of the selected dead letters, in order. The selection's mark leaves out those that
// die meanwhile, so it ends however fast they come.
func (r DeadLetters) eachChunk(ctx context.Context, which Selection, fn func([]LetterKey) error) error {
	var after LetterKey
	for {
		keys, err := r.keys(ctx, which, after)
		if err != nil || len(keys) == 0 {
			return err
		}
		after = keys[len(keys)-1]
		if which.Consumer != "" {
			keys = slices.DeleteFunc(keys, func(key LetterKey) bool { return key.Consumer != which.Consumer })
		}
		if err := fn(keys); err != nil {
			return err
		}
	}
}

func (r DeadLetters) keys(ctx context.Context, which Selection, after LetterKey) (keys []LetterKey, err error) {
	err = r.read(ctx, func(t *tx) error {
		var rows statement
		if which.IDs == nil {
			rows = t.queue(`SELECT number, consumer FROM halfpast.dead_letters WHERE `+selected, which.after(after, letterStep)...)
		} else {
			rows = t.queue(`SELECT number, consumer FROM (SELECT * FROM halfpast.dead_letters WHERE id = ANY($8) OFFSET 0) d WHERE `+selected,
				append(which.after(after, math.MaxInt32), which.IDs)...)
		}
		collect(rows, &keys, letterKeyFields)
		return nil
	})
	return keys, err
}
