package repo

import (
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

// failureKey names a message of one state.
type failureKey struct {
	state stateKey
	place Place
}

// failure is what a row of retries, dead_letters or hold_up_errors says of a message.
type failure struct {
	attempts int
	cause    string
	dead     bool
}

// addProgress says where each of a topic's groups stands with each message.
func (r *database) addProgress(t *tx, topic mq.TopicRef, found []mq.Found) error {
	groups, err := r.readStatuses(t, `t.id = $1 ORDER BY g.name`, topic.ID)
	if err != nil {
		return err
	}
	failures, err := t.failures(groups, found)
	if err != nil {
		return err
	}
	for i := range found {
		f := &found[i]
		for _, g := range groups {
			for _, state := range g.States[:min(len(g.States), mq.MaxPage)] {
				p := mq.Progress{Group: g.Group.Name, Consumer: state.Consumer, Status: mq.ProgressWaiting}
				if f.Stage == mq.StageStored { // one that is not in the log yet is waiting for all
					key := failureKey{stateKey{g.Group.ID, state.Consumer}, Place{f.Message.Queue, f.Message.Offset}}
					state.describe(&p, f.Message, failures[key])
				}
				if !state.Absent || p.Status == mq.ProgressDead {
					f.Groups = append(f.Groups, p)
				}
			}
		}
	}
	return nil
}

// failures returns what the rows of the groups say of the stored messages among those found.
func (t *tx) failures(groups []*GroupStatus, found []mq.Found) (map[failureKey]*failure, error) {
	stored := slices.DeleteFunc(slices.Clone(found), func(f mq.Found) bool { return f.Stage != mq.StageStored })
	failures := map[failureKey]*failure{}
	t.queue(`
		SELECT g.id, f.* FROM unnest($1::bigint[]) g (id), unnest($2::int[], $3::bigint[], $4::uuid[]) m (queue, n, id), LATERAL (
		    SELECT consumer, queue, "offset", attempts, error, NOT redriven
		    FROM (SELECT * FROM halfpast.dead_letters WHERE id = m.id OFFSET 0) d WHERE group_id = g.id
		    UNION ALL
		    SELECT consumer, queue, "offset", failures, error, false FROM halfpast.retries
		    WHERE group_id = g.id AND consumer = '' AND letter = 0 AND queue = m.queue AND "offset" = m.n OFFSET 0) f`,
		mapSlice(groups, func(g *GroupStatus) int64 { return g.Group.ID }),
		mapSlice(stored, func(f mq.Found) int32 { return int32(f.Message.Queue) }),
		mapSlice(stored, func(f mq.Found) int64 { return f.Message.Offset }),
		mapSlice(stored, func(f mq.Found) [16]byte { return f.Message.ID }),
	).each(func(row pgx.Row) error {
		var key failureKey
		f := new(failure)
		err := row.Scan(&key.state.group, &key.state.consumer, &key.place.Queue, &key.place.Offset, &f.attempts, &f.cause, &f.dead)
		failures[key] = f
		return err
	})
	if err := t.flush(); err != nil {
		return nil, err
	}
	for _, g := range groups {
		for _, state := range g.States[:min(len(g.States), mq.MaxPage)] {
			if err := t.addHoldUps(failures, state, stored); err != nil {
				return nil, err
			}
		}
	}
	return failures, nil
}

// addHoldUps adds the errors of those of the messages that hold something up in a state.
func (t *tx) addHoldUps(failures map[failureKey]*failure, state *StateStatus, stored []mq.Found) error {
	var places []Place
	for _, f := range stored {
		if span, _ := state.Queues[f.Message.Queue].At(f.Message.Offset); span.HasError {
			places = append(places, Place{f.Message.Queue, f.Message.Offset})
		}
	}
	if len(places) == 0 {
		return nil
	}
	causes, err := t.holdUpErrors(state.Machine, state.Consumer, places)
	for _, place := range places {
		failures[failureKey{stateKey{state.Group.ID, state.Consumer}, place}] = &failure{cause: causes[place]}
	}
	return err
}

// describe fills in where the state stands with a stored message. f is nil if the message has no row.
func (s *StateStatus) describe(p *mq.Progress, m *mq.Message, f *failure) {
	q := &s.Queues[m.Queue]
	span, unfinished := q.At(m.Offset)
	if redriven, ok := q.RedrivenAt(m.Offset); ok {
		span, unfinished = redriven, true
	}
	for _, letter := range s.DeadLetters { // its last lease has just run out
		if letter.Queue == m.Queue && letter.Offset == m.Offset {
			f = &failure{attempts: letter.Attempts, cause: letter.Error, dead: true}
		}
	}
	set := func(status mq.ProgressStatus, attempt int, cause string) {
		p.Status = status
		p.Attempt = &attempt
		p.Error = cause
	}
	wait, waiting := q.Waiting[m.OrderHash()]
	switch {
	case unfinished && span.Phase == group.Leased:
		set(mq.ProgressInFlight, span.Failures+1, "")
	case unfinished && span.Phase == group.Lapsed:
		set(mq.ProgressRetrying, span.Failures+1, group.LeaseExpired)
	case unfinished && span.Outlived:
		set(mq.ProgressRetrying, span.Failures, group.LeaseExpired)
	case unfinished && span.HasError:
		set(mq.ProgressRetrying, span.Failures, f.cause)
	case unfinished && (span.Failures > 0 || span.Phase == group.Backoff):
		set(mq.ProgressRetrying, span.Failures, "")
	case f != nil && f.dead:
		set(mq.ProgressDead, f.attempts, f.cause)
	case f != nil:
		set(mq.ProgressRetrying, f.attempts, f.cause)
	case !unfinished && m.Offset < q.Next && (!waiting || m.Offset < wait.From):
		p.Status = mq.ProgressPassed
	}
}
