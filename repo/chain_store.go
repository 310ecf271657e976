package repo

import (
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/chain"
)

// timersHeld is true of a topic u.topic_id whose timers must not fire, because a chain that touches it is part of the
// way through a release. A commit that is still to come may cancel them.
const timersHeld = `EXISTS (SELECT FROM halfpast.waiting_chains WHERE releasing AND u.topic_id = ANY(topic_ids) OFFSET 0)`

// linkRows is a statement's arguments that name links: $1 to $3.
type linkRows struct {
	producerIDs []int64
	orderKeys   []string
	places      []int64
}

// namedLinks is true of the links that a linkRows names.
const namedLinks = `ctid = ANY(ARRAY(
	SELECT (SELECT ctid FROM halfpast.chain_links WHERE producer_id = u.producer_id AND order_key = u.order_key AND place = u.place)
	FROM unnest($1::bigint[], $2::text[], $3::bigint[]) u (producer_id, order_key, place)))`

func (l *linkRows) add(s *chainStep, place int64) {
	l.producerIDs = append(l.producerIDs, s.producerID)
	l.orderKeys = append(l.orderKeys, s.orderKey)
	l.places = append(l.places, place)
}

// change queues an UPDATE or a DELETE of the links, if there are any.
func (l *linkRows) change(t *tx, sql string) {
	if len(l.places) > 0 {
		t.queue(sql+` WHERE `+namedLinks, l.producerIDs, l.orderKeys, l.places)
	}
}

// storeSteps queues all that the steps do.
func (r *database) storeSteps(t *tx, steps []*chainStep) error {
	var finished, waiting []lockedTransaction // finished is in the order of taking effect
	var leaving, committed, hurried linkRows
	for _, s := range steps {
		finished = append(finished, s.released...)
		for _, link := range s.Released {
			leaving.add(s, link.Place)
		}
		for _, link := range s.Hurry {
			hurried.add(s, link.Place)
		}
		for _, txn := range s.decided {
			switch {
			case txn.State == mq.RolledBack:
				finished = append(finished, txn)
				leaving.add(s, txn.Place)
			case !s.Releases(txn.Place):
				txn.WaitFor(s.First)
				waiting = append(waiting, txn)
				committed.add(s, txn.Place)
			}
		}
		r.storeWaitingChain(t, s)
	}
	t.awaitFirings(steps, finished)
	if err := r.storeDecisions(t, finished); err != nil {
		return err
	}
	t.storeWaiting(waiting)
	r.hurryChecks(t, &hurried)
	leaving.change(t, `DELETE FROM halfpast.chain_links`)
	committed.change(t, `UPDATE halfpast.chain_links SET committed = true`)
	return nil
}

// storeWaitingChain keeps a chain's row in waiting_chains for as long as some commit waits in it. That row is how any
// node finds an unfinished release, should this one die.
func (r *database) storeWaitingChain(t *tx, s *chainStep) {
	if s.LastCommit == 0 {
		if s.jobID != 0 {
			t.queue(`DELETE FROM halfpast.waiting_chains WHERE producer_id = $1 AND order_key = $2`, s.producerID, s.orderKey)
		}
		return
	}
	if s.jobID == 0 {
		s.jobID = newID()
	}
	for _, txn := range s.decided {
		if txn.State == mq.Committed {
			s.topicIDs = append(s.topicIDs, topicIDs(txn.Topics())...)
		}
	}
	s.topicIDs = distinct(s.topicIDs)
	t.queue(`
		INSERT INTO halfpast.waiting_chains (producer_id, order_key, id, last_commit, releasing, topic_ids) VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (producer_id, order_key) DO UPDATE SET last_commit = $4, releasing = $5, topic_ids = $6`,
		s.producerID, s.orderKey, s.jobID, s.LastCommit, s.Unfinished, s.topicIDs)
	if s.Unfinished {
		t.after = append(t.after, func() { r.events.ReleaseLeft.emit(s.jobID) })
	}
}

// awaitFirings waits for the firings in progress in the topics whose timers the steps are to hold, as those began too
// early to see the hold. It takes every topic's and timer's lock that the writes will need too, to keep their order.
func (t *tx) awaitFirings(steps []*chainStep, finished []lockedTransaction) {
	var held []int64
	for _, s := range steps {
		if s.Unfinished {
			held = append(held, s.topicIDs...)
		}
	}
	if len(held) == 0 {
		return
	}
	var written []mq.TopicRef
	for _, txn := range finished {
		written = append(written, txn.Topics()...)
	}
	t.lockTopicShared(mq.TopicNames(written)...)
	t.lock(timerLockClass, mapSlice(slices.Concat(held, topicIDs(written)), idLock)...)
}

// storeWaiting queues commits that must wait. They keep their half messages.
func (t *tx) storeWaiting(waiting []lockedTransaction) {
	for _, txn := range waiting {
		t.queue(`UPDATE halfpast.transactions SET state = $2, decided_by = $3, waiting_since = $4, waiting_for = $5, next_check_at = NULL
			WHERE ctid = $1`, txn.row, string(mq.Waiting), string(txn.DecidedBy), txn.DecidedAt, txn.WaitingFor)
	}
}

// hurryChecks moves up the first checks of links. A check whose time is no longer the one that its prepare planned has
// been made, or is being made, and is left alone. IS NOT DISTINCT FROM keeps the planner off the index of checks.
func (r *database) hurryChecks(t *tx, links *linkRows) {
	if len(links.places) == 0 {
		return
	}
	checks := earliestDue{}
	for i := range links.places {
		t.queue(`
			WITH link AS (SELECT id, first_check_at FROM halfpast.chain_links WHERE producer_id = $1 AND order_key = $2 AND place = $3)
			UPDATE halfpast.transactions SET next_check_at = least(next_check_at, prepared_at + $4::interval)
			WHERE producer_id = $1 AND id = (SELECT id FROM link) AND next_check_at IS NOT DISTINCT FROM (SELECT first_check_at FROM link)
			RETURNING producer_id, next_check_at`,
			links.producerIDs[i], links.orderKeys[i], links.places[i], chain.HurriedCheck).each(func(row pgx.Row) error {
			var check Due
			err := row.Scan(dueFields(&check)...)
			checks.note(check.ID, check.At)
			return err
		})
	}
	links.change(t, `UPDATE halfpast.chain_links SET first_check_at = NULL`)
	t.after = append(t.after, func() { checks.emit(&r.events.CheckSet) })
}
