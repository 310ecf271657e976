//go:build unix

package apitest

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

const message = `{"id":"0193e0c4-0000-7000-8000-000000000000","topic":"t","published_at":"2026-01-02T03:04:05Z","body":{"any":[1e999,12345678901234567890]}}`

// These tests need a server that misbehaves, so the test binary stands in for halfpast.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "serve" {
		fakeServe(os.Args[3])
		return
	}
	if err := os.Setenv("HALFPAST_TEST_BINARY", os.Args[0]); err != nil {
		panic(err)
	}
	Main(m)
}

func fakeServe(address string) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	listener, err := net.Listen("tcp", address)
	if err != nil {
		panic(err)
	}
	go http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { //nolint:errcheck // ends with the process
		if r.URL.Path == "/panic" {
			panic("on request")
		}
		reply(200, "application/json", `{"status":"ok"}`)(w, r)
	}))
	fmt.Printf("Halfpast is ready at http://%s\n", listener.Addr())
	<-ctx.Done()
	if slices.Contains(os.Args, "--unclean") {
		_, _ = os.Stderr.WriteString("last words\n")
		syscall.Exit(3)
	}
}

func reply(status int, contentType, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// recorder is a test that notes its failures instead of failing.
type recorder struct {
	testing.TB
	said     buffer
	cleanups []func()
}

func (r *recorder) Error(args ...any)                 { _, _ = fmt.Fprintln(&r.said, args...) }
func (r *recorder) Errorf(format string, args ...any) { r.Error(fmt.Sprintf(format, args...)) }
func (r *recorder) Logf(format string, args ...any)   { r.Errorf(format, args...) }
func (r *recorder) Fatal(args ...any)                 { r.Error(args...); runtime.Goexit() }
func (r *recorder) Fatalf(format string, args ...any) { r.Fatal(fmt.Sprintf(format, args...)) }
func (r *recorder) Failed() bool                      { return r.said.String() != "" }
func (r *recorder) Cleanup(f func())                  { r.cleanups = append(r.cleanups, f) }

// wantFailure runs a test and checks that it fails with the phrase, or passes if that is "".
func wantFailure(t *testing.T, phrase string, test func(testing.TB)) {
	t.Helper()
	r := &recorder{TB: t}
	var running sync.WaitGroup
	running.Go(func() { test(r) })
	running.Wait()
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
	if said := r.said.String(); !strings.Contains(said, phrase) || r.Failed() != (phrase != "") {
		t.Errorf("the test said %q, want %q", said, phrase)
	}
}

func serve(t testing.TB, handler http.HandlerFunc) *Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return NewClient(t, server.URL)
}

func TestRepliesAreHeldToTheContract(t *testing.T) {
	t.Parallel()
	const (
		plain   = "application/json"
		problem = `{"title":"Not Found","status":404,"code":"not_found","detail":"no such thing"}`
	)
	for _, c := range []struct {
		path              string
		status            int
		contentType, body string
		failure           string
	}{
		{"/healthz", 200, plain + "; charset=utf-8", `{"status":"ok"}`, ""},
		{"/healthz", 200, plain, `{"status":"ok","extra":1}`, "extra"},
		{"/healthz", 200, plain, `{}`, "status"},
		{"/healthz", 200, plain, `{"status":"ok"} {}`, "not one JSON value"},
		{"/healthz", 200, "text/plain", `{"status":"ok"}`, "no content type"},
		{"/healthz", 202, plain, `{"status":"ok"}`, "no status 202"},
		{"/healthz", 500, problemType, problem, "no request may cause a 500"},
		{"/v1/topics/t/lookup", 200, plain, `{"messages":[` + message + `]}`, ""},
		{"/v1/topics/t/lookup", 200, plain, `{"messages":[{"deep":1,` + message[1:] + `]}`, "deep"},
		{"/v1/topics/t/lookup", 200, plain, `{"messages":null}`, "null"},
		{"/v1/topics/t", 404, problemType, problem, ""},
		{"/v1/topics/t", 400, problemType, problem, "says status 404"},
		{"/v1/topics/t", 404, problemType, strings.Replace(problem, "not_found", "lost", 1), "code"},
		{"/v1/nothing", 404, problemType, problem, ""},
		{"/v1/nothing", 404, "text/plain", "gone", "must be " + problemType},
		{"/v1/nothing", 200, plain, `{}`, "no matching operation"},
		{"/", 200, "text/html", "<p>", ""},
	} {
		wantFailure(t, c.failure, func(t testing.TB) { serve(t, reply(c.status, c.contentType, c.body)).Get(c.path).Want(c.status) })
	}
}

