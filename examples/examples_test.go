//go:build unix

package examples_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

const adminToken = "examples-test-admin-token"

func TestMain(m *testing.M) { apitest.Main(m) }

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
	watch(t, "../sdk/python/src/halfpast")
	n := apitest.Start(t, "--admin-token="+adminToken)
	database := pgtest.URL(t)
	run := func(token string) (string, error) {
		cmd := apitest.Python(t, "..", []string{"httpx", "psycopg"}, "python/orders.py")
		cmd.Env = append(cmd.Env, "HALFPAST_URL="+n.URL, "HALFPAST_TOKEN="+token, "DATABASE_URL="+database)
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	admin := n.With(apitest.Token(adminToken))
	story := regexp.MustCompile(`^created A-\w+ 张三\npaid A-\w+ 张三\nreminder A-\w+ 张三\n$`)
	for runs := 1; runs <= 2; runs++ {
		if out, err := run(adminToken); err != nil || !story.MatchString(out) {
			t.Fatalf("run %d: %v\n%s", runs, err, out)
		}
		admin.Get("/v1/topics/py-orders").Has("appended", 3*runs)
		admin.Get("/v1/topics/py-orders/groups/billing").Has("lag", 0)
		admin.Get("/v1/topics/py-timeouts").Has("appended", 0).Has("timers", 0)
	}

	out, err := run("")
	if err == nil || !strings.HasSuffix(out, "(unauthorized)\n") {
		t.Errorf("with no token: got %v, want the server's refusal:\n%s", err, out)
	}
}
