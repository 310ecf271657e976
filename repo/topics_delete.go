package repo

import (
	"context"

	"github.com/halfpast/halfpast/internal/mq"
)

// Delete deletes a topic with its groups and schedules, and returns its id. Its other rows are freed later, in bounded
// steps.
func (r Topics) Delete(ctx context.Context, name string, force bool) (id int64, err error) {
	// The first look takes no lock, so a delete that is refused holds up no write.
	var topic mq.Topic
	err = r.snapshot(ctx, func(t *tx) error {
		topic, err = t.topic(name)
		if err != nil {
			return err
		}
		return r.checkTopicUnused(t, topic, force)
	})
	if err != nil {
		return 0, err
	}
	err = r.write(ctx, func(t *tx) error {
		if err := t.freezeTopic(topic.TopicRef, force); err != nil {
			return err
		}
		if err := r.checkTopicUnused(t, topic, force); err != nil {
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

// checkTopicUnused refuses a topic whose delete would lose something.
func (r *database) checkTopicUnused(t *tx, topic mq.Topic, force bool) error {
	var undecided, timers bool
	t.queue(`SELECT EXISTS (SELECT FROM `+undecidedWhere(`$1 = ANY(topic_ids)`)+`),
		            EXISTS (SELECT FROM halfpast.timers WHERE topic_id = $1)`, topic.ID).scan(&undecided, &timers)
	if err := t.flush(); err != nil {
		return err
	}
	needsForce := func(what string) error {
		return mq.InUse("topic %q has %s; add ?force=true to delete it anyway", topic.Name, what)
	}
	switch {
	case undecided:
		return mq.InUse("topic %q has undecided transactions, or commits that wait for some; commit those or roll them back first", topic.Name)
	case force:
		return nil
	case timers:
		return needsForce("pending timers")
	}
	groups, err := r.readStatuses(t, `t.id = $1`, topic.ID)
	for _, s := range groups {
		if s.Err != nil {
			return needsForce("a group that cannot be read, " + mq.Quote(s.Group.Name))
		}
		if s.Lag() > 0 {
			return needsForce("messages that group " + mq.Quote(s.Group.Name) + " has not consumed")
		}
		if s.Dead() > 0 {
			return needsForce("dead letters in group " + mq.Quote(s.Group.Name))
		}
	}
	return err
}
