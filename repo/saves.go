package repo

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/halfpast/halfpast/internal/mq/group"
)

// Save stores the next version of a snapshot with its effects, or fails with ErrConflict. Saves with no effects,
// which is what success makes, share a commit whatever their groups.
func (r States) Save(ctx context.Context, s *Snapshot, effects *group.Effects) error {
	if s.Version == 0 || !effects.None() {
		return r.write(ctx, func(t *tx) error {
			t.lock(stateLockClass, s.key().lock())
			r.save(t, s, effects)
			return nil
		})
	}
	job := r.newSaveJob(s)
	if err := r.saves.do(ctx, job, len(job.Row)+len(job.Entry)); err != nil {
		return err
	}
	if !job.saved {
		return ErrConflict
	}
	r.noteSaved(job)
	return nil
}

// saveJob is the next version of a snapshot, ready to be stored.
type saveJob struct {
	*Snapshot
	group.Write
	next  int64
	saved bool
}

// newSaveJob takes the next version from the clock, so that no two histories of a state share one.
func (r *database) newSaveJob(s *Snapshot) *saveJob {
	return &saveJob{Snapshot: s, Write: s.State.Write(), next: max(s.Version+1, r.Now().UnixMicro())}
}

func (r *database) noteSaved(job *saveJob) {
	job.State.Written(job.Write)
	job.setState(job.State, job.next)
	r.events.TopicChanged.emit(job.Group.Topic.ID)
}

func (j *saveJob) seenUntil() pgtype.Int8 {
	return pgtype.Int8{Int64: j.State.SeenUntil, Valid: j.Consumer != "" && !j.State.Absent}
}

func (j *saveJob) touchesJournal() bool { return j.HadJournal || j.Entry != nil }

// deleteVersion deletes a version of a state if it, the group's version and the era still hold. It only tries the
// locks, so that one busy group holds up no other. The next version is written only if this deletes a row.
const deleteVersion = `
	DELETE FROM halfpast.group_states
	WHERE group_id = $2 AND consumer = $3 AND version = $4 AND $7 = pg_postmaster_start_time()
	  AND $6 = (SELECT revision FROM halfpast.groups WHERE id = $2) AND pg_try_advisory_xact_lock($1::int, $8::int)
	  AND ($3 = '' OR pg_try_advisory_xact_lock_shared($1::int, $11::int))`

// swapRow replaces a state that is one row.
const swapRow = `
	WITH old AS (` + deleteVersion + `
	RETURNING group_id, consumer, journal_from
	), new AS (
	    INSERT INTO halfpast.group_states (group_id, consumer, version, seen_until_ms, state)
	    SELECT group_id, consumer, $5, $9, $10 FROM old
	) `

// swapWithJournal is swapRow for a state that has, or had, a journal. It adds an entry ($12) if there is one. Unless
// that follows the stored entries ($13), it deletes those. Their range starts at journal_from, so that the delete
// never walks older ones that another client's snapshot keeps.
const swapWithJournal = `
	WITH old AS (` + deleteVersion + `
	RETURNING group_id, consumer, journal_from
	), new AS (
	    INSERT INTO halfpast.group_states (group_id, consumer, version, seen_until_ms, state, journal_from)
	    SELECT group_id, consumer, $5, $9, $10, CASE WHEN $13 THEN journal_from WHEN $12::bytea IS NOT NULL THEN $5::bigint END FROM old
	), dropped AS (
	    DELETE FROM halfpast.group_journals
	    WHERE NOT $13 AND group_id = $2 AND consumer = $3 AND version >= (SELECT journal_from FROM old)
	), added AS (
	    INSERT INTO halfpast.group_journals (group_id, consumer, version, entry)
	    SELECT group_id, consumer, $5, $12 FROM old WHERE $12 IS NOT NULL
	) `

// swap queues replacing one state. The statement ends with a SELECT from old, which has a row if that succeeded.
func (t *tx) swap(j *saveJob, selectFromOld string) statement {
	args := t.swapArguments(j)
	if j.touchesJournal() {
		return t.queue(swapWithJournal+selectFromOld, append(args, j.Entry, j.Appends)...)
	}
	return t.queue(swapRow+selectFromOld, args...)
}

func (t *tx) swapArguments(j *saveJob) []any {
	return []any{
		t.space.class(stateLockClass), j.Group.ID, j.Consumer, j.Version, j.next, j.Group.Version, time.UnixMicro(j.Bounds.Era),
		j.key().lock(), j.seenUntil(), j.Row, groupLock(j.Group.ID),
	}
}

