package repo

import (
	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/mq/group"
)

// storeEffects queues the rows that change together with a step's state.
func (t *tx) storeEffects(s *Snapshot, effects *group.Effects) {
	if len(effects.Unpark) > 0 {
		t.unpark(s.key(), effects.Unpark)
	}
	if len(effects.Park) > 0 {
		t.park(s.key(), effects.Park)
	}
	if len(effects.DeadLetters) > 0 {
		t.storeDeadLetters(s, effects.DeadLetters)
	}
	if len(effects.RedrivesSettled) > 0 {
		t.deleteHeld(new(int64), "dead_letters", `group_id = $1 AND consumer = $2 AND number = ANY($3)`,
			s.Group.ID, s.Consumer, effects.RedrivesSettled)
	}
	if effects.Pause {
		t.pauseGone(s.Group)
	}
	if len(effects.Errors) > 0 {
		t.storeErrors(s.key(), effects.Errors)
	}
}

// retryKeyColumns returns the arguments that name rows of retries: group, consumer, letters, queues and offsets.
func retryKeyColumns(key stateKey, retries []group.Retry) []any {
	return []any{
		key.group, key.consumer,
		mapSlice(retries, func(r group.Retry) int64 { return r.Letter }),
		mapSlice(retries, func(r group.Retry) int32 { return int32(r.Queue) }),
		mapSlice(retries, func(r group.Retry) int64 { return r.Offset }),
	}
}

func (t *tx) unpark(key stateKey, retries []group.Retry) {
	t.queue(`DELETE FROM halfpast.retries WHERE ctid = ANY(ARRAY(
		SELECT (SELECT ctid FROM halfpast.retries
		        WHERE group_id = $1 AND consumer = $2 AND letter = u.letter AND queue = u.queue AND "offset" = u.n)
		FROM unnest($3::bigint[], $4::int[], $5::bigint[]) u (letter, queue, n)))`, retryKeyColumns(key, retries)...)
}

func (t *tx) park(key stateKey, retries []group.Retry) {
	args := append(retryKeyColumns(key, retries),
		mapSlice(retries, func(r group.Retry) int64 { return r.Due }),
		mapSlice(retries, func(r group.Retry) int32 { return int32(r.Failures) }),
		mapSlice(retries, func(r group.Retry) string { return r.Error }))
	t.queue(`INSERT INTO halfpast.retries (group_id, consumer, letter, queue, "offset", due_ms, failures, error)
		SELECT $1, $2, * FROM unnest($3::bigint[], $4::int[], $5::bigint[], $6::bigint[], $7::int[], $8::text[])`, args...)
}

// storeErrors queues the changes to the errors of messages that hold something up. An empty one deletes its row.
func (t *tx) storeErrors(key stateKey, changes map[group.Position]string) {
	var queues []int32
	var offsets []int64
	var causes []string
	for at, cause := range changes {
		queues = append(queues, int32(at.Queue))
		offsets = append(offsets, at.Offset)
		causes = append(causes, cause)
	}
	t.queue(`
		WITH u AS (
		    SELECT * FROM unnest($3::int[], $4::bigint[], $5::text[]) u (queue, n, error)
		), dropped AS (
		    DELETE FROM halfpast.hold_up_errors WHERE ctid = ANY(ARRAY(
		        SELECT (SELECT ctid FROM halfpast.hold_up_errors WHERE group_id = $1 AND consumer = $2 AND queue = u.queue AND "offset" = u.n)
		        FROM u WHERE error = ''))
		)
		INSERT INTO halfpast.hold_up_errors (group_id, consumer, queue, "offset", error)
		SELECT $1, $2, queue, n, error FROM u WHERE error <> ''
		ON CONFLICT (group_id, consumer, queue, "offset") DO UPDATE SET error = excluded.error`,
		key.group, key.consumer, queues, offsets, causes)
}

// letterRun is new dead letters of consecutive messages that died alike.
type letterRun struct {
	group.DeadLetter // the first
	count            int32
}

func (r *letterRun) continuedBy(letter group.DeadLetter) bool {
	next := r.DeadLetter
	next.Offset += int64(r.count)
	next.Letter += int64(r.count)
	return next == letter
}

// storeDeadLetters queues a step's dead letters. They are stamped under deathLock, which DeadLetters.Mark relies on.
func (t *tx) storeDeadLetters(s *Snapshot, letters []group.DeadLetter) {
	t.lockShared(stateLockClass, deathLock(s.Group.ID))
	var runs []letterRun
	for _, letter := range letters {
		switch {
		case letter.Again:
			t.queue(`UPDATE halfpast.dead_letters SET redriven = false, dead_at = clock_timestamp(), attempts = $4, error = $5
				WHERE group_id = $1 AND number = $2 AND consumer = $3`, s.Group.ID, letter.Letter, s.Consumer, letter.Attempts, letter.Error)
		case len(runs) > 0 && runs[len(runs)-1].continuedBy(letter):
			runs[len(runs)-1].count++
		default:
			runs = append(runs, letterRun{letter, 1})
		}
	}
	if len(runs) > 0 {
		t.copyLetters(s, runs)
	}
}

// copyLetters gives each new dead letter a copy of its message, so that it outlives retention. A row of the log is
// unpacked once for a whole run. If retention has just taken a message, the step fails as a conflict, and the next try
// counts that message as expired.
func (t *tx) copyLetters(s *Snapshot, runs []letterRun) {
	t.queue(`
		WITH letters AS (
		    INSERT INTO halfpast.dead_letters (group_id, consumer, number, queue, "offset", attempts, error, dead_at, stored_at, id, meta, body)
		    SELECT $1, $2, b.number + l.first_offset + m.n - b.first, b.queue, l.first_offset + m.n, b.attempts, b.error,
		           clock_timestamp(), l.stored_at, m.id, m.meta, m.body
		    FROM unnest($4::bigint[], $5::int[], $6::bigint[], $7::int[], $8::int[], $9::text[]) b (number, queue, first, count, attempts, error),
		    LATERAL (
		        SELECT first_offset, stored_at, messages FROM halfpast.log
		        WHERE topic_id = $3 AND queue = b.queue AND first_offset < b.first + b.count AND first_offset >= (
		            SELECT first_offset FROM halfpast.log
		            WHERE topic_id = $3 AND queue = b.queue AND first_offset <= b.first AND first_offset > b.first - $10::int
		            ORDER BY first_offset DESC LIMIT 1) OFFSET 0) l,
		    halfpast.unpack(l.messages) m
		    WHERE l.first_offset + m.n BETWEEN b.first AND b.first + b.count - 1
		    RETURNING octet_length(body) AS size)
		SELECT halfpast.expect(count(*) = (SELECT sum(n) FROM unnest($7) n), 'HP409'), coalesce(sum(size), 0) FROM letters`,
		s.Group.ID, s.Consumer, s.Group.Topic.ID,
		mapSlice(runs, func(r letterRun) int64 { return r.Letter }),
		mapSlice(runs, func(r letterRun) int32 { return int32(r.Queue) }),
		mapSlice(runs, func(r letterRun) int64 { return r.Offset }),
		mapSlice(runs, func(r letterRun) int32 { return r.count }),
		mapSlice(runs, func(r letterRun) int32 { return int32(r.Attempts) }),
		mapSlice(runs, func(r letterRun) string { return r.Error }),
		maxRowMessages,
	).each(func(row pgx.Row) error {
		var bytes int
		err := row.Scan(nil, &bytes)
		t.noteHeld(bytes)
		return err
	})
}
