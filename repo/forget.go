package repo

import (
	"cmp"
	"context"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

// forgetStep is how many consumers one step forgets.
const forgetStep = 100

// idleConsumers is a FROM list and the start of a WHERE clause, whose s is up to limit of the consumers of each
// broadcast group g that have been idle for too long at a time in Unix milliseconds.
func idleConsumers(now, limit string) string {
	return `halfpast.groups g, LATERAL (
		SELECT consumer FROM halfpast.group_states WHERE group_id = g.id AND seen_until_ms < ` + now + ` - g.consumer_expiry_ms
		ORDER BY seen_until_ms LIMIT ` + limit + `) s
		WHERE g.consumer_expiry_ms IS NOT NULL`
}

// ForgetConsumers forgets some of a topic's broadcast consumers that have been idle for too long, and reports whether
// there may be more. One that fails does not keep the others from being forgotten.
func (r Upkeep) ForgetConsumers(ctx context.Context, topicID int64) (more bool, err error) {
	var idle []stateKey
	err = r.read(ctx, func(t *tx) error {
		collect(t.queue(`SELECT g.id, s.consumer FROM `+idleConsumers(`$1`, `$2`)+` AND g.topic_id = $3 LIMIT $2`,
			r.Now().UnixMilli(), forgetStep, topicID), &idle, func(k *stateKey) []any { return []any{&k.group, &k.consumer} })
		return nil
	})
	for _, key := range idle {
		if !mq.Transient(err) {
			err = cmp.Or(r.forget(ctx, key), err)
		}
	}
	return len(idle) == forgetStep, err
}

func (r Upkeep) forget(ctx context.Context, key stateKey) error {
	groups, err := Groups(r).ByID(ctx, []int64{key.group})
	if err != nil || len(groups) == 0 {
		return err
	}
	return r.change(ctx, groups[0], key.consumer, func(t *tx, m *group.Machine) error {
		left, forgotten := m.Forget()
		if !forgotten {
			return nil
		}
		t.queue(`UPDATE halfpast.groups SET expired = expired + $2 WHERE id = $1`, key.group, left)
		if m.Dead == 0 && m.Redriving == 0 { // else the state stays, to count them
			t.deleteState(key)
			m.Dirty = false
			t.after = append(t.after, func() { r.events.TopicChanged.emit(m.Group.Topic.ID) })
		}
		return nil
	})
}
