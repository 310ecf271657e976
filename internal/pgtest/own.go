package pgtest

import (
	"maps"
	"os"
	"testing"

	"github.com/halfpast/halfpast/internal/localpg"
)

// Dir returns a temporary directory that PostgreSQL can keep its data in.
func Dir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "halfpast-own-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	// Under root, PostgreSQL runs as another user, who has to pass through.
	if err := os.Chmod(dir, 0o711); err != nil {
		t.Fatal(err)
	}
	return dir
}

// Own starts a PostgreSQL in dir for one test, which may then change or break all of it. It returns the superuser's URL.
func Own(t testing.TB, dir string, settings map[string]string) string {
	t.Helper()
	opts := localpg.Options{Dir: dir, Settings: map[string]string{"shared_buffers": "16MB"}}
	maps.Copy(opts.Settings, settings)
	own, err := startOnFreePort(opts)
	if err != nil {
		t.Fatalf("pgtest: %v", err)
	}
	t.Cleanup(func() { _ = own.Stop() }) // the test may have left it unable to stop cleanly
	return own.URL()
}
