package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

var (
	sharedOnce  sync.Once
	sharedOwner wholeRun
	sharedNode  *apitest.Node

	names     atomic.Int64
	notInName = regexp.MustCompile(`[^A-Za-z0-9]+`)
)

func TestMain(m *testing.M) {
	code := pgtest.Run(m)
	if sharedNode != nil {
		sharedNode.Kill()
	}
	for _, cleanup := range slices.Backward(sharedOwner.cleanups) {
		cleanup()
	}
	if sharedOwner.Failed() {
		code = 1
	}
	if sharedNode != nil && os.Getenv("HALFPAST_TEST_BINARY") == "" {
		_ = os.RemoveAll(filepath.Dir(apitest.Binary(&sharedOwner))) // a temporary directory
	}
	os.Exit(code)
}

// shared returns a client of the node that all tests share, which has no flags.
func shared(t testing.TB) *apitest.Client {
	t.Helper()
	sharedOnce.Do(func() {
		sharedOwner.TB = t
		sharedNode = apitest.Start(&sharedOwner)
	})
	if sharedNode == nil {
		t.Fatal("the shared node did not start")
	}
	return sharedNode.For(t)
}

// sharedDatabase returns the URL of the shared node's database.
func sharedDatabase(t testing.TB) string {
	t.Helper()
	shared(t)
	return sharedNode.DatabaseURL
}

// name returns a new name for a topic or a producer. It is no prefix of any other.
func name(t testing.TB) string {
	return fmt.Sprintf("n%d-%.60s", names.Add(1), notInName.ReplaceAllString(t.Name(), "-"))
}

// wholeRun stands in for a test that lasts until TestMain ends. TB is the test that
// starts the shared node, and is ended if that fails.
type wholeRun struct {
	testing.TB
	cleanups []func()
	failed   atomic.Bool
}

func (*wholeRun) Helper()                  {}
func (*wholeRun) Context() context.Context { return context.Background() }
func (w *wholeRun) Cleanup(f func())       { w.cleanups = append(w.cleanups, f) }
func (w *wholeRun) Failed() bool           { return w.failed.Load() }
func (w *wholeRun) Error(args ...any)      { w.Errorf("%s", fmt.Sprint(args...)) }

func (w *wholeRun) Errorf(format string, args ...any) {
	w.failed.Store(true)
	w.Logf(format, args...)
}

func (*wholeRun) Logf(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "the shared node:", fmt.Sprintf(format, args...))
}
