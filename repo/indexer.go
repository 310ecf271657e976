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
	maxDropRuns    = 64      // in one step of retention
)

func slotOf(hash int32) int32 { return hash % lookupSlots }

// unindexed is a subquery with a row of halfpast.bounds for each queue of a topic. It adds mark, the first offset that
// no run covers, and run, the number of the last run.
func unindexed(topicID string) string {
	return `(SELECT b.*, r.run, greatest(b.floor, r.ends[b.queue + 1]) AS mark
		FROM (SELECT) one
		LEFT JOIN (SELECT run, ends FROM halfpast.lookup_runs WHERE topic_id = ` + topicID + ` ORDER BY run DESC LIMIT 1) r ON true,
		(SELECT * FROM halfpast.bounds WHERE topic_id = ` + topicID + ` OFFSET 0) b)`
}

// run is one run of the index while it is being made.
type run struct {
	number    int64
	ends      []int64 // by queue: where the runs so far end
	hashes    [lookupSlots][]int32
	positions [lookupSlots][]int64
}

// Index writes a run if a topic needs one, and reports whether it did.
func (r Upkeep) Index(ctx context.Context, topicID int64) (wrote bool, err error) {
	err = r.write(ctx, func(t *tx) error {
		next := new(run)
		var heads []int64
		t.lock(upkeepLockClass, upkeepLock(topicID))
		t.queue(`SELECT coalesce(max(run), 0) + 1, array_agg(mark ORDER BY queue), array_agg(head ORDER BY queue)
			FROM `+unindexed(`$1`)+` b HAVING sum(head - mark) >= $2::int`, topicID, runMessages).scan(&next.number, &next.ends, &heads)
		if err := t.flush(); err != nil || heads == nil { // as when another node has just done it
			return err
		}
		if err := t.fillRun(topicID, next, heads); err != nil {
			return err
		}
		t.storeRun(topicID, next)
		wrote = true
		return nil
	})
	return wrote, err
}

// fillRun reads the hashes of the log from the ends of the earlier runs on, and moves those ends past them.
func (t *tx) fillRun(topicID int64, r *run, heads []int64) error {
	room := int64(maxRunMessages)
	for queue, mark := range r.ends {
		take := min(heads[queue]-mark, room)
		room -= take
		t.queue(`SELECT first_offset, count, hashes FROM halfpast.log
			WHERE topic_id = $1 AND queue = $2 AND first_offset >= $3 AND first_offset < $4 ORDER BY first_offset`,
			topicID, queue, mark, mark+take).each(func(row pgx.Row) error {
			var first, count int64
			var hashes []int32
			err := row.Scan(&first, &count, &hashes)
			r.ends[queue] = first + count
			for _, hash := range hashes {
				slot := slotOf(hash)
				r.hashes[slot] = append(r.hashes[slot], hash)
				r.positions[slot] = append(r.positions[slot], first*mq.MaxQueues+int64(queue))
			}
			return err
		})
	}
	return t.flush()
}

func (t *tx) storeRun(topicID int64, r *run) {
	t.queue(`INSERT INTO halfpast.lookup_runs (topic_id, run, ends) VALUES ($1, $2, $3)`, topicID, r.number, r.ends)
	for slot, hashes := range r.hashes {
		if len(hashes) > 0 {
			t.queue(`INSERT INTO halfpast.lookup_slots (topic_id, run, slot, hashes, positions) VALUES ($1, $2, $3, $4, $5)`,
				topicID, r.number, slot, hashes, r.positions[slot])
		}
	}
}

// dropRuns deletes a few runs whose messages retention has all taken.
func (t *tx) dropRuns(topicID int64) {
	t.queue(`
		WITH runs AS (
		    DELETE FROM halfpast.lookup_runs WHERE topic_id = $1 AND run = ANY(ARRAY(
		        SELECT run FROM (SELECT run, ends FROM halfpast.lookup_runs WHERE topic_id = $1 ORDER BY run LIMIT $2) r
		        WHERE NOT EXISTS (SELECT FROM halfpast.floors WHERE topic_id = $1 AND floor < r.ends[queue + 1])))
		    RETURNING run)
		DELETE FROM halfpast.lookup_slots WHERE topic_id = $1 AND run = ANY(ARRAY(SELECT run FROM runs))`, topicID, maxDropRuns)
}
