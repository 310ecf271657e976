package repo

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

// States are the progress of groups: one state for a group, or one for each consumer of a broadcast group.
type States struct{ *database }

// Snapshot is one version of a group's state, with all that a step from it depends on.
type Snapshot struct {
	Group    *mq.Group
	Consumer string // "" unless the group is a broadcast one
	Version  int64  // 0 if the state is not stored
	State    *group.State
	Bounds   mq.Bounds
}

func (s *Snapshot) key() stateKey { return stateKey{s.Group.ID, s.Consumer} }

// Load brings a snapshot up to date. It needs only Group and Consumer, and keeps State if the version is the same.
func (r States) Load(ctx context.Context, s *Snapshot) error {
	return r.read(ctx, func(t *tx) error { return t.load(s) })
}

func (t *tx) load(s *Snapshot) error {
	var groupVersion, version int64
	var encoded []byte
	if s.State == nil {
		s.Version = 0
	}
	t.queue(`
		SELECT g.version, coalesce(s.version, 0), CASE WHEN s.version <> $3 THEN s.state END
		FROM halfpast.groups g LEFT JOIN LATERAL (
		    SELECT version, state FROM halfpast.group_states WHERE group_id = g.id AND consumer = $2
		    ORDER BY version DESC LIMIT 1) s ON true
		WHERE g.id = $1`, s.Group.ID, s.Consumer, s.Version).scan(&groupVersion, &version, &encoded)
	topic := s.Group.Topic
	bounds := t.bounds([]int64{topic.ID}) // after the state, so that no cursor is past its head
	if err := t.flush(); err != nil {
		return err
	}
	if groupVersion == 0 || bounds[topic.ID] == nil {
		return mq.NoGroup(topic.Name, s.Group.Name)
	}
	if groupVersion != s.Group.Version {
		g, err := t.group(topic.Name, s.Group.Name, `g.id = $1`, s.Group.ID)
		if err != nil {
			return err
		}
		s.Group = g
	}
	var err error
	if s.Version, s.Bounds = version, *bounds[topic.ID]; version == 0 {
		s.State = group.NewState(make([]int64, topic.Queues))
		s.State.Absent = true
	} else if encoded != nil {
		s.State, err = group.Decode(encoded)
	}
	return err
}

// Save stores the next version of a snapshot with its effects, or fails with ErrConflict. Saves with no effects,
// which is what success makes, share one statement whatever their groups.
func (r States) Save(ctx context.Context, s *Snapshot, effects *group.Effects) error {
	if s.Version == 0 || !effects.None() {
		return r.write(ctx, func(t *tx) error {
			t.lock(stateLockClass, s.key().lock())
			r.save(t, s, effects)
			return nil
		})
	}
	job := r.newSaveJob(s)
	if err := r.saves.do(ctx, job, len(job.state)); err != nil {
		return err
	}
	if !job.saved {
		return ErrConflict
	}
	s.Version = job.next
	r.events.TopicChanged.emit(s.Group.Topic.ID)
	return nil
}

// Step locks a state, brings the snapshot up to date and stores what fn makes of it. It is for when Save would lose
// to other nodes. fn returns nil if it changed nothing.
func (r States) Step(ctx context.Context, s *Snapshot, fn func(Reader) (*group.Effects, error)) error {
	return r.write(ctx, func(t *tx) error {
		t.lock(stateLockClass, s.key().lock())
		if err := t.load(s); err != nil {
			return err
		}
		effects, err := fn(Reader{tx: t})
		if err == nil && effects != nil {
			r.save(t, s, effects)
		}
		return err
	})
}

// change makes one locked step, for an operator or for upkeep. fn may queue statements of its own.
func (r *database) change(ctx context.Context, g *mq.Group, consumer string, fn func(*tx, *group.Machine) error) error {
	return retry(ErrConflict, func() error {
		s := Snapshot{Group: g, Consumer: consumer}
		return (States{r}).Step(ctx, &s, func(reader Reader) (*group.Effects, error) {
			m := group.Begin(s.State, s.Group, s.Bounds, r.Now())
			if err := fn(reader.tx, m); err != nil || !m.Dirty {
				return nil, err
			}
			return &m.Effects, nil
		})
	})
}

