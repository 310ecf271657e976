package repo

import (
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
}

// StateStatus is one state, with time applied to it but not stored.
type StateStatus struct {
	*group.Machine
	Consumer  string
	Committed []int64 // each queue's first unsettled offset; nil for an absent consumer
}

// Committed returns the first offset of each queue that some consumer has not settled, or its head.
func (s *GroupStatus) Committed() []int64 {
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

// Status returns the status of one group, or a not-found error.
func (r Groups) Status(ctx context.Context, topic, name string) (*GroupStatus, error) {
	statuses, err := r.statuses(ctx, groupByName, topic, name)
	if err != nil {
		return nil, err
	}
	if len(statuses) == 0 {
		return nil, mq.NoGroup(topic, name)
	}
	return statuses[0], nil
}

// Statuses returns groups by topic and name, from after the given ones, of the topics that match a LIKE pattern.
func (r Groups) Statuses(ctx context.Context, patterns []string, afterTopic, afterGroup string, limit int) ([]*GroupStatus, error) {
	return r.statuses(ctx, `t.name LIKE ANY($1) AND t.name >= $2 AND (t.name, g.name) > ($2, $3) ORDER BY t.name, g.name LIMIT $4`,
		patterns, afterTopic, afterGroup, limit)
}

func (r *database) statuses(ctx context.Context, condition string, args ...any) (statuses []*GroupStatus, err error) {
	err = r.snapshot(ctx, func(t *tx) error {
		statuses, err = r.readStatuses(t, condition, args...)
		return err
	})
	return statuses, err
}

// readStatuses returns the statuses of the groups that meet a condition, as for groups.
func (r *database) readStatuses(t *tx, condition string, args ...any) ([]*GroupStatus, error) {
	groups, err := t.groups(condition, args...)
	if err != nil || len(groups) == 0 {
		return nil, err
	}
	ids, topics := make([]int64, len(groups)), make([]mq.TopicRef, len(groups))
	for i, g := range groups {
		ids[i], topics[i] = g.ID, g.Topic
	}
	states := t.states(ids)
	bounds := t.bounds(topicIDs(topics))
	if err := t.flush(); err != nil {
		return nil, err
	}
	var statuses []*GroupStatus
	for _, g := range groups {
		if bounds[g.Topic.ID] == nil {
			continue
		}
		s := &GroupStatus{Group: g, Bounds: *bounds[g.Topic.ID]}
		for consumer, state := range states[g.ID] {
			s.States = append(s.States, t.stateStatus(group.Begin(state, g, s.Bounds, r.Now()), consumer))
		}
		slices.SortFunc(s.States, func(a, b *StateStatus) int { return strings.Compare(a.Consumer, b.Consumer) })
		statuses = append(statuses, s)
	}
	if err := t.flush(); err != nil {
		return nil, err
	}
	t.oldest(statuses)
	return statuses, t.flush()
}

// states returns a map that the next flush fills with every state of the groups. It hops from each consumer's newest
// version to the next consumer's, and so never walks the dead versions between them.
func (t *tx) states(groupIDs []int64) map[int64]map[string]*group.State {
	all := map[int64]map[string]*group.State{}
	t.queue(`
		WITH RECURSIVE s AS (
		    SELECT n.* FROM unnest($1::bigint[]) g (id), LATERAL (
		        SELECT group_id, consumer, state FROM halfpast.group_states WHERE group_id = g.id
		        ORDER BY consumer DESC, version DESC LIMIT 1) n
		    UNION ALL
		    SELECT n.* FROM s, LATERAL (
		        SELECT group_id, consumer, state FROM halfpast.group_states WHERE group_id = s.group_id AND consumer < s.consumer
		        ORDER BY consumer DESC, version DESC LIMIT 1) n
		)
		SELECT * FROM s`, groupIDs).each(func(row pgx.Row) (err error) {
		var key stateKey
		var encoded []byte
		if err := row.Scan(&key.group, &key.consumer, &encoded); err != nil {
			return err
		}
		if all[key.group] == nil {
			all[key.group] = map[string]*group.State{}
		}
		all[key.group][key.consumer], err = group.Decode(encoded)
		return err
	})
	return all
}

// stateStatus works out the committed offsets. They are whole after the next flush, as parked messages have a say.
func (t *tx) stateStatus(m *group.Machine, consumer string) *StateStatus {
	s := &StateStatus{Machine: m, Consumer: consumer}
	if m.Absent {
		return s
	}
	s.Committed = make([]int64, len(m.Queues))
	for queue := range m.Queues {
		if s.Committed[queue] = m.Queues[queue].Committed(); m.Queues[queue].Parked > 0 {
			t.queue(`SELECT "offset" FROM halfpast.retries
				WHERE group_id = $1 AND consumer = $2 AND letter = 0 AND queue = $3 AND "offset" BETWEEN $4 AND $5
				ORDER BY "offset" LIMIT 1`, m.Group.ID, consumer, queue, m.Bounds.Floors[queue], s.Committed[queue]).
				scan(&s.Committed[queue])
		}
	}
	return s
}

func (t *tx) oldest(statuses []*GroupStatus) {
	var owners, queues []int32
	var topics, offsets []int64
	for i, s := range statuses {
		for queue, offset := range s.Committed() {
			if offset < s.Bounds.Heads[queue] {
				owners, queues = append(owners, int32(i)), append(queues, int32(queue))
				topics, offsets = append(topics, s.Group.Topic.ID), append(offsets, offset)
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
