//go:build unix

package clients

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"

	"github.com/halfpast/halfpast/client/api"
	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

// pagePrelude has the guide's page tell the test what it shows.
const pagePrelude = `const show = (text: string) => fetch("/shown", { method: "POST", body: text });` + "\n"

// readInChromium runs the guide's page on a site that has Halfpast behind its proxy. The page must miss nothing through
// a failure of the site's backend, the end of its ticket, and a 502.
func readInChromium(s *scene, project string) {
	chromium := cmp.Or(os.Getenv("HALFPAST_TEST_CHROMIUM"), "chromium")
	if !installed(chromium) {
		pgtest.Missing(s, chromium)
	}
	script := runIn(s.T, project, nil, nodeModules(s.T)+"/.bin/esbuild", "src/page.ts", "--bundle", "--format=esm", "--platform=browser")
	s.admin.Put("/v1/topics/orders", nil).Want(200, 201)

	var tickets atomic.Int64
	var proxyDown atomic.Bool
	shown := make(chan string, maxUnread)
	// post is for the site's handlers, which may not end the test.
	post := func(path string, body any) *apitest.Reply {
		reply, err := s.admin.Try(context.Background(), http.MethodPost, "/v1/topics/orders/"+path, body)
		if err != nil {
			s.Error(err)
			hangUp()
		}
		return reply
	}
	site := s.proxy(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		switch r.URL.Path {
		case "/page":
			_, _ = io.WriteString(w, `<!doctype html><script type="module" src="/page.js"></script>`)
		case "/page.js":
			w.Header().Set("Content-Type", "text/javascript; charset=utf-8")
			_, _ = io.WriteString(w, script)
		case "/shown":
			text, _ := io.ReadAll(r.Body)
			shown <- string(text)
		case "/ticket":
			if tickets.Add(1) == 1 {
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			ttl := "1s"
			if proxyDown.Load() {
				ttl = "1h"
			}
			var reply api.Ticket
			if err := json.Unmarshal(post("tickets", apitest.JSON{"ttl": ttl}).Body, &reply); err != nil {
				s.Error(err)
			}
			_, _ = io.WriteString(w, reply.Ticket)
		case "/halfpast/v1/topics/orders/stream":
			// The page has a cursor once a stream has opened, and comes back when that stream's ticket has ended.
			if r.URL.Query().Has("cursor") && proxyDown.CompareAndSwap(false, true) {
				post("messages", `{"body": "during the 502"}`)
				w.WriteHeader(http.StatusBadGateway)
				return
			}
			http.StripPrefix("/halfpast", server).ServeHTTP(w, r)
		default:
			http.NotFound(w, r)
		}
	})

	openInChromium(s, chromium, site+"/page")
	same(s, "the first message", await(s, "the first message", shown), "during the 502")
	s.admin.Post("/v1/topics/orders/messages", `{"body": "后来"}`).Want(201)
	same(s, "the second message", await(s, "the second message", shown), "后来")
	if tickets.Load() < 3 {
		s.Fatalf("the page asked for a ticket %d times; want a failure, one that ends, and another", tickets.Load())
	}
}

// openInChromium shows a page until the test ends.
func openInChromium(s *scene, chromium, url string) {
	home, err := os.MkdirTemp("", "halfpast-browser-")
	s.check(err)
	args := []string{
		"--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir=" + home,
		"--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,SpareRendererForSitePerProcess", // This only saves processor time.
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // It does not start as root otherwise.
	}
	cmd := exec.CommandContext(s.Context(), chromium, append(args, url)...)
	cmd.Env = append(os.Environ(), "HOME="+home, "TMPDIR="+home)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	s.check(cmd.Start())
	s.Cleanup(func() {
		_ = cmd.Wait() // It was killed.
		// Its children may still be writing for a moment.
		apitest.Eventually(s, "the browser's files to go", func() bool { return os.RemoveAll(home) == nil })
	})
}
