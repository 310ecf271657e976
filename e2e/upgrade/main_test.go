//go:build unix

package upgrade

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

const (
	root       = "../.."
	adminToken = "the-admin-token-of-the-upgrade-tests"
	adminFlag  = "--admin-token=" + adminToken
)

type object = apitest.JSON

func TestMain(m *testing.M) { apitest.Main(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func asAdmin(n *apitest.Node) *apitest.Client { return n.With(apitest.Token(adminToken)) }

// database is a connection of a test's own.
type database struct {
	*pgx.Conn
	t *testing.T
}

func connect(t *testing.T, databaseURL string) database {
	t.Helper()
	db := database{pgtest.Connect(t, databaseURL), t}
	db.exec(`SET TimeZone = 'UTC'`)
	return db
}

func (db database) exec(sql string, args ...any) {
	db.t.Helper()
	_, err := db.Exec(db.t.Context(), sql, args...)
	check(db.t, err)
}

// value returns the one value that a query gives.
func value[T any](db database, sql string, args ...any) T {
	db.t.Helper()
	var v T
	check(db.t, db.QueryRow(db.t.Context(), sql, args...).Scan(&v))
	return v
}

func (db database) tables() []string {
	db.t.Helper()
	return value[[]string](db, `SELECT array_agg(tablename::text ORDER BY tablename) FROM pg_tables WHERE schemaname = 'halfpast'`)
}

// setClock makes this database's clock run on from a time in the past. Each database has its own copy of the built-in
// functions, so no other is affected. Call it before the schema is made, as column defaults bind to what they find.
func (db database) setClock(now time.Time) {
	db.t.Helper()
	behind := time.Since(now)
	if behind < 0 {
		db.t.Fatalf("this machine's clock is before %v", now)
	}
	for name, volatility := range map[string]string{
		"now": "STABLE", "transaction_timestamp": "STABLE", "statement_timestamp": "STABLE", "clock_timestamp": "VOLATILE",
	} {
		if value[bool](db, `SELECT to_regproc($1) IS NULL`, "real_"+name) {
			db.exec(fmt.Sprintf(`ALTER FUNCTION pg_catalog.%[1]s() RENAME TO real_%[1]s`, name))
		}
		db.exec(fmt.Sprintf(`CREATE OR REPLACE FUNCTION pg_catalog.%[1]s() RETURNS timestamptz LANGUAGE sql %[2]s PARALLEL SAFE
			AS $$ SELECT pg_catalog.real_%[1]s() - interval '%[3]f seconds' $$`, name, volatility, behind.Seconds()))
	}
}

// releaseSource returns a directory with the first release's source.
func releaseSource(t *testing.T) string {
	t.Helper()
	const noHistory = 3
	out, err := exec.CommandContext(t.Context(), filepath.Join(root, "scripts", "release-source.sh")).Output()
	exit, failed := errors.AsType[*exec.ExitError](err)
	if failed && exit.ExitCode() == noHistory {
		pgtest.Missing(t, "git's history, from which the first release is built,")
	}
	if failed {
		t.Fatalf("unpack the release: %v\n%s", err, exit.Stderr)
	}
	check(t, err)
	return strings.TrimSpace(string(out))
}

// build compiles a program of the source in dir, and returns its path.
func build(t *testing.T, dir, program string) string {
	t.Helper()
	return apitest.Build(t, filepath.Base(program), dir, program)
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}

func readFile(t *testing.T, path ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return data
}

// runShop plays the shop example of the source in dir, which fails unless every order ends as it should.
func runShop(t *testing.T, dir, url string) {
	t.Helper()
	output(t, exec.CommandContext(t.Context(), build(t, dir, "./examples/shop"),
		"-url", url, "-token", adminToken, "-database-url", pgtest.URL(t), "-pay-within", "5s", "-remind-after", "1s"))
}
