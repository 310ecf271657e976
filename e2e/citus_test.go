package e2e

import (
	"net"
	"net/url"
	"regexp"
	"strconv"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/citus"
	"github.com/halfpast/halfpast/internal/pgschema"
	"github.com/halfpast/halfpast/internal/pgtest"
)

// Under `make test-citus`, these tests work in a namespace on a worker. Their SQL is written for the default namespace,
// and each connection rewrites it.

const rewriteKey = "rewrite"

// sqlFor returns a test's statement as a connection of sqlConn or tablesConn must send it.
func sqlFor(conn *pgx.Conn, sql string) string {
	if rewrite, ok := conn.PgConn().CustomData()[rewriteKey].(func(string) string); ok {
		return rewrite(sql)
	}
	return sql
}

// inTestsNamespace reports whether the node's client works in apitest.Namespace.
func inTestsNamespace(t *testing.T, conn *pgx.Conn) bool {
	t.Helper()
	return pgtest.OnCitus() && sqlValue[bool](t, conn, `SELECT to_regnamespace($1) IS NOT NULL`, pgschema.Of(apitest.Namespace))
}

// rewriteFor has a connection name the schema of a namespace, and its shards if there are any.
func rewriteFor(conn *pgx.Conn, namespace string, shards citus.Shards) *pgx.Conn {
	conn.PgConn().CustomData()[rewriteKey] = func(sql string) string {
		return pgschema.Rewrite(shards.Rewrite(sql), pgschema.Of(namespace))
	}
	return conn
}

// tablesConn is sqlConn for the server that has the tables. It is for a test that locks them, adds triggers, watches
// sessions, or needs SQL that Citus refuses.
func tablesConn(t *testing.T, databaseURL string) *pgx.Conn {
	t.Helper()
	conn := pgtest.Connect(t, databaseURL)
	if !inTestsNamespace(t, conn) {
		return conn
	}
	conn.Close(t.Context())
	return tablesConnIn(t, databaseURL, apitest.Namespace)
}

// tablesConnIn is tablesConn for a namespace that the test has made.
func tablesConnIn(t *testing.T, databaseURL, namespace string) *pgx.Conn {
	t.Helper()
	conn := pgtest.Connect(t, databaseURL)
	if !pgtest.OnCitus() {
		return rewriteFor(conn, namespace, nil)
	}
	place, err := citus.Find(t.Context(), conn, pgschema.Of(namespace))
	if err != nil || place.Worker.Port == 0 {
		t.Fatalf("the namespace is not on a worker: %v", err)
	}
	conn.Close(t.Context())
	worker, err := url.Parse(databaseURL)
	if err != nil {
		t.Fatal(err)
	}
	worker.Host = net.JoinHostPort(place.Worker.Host, strconv.Itoa(place.Worker.Port))
	conn = pgtest.Connect(t, worker.String())
	sqlExec(t, conn, `SET citus.enable_ddl_propagation = off; SET citus.show_shards_for_app_name_prefixes = '*'`)
	return rewriteFor(conn, namespace, place.Shards)
}

var testsLabel = regexp.MustCompile(`\{ns="` + apitest.Namespace + `"\}|ns="` + apitest.Namespace + `",|,ns="` + apitest.Namespace + `"`)

// metricsOf returns a node's metrics, with those of the tests' namespace as if they were the default one's.
func metricsOf(c *apitest.Client) []byte {
	node := *c
	node.URL = c.NodeURL()
	all := node.Get("/metrics").Want(200).Body
	if node.URL == c.URL {
		return all
	}
	// The namespace's own come first, for a caller who takes the first of a name.
	return testsLabel.ReplaceAll(append(c.Get("/metrics").Want(200).Body, all...), nil)
}

// letCitusSignIn tells Citus how a role signs in to the other servers.
func letCitusSignIn(t *testing.T, db *pgx.Conn, role string) {
	t.Helper()
	if pgtest.OnCitus() {
		sqlExec(t, db, `INSERT INTO pg_dist_authinfo VALUES (0, $1, 'password=secret')`, role)
	}
}
