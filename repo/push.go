package repo

import (
	"context"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
)

// isPush is the condition on g of the index of push groups.
const isPush = `g.settings ? 'push'`

// PushPage is how many push groups are read at once.
const PushPage = 200

// PushesAfter returns the statuses of a page of push groups, by id, from after the given one.
func (r Groups) PushesAfter(ctx context.Context, groupID int64) ([]*GroupStatus, error) {
	defer r.polls.take()()
	return r.statuses(ctx, isPush+` AND g.id > $1 ORDER BY g.id LIMIT $2`, groupID, PushPage)
}

// Pushes returns the statuses of those of the groups that exist and are push groups.
func (r Groups) Pushes(ctx context.Context, ids []int64) ([]*GroupStatus, error) {
	return r.statuses(ctx, isPush+` AND g.id = ANY($1)`, ids)
}

// NextPush returns when a push group next needs a node to work on it, if it will without a new message or an operator.
func (s *GroupStatus) NextPush() (time.Time, bool) {
	if s.Err != nil || s.Group.Push == nil {
		return time.Time{}, false
	}
	return s.States[0].NextPush()
}

// nextPush returns when any push group next needs a node, or else the given time if that is sooner.
func (r *database) nextPush(ctx context.Context, latest time.Time) (time.Time, error) {
	var after int64
	for latest.After(r.Now()) {
		page, err := Groups{r}.PushesAfter(ctx, after)
		for _, s := range page {
			if at, ok := s.NextPush(); ok && at.Before(latest) {
				latest = at
			}
			after = s.Group.ID
		}
		if err != nil || len(page) < PushPage {
			return latest, err
		}
	}
	return latest, nil
}

// pauseGone queues pausing a group whose endpoint has answered 410. It conflicts if the settings have changed since the
// step read them, as the answer may then be from an endpoint that the group no longer has.
func (t *tx) pauseGone(g *mq.Group) {
	t.queue(`
		WITH paused AS (UPDATE halfpast.groups SET paused = true, revision = `+nextVersion+` WHERE id = $1 AND revision = $2 RETURNING id)
		SELECT halfpast.expect(count(*) = 1, 'HP409') FROM paused`, g.ID, g.Version)
	t.auditOwn(mq.AuditEvent{Action: "pauseGroup", Topic: g.Topic.Name, Group: g.Name, Detail: mq.Detail{"cause": "the endpoint answered 410"}})
}

// RotateSecret stores the secrets of the group that change makes of a push group, and returns that group.
func (r Groups) RotateSecret(ctx context.Context, topic, name string, change GroupChange) (rotated mq.Group, err error) {
	err = r.write(ctx, func(t *tx) error {
		was, err := t.group(topic, name, groupByName+` FOR UPDATE OF g`, topic, name)
		if err != nil {
			return err
		}
		rotated, err = change(*was)
		if err != nil {
			return err
		}
		t.queue(`UPDATE halfpast.groups SET settings = $2, revision = `+nextVersion+` WHERE id = $1`, rotated.ID, rotated.Settings)
		return nil
	})
	return rotated, err
}

// RotateSecret stores the secrets of the producer that change makes of one, and returns that producer.
func (r Producers) RotateSecret(ctx context.Context, name string, change func(mq.Producer) (mq.Producer, error)) (rotated mq.Producer, err error) {
	err = r.write(ctx, func(t *tx) error {
		found, err := t.producers(`name = $1 FOR UPDATE`, name)
		if err != nil {
			return err
		}
		if len(found) == 0 {
			return mq.NoProducer(name)
		}
		rotated, err = change(found[0])
		if err != nil {
			return err
		}
		t.queue(`UPDATE halfpast.producers SET secret = $2, old_secret = $3, old_secret_until_ms = $4 WHERE id = $1`,
			rotated.ID, rotated.Secret, rotated.OldSecret.Secret, rotated.OldSecret.Until)
		return nil
	})
	return rotated, err
}
