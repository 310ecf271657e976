package repo

import (
	"context"
	"errors"
	"fmt"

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
	// State is set to nil by a caller whose step was not stored, so that the next load gives what is stored.
	State  *group.State
	Bounds mq.Bounds

	// journaled is State, if that has a journal. It outlives a step that was not stored, as it can undo that step, so
	// the next load needs only the entries that are newer than Version.
	journaled *group.State
}

func (s *Snapshot) key() stateKey { return stateKey{s.Group.ID, s.Consumer} }

// setState records a state as it is stored.
func (s *Snapshot) setState(state *group.State, version int64) {
	s.State = state
	s.Version = version
	s.journaled = nil
	if state != nil && state.HasJournal() {
		s.journaled = state
	}
}

// Load brings a snapshot up to date. It needs only Group and Consumer, and keeps State if the version is the same.
func (r States) Load(ctx context.Context, s *Snapshot) error {
	return r.read(ctx, func(t *tx) error { return t.load(s) })
}

// loadState reads a group's version and the newest version of one of its states, unless that is $3. If the caller has
// the journal up to version $4, and that is still part of this journal, only the later entries are read.
const loadState = `
	SELECT g.revision, coalesce(s.version, 0), CASE WHEN s.version <> $3 THEN s.state END, s.continues IS TRUE,
	       CASE WHEN s.version <> $3 AND s.journal_from IS NOT NULL THEN ARRAY(
	           SELECT entry FROM halfpast.group_journals
	           WHERE group_id = $1 AND consumer = $2 AND version >= CASE WHEN s.continues THEN $4 + 1 ELSE s.journal_from END
	           ORDER BY version) END
	FROM halfpast.groups g LEFT JOIN LATERAL (
	    SELECT version, state, journal_from, CASE WHEN journal_from <= $4::bigint THEN (
	        SELECT true FROM halfpast.group_journals WHERE group_id = $1 AND consumer = $2 AND version = $4) END AS continues
	    FROM halfpast.group_states WHERE group_id = g.id AND consumer = $2
	    ORDER BY version DESC LIMIT 1) s ON true
	WHERE g.id = $1`

// storedState is a version of a state as it was read.
type storedState struct {
	version   int64
	row       []byte
	entries   [][]byte
	continues bool // the entries are only those that the caller lacks
}

func (t *tx) load(s *Snapshot) error {
	var cachedVersion, journalVersion int64
	if s.State != nil {
		cachedVersion = s.Version
	}
	if s.journaled != nil {
		journalVersion = s.Version
	}
	var groupVersion int64
	var stored storedState
	topic := s.Group.Topic
	t.queue(loadState, s.Group.ID, s.Consumer, cachedVersion, journalVersion).
		scan(&groupVersion, &stored.version, &stored.row, &stored.continues, &stored.entries)
	bounds := t.bounds([]int64{topic.ID}) // after the state, so that no cursor is past its head
	if err := t.flush(); err != nil {
		return err
	}
	if groupVersion == 0 || bounds[topic.ID] == nil {
		return mq.NoGroup(topic.Name, s.Group.Name)
	}
	// A history that a failover has lost may have given its versions to other settings and another state.
	newEra := s.Bounds.Era != 0 && s.Bounds.Era != bounds[topic.ID].Era
	if newEra || groupVersion != s.Group.Version || s.Group.Unreadable != nil {
		g, err := t.group(topic.Name, s.Group.Name, `g.id = $1`, s.Group.ID)
		if err != nil {
			return err
		}
		s.Group = g
	}
	s.Bounds = *bounds[topic.ID]
	if newEra {
		s.setState(nil, 0)
		return t.load(s)
	}
	if stored.version != 0 && stored.version == cachedVersion {
		return nil
	}
	state, err := s.read(stored)
	s.setState(state, stored.version)
	return err
}

func (s *Snapshot) read(stored storedState) (*group.State, error) {
	switch {
	case stored.version == 0 && s.Consumer == "" && s.Group.Mode != mq.ModeBroadcast:
		return nil, mq.UnreadableGroup(s.Group, errNoState)
	case stored.version == 0:
		state := group.NewState(make([]int64, s.Group.Topic.Queues))
		state.Absent = true
		return state, nil
	case !stored.continues:
		return decodeState(s.Group, stored)
	}
	if err := s.journaled.Advance(stored.row, stored.entries...); err != nil {
		return nil, mq.UnreadableGroup(s.Group, err)
	}
	return s.journaled, nil
}

// errNoState is why a group that is not a broadcast one cannot be read if it has no state, as it was created with one.
var errNoState = errors.New("its state is missing")

func decodeState(g *mq.Group, stored storedState) (*group.State, error) {
	state, err := group.Decode(stored.row, stored.entries...)
	if err == nil && len(state.Queues) != g.Topic.Queues {
		err = fmt.Errorf("its state has %d queues, and its topic %d", len(state.Queues), g.Topic.Queues)
	}
	if err != nil {
		return nil, mq.UnreadableGroup(g, err)
	}
	return state, nil
}

// Step locks a state, brings the snapshot up to date and stores what fn makes of it. It is for when Save would lose
// to other nodes. fn returns nil if it changed nothing.
func (r States) Step(ctx context.Context, s *Snapshot, fn func(Reader) (*group.Effects, error)) error {
	return r.write(ctx, func(t *tx) error {
		t.lock(stateLockClass, s.key().lock())
		if err := t.load(s); err != nil {
			return err
		}
		effects, err := fn(Reader{repo: r.database, ctx: ctx, tx: t})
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
		return States{r}.Step(ctx, &s, func(reader Reader) (*group.Effects, error) {
			m := group.Begin(s.State, s.Group, s.Bounds, r.Now())
			if err := fn(reader.tx, m); err != nil || !m.Dirty {
				return nil, err
			}
			return &m.Effects, nil
		})
	})
}

// deleteState queues deleting a locked state that has no retries or dead letters.
func (t *tx) deleteState(key stateKey) {
	t.shareGroupLock(key)
	t.queue(`
		WITH journal AS (DELETE FROM halfpast.group_journals WHERE group_id = $1 AND consumer = $2),
		     errors AS (DELETE FROM halfpast.hold_up_errors WHERE group_id = $1 AND consumer = $2)
		DELETE FROM halfpast.group_states WHERE group_id = $1 AND consumer = $2`, key.group, key.consumer)
}
