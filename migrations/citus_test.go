package migrations

import (
	"io/fs"
	"log/slog"
	"testing"
	"testing/fstest"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/pgtest"
)

func TestALaterMigrationReachesTheShardsOnCitus(t *testing.T) {
	t.Parallel()
	url := pgtest.NewCluster(t, 1, nil).Coordinator.URL()
	if _, err := Up(t.Context(), url); err != nil {
		t.Fatal(err)
	}
	conn, err := pgx.Connect(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	query(t, url, `INSERT INTO halfpast.namespaces (name, id) VALUES ('team', 1)`)
	err = pgx.BeginFunc(t.Context(), conn, func(pgx.Tx) error {
		if err := UpNamespace(t.Context(), conn, "team"); err != nil {
			return err
		}
		return Distribute(t.Context(), conn, "team")
	})
	if err != nil {
		t.Fatal(err)
	}

	later := fstest.MapFS{"9999_later.up.sql": {Data: []byte(`
		ALTER TABLE halfpast.floors ADD later int;
		CREATE OR REPLACE FUNCTION halfpast.offset_at(topic bigint, q int, at timestamptz) RETURNS bigint LANGUAGE plpgsql AS $$
		BEGIN RETURN (SELECT count(later) + 42 FROM halfpast.floors); END $$`)}}
	names, _ := fs.Glob(files, "*.sql") // the pattern is well formed
	for _, name := range names {
		text, _ := files.ReadFile(name) // it is compiled in
		later[name] = &fstest.MapFile{Data: text}
	}
	if _, err := (migrator{files: later, patience: lockPatience, log: slog.New(slog.NewTextHandler(t.Output(), nil))}).up(t.Context(), url); err != nil {
		t.Fatal(err)
	}
	got := query(t, url, `
		SELECT result FROM pg_dist_shard, run_command_on_workers('SELECT halfpast_team.offset_at_' || shardid || '(0, 0, now())')
		WHERE logicalrelid = 'halfpast_team.log'::regclass`)
	if got != "42" {
		t.Errorf("the function's twin on the worker returned %q, want 42", got)
	}
}
