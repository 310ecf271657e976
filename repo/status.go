package repo

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

// GroupStatus is a group and its states as of now. Its cost does not grow with the backlog.
type GroupStatus struct {
	Group  *mq.Group
	Bounds mq.Bounds
	States []*StateStatus // by consumer
	Oldest time.Time      // stored_at of the oldest unfinished message; zero if there is none

	// Err says why the group's settings, or one of its states, cannot be read. States has those that can.
	Err error
}

// StateStatus is one state, with time applied to it but not stored.
type StateStatus struct {
	*group.Machine
	Consumer  string
	Committed []int64 // each queue's first unsettled offset; nil for an absent consumer
}

// Committed returns the first offset of each queue that some consumer has not settled, or its head. A group that
// cannot be read may need any message.
func (s *GroupStatus) Committed() []int64 {
	if s.Err != nil {
		return slices.Clone(s.Bounds.Floors)
	}
	offsets := slices.Clone(s.Bounds.Heads)
	for _, state := range s.States {
		for queue, offset := range state.Committed {
			offsets[queue] = min(offsets[queue], offset)
		}
	}
	return offsets
}

// Lag counts unfinished messages; in a broadcast group, those of the slowest consumer.
func (s *GroupStatus) Lag() (lag int64) {
	for _, state := range s.States {
		lag = max(lag, state.Lag())
	}
	return lag
}

// Dead counts dead letters.
func (s *GroupStatus) Dead() (dead int64) {
	for _, state := range s.States {
		dead += state.Dead
	}
	return dead
}

// GroupTotals are counts over all of a group's states.
type GroupTotals struct{ InFlight, Retrying, Blocked, Expired, TTLExpired, Finished int64 }

// Totals adds up the group's states.
func (s *GroupStatus) Totals() GroupTotals {
	totals := GroupTotals{Expired: s.Group.Expired}
	for _, state := range s.States {
		counts := state.Counts()
		totals.InFlight += counts.InFlight
		totals.Retrying += counts.Retrying
		totals.Blocked += counts.Blocked
		totals.Expired += state.Expired
		totals.TTLExpired += state.TTLExpired
		totals.Finished += state.Finished
	}
	return totals
}

// Status returns the status of one group, or a not-found error.
func (r Groups) Status(ctx context.Context, topic, name string) (status *GroupStatus, err error) {
	err = r.snapshot(ctx, func(t *tx) error {
		status, err = r.readStatus(t, topic, name)
		return err
	})
	return status, err
}

func (r *database) readStatus(t *tx, topic, name string) (*GroupStatus, error) {
	statuses, err := r.readStatuses(t, groupByName, topic, name)
	if err != nil {
		return nil, err
	}
	if len(statuses) == 0 {
		return nil, mq.NoGroup(topic, name)
	}
	return statuses[0], nil
}

// List returns a page of the groups whose topic/group matches one of the LIKE patterns, by topic and name.
func (r Groups) List(ctx context.Context, patterns []string, page mq.Page) (statuses []*GroupStatus, next *string, err error) {
	afterTopic, afterGroup, _ := strings.Cut(page.After.Text, "/")
	topics := mapSlice(patterns, func(pattern string) string { // so that the groups of other topics are never read
		topic, _, _ := strings.Cut(pattern, "/")
		return topic
	})
	statuses, err = r.statuses(ctx, `t.name LIKE ANY($1) AND t.name || '/' || g.name LIKE ANY($5)
		AND t.name >= $2 AND (t.name, g.name) > ($2, $3) ORDER BY t.name, g.name LIMIT $4`,
		topics, afterTopic, afterGroup, page.Limit+1, patterns)
	statuses, next = mq.Fill(statuses, page, func(s *GroupStatus) mq.PageKey {
		return mq.PageKey{Text: s.Group.Topic.Name + "/" + s.Group.Name}
	})
	return statuses, next, err
}

func (r *database) statuses(ctx context.Context, condition string, args ...any) (statuses []*GroupStatus, err error) {
	err = r.snapshot(ctx, func(t *tx) error {
		statuses, err = r.readStatuses(t, condition, args...)
		return err
	})
	return statuses, err
}

// readStatuses returns the statuses of the groups that meet a condition, as for groups. One that cannot be read does
// not fail the others: see GroupStatus.Err.
func (r *database) readStatuses(t *tx, condition string, args ...any) ([]*GroupStatus, error) {
	groups, err := t.groups(condition, args...)
	if err != nil || len(groups) == 0 {
		return nil, err
	}
	states := t.states(mapSlice(groups, func(g *mq.Group) int64 { return g.ID }))
	bounds := t.bounds(topicIDs(mapSlice(groups, func(g *mq.Group) mq.TopicRef { return g.Topic })))
	if err := t.flush(); err != nil {
		return nil, err
	}
	now := r.Now()
	statuses := make([]*GroupStatus, 0, len(groups))
	for _, g := range groups {
		if bounds[g.Topic.ID] != nil {
			status := groupStatus(g, *bounds[g.Topic.ID], states[g.ID], now)
			for _, state := range status.States {
				t.findCommitted(state)
			}
			statuses = append(statuses, status)
		}
	}
	if err := t.flush(); err != nil {
		return nil, err
	}
	t.oldest(statuses)
	return statuses, t.flush()
}