type saveJob struct {
	*Snapshot
	state []byte
	next  int64
	saved bool
}

// newSaveJob takes the next version from the clock, so that no two histories of a state share one.
func (r *database) newSaveJob(s *Snapshot) *saveJob {
	return &saveJob{Snapshot: s, state: s.State.Encode(), next: max(s.Version+1, r.Now().UnixMicro())}
}

func (j *saveJob) seenUntil() pgtype.Int8 {
	return pgtype.Int8{Int64: j.State.SeenUntil, Valid: j.Consumer != "" && !j.State.Absent}
}

// swapStates replaces each state whose version, group version and era still hold. It only tries each state's lock, so
// that one busy group holds up no other. A version is written only if deleting its predecessor returned a row.
const swapStates = `
	WITH u AS (
	    SELECT u.*, (SELECT ctid FROM halfpast.group_states
	                 WHERE group_id = u.group_id AND consumer = u.consumer AND version = u.version) AS place
	    FROM unnest($2::bigint[], $3::text[], $4::bigint[], $5::bigint[], $6::bigint[], $7::timestamptz[], $8::int[],
	                $9::bigint[], $10::bytea[], $11::int[]) u (group_id, consumer, version, next, group_version, era, lock, seen, state, group_lock)
	    WHERE era = pg_postmaster_start_time() AND group_version = (SELECT version FROM halfpast.groups WHERE id = u.group_id)
	      AND pg_try_advisory_xact_lock($1::int, lock) AND (consumer = '' OR pg_try_advisory_xact_lock_shared($1::int, group_lock))
	), old AS (
	    DELETE FROM halfpast.group_states WHERE ctid = ANY(ARRAY(SELECT place FROM u)) RETURNING ctid
	)
	INSERT INTO halfpast.group_states (group_id, consumer, version, seen_until_ms, state)
	SELECT group_id, consumer, next, seen, state FROM u WHERE place = ANY(ARRAY(SELECT ctid FROM old))
	RETURNING group_id, consumer`

// swapState is swapStates for one state, which is the usual case and costs much less.
const swapState = `
	WITH old AS (
	    DELETE FROM halfpast.group_states
	    WHERE group_id = $2 AND consumer = $3 AND version = $4 AND $7 = pg_postmaster_start_time()
	      AND $6 = (SELECT version FROM halfpast.groups WHERE id = $2) AND pg_try_advisory_xact_lock($1::int, $8::int)
	      AND ($3 = '' OR pg_try_advisory_xact_lock_shared($1::int, $11::int))
	    RETURNING group_id, consumer
	), new AS (
	    INSERT INTO halfpast.group_states (group_id, consumer, version, seen_until_ms, state)
	    SELECT group_id, consumer, $5, $9, $10 FROM old
	) `

func (j *saveJob) args() []any {
	return []any{
		stateLockClass, j.Group.ID, j.Consumer, j.Version, j.next, j.Group.Version, time.UnixMicro(j.Bounds.Era),
		j.key().lock(), j.seenUntil(), j.state, groupLock(j.Group.ID),
	}
}

func swapArgs(jobs []*saveJob) []any {
	var (
		groups, versions, nexts, groupVersions []int64
		consumers                              []string
		eras                                   []time.Time
		locks, groupLocks                      []int32
		seen                                   []pgtype.Int8
		states                                 [][]byte
	)
	for _, j := range jobs {
		groups, consumers, locks = append(groups, j.Group.ID), append(consumers, j.Consumer), append(locks, j.key().lock())
		versions, nexts, groupVersions = append(versions, j.Version), append(nexts, j.next), append(groupVersions, j.Group.Version)
		eras, seen, states = append(eras, time.UnixMicro(j.Bounds.Era)), append(seen, j.seenUntil()), append(states, j.state)
		groupLocks = append(groupLocks, groupLock(j.Group.ID))
	}
	return []any{stateLockClass, groups, consumers, versions, nexts, groupVersions, eras, locks, seen, states, groupLocks}
}

