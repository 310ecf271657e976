//go:build unix

package clients

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"time"

	"github.com/halfpast/halfpast/internal/apitest"
)

// proxy stands between a library and the scenario's server, and returns its own URL. handle passes a request on by
// calling server.
func (s *scene) proxy(handle func(w http.ResponseWriter, r *http.Request, server http.Handler)) string {
	target, err := url.Parse(s.admin.URL)
	s.check(err)
	server := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport: &http.Transport{DisableKeepAlives: true},
		ErrorLog:  log.New(io.Discard, "", 0),
	}
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, server) }))
	s.Cleanup(func() {
		_ = front.Config.Close() // This ends the polls that Close would wait for.
		front.Close()
	})
	return front.URL
}

// hangUp ends a proxy's handler, and closes its connection with no reply.
func hangUp() { panic(http.ErrAbortHandler) }

// relay sends on a reply that was held back.
func relay(w http.ResponseWriter, reply *httptest.ResponseRecorder) {
	w.Header().Set("Content-Type", reply.Header().Get("Content-Type"))
	w.WriteHeader(reply.Code)
	_, _ = w.Write(reply.Body.Bytes())
}

func await[T any](s *scene, what string, c <-chan T) T {
	s.Helper()
	select {
	case value := <-c:
		return value
	case <-time.After(apitest.Patience):
		s.Fatalf("waited too long for %s", what)
		panic("unreachable")
	}
}