// swapRows is swapRow for many states in one statement. It returns the key of each that it replaced.
func (t *tx) swapRows(jobs []*saveJob) statement {
	var (
		groups, versions, nexts, groupVersions []int64
		consumers                              []string
		eras                                   []time.Time
		locks, groupLocks                      []int32
		seen                                   []pgtype.Int8
		rows                                   [][]byte
	)
	for _, j := range jobs {
		groups = append(groups, j.Group.ID)
		consumers = append(consumers, j.Consumer)
		versions = append(versions, j.Version)
		nexts = append(nexts, j.next)
		groupVersions = append(groupVersions, j.Group.Version)
		eras = append(eras, time.UnixMicro(j.Bounds.Era))
		locks = append(locks, j.key().lock())
		seen = append(seen, j.seenUntil())
		rows = append(rows, j.Row)
		groupLocks = append(groupLocks, groupLock(j.Group.ID))
	}
	return t.queue(`
		WITH u AS (
		    SELECT u.*, (SELECT ctid FROM halfpast.group_states
		                 WHERE group_id = u.group_id AND consumer = u.consumer AND version = u.version) AS place
		    FROM unnest($2::bigint[], $3::text[], $4::bigint[], $5::bigint[], $6::bigint[], $7::timestamptz[], $8::int[],
		                $9::bigint[], $10::bytea[], $11::int[])
		         u (group_id, consumer, version, next, group_version, era, lock, seen, state, group_lock)
		    WHERE era = pg_postmaster_start_time() AND group_version = (SELECT revision FROM halfpast.groups WHERE id = u.group_id)
		      AND pg_try_advisory_xact_lock($1::int, lock) AND (consumer = '' OR pg_try_advisory_xact_lock_shared($1::int, group_lock))
		), old AS (
		    DELETE FROM halfpast.group_states WHERE ctid = ANY(ARRAY(SELECT place FROM u)) RETURNING ctid
		)
		INSERT INTO halfpast.group_states (group_id, consumer, version, seen_until_ms, state)
		SELECT group_id, consumer, next, seen, state FROM u WHERE place = ANY(ARRAY(SELECT ctid FROM old))
		RETURNING group_id, consumer`,
		t.space.class(stateLockClass), groups, consumers, versions, nexts, groupVersions, eras, locks, seen, rows, groupLocks)
}

// flushSaves stores saves that have no effects, in one round trip. A conflict only leaves its job unsaved. If one job
// fails the transaction, the batcher tries each alone.
func (r *database) flushSaves(ctx context.Context, jobs []*saveJob) error {
	byKey := make(map[stateKey]*saveJob, len(jobs))
	var oneRow, alone []*saveJob
	for _, job := range jobs {
		job.saved = false
		if byKey[job.key()] != nil {
			continue // a second job for one state could only conflict
		}
		byKey[job.key()] = job
		if job.touchesJournal() {
			alone = append(alone, job)
		} else {
			oneRow = append(oneRow, job)
		}
	}
	markSaved := func(row pgx.Row) error {
		var key stateKey
		if err := row.Scan(&key.group, &key.consumer); err != nil {
			return err
		}
		byKey[key].saved = true
		return nil
	}
	if len(oneRow) == 1 { // the usual case, for which swapRow costs much less
		alone = append(alone, oneRow[0])
	}
	return r.write(ctx, func(t *tx) error {
		if len(oneRow) > 1 {
			t.swapRows(oneRow).each(markSaved)
		}
		for _, job := range alone {
			t.swap(job, `SELECT group_id, consumer FROM old`).each(markSaved)
		}
		return nil
	})
}

// save queues the next version of a locked state, and its effects.
func (r *database) save(t *tx, s *Snapshot, effects *group.Effects) {
	job := r.newSaveJob(s)
	t.shareGroupLock(s.key())
	if s.Version == 0 {
		t.insertFirstVersion(job)
	} else {
		t.swap(job, `SELECT halfpast.expect(count(*) = 1, 'HP409') FROM old`)
	}
	t.after = append(t.after, func() { r.noteSaved(job) })
	t.storeEffects(s, effects)
}

// insertFirstVersion queues storing the state of a new broadcast consumer.
func (t *tx) insertFirstVersion(j *saveJob) {
	t.queue(`SELECT halfpast.expect(EXISTS (SELECT FROM halfpast.groups WHERE id = $1 AND revision = $3)
		AND NOT EXISTS (SELECT FROM halfpast.group_states WHERE group_id = $1 AND consumer = $2)
		AND $4 = pg_postmaster_start_time(), 'HP409')`, j.Group.ID, j.Consumer, j.Group.Version, time.UnixMicro(j.Bounds.Era))
	t.queue(`INSERT INTO halfpast.group_states (group_id, consumer, version, seen_until_ms, state, journal_from)
		VALUES ($1, $2, $3, $4, $5, $6)`,
		j.Group.ID, j.Consumer, j.next, j.seenUntil(), j.Row, pgtype.Int8{Int64: j.next, Valid: j.Entry != nil})
	if j.Entry != nil {
		t.queue(`INSERT INTO halfpast.group_journals (group_id, consumer, version, entry) VALUES ($1, $2, $3, $4)`,
			j.Group.ID, j.Consumer, j.next, j.Entry)
	}
}
