// Package pgtest gives each test a database of its own, on one real PostgreSQL for
// the test binary. It is for this project's tests only.
//
//	func TestMain(m *testing.M) { pgtest.Main(m) }
//
//	func TestSomething(t *testing.T) {
//		t.Parallel()
//		pool, err := pgxpool.New(t.Context(), pgtest.URL(t))
//		...
//	}
//
// HALFPAST_TEST_PG_BIN names a directory with other PostgreSQL binaries to use.
// With HALFPAST_TEST_CITUS_BIN, each database is on a Citus cluster instead.
package pgtest

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/halfpast/halfpast/internal/localpg"
)

// portAttempts covers another process taking a free port before PostgreSQL binds it.
const portAttempts = 5

var (
	inMain        bool
	dir           string
	server        *localpg.Server
	sharedCluster *Cluster // in place of server, on Citus
	startOnce     = sync.OnceValue(start)
	databases     atomic.Int64
	drops         sync.WaitGroup
)

// Main runs the tests, removes PostgreSQL if any of them started it, and exits.
func Main(m *testing.M) { os.Exit(Run(m)) }

// Run is [Main] for a TestMain that has more to do afterwards: it returns the exit code.
func Run(m *testing.M) int {
	inMain = true
	// Tests that use a database mostly wait, so more can run at once than there are cores. The command line still wins.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	code := m.Run()
	drops.Wait()
	var err error
	if server != nil {
		err = server.Stop()
	}
	if sharedCluster != nil {
		err = sharedCluster.stop()
	}
	if err := errors.Join(err, os.RemoveAll(dir)); err != nil {
		fmt.Fprintln(os.Stderr, "pgtest:", err)
		return 1
	}
	return code
}

// URL creates an empty database, which is dropped after the test. The URL has the
// form postgres://postgres:PASSWORD@127.0.0.1:PORT/NAME?sslmode=disable&connect_timeout=10.
func URL(t testing.TB) string {
	t.Helper()
	mustStart(t)
	return copyOf(t, "template0")
}

func mustStart(t testing.TB) {
	t.Helper()
	if !inMain {
		t.Fatal("pgtest: call pgtest.Main from TestMain")
	}
	if err := startOnce(); err != nil {
		t.Fatalf("pgtest: %v", err)
	}
}

func copyOf(t testing.TB, template string) string {
	t.Helper()
	name := fmt.Sprintf("test_%d", databases.Add(1))
	if sharedCluster != nil {
		return sharedCluster.database(t, name)
	}
	if err := execute(server.URL(), "CREATE DATABASE "+name+" TEMPLATE "+template); err != nil {
		t.Fatalf("pgtest: %v", err)
	}
	t.Cleanup(func() {
		// A drop waits for a checkpoint, which the next test need not. If it fails, the data goes with the directory.
		drops.Go(func() { _ = execute(server.URL(), "DROP DATABASE "+name+" WITH (FORCE)") })
	})
	// On a machine that is busy with other tests, signing in can take longer than a node allows by default.
	return withDatabase(t, server.URL(), name) + "&connect_timeout=10"
}

func withDatabase(t testing.TB, databaseURL, name string) string {
	t.Helper()
	u, err := url.Parse(databaseURL)
	if err != nil {
		t.Fatalf("pgtest: %v", err)
	}
	u.Path = name
	return u.String()
}

// FreePort returns a loopback port that nothing listened on a moment ago.
func FreePort() (int, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}

func start() (err error) {
	if dir, err = os.MkdirTemp(dataRoot(), "halfpast-pg-"); err != nil {
		return err
	}
	// Under root, PostgreSQL runs as another user, who has to pass through.
	if err := os.Chmod(dir, 0o711); err != nil {
		return err
	}
	// Autovacuum visits every database once in each nap, and there are many here. With fewer buffers than the default,
	// a node's connections are much cheaper to open.
	settings := map[string]string{"max_connections": "400", "autovacuum_naptime": "1min", "shared_buffers": "96MB"}
	if OnCitus() {
		sharedCluster, err = startSharedCluster(dir, settings)
		return err
	}
	server, err = startOnFreePort(localpg.Options{Dir: dir, Settings: settings})
	return err
}

func startOnFreePort(opts localpg.Options) (started *localpg.Server, err error) {
	opts.BinDir = cmp.Or(opts.BinDir, os.Getenv("HALFPAST_TEST_PG_BIN"))
	for range portAttempts {
		opts.Port, err = FreePort()
		if err != nil {
			return nil, err
		}
		started, err = localpg.Start(context.Background(), opts)
		if err == nil || !strings.Contains(err.Error(), "could not bind") {
			break
		}
	}
	return started, err
}

func execute(databaseURL, sql string) error {
	ctx := context.Background()
	conn, err := pgconn.Connect(ctx, databaseURL)
	if err != nil {
		return err
	}
	return errors.Join(conn.Exec(ctx, sql).Close(), conn.Close(ctx))
}
