package handlers

import (
	"net/http"
	"strings"

	"github.com/halfpast/halfpast/internal/access"
	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/broker"
	"github.com/halfpast/halfpast/internal/mq"
)

// namespacePrefix begins the base URL of a namespace.
const namespacePrefix = "/ns/"

// findNamespace takes the namespace out of a request's path, so that one router serves them all.
func (s *server) findNamespace(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		path, named := strings.CutPrefix(r.URL.Path, namespacePrefix)
		if !named {
			next.ServeHTTP(w, r)
			return
		}
		name, _, hasRest := strings.Cut(path, "/")
		if err := mq.CheckNamespace(name); err != nil {
			s.fail(w, err)
			return
		}
		// The console finds its files from its own address. This one is relative, as a proxy may have a prefix of its own.
		if !hasRest {
			w.Header().Set("Location", name+"/")
			w.WriteHeader(http.StatusPermanentRedirect)
			return
		}
		exchangeOf(w).namespace = name
		http.StripPrefix(namespacePrefix+name, next).ServeHTTP(w, r)
	})
}

// openNamespace gives an exchange the namespace that it names, until it finishes. A caller that could not use a
// namespace does not learn whether it exists.
func (s *server) openNamespace(x *exchange, r *http.Request, hasTicket bool) error {
	if x.namespace == mq.DefaultNamespace {
		return nil
	}
	header := r.Header.Get("Authorization")
	admin := x.ns.Keys.IsAdmin(header)
	if !admin && header == "" && !hasTicket {
		return access.ErrNoToken
	}
	instance, release, err := s.Namespaces.Use(r.Context(), x.namespace)
	switch {
	case mq.IsNotFound(err) && !admin:
		return access.ErrWrongToken
	case err != nil:
		return err
	}
	x.ns = instance
	x.release = release
	return nil
}

func brokerOf(w http.ResponseWriter) *broker.Broker { return exchangeOf(w).ns.Broker }

func keysOf(w http.ResponseWriter) *access.Keyring { return exchangeOf(w).ns.Keys }

func (s *server) ListNamespaces(w http.ResponseWriter, r *http.Request, params api.ListNamespacesParams) {
	paged(s, w, params.Limit, params.Page, func(page mq.Page) (api.NamespacePage, error) { return s.Namespaces.List(r.Context(), page) })
}

func (s *server) PutNamespace(w http.ResponseWriter, r *http.Request, name string, params api.PutNamespaceParams) {
	withSettings(s, w, r, params.IfNoneMatch, func(in api.NamespaceSettings, mode mq.PutMode) {
		s.put(w)(s.Namespaces.Put(r.Context(), name, in, mode))
	})
}

func (s *server) GetNamespace(w http.ResponseWriter, r *http.Request, name string) {
	s.ok(w)(s.Namespaces.Get(r.Context(), name))
}

func (s *server) DeleteNamespace(w http.ResponseWriter, r *http.Request, name string, params api.DeleteNamespaceParams) {
	s.noContent(w, s.Namespaces.Delete(r.Context(), name, mq.Deref(params.Force)))
}
