package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

func awaitReadiness(t *testing.T, n *apitest.Node, status int) {
	t.Helper()
	apitest.Eventually(t, fmt.Sprint("/readyz to be ", status), func() bool { return n.Get("/readyz").Status == status })
}

func awaitLogged(t *testing.T, n *apitest.Node, phrase string) {
	t.Helper()
	apitest.Eventually(t, "the log to say "+phrase, func() bool { return strings.Contains(n.Logs(), phrase) })
}

func wantMetric(t *testing.T, n *apitest.Node, pattern string) {
	t.Helper()
	if !regexp.MustCompile(`(?m)^halfpast_` + pattern + `$`).Match(metricsOf(n.Client)) {
		t.Errorf("the metrics lack halfpast_%s", pattern)
	}
}

func wantBlocked(t *testing.T, n *apitest.Node, cause string) {
	t.Helper()
	wantMetric(t, n, `writes_blocked{cause="`+cause+`"} 1`)
}

// asNewRole makes a role with no special rights, and returns its name and a URL that signs in as it.
func asNewRole(t *testing.T, db *pgx.Conn, databaseURL, suffix string) (role, roleURL string) {
	t.Helper()
	database := sqlValue[string](t, db, `SELECT current_database()`)
	role = database + suffix
	sqlExec(t, db, fmt.Sprintf(`CREATE ROLE %s LOGIN PASSWORD 'secret'; GRANT CREATE ON DATABASE %s TO %[1]s`, role, database))
	letCitusSignIn(t, db, role)
	if pgtest.OnCitus() { // which does not pass on a grant on a database that was copied from a template
		sqlExec(t, db, `SELECT run_command_on_workers($1)`, fmt.Sprintf(`SET citus.enable_ddl_propagation = off; GRANT CREATE ON DATABASE %s TO %s`, database, role))
	}
	u, err := url.Parse(databaseURL)
	if err != nil {
		t.Fatal(err)
	}
	u.User = url.UserPassword(role, "secret")
	return role, u.String()
}

func TestAReadOnlyDatabaseFailsReadinessAndIsLoggedOnce(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t, apitest.InDefault)
	s, db := newSiteOn(t, n.Client), sqlConn(t, n.DatabaseURL)
	database := sqlValue[string](t, db, `SELECT current_database()`)
	sqlExec(t, db, `ALTER DATABASE `+database+` SET default_transaction_read_only = on`)
	sqlExec(t, db, `SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE datname = $1 AND pid <> pg_backend_pid()`, database)

	awaitLogged(t, n, "cause=read_only")
	n.Get("/readyz").Problem(503, "unavailable", "read-only")
	const publishes = 10
	for range publishes {
		s.send(`{"body": 1}`).Problem(503, "unavailable", "read-only")
	}
	if lines := regexp.MustCompile(`source=request.*read-only transaction`).FindAllString(n.Logs(), -1); len(lines) != 1 {
		t.Errorf("%d publishes logged %q, want one line", publishes, lines)
	}
	wantBlocked(t, n, "read_only")
	wantMetric(t, n, `failures_total{source="request"} 1\d`)
	s.holds(0, 0)

	sqlExec(t, db, `ALTER DATABASE `+database+` RESET default_transaction_read_only`)
	s.send(`{"body": 1}`).Want(201)
	awaitReadiness(t, n, http.StatusOK)
	awaitLogged(t, n, "the database takes writes again")
}

