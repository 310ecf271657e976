package handlers

import (
	"net/http"
	"net/url"
	"strconv"

	"github.com/go-chi/chi/v5"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/broker"
	"github.com/halfpast/halfpast/internal/mq"
)

// audit sends the caller, the operation and the names in its path along with a request, for its writes to store. It
// does so for every operation that is not a GET, unless openapi.yaml exempts it. It runs after admit.
func audit(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		x := exchangeOf(w)
		exempt := x.operation.Audited != nil && !*x.operation.Audited
		if r.Method == http.MethodGet || exempt {
			next.ServeHTTP(w, r)
			return
		}
		event := mq.AuditEvent{Actor: x.caller.Name, ActorID: x.caller.KeyID, Action: x.operation.ID, Detail: mq.Detail{}}
		for i, key := range chi.RouteContext(r.Context()).URLParams.Keys {
			switch value := pathValue(r, i); key {
			case "topic":
				event.Topic = value
			case "group":
				event.Group = value
			case "producer":
				event.Producer = value
			default:
				event.Detail[key] = value
			}
		}
		if r.URL.Query().Has("force") {
			event.Detail["force"], _ = strconv.ParseBool(r.URL.Query().Get("force")) // the router refuses anything else
		}
		next.ServeHTTP(w, r.WithContext(broker.Audited(r.Context(), event)))
	})
}

// pathValue returns one of the names in a request's path.
func pathValue(r *http.Request, i int) string {
	value := chi.RouteContext(r.Context()).URLParams.Values[i]
	if r.URL.RawPath != "" { // the router matched the escaped path
		value, _ = url.PathUnescape(value)
	}
	return value
}

func (s *server) ListAuditEvents(w http.ResponseWriter, r *http.Request, params api.ListAuditEventsParams) {
	paged(s, w, params.Limit, params.Page, func(page mq.Page) (api.AuditPage, error) {
		return brokerOf(w).AuditEvents(r.Context(), params, page)
	})
}
