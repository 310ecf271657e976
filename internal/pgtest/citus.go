package pgtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/halfpast/halfpast/internal/localpg"
)

// CitusBinaries returns the directory of a PostgreSQL that has Citus, or "" if the tests were given none.
func CitusBinaries() string { return os.Getenv("HALFPAST_TEST_CITUS_BIN") }

// OnCitus reports whether [URL] gives the coordinator of a Citus cluster with one worker.
func OnCitus() bool { return CitusBinaries() != "" }

// Server is one PostgreSQL of a [Cluster]. It keeps its port through crashes.
type Server struct {
	options localpg.Options
	running *localpg.Server
	url     string
}

// Cluster is a Citus coordinator and its workers, on loopback. They all have the coordinator's password.
type Cluster struct {
	Coordinator *Server
	Workers     []*Server
}

// citusSettings are what Citus needs, with its waits cut short.
var citusSettings = map[string]string{
	"shared_preload_libraries":             "citus",
	"wal_level":                            "logical",
	"citus.enable_statistics_collection":   "off",
	"citus.local_hostname":                 "127.0.0.1",
	"citus.node_conninfo":                  "sslmode=disable",
	"citus.recover_2pc_interval":           "1s",
	"citus.background_task_queue_interval": "200ms",
	"wal_retrieve_retry_interval":          "100ms",
	"max_worker_processes":                 "64", // each database has a daemon
	"max_prepared_transactions":            "200",
}

// NewCluster starts a cluster for one test, which may then change or break all of it. It skips the test without Citus.
func NewCluster(t testing.TB, workers int, settings map[string]string) *Cluster {
	t.Helper()
	if !OnCitus() {
		t.Skip("needs Citus: make test-citus runs it")
	}
	c, err := startCluster(DirOnDisk(t), workers, settings)
	t.Cleanup(func() { _ = c.stop() }) // the test may have left it unable to stop cleanly
	if err == nil {
		err = c.join("postgres")
	}
	if err != nil {
		t.Fatalf("pgtest: %v", err)
	}
	return c
}

// startCluster starts the servers, which do not know each other yet. Even if it fails, the caller stops them.
func startCluster(dir string, workers int, settings map[string]string) (*Cluster, error) {
	c := &Cluster{}
	for i := range 1 + workers {
		opts := localpg.Options{Dir: filepath.Join(dir, strconv.Itoa(i)), BinDir: CitusBinaries(), Settings: maps.Clone(citusSettings)}
		maps.Copy(opts.Settings, settings)
		running, err := startOnFreePort(opts)
		if err != nil {
			return c, err
		}
		s := &Server{options: opts, running: running, url: running.URL()}
		s.options.Port, _ = strconv.Atoi(s.parsedURL().Port())
		if i == 0 {
			c.Coordinator = s
			continue
		}
		c.Workers = append(c.Workers, s)
		if err := execute(s.url, `ALTER ROLE postgres PASSWORD '`+c.password()+`'`); err != nil {
			return c, err
		}
		shared := c.Coordinator.parsedURL()
		shared.Host = s.parsedURL().Host
		s.url = shared.String()
	}
	return c, nil
}

func (c *Cluster) password() string {
	password, _ := c.Coordinator.parsedURL().User.Password()
	return password
}

// Servers returns the coordinator, and then the workers.
func (c *Cluster) Servers() []*Server { return append([]*Server{c.Coordinator}, c.Workers...) }

// join makes a cluster of a database that all the servers have.
func (c *Cluster) join(database string) error {
	for _, s := range c.Servers() {
		err := cmp.Or(
			execute(s.in(database), `CREATE EXTENSION citus`),
			execute(s.in(database), `INSERT INTO pg_dist_authinfo VALUES (0, 'postgres', 'password=`+c.password()+`')`))
		if err != nil {
			return err
		}
	}
	err := execute(c.Coordinator.in(database), fmt.Sprintf(`SELECT citus_set_coordinator_host('127.0.0.1', %d)`, c.Coordinator.Port()))
	for _, w := range c.Workers {
		err = cmp.Or(err, execute(c.Coordinator.in(database), fmt.Sprintf(`SELECT citus_add_node('127.0.0.1', %d)`, w.Port())))
	}
	return err
}

