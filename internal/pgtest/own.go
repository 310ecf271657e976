package pgtest

import (
	"maps"
	"os"
	"testing"

	"github.com/halfpast/halfpast/internal/localpg"
)

// Dir returns a temporary directory that PostgreSQL can keep its data in. It is in memory if there is room.
func Dir(t testing.TB) string {
	t.Helper()
	return dirIn(t, dataRoot())
}

// DirOnDisk is [Dir] in the usual temporary directory.
func DirOnDisk(t testing.TB) string {
	t.Helper()
	return dirIn(t, "")
}

func dirIn(t testing.TB, parent string) string {
	t.Helper()
	dir, err := os.MkdirTemp(parent, "halfpast-own-")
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
