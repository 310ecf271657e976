package repo

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

// Groups are the consumer groups and their settings.
type Groups struct{ *database }

// nextVersion is a group's version after a change. It comes from the clock for the reason that a state's does.
const nextVersion = `greatest(revision + 1, (extract(epoch FROM clock_timestamp()) * 1000000)::bigint)`

const groupByName = `t.name = $1 AND g.name = $2`

// groups returns the groups that meet a condition on g and on t, their topic. The condition may go on to ORDER BY.
// A group whose settings cannot be read is among them, and says so.
func (t *tx) groups(condition string, args ...any) (groups []*mq.Group, err error) {
	parsed := map[string]*parsedSettings{} // most groups have the same settings as some other, and parsing is most of the cost
	rows := t.queue(`SELECT g.id, g.revision, g.name, g.settings::text, g.paused, g.expired, g.dismissed, g.created_at,
		       t.id, t.name, t.queues, t.priority
		FROM halfpast.topics t JOIN halfpast.groups g ON g.topic_id = t.id WHERE `+condition, args...)
	rows.each(func(row pgx.Row) error {
		g := new(mq.Group)
		var settings string
		err := row.Scan(&g.ID, &g.Version, &g.Name, &settings, &g.Paused, &g.Expired, &g.Dismissed, &g.CreatedAt,
			&g.Topic.ID, &g.Topic.Name, &g.Topic.Queues, &g.Topic.Priority)
		if err != nil {
			return err
		}
		if parsed[settings] == nil {
			parsed[settings] = parseSettings(settings)
		}
		parsed[settings].applyTo(g)
		groups = append(groups, g)
		return nil
	})
	err = t.flush()
	return groups, err
}

type parsedSettings struct {
	settings mq.GroupSettings
	policy   mq.Policy
	err      error
}

func parseSettings(stored string) *parsedSettings {
	p := new(parsedSettings)
	p.err = json.Unmarshal([]byte(stored), &p.settings)
	if p.err == nil {
		p.policy, p.err = p.settings.StoredPolicy()
	}
	return p
}

func (p *parsedSettings) applyTo(g *mq.Group) {
	if p.err != nil {
		g.Settings = mq.DefaultGroupSettings()
		g.Unreadable = mq.UnreadableGroup(g, fmt.Errorf("its settings are not valid: %w", p.err))
		return
	}
	g.Settings = p.settings
	g.Policy = p.policy
}

// group returns the one group that meets a condition, if it can be read.
func (t *tx) group(topic, name, condition string, args ...any) (*mq.Group, error) {
	groups, err := t.groups(condition, args...)
	switch {
	case err != nil:
		return nil, err
	case len(groups) == 0:
		return nil, mq.NoGroup(topic, name)
	case groups[0].Unreadable != nil:
		return nil, groups[0].Unreadable
	}
	return groups[0], nil
}

// Get returns a group, or a not-found error.
func (r Groups) Get(ctx context.Context, topic, name string) (g *mq.Group, err error) {
	err = r.read(ctx, func(t *tx) error {
		g, err = t.group(topic, name, groupByName, topic, name)
		return err
	})
	return g, err
}

// ByID returns those of the groups that still exist. A step on one that cannot be read fails.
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
		t.queue(`SELECT id, revision FROM halfpast.groups WHERE id = ANY($1)`, ids).into(versions)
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

// GroupChange returns what a PUT makes of a group. One that is being created has no id.
type GroupChange func(mq.Group) (mq.Group, error)

// Put stores what change makes of a group, and returns its status. It creates a missing topic if told to, and only
// together with the group.
func (r Groups) Put(ctx context.Context, topic, name string, createTopic bool, change GroupChange) (status *GroupStatus, created bool, err error) {
	err = r.put(ctx, func(t *tx) error {
		was, err := t.lockGroup(topic, name, createTopic)
		if err != nil {
			return err
		}
		g, err := change(*was)
		if err != nil {
			return err
		}
		created = was.ID == 0
		if err := t.describePut(created, was.Settings, g.Settings); err != nil {
			return err
		}
		if created {
			err = r.create(t, &g)
		} else if !reflect.DeepEqual(g.Settings, was.Settings) {
			t.queue(`UPDATE halfpast.groups SET settings = $2, consumer_expiry_ms = $3, revision = `+nextVersion+` WHERE id = $1`,
				g.ID, g.Settings, consumerExpiry(&g))
		}
		if err != nil {
			return err
		}
		t.after = append(t.after, func() { r.events.TopicChanged.emit(g.Topic.ID) })
		status, err = r.readStatus(t, topic, name)
		return err
	})
	return status, created, err
}

