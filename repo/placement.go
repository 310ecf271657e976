package repo

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/halfpast/halfpast/internal/citus"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/pgschema"
)

// relocateEvery is how often a namespace whose worker does not answer is looked up again, in case it has a new address.
const relocateEvery = time.Second

// placement is where a namespace is, and what its tables are called there. After a move, the namespace has
// another.
type placement struct {
	server *server
	group  int // the server's number in a Citus cluster
	schema string
	shards citus.Shards // nil unless Citus has distributed the schema

	tuned      atomic.Bool // restoreToastOptions has been here
	statements sync.Map    // each statement as it is sent, by its text for the default namespace
}

// sql returns a statement as it is sent for this placement.
func (p *placement) sql(text string) string {
	if p.schema == pgschema.Default {
		return text
	}
	if known, ok := p.statements.Load(text); ok {
		return known.(string)
	}
	rewritten := pgschema.Rewrite(p.shards.Rewrite(text), p.schema)
	p.statements.Store(text, rewritten)
	return rewritten
}

// server returns the server that the namespace was last seen on, or the home server until it has been looked for.
func (r *database) server() *server {
	if p := r.place.Load(); p != nil {
		return p.server
	}
	return r.home
}

// locate returns where the namespace was last seen. Only the first call asks the database. If the namespace has moved
// since, the fence says so.
func (r *database) locate(ctx context.Context) (*placement, error) {
	if p := r.place.Load(); p != nil {
		return p, nil
	}
	return r.relocate(ctx, nil)
}

// relocate looks the namespace up again, unless another caller has already replaced the placement that proved stale.
// Callers share one lookup, which outlives any of them. If it fails, the namespace stays where it was last seen.
func (r *database) relocate(ctx context.Context, stale *placement) (*placement, error) {
	lookup := r.locating.DoChan("", func() (any, error) {
		if p := r.place.Load(); p != nil && p != stale {
			return p, nil
		}
		r.locatedAt.Store(new(time.Now()))
		p, err := r.lookUp()
		if err == nil || errors.Is(err, citus.ErrUnsupported) {
			r.place.Store(p)
		}
		return p, err
	})
	select {
	case <-ctx.Done():
		return nil, unavailable(ctx.Err())
	case result := <-lookup:
		return result.Val.(*placement), result.Err
	}
}

// mayRelocate reports whether it is time to ask again where a namespace on an unreachable worker is.
func (r *database) mayRelocate() bool {
	at := r.locatedAt.Load()
	return at != nil && time.Since(*at) > relocateEvery
}

func (r *database) lookUp() (*placement, error) {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	var found citus.Placement
	err := r.runOn(ctx, r.home, r.home.pool, func(t *tx) (err error) {
		found, err = t.findSchema(r.schemaName)
		return err
	})
	if err != nil {
		return nil, err
	}
	p := &placement{server: r.home, group: found.Group, schema: r.schemaName, shards: found.Shards}
	if found.Worker != (citus.Address{}) {
		p.server, err = r.worker(ctx, found.Worker)
	}
	if err != nil {
		return nil, unavailable(err)
	}
	return p, nil
}

// findSchema asks the home server where a schema is.
func (t *tx) findSchema(schema string) (citus.Placement, error) {
	conn := t.conn.Conn()
	installed, err := citus.Installed(t.ctx, conn)
	if err != nil || !installed {
		return citus.Placement{}, err
	}
	return citus.Find(t.ctx, conn, schema)
}

// errMadeAnew says that statements were written for shards that are no longer the namespace's.
var errMadeAnew = errors.New("the namespace has other tables now")

// follow takes a transaction that has done nothing to where its namespace now is. The statements that it has queued
// are still good there, as a move keeps the shards' names.
func (t *tx) follow() error {
	p, err := t.db.relocate(t.ctx, t.place)
	if err != nil {
		return err
	}
	if !maps.Equal(p.shards, t.place.shards) {
		return namespaceGone(errMadeAnew)
	}
	t.place = p
	t.pool = p.server.pool
	return nil
}

func namespaceGone(cause error) error {
	return mq.Unavailable(cause, "a table of the namespace is missing, as when it is being deleted, and nothing was written")
}

func unsupportedCitus(cause error) error {
	return mq.Unavailable(cause, fmt.Sprintf("%v; nothing was written", cause))
}
