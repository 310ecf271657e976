package repo

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/mq"
)

// Many namespaces that each publish a little would each commit a message or two at a time. So their small publishes
// share a commit, server by server. That commit waits long for no lock, and whatever goes wrong with it, each publish
// goes back to its own namespace's batcher. A namespace stays there until it has stored something, so its trouble costs
// the others one short wait.
const (
	// A publish shares if other namespaces have at least leastOthers publishes under way, or a commit is gathering them.
	leastOthers = 4
	// Its own namespace may have mostOwn. That is too few to gather for, so one that is left alone stops sharing.
	mostOwn = leastGather - 1
	// maxSharedJobs bounds what one commit takes of PostgreSQL's lock table: about a dozen entries for each namespace.
	maxSharedJobs = 64

	sharedLockTimeout = `SELECT set_config('lock_timeout', '50ms', true)`
)

// sharedPublishes is a server's side of it.
type sharedPublishes struct {
	underWay atomic.Int64 // small publishes, of all namespaces but the default one
	// Each namespace keeps to one of these, so that the node takes in one's requests while the other commits.
	batchers [2]*batcher[*sharedJob]
}

func (s *sharedPublishes) batcherOf(namespace string) *batcher[*sharedJob] {
	return s.batchers[xxhash.Sum64String(namespace)%uint64(len(s.batchers))]
}

// ownPublishes is a namespace's side of it.
type ownPublishes struct {
	underWay atomic.Int64
	apart    atomic.Bool // it was in a shared commit that failed, and has stored nothing since
}

// sharedJob is a publish in a shared commit.
type sharedJob struct {
	*publishJob
	db         *database
	place      *placement
	handedBack bool // nothing was written
}

// publishSmall stores a small publish, in a commit of its namespace's or in a shared one.
func (r *database) publishSmall(ctx context.Context, job *publishJob, bytes int) error {
	place := r.place.Load()
	if r.isDefault() || place == nil {
		return r.publishes.do(ctx, job, bytes)
	}
	shared := &place.server.shared
	own := r.own.underWay.Add(1)
	defer r.own.underWay.Add(-1)
	others := shared.underWay.Add(1) - own
	defer shared.underWay.Add(-1)

	batcher := shared.batcherOf(r.namespace)
	hasCompany := others >= leastOthers || batcher.gathering.Load() > 0 // the others have their answers, and will be back
	if hasCompany && own <= mostOwn && !r.own.apart.Load() && job.OnlyAppends() {
		sharing := &sharedJob{publishJob: job, db: r, place: place}
		if err := batcher.do(ctx, sharing, bytes); !sharing.handedBack {
			return err
		}
		r.own.apart.Store(true)
	}
	err := r.publishes.do(ctx, job, bytes)
	if err == nil && job.refusal == nil && !job.Replayed {
		r.own.apart.Store(false)
	}
	return err
}

// flushShared stores the publishes of several namespaces in one transaction, or hands them all back.
func flushShared(ctx context.Context, jobs []*sharedJob) error {
	err := writeShared(ctx, jobs)
	if err == nil || mq.IsOutcomeUnknown(err) || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	for _, job := range jobs {
		job.handedBack = true
	}
	return nil
}

// sharedPart is one namespace's publishes in a shared commit.
type sharedPart struct {
	db     *database
	place  *placement
	jobs   []*publishJob
	stored keyUses
}

// partsOf sorts jobs by namespace, so that all nodes take their locks in one order.
func partsOf(jobs []*sharedJob) []*sharedPart {
	parts := map[*database]*sharedPart{}
	for _, job := range jobs {
		if parts[job.db] == nil {
			parts[job.db] = &sharedPart{db: job.db, place: job.place}
		}
		parts[job.db].jobs = append(parts[job.db].jobs, job.publishJob)
	}
	return slices.SortedFunc(maps.Values(parts), func(a, b *sharedPart) int { return strings.Compare(a.db.namespace, b.db.namespace) })
}

// turnTo makes the statements that are queued next those of a part's namespace.
func (t *tx) turnTo(part *sharedPart) {
	t.db = part.db
	t.space = part.db.space
	t.place = part.place
}

// writeShared is flushPublishes for several namespaces.
func writeShared(ctx context.Context, jobs []*sharedJob) error {
	parts := partsOf(jobs)
	if refusal := parts[0].db.outdated.Load(); refusal != nil {
		return refusal
	}
	ctx, cancel := detach(ctx)
	defer cancel()
	server := parts[0].place.server
	t := &tx{ctx: ctx, begin: beginWrite, batch: &pgx.Batch{}, pool: server.pool, fencesItself: true}
	t.turnTo(parts[0])
	answer := server.beginProof(ctx)
	return t.run(func(t *tx) error {
		t.queue(sharedLockTimeout)
		// To prepare a statement locks its tables, so the timeout must be set before any other is sent.
		if err := t.flush(); err != nil {
			return err
		}
		return t.publishParts(parts)
	}, answer)
}

func (t *tx) publishParts(parts []*sharedPart) error {
	for _, part := range parts {
		t.turnTo(part)
		t.fence(part.place, new(bool))
	}
	t.joinQueueLocks()
	keyed := false
	for _, part := range parts {
		t.turnTo(part)
		keys := keysOf(part.jobs)
		keyed = keyed || len(keys) > 0
		part.stored = t.queueKeyUses(keys)
		part.jobs = claimKeys(part.jobs, keyUses{})
		if err := part.db.apply(t, writesOf(part.jobs)); err != nil {
			return err
		}
	}
	if !keyed {
		return nil
	}
	if err := t.flush(); err != nil {
		return err
	}
	for _, part := range parts {
		if len(part.stored) > 0 {
			return errKeyUsed
		}
		t.turnTo(part)
		if err := t.storeReplies(part.jobs); err != nil {
			return err
		}
	}
	return nil
}
