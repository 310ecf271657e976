//go:build unix

package web_test

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

func TestMain(m *testing.M) { apitest.Main(m) }

// TestBrowser starts the nodes, runs the tests in test/ against them in Chromium,
// and stops a node or its database when those tests ask.
func TestBrowser(t *testing.T) {
	t.Parallel()
	chromium := findTools(t)
	const token = "browser-test-admin-token"
	const loopback = "--webhook-allow=127.0.0.0/8"
	open := apitest.Start(t, loopback)
	guarded := apitest.Start(t, loopback, "--admin-token="+token)
	peer := apitest.StartOn(t, guarded.DatabaseURL, loopback, "--admin-token="+token)

	// A node is stopped and started on the test's own goroutine, which may end the test.
	asked, done := make(chan string), make(chan struct{}, 1)
	control := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		select {
		case asked <- r.URL.Path:
			<-done
		case <-r.Context().Done():
		}
	}))
	defer control.Close()
	defer close(done)
	faults := map[string]func(){
		"/stop-node":       guarded.Stop,
		"/start-node":      guarded.Restart,
		"/close-database":  func() { allowConnections(t, open.DatabaseURL, guarded.DatabaseURL, false) },
		"/reopen-database": func() { allowConnections(t, open.DatabaseURL, guarded.DatabaseURL, true) },
	}

	exited := startTests(t, "CHROMIUM="+chromium, "CONTROL_URL="+control.URL, "ADMIN_TOKEN="+token,
		"OPEN_URL="+open.URL, "GUARDED_URL="+guarded.URL, "PEER_URL="+peer.URL, "NGINX_SOCKET="+nginxSocket(t, open.URL))
	for {
		select {
		case fault := <-asked:
			faults[fault]()
			done <- struct{}{}
		case err := <-exited:
			if err != nil {
				t.Fatal(err)
			}
			return
		}
	}
}

// nginxSocket returns the socket of an nginx in front of a node. Outside CI it is "" if there is no nginx, so that the
// other tests still run.
func nginxSocket(t *testing.T, upstream string) string {
	t.Helper()
	if _, err := exec.LookPath("nginx"); err != nil && os.Getenv("CI") == "" {
		return ""
	}
	return filepath.Join(apitest.StartNginx(t, upstream, ""), "plain")
}

// findTools returns the path of Chromium, or of the browser that HALFPAST_TEST_CHROMIUM names.
func findTools(t *testing.T) string {
	t.Helper()
	if _, err := exec.LookPath("npm"); err != nil {
		pgtest.Missing(t, "npm")
	}
	if _, err := os.Stat("node_modules/playwright-core"); err != nil {
		pgtest.Missing(t, "web/node_modules (run npm ci in web)")
	}
	chromium, err := exec.LookPath(cmp.Or(os.Getenv("HALFPAST_TEST_CHROMIUM"), "chromium"))
	if err != nil {
		pgtest.Missing(t, "chromium")
	}
	// Go's test cache notices a change only in what the test itself has read.
	if _, err := os.ReadDir("test"); err != nil {
		t.Fatal(err)
	}
	return chromium
}

func startTests(t *testing.T, env ...string) <-chan error {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 4*apitest.Patience)
	var output bytes.Buffer
	cmd := exec.CommandContext(ctx, "npm", "test", "--silent")
	cmd.Env = append(os.Environ(), env...)
	cmd.Stdout, cmd.Stderr = &output, &output
	// The signal goes to npm's children too; on an interrupt, Playwright closes its browser.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGINT) }
	cmd.WaitDelay = 10 * time.Second

	exited := make(chan error, 1)
	go func() {
		defer close(exited)
		exited <- cmd.Run()
	}()
	t.Cleanup(func() {
		cancel()
		<-exited
		t.Log("\n" + output.String())
	})
	return exited
}

// allowConnections opens or closes a database, through a connection to another one.
func allowConnections(t *testing.T, otherURL, databaseURL string, allow bool) {
	t.Helper()
	config, err := pgx.ParseConfig(databaseURL)
	if err != nil {
		t.Fatal(err)
	}
	conn, err := pgx.Connect(t.Context(), otherURL)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())

	alter := fmt.Sprintf("ALTER DATABASE %s ALLOW_CONNECTIONS %t", pgx.Identifier{config.Database}.Sanitize(), allow)
	if _, err = conn.Exec(t.Context(), alter); err == nil && !allow {
		_, err = conn.Exec(t.Context(), "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = $1", config.Database)
	}
	if err != nil {
		t.Fatal(err)
	}
}