func TestANodeWorksWithTheConnectionsThatItIsGiven(t *testing.T) {
	t.Parallel()
	// With one connection, requests share the heartbeat's, or take the listener's.
	for _, limit := range []int{1, 4} {
		t.Run(fmt.Sprint(limit), func(t *testing.T) {
			t.Parallel()
			databaseURL := pgtest.URL(t)
			db := sqlConn(t, databaseURL)
			role, roleURL := asNewRole(t, db, databaseURL, "_few")
			n := apitest.StartOn(t, roleURL, apitest.InDefault)
			s := newSiteOn(t, n.Client)
			apitest.Eventually(t, "the node to listen", func() bool {
				return sqlValue[bool](t, db, `SELECT count(*) = 1 FROM pg_stat_activity WHERE usename = $1 AND application_name = 'halfpast listener'`, role)
			})
			// A role's limit is refused with the same code as max_connections, and leaves the other tests theirs.
			sqlExec(t, db, fmt.Sprintf(`ALTER ROLE %s CONNECTION LIMIT %d`, role, limit))
			sqlExec(t, db, `SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE usename = $1 AND application_name = 'halfpast'`, role)
			// One read that works does not show that the pool is rid of every dead connection, so many must at once.
			const clients = 16
			apitest.Eventually(t, "the node to connect again", func() bool {
				reads := atOnce(t, clients, func(int) (*apitest.Reply, error) { return n.Try(t.Context(), http.MethodGet, s.path, nil) })
				return !slices.ContainsFunc(reads, func(reply *apitest.Reply) bool { return reply.Status != http.StatusOK })
			})

			for range 3 {
				for _, reply := range atOnce(t, clients, func(i int) (*apitest.Reply, error) {
					if i%2 == 0 {
						return n.Try(t.Context(), http.MethodGet, s.path, nil)
					}
					return n.Try(t.Context(), http.MethodPost, s.path+"/messages", `{"body": 1}`)
				}) {
					reply.Want(200, 201)
				}
			}
			s.holds(3*clients/2, 0)
			n.Get("/readyz").Want(200)
			awaitLogged(t, n, "gives this node no more connections")
			wantMetric(t, n, `failures_total{source="connections"} [1-9]\d*`)
		})
	}
}

func TestARunningNodeRefusesAllWorkOnceTheSchemaNeedsANewerBinary(t *testing.T) {
	t.Parallel()
	n := apitest.Start(t)
	s, db := newSiteOn(t, n.Client), sqlConn(t, n.DatabaseURL)
	s.send(`{"body": 1}`).Want(201)
	stream := s.Stream(s.path + "/stream")
	sqlExec(t, db, `UPDATE "halfpast".settings SET oldest_binary = oldest_binary + 1000`)

	awaitLogged(t, n, "the schema needs a binary that knows version 100")
	sqlExec(t, db, `SELECT halfpast.publish($1, '2')`, s.topic)
	for _, reply := range []*apitest.Reply{n.Get("/readyz"), s.send(`{"body": 1}`), s.Get(s.path + "/messages"), s.Delete(s.path)} {
		reply.Problem(503, "unavailable", "too old")
	}
	n.Get("/healthz").Want(200)
	wantBlocked(t, n, "outdated")
	stream.Rest()
	if waiting := sqlValue[int](t, db, `SELECT count(*) FROM halfpast.outbox`); waiting != 1 {
		t.Errorf("the outbox has %d rows, want the one that the node must leave alone", waiting)
	}

	sqlExec(t, db, `UPDATE "halfpast".settings SET oldest_binary = oldest_binary - 1000`)
	awaitReadiness(t, n, http.StatusOK)
	s.await(2)
}

func TestANodeStartsWithWhatPsqlTakesAndWithOddSettings(t *testing.T) {
	t.Parallel()
	databaseURL := pgtest.URL(t)
	db := sqlConn(t, databaseURL)
	database := sqlValue[string](t, db, `SELECT current_database()`)
	for _, setting := range []string{
		"standard_conforming_strings = off", "DateStyle = 'German'", "IntervalStyle = sql_standard", "bytea_output = escape",
		"TimeZone = 'Asia/Kathmandu'", "search_path = ''", "client_encoding = LATIN1", "track_activities = off",
	} {
		sqlExec(t, db, `ALTER DATABASE `+database+` SET `+setting)
	}
	n := apitest.StartOn(t, databaseURL+"&keepalives=1&keepalives_idle=30&gssencmode=disable&hostaddr=127.0.0.1"+
		"&default_query_exec_mode=simple_protocol&statement_cache_capacity=0")
	s := newSiteOn(t, n.Client)
	s.send(`{"body": "a\\b 数据", "delay": "1ms"}`).Want(201)
	s.await(1)
	sqlExec(t, sqlConn(t, databaseURL), `SELECT halfpast.publish($1, $2::text)`, s.topic, `"c\\d"`)
	s.await(2).Has("messages.*.body", []string{`a\b 数据`, `c\d`})
	s.Post(s.path+"/groups/g/ack", apitest.JSON{"receipts": []string{s.receipt()}}).Want(200).Has("stale", []string{})
	awaitLogged(t, n, "track_activities is off")

	wantRefusal(t, "gssencmode", "--database-url="+databaseURL+"&gssencmode=require")
}

