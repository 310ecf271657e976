package repo

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/chain"
)

// maxChainTries is how often a step is tried. Each try but the last drains more topics, or gives up releasing.
const maxChainTries = 6

// chainTries is what one caller's tries at a step have learnt.
type chainTries struct {
	budget    chain.Budget
	drained   []string // topics whose timers it has drained from the outbox
	undrained []string // topics for which the last try was turned back, with errUndrained
}

// cannotApply reports whether an error comes from what some transaction holds.
func cannotApply(err error) bool { return isRowFault(err) || errors.Is(err, ErrTopicGone) }

// tryInChain runs try, which stores a decision, until nothing is in its way. A decision must not fail over the commits
// that wait behind it, so if those cannot be applied it leaves them to the job that releases chains.
func (r *database) tryInChain(ctx context.Context, tries *chainTries, try func() error) error {
	err := r.tryDrained(ctx, tries, try)
	if !cannotApply(err) && !errors.Is(err, errUndrained) {
		return err
	}
	tries.budget = chain.Budget{}
	return r.tryDrained(ctx, tries, try)
}

// tryDrained runs try, and again after draining the topics for which it is turned back.
func (r *database) tryDrained(ctx context.Context, tries *chainTries, try func() error) error {
	for range maxChainTries {
		if err := try(); !errors.Is(err, errUndrained) {
			return err
		}
		if err := (Outbox{r}).DrainTimers(ctx, tries.undrained...); err != nil {
			return err
		}
		tries.drained = append(tries.drained, tries.undrained...)
	}
	return unavailable(errUndrained)
}

// stepChain is stepChains for a database transaction that has only one.
func (r *database) stepChain(t *tx, step *chainStep, tries *chainTries) error {
	step.drained = tries.drained
	if err := r.stepChains(t, []*chainStep{step}, tries.budget); err != nil {
		return err
	}
	tries.undrained = step.undrained
	if len(step.undrained) > 0 {
		return errUndrained
	}
	return nil
}

// findOrderKeys queues a look for the order keys of the jobs whose transactions were not found among those with none.
func (t *tx) findOrderKeys(jobs []*decideJob) {
	var missing []*decideJob
	for _, job := range jobs {
		if job.txn == nil {
			missing = append(missing, job)
		}
	}
	if len(missing) == 0 {
		return
	}
	t.queue(`
		SELECT n, coalesce(t.order_key, '') FROM unnest($1::text[], $2::text[]) WITH ORDINALITY u (producer, id, n),
		LATERAL (SELECT id FROM halfpast.producers WHERE name = u.producer OFFSET 0) p,
		LATERAL (SELECT order_key FROM halfpast.transactions WHERE producer_id = p.id AND id = u.id OFFSET 0) t`,
		mapSlice(missing, func(job *decideJob) string { return job.producer }),
		mapSlice(missing, func(job *decideJob) string { return job.id }),
	).each(func(row pgx.Row) error {
		var n int64
		var orderKey string
		if err := row.Scan(&n, &orderKey); err != nil {
			return err
		}
		missing[n-1].orderKey = orderKey
		return nil
	})
}

// linkedDecideJob is a decision on a transaction that has an order key.
type linkedDecideJob struct {
	*decideJob
	tries chainTries
}

func (j *linkedDecideJob) chain() chainKey { return chainKey{j.producer, j.orderKey} }

func (r *database) decideInChain(ctx context.Context, decision *decideJob) error {
	job := &linkedDecideJob{decideJob: decision, tries: chainTries{budget: fullBudget()}}
	return r.tryInChain(ctx, &job.tries, func() error {
		if err := r.linkedDecisions.do(ctx, job, 0); err != nil {
			return err
		}
		return job.refusal
	})
}

func (r *database) flushLinkedDecisions(ctx context.Context, jobs []*linkedDecideJob) error {
	return r.write(ctx, func(t *tx) error {
		t.lockChains(mapSlice(jobs, (*linkedDecideJob).chain)...)
		keys := mapSlice(jobs, func(job *linkedDecideJob) transactionKey { return job.transactionKey })
		found, err := t.lockTransactions(lockLinked, keys, maxDecideBytes)
		if err != nil {
			return err
		}
		steps, byChain := r.decideLinked(jobs, found)
		budget := fullBudget()
		for _, job := range jobs {
			budget.Links = min(budget.Links, job.tries.budget.Links)
		}
		if err := r.stepChains(t, steps, budget); err != nil {
			return err
		}

		var repeats []*mq.Transaction
		for _, job := range jobs {
			step := byChain[job.chain()]
			switch {
			case step != nil && len(step.undrained) > 0: // whatever the job has seen of its chain was not stored
				job.refusal = errUndrained
				job.tries.undrained = step.undrained
			case job.txn != nil && job.txn.Waited:
				job.txn = step.current(job.txn)
				repeats = append(repeats, job.txn)
			}
		}
		return t.fillWaitingFor(repeats...)
	})
}

// decideLinked gives the jobs' transactions their outcomes, and returns a step for each chain that has a new one.
func (r *database) decideLinked(
	jobs []*linkedDecideJob, found map[transactionKey]lockedTransaction,
) (steps []*chainStep, byChain map[chainKey]*chainStep) {
	byChain = map[chainKey]*chainStep{}
	for _, job := range jobs {
		locked := found[job.transactionKey]
		job.txn = locked.Transaction
		if job.txn != nil && job.txn.OrderKey != job.orderKey { // the producer has been made anew, and has used the id again
			job.txn = nil
		}
		job.refusal = job.check(false)
		if job.refusal != nil || job.txn == nil || !job.txn.Undecided() {
			continue
		}
		job.txn.Decide(job.state, mq.ByAPI, r.Now())
		step := byChain[job.chain()]
		if step == nil {
			step = &chainStep{chainKey: job.chain(), drained: slices.Clone(job.tries.drained)}
			byChain[job.chain()] = step
			steps = append(steps, step)
		}
		step.decided = append(step.decided, locked)
		step.drained = slices.DeleteFunc(step.drained, func(topic string) bool { return !slices.Contains(job.tries.drained, topic) })
	}
	return steps, byChain
}

// current returns a transaction as the step, which may be nil, has left it.
func (s *chainStep) current(txn *mq.Transaction) *mq.Transaction {
	if s == nil {
		return txn
	}
	for _, released := range s.released {
		if released.ID == txn.ID {
			return released.Transaction
		}
	}
	return txn
}
