package migrations

import (
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/pgtest"
)

// A node may have found a namespace to be behind just before it was deleted.
func TestMigratingADeletedNamespaceLeavesNoSchema(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	if _, err := Up(t.Context(), url); err != nil {
		t.Fatal(err)
	}
	conn, err := pgx.Connect(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	err = pgx.BeginFunc(t.Context(), conn, func(pgx.Tx) error { return UpNamespace(t.Context(), conn, "gone") })
	if schema := query(t, url, `SELECT to_regnamespace('halfpast_gone')`); err == nil || schema != "" {
		t.Errorf("got %v, and the schema %q", err, schema)
	}
}
