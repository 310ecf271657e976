package repo

import (
	"context"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
)

// Delete deletes a topic with its groups and schedules, and returns its id. Its other rows are freed later, in bounded
// steps.
func (r Topics) Delete(ctx context.Context, name string, force bool) (id int64, err error) {
	topic, err := r.CheckDelete(ctx, name, force)
	if err != nil {
		return 0, err
	}
	err = r.write(ctx, func(t *tx) error {
		if err := t.freezeTopic(topic, force); err != nil {
			return err
		}
		use, err := t.topicUse(name, force)
		if err != nil {
			return err
		}
		if err := t.flush(); err != nil {
			return err
		}
		if err := use.refusal(r.Now()); err != nil {
			return err
		}
		t.queue(`
			WITH topic AS (DELETE FROM halfpast.topics WHERE id = $1 RETURNING id),
			     floors AS (DELETE FROM halfpast.floors WHERE topic_id = $1),
			     schedules AS (DELETE FROM halfpast.schedules WHERE topic_id = $1),
			     groups AS (DELETE FROM halfpast.groups WHERE topic_id = $1 RETURNING id)
			INSERT INTO halfpast.garbage (id, noun) SELECT id, 'topic' FROM topic UNION ALL SELECT id, 'group' FROM groups`, topic.ID)
		return nil
	})
	return topic.ID, err
}

// CheckDelete returns a topic, or else why Delete would refuse it now. It takes no lock, so a delete that is refused
// holds up no write, and it costs two round trips.
func (r Topics) CheckDelete(ctx context.Context, name string, force bool) (mq.TopicRef, error) {
	var use *topicUse
	err := r.snapshot(ctx, func(t *tx) (err error) {
		use, err = t.topicUse(name, force)
		return err
	})
	if err != nil {
		return mq.TopicRef{}, err
	}
	return use.topic, use.refusal(r.Now())
}

// freezeTopic waits for every write in progress on a topic, and lets no other commit, so that what is checked next still
// holds at the delete. A forced delete checks nothing about groups, and leaves them alone.
func (t *tx) freezeTopic(topic mq.TopicRef, force bool) error {
	var exists bool
	var groupIDs []int64
	t.lock(upkeepLockClass, upkeepLock(topic.ID))
	t.lock(topicLockClass, nameLock(topic.Name))
	t.queue(`SELECT EXISTS (SELECT FROM halfpast.topics WHERE id = $1), ARRAY(SELECT id FROM halfpast.groups WHERE topic_id = $1)`,
		topic.ID).scan(&exists, &groupIDs)
	if err := t.flush(); err != nil {
		return err
	}
	if !exists {
		return mq.NoTopic(topic.Name)
	}
	if !force {
		t.freezeGroups(groupIDs)
	}
	t.lock(timerLockClass, idLock(topic.ID))
	queues := make([]int32, topic.Queues)
	for queue := range queues {
		queues[queue] = queueLock(topic.ID, queue)
	}
	t.lock(queueLockClass, queues...)
	return nil
}

// topicUse is what a topic's delete would lose.
type topicUse struct {
	topic             mq.TopicRef
	force             bool
	undecided, timers bool

	// A forced delete reads none of these.
	groups []*mq.Group
	states map[int64][]consumerState
	bounds map[int64]*mq.Bounds
}

// topicUse reads what uses a topic, or returns a not-found error. The result is whole after the next flush.
func (t *tx) topicUse(name string, force bool) (use *topicUse, err error) {
	use = &topicUse{topic: mq.TopicRef{Name: name}, force: force}
	t.queue(`
		SELECT id, queues, priority, EXISTS (SELECT FROM `+undecidedWhere(`doomed.id = ANY(topic_ids)`)+` OFFSET 0),
		       EXISTS (SELECT FROM halfpast.timers WHERE topic_id = doomed.id OFFSET 0)
		FROM halfpast.topics doomed WHERE name = $1`, name).
		scan(&use.topic.ID, &use.topic.Queues, &use.topic.Priority, &use.undecided, &use.timers)
	if force {
		err = t.flush()
	} else {
		use.groups, err = t.groups(`t.name = $1`, name)
	}
	if err != nil {
		return nil, err
	}
	if use.topic.ID == 0 {
		return nil, mq.NoTopic(name)
	}
	if len(use.groups) > 0 {
		use.states = t.states(mapSlice(use.groups, func(g *mq.Group) int64 { return g.ID }))
		use.bounds = t.bounds([]int64{use.topic.ID})
	}
	return use, nil
}

// refusal returns why the topic may not be deleted, if it may not.
func (u *topicUse) refusal(now time.Time) error {
	needsForce := func(what string) error {
		return mq.InUse("topic %q has %s; add ?force=true to delete it anyway", u.topic.Name, what)
	}
	switch {
	case u.undecided:
		return mq.InUse("topic %q has undecided transactions, or commits that wait for some; commit those or roll them back first", u.topic.Name)
	case u.force:
		return nil
	case u.timers:
		return needsForce("pending timers")
	}
	bounds := u.bounds[u.topic.ID]
	if bounds == nil { // It has no groups, or no queues for them to read.
		return nil
	}
	for _, g := range u.groups {
		s := groupStatus(g, *bounds, u.states[g.ID], now)
		if s.Err != nil {
			return needsForce("a group that cannot be read, " + mq.Quote(g.Name))
		}
		if s.Lag() > 0 {
			return needsForce("messages that group " + mq.Quote(g.Name) + " has not consumed")
		}
		if s.Dead() > 0 {
			return needsForce("dead letters in group " + mq.Quote(g.Name))
		}
	}
	return nil
}