func (c *Cluster) stop() (err error) {
	for _, s := range c.Servers() {
		if s != nil && s.running != nil {
			err = errors.Join(err, s.running.Stop())
		}
	}
	return err
}

// everywhere runs a statement on each server.
func (c *Cluster) everywhere(sql string) (err error) {
	for _, s := range c.Servers() {
		err = cmp.Or(err, execute(s.url, sql))
	}
	return err
}

// startSharedCluster starts the cluster behind [URL]. Creating the extension is slow, so its databases are copies of
// one that has it, and which Citus's daemon must not be connected to.
func startSharedCluster(dir string, settings map[string]string) (*Cluster, error) {
	c, err := startCluster(dir, 1, settings)
	if err != nil {
		return c, err
	}
	return c, cmp.Or(
		c.everywhere(`CREATE DATABASE joined TEMPLATE template0`),
		c.join("joined"),
		c.everywhere(`ALTER DATABASE joined ALLOW_CONNECTIONS false`),
		c.everywhere(`SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE datname = 'joined'`))
}

// database is [URL] on the shared cluster.
func (c *Cluster) database(t testing.TB, name string) string {
	t.Helper()
	if err := c.everywhere("CREATE DATABASE " + name + " TEMPLATE joined"); err != nil {
		t.Fatalf("pgtest: %v", err)
	}
	t.Cleanup(func() {
		drops.Go(func() { _ = c.everywhere("DROP DATABASE " + name + " WITH (FORCE)") })
	})
	return c.Coordinator.in(name)
}

// URL connects to the server as the superuser.
func (s *Server) URL() string { return s.url }

// Port is where it listens on 127.0.0.1.
func (s *Server) Port() int { return s.options.Port }

func (s *Server) parsedURL() *url.URL {
	u, _ := url.Parse(s.url) // localpg made it
	return u
}

func (s *Server) in(database string) string {
	u := s.parsedURL()
	u.Path = database
	return u.String()
}

// PID returns the id of the server's first process.
func (s *Server) PID(t testing.TB) int {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(s.options.Dir, "postgres", "data", "postmaster.pid"))
	line, _, _ := strings.Cut(string(text), "\n")
	pid, parseErr := strconv.Atoi(line)
	if err := cmp.Or(err, parseErr); err != nil {
		t.Fatalf("pgtest: %v", err)
	}
	return pid
}

// Standby starts a hot standby of the server, and returns its URL.
func (s *Server) Standby(t testing.TB) string {
	t.Helper()
	opts := s.options
	opts.Dir = Dir(t)
	password, _ := s.parsedURL().User.Password()
	backup := exec.CommandContext(t.Context(), filepath.Join(opts.BinDir, "pg_basebackup"), "--dbname", s.url,
		"--pgdata", filepath.Join(opts.Dir, "postgres", "data"), "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
	out, err := backup.CombinedOutput()
	if err := cmp.Or(err, os.WriteFile(filepath.Join(opts.Dir, "password"), []byte(password), 0o600)); err != nil {
		t.Fatalf("pgtest: %v\n%s", err, out)
	}
	standby, err := startOnFreePort(opts)
	if err != nil {
		t.Fatalf("pgtest: %v", err)
	}
	t.Cleanup(func() { _ = standby.Stop() }) // its primary may have gone
	return standby.URL()
}

// StartElsewhere is [Server.Start] on another port, as if a standby had taken the server's place.
func (s *Server) StartElsewhere(t testing.TB) {
	t.Helper()
	port, err := FreePort()
	if err != nil {
		t.Fatalf("pgtest: %v", err)
	}
	moved := s.parsedURL()
	moved.Host = fmt.Sprint("127.0.0.1:", port)
	s.url = moved.String()
	s.options.Port = port
	s.Start(t)
}

// Start starts a server that has crashed, and waits until it has recovered.
func (s *Server) Start(t testing.TB) {
	t.Helper()
	var err error
	s.running, err = localpg.Start(context.Background(), s.options)
	if err != nil {
		t.Fatalf("pgtest: %v", err)
	}
}