func (r *database) flushSaves(ctx context.Context, jobs []*saveJob) error {
	byKey := make(map[stateKey]*saveJob, len(jobs))
	var distinct []*saveJob // a second job for one state could only conflict
	for _, job := range jobs {
		if job.saved = false; byKey[job.key()] == nil {
			byKey[job.key()], distinct = job, append(distinct, job)
		}
	}
	return r.write(ctx, func(t *tx) error {
		var swap statement
		if len(distinct) == 1 {
			swap = t.queue(swapState+`SELECT * FROM old`, distinct[0].args()...)
		} else {
			swap = t.queue(swapStates, swapArgs(distinct)...)
		}
		swap.each(func(row pgx.Row) error {
			var key stateKey
			err := row.Scan(&key.group, &key.consumer)
			if err == nil {
				byKey[key].saved = true
			}
			return err
		})
		return nil
	})
}

// save queues the next version of a locked state, and its effects.
func (r *database) save(t *tx, s *Snapshot, effects *group.Effects) {
	job := r.newSaveJob(s)
	t.shareGroupLock(s.key())
	if s.Version == 0 {
		t.queue(`SELECT halfpast.require(EXISTS (SELECT FROM halfpast.groups WHERE id = $1 AND version = $3)
			AND NOT EXISTS (SELECT FROM halfpast.group_states WHERE group_id = $1 AND consumer = $2)
			AND $4 = pg_postmaster_start_time(), 'HP409')`, s.Group.ID, s.Consumer, s.Group.Version, time.UnixMicro(s.Bounds.Era))
		t.queue(`INSERT INTO halfpast.group_states (group_id, consumer, version, seen_until_ms, state) VALUES ($1, $2, $3, $4, $5)`,
			s.Group.ID, s.Consumer, job.next, job.seenUntil(), job.state)
	} else {
		t.queue(swapState+`SELECT halfpast.require(count(*) = 1, 'HP409') FROM old`, job.args()...)
	}
	t.after = append(t.after, func() {
		s.Version = job.next
		r.events.TopicChanged.emit(s.Group.Topic.ID)
	})
	t.park(s, effects)
	t.storeDeadLetters(s, effects)
}

func (t *tx) park(s *Snapshot, effects *group.Effects) {
	columns := func(retries []group.Retry) []any {
		var letters, offsets, dues []int64
		var queues, failures []int32
		var causes []string
		for _, r := range retries {
			letters, queues, offsets = append(letters, r.Letter), append(queues, int32(r.Queue)), append(offsets, r.Offset)
			dues, failures, causes = append(dues, r.Due), append(failures, int32(r.Failures)), append(causes, r.Error)
		}
		return []any{s.Group.ID, s.Consumer, letters, queues, offsets, dues, failures, causes}
	}
	if len(effects.Unpark) > 0 {
		t.queue(`DELETE FROM halfpast.retries WHERE ctid = ANY(ARRAY(
			SELECT (SELECT ctid FROM halfpast.retries
			        WHERE group_id = $1 AND consumer = $2 AND letter = u.letter AND queue = u.queue AND "offset" = u.n)
			FROM unnest($3::bigint[], $4::int[], $5::bigint[]) u (letter, queue, n)))`, columns(effects.Unpark)[:5]...)
	}
	if len(effects.Park) > 0 {
		t.queue(`INSERT INTO halfpast.retries (group_id, consumer, letter, queue, "offset", due_ms, failures, error)
			SELECT $1, $2, * FROM unnest($3::bigint[], $4::int[], $5::bigint[], $6::bigint[], $7::int[], $8::text[])`,
			columns(effects.Park)...)
	}
}