// lockGroup keeps a group and its topic as they are until the commit. If there is no such group, it returns one with no id.
func (t *tx) lockGroup(topic, name string, createTopic bool) (*mq.Group, error) {
	t.lockTopicShared(topic)
	find := t.topic
	if createTopic {
		find = t.ensureTopic
	}
	parent, err := find(topic)
	if err != nil {
		return nil, err
	}
	g, err := t.group(topic, name, groupByName+` FOR UPDATE OF g`, topic, name)
	if mq.IsNotFound(err) {
		return &mq.Group{Name: name, Topic: parent.TopicRef}, nil
	}
	return g, err
}

func consumerExpiry(g *mq.Group) *int64 {
	if g.Mode != mq.ModeBroadcast {
		return nil
	}
	return new(g.ConsumerExpiry.Milliseconds())
}

func (r Groups) create(t *tx, g *mq.Group) error {
	g.ID = newID()
	g.Version = r.Now().UnixMicro()
	t.queue(`INSERT INTO halfpast.groups (id, topic_id, name, revision, settings, consumer_expiry_ms) VALUES ($1, $2, $3, $4, $5, $6)`,
		g.ID, g.Topic.ID, g.Name, g.Version, g.Settings, consumerExpiry(g))
	if g.Mode == mq.ModeBroadcast {
		return nil // each consumer gets its state when it first comes
	}
	offsets, err := Reader{tx: t}.Offsets(g.Topic.ID, g.Start)
	if err != nil {
		return err
	}
	t.queue(`INSERT INTO halfpast.group_states (group_id, consumer, version, state) VALUES ($1, '', $2, $3)`,
		g.ID, g.Version, group.NewState(offsets).Encode())
	return nil
}

// SetPaused pauses or resumes a group, and returns its status.
func (r Groups) SetPaused(ctx context.Context, topic, name string, paused bool) (status *GroupStatus, err error) {
	err = r.put(ctx, func(t *tx) error {
		g, err := t.group(topic, name, groupByName+` FOR UPDATE OF g`, topic, name)
		if err != nil {
			return err
		}
		t.queue(`UPDATE halfpast.groups SET paused = $2, revision = `+nextVersion+` WHERE id = $1`, g.ID, paused)
		if !paused && g.Push != nil {
			t.queue(`UPDATE halfpast.groups SET settings = $2 WHERE id = $1`, g.ID, g.ResumedSettings())
		}
		t.after = append(t.after, func() { r.events.TopicChanged.emit(g.Topic.ID) })
		status, err = r.readStatus(t, topic, name)
		return err
	})
	return status, err
}

// DismissLoss dismisses a group's lost messages, up to a count of them or else all, and returns its status.
func (r Groups) DismissLoss(ctx context.Context, topic, name string, upTo *int64) (status *GroupStatus, err error) {
	err = r.write(ctx, func(t *tx) error {
		status, err = r.readStatus(t, topic, name)
		if err != nil {
			return err
		}
		if status.Err != nil {
			return status.Err
		}
		expired := status.Totals().Expired
		if upTo != nil {
			if *upTo < 1 || *upTo > expired {
				return mq.Invalid("expired", "the group has lost %d; send what its expired showed, or leave this out", expired)
			}
			expired = *upTo
		}
		t.describe(mq.Detail{"expired": expired})
		t.queue(`UPDATE halfpast.groups SET dismissed = greatest(dismissed, $2) WHERE id = $1 RETURNING dismissed`,
			status.Group.ID, expired).scan(&status.Group.Dismissed)
		return nil
	})
	return status, err
}

// Touch changes a group's version, so that idle consumers on every node look at their state again.
func (r Groups) Touch(ctx context.Context, groupID int64) error {
	return r.write(Unaudited(ctx), func(t *tx) error {
		t.queue(`UPDATE halfpast.groups SET revision = `+nextVersion+` WHERE id = $1`, groupID)
		return nil
	})
}

// Delete deletes a group. Its rows are freed later, in bounded steps.
func (r Groups) Delete(ctx context.Context, g *mq.Group, force bool) error {
	return r.write(ctx, func(t *tx) error {
		var letters bool
		t.lockTopicShared(g.Topic.Name)
		t.freezeGroups([]int64{g.ID}) // so that no step stores a dead letter after the check
		t.queue(`SELECT EXISTS (SELECT FROM halfpast.dead_letters WHERE group_id = $1)`, g.ID).scan(&letters)
		if err := t.flush(); err != nil {
			return err
		}
		if letters && !force {
			return mq.InUse("group %q has dead letters; redrive or purge them, or add ?force=true to delete it anyway", g.Name)
		}
		var deleted int64
		t.queue(`WITH g AS (DELETE FROM halfpast.groups WHERE id = $1 RETURNING id)
			INSERT INTO halfpast.garbage (id, noun) SELECT id, 'group' FROM g`, g.ID).count(&deleted)
		if err := t.flush(); err != nil || deleted == 0 { // another call has just deleted it
			t.unchanged()
			return err
		}
		t.after = append(t.after, func() { r.events.TopicChanged.emit(g.Topic.ID) })
		return nil
	})
}
