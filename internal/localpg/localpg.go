// Package localpg runs a private, durable PostgreSQL for as long as its owner lives.
// It is the server's own and is not meant for import by users.
//
// The directory given to [Start] holds:
//
//	owner.lock      locked by the process that called Start
//	postgres.lock   locked by every PostgreSQL process
//	password        for connections over TCP
//	postgres/       closed to other users; has the socket, if its path is short enough
//	postgres/data/  the cluster
package localpg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	superuser = "postgres"
	// socketPort only names the socket file when nothing listens on TCP.
	socketPort = 5432

	pollInterval = 10 * time.Millisecond
	// stopTimeout is how long a shutdown checkpoint may take before PostgreSQL is told to quit without it.
	stopTimeout = time.Minute
	// outputTimeout bounds the wait for children that outlive a killed PostgreSQL and hold its output open.
	outputTimeout = 2 * time.Second
)

// Options says where and how PostgreSQL runs.
type Options struct {
	// Dir holds the data. It is created if it is missing.
	Dir string
	// BinDir has postgres and initdb. If empty, they are looked for on PATH and in
	// the usual places, in the major version of the data, and else downloaded.
	BinDir string
	// Port, if not 0, makes PostgreSQL listen on 127.0.0.1 too, behind a password.
	Port int
	// Settings are PostgreSQL parameters that override the defaults.
	Settings map[string]string
	// Log receives PostgreSQL's output, routine lines at debug level. It may be nil.
	Log *slog.Logger
}

// Server is a running PostgreSQL.
type Server struct {
	url     string
	cluster *cluster
	process *os.Process
	done    chan struct{}
	err     error // written before done closes
}

// Start creates the cluster if there is none, starts PostgreSQL and waits until it
// accepts connections. ctx bounds only the start.
func Start(ctx context.Context, opts Options) (*Server, error) {
	if opts.Dir == "" {
		return nil, errors.New("the private PostgreSQL needs a data directory")
	}
	opts.Log = cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	c, err := openCluster(ctx, opts)
	if err != nil {
		return nil, err
	}
	s, err := launch(c, opts)
	if err != nil {
		c.close()
		return nil, err
	}
	if err := s.awaitReady(ctx); err != nil {
		_ = s.Stop() // err already says why the start failed
		return nil, err
	}
	return s, nil
}

// URL connects as the superuser: over TCP if there is a port, else over the socket.
func (s *Server) URL() string { return s.url }

// Done is closed once PostgreSQL has exited, for any reason, and its directory is free.
func (s *Server) Done() <-chan struct{} { return s.done }

// Stop ends open sessions, shuts PostgreSQL down and waits for that. If PostgreSQL
// has failed, the error says how. Stop may be called more than once.
func (s *Server) Stop() error {
	for _, mode := range []stopMode{stopFast, stopImmediate, stopKill} {
		// A signal fails when the process has just exited, which done then reports.
		_ = s.cluster.host.signal(s.process, mode)
		select {
		case <-s.done:
			return s.err
		case <-time.After(stopTimeout):
		}
	}
	return fmt.Errorf("the private PostgreSQL (process %d) does not stop", s.process.Pid)
}

type stopMode int

const (
	stopFast      stopMode = iota // with a checkpoint
	stopImmediate                 // the next start replays the write-ahead log
	stopKill
)

func launch(c *cluster, opts Options) (*Server, error) {
	port, err := c.host.tcpPort(opts.Port)
	if err != nil {
		return nil, err
	}
	address, err := c.url(port)
	if err != nil {
		return nil, err
	}
	_, diskBytes, err := DiskSpace(c.dir)
	if err != nil {
		return nil, fmt.Errorf("measure the disk of %s: %w", c.dir, err)
	}
	args := []string{"-D", c.host.path(dataName)}
	values := settings(c.host.socketSetting(), port)
	maps.Copy(values, walSettings(diskBytes))
	maps.Copy(values, opts.Settings)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		args = append(args, "-c", name+"="+values[name])
	}

	out := &output{log: opts.Log}
	// PostgreSQL outlives the context of Start.
	cmd := c.command(context.Background(), out, "postgres", args...)
	if err := c.host.start(cmd); err != nil {
		return nil, err
	}
	s := &Server{url: address, cluster: c, process: cmd.Process, done: make(chan struct{})}
	go func() {
		if err := cmd.Wait(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
			s.err = fmt.Errorf("the private PostgreSQL in %s failed: %w\n%s", c.dir, err, out.tail())
		}
		c.close()
		close(s.done)
	}()
	return s, nil
}

func settings(socketDirs string, port int) map[string]string {
	values := map[string]string{
		"listen_addresses":        "",
		"port":                    strconv.Itoa(cmp.Or(port, socketPort)),
		"unix_socket_directories": socketDirs,
		"unix_socket_permissions": "0700",
		"fsync":                   "on",
		"synchronous_commit":      "on",
		"shared_buffers":          "256MB",
		"wal_buffers":             "16MB",
		"autovacuum_naptime":      "10s",
		"timezone":                "UTC",
		"log_line_prefix":         "",
		"log_checkpoints":         "off",
	}
	if port != 0 {
		values["listen_addresses"] = "127.0.0.1"
	}
	return values
}

func (c *cluster) url(port int) (string, error) {
	u := url.URL{Scheme: "postgres", User: url.User(superuser), Path: "/postgres", RawQuery: "sslmode=disable"}
	if port == 0 {
		// libpq does not read "+" as a space.
		dir := strings.ReplaceAll(url.QueryEscape(c.host.socketDir), "+", "%20")
		u.RawQuery += fmt.Sprintf("&host=%s&port=%d", dir, socketPort)
		return u.String(), nil
	}
	password, err := c.password()
	if err != nil {
		return "", err
	}
	u.User = url.UserPassword(superuser, password)
	u.Host = net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
	return u.String(), nil
}

// awaitReady has no limit of its own: recovery after a crash takes as long as it takes.
func (s *Server) awaitReady(ctx context.Context) error {
	for {
		if pid := s.cluster.readPIDFile(); pid.ready(s.process.Pid) {
			return s.cluster.remember(pid)
		}
		select {
		case <-s.done:
			return cmp.Or(s.err, errors.New("the private PostgreSQL was stopped while it was starting"))
		case <-ctx.Done():
			return fmt.Errorf("wait for the private PostgreSQL to start: %w", ctx.Err())
		case <-time.After(pollInterval):
		}
	}
}
