package quota

import (
	"context"
	"sync"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/trouble"
	"github.com/halfpast/halfpast/repo"
)

const (
	// measurePatience is how long a request waits for a measurement.
	measurePatience = 2 * time.Second
	// stepPause comes between the steps of a long measurement, and while another node is measuring.
	stepPause = 50 * time.Millisecond
	// closeTimeout bounds handing over this node's last changes.
	closeTimeout = time.Second
)

// storage keeps stored_bytes. It measures once a second while there is such a quota, and otherwise only when asked.
type storage struct {
	usage   repo.Usage
	trouble *trouble.Reporter
	wanted  chan struct{}

	mu         sync.Mutex
	limit      int64
	limitAt    time.Time     // when this node learnt of the limit
	quotasAt   time.Time     // when the quotas changed, by the database's clock
	stored     int64         // as of the last step
	measuredAt time.Time     // when the last measurement that was finished began
	next       chan struct{} // closed when the next measurement to begin has ended
}

func newStorage(usage repo.Usage, troubles *trouble.Reporter) *storage {
	return &storage{usage: usage, trouble: troubles, wanted: make(chan struct{}, 1), next: make(chan struct{})}
}

func (s *storage) setLimit(limit int64, quotasAt time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.limit = limit
	s.limitAt = time.Now()
	s.quotasAt = quotasAt
	if limit > 0 {
		nudge(s.wanted)
	}
}

// admit refuses messages while the namespace is at its limit. Just after the namespace is opened or the limit is set,
// it waits for a first measurement.
func (s *storage) admit(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.measuredAt.Before(s.limitAt) {
		s.await(ctx, measurePatience-time.Since(s.limitAt))
	}
	if s.limit > 0 && s.stored >= s.limit {
		return mq.OverStoredBytes(s.limit)
	}
	return nil
}

// bytes returns the stored bytes, or nil if they could not be measured in time.
func (s *storage) bytes(ctx context.Context) *int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.measuredAt) > measureEvery {
		s.await(ctx, measurePatience)
	}
	current := time.Since(s.measuredAt) <= measureEvery+measurePatience
	if current || s.limit > 0 && !s.measuredAt.IsZero() {
		return new(s.stored)
	}
	return nil
}

// await asks for a measurement, and waits a while for it. The caller holds mu, which is let go meanwhile.
func (s *storage) await(ctx context.Context, patience time.Duration) {
	if patience <= 0 {
		return
	}
	measured := s.next
	nudge(s.wanted)
	s.mu.Unlock()
	defer s.mu.Lock()
	select {
	case <-measured:
	case <-ctx.Done():
	case <-time.After(patience):
	}
}

func (s *storage) run(ctx context.Context) {
	for rest(ctx, s.wanted, s.hasLimit()) {
		s.trouble.Report("quotas", s.measure(ctx))
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	s.trouble.Report("quotas", s.usage.StoreChanges(ctx))
}

func (s *storage) hasLimit() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.limit > 0
}

// measure takes steps until the measurement is done.
func (s *storage) measure(ctx context.Context) error {
	s.mu.Lock()
	measured := s.next
	s.next = make(chan struct{})
	quotasAt := s.quotasAt
	s.mu.Unlock()
	defer close(measured)

	for {
		began := time.Now()
		stored, done, err := s.usage.Measure(ctx, quotasAt)
		if err != nil {
			return err
		}
		s.mu.Lock()
		s.stored = stored
		if done {
			s.measuredAt = began
		}
		s.mu.Unlock()
		if done {
			return nil
		}
		time.Sleep(stepPause)
	}
}
