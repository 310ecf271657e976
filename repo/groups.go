package repo

import (
	"context"
	"reflect"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

// Groups are the consumer groups and their settings.
type Groups struct{ *database }

// nextVersion is a group's version after a change. It comes from the clock for the reason that a state's does.
const nextVersion = `greatest(version + 1, (extract(epoch FROM clock_timestamp()) * 1000000)::bigint)`

// groups returns the groups that meet a condition on g and on t, their topic. The condition may go on to ORDER BY.
func (t *tx) groups(condition string, args ...any) (groups []*mq.Group, err error) {
	t.queue(`SELECT g.id, g.version, g.name, g.settings, g.paused, g.expired, g.created_at, t.id, t.name, t.queues, t.priority
		FROM halfpast.topics t JOIN halfpast.groups g ON g.topic_id = t.id WHERE `+condition, args...).
		each(func(row pgx.Row) (err error) {
			g := new(mq.Group)
			groups = append(groups, g)
			if err = row.Scan(&g.ID, &g.Version, &g.Name, &g.Settings, &g.Paused, &g.Expired, &g.CreatedAt,
				&g.Topic.ID, &g.Topic.Name, &g.Topic.Queues, &g.Topic.Priority); err == nil {
				g.Policy, err = g.Settings.StoredPolicy()
			}
			return err
		})
	err = t.flush()
	return groups, err
}

func (t *tx) group(topic, name, condition string, args ...any) (*mq.Group, error) {
	groups, err := t.groups(condition, args...)
	if err != nil {
		return nil, err
	}
	if len(groups) == 0 {
		return nil, mq.NoGroup(topic, name)
	}
	return groups[0], nil
}

const groupByName = `t.name = $1 AND g.name = $2`

// Get returns a group, or a not-found error.
func (r Groups) Get(ctx context.Context, topic, name string) (g *mq.Group, err error) {
	err = r.read(ctx, func(t *tx) error {
		g, err = t.group(topic, name, groupByName, topic, name)
		return err
	})
	return g, err
}

// ByID returns those of the groups that still exist.
func (r Groups) ByID(ctx context.Context, ids []int64) (groups []*mq.Group, err error) {
	err = r.read(ctx, func(t *tx) error {
		groups, err = t.groups(`g.id = ANY($1)`, ids)
		return err
	})
	return groups, err
}

// Versions returns the version of each of the groups that still exists.
func (r Groups) Versions(ctx context.Context, ids []int64) (map[int64]int64, error) {
	versions := map[int64]int64{}
	err := r.read(ctx, func(t *tx) error {
		t.queue(`SELECT id, version FROM halfpast.groups WHERE id = ANY($1)`, ids).into(versions)
		return nil
	})
	return versions, err
}

// into reads rows of two numbers into a map.
func (s statement) into(numbers map[int64]int64) {
	s.each(func(row pgx.Row) error {
		var key, value int64
		err := row.Scan(&key, &value)
		numbers[key] = value
		return err
	})
}

// Put stores what change makes of a group, or of an empty one if there is none. It creates a missing topic if
// told to, and only together with the group.
func (r Groups) Put(ctx context.Context, topic, name string, createTopic bool, change func(mq.Group) (mq.Group, error)) (g mq.Group, created bool, err error) {
	err = r.put(ctx, func(t *tx) error {
		t.lockTopicShared(topic)
		find := t.topic
		if createTopic {
			find = t.ensureTopic
		}
		parent, err := find(topic)
		if err != nil {
			return err
		}
		found, err := t.groups(groupByName+` FOR UPDATE OF g`, topic, name)
		if err != nil {
			return err
		}
		was := mq.Group{Name: name, Topic: parent.TopicRef}
		if created = len(found) == 0; !created {
			was = *found[0]
		}
		if g, err = change(was); err != nil {
			return err
		}
		t.after = append(t.after, func() { r.events.TopicChanged.emit(parent.ID) })
		if created {
			return r.createGroup(t, &g)
		}
		if !reflect.DeepEqual(g.Settings, was.Settings) {
			t.queue(`UPDATE halfpast.groups SET settings = $2, consumer_expiry_ms = $3, version = `+nextVersion+` WHERE id = $1`,
				g.ID, g.Settings, consumerExpiry(&g))
		}
		return nil
	})
	return g, created, err
}

func consumerExpiry(g *mq.Group) *int64 {
	if g.Mode != mq.ModeBroadcast {
		return nil
	}
	return new(g.ConsumerExpiry.Milliseconds())
}

func (r *database) createGroup(t *tx, g *mq.Group) error {
	g.ID, g.Version = newID(), r.Now().UnixMicro()
	t.queue(`INSERT INTO halfpast.groups (id, topic_id, name, version, settings, consumer_expiry_ms) VALUES ($1, $2, $3, $4, $5, $6)`,
		g.ID, g.Topic.ID, g.Name, g.Version, g.Settings, consumerExpiry(g))
	if g.Mode == mq.ModeBroadcast {
		return nil // each consumer gets its state when it first comes
	}
	offsets, err := Reader{tx: t}.Offsets(g.Topic.ID, g.Start)
	t.queue(`INSERT INTO halfpast.group_states (group_id, consumer, version, state) VALUES ($1, '', $2, $3)`,
		g.ID, g.Version, group.NewState(offsets).Encode())
	return err
}

// SetPaused pauses or resumes a group.
func (r Groups) SetPaused(ctx context.Context, groupID int64, paused bool) error {
	return r.write(ctx, func(t *tx) error {
		t.queue(`UPDATE halfpast.groups SET paused = $2, version = `+nextVersion+` WHERE id = $1`, groupID, paused)
		return nil
	})
}

// Touch changes a group's version, so that idle consumers on every node look at their state again.
func (r Groups) Touch(ctx context.Context, groupID int64) error {
	return r.write(ctx, func(t *tx) error {
		t.queue(`UPDATE halfpast.groups SET version = `+nextVersion+` WHERE id = $1`, groupID)
		return nil
	})
}

// Delete deletes a group. Its rows are freed later, in bounded steps.
func (r Groups) Delete(ctx context.Context, g *mq.Group, force bool) error {
	return r.write(ctx, func(t *tx) error {
		var letters bool
		t.lockTopicShared(g.Topic.Name)
		t.freezeGroups([]int64{g.ID}) // so that no step buries a message after the check
		t.queue(`SELECT EXISTS (SELECT FROM halfpast.dead_letters WHERE group_id = $1)`, g.ID).scan(&letters)
		if err := t.flush(); err != nil {
			return err
		}
		if letters && !force {
			return mq.InUse(
				"group %q has dead letters; redrive or purge them, or add ?force=true to delete it anyway", g.Name)
		}
		t.queue(`WITH g AS (DELETE FROM halfpast.groups WHERE id = $1 RETURNING id)
			INSERT INTO halfpast.garbage (id, kind) SELECT id, 'group' FROM g`, g.ID)
		t.after = append(t.after, func() { r.events.TopicChanged.emit(g.Topic.ID) })
		return nil
	})
}

// Seek moves some queues of one state to the given offsets.
func (r States) Seek(ctx context.Context, g *mq.Group, consumer string, offsets map[int]int64) error {
	return r.change(ctx, g, consumer, func(t *tx, m *group.Machine) error {
		if m.Absent {
			return nil
		}
		for queue, offset := range offsets {
			if m.Queues[queue].Parked > 0 {
				t.queue(`DELETE FROM halfpast.retries WHERE group_id = $1 AND consumer = $2 AND letter = 0 AND queue = $3`,
					g.ID, consumer, queue)
			}
			m.Seek(queue, min(max(offset, m.Bounds.Floors[queue]), m.Bounds.Heads[queue]))
		}
		return nil
	})
}

// Parked is a retry that waits in a row of its own.
type Parked struct {
	group.Retry
	Consumer string
}

// Parked returns a group's parked retries, from after the given one.
func (r States) Parked(ctx context.Context, groupID int64, after Parked, limit int) (parked []Parked, err error) {
	err = r.read(ctx, func(t *tx) error {
		collect(t.queue(`SELECT consumer, letter, queue, "offset", failures, due_ms, error FROM halfpast.retries
			WHERE group_id = $1 AND (consumer, letter, queue, "offset") > ($2, $3, $4::bigint, $5)
			ORDER BY consumer, letter, queue, "offset" LIMIT $6`, groupID, after.Consumer, after.Letter, after.Queue, after.Offset, limit),
			&parked, func(p *Parked) []any {
				return []any{&p.Consumer, &p.Letter, &p.Queue, &p.Offset, &p.Failures, &p.Due, &p.Error}
			})
		return nil
	})
	return parked, err
}

// RetryNow ends every backoff of one state.
func (r States) RetryNow(ctx context.Context, g *mq.Group, consumer string) error {
	return r.change(ctx, g, consumer, func(t *tx, m *group.Machine) error {
		t.queue(`UPDATE halfpast.retries SET due_ms = $3 WHERE group_id = $1 AND consumer = $2 AND due_ms > $3`, g.ID, consumer, m.Now())
		m.RetryNow()
		return nil
	})
}

// Skip dead-letters those of the places that hold something up in one state, and returns how many.
func (r States) Skip(ctx context.Context, g *mq.Group, consumer string, places []Place) (n int64, err error) {
	err = r.change(ctx, g, consumer, func(_ *tx, m *group.Machine) error {
		n = 0
		for _, p := range places {
			if m.Skip(p.Queue, p.Offset) {
				n++
			}
		}
		return nil
	})
	return n, err
}

// StoreDeadLetters stores the dead letters that a status's expired leases have made. With no consumer left, nothing
// else would.
func (r States) StoreDeadLetters(ctx context.Context, s *GroupStatus) error {
	for _, state := range s.States {
		if len(state.DeadLetters) > 0 {
			if err := r.change(ctx, s.Group, state.Consumer, func(*tx, *group.Machine) error { return nil }); err != nil {
				return err
			}
		}
	}
	return nil
}
