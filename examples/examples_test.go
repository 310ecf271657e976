//go:build unix

package examples_test

import (
	"context"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

const adminToken = "examples-test-admin-token"

func TestMain(m *testing.M) { apitest.Main(m) }

// run runs a command in an example's directory, and returns all that it prints.
func run(t *testing.T, url, token, dir, tool string, args ...string) (string, error) {
	t.Helper()
	if _, err := exec.LookPath(tool); err != nil {
		pgtest.Missing(t, tool)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*apitest.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, tool, args...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "HALFPAST_URL="+url, "HALFPAST_TOKEN="+token)
	// npm leaves its children running when it is killed.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// watch reads a directory, so that go test does not reuse a result after a file in it changes.
func watch(t *testing.T, dir string) {
	t.Helper()
	if _, err := os.ReadDir(dir); err != nil {
		t.Fatal(err)
	}
}

func TestPython(t *testing.T) {
	t.Parallel()
	watch(t, "python")
	n := apitest.Start(t, "--admin-token="+adminToken)
	admin := n.With(apitest.Token(adminToken))
	story := regexp.MustCompile(`^created A-\w+ 张三\npaid A-\w+ 张三\nreminder A-\w+ 张三\n$`)
	for runs := 1; runs <= 2; runs++ {
		if out, err := run(t, n.URL, adminToken, "python", "python3", "orders.py"); err != nil || !story.MatchString(out) {
			t.Fatalf("run %d: %v\n%s", runs, err, out)
		}
		admin.Get("/v1/topics/py-orders").Has("appended", 3*runs)
		admin.Get("/v1/topics/py-orders/groups/billing").Has("lag", 0)
		admin.Get("/v1/topics/py-timeouts").Has("appended", 0).Has("timers", 0)
	}

	out, err := run(t, n.URL, "", "python", "python3", "orders.py")
	if err == nil || !strings.HasPrefix(out, n.URL+": unauthorized: ") {
		t.Errorf("with no token: got %v, want the server's refusal:\n%s", err, out)
	}
}
