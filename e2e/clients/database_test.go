//go:build unix

package clients

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync"
	"testing"

	_ "github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

// database is an application's own, with a table of orders.
type database struct {
	url string
	db  *sql.DB
	// blockedSQL counts the sessions that wait for a lock.
	blockedSQL string
	// noteSQL lets a session note its id where notedSQL finds it at once. killSQL ends the session with a given id.
	noteSQL, notedSQL, killSQL string
}

func openDatabase(t *testing.T, driver, source string) *sql.DB {
	t.Helper()
	db, err := sql.Open(driver, source)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	if _, err := db.ExecContext(t.Context(), `CREATE TABLE orders (producer text, id text)`); err != nil {
		t.Fatal(err)
	}
	return db
}

func newPostgres(t *testing.T) *database {
	t.Helper()
	url := pgtest.URL(t)
	return &database{
		url: url, db: openDatabase(t, "pgx", url),
		blockedSQL: `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`,
		noteSQL:    `SET LOCAL application_name = 'noted'`,
		notedSQL:   `SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'noted'`,
		killSQL:    `SELECT pg_terminate_backend(%d, 60000)`,
	}
}

func (d *database) exec(s *scene, statement string) {
	s.Helper()
	_, err := d.db.ExecContext(s.Context(), statement)
	s.check(err)
}

func (d *database) count(s *scene, query string) (count int) {
	s.Helper()
	s.check(d.db.QueryRowContext(s.Context(), query).Scan(&count))
	return count
}

func (d *database) awaitBlocked(s *scene) {
	s.Helper()
	apitest.Eventually(s, "a session to wait for a lock", func() bool { return d.count(s, d.blockedSQL) > 0 })
}

// mariaDB is one server for all scenarios, started by the first that needs it.
type mariaDB struct {
	program string // "" if it is not installed
	address func() (string, error)
	dir     string
	cmd     *exec.Cmd
}

func newMariaDB(t *testing.T) *mariaDB {
	m := &mariaDB{}
	for _, program := range []string{"/usr/sbin/mariadbd", "mariadbd"} {
		if installed(program) {
			m.program = program
		}
	}
	m.address = sync.OnceValues(m.start)
	t.Cleanup(func() {
		if m.cmd != nil && m.cmd.Process != nil {
			_ = m.cmd.Process.Kill()
			_ = m.cmd.Wait() // It was killed.
		}
		if log, err := os.ReadFile(filepath.Join(m.dir, "error.log")); err == nil && t.Failed() {
			t.Logf("the end of MariaDB's log:\n%s", log[max(0, len(log)-2000):])
		}
		_ = os.RemoveAll(m.dir)
	})
	return m
}

// start runs the server on an empty directory. With no accounts it needs no system tables, which take seconds to make.
func (m *mariaDB) start() (address string, err error) {
	port, err := pgtest.FreePort()
	if err != nil {
		return "", err
	}
	m.dir, err = os.MkdirTemp("", "halfpast-mariadb-")
	if err != nil {
		return "", err
	}
	args := []string{
		"--no-defaults", "--datadir=" + m.dir, "--tmpdir=" + m.dir, "--secure-file-priv=" + m.dir, "--socket=" + m.dir + "/socket",
		"--log-error=" + m.dir + "/error.log", "--bind-address=127.0.0.1", "--port=" + strconv.Itoa(port), "--skip-grant-tables",
		"--innodb-log-file-size=8M", "--innodb-buffer-pool-size=32M", "--character-set-server=utf8mb4",
	}
	if os.Geteuid() == 0 {
		nobody, err := user.Lookup("nobody")
		if err != nil {
			return "", err
		}
		uid, err := strconv.Atoi(nobody.Uid)
		if err := errors.Join(err, os.Chown(m.dir, uid, -1)); err != nil {
			return "", err
		}
		args = append(args, "--user=nobody")
	}
	m.cmd = exec.CommandContext(context.Background(), m.program, args...)
	return fmt.Sprintf("127.0.0.1:%d", port), m.cmd.Start()
}

func (m *mariaDB) newDatabase(t *testing.T) *database {
	t.Helper()
	if m.program == "" {
		pgtest.Missing(t, "mariadbd (Debian's mariadb-server-core)")
	}
	address, err := m.address()
	if err != nil {
		t.Fatal(err)
	}
	server, err := sql.Open("mysql", "root@tcp("+address+")/")
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	apitest.Eventually(t, "MariaDB to start", func() bool { return server.PingContext(t.Context()) == nil })
	name := fmt.Sprintf("shop%d", names.Add(1))
	if _, err := server.ExecContext(t.Context(), "CREATE DATABASE "+name); err != nil {
		t.Fatal(err)
	}
	return &database{
		url: "mysql://root@" + address + "/" + name, db: openDatabase(t, "mysql", "root@tcp("+address+")/"+name),
		// No view shows waits for both rows and named locks, but nothing else here takes this long.
		blockedSQL: `SELECT count(*) FROM information_schema.processlist
			WHERE db = database() AND id <> connection_id() AND command IN ('Query', 'Execute') AND time_ms > 200`,
		noteSQL:  `DO GET_LOCK(database(), 0)`,
		notedSQL: `SELECT IS_USED_LOCK(database())`,
		killSQL:  `KILL %d`,
	}
}
