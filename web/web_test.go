package web_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/halfpast/halfpast/web"
)

func get(path, etag string) *httptest.ResponseRecorder {
	request := httptest.NewRequest(http.MethodGet, path, nil)
	request.Header.Set("If-None-Match", etag)
	reply := httptest.NewRecorder()
	web.Handler().ServeHTTP(reply, request)
	return reply
}

func TestServesFilesWithTheirTypeAndPolicy(t *testing.T) {
	t.Parallel()
	for path, contentType := range map[string]string{
		"/":                  "text/html",
		"/docs":              "text/html",
		"/assets/console.js": "text/javascript",
		"/assets/docs.js":    "text/javascript",
		"/assets/style.css":  "text/css",
		"/assets/icon.svg":   "image/svg+xml",
	} {
		reply := get(path, `"of an older release"`)
		if reply.Code != http.StatusOK || reply.Body.Len() == 0 {
			t.Errorf("%s: got %d with %d bytes", path, reply.Code, reply.Body.Len())
		}
		for name, prefix := range map[string]string{
			"Content-Type":            contentType,
			"Content-Security-Policy": "default-src 'none'",
			"X-Content-Type-Options":  "nosniff",
			"Cache-Control":           "no-cache",
		} {
			if got := reply.Header().Get(name); !strings.HasPrefix(got, prefix) {
				t.Errorf("%s: %s is %q, want %q", path, name, got, prefix)
			}
		}
		if again := get(path, reply.Header().Get("ETag")); again.Code != http.StatusNotModified {
			t.Errorf("%s with its ETag: got %d, want 304", path, again.Code)
		}
	}
}

func TestOtherPathsAreNotFound(t *testing.T) {
	t.Parallel()
	for _, path := range []string{"/index.html", "/assets", "/assets/", "/assets/missing.js", "/assets/../index.html"} {
		if reply := get(path, ""); reply.Code != http.StatusNotFound {
			t.Errorf("%s: got %d, want 404", path, reply.Code)
		}
	}
}
