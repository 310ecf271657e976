package webhook

import (
	"compress/gzip"
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"go.uber.org/goleak"

	"github.com/halfpast/halfpast/internal/mq"
)

const (
	commit  = `{"state":"commit"}`
	payload = `{"transaction_id":"t1"}`
	hidden  = "hunter2"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// producer starts a mock and returns a check for it, with credentials in its URL.
func producer(t *testing.T, handler http.HandlerFunc) Request {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	url := "http://shop:" + hidden + "@" + server.Listener.Addr().String() + "/check?token=" + hidden
	return Request{URL: url, Secret: mq.NewSecret(), Timeout: time.Minute, Payload: []byte(payload)}
}

func newClient(t *testing.T, guard Guard) *Client {
	t.Helper()
	client := NewClient(guard)
	t.Cleanup(client.transport.CloseIdleConnections)
	return client
}

func check(t *testing.T, req Request) Result {
	t.Helper()
	return newClient(t, Guard{Loopback: true}).Check(t.Context(), req)
}

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func gzipped(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		packer := gzip.NewWriter(w)
		_, _ = io.WriteString(packer, body)
		_ = packer.Close()
	}
}

// raw answers with bytes that need not be HTTP, and hangs up.
func raw(reply string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = io.WriteString(conn, reply)
			_ = conn.Close()
		}
	}
}

func wantUnknown(t *testing.T, got Result, reason string) {
	t.Helper()
	if got.Outcome != Unknown || !strings.Contains(got.Error, reason) || strings.Contains(got.Error, hidden) {
		t.Errorf("got %+v, want unknown because of %q, and no credentials", got, reason)
	}
	for _, text := range []string{got.Reply, got.Error} {
		if len(text) > 512 || !utf8.ValidString(text) || strings.Contains(text, "\x00") {
			t.Errorf("%q is not fit to store", text)
		}
	}
}

func TestTheStockLibraryVerifiesACheck(t *testing.T) {
	t.Parallel()
	secret, ids := mq.NewSecret(), make(chan string, 2)
	verifier, err := standardwebhooks.NewWebhook(secret)
	if err != nil || !strings.HasPrefix(secret, "whsec_") || secret == mq.NewSecret() {
		t.Fatalf("secret %q: %v", secret, err)
	}
	req := producer(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if err := verifier.Verify(body, r.Header); err != nil || string(body) != payload || r.Method != http.MethodPost {
			t.Errorf("%s %s: %v", r.Method, body, err)
		}
		if _, password, _ := r.BasicAuth(); password != hidden || r.URL.Query().Get("token") != hidden {
			t.Error("the URL's credentials did not arrive")
		}
		ids <- r.Header.Get("Webhook-Id")
		answer(http.StatusOK, commit)(w, r)
	})
	req.Secret = secret
	for range 2 {
		if got := check(t, req); got != (Result{Outcome: Commit, Status: http.StatusOK, Reply: commit, Took: got.Took}) || got.Took <= 0 {
			t.Fatalf("got %+v", got)
		}
	}
	if first, second := <-ids, <-ids; first == second {
		t.Errorf("both checks had the id %q", first)
	}
}

