package citus_test

import (
	"go/scanner"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/citus"
	"github.com/halfpast/halfpast/internal/pgtest"
	"github.com/halfpast/halfpast/migrations"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// TestTheSchemaAndItsSQLSuitCitus finds, on plain PostgreSQL, the changes that would fail only on Citus.
func TestTheSchemaAndItsSQLSuitCitus(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	if _, err := migrations.Up(t.Context(), url); err != nil {
		t.Fatal(err)
	}
	conn, err := pgx.Connect(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	texts := func(sql string) []string {
		rows, _ := conn.Query(t.Context(), sql)
		found, err := pgx.CollectRows(rows, pgx.RowTo[string])
		if err != nil {
			t.Fatalf("%s: %v", sql, err)
		}
		return found
	}
	const ofTables = `SELECT relname::text FROM pg_class c WHERE relnamespace = 'halfpast'::regnamespace AND relkind = 'r'`

	// A move replicates by primary key, and Citus refuses triggers.
	if unfit := texts(ofTables + ` AND (relhastriggers OR NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary))`); len(unfit) > 0 {
		t.Errorf("%v have a trigger or a foreign key, or no primary key", unfit)
	}

	// Any other name would lead a worker through Citus's planner, past the fence and the locks.
	known := slices.Concat(texts(ofTables), citus.Functions, []string{"bounds", "outbox_seq_seq"},
		texts(`SELECT proname::text FROM pg_proc WHERE pronamespace = 'halfpast'::regnamespace AND prosrc !~ 'halfpast\.'`))
	names := namesInRepo(t)
	if !slices.Contains(names, "log") {
		t.Fatalf("the SQL of repo was not found: it names only %v", names)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			t.Errorf("repo names halfpast.%s, which Shards.Rewrite does not lead to the shards", name)
		}
	}

	if _, err := conn.Exec(t.Context(), `SET search_path = halfpast; CREATE TEMP VIEW inlined AS `+inlinedBounds()); err != nil {
		t.Fatal(err)
	}
	queries := texts(`SELECT regexp_replace(pg_get_viewdef(v), '\s+', ' ', 'g') FROM unnest('{bounds,inlined}'::regclass[]) v`)
	if want := strings.Replace(queries[0], "AS stored_at", "AS last_stored_at", 1); queries[1] != want {
		t.Errorf("the view bounds is\n%s\nand on Citus it is\n%s", want, queries[1])
	}
}

func inlinedBounds() string {
	return strings.TrimSuffix(citus.Shards{}.Rewrite(`halfpast.bounds`), " bounds")
}

// namesInRepo returns the names of the schema that the strings of package repo have.
func namesInRepo(t *testing.T) (names []string) {
	t.Helper()
	mention := regexp.MustCompile(`\bhalfpast\.([a-z_]+)`)
	paths, _ := filepath.Glob("../../repo/*.go") // the pattern is well formed
	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
		source, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		var s scanner.Scanner
		s.Init(token.NewFileSet().AddFile(path, -1, len(source)), source, nil, 0)
		for _, kind, text := s.Scan(); kind != token.EOF; _, kind, text = s.Scan() {
			for _, found := range mention.FindAllStringSubmatch(text, -1) {
				names = append(names, found[1])
			}
		}
	}
	return names
}
