package repo

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/mq"
)

// The lookup index stays off the write path. Once a topic has runMessages that are not indexed, they are written as a
// run of lookupSlots rows. A lookup probes one slot of each run, and scans the log past the last run.
const (
	runMessages    = 32_768
	maxRunMessages = 131_072 // when the indexer is behind; bounds its memory
	lookupSlots    = 512     // a storage format
)

func slotOf(hash int32) int32 { return hash % lookupSlots }

// unindexed is a FROM list whose u has, for each queue b of the topic t, the first offset that no run covers.
const unindexed = `halfpast.topics t
	LEFT JOIN LATERAL (SELECT run, marks FROM halfpast.lookup_runs WHERE topic_id = t.id ORDER BY run DESC LIMIT 1) r ON true,
	LATERAL (SELECT * FROM halfpast.bounds WHERE topic_id = t.id OFFSET 0) b,
	LATERAL (SELECT greatest(b.floor, r.marks[b.queue + 1]) AS mark) u`

// Index writes a run for each topic that needs one, and reports whether it wrote any.
func (r Upkeep) Index(ctx context.Context) (more bool, err error) {
	var topics []int64
	err = r.read(ctx, func(t *tx) error {
		collect(t.queue(`SELECT t.id FROM `+unindexed+` GROUP BY t.id HAVING sum(b.head - u.mark) >= $1::int`, runMessages),
			&topics, func(id *int64) []any { return []any{id} })
		return nil
	})
	for i := 0; i < len(topics) && err == nil; i++ {
		err = r.write(ctx, func(t *tx) error {
			locked, err := t.tryLock(topicLockClass, topicLock(topics[i]))
			if !locked {
				return err
			}
			more = true
			return t.writeRun(topics[i])
		})
	}
	return more, err
}

func (t *tx) writeRun(topicID int64) error {
	var run int64
	var marks, heads []int64
	t.queue(`SELECT coalesce(max(r.run), 0) + 1, array_agg(u.mark ORDER BY b.queue), array_agg(b.head ORDER BY b.queue)
		FROM `+unindexed+` WHERE t.id = $1`, topicID).scan(&run, &marks, &heads)
	if err := t.flush(); err != nil {
		return err
	}
	var hashes [lookupSlots][]int32
	var positions [lookupSlots][]int64
	room := int64(maxRunMessages)
	for queue := range marks {
		take := min(heads[queue]-marks[queue], room)
		room -= take
		t.queue(`SELECT first_offset, count, hashes FROM halfpast.log
			WHERE topic_id = $1 AND queue = $2 AND first_offset >= $3 AND first_offset < $4 ORDER BY first_offset`,
			topicID, queue, marks[queue], marks[queue]+take).each(func(row pgx.Row) error {
			var first, count int64
			var rowHashes []int32
			err := row.Scan(&first, &count, &rowHashes)
			marks[queue] = first + count
			for _, hash := range rowHashes {
				slot := slotOf(hash)
				hashes[slot], positions[slot] = append(hashes[slot], hash), append(positions[slot], first*mq.MaxQueues+int64(queue))
			}
			return err
		})
	}
	if err := t.flush(); err != nil || maxRunMessages-room < runMessages { // else another node has just done it
		return err
	}
	t.queue(`INSERT INTO halfpast.lookup_runs (topic_id, run, marks) VALUES ($1, $2, $3)`, topicID, run, marks)
	for slot := range hashes {
		if len(hashes[slot]) > 0 {
			t.queue(`INSERT INTO halfpast.lookup_slots (topic_id, run, slot, hashes, positions) VALUES ($1, $2, $3, $4, $5)`,
				topicID, run, slot, hashes[slot], positions[slot])
		}
	}
	return nil
}

// dropRuns deletes a few runs whose messages retention has all taken.
func (t *tx) dropRuns(topicID int64) {
	t.queue(`
		WITH runs AS (
		    DELETE FROM halfpast.lookup_runs WHERE topic_id = $1 AND run = ANY(ARRAY(
		        SELECT run FROM (SELECT run, marks FROM halfpast.lookup_runs WHERE topic_id = $1 ORDER BY run LIMIT 64) r
		        WHERE NOT EXISTS (SELECT FROM halfpast.floors WHERE topic_id = $1 AND floor < r.marks[queue + 1])))
		    RETURNING run)
		DELETE FROM halfpast.lookup_slots WHERE topic_id = $1 AND run = ANY(ARRAY(SELECT run FROM runs))`, topicID)
}
