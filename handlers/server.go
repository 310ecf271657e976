// Package handlers is the server's own HTTP and SSE, on the router generated from openapi.yaml: decode, one broker
// call, encode.
package handlers

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/halfpast/halfpast"
	"github.com/halfpast/halfpast/handlers/internal/routes"
	"github.com/halfpast/halfpast/internal/access"
	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/budget"
	"github.com/halfpast/halfpast/internal/metrics"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/namespace"
	"github.com/halfpast/halfpast/internal/tracing"
	"github.com/halfpast/halfpast/internal/trouble"
	"github.com/halfpast/halfpast/web"
)

// Options are what the handlers need.
type Options struct {
	Namespaces *namespace.Registry
	Limits     mq.Limits
	Metrics    *metrics.Metrics
	Scraper    *metrics.Scraper
	Log        *slog.Logger
	Trouble    *trouble.Reporter
	Tracer     *tracing.Tracer // nil while tracing is off
	Version    string
	Draining   func() bool // the node has been told to stop, and serves on until load balancers have noticed

	LoopbackHostsOnly bool
	AllowOrigins      []string
	MaxBytesInFlight  int64 // of request bodies, and again of replies that are being written
}

type server struct {
	Options
	main       *namespace.Instance // the default namespace
	operations map[route]*operation
	bodies     bodyBudget
	replies    *budget.Budget
}

// New returns the handler of every route.
func New(opts Options) (http.Handler, error) {
	operations, err := readOperations(halfpast.OpenAPI)
	if err != nil {
		return nil, err
	}
	s := &server{Options: opts, main: opts.Namespaces.Default(), operations: operations}
	s.bodies.limit = opts.MaxBytesInFlight
	s.replies = budget.New(replyBytes(opts.MaxBytesInFlight), opts.Metrics.ReaderDropped)
	opts.Metrics.WatchReplies(s.replies.Used)

	router := chi.NewRouter()
	routes.HandlerWithOptions(s, routes.ChiServerOptions{BaseRouter: router.With(s.admit, s.guardWork, audit), ErrorHandlerFunc: s.badParameter})
	for _, page := range []string{"/", "/docs", "/assets/*"} {
		router.Method(http.MethodGet, page, web.Handler())
		router.Method(http.MethodHead, page, web.Handler())
	}
	router.Head("/healthz", s.GetHealth)
	router.Head("/readyz", s.GetReadiness)
	router.Head("/openapi.yaml", s.GetOpenAPI)
	router.NotFound(func(w http.ResponseWriter, r *http.Request) {
		s.fail(w, mq.NotFound("no route is %s; /docs lists them", mq.Quote(r.URL.Path)))
	})
	router.MethodNotAllowed(func(w http.ResponseWriter, r *http.Request) {
		var allowed []string
		for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
			if router.Match(chi.NewRouteContext(), method, r.URL.Path) {
				allowed = append(allowed, method)
			}
		}
		w.Header().Set("Allow", strings.Join(allowed, ", "))
		s.fail(w, mq.Errorf(api.ProblemCodeMethodNotAllowed, "this route does not take %s; use %s", mq.Quote(r.Method), strings.Join(allowed, " or ")))
	})
	return s.observe(s.findNamespace(s.guardBrowsers(router))), nil
}

// exchange is a response, with what is known of its request.
type exchange struct {
	http.ResponseWriter
	server    *server
	ctx       context.Context     // the request's
	status    int                 // zero until the answer begins
	namespace string              // that the path names
	ns        *namespace.Instance // that one once it has been opened, and until then the default one
	release   func()              // lets it close again, if it was opened
	operation *operation
	caller    *access.Principal
	unread    bool         // the request has a body that has not all been read
	body      *[]byte      // the request's, if its messages still use it
	held      int64        // bytes of the budget for bodies
	reply     budget.Claim // its part of the budget for replies
	vouches   bool         // the request is a write, so its answer says what the database holds
	streams   bool         // the answer is server-sent events
	withheld  bool         // the handler's answer was replaced, and the rest of it is dropped
	abandoned bool         // the request failed only because its client left
}

