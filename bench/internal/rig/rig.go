// Package rig runs what a benchmark needs on loopback: PostgreSQL, nodes and other servers.
package rig

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/halfpast/halfpast/internal/localpg"
)

// Rig is one durable PostgreSQL, with the settings that Halfpast gives its private one, and a server binary.
type Rig struct {
	dir    string
	binary string
	pprof  string

	postgres   *localpg.Server
	postmaster int // the id of the parent of all PostgreSQL's processes
	admin      *pgxpool.Pool

	databases atomic.Int64
	profiled  atomic.Bool // a node has the pprof address
	processes sync.Map    // the ids of running servers
}

// Start gets the server, as [Rig.Build] does, and starts PostgreSQL in a temporary directory.
func Start(ctx context.Context, build, pprof string) (_ *Rig, err error) {
	r := &Rig{pprof: pprof}
	if r.dir, err = os.MkdirTemp("", "halfpast-bench-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, r.Close())
		}
	}()
	// Under root, PostgreSQL runs as another user, who must be able to pass through.
	if err := os.Chmod(r.dir, 0o711); err != nil {
		return nil, err
	}
	r.binary, err = r.Build(ctx, build)
	if err != nil {
		return nil, err
	}
	port, err := freePort()
	if err != nil {
		return nil, err
	}
	if r.postgres, err = localpg.Start(ctx, localpg.Options{Dir: filepath.Join(r.dir, "pg"), Port: port}); err != nil {
		return nil, err
	}
	if r.admin, err = pgxpool.New(ctx, r.postgres.URL()); err != nil {
		return nil, err
	}
	r.postmaster, err = findPostmaster(ctx, r.admin)
	if err != nil {
		return nil, err
	}
	return r, nil
}

// Close stops PostgreSQL and removes the data.
func (r *Rig) Close() error {
	var err error
	if r.admin != nil {
		r.admin.Close()
	}
	if r.postgres != nil {
		err = r.postgres.Stop()
	}
	return errors.Join(err, os.RemoveAll(r.dir))
}

// TempDir returns a directory on PostgreSQL's disk that lasts as long as the turn.
func (t *Turn) TempDir() string {
	dir, err := os.MkdirTemp(t.Rig.dir, "turn-")
	t.Must(err)
	t.Defer(func() { _ = os.RemoveAll(dir) }) // Close tries again
	return dir
}

func freePort() (int, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}
