//go:build unix

package examples_test

import (
	"context"
	"os"
	"os/exec"
	"regexp"
	"slices"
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

func TestTypeScript(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat("typescript/node_modules/openapi-fetch"); err != nil {
		pgtest.Missing(t, "examples/typescript/node_modules (run make npm-deps)")
	}
	watch(t, "typescript/src")
	n := apitest.Start(t, "--admin-token="+adminToken)
	out, err := run(t, n.URL, adminToken, "typescript", "npm", "start")
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	lines := strings.Split(out, "\n")
	for _, inOrder := range [][]string{
		{"stream: A-1 created", "stream: A-1 paid"},
		{"stream: A-2 created", "stream: A-2 cancelled"},
		{"reminder: ship A-1"},
		{"transaction: paid-A-1 committed by api"},
		{"transaction: created-A-2 committed by check"},
		{"transaction: created-A-3 rolled_back by check"},
		{"lookup: A-1 is paid, with 2 events", "lookup: A-2 is cancelled, with 2 events", "lookup: A-3 is no order, with 0 events"},
	} {
		got := slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return !slices.Contains(inOrder, line) })
		if !slices.Equal(got, inOrder) {
			t.Errorf("want %q, once each and in that order:\n%s", inOrder, out)
		}
	}

	admin := n.With(apitest.Token(adminToken))
	topics := "/v1/topics/" + admin.Get("/v1/producers").Text("producers.0.name")
	admin.Get(topics+"-orders").Has("appended", 4)
	// Only the unpaid order's timeout entered the log.
	admin.Get(topics+"-timeouts").Has("appended", 1).Has("timers", 0)
	admin.Get(topics+"-timeouts/groups/shop").Has("lag", 0)
	admin.Get(topics+"-reminders/groups/shop").Has("lag", 0)

	if out, err := run(t, n.URL, adminToken, "typescript", "node", "--input-type=module", "--eval", unsignedCheck); out != "401" {
		t.Errorf("an unsigned check: got %q, %v; want 401", out, err)
	}
}

// unsignedCheck uses what npm start has built.
const unsignedCheck = `
	import { answerChecks } from "./build/checks.js";
	const server = await answerChecks("unsigned", () => "commit");
	const reply = await fetch("http://127.0.0.1:" + server.address().port, { method: "POST", body: '{"transaction_id": "a"}' });
	process.stdout.write(String(reply.status));
	server.close();
`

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
