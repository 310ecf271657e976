package apitest

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/halfpast/halfpast/internal/pgtest"
)

// nginxConfig has nothing but proxy_pass in its locations. The rest keeps nginx's files in the test's directory.
const nginxConfig = `daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
	access_log off;
	client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
	server {
		listen unix:plain;
		%[2]s
		location / { proxy_pass %[1]s; }
		location /tools/mq/ { proxy_pass %[1]s/; }
	}
}
`

// StartNginx runs nginx in front of a node, at / and at /tools/mq/, with any more directives for its server block. It
// returns the directory of its sockets, where the one named plain speaks HTTP.
func StartNginx(t testing.TB, upstream, directives string) string {
	t.Helper()
	program, err := exec.LookPath("nginx")
	if err != nil {
		pgtest.Missing(t, "nginx")
	}
	dir, err := os.MkdirTemp("", "nginx") //nolint:usetesting // The test's own directory is too long for a socket's path.
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	config := filepath.Join(dir, "nginx.conf")
	if err := os.WriteFile(config, fmt.Appendf(nil, nginxConfig, upstream, directives), 0o600); err != nil {
		t.Fatal(err)
	}
	var output bytes.Buffer
	nginx := isolate(exec.CommandContext(t.Context(), program, "-p", dir, "-c", config))
	nginx.Dir = dir
	nginx.Stderr = &output
	if err := nginx.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = nginx.Wait() // It was killed.
		if t.Failed() {
			t.Log("nginx:", output.String())
		}
	})
	Eventually(t, "nginx to listen", func() bool {
		_, err := os.Stat(filepath.Join(dir, "nginx.pid")) // It is written once every socket is open.
		return err == nil
	})
	return dir
}
