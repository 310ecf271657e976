package repo

import (
	"slices"
	"strconv"
	"time"
)

// Each queue's log is measured in stretches. A measurement reads the rows that have been appended since the last one,
// and those of the one stretch that retention has cut into. The rest it takes from a running total.
const (
	stretchRows = 1024
	// stretchQueues is how many queues one statement measures.
	stretchQueues = 64
	// logStep is how long one step goes on to further stretches.
	logStep = 500 * time.Millisecond
)

// bareMessageBytes is what a row of the log has for a message besides its body, at the least.
const bareMessageBytes = packedHeaderBytes + len(`{"published_at":"2006-01-02T15:04:05Z"}`)

// logRowSize is the SQL for the bodies of a row of the log, with any tags, keys and properties. To leave those out
// would be to read every message.
var logRowSize = `greatest(bytes - count * ` + strconv.Itoa(bareMessageBytes) + `, 0)`

// queueTally is how far a queue has been measured.
type queueTally struct {
	queueKey
	bytes int64
	cut   bool // retention has taken some of what was measured
	grown bool // there are rows that have not been measured
}

// lastStretch is the last stretch of the queue f.
const lastStretch = `SELECT *, ctid AS place FROM halfpast.log_stretches WHERE topic_id = f.topic_id AND queue = f.queue
	ORDER BY end_offset DESC LIMIT 1`

// measureLog returns the size of the logs, and whether it has come to the end of them. It needs the tally locked.
func (t *tx) measureLog() (bytes int64, done bool, err error) {
	queues, err := t.queueTallies()
	if err != nil {
		return 0, false, err
	}
	var cut, grown []queueKey
	for _, q := range queues {
		if q.cut {
			cut = append(cut, q.queueKey)
		}
		if q.grown {
			grown = append(grown, q.queueKey)
		}
	}
	done = true
	if len(cut)+len(grown) > 0 {
		done, err = t.updateStretches(cut, grown)
		if err != nil {
			return 0, false, err
		}
		queues, err = t.queueTallies()
	}
	for _, q := range queues {
		bytes += q.bytes
	}
	return bytes, done, err
}

func (t *tx) queueTallies() (queues []queueTally, err error) {
	collect(t.queue(`
		SELECT f.topic_id, f.queue, coalesce(last.upto - first.upto + first.bytes, 0), coalesce(first.first_offset < f.floor, false),
		       (SELECT true FROM halfpast.log
		        WHERE topic_id = f.topic_id AND queue = f.queue AND first_offset >= greatest(f.floor, last.end_offset)
		        ORDER BY first_offset LIMIT 1) IS NOT NULL
		FROM halfpast.floors f
		LEFT JOIN LATERAL (
		    SELECT * FROM halfpast.log_stretches WHERE topic_id = f.topic_id AND queue = f.queue ORDER BY end_offset LIMIT 1) first ON true
		LEFT JOIN LATERAL (`+lastStretch+`) last ON true`), &queues, func(q *queueTally) []any {
		return []any{&q.topic, &q.queue, &q.bytes, &q.cut, &q.grown}
	})
	err = t.flush()
	return queues, err
}

// updateStretches takes out what retention has cut, and adds what has been appended for as long as a step lasts.
func (t *tx) updateStretches(cut, grown []queueKey) (done bool, err error) {
	for some := range slices.Chunk(cut, stretchQueues) {
		t.queue(cutStretches, queueArguments(some)...)
	}
	if err := t.flush(); err != nil {
		return false, err
	}
	started := time.Now()
	for len(grown) > 0 && time.Since(started) < logStep {
		some := grown[:min(len(grown), stretchQueues)]
		grown = grown[len(some):]
		collect(t.queue(addStretches, append(queueArguments(some), stretchRows)...), &grown, func(k *queueKey) []any {
			return []any{&k.topic, &k.queue}
		})
		if err := t.flush(); err != nil {
			return false, err
		}
	}
	return len(grown) == 0, nil
}