func TestAFlagOverridesTheGuessAboutAPooler(t *testing.T) {
	t.Parallel()
	databaseURL := pgtest.URL(t)
	db := sqlConn(t, databaseURL)
	// In session mode PgBouncer makes up process ids, and keeps each client's session.
	proxied := pgtest.PgBouncer(t, databaseURL, "pool_mode = session", "default_pool_size = 50", "application_name_add_host = 1")
	awaitLogged(t, apitest.StartOn(t, proxied), "pooler=true")
	awaitLogged(t, apitest.StartOn(t, databaseURL, "--pooler=transaction"), "pooler=true")

	n := apitest.StartOn(t, proxied, "--pooler=none")
	awaitLogged(t, n, "pooler=false")
	newSiteOn(t, n.Client).send(`{"body": 1}`).Want(201)
	apitest.Eventually(t, "the node to listen under its own name", func() bool {
		return sqlValue[bool](t, db, `SELECT count(*) = 1 FROM pg_stat_activity
			WHERE datname = current_database() AND application_name = 'halfpast listener'`)
	})
}

func TestAFrozenNodeLosesItsLocksWhateverItsSessionsAreCalled(t *testing.T) {
	t.Parallel()
	for way, reach := range map[string]func(*testing.T, *pgx.Conn, string) string{
		"the URL sets a role": func(t *testing.T, db *pgx.Conn, databaseURL string) string {
			owner, _ := asNewRole(t, db, databaseURL, "_owner")
			member, memberURL := asNewRole(t, db, databaseURL, "_member")
			sqlExec(t, db, fmt.Sprintf(`ALTER ROLE %s NOINHERIT; GRANT %s TO %[1]s`, member, owner))
			return memberURL + "&role=" + owner
		},
		"a pooler renames them": func(t *testing.T, _ *pgx.Conn, databaseURL string) string {
			return pgtest.PgBouncer(t, databaseURL, "application_name_add_host = 1", "default_pool_size = 30")
		},
	} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			databaseURL := pgtest.URL(t)
			nodeURL := reach(t, sqlConn(t, databaseURL), databaseURL)
			frozen, other := apitest.StartOn(t, nodeURL), apitest.StartOn(t, nodeURL)
			db, blocker := tablesConn(t, databaseURL), tablesConn(t, databaseURL)
			s := newSiteOn(t, frozen.Client)

			// A publish with a key makes another round trip after its append, so it is frozen with the queue locked. A large
			// one meets the table's lock inside append_rows; a small one might meet it sooner, as its statement is prepared.
			large := apitest.JSON{"body": strings.Repeat("x", 64<<10)}
			sqlExec(t, blocker, `BEGIN; LOCK halfpast.log IN SHARE MODE`)
			go func() {
				_, _ = s.Try(t.Context(), http.MethodPost, s.path+"/messages", large, idempotencyKey("k"))
			}()
			apitest.Eventually(t, "the publish to wait", func() bool {
				return sqlValue[bool](t, db, `SELECT count(*) > 0 FROM pg_stat_activity
					WHERE datname = current_database() AND wait_event = 'relation' AND query LIKE '%append%'`)
			})
			frozen.Freeze()
			sqlExec(t, blocker, `COMMIT`)

			awaitLogged(t, other, "ended database sessions of a stuck node")
			other.Post(s.path+"/messages", `{"body": 2}`).Want(201)
			frozen.Thaw()
		})
	}
}
