package handlers

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/halfpast/halfpast/internal/metrics"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/namespace"
	"github.com/halfpast/halfpast/internal/trouble"
)

// watched is a server with no broker, and what it has logged.
type watched struct {
	*server
	log strings.Builder
}

func newWatched() *watched {
	w := new(watched)
	log := slog.New(slog.NewTextHandler(&w.log, nil))
	counts := metrics.New("test")
	w.server = &server{
		Options: Options{Metrics: counts, Log: log, Trouble: trouble.New(log, counts.Failed), Draining: func() bool { return false }},
		main:    &namespace.Instance{Parts: namespace.Parts{Metrics: counts.In(mq.DefaultNamespace)}},
	}
	return w
}

func (w *watched) serve(ctx context.Context, handler http.HandlerFunc) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	w.observe(handler).ServeHTTP(reply, httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
	return reply
}

func (w *watched) want(t *testing.T, lines int, phrase, sample string) {
	t.Helper()
	if log := w.log.String(); strings.Count(log, "\n") != lines || !strings.Contains(log, phrase) {
		t.Errorf("want %d lines with %q, got:\n%s", lines, phrase, log)
	}
	if !strings.Contains(w.serve(t.Context(), promhttp.HandlerFor(w.Metrics, promhttp.HandlerOpts{}).ServeHTTP).Body.String(), "\nhalfpast_"+sample+"\n") {
		t.Errorf("the metrics lack %s", sample)
	}
}

func TestEvery5xxIsCountedAndItsCauseLoggedOnce(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		status int
		cause  func() error
	}{
		"a bug":             {500, func() error { return errors.New("the cause") }},
		"a panic":           {500, func() error { panic("the cause") }},
		"an outage":         {503, func() error { return mq.Unavailable(errors.New("the cause"), "try again") }},
		"an unknown commit": {503, func() error { return mq.OutcomeUnknown(errors.New("the cause"), "repeat it") }},
	} {
		w := newWatched()
		for range 3 {
			reply := w.serve(t.Context(), func(rw http.ResponseWriter, _ *http.Request) { w.fail(rw, c.cause()) })
			if reply.Code != c.status {
				t.Errorf("%s: got %d and %s", name, reply.Code, reply.Body)
			}
		}
		w.want(t, 1, "the cause", `failures_total{source="request"} 3`)
	}
}

func TestAClientThatLeavesIsNoFailure(t *testing.T) {
	t.Parallel()
	w := newWatched()
	left, leave := context.WithCancel(t.Context())
	leave()
	w.serve(left, func(rw http.ResponseWriter, r *http.Request) {
		w.fail(rw, mq.Unavailable(r.Context().Err(), "try again"))
	})
	w.want(t, 0, "", `http_requests_total{operation="other",status="499"} 1`)
}

func TestAPanicHalfwayThroughAnAnswerCutsItOff(t *testing.T) {
	t.Parallel()
	w := newWatched()
	defer func() {
		if err, _ := recover().(error); !errors.Is(err, http.ErrAbortHandler) {
			t.Errorf("the handler ended with %v, so its answer would look whole", err)
		}
		w.want(t, 1, "server_test.go", `failures_total{source="request"} 1`)
	}()
	w.serve(t.Context(), func(rw http.ResponseWriter, _ *http.Request) {
		rw.WriteHeader(http.StatusOK)
		panic("halfway")
	})
}

// exhausted is a listener whose process is out of file descriptors for a while, and which is then closed.
type exhausted struct {
	net.Listener
	failures int
}

func (e *exhausted) Close() error { return nil }

func (e *exhausted) Accept() (net.Conn, error) {
	if e.failures == 0 {
		return nil, net.ErrClosed
	}
	e.failures--
	return nil, &net.OpError{Op: "accept", Err: syscall.EMFILE}
}

func TestAFailureToAcceptConnectionsIsReported(t *testing.T) {
	t.Parallel()
	w := newWatched()
	server := &http.Server{ErrorLog: ErrorLog(w.Log, w.Trouble)}
	if err := server.Serve(&exhausted{failures: 2}); !errors.Is(err, net.ErrClosed) {
		t.Fatal(err)
	}
	w.want(t, 1, "too many open files", `failures_total{source="listen"} 2`)
}