func queueArguments(queues []queueKey) []any {
	return []any{mapSlice(queues, func(k queueKey) int64 { return k.topic }), mapSlice(queues, func(k queueKey) int32 { return int32(k.queue) })}
}

// namedFloors is a FROM list whose f is the floors of the queues in $1 and $2.
const namedFloors = `unnest($1::bigint[], $2::int[]) u (topic_id, queue),
	LATERAL (SELECT * FROM halfpast.floors WHERE topic_id = u.topic_id AND queue = u.queue OFFSET 0) f`

// cutStretches deletes the stretches that are below each floor, and measures again the one that it has cut into.
var cutStretches = `
	WITH gone AS (
	    DELETE FROM halfpast.log_stretches WHERE ctid = ANY(ARRAY(
	        SELECT s.ctid FROM ` + namedFloors + `, LATERAL (
	            SELECT ctid FROM halfpast.log_stretches WHERE topic_id = f.topic_id AND queue = f.queue AND end_offset <= f.floor OFFSET 0) s)))
	UPDATE halfpast.log_stretches s SET (first_offset, log_rows, bytes) = (
	    SELECT f.floor, l.log_rows, l.bytes FROM halfpast.floors f, LATERAL (
	        SELECT count(*) AS log_rows, coalesce(sum(` + logRowSize + `), 0) AS bytes FROM halfpast.log
	        WHERE topic_id = f.topic_id AND queue = f.queue AND first_offset >= f.floor AND first_offset < s.end_offset) l
	    WHERE f.topic_id = s.topic_id AND f.queue = s.queue)
	WHERE ctid = ANY(ARRAY(
	    SELECT s.ctid FROM ` + namedFloors + `, LATERAL (
	        SELECT ctid, first_offset FROM halfpast.log_stretches WHERE topic_id = f.topic_id AND queue = f.queue AND end_offset > f.floor
	        ORDER BY end_offset LIMIT 1) s
	    WHERE s.first_offset < f.floor))`

// addStretches measures up to $3 more rows of each queue, and returns the queues that may have more still. They join
// the last stretch if they fit in it.
var addStretches = `
	WITH added AS (
	    SELECT f.topic_id, f.queue, l.*, coalesce(last.upto, 0) + l.bytes AS upto,
	           joined.place, joined.first_offset AS joined_offset, joined.log_rows AS joined_rows, joined.bytes AS joined_bytes
	    FROM ` + namedFloors + `
	    LEFT JOIN LATERAL (` + lastStretch + `) last ON true
	    CROSS JOIN LATERAL (
	        SELECT min(first_offset) AS first_offset, max(first_offset + count) AS end_offset, count(*) AS log_rows, sum(size) AS bytes
	        FROM (SELECT first_offset, count, ` + logRowSize + ` AS size FROM halfpast.log
	              WHERE topic_id = f.topic_id AND queue = f.queue AND first_offset >= greatest(f.floor, last.end_offset)
	              ORDER BY first_offset LIMIT $3::int) r) l
	    LEFT JOIN LATERAL (SELECT last.* WHERE last.log_rows + l.log_rows <= $3::int) joined ON true
	    WHERE l.log_rows > 0
	), replaced AS (
	    DELETE FROM halfpast.log_stretches WHERE ctid = ANY(ARRAY(SELECT place FROM added WHERE place IS NOT NULL))
	), stored AS (
	    INSERT INTO halfpast.log_stretches (topic_id, queue, first_offset, end_offset, log_rows, bytes, upto)
	    SELECT topic_id, queue, coalesce(joined_offset, first_offset), end_offset,
	           coalesce(joined_rows, 0) + log_rows, coalesce(joined_bytes, 0) + bytes, upto
	    FROM added)
	SELECT topic_id, queue FROM added WHERE log_rows = $3::int`
