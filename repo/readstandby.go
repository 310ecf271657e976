package repo

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/halfpast/halfpast/internal/citus"
	"github.com/halfpast/halfpast/internal/pgurl"
)

const (
	// readStandbyName differs from applicationName, so that no heartbeat takes these sessions for a node's writers.
	readStandbyName = "halfpast reader"

	// standbyPatience is the most that a read waits for the standby, connecting included, before it asks the primary.
	standbyPatience = 250 * time.Millisecond
	// standbyRest is how long a standby that has failed is left alone before it is probed.
	standbyRest = 2 * time.Second
	// standbyProbeTimeout leaves time to try several hosts.
	standbyProbeTimeout = 10 * time.Second
	// standbyCloseTimeout keeps a standby that hangs from holding up the node's stop.
	standbyCloseTimeout = time.Second
)

// StandbyOutcome says who served a read that was meant for the standby, and why.
type StandbyOutcome string

// The primary serves all but the first.
const (
	StandbyServed      StandbyOutcome = "served"
	StandbyBehind      StandbyOutcome = "behind"      // it has yet to replay the messages
	StandbyDiverged    StandbyOutcome = "diverged"    // its log may not be the primary's
	StandbyUnavailable StandbyOutcome = "unavailable" // it failed or was slow, in this read or lately
)

// StandbyOutcomes lists them all.
func StandbyOutcomes() []StandbyOutcome {
	return []StandbyOutcome{StandbyServed, StandbyBehind, StandbyDiverged, StandbyUnavailable}
}

// ReadStandby is a hot standby that serves catch-up reads of the log, for all of a node's namespaces. It has nothing
// to do with Standby, which is about commits that wait for a synchronous one. catchup.go says which reads it gets.
type ReadStandby struct {
	opts   ReadStandbyOptions
	pool   *pgxpool.Pool
	up     atomic.Bool   // a probe has passed, and no read has failed since
	group  atomic.Int64  // of the Citus server that it follows, as of the last probe
	failed chan struct{} // tells Run that a read has failed
	topics topicViews
}

// ReadStandbyOptions say where the standby is, and who hears of it.
type ReadStandbyOptions struct {
	URL      string
	PoolSize int
	Count    func(StandbyOutcome)
	Report   func(err error, attrs ...any)
}

// NewReadStandby does not connect, so that a node starts while its standby is away. It serves nothing until Run runs.
func NewReadStandby(opts ReadStandbyOptions) (*ReadStandby, error) {
	config, err := pgurl.Parse(opts.URL)
	if err != nil {
		return nil, err
	}
	config.MaxConns = int32(opts.PoolSize)
	config.MaxConnIdleTime = time.Minute
	config.ConnConfig.RuntimeParams["application_name"] = readStandbyName
	// So a URL may list all the servers, and leads to one that is a standby now.
	config.ConnConfig.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsStandby
	// A session keeps nothing, so that it makes no difference whether there is a pooler.
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	config.AfterConnect = func(_ context.Context, conn *pgx.Conn) error {
		registerCodecs(conn.TypeMap())
		return nil
	}
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		return nil, err
	}
	return &ReadStandby{opts: opts, pool: pool, failed: make(chan struct{}, 1)}, nil
}

// Up reports whether reads are being sent to the standby.
func (s *ReadStandby) Up() bool { return s.up.Load() }

// Run puts the standby in use whenever it answers, until ctx ends, and then closes its connections. Only these probes
// wait for a standby that is away, and none is sent to one that works.
func (s *ReadStandby) Run(ctx context.Context) {
	defer s.close()
	for ctx.Err() == nil {
		if err := s.probe(ctx); err != nil {
			s.reportAway(err)
		} else {
			s.up.Store(true)
			s.awaitFailure(ctx)
		}
		select {
		case <-ctx.Done():
		case <-time.After(standbyRest):
		}
	}
}

func (s *ReadStandby) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, standbyProbeTimeout)
	defer cancel()
	s.pool.Reset() // The connections may be dead, or lead to a server that has been promoted.
	return s.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		group, err := citus.Group(ctx, conn.Conn())
		s.group.Store(int64(group))
		return err
	})
}

// follows reports whether it is a standby of the server that has a namespace. On plain PostgreSQL there is no other.
func (s *ReadStandby) follows(place *placement) bool {
	return place != nil && int64(place.group) == s.group.Load()
}

func (s *ReadStandby) awaitFailure(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-s.failed:
	}
}

// fail takes the standby out of use.
func (s *ReadStandby) fail(err error) {
	if s.up.CompareAndSwap(true, false) {
		s.reportAway(err)
		s.failed <- struct{}{}
	}
}

func (s *ReadStandby) reportAway(err error) {
	s.opts.Report(fmt.Errorf("the standby cannot be read, so the primary serves its reads: %w", err))
}

func (s *ReadStandby) close() {
	closed := make(chan struct{})
	go func() {
		s.pool.Close()
		close(closed)
	}()
	select {
	case <-closed:
	case <-time.After(standbyCloseTimeout):
	}
}

// snapshot runs a namespace's statements on the standby, in one round trip. They all see the same commits.
func (s *ReadStandby) snapshot(ctx context.Context, in *space, place *placement, queue func(*tx)) error {
	// A client that leaves must not cut a statement short, which would count as the standby's failure.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), standbyPatience)
	defer cancel()
	conn, err := s.pool.Acquire(ctx)
	if err != nil {
		return fmt.Errorf("get a connection: %w", err)
	}
	defer conn.Release() // The pool drops a connection that an error has left in its transaction.

	var recovering bool
	// It is open from the start, and so has no fence: a read counts only if its rows prove to be the primary's.
	t := &tx{ctx: ctx, space: in, place: place, loan: loan{conn: conn}, begin: beginSnapshot, sent: true, batch: &pgx.Batch{}}
	t.queue(beginSnapshot)
	t.queue(`SELECT pg_is_in_recovery(), set_config('jit', 'off', true), set_config('max_parallel_workers_per_gather', '0', true),
		set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true), set_config('enable_sort', 'off', true)`).
		scan(&recovering, nil, nil, nil, nil, nil)
	queue(t)
	if err := t.send(true); err != nil {
		return err
	}
	if !recovering {
		return errPromoted
	}
	return nil
}
