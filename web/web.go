// Package web serves the console and the API reference. Both are built from
// src into dist by `npm run build` and embedded, so Go alone builds the server.
package web

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"
)

//go:embed dist
var dist embed.FS

// policy lets a page load and call this server alone, and no other page frame it.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

// contentTypes is fixed here because the system's table varies, and with
// nosniff a browser refuses a script that has the wrong type.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Handler serves the console at /, the API reference at /docs, and their files
// under /assets/. Any other path is a 404.
func Handler() http.Handler {
	var etags sync.Map

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := fileName(r.URL.Path)
		content, err := dist.ReadFile(name)
		if err != nil {
			http.NotFound(w, r)
			return
		}
		etag, known := etags.Load(name)
		if !known {
			etag = fmt.Sprintf(`"%.12x"`, sha256.Sum256(content))
			etags.Store(name, etag)
		}

		header := w.Header()
		header.Set("Content-Type", contentTypes[path.Ext(name)])
		header.Set("Content-Security-Policy", policy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "no-referrer")
		// File names carry no version, so the browser asks each time and mostly gets a 304.
		header.Set("Cache-Control", "no-cache")
		header.Set("ETag", fmt.Sprint(etag))
		http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
	})
}

// fileName maps a URL path to an embedded file, or to "" if it has none.
func fileName(urlPath string) string {
	switch {
	case urlPath == "/":
		return "dist/index.html"
	case urlPath == "/docs":
		return "dist/docs.html"
	case strings.HasPrefix(urlPath, "/assets/"):
		return "dist" + urlPath
	default:
		return ""
	}
}