func TestRequestsAndChecks(t *testing.T) {
	t.Parallel()
	echo := func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = fmt.Fprintf(w, `{"token":%q,"host":%q,"sent":%s}`, r.Header.Get("Authorization"), r.Host, body)
	}
	sent := JSON{"list": []JSON{{"n": 1, "s": "一"}, {"n": 2, "s": "二"}}}
	got := serve(t, echo).With(Token("key")).For(t).Post("/echo", sent, Header("Host", "elsewhere")).Want(200)
	got.Has("token", "Bearer key").Has("host", "elsewhere").Has("sent", sent).Has("missing", nil).
		Has("sent.list.*.n", json.RawMessage("[1, 2]"))
	if got.Int("sent.list.1.n") != 2 || got.Len("sent.list") != 2 || !slices.Equal(got.Texts("sent.list.*.s"), []string{"一", "二"}) ||
		Decode[struct{ Host string }](got).Host != "elsewhere" {
		t.Errorf("wrong values read from %s", got.Body)
	}

	for failure, check := range map[string]func(*Reply){
		"got status 200, want [201]": func(r *Reply) { r.Want(201) },
		`"sent" is 7, want "7"`:      func(r *Reply) { r.Has("sent", "7") },
		`there is no "sent.0"`:       func(r *Reply) { r.Int("sent.0") },
		"cannot unmarshal number":    func(r *Reply) { r.Text("sent") },
		`"code" is null`:             func(r *Reply) { r.Problem(200, "invalid") },
	} {
		wantFailure(t, failure, func(t testing.TB) { check(serve(t, echo).Post("/echo", "7")) })
	}
}

func TestStream(t *testing.T) {
	t.Parallel()
	const path = "/v1/topics/t/stream"
	s := serve(t, reply(200, streamType,
		"retry: 250\nid: a\n\n: ping\r\n\r\nid: b\ndata: "+message+"\n\nevent: gap\ndata: 1\ndata:2\n\ndata: cut short\n")).Stream(path)
	if first := s.NextBlock(); first.Retry != 250*time.Millisecond || first.Body != nil || s.LastID != "a" {
		t.Errorf("got %+v first", first)
	}
	if second := s.NextBlock(); !slices.Equal(second.Comments, []string{"ping"}) {
		t.Errorf("got %+v second", second)
	}
	s.Next().Has("topic", "t")
	if rest := s.Rest(); len(rest) != 1 || rest[0].Name != "gap" || string(rest[0].Body) != "1\n2" || s.LastID != "b" {
		t.Errorf("got %+v last, after the id %q", rest, s.LastID)
	}

	wantFailure(t, "against the contract", func(t testing.TB) { serve(t, reply(200, streamType, "data: {}\n\n")).Stream(path).Next() })
	wantFailure(t, "want none", func(t testing.TB) {
		serve(t, reply(200, streamType, "data: "+message+"\n\n")).Stream(path).Quiet(Patience)
	})
}

func TestNodeLifecycle(t *testing.T) {
	t.Parallel()
	n := StartOn(t, "")
	n.Get("/healthz").Want(200)
	n.Kill()
	if _, err := n.Try(t.Context(), http.MethodGet, "/healthz", nil); err == nil {
		t.Error("a killed node answered")
	}
	n.Restart()
	n.Restart()
	n.Freeze()
	Eventually(t, "the node to stop answering", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		_, err := n.Try(ctx, http.MethodGet, "/healthz", nil)
		return err != nil
	})
	n.Thaw()
	n.Get("/healthz").Want(200)
	n.Freeze() // cleanup must cope
}

func TestFaultsOfANodeFailTheTest(t *testing.T) {
	t.Parallel()
	wantFailure(t, "last words", func(t testing.TB) { StartOn(t, "", "--unclean") })
	wantFailure(t, "exited before it was ready", func(t testing.TB) { StartOn(t, "", "--listen=127.0.0.1:-1") })
	wantFailure(t, "panic serving", func(t testing.TB) {
		_, _ = StartOn(t, "").Try(t.Context(), http.MethodGet, "/panic", nil)
	})
}