func TestRepliesThatDecide(t *testing.T) {
	t.Parallel()
	for want, states := range map[string]string{
		Commit:   "commit COMMIT Committed COMMIT_MESSAGE CommitTransaction",
		Rollback: "rollback Rollback rolled_back ROLLBACK_MESSAGE RollbackTransaction",
	} {
		for state := range strings.FieldsSeq(states) {
			if got := check(t, producer(t, answer(http.StatusAccepted, `{"state":"`+state+`"}`))); got.Outcome != want || got.Error != "" {
				t.Errorf("%s: got %+v", state, got)
			}
		}
	}
	for name, handler := range map[string]http.HandlerFunc{
		"BOM and CRLF": answer(http.StatusOK, "\uFEFF"+commit+"\r\n"),
		"other fields": answer(http.StatusOK, "{\"State\":\"commit\",\"note\":\"caf\xe9\"}"),
		"at the limit": answer(http.StatusOK, commit+strings.Repeat(" ", maxReplyBytes-len(commit))),
		"gzipped":      gzipped(commit),
	} {
		if got := check(t, producer(t, handler)); got.Outcome != Commit {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestRepliesThatDoNot(t *testing.T) {
	t.Parallel()
	const ok = "HTTP/1.1 200 OK\r\n"
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		reason  string
	}{
		"server error":  {answer(http.StatusInternalServerError, commit), "500"},
		"undecided":     {answer(http.StatusOK, `{"state":"unknown"}`), "neither"},
		"no state":      {answer(http.StatusOK, `{"status":"commit"}`), `no "state"`},
		"empty":         {answer(http.StatusNoContent, ""), "JSON"},
		"bare word":     {answer(http.StatusOK, "commit"), "JSON"},
		"two states":    {answer(http.StatusOK, `{"state":"rollback","STATE":"commit"}`), "JSON"},
		"trailing text": {answer(http.StatusOK, commit+"<html>"), "JSON"},
		"binary":        {answer(http.StatusOK, "\x00\xffx"+strings.Repeat("杭", 400)), "JSON"},
		"unpacks large": {gzipped(commit + strings.Repeat(" ", 1<<20)), "64 KiB"},
		"false gzip":    {raw(ok + "Content-Encoding: gzip\r\n\r\n" + commit), "gzip"},
		"large headers": {raw(ok + "A: " + strings.Repeat("a", 2*maxReplyBytes) + "\r\n\r\n" + commit), "headers exceeded"},
		"cut short":     {raw(ok + "Content-Length: 99\r\n\r\n" + commit), "closed"},
		"hangs up":      {raw(""), "closed"},
		"echo":          {raw("POST /check?token=" + hidden + " HTTP/1.1\r\n\r\n"), "malformed"},
		"echoed header": {raw(ok + "token=" + hidden + "\r\n\r\n"), "malformed"},
		"endless": {func(w http.ResponseWriter, _ *http.Request) {
			for _, err := io.WriteString(w, commit); err == nil; {
				_, err = io.WriteString(w, strings.Repeat(" ", 4096))
			}
		}, "64 KiB"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wantUnknown(t, check(t, producer(t, c.handler)), c.reason)
		})
	}
}

func TestRedirectsAndRefusedAddressesAreNotReached(t *testing.T) {
	t.Parallel()
	target := producer(t, func(http.ResponseWriter, *http.Request) { t.Error("the target was reached") })
	wantUnknown(t, check(t, producer(t, http.RedirectHandler(target.URL, http.StatusTemporaryRedirect).ServeHTTP)), "redirects")
	wantUnknown(t, newClient(t, Guard{}).Check(t.Context(), target), "--webhook-allow=127.0.0.1/32")
	wantUnknown(t, check(t, Request{URL: target.URL, Secret: "whsec_!", Timeout: time.Minute}), "secret")
	wantUnknown(t, check(t, Request{URL: target.URL + " ", Secret: target.Secret, Timeout: time.Minute}), "space")
}

func TestAnUntrustedCertificateIsRefused(t *testing.T) {
	t.Parallel()
	server := httptest.NewUnstartedServer(answer(http.StatusOK, commit))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	wantUnknown(t, check(t, Request{URL: server.URL, Secret: mq.NewSecret(), Timeout: time.Minute}), "certificate")
}

func TestAStalledReplyEndsWithTheTimeoutOrTheCaller(t *testing.T) {
	t.Parallel()
	stall := func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, commit)
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}
	req := producer(t, stall)
	req.Timeout = 50 * time.Millisecond
	wantUnknown(t, check(t, req), "within 50ms")

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	req = producer(t, func(w http.ResponseWriter, r *http.Request) { cancel(); stall(w, r) })
	wantUnknown(t, newClient(t, Guard{Loopback: true}).Check(ctx, req), "cancelled")
}

func TestAKeptConnectionThatClosesCostsNoCheck(t *testing.T) {
	t.Parallel()
	var previous atomic.Value
	req := producer(t, func(w http.ResponseWriter, r *http.Request) {
		if previous.Swap(r.RemoteAddr) == r.RemoteAddr {
			raw("")(w, r)
			return
		}
		answer(http.StatusOK, commit)(w, r)
	})
	client := newClient(t, Guard{Loopback: true})
	for range 2 {
		if got := client.Check(t.Context(), req); got.Outcome != Commit {
			t.Errorf("got %+v", got)
		}
	}
}
