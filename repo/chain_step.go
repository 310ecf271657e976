package repo

import (
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/chain"
)

// This file reads chains and works out their steps, and chain_store.go stores those. The package chain has the rules.

// maxReleasedLinks is how many waiting commits one database transaction releases.
const maxReleasedLinks = 100

func fullBudget() chain.Budget { return chain.Budget{Links: maxReleasedLinks, Bytes: maxStepBytes} }

// chainKey names a chain.
type chainKey struct{ producer, orderKey string }

func chainOf(txn *mq.Transaction) chainKey { return chainKey{txn.Producer, txn.OrderKey} }

func splitChainKeys(keys []chainKey) (producers, orderKeys []string) {
	producers = mapSlice(keys, func(key chainKey) string { return key.producer })
	orderKeys = mapSlice(keys, func(key chainKey) string { return key.orderKey })
	return producers, orderKeys
}

// lockChains queues taking the locks of chains.
func (t *tx) lockChains(keys ...chainKey) {
	t.lock(chainLockClass, mapSlice(keys, func(key chainKey) int32 { return nameLock(key.producer + "/" + key.orderKey) })...)
}

// chainStep is one chain's part in a database transaction that holds its lock.
type chainStep struct {
	chainKey
	decided []lockedTransaction // those that have just been given their outcomes
	drained []string            // the topics whose timers the step's callers have drained from the outbox

	// Set by readChains. All but the producer's id and the front are zero unless some commit waits.
	producerID int64
	chain      chain.Chain
	jobID      int64
	topicIDs   []int64

	// Set by planSteps.
	chain.Outcome
	released  []lockedTransaction // in order
	undrained []string            // if there are any, the step is not stored, and must be tried again once they are drained
}

// stepChains stores new decisions in their locked chains, and releases what the budget allows.
func (r *database) stepChains(t *tx, steps []*chainStep, budget chain.Budget) error {
	if len(steps) == 0 {
		return nil
	}
	if err := t.readChains(steps, budget); err != nil {
		return err
	}
	if err := t.planSteps(steps, budget); err != nil {
		return err
	}
	if err := r.findUndrained(t, steps); err != nil {
		return err
	}
	return r.storeSteps(t, slices.DeleteFunc(slices.Clone(steps), func(s *chainStep) bool { return len(s.undrained) > 0 }))
}

func (t *tx) readChains(steps []*chainStep, budget chain.Budget) error {
	producers, orderKeys := splitChainKeys(mapSlice(steps, func(s *chainStep) chainKey { return s.chainKey }))
	windows := mapSlice(steps, func(s *chainStep) int32 { return int32(budget.Window(len(s.decided))) })
	const chains = `unnest($1::text[], $2::text[], $3::int[]) WITH ORDINALITY u (producer, order_key, most, n),
		LATERAL (SELECT id FROM halfpast.producers WHERE name = u.producer OFFSET 0) p`
	t.queue(`
		SELECT n, p.id, l.place, l.id, l.bytes, l.committed, l.first_check_at IS NULL FROM `+chains+`, LATERAL (
		    SELECT * FROM halfpast.chain_links WHERE producer_id = p.id AND order_key = u.order_key ORDER BY place LIMIT most) l`,
		producers, orderKeys, windows).each(func(row pgx.Row) error {
		var n, producerID int64
		var link chain.Link
		if err := row.Scan(&n, &producerID, &link.Place, &link.ID, &link.Bytes, &link.Committed, &link.Hurried); err != nil {
			return err
		}
		s := steps[n-1]
		s.producerID = producerID
		s.chain.Front = append(s.chain.Front, link)
		return nil
	})
	t.queue(`
		SELECT n, c.id, c.last_commit, c.topic_ids FROM `+chains+`, LATERAL (
		    SELECT * FROM halfpast.waiting_chains WHERE producer_id = p.id AND order_key = u.order_key OFFSET 0) c`,
		producers, orderKeys, windows).each(func(row pgx.Row) error {
		var n, jobID, lastCommit int64
		var topicIDs []int64
		if err := row.Scan(&n, &jobID, &lastCommit, &topicIDs); err != nil {
			return err
		}
		s := steps[n-1]
		s.jobID = jobID
		s.chain.LastCommit = lastCommit
		s.topicIDs = topicIDs
		return nil
	})
	return t.flush()
}