// consumerState is one of a group's states as it was read.
type consumerState struct {
	storedState
	consumer string
}

// states returns a map that the next flush fills with every state of the groups, from the last consumer to the first.
// It hops from each consumer's newest version to the next consumer's, and so never walks the dead versions between them.
func (t *tx) states(groupIDs []int64) map[int64][]consumerState {
	all := make(map[int64][]consumerState, len(groupIDs))
	rows := t.queue(`
		WITH RECURSIVE s AS (
		    SELECT n.* FROM unnest($1::bigint[]) g (id), LATERAL (
		        SELECT group_id, consumer, state, journal_from FROM halfpast.group_states WHERE group_id = g.id
		        ORDER BY consumer DESC, version DESC LIMIT 1) n
		    UNION ALL
		    SELECT n.* FROM s, LATERAL (
		        SELECT group_id, consumer, state, journal_from FROM halfpast.group_states
		        WHERE group_id = s.group_id AND consumer < s.consumer
		        ORDER BY consumer DESC, version DESC LIMIT 1) n
		    WHERE s.consumer <> ''
		)
		SELECT group_id, consumer, state, CASE WHEN journal_from IS NOT NULL THEN ARRAY(
		    SELECT entry FROM halfpast.group_journals
		    WHERE group_id = s.group_id AND consumer = s.consumer AND version >= s.journal_from ORDER BY version) END
		FROM s`, groupIDs)
	rows.each(func(row pgx.Row) error {
		var groupID int64
		var state consumerState
		err := row.Scan(&groupID, &state.consumer, &state.row, &state.entries)
		all[groupID] = append(all[groupID], state)
		return err
	})
	return all
}

// groupStatus decodes a group's states. It leaves out what needs more reads: Committed and Oldest.
func groupStatus(g *mq.Group, bounds mq.Bounds, states []consumerState, now time.Time) *GroupStatus {
	s := &GroupStatus{Group: g, Bounds: bounds, Err: g.Unreadable}
	if s.Err != nil {
		return s
	}
	if len(states) == 0 && g.Mode != mq.ModeBroadcast {
		s.Err = mq.UnreadableGroup(g, errNoState)
	}
	for _, stored := range slices.Backward(states) {
		state, err := decodeState(g, stored.storedState)
		if err != nil {
			s.Err = cmp.Or(s.Err, err)
			continue
		}
		s.States = append(s.States, &StateStatus{Machine: group.Begin(state, g, bounds, now), Consumer: stored.consumer})
	}
	return s
}

// findCommitted works out the committed offsets. They are whole after the next flush, as parked messages have a say.
func (t *tx) findCommitted(s *StateStatus) {
	m := s.Machine
	if m.Absent {
		return
	}
	s.Committed = make([]int64, len(m.Queues))
	for queue := range m.Queues {
		s.Committed[queue] = m.Queues[queue].Committed()
		if m.Queues[queue].Parked > 0 {
			t.queue(`SELECT "offset" FROM halfpast.retries
				WHERE group_id = $1 AND consumer = $2 AND letter = 0 AND queue = $3 AND "offset" BETWEEN $4 AND $5
				ORDER BY "offset" LIMIT 1`, m.Group.ID, s.Consumer, queue, m.Bounds.Floors[queue], s.Committed[queue]).
				scan(&s.Committed[queue])
		}
	}
}

// oldest queues finding when the oldest unfinished message of each group was stored.
func (t *tx) oldest(statuses []*GroupStatus) {
	var owners, queues []int32
	var topics, offsets []int64
	for i, s := range statuses {
		for queue, offset := range s.Committed() {
			if offset < s.Bounds.Heads[queue] {
				owners = append(owners, int32(i))
				topics = append(topics, s.Group.Topic.ID)
				queues = append(queues, int32(queue))
				offsets = append(offsets, offset)
			}
		}
	}
	if len(owners) == 0 {
		return
	}
	t.queue(`
		SELECT owner, min(stored_at) FROM unnest($1::int[], $2::bigint[], $3::int[], $4::bigint[]) u (owner, topic_id, queue, n),
		LATERAL (SELECT stored_at FROM halfpast.log WHERE topic_id = u.topic_id AND queue = u.queue AND first_offset <= u.n
		         ORDER BY first_offset DESC LIMIT 1) l
		GROUP BY owner`, owners, topics, queues, offsets).each(func(row pgx.Row) error {
		var owner int
		var oldest time.Time
		err := row.Scan(&owner, &oldest)
		statuses[owner].Oldest = oldest
		return err
	})
}