// WriteHeader begins the answer or, if it cannot be vouched for, sends the reason in its place. Every answer passes here.
func (x *exchange) WriteHeader(status int) {
	if x.status != 0 {
		return
	}
	if err := x.server.confirm(x, status); err != nil {
		x.Header().Del("Idempotent-Replayed")
		x.server.fail(x, err)
		x.withheld = true
		return
	}
	// The client's next request then opens a new connection, which a load balancer gives to another node. Closing an
	// idle connection instead would race with a request that is already on its way.
	if x.server.Draining() {
		x.Header().Set("Connection", "close")
	}
	x.status = status
	x.ResponseWriter.WriteHeader(status)
}

func (x *exchange) Write(p []byte) (int, error) {
	// A stream on a node that has begun to refuse all work would never get another message, so its next write ends it.
	if x.streams && x.status != 0 {
		if err := x.ns.Repo.Health.Refusal(false); err != nil {
			return 0, err
		}
	}
	x.WriteHeader(http.StatusOK)
	if x.withheld {
		return 0, errWithheld
	}
	return x.ResponseWriter.Write(p)
}

func (x *exchange) Unwrap() http.ResponseWriter { return x.ResponseWriter }

func exchangeOf(w http.ResponseWriter) *exchange { return w.(*exchange) }

func callerOf(w http.ResponseWriter) *access.Principal { return exchangeOf(w).caller }

// observe counts and logs each request, and keeps a panic from harming the others. It never logs a query string,
// which may hold a ticket.
func (s *server) observe(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		x := &exchange{
			ResponseWriter: w, server: s, ctx: r.Context(), unread: r.ContentLength != 0, reply: s.replies.Claim(),
			namespace: mq.DefaultNamespace, ns: s.main,
		}
		started := time.Now()
		defer func() {
			cause := recover()
			cutOff := cause != nil && x.status != 0
			if cutOff {
				s.report(x, trouble.Panic(cause))
			} else if cause != nil {
				s.fail(x, trouble.Panic(cause))
			}
			s.finish(x, r, time.Since(started))
			if cutOff {
				panic(http.ErrAbortHandler) // so that the client does not take half an answer for a whole one
			}
		}()
		if x.unread { // net/http waits for the rest of a body before it replies
			_ = http.NewResponseController(w).SetReadDeadline(started.Add(uploadPause))
		}
		next.ServeHTTP(x, r)
	})
}

// statusClientLeft is nginx's status for a request that its client gave up. It is only counted, never sent.
const statusClientLeft = 499

func (s *server) finish(x *exchange, r *http.Request, took time.Duration) {
	if x.body != nil {
		putBuffer(x.body)
	}
	s.bodies.give(x.held)
	x.reply.Release()
	name := "other"
	if x.operation != nil {
		name = x.operation.ID
	}
	status := cmp.Or(x.status, http.StatusOK)
	if x.abandoned {
		status = statusClientLeft
	}
	x.ns.Metrics.Answered(name, status, took)
	if x.release != nil {
		x.release()
	}
	if s.Log.Enabled(context.Background(), slog.LevelDebug) {
		s.Log.Debug("request", "method", r.Method, "path", r.URL.Path, "status", status, "took", took)
	}
}

func (s *server) GetHealth(w http.ResponseWriter, _ *http.Request) {
	s.answer(w, http.StatusOK)(api.Health{Status: api.HealthStatusOk}, nil)
}

var errDraining = mq.Errorf(api.ProblemCodeUnavailable, "this node is about to stop; send requests to another")

func (s *server) GetReadiness(w http.ResponseWriter, r *http.Request) {
	if s.Draining() {
		s.fail(w, errDraining)
		return
	}
	s.answer(w, http.StatusOK)(api.Health{Status: api.HealthStatusOk}, brokerOf(w).Ready(r.Context()))
}

func (s *server) GetMetrics(w http.ResponseWriter, r *http.Request) {
	s.Scraper.Serve(w, r, exchangeOf(w).namespace, callerOf(w) == access.Admin)
}

func (s *server) GetOpenAPI(w http.ResponseWriter, _ *http.Request) {
	s.send(w, http.StatusOK, "application/yaml", halfpast.OpenAPI)
}