// planSteps works out each step's outcome, and loads the waiting commits that it releases.
func (t *tx) planSteps(steps []*chainStep, budget chain.Budget) error {
	loaded := map[transactionKey]lockedTransaction{}
	var wanted []transactionKey
	for _, s := range steps {
		decisions := make([]chain.Decision, len(s.decided))
		for i, txn := range s.decided {
			decisions[i] = chain.Decision{Place: txn.Place, Commit: txn.State == mq.Committed}
			loaded[transactionKey{txn.Producer, txn.ID}] = txn
		}
		s.Outcome = s.chain.Step(decisions, &budget)
		for _, link := range s.Released {
			if link.Committed {
				wanted = append(wanted, transactionKey{s.producer, link.ID})
			}
		}
	}
	waiting, err := t.lockTransactions(lockWaiting, wanted, unlimitedBytes)
	if err != nil {
		return err
	}
	maps.Copy(loaded, waiting)

	for _, s := range steps {
		for _, link := range s.Released {
			txn, exists := loaded[transactionKey{s.producer, link.ID}]
			if !exists {
				continue // an operator has deleted its row
			}
			if txn.Unreadable != nil {
				return badRow(txn.Unreadable)
			}
			s.released = append(s.released, txn)
		}
	}
	return nil
}

// findUndrained finds, for each step, the topics in which its commits name timers while the outbox holds some. A commit
// that is to wait counts too: whoever releases it may have drained the outbox before that commit was even asked for.
func (r *database) findUndrained(t *tx, steps []*chainStep) error {
	probes := map[*chainStep]*outboxProbe{}
	for _, s := range steps {
		var topics []string
		for _, txn := range slices.Concat(s.decided, s.released) {
			if txn.State == mq.Committed {
				topics = append(topics, txn.NamedTimerTopics()...)
			}
		}
		topics = slices.DeleteFunc(distinct(topics), func(topic string) bool { return slices.Contains(s.drained, topic) })
		if len(topics) > 0 {
			probes[s] = &outboxProbe{topics: topics, timersOnly: true}
		}
	}
	if len(probes) == 0 {
		return nil
	}
	err := r.probeOutbox(t, slices.Collect(maps.Values(probes)))
	for s, probe := range probes {
		s.undrained = probe.waiting
	}
	return err
}

// fillWaitingFor points each waiting transaction at the one that is now first in its chain. One that is itself first,
// and so about to be released, goes on naming the one that it first waited for.
func (t *tx) fillWaitingFor(txns ...*mq.Transaction) error {
	waiting := slices.DeleteFunc(slices.Clone(txns), func(txn *mq.Transaction) bool { return !txn.Waiting() })
	if len(waiting) == 0 {
		return nil
	}
	producers, orderKeys := splitChainKeys(mapSlice(waiting, chainOf))
	t.queue(`
		SELECT n, l.id FROM unnest($1::text[], $2::text[], $3::bigint[]) WITH ORDINALITY u (producer, order_key, place, n), LATERAL (
		    SELECT id FROM halfpast.chain_links
		    WHERE producer_id = (SELECT id FROM halfpast.producers WHERE name = u.producer) AND order_key = u.order_key AND place < u.place
		    ORDER BY place LIMIT 1) l`,
		producers, orderKeys, mapSlice(waiting, func(txn *mq.Transaction) int64 { return txn.Place })).each(func(row pgx.Row) error {
		var n int64
		var first string
		if err := row.Scan(&n, &first); err != nil {
			return err
		}
		waiting[n-1].WaitingFor = first
		return nil
	})
	return t.flush()
}
