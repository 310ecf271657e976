package e2e

import (
	"net"
	"net/url"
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

// followNamespace has a connection to a coordinator name the tests' namespace, and returns where that is. It does
// nothing if the node's client works in the default one.
func followNamespace(t *testing.T, conn *pgx.Conn) (place citus.Placement) {
	t.Helper()
	schema := pgschema.Of(apitest.Namespace)
	if !pgtest.OnCitus() || !sqlValue[bool](t, conn, `SELECT to_regnamespace($1) IS NOT NULL`, schema) {
		return place
	}
	place, err := citus.Find(t.Context(), conn, schema)
	if err != nil || place.Worker.Port == 0 {
		t.Fatalf("the namespace is not on a worker: %v", err)
	}
	conn.PgConn().CustomData()[rewriteKey] = func(sql string) string { return pgschema.Rewrite(sql, schema) }
	return place
}

// tablesConn is sqlConn for the server that has the tables, for a test that locks them, adds triggers or watches sessions.
func tablesConn(t *testing.T, databaseURL string) *pgx.Conn {
	t.Helper()
	conn := connectSQL(t, databaseURL)
	place := followNamespace(t, conn)
	if place.Shards == nil {
		return conn
	}
	worker, err := url.Parse(databaseURL)
	if err != nil {
		t.Fatal(err)
	}
	worker.Host = net.JoinHostPort(place.Worker.Host, strconv.Itoa(place.Worker.Port))
	conn.Close(t.Context())
	conn = connectSQL(t, worker.String())
	sqlExec(t, conn, `SET citus.enable_ddl_propagation = off; SET citus.enable_manual_changes_to_shards = on;
		SET citus.show_shards_for_app_name_prefixes = '*'`)
	conn.PgConn().CustomData()[rewriteKey] = func(sql string) string {
		return pgschema.Rewrite(place.Shards.Rewrite(sql), pgschema.Of(apitest.Namespace))
	}
	return conn
}
