package namespace

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/halfpast/halfpast/internal/cadence"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/repo"
)

const (
	// pollEvery is how often the node looks for namespaces to wake. It is quiet while there is only the default one.
	pollEvery      = 100 * time.Millisecond
	quietPollEvery = time.Second
	// wakeAhead is how long before its work is due a namespace is opened.
	wakeAhead = time.Second

	// A lease is renewed every renewEvery. Another node takes over once less than wakeAhead of it is left.
	lease      = 3 * time.Second
	renewEvery = time.Second

	// idleAfter is how long a namespace stays open with no request, and how far off its next work must be for it to close.
	idleAfter = 10 * time.Second
	// With more than crowd open, as after a deploy has touched them all, one closes after crowdedIdleAfter.
	crowd            = 32
	crowdedIdleAfter = time.Second

	// maxChanges is how many namespaces are opened, and again closed, at once.
	maxChanges = 8
)

// Run wakes the namespaces that have work, keeps the leases of the open ones, and closes the idle ones, until ctx ends.
func (r *Registry) Run(ctx context.Context) {
	var loops sync.WaitGroup
	toOpen := make(chan []string)
	loops.Go(func() { r.watchWakeups(ctx, toOpen) })
	loops.Go(func() { r.openAll(ctx, toOpen) })
	loops.Go(func() { repeat(ctx, r.changed, func() { r.renew(ctx, r.openSlots()) }) })
	loops.Go(func() { repeat(ctx, nil, func() { r.closeIdle(ctx) }) })
	loops.Wait()
}

// repeat calls fn every renewEvery, and on each hint.
func repeat(ctx context.Context, hints <-chan struct{}, fn func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-cadence.Node().In(cadence.Namespaces).Next(renewEvery):
		case <-hints:
		}
		fn()
	}
}

// watchWakeups never waits for a namespace to open, as it also stands for the polls of the open ones' outboxes.
func (r *Registry) watchWakeups(ctx context.Context, toOpen chan<- []string) {
	defer close(toOpen)
	for {
		readAt := time.Now()
		poll, err := r.db.Wakeups.Due(ctx, r.node, wakeAhead)
		r.trouble.Report("namespaces", err)
		if err == nil {
			r.main.Quotas.Set(poll.Default, readAt)
		}
		if closed := r.wake(poll.Due); len(closed) > 0 {
			select {
			case toOpen <- closed:
			default: // Their wakeups stay for the next poll.
			}
		}
		pause := quietPollEvery
		if poll.Others {
			pause = pollEvery
		}
		if !cadence.Node().In(cadence.Namespaces).Wait(ctx, pause) {
			return
		}
	}
}

// wake has the namespaces that are open look at their outboxes, and returns those that nobody is opening. The next
// renewal deletes the wakeups.
func (r *Registry) wake(names []string) (closed []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, name := range names {
		s := r.slots[name]
		if s == nil {
			closed = append(closed, name)
			continue
		}
		s.lastUsed = time.Now()
		if s.instance != nil {
			s.instance.Scheduler.LookAtOutbox()
		}
	}
	return closed
}

// openAll opens the namespaces that it is sent, until the channel closes.
func (r *Registry) openAll(ctx context.Context, toOpen <-chan []string) {
	var opening errgroup.Group
	opening.SetLimit(maxChanges)
	for names := range toOpen {
		for _, name := range names {
			s, _ := r.enter(name)
			opening.Go(func() error {
				defer r.leave(s)
				if _, err := r.open(ctx, s); !mq.IsNotFound(err) {
					r.trouble.Report("namespaces", err, "ns", name)
				}
				return nil
			})
		}
	}
	_ = opening.Wait() // they report their own errors
}

// renew renews the leases of open namespaces. One that is being opened or closed is left alone.
func (r *Registry) renew(ctx context.Context, slots []*slot) {
	slots = slices.DeleteFunc(slots, func(s *slot) bool { return !s.change.TryLock() })
	r.renewLocked(ctx, slots)
	for _, s := range slots {
		s.change.Unlock()
	}
}

// renewLocked is renew for slots whose change the caller holds. It also brings their quotas, and closes the
// namespaces that have been deleted.
func (r *Registry) renewLocked(ctx context.Context, slots []*slot) {
	var names []string
	var held []*slot
	for _, s := range slots {
		if r.instanceOf(s) != nil {
			names = append(names, s.name)
			held = append(held, s)
		}
	}
	if len(names) == 0 {
		return
	}
	readAt := time.Now()
	leases, err := r.db.Wakeups.Lease(ctx, r.node, names, lease, wakeAhead)
	if err != nil {
		r.trouble.Report("namespaces", err)
		return
	}
	for _, s := range held {
		i := r.instanceOf(s)
		if slices.Contains(leases.Woken, s.name) { // perhaps before any poll saw it
			i.Scheduler.LookAtOutbox()
		}
		found := slices.IndexFunc(leases.Entries, func(e repo.Entry) bool { return e.ID == i.id })
		if found >= 0 {
			i.Quotas.Set(leases.Entries[found].Namespace, readAt)
			continue
		}
		r.detach(s, func() bool { return true })
		r.halting.Go(i.halt) // which may wait for a stuck statement, as the other namespaces' leases must not
	}
}

// detach takes a slot's instance away from new users, if may allows it. The caller holds s.change.
func (r *Registry) detach(s *slot, may func() bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !may() {
		return false
	}
	s.instance = nil
	if s.users == 0 {
		delete(r.slots, s.name)
	}
	return true
}

func (r *Registry) closeIdle(ctx context.Context) {
	slots := r.openSlots()
	patience := idleAfter
	if len(slots) > crowd {
		patience = crowdedIdleAfter
	}
	var closing errgroup.Group
	closing.SetLimit(maxChanges)
	for _, s := range slots {
		closing.Go(func() error {
			r.trouble.Report("namespaces", r.closeIfIdle(ctx, s, patience), "ns", s.name)
			return nil
		})
	}
	_ = closing.Wait() // they report their own errors
}

// closeIfIdle closes a namespace that has had no request for a while, and that has no work in hand or in sight. If it
// fails once the namespace is closed, the lease runs out, and some node opens it again.
func (r *Registry) closeIfIdle(ctx context.Context, s *slot, patience time.Duration) error {
	r.mu.Lock()
	i, lastUsed := s.instance, s.lastUsed
	unused := i != nil && s.users == 0 && time.Since(lastUsed) > patience
	r.mu.Unlock()
	if !unused || i.Scheduler.Busy(idleAfter) || i.Broker.Pushing() {
		return nil
	}
	next, err := i.Repo.Upkeep.NextWork(ctx)
	if err != nil || next.Sub(r.db.Now()) < idleAfter {
		return err
	}

	// As the slot's one user, this keeps it in the registry, so that a request which comes now waits to open it anew.
	entered, _ := r.enter(s.name)
	defer r.leave(entered)
	s.change.Lock()
	defer s.change.Unlock()
	if !r.detach(s, func() bool { return s.instance == i && s.users == 1 && s.lastUsed.Equal(lastUsed) }) {
		return nil
	}
	i.halt()
	next, err = i.Repo.Upkeep.NextWork(ctx) // again, now that nothing here can store more
	if err != nil {
		return err
	}
	return r.db.Wakeups.Release(ctx, r.node, s.name, next)
}
