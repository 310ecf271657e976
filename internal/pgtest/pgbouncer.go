package pgtest

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const pgBouncerConfig = `[databases]
%[1]s = host=%[2]s port=%[3]s user=%[4]s password=%[5]s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %[6]d
unix_socket_dir =
auth_type = plain
auth_file = %[7]s
pool_mode = transaction
default_pool_size = 5
max_client_conn = 200
server_login_retry = 0
log_connections = 0
log_disconnections = 0
%[8]s
`

// Missing ends a test that lacks a tool: it is skipped, or fails when CI is set.
func Missing(t testing.TB, tool string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("%s is not installed", tool)
	}
	t.Skipf("%s is not installed", tool)
}

// PgBouncer puts a pooler in transaction mode before a database from [URL], for as
// long as the test runs, and returns the URL that goes through it. settings are
// more lines for its configuration, which override its own.
func PgBouncer(t testing.TB, databaseURL string, settings ...string) string {
	t.Helper()
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		if program, err = exec.LookPath("/usr/sbin/pgbouncer"); err != nil {
			Missing(t, "pgbouncer")
		}
	}
	for range portAttempts {
		var pooled string
		if pooled, err = startPgBouncer(t, program, databaseURL, strings.Join(settings, "\n")); err == nil {
			return pooled
		}
	}
	t.Fatalf("pgtest: %v", err)
	return ""
}

func startPgBouncer(t testing.TB, program, databaseURL, settings string) (string, error) {
	u, err := url.Parse(databaseURL)
	if err != nil {
		return "", err
	}
	port, err := FreePort()
	if err != nil {
		return "", err
	}
	dir := t.TempDir()
	config, users := filepath.Join(dir, "pgbouncer.ini"), filepath.Join(dir, "users.txt")
	password, _ := u.User.Password()
	for name, text := range map[string]string{
		config: fmt.Sprintf(pgBouncerConfig, u.Path[1:], u.Hostname(), u.Port(), u.User.Username(), password, port, users, settings),
		users:  fmt.Sprintf("%q %q\n", u.User.Username(), password),
	} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			return "", err
		}
	}
	args := []string{config}
	if os.Geteuid() == 0 {
		args = append(args, "--user", "nobody") // it reads its files first
	}

	// Not the test's context: what uses the pooler is cleaned up first.
	life, stop := context.WithCancel(context.Background())
	exited := make(chan struct{})
	var output []byte
	var exitErr error
	go func() {
		defer close(exited)
		output, exitErr = exec.CommandContext(life, program, args...).CombinedOutput()
	}()
	t.Cleanup(func() { stop(); <-exited })

	u.Host = fmt.Sprintf("127.0.0.1:%d", port)
	ctx, cancel := context.WithTimeout(life, time.Minute)
	defer cancel()
	for {
		conn, err := pgconn.Connect(ctx, u.String())
		if err == nil {
			return u.String(), conn.Close(ctx)
		}
		select {
		case <-exited:
			return "", fmt.Errorf("pgbouncer exited: %w\n%s", exitErr, output)
		case <-ctx.Done():
			return "", fmt.Errorf("connect to pgbouncer: %w", err)
		case <-time.After(10 * time.Millisecond):
		}
	}
}
