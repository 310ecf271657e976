package repo

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/halfpast/halfpast/internal/mq"
)

const (
	readyTimeout = 2 * time.Second
	probeTimeout = 4 * time.Second
)

// Health is whether a write would work, and if not, why.
//
// Some obstacles can be read from the database, and Ready reads them each time. A full disk and a silent standby show
// only when something is written. Those are remembered from the write that met them, until a Probe gets through, so
// that a healthy node writes nothing to find out how it is.
type Health struct{ *database }

// Obstacle is a kind of reason why writes fail. Its value is a metric's label.
type Obstacle string

// The obstacles that a node can tell apart.
const (
	Away      Obstacle = "away"
	ReadOnly  Obstacle = "read_only"
	DiskFull  Obstacle = "disk_full"
	DiskLow   Obstacle = "disk_low"
	NoStandby Obstacle = "no_standby"
	Outdated  Obstacle = "outdated"
)

// Obstacles lists them all.
func Obstacles() []Obstacle {
	return []Obstacle{Away, ReadOnly, DiskFull, DiskLow, NoStandby, Outdated}
}

// obstacleError is a cause whose kind is known.
type obstacleError struct {
	error
	kind Obstacle
}

func (e obstacleError) Unwrap() error { return e.error }

// ObstacleOf returns the kind of an error of Ready.
func ObstacleOf(err error) Obstacle {
	if e, ok := errors.AsType[obstacleError](err); ok {
		return e.kind
	}
	return Away
}

func (o Obstacle) refusal(cause error, detail string) *mq.Error {
	return mq.Unavailable(obstacleError{cause, o}, detail)
}

// condition is what a node remembers of a server's health.
type condition struct {
	synchronous  atomic.Bool              // commits wait for a standby
	standbyDoubt atomic.Bool              // the last heartbeat saw no standby, or a commit that had waited long for one
	writeFault   atomic.Pointer[mq.Error] // set by a write that met a full disk or no standby; cleared by Probe
}

// Ping fails unless a write would work.
func (r *Repo) Ping(ctx context.Context) error { return r.Health.Ready(ctx) }

// Ready fails unless a write would work. It costs one read.
func (r Health) Ready(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	if err := r.read(ctx, r.readCondition); err != nil {
		return err
	}
	return r.knownObstacle()
}

// Refusal returns why the node must turn a request away, if it must. adds says that the request stores new messages.
func (r Health) Refusal(adds bool) error {
	if refusal := r.outdated.Load(); refusal != nil {
		return refusal
	}
	if !adds || r.room == nil {
		return nil
	}
	if err := r.room(r.schemaName); err != nil {
		return DiskLow.refusal(err, "the database's disk is nearly full, so new messages are refused, and nothing was written; "+
			"delete topics, shorten their retention, or free some space")
	}
	return nil
}

func (r *database) knownObstacle() error {
	if fault := r.home.writeFault.Load(); fault != nil {
		return fault
	}
	return Health{r}.Refusal(true)
}

// readCondition learns what can be learnt without a write. It fails if the session is read-only.
func (r *database) readCondition(t *tx) error {
	const ofServer = `SELECT pg_is_in_recovery(), current_setting('transaction_read_only')::boolean,
		current_setting('synchronous_standby_names') <> ''`
	var standby, readOnly, synchronous bool
	var oldestBinary uint
	s := t.place.server
	if s.isWorker() {
		t.queue(ofServer).scan(&standby, &readOnly, &synchronous)
	} else {
		t.queue(ofServer+`, oldest_binary FROM halfpast.settings`).scan(&standby, &readOnly, &synchronous, &oldestBinary)
	}
	if err := t.flush(); err != nil {
		return err
	}
	s.synchronous.Store(synchronous)
	if !s.isWorker() {
		r.outdated.Store(r.checkBinary(oldestBinary))
	}
	switch {
	case standby:
		return &pgconn.PgError{Severity: "ERROR", Code: stateReadOnly, Message: "the server is a standby"}
	case readOnly:
		return &pgconn.PgError{Severity: "ERROR", Code: stateReadOnly, Message: "default_transaction_read_only is on"}
	}
	return nil
}

func (r *database) checkBinary(oldestBinary uint) *mq.Error {
	if oldestBinary <= r.schema {
		return nil
	}
	return Outdated.refusal(
		fmt.Errorf("the schema needs a binary that knows version %d, and this one knows up to %d", oldestBinary, r.schema),
		"this node is too old for the database, and nothing was written; try another node, and upgrade this one")
}

// Probe makes a write that changes nothing, if there is reason to think that writes fail, and remembers how it went.
func (r Health) Probe(ctx context.Context) {
	fault := r.home.writeFault.Load()
	if fault == nil && !r.home.standbyDoubt.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	err := r.write(ctx, func(t *tx) error {
		if fault != nil && ObstacleOf(fault) == DiskFull {
			t.needDisk()
		}
		t.awaitStandby()
		return nil
	})
	// A probe that meets an obstacle records it as any write does, and any other failure proves nothing.
	if err == nil || sqlState(err) == stateTempFileLimit {
		r.home.writeFault.CompareAndSwap(fault, nil)
	}
}

// needDisk fails unless the database's disk has a megabyte free. The rows overflow into a temporary file, which takes
// new blocks as a growing table does, and gives them back at once.
func (t *tx) needDisk() {
	t.queue(`SELECT set_config('work_mem', '64kB', true), set_config('temp_tablespaces', '', true)`)
	t.queue(`SELECT count(*) FROM unnest(array_fill(repeat('x', 8192), ARRAY[128]))`)
}

// noteSilentStandby remembers that a commit gave up its wait for the standby.
func (c *condition) noteSilentStandby(cause error) {
	c.synchronous.Store(true)
	c.writeFault.Store(NoStandby.refusal(cause, "the database's synchronous standby does not confirm commits"))
}
