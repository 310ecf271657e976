package migrations

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/url"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/halfpast/halfpast/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// The first step is slow, so that nodes which start together meet at the lock.
const (
	stepOne = `CREATE TABLE halfpast.settings AS SELECT 1 AS oldest_binary; CREATE VIEW halfpast.messages AS SELECT;
		CREATE TABLE halfpast.one (n int); INSERT INTO halfpast.one VALUES (1); SELECT pg_sleep(0.1)`
	stepTwo = "INSERT INTO halfpast.one VALUES (2)"
)

func steps(sql ...string) fstest.MapFS {
	fsys := fstest.MapFS{}
	for i, text := range sql {
		fsys[fmt.Sprintf("%04d_step.up.sql", i+1)] = &fstest.MapFile{Data: []byte(text)}
	}
	return fsys
}

func up(ctx context.Context, databaseURL string, fsys fs.FS) (uint, error) {
	return migrator{files: fsys, patience: lockPatience, log: slog.New(slog.DiscardHandler)}.up(ctx, databaseURL)
}

// query returns the first value of the last result.
func query(t *testing.T, databaseURL, sql string) string {
	t.Helper()
	ctx := context.WithoutCancel(t.Context())
	conn, err := pgconn.Connect(ctx, databaseURL)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(ctx)
	results, err := conn.Exec(ctx, sql).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	if rows := results[len(results)-1].Rows; len(rows) > 0 {
		return string(rows[0][0])
	}
	return ""
}

func change(t *testing.T, databaseURL string, edit func(*url.URL)) string {
	t.Helper()
	u, err := url.Parse(databaseURL)
	if err != nil {
		t.Fatal(err)
	}
	edit(u)
	return u.String()
}

func wantVersion(t *testing.T, databaseURL string, sql ...string) {
	t.Helper()
	if version, err := up(t.Context(), databaseURL, steps(sql...)); err != nil || version != uint(len(sql)) {
		t.Errorf("got version %d, %v, want %d", version, err, len(sql))
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got the error %v, want one with %q", err, part)
	}
}

func fiveAtOnce(t *testing.T, databaseURL string) {
	t.Helper()
	var nodes sync.WaitGroup
	for range 5 {
		nodes.Go(func() { wantVersion(t, databaseURL, stepOne, stepTwo) })
	}
	nodes.Wait()
	if got := query(t, databaseURL, "SELECT sum(n) FROM halfpast.one"); got != "3" {
		t.Errorf("the steps add up to %s, want 3: each must run once", got)
	}
}

func TestFiveAtOnce(t *testing.T) {
	t.Parallel()
	fiveAtOnce(t, pgtest.URL(t)+"&default_transaction_isolation=serializable&lock_timeout=1")
}

func TestFiveAtOnceThroughPgBouncer(t *testing.T) {
	t.Parallel()
	fiveAtOnce(t, pgtest.PgBouncer(t, pgtest.URL(t)))
}

func TestUpgradeThenCurrentThenBackThenTooOld(t *testing.T) {
	t.Parallel()
	db := pgtest.URL(t)
	wantVersion(t, db+"&pool_max_conns=3&pool_max_conn_lifetime=1h", stepOne)
	wantVersion(t, db, stepOne, stepTwo)
	wantVersion(t, db+"&default_transaction_read_only=on", stepOne, stepTwo)

	// The second step only added, so a binary that does not know it may run.
	version, err := up(t.Context(), db+"&default_transaction_read_only=on", steps(stepOne))
	if err != nil || version != 2 {
		t.Errorf("after a rollback, got version %d, %v, want 2", version, err)
	}

	wantVersion(t, db, stepOne, stepTwo, "UPDATE halfpast.settings SET oldest_binary = 3")
	_, err = up(t.Context(), db, steps(stepOne, stepTwo))
	if !errors.Is(err, ErrNewerSchema) {
		t.Errorf("got %v, want ErrNewerSchema", err)
	}
	wantError(t, err, "upgrade Halfpast")
}

func TestAnalyzeSamplesNoMessagesAndNoSecrets(t *testing.T) {
	t.Parallel()
	db := pgtest.URL(t)
	if _, err := Up(t.Context(), db); err != nil {
		t.Fatal(err)
	}
	sampled := query(t, db, `
		SELECT string_agg(relname || '.' || attname, ' ') FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
		WHERE relnamespace = 'halfpast'::regnamespace AND relkind = 'r' AND attstattarget IS DISTINCT FROM 0
		  AND (attname LIKE '%secret' OR atttypid IN ('bytea'::regtype, 'jsonb'::regtype) AND relname NOT IN ('settings', 'api_keys'))`)
	if sampled != "" {
		t.Errorf("ANALYZE samples %s", sampled)
	}
}

func TestFailureLeavesNothing(t *testing.T) {
	t.Parallel()
	db := pgtest.URL(t)
	for _, failing := range []string{"SELECT 1/0", "SELECT pg_terminate_backend(pg_backend_pid())"} {
		_, err := up(t.Context(), db, steps(stepOne, failing))
		wantError(t, err, "version 2")
		if got := query(t, db, "SELECT to_regnamespace('halfpast') IS NULL"); got != "t" {
			t.Errorf("%s left the schema behind", failing)
		}
	}
	wantVersion(t, db, stepOne, stepTwo)
}

func TestRoleThatOwnsOnlyTheSchema(t *testing.T) {
	t.Parallel()
	db := pgtest.URL(t)
	role := query(t, db, "SELECT current_database()")
	query(t, db, "CREATE ROLE "+role+" LOGIN PASSWORD 'secret'")
	asRole := change(t, db, func(u *url.URL) { u.User = url.UserPassword(role, "secret") })

	_, err := up(t.Context(), asRole, steps(stepOne))
	wantError(t, err, "CREATE SCHEMA halfpast AUTHORIZATION")
	query(t, db, "CREATE SCHEMA halfpast AUTHORIZATION "+role)
	wantVersion(t, asRole, stepOne)
}

func TestUnsupportedServers(t *testing.T) {
	t.Parallel()
	db := pgtest.URL(t)
	name := query(t, db, "SELECT current_database()") + "_latin"
	query(t, db, "CREATE DATABASE "+name+" ENCODING 'LATIN1' TEMPLATE template0")
	_, err := up(t.Context(), change(t, db, func(u *url.URL) { u.Path = name }), steps(stepOne))
	wantError(t, err, "is LATIN1, and Halfpast needs UTF8")
	wantError(t, supported(13_00_16, "UTF8"), "PostgreSQL 13, and Halfpast needs 14")
}

func TestErrorsHideThePassword(t *testing.T) {
	t.Parallel()
	_, err := up(t.Context(), change(t, pgtest.URL(t), func(u *url.URL) { u.User = url.UserPassword("postgres", "hunter2") }), steps(stepOne))
	wantError(t, err, "password authentication failed")
	if strings.Contains(fmt.Sprint(err), "hunter2") {
		t.Errorf("the error shows the password: %v", err)
	}
}
