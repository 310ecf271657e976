//go:build unix

package web_test

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/apitest"
	"github.com/halfpast/halfpast/internal/pgtest"
)

// A bare EventSource must miss nothing if its link drops before the first message. The recipe in the docs must also
// outlast what makes an EventSource give up.
func TestStreamsMissNothingInEachClient(t *testing.T) {
	t.Parallel()
	const token = "stream-test-admin-token"
	script := streamsScript(t)
	node := apitest.Start(t, "--admin-token="+token)
	for name, command := range map[string]func(*testing.T, *site) []string{
		"chromium": chromiumCommand, "firefox": firefoxCommand, "eventsource": nodeCommand,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, node.For(t).With(apitest.Token(token)), name, script)
			runClient(t, command(t, s))
			want := []string{"bare: link down", "recipe: proxy down", "recipe: ticket ended"}
			var got []string
			for timeout := time.After(2 * apitest.Patience); len(got) < len(want); {
				select {
				case text := <-s.reports:
					got = append(got, text)
				case <-timeout:
					t.Fatalf("got only %q, want %q", got, want)
				}
			}
			slices.Sort(got)
			if !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

// streamsScript returns the recipe, as the docs have it, and then test/streams.ts.
func streamsScript(t *testing.T) string {
	t.Helper()
	if _, err := os.Stat("node_modules/eventsource"); err != nil {
		pgtest.Missing(t, "web/node_modules (run npm ci in web)")
	}
	page, err := os.ReadFile("../docs/reading.md")
	if err != nil {
		t.Fatal(err)
	}
	recipe := regexp.MustCompile("(?s)```js\n(function follow.*?)```").FindSubmatch(page)
	if recipe == nil {
		t.Fatal("docs/reading.md has no function follow")
	}
	source, err := os.ReadFile("test/streams.ts")
	if err != nil {
		t.Fatal(err)
	}
	compile := exec.CommandContext(t.Context(), "node_modules/.bin/esbuild", "--loader=ts")
	compile.Stdin = bytes.NewReader(source)
	client, err := compile.Output()
	if err != nil {
		t.Fatalf("esbuild: %v", err)
	}
	return string(recipe[1]) + string(client)
}

// site is a web site with Halfpast behind its proxy. The proxy fails each stream's connections in a set order, and a
// message is published while the client is away.
type site struct {
	*httptest.Server
	t       *testing.T
	api     *apitest.Client
	client  string
	script  string
	reports chan string

	bareTries, recipeTries atomic.Int64
}

func newSite(t *testing.T, api *apitest.Client, client, script string) *site {
	s := &site{t: t, api: api, client: client, reports: make(chan string, 100)}
	api.Put(s.topic("bare"), nil).Want(201)
	api.Put(s.topic("recipe"), nil).Want(201)
	routes := http.NewServeMux()
	routes.HandleFunc("GET /page", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `<!doctype html><script type="module">%s</script>`, s.script)
	})
	routes.HandleFunc("POST /report", func(_ http.ResponseWriter, r *http.Request) {
		text, _ := io.ReadAll(r.Body)
		s.reports <- string(text)
	})
	routes.HandleFunc("POST /tickets/{kind}", s.ticket)
	routes.HandleFunc("GET /streams/bare", s.bareStream)
	routes.HandleFunc("GET /streams/recipe", s.recipeStream)
	s.Server = httptest.NewUnstartedServer(routes)
	s.script = fmt.Sprintf("const SITE = %q;\n%s", "http://"+s.Listener.Addr().String(), script)
	s.Start()
	t.Cleanup(s.Close)
	return s
}

func (s *site) topic(kind string) string { return "/v1/topics/" + s.client + "-" + kind }

// post is for the site's handlers, which may not end the test.
func (s *site) post(path string, body any) []byte {
	reply, err := s.api.Try(context.Background(), http.MethodPost, path, body)
	if err != nil || reply.Status >= 300 {
		s.t.Errorf("POST %s: %+v, %v", path, reply, err)
		return nil
	}
	return reply.Body
}

func (s *site) publish(kind, when string) {
	s.post(s.topic(kind)+"/messages", apitest.JSON{"body": kind + ": " + when})
}

// shortTicketTry is the connection of the recipe whose ticket soon ends.
const shortTicketTry = 4

func (s *site) ticket(w http.ResponseWriter, r *http.Request) {
	kind := r.PathValue("kind")
	ttl := "1h"
	if kind == "recipe" && s.recipeTries.Load()+1 == shortTicketTry {
		ttl = "1s"
	}
	var reply struct{ Ticket string }
	if err := json.Unmarshal(s.post(s.topic(kind)+"/tickets", apitest.JSON{"ttl": ttl}), &reply); err != nil {
		s.t.Error(err)
	}
	_, _ = io.WriteString(w, reply.Ticket)
}

func (s *site) bareStream(w http.ResponseWriter, r *http.Request) {
	switch s.bareTries.Add(1) {
	case 1:
		s.forward(w, r, "bare", firstBlockOnly)
	case 2: // This is what a node answers while its database is away. The client must keep its last id through it.
		s.publish("bare", "link down")
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, "retry: 1000\n\n")
	default:
		s.forward(w, r, "bare", nil)
	}
}

