package migrations

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

const addColumn = "ALTER TABLE halfpast.one ADD added int"

// hold begins a transaction, runs sql in it and leaves it open.
func hold(t *testing.T, databaseURL, sql string) *pgconn.PgConn {
	t.Helper()
	conn, err := pgconn.Connect(t.Context(), databaseURL)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close(context.Background()) })
	run(t, conn, "BEGIN; "+sql)
	return conn
}

func run(t *testing.T, conn *pgconn.PgConn, sql string) {
	t.Helper()
	if err := conn.Exec(t.Context(), sql).Close(); err != nil {
		t.Fatal(err)
	}
}

// migrateBeside starts a migration, and returns once it waits for a table.
func migrateBeside(t *testing.T, databaseURL string, sql ...string) (done <-chan struct{}) {
	t.Helper()
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		wantVersion(t, databaseURL, sql...)
	}()
	t.Cleanup(func() { <-finished })
	apitest.Eventually(t, "the migration to wait", func() bool {
		return query(t, databaseURL, "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation'") != "0"
	})
	return finished
}

func TestTrafficGoesOnWhileALongReaderHoldsUpAMigration(t *testing.T) {
	t.Parallel()
	db := pgtest.URL(t)
	wantVersion(t, db, stepOne)
	backup := hold(t, db, "LOCK halfpast.one IN ACCESS SHARE MODE")
	done := migrateBeside(t, db, stepOne, stepTwo, addColumn)

	query(t, db, "SET lock_timeout = '30s'; INSERT INTO halfpast.one VALUES (10)")
	run(t, backup, "COMMIT")
	<-done
	if got := query(t, db, "SELECT sum(n) FROM halfpast.one WHERE added IS NULL"); got != "13" {
		t.Errorf("the rows add up to %s, want 13: each step must take effect once", got)
	}
}

func TestAMigrationGivesWayInADeadlockWithAnApplication(t *testing.T) {
	t.Parallel()
	for name, deadlockTimeout := range map[string]string{"it times out first": "1min", "it is the victim": "200ms"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := pgtest.URL(t)
			wantVersion(t, db, stepOne)
			application := hold(t, db+"&deadlock_timeout=1min", "SELECT FROM halfpast.one")
			done := migrateBeside(t, db+"&deadlock_timeout="+deadlockTimeout, stepOne, addColumn)
			run(t, application, "SELECT FROM halfpast.settings; COMMIT")
			<-done
		})
	}
}

func TestAMigrationWinsADeadlockWithANode(t *testing.T) {
	t.Parallel()
	db := pgtest.URL(t) + "&deadlock_timeout=1min"
	wantVersion(t, db, stepOne)
	node := hold(t, db+"&application_name=halfpast", "SELECT FROM halfpast.one")
	done := migrateBeside(t, db, stepOne, "SET LOCAL lock_timeout = '1min'; "+addColumn)

	const queryCanceled = "57014"
	wantError(t, node.Exec(t.Context(), "SELECT FROM halfpast.settings").Close(), queryCanceled)
	<-done
}

func TestAMigrationThatGivesUpNamesWhoWasInTheWay(t *testing.T) {
	t.Parallel()
	db := pgtest.URL(t)
	wantVersion(t, db, stepOne)
	backup := hold(t, db+"&application_name=pg_dump", "LOCK halfpast.one IN ACCESS SHARE MODE")
	holder := fmt.Sprintf("pid %d pg_dump", backup.PID())

	var log strings.Builder
	m := migrator{files: steps(stepOne, stepTwo, addColumn), patience: time.Second, log: slog.New(slog.NewTextHandler(&log, nil))}
	_, err := m.up(t.Context(), db)
	wantError(t, err, holder)
	wantError(t, err, "nothing was changed")
	if strings.Count(log.String(), holder) != 1 {
		t.Errorf("the log should name %s once:\n%s", holder, &log)
	}
	if got := query(t, db, "SELECT sum(n) + max(version) FROM halfpast.one, halfpast.schema_migrations"); got != "2" {
		t.Errorf("the row and the version add up to %s, want 1 each", got)
	}
}

func TestAMigrationWaitsLongEnoughForAutovacuumToGiveWay(t *testing.T) {
	t.Parallel()
	db := pgtest.URL(t) + "&deadlock_timeout=1s"
	wantVersion(t, db, stepOne)
	const noteWait = "UPDATE halfpast.one SET n = (SELECT setting::int FROM pg_settings WHERE name = 'lock_timeout')"
	wantWait := func(want string, sql ...string) {
		t.Helper()
		wantVersion(t, db, sql...)
		if got := query(t, db, "SELECT n FROM halfpast.one"); got != want {
			t.Errorf("lock_timeout was %s ms, want %s", got, want)
		}
	}
	wantWait("500", stepOne, noteWait)
	hold(t, db, "LOCK halfpast.one IN SHARE UPDATE EXCLUSIVE MODE")
	wantWait("1500", stepOne, noteWait, noteWait)
}
