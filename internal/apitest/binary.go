package apitest

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/gofrs/flock"
)

const mainPackage = "github.com/halfpast/halfpast/cmd/halfpast"

// sourcesTemplate makes go list print this module's part of a build, a path to a line.
const sourcesTemplate = `{{if and .Module .Module.Main}}{{$dir := .Dir}}{{println .Module.GoMod}}{{println $dir}}` +
	`{{range .GoFiles}}{{$dir}}/{{println .}}{{end}}{{range .EmbedFiles}}{{$dir}}/{{println .}}{{end}}{{end}}`

var (
	binaryDir string
	buildOnce = sync.OnceValues(build)
)

// Binary returns the path of halfpast, built once, with the race detector if the test has it.
func Binary(t testing.TB) string {
	t.Helper()
	if path := os.Getenv("HALFPAST_TEST_BINARY"); path != "" {
		return path
	}
	path, err := buildOnce()
	if err != nil {
		t.Fatalf("apitest: %v", err)
	}
	return path
}

// Command prepares a run of halfpast that sees none of the user's HALFPAST_* settings.
// It is killed when the test ends.
func Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	return isolate(exec.CommandContext(t.Context(), Binary(t), args...))
}

func isolate(cmd *exec.Cmd) *exec.Cmd {
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "HALFPAST_") || strings.HasPrefix(entry, "OTEL_")
	})
	// By default the race detector sleeps for a second at every exit.
	cmd.Env = append(cmd.Env, "GORACE=atexit_sleep_ms=0")
	cmd.SysProcAttr = dieWithParent()
	return cmd
}

func build() (string, error) {
	sources, err := goCommand("list", "-deps", "-f", sourcesTemplate, mainPackage)
	if err != nil {
		return "", err
	}
	// go test reuses a result until a file that the test looked at changes. It does
	// not see what go build reads, and would report an old pass for a changed server.
	for name := range strings.Lines(sources) {
		_, _ = os.Stat(strings.TrimSpace(name))
	}

	binaryDir, err = os.MkdirTemp("", "halfpast-bin-")
	if err != nil {
		return "", err
	}
	// Tests may run it as another user.
	if err := os.Chmod(binaryDir, 0o755); err != nil {
		return "", err
	}
	goMod, _, _ := strings.Cut(sources, "\n")
	path := filepath.Join(binaryDir, "halfpast")
	return path, buildTo(path, filepath.Dir(goMod), mainPackage)
}

// Build compiles a program of the module in dir, with any more flags for go build, and returns its path. The name
// tells this build from others of that module.
func Build(t testing.TB, name, dir, program string, flags ...string) string {
	t.Helper()
	dir, err := filepath.Abs(dir)
	path := filepath.Join(t.TempDir(), name)
	if err == nil {
		err = buildTo(path, dir, program, flags...)
	}
	if err != nil {
		t.Fatalf("apitest: %v", err)
	}
	return path
}

// buildTo links into a place that all test packages and runs share, where go build does nothing if the file is
// current, and takes a copy, which a later build cannot change.
func buildTo(path, dir, program string, flags ...string) error {
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	race := fmt.Sprintf("-race=%t", hasRaceDetector())
	shared := filepath.Join(cache, "halfpast-test", fmt.Sprintf("%.8x", sha256.Sum256([]byte(dir+filepath.Base(path)+race))))
	if err := os.MkdirAll(filepath.Dir(shared), 0o700); err != nil {
		return err
	}
	lock := flock.New(shared + ".lock")
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	args := []string{"build", "-C", dir, race, "-buildvcs=false", "-ldflags=-w", "-o", shared}
	if _, err := goCommand(slices.Concat(args, flags, []string{program})...); err != nil {
		return err
	}
	return copyProgram(shared, path)
}

func copyProgram(from, to string) error {
	program, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	// A process forked while the file is open for writing would make it too busy to run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(to, program, 0o755)
}

func goCommand(args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.Command("go", args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w\n%s", args[0], err, &stderr)
	}
	return string(out), nil
}

func hasRaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
