package handlers

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/go-chi/cors"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
)

// guardBrowsers keeps other sites' pages from using a visitor's browser to reach the server: directly, by the Origin
// rule, and through a name of theirs that resolves to loopback, by the Host rule.
func (s *server) guardBrowsers(next http.Handler) http.Handler {
	if len(s.AllowOrigins) > 0 {
		next = cors.Handler(cors.Options{
			AllowOriginFunc: func(_ *http.Request, origin string) bool { return s.allowed(origin) },
			AllowedMethods:  []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete},
			AllowedHeaders: []string{
				"Authorization", "Content-Type", "Cache-Control", "Idempotency-Key", "If-None-Match", "Last-Event-ID",
				"traceparent", "tracestate", "baggage",
			},
			ExposedHeaders: []string{"Idempotent-Replayed", "Retry-After", "Content-Disposition"},
			MaxAge:         600,
		})(next)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		origin := r.Header.Get("Origin")
		switch {
		case s.LoopbackHostsOnly && !IsLoopback((&url.URL{Host: r.Host}).Hostname()):
			s.fail(w, mq.FieldErrorf(api.ProblemCodeForbidden, "Host",
				"%s is not a loopback name; to serve other names, start the server with --admin-token or --no-auth", mq.Quote(r.Host)))
		case origin != "" && !isAsset(r) && !fromOwnPage(r, origin) && !s.allowed(origin):
			s.fail(w, mq.FieldErrorf(api.ProblemCodeForbidden, "Origin",
				"%s is another site; add it to --allow-origin or, if it is this server's proxy, have that pass Host on", mq.Quote(origin)))
		// An image or a link sends no Origin, yet a GET of a group's stream leases messages.
		case origin == "" && strings.HasSuffix(r.Header.Get("Sec-Fetch-Site"), "-site") && strings.HasPrefix(r.URL.Path, "/v1/"):
			s.fail(w, mq.Errorf(api.ProblemCodeForbidden, "another site's page may call the API only with fetch or EventSource, from an --allow-origin"))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func (s *server) allowed(origin string) bool {
	return slices.ContainsFunc(s.AllowOrigins, func(allowed string) bool { return allowed == "*" || strings.EqualFold(allowed, origin) })
}

// isAsset reports whether a request is for one of the console's files, which are the same for everyone. A browser
// sends Origin with a module script even to the page's own site.
func isAsset(r *http.Request) bool {
	return r.Method == http.MethodGet && strings.HasPrefix(r.URL.Path, "/assets/")
}

// fromOwnPage reports whether a page of this server made a request. A proxy may have replaced Host, so two other
// headers count too. No script can set Sec-Fetch-Site, but browsers send it only over HTTPS and to loopback. Another
// site's script can set X-Forwarded-Host only after a preflight, which never allows it.
func fromOwnPage(r *http.Request, origin string) bool {
	if r.Header.Get("Sec-Fetch-Site") == "same-origin" {
		return true
	}
	outermost, _, _ := strings.Cut(r.Header.Get("X-Forwarded-Host"), ",")
	return sameOrigin(origin, r.Host) || sameOrigin(origin, outermost)
}

// sameOrigin leaves the scheme aside, as a proxy may have ended TLS.
func sameOrigin(origin, host string) bool {
	_, own, _ := strings.Cut(origin, "://")
	return own != "" && strings.EqualFold(own, host)
}

// IsLoopback reports whether a host name or address can mean only this machine.
func IsLoopback(host string) bool {
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.Unmap().IsLoopback()
	}
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	return host == "localhost" || strings.HasSuffix(host, ".localhost")
}
