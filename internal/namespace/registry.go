package namespace

import (
	"context"
	"crypto/rand"
	"log/slog"
	"sync"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/trouble"
	"github.com/halfpast/halfpast/internal/wake"
	"github.com/halfpast/halfpast/repo"
)

// Registry has the namespaces that are open on this node.
type Registry struct {
	db      *repo.Repo
	build   Build
	log     *slog.Logger
	trouble *trouble.Reporter
	node    string // names this node's leases
	main    *Instance
	changed chan struct{} // a hint that the directory has changed

	halting sync.WaitGroup // instances that have been given up, and are still stopping

	mu       sync.Mutex
	slots    map[string]*slot
	draining bool
}

// slot is a namespace that is open, or that somebody is opening.
type slot struct {
	name string

	// Registry.mu guards these.
	users    int
	lastUsed time.Time
	instance *Instance // nil while it is not open

	// change is held to open or close the namespace, or to renew its lease, so that none of those overtakes another.
	change sync.Mutex
	// It also guards these: why the last try at opening failed, and when.
	failure  error
	failedAt time.Time
}

// Open opens the default namespace. The registry's Run must then be running, and the caller closes it.
func Open(ctx context.Context, db *repo.Repo, build Build, log *slog.Logger, troubles *trouble.Reporter) (*Registry, error) {
	readAt := time.Now()
	entry, err := db.Namespaces.Get(ctx, mq.DefaultNamespace)
	if err != nil {
		return nil, err
	}
	parts, err := build(ctx, db)
	if err != nil {
		return nil, err
	}
	parts.Quotas.Set(entry.Namespace, readAt)
	changed := make(chan struct{}, 1)
	parts.Hub.On(wake.Directory, func(wake.Key) {
		select {
		case changed <- struct{}{}:
		default:
		}
	})
	return &Registry{
		db: db, build: build, log: log, trouble: troubles, node: rand.Text(), main: start(parts, 0), changed: changed,
		slots: map[string]*slot{},
	}, nil
}

// Default returns the default namespace.
func (r *Registry) Default() *Instance { return r.main }

// Use returns a namespace, which stays open until the caller calls release.
func (r *Registry) Use(ctx context.Context, name string) (i *Instance, release func(), err error) {
	if name == mq.DefaultNamespace {
		return r.main, func() {}, nil
	}
	s, i := r.enter(name)
	if i == nil {
		i, err = r.open(ctx, s)
	}
	if err != nil {
		r.leave(s)
		return nil, nil, err
	}
	return i, func() { r.leave(s) }, nil
}

// enter counts a user of a namespace in, and returns its instance if it is open.
func (r *Registry) enter(name string) (*slot, *Instance) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.slots[name]
	if s == nil {
		s = &slot{name: name}
		r.slots[name] = s
	}
	s.users++
	return s, s.instance
}

func (r *Registry) leave(s *slot) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s.users--
	s.lastUsed = time.Now()
	if s.users == 0 && s.instance == nil {
		delete(r.slots, s.name)
	}
}

func (r *Registry) instanceOf(s *slot) *Instance {
	r.mu.Lock()
	defer r.mu.Unlock()
	return s.instance
}

// open opens a slot that the caller has entered. A try can take seconds, as when a migration meets a backup, so its
// failure answers for all who have waited behind it.
func (r *Registry) open(ctx context.Context, s *slot) (*Instance, error) {
	arrived := time.Now()
	s.change.Lock()
	defer s.change.Unlock()
	if i := r.instanceOf(s); i != nil {
		return i, nil
	}
	if s.failedAt.After(arrived) {
		return nil, s.failure
	}
	i, err := r.openLocked(ctx, s)
	// A namespace that was missing may have been created meanwhile, and a client that left speaks only for itself.
	if err != nil && !mq.IsNotFound(err) && ctx.Err() == nil {
		s.failure = err
		s.failedAt = time.Now()
	}
	return i, err
}

// openLocked takes the lease first, so that whatever is stored from then on is found by another node if this one dies.
func (r *Registry) openLocked(ctx context.Context, s *slot) (*Instance, error) {
	readAt := time.Now()
	leases, err := r.db.Wakeups.Lease(ctx, r.node, []string{s.name}, lease, wakeAhead)
	if err != nil {
		return nil, mq.Unavailable(err, "the namespace could not be opened, and nothing was written; try again")
	}
	if len(leases.Entries) == 0 {
		return nil, mq.NoNamespace(s.name)
	}
	entry := leases.Entries[0]
	if err := r.db.Namespaces.Migrate(ctx, entry); err != nil {
		return nil, err
	}
	parts, err := r.build(ctx, r.db.In(s.name))
	if err != nil {
		return nil, err
	}
	parts.Quotas.Set(entry.Namespace, readAt)
	i := start(parts, entry.ID)
	r.mu.Lock()
	defer r.mu.Unlock()
	s.instance = i
	if r.draining {
		i.Broker.Drain()
	}
	return i, nil
}

// openSlots returns the slots of the namespaces that are open.
func (r *Registry) openSlots() (open []*slot) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.slots {
		if s.instance != nil {
			open = append(open, s)
		}
	}
	return open
}

// Count returns how many namespaces are open, besides the default one.
func (r *Registry) Count() int { return len(r.openSlots()) }

// Drain ends every wait and stream, now and from now on. Other requests are still served.
func (r *Registry) Drain() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.draining = true
	r.main.Broker.Drain()
	for _, s := range r.slots {
		if s.instance != nil {
			s.instance.Broker.Drain()
		}
	}
}

// Close stops all background work, once Run has returned, and hands the open namespaces to the other nodes. One that it
// cannot hand over in time is taken over when its lease runs out.
func (r *Registry) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	r.halting.Go(r.main.halt)
	for _, s := range r.openSlots() {
		r.halting.Go(func() {
			if i := r.instanceOf(s); i != nil { // a late request may have deleted it
				i.halt()
			}
			r.trouble.Report("namespaces", r.db.Wakeups.Release(ctx, r.node, s.name, r.db.Now()), "ns", s.name)
		})
	}
	r.halting.Wait()
}