func (s *site) recipeStream(w http.ResponseWriter, r *http.Request) {
	switch s.recipeTries.Add(1) {
	case 1:
		s.forward(w, r, "recipe", firstBlockOnly)
	case 2:
		s.publish("recipe", "proxy down")
		w.WriteHeader(http.StatusBadGateway)
	case 3:
		w.WriteHeader(http.StatusServiceUnavailable)
	case shortTicketTry:
		s.forward(w, r, "recipe", nil)
		s.publish("recipe", "ticket ended")
	default:
		s.forward(w, r, "recipe", nil)
	}
}

func (s *site) forward(w http.ResponseWriter, r *http.Request, kind string, modify func(*http.Response) error) {
	proxy := httputil.ReverseProxy{ModifyResponse: modify, Rewrite: func(p *httputil.ProxyRequest) {
		p.Out.URL = &url.URL{
			Scheme: "http", Host: strings.TrimPrefix(s.api.URL, "http://"), Path: s.topic(kind) + "/stream", RawQuery: r.URL.RawQuery,
		}
	}}
	proxy.ServeHTTP(w, r)
}

// firstBlockOnly ends a stream at its first blank line.
func firstBlockOnly(resp *http.Response) error {
	defer resp.Body.Close()
	var block bytes.Buffer
	lines := bufio.NewScanner(resp.Body)
	for !bytes.HasSuffix(block.Bytes(), []byte("\n\n")) && lines.Scan() {
		block.WriteString(lines.Text() + "\n")
	}
	resp.Body = io.NopCloser(&block)
	return lines.Err()
}

// findProgram returns the path of the first of the names that is installed.
func findProgram(t *testing.T, names ...string) string {
	t.Helper()
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	pgtest.Missing(t, names[0])
	return ""
}

// scratchDir is t.TempDir for a browser, whose children may still be writing for a moment after they are killed.
func scratchDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "halfpast-browser-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		apitest.Eventually(t, "a browser's files to go", func() bool { return os.RemoveAll(dir) == nil })
	})
	return dir
}

func nodeCommand(t *testing.T, s *site) []string {
	return []string{findProgram(t, "node"), "--input-type=module", "--eval", `import { EventSource } from "eventsource";` + s.script}
}

func chromiumCommand(t *testing.T, s *site) []string {
	command := []string{
		findProgram(t, cmp.Or(os.Getenv("HALFPAST_TEST_CHROMIUM"), "chromium")), "--headless", "--disable-gpu", "--no-first-run",
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir=" + scratchDir(t),
		"--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,SpareRendererForSitePerProcess", // This only saves processor time.
	}
	if os.Geteuid() == 0 {
		command = append(command, "--no-sandbox") // It does not start as root otherwise.
	}
	return append(command, s.URL+"/page")
}

func firefoxCommand(t *testing.T, s *site) []string {
	program := findProgram(t, cmp.Or(os.Getenv("HALFPAST_TEST_FIREFOX"), "firefox-esr"), "firefox")
	port := s.URL[strings.LastIndex(s.URL, ":")+1:]
	var prefs strings.Builder
	for name, value := range map[string]string{
		// Firefox has no one switch for its background requests. Those that are left go to the site, which refuses them.
		"network.proxy.type": "1", "network.proxy.failover_direct": "false", "network.proxy.allow_bypass": "false",
		"network.proxy.http": `"127.0.0.1"`, "network.proxy.http_port": port,
		"network.proxy.ssl": `"127.0.0.1"`, "network.proxy.ssl_port": port,
		"network.dns.disabled": "true", "network.trr.mode": "5",
		"network.captive-portal-service.enabled": "false", "network.connectivity-service.enabled": "false",
		"app.normandy.enabled": "false", "extensions.update.enabled": "false", "dom.push.connection.enabled": "false",
		"datareporting.policy.dataSubmissionEnabled": "false", "datareporting.healthreport.uploadEnabled": "false",
		"browser.safebrowsing.malware.enabled": "false", "browser.safebrowsing.phishing.enabled": "false",
		"browser.region.network.url": `""`, "browser.newtabpage.enabled": "false", "browser.newtab.preload": "false",
		// These only save processor time.
		"dom.ipc.processPrelaunch.enabled": "false", "fission.autostart": "false", "browser.aboutwelcome.enabled": "false",
	} {
		fmt.Fprintf(&prefs, "user_pref(%q, %s);\n", name, value)
	}
	profile := scratchDir(t)
	if err := os.WriteFile(filepath.Join(profile, "user.js"), []byte(prefs.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	return []string{program, "--headless", "--no-remote", "--profile", profile, s.URL + "/page"}
}

// runClient runs a program, and all that it starts, until the test ends.
func runClient(t *testing.T, command []string) {
	t.Helper()
	var output bytes.Buffer
	home := scratchDir(t)
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Env = append(os.Environ(), "HOME="+home, "TMPDIR="+home)
	cmd.Stdout = &output
	cmd.Stderr = &output
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 10 * time.Second
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Wait() // It was killed.
		if t.Failed() {
			t.Log("\n" + output.String())
		}
	})
}
