package repo

import (
	"context"
	"fmt"

	"github.com/halfpast/halfpast/internal/mq"
)

// ReleaseChain takes the next step of a release that a decision left unfinished, and reports whether there is more.
func (r Upkeep) ReleaseChain(ctx context.Context, chainID int64) (more bool, err error) {
	var key chainKey
	err = r.read(ctx, func(t *tx) error {
		t.queue(`SELECT (SELECT name FROM halfpast.producers WHERE id = producer_id), order_key
			FROM halfpast.waiting_chains WHERE releasing AND id = $1`, chainID).scan(&key.producer, &key.orderKey)
		return nil
	})
	if err != nil || key.orderKey == "" {
		return false, err
	}

	step := new(chainStep)
	tries := chainTries{budget: fullBudget()}
	try := func() error {
		return r.write(ctx, func(t *tx) error {
			step = &chainStep{chainKey: key}
			t.lockChains(key)
			return r.stepChain(t, step, &tries)
		})
	}
	err = r.tryDrained(ctx, &tries, try)
	if cannotApply(err) { // one at a time, so that those before the one to blame take effect
		tries.budget.Links = 1
		err = r.tryDrained(ctx, &tries, try)
	}
	switch {
	case err == nil:
		return step.Unfinished, nil
	case mq.Transient(err):
		return false, err
	case len(step.Released) == 1 && r.isToBlame(ctx, err, step.releasedTopics()):
		return true, r.setAsideWaiting(ctx, step, err)
	}
	return false, fmt.Errorf("a waiting commit of producer %q cannot take effect, and no timer fires in its key's topics until it has: %w",
		key.producer, err)
}

func (s *chainStep) releasedTopics() (topics []mq.TopicRef) {
	for _, txn := range s.released {
		topics = append(topics, txn.Topics()...)
	}
	return topics
}

// setAsideWaiting makes the commit that a step could not release unresolved, with the cause in its history, so that an
// operator hears of it and can roll it back. It stays first in its chain, so nothing overtakes it, and the release ends.
func (r *database) setAsideWaiting(ctx context.Context, step *chainStep, cause error) error {
	link := step.Released[0]
	err := r.write(ctx, func(t *tx) error {
		t.lockChains(step.chainKey)
		txn, err := t.transaction(step.producer, link.ID, `FOR UPDATE`)
		if err != nil || !txn.Waiting() { // another node has done it
			return err
		}
		txn.NoteSetAside(cause, r.Now())
		t.queue(`UPDATE halfpast.transactions SET state = $3, checks = $4, decided_by = NULL, waiting_since = NULL, waiting_for = NULL
			WHERE producer_id = $1 AND id = $2`, step.producerID, link.ID, string(mq.Unresolved), txn.Checks)
		t.queue(`UPDATE halfpast.chain_links SET committed = false WHERE producer_id = $1 AND order_key = $2 AND place = $3`,
			step.producerID, step.orderKey, link.Place)
		t.queue(`UPDATE halfpast.waiting_chains SET releasing = false WHERE producer_id = $1 AND order_key = $2`,
			step.producerID, step.orderKey)
		return nil
	})
	if err != nil {
		return err
	}
	return r.noteSetAside(cause)
}
