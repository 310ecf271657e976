//go:build unix

package faults

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/localpg"
	"github.com/halfpast/halfpast/internal/pgtest"
)

// postgres is a PostgreSQL of one test's own, which keeps its address through crashes.
type postgres struct {
	t       testing.TB
	address *net.TCPAddr
	options localpg.Options
	server  *localpg.Server
}

// installedBinaries is the directory of the PostgreSQL that pgtest runs.
func installedBinaries(t testing.TB) string {
	t.Helper()
	if dir := os.Getenv("HALFPAST_TEST_PG_BIN"); dir != "" {
		return dir
	}
	dir, err := localpg.FindBinaries()
	if err != nil {
		pgtest.Missing(t, "PostgreSQL")
	}
	return dir
}

func runTool(t testing.TB, name string, args ...string) {
	t.Helper()
	program, err := exec.LookPath(filepath.Join(installedBinaries(t), name))
	if err != nil {
		pgtest.Missing(t, name)
	}
	if out, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", name, err, out)
	}
}

// newPostgres finds a place for a server, and does not start it.
func newPostgres(t testing.TB, binDir string, settings map[string]string) *postgres {
	t.Helper()
	newDir := pgtest.Dir
	if *soakFaults > 0 { // A disk's slower commits give a fault more moments to fall in.
		newDir = pgtest.DirOnDisk
	}
	dir := newDir(t)
	p := &postgres{t: t, address: freeAddress(t)}
	p.options = localpg.Options{Dir: dir, BinDir: binDir, Port: p.address.Port, Settings: map[string]string{
		"shared_buffers":              "32MB",
		"wal_keep_size":               "128MB",
		"wal_retrieve_retry_interval": "100ms",
	}}
	maps.Copy(p.options.Settings, settings)
	t.Cleanup(p.crash)
	return p
}

func startPostgres(t testing.TB, binDir string, settings map[string]string) *postgres {
	t.Helper()
	p := newPostgres(t, binDir, settings)
	p.start()
	return p
}

func (p *postgres) start() {
	p.t.Helper()
	var err error
	p.server, err = localpg.Start(p.t.Context(), p.options)
	must(p.t, err)
}

func (p *postgres) url() string { return p.server.URL() }

func (p *postgres) data() string { return filepath.Join(p.options.Dir, "postgres", "data") }

// crash stops the server in immediate mode, which loses all that is not in the write-ahead log.
func (p *postgres) crash() {
	p.t.Helper()
	if p.server == nil {
		return
	}
	text, err := os.ReadFile(filepath.Join(p.data(), "postmaster.pid"))
	must(p.t, err)
	line, _, _ := strings.Cut(string(text), "\n")
	pid, err := strconv.Atoi(line)
	must(p.t, err)
	must(p.t, syscall.Kill(pid, syscall.SIGQUIT))
	<-p.server.Done()
	p.server = nil
}

// follow replaces the data of a stopped server with a copy of the primary's, and starts it as a standby.
func (p *postgres) follow(primary *postgres) {
	p.t.Helper()
	password, err := os.ReadFile(filepath.Join(primary.options.Dir, "password"))
	must(p.t, errors.Join(err, os.RemoveAll(filepath.Dir(p.data())), os.WriteFile(filepath.Join(p.options.Dir, "password"), password, 0o600)))
	runTool(p.t, "pg_basebackup", "--dbname", primary.url(), "--pgdata", p.data(),
		"--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest")
	p.start()
	primary.awaitStandby()
}

// awaitStandby waits until a standby has all that this primary has written so far.
func (p *postgres) awaitStandby() {
	p.t.Helper()
	p.session(func(conn *pgx.Conn) {
		written := query[string](p.t, conn, `SELECT pg_current_wal_flush_lsn()::text`)
		apitest.Eventually(p.t, "the standby to catch up", func() bool {
			return query[bool](p.t, conn,
				`SELECT EXISTS (SELECT FROM pg_stat_replication WHERE state = 'streaming' AND flush_lsn >= $1::text::pg_lsn)`, written)
		})
	})
}

func (p *postgres) promote() {
	p.t.Helper()
	p.session(func(conn *pgx.Conn) {
		if !query[bool](p.t, conn, `SELECT pg_promote()`) {
			p.t.Fatal("the standby was not promoted")
		}
	})
}

func (p *postgres) session(use func(*pgx.Conn)) {
	p.t.Helper()
	conn, err := pgx.Connect(p.t.Context(), p.url())
	must(p.t, err)
	defer conn.Close(context.Background())
	use(conn)
}

// pair is a primary and its standby.
type pair struct{ primary, standby *postgres }

// synchronous makes a commit wait for the standby, also while there is none.
var synchronous = map[string]string{"synchronous_standby_names": "*"}

func startPair(t testing.TB, settings map[string]string) *pair {
	t.Helper()
	bin := installedBinaries(t)
	p := &pair{primary: startPostgres(t, bin, settings), standby: newPostgres(t, bin, settings)}
	p.standby.follow(p.primary)
	return p
}

// failOver crashes the primary, promotes the standby, and rebuilds the old primary as the new standby.
func (p *pair) failOver() {
	p.primary.crash()
	p.primary, p.standby = p.standby, p.primary
	p.primary.promote()
	p.standby.follow(p.primary)
}

// url names both servers, and leaves it to the node to find the one that takes writes.
func (p *pair) url() string {
	return withHosts(p.primary.t, p.primary.url(), p.primary.address.String(), p.standby.address.String())
}

func withHosts(t testing.TB, databaseURL string, hosts ...string) string {
	t.Helper()
	u, err := url.Parse(databaseURL)
	must(t, err)
	if u.Host = strings.Join(hosts, ","); len(hosts) > 1 {
		u.RawQuery += "&target_session_attrs=read-write"
	}
	return u.String()
}
