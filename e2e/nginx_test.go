package e2e

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/halfpast/halfpast/internal/apitest"
)

func TestBehindNginxWithNothingButProxyPass(t *testing.T) {
	t.Parallel()
	files := newKeyPair(t)
	trusting := files.renew(t)
	sockets := apitest.StartNginx(t, apitest.Start(t, apitest.InDefault).URL,
		fmt.Sprintf("listen unix:tls ssl http2; ssl_certificate %s; ssl_certificate_key %s;", files.certFile, files.keyFile))
	for label, base := range map[string]string{
		"root":            "http://mq.example",
		"path":            "http://mq.example/tools/mq",
		"root over HTTP2": "https://mq.example",
		"path over HTTP2": "https://mq.example/tools/mq",
	} {
		t.Run(label, func(t *testing.T) {
			t.Parallel()
			origin := strings.TrimSuffix(base, "/tools/mq")
			transport := &http.Transport{TLSClientConfig: trusting.Clone(), Protocols: new(http.Protocols)}
			socket := "plain"
			// What tells the server that the page is its own. Over plain HTTP a browser sends no Sec-Fetch-Site.
			own := apitest.Header("X-Forwarded-Host", "mq.example")
			if strings.HasPrefix(base, "https") {
				socket = "tls"
				own = apitest.Header("Sec-Fetch-Site", "same-origin")
				transport.Protocols.SetHTTP2(true)
			} else {
				transport.Protocols.SetHTTP1(true)
			}
			transport.DialContext = dialSocket(filepath.Join(sockets, socket))
			t.Cleanup(transport.CloseIdleConnections)
			proxied := apitest.NewClient(t, base)
			proxied.HTTP.Transport = transport

			page := proxied.With(apitest.Header("Origin", origin))
			for _, path := range []string{"/", "/docs", "/ns/default/"} {
				loadFilesOf(t, proxied, path, origin)
			}
			location := proxied.Get("/ns/default").Want(308).Header.Get("Location")
			if got := resolve(t, base+"/ns/default", location); got != base+"/ns/default/" {
				t.Errorf("a namespace's console is redirected to %s", got)
			}

			s := newSiteOn(t, page.With(own))
			s.Put(s.path+"/groups/g", nil).Want(201)
			streams := []*apitest.Stream{s.Stream(s.path + "/stream"), s.Stream(s.path + "/groups/g/stream?consumer=c")}
			s.send(`{"body": 1}`).Want(201)
			for _, stream := range streams {
				stream.Next().Has("body", 1)
			}

			foreign := proxied.With(apitest.Header("Origin", "https://other.example"))
			for _, site := range []string{"", "cross-site", "same-site"} {
				foreign.Post(s.path+"/messages", `{"body": 2}`, apitest.Header("Sec-Fetch-Site", site)).Problem(403, "forbidden", "--allow-origin")
			}
			foreign.Get(s.path+"/stream", apitest.Header("X-Forwarded-Host", "mq.example")).Want(403)
			foreign.Do(http.MethodOptions, s.path+"/messages", nil, apitest.Header("Access-Control-Request-Method", "POST"),
				apitest.Header("Access-Control-Request-Headers", "x-forwarded-host")).Want(403)
			s.holds(1, 0)
		})
	}
}

// loadFilesOf fetches a page and the files that it names, which must all be under the client's base URL.
func loadFilesOf(t *testing.T, c *apitest.Client, page, origin string) {
	t.Helper()
	links := regexp.MustCompile(`(?:src|href)="([^"]+)"`).FindAllSubmatch(c.Get(page).Want(200).Body, -1)
	if len(links) == 0 {
		t.Errorf("%s names no file", page)
	}
	for _, link := range links {
		path, inside := strings.CutPrefix(resolve(t, c.URL+page, string(link[1])), c.URL)
		if !inside {
			t.Fatalf("%s loads %s, which is outside %s", page, path, c.URL)
		}
		browser := c
		if strings.HasSuffix(path, ".js") { // A browser sends Origin for a module script, and for no other link.
			browser = c.With(apitest.Header("Origin", origin))
		}
		browser.Get(path).Want(200)
	}
}

func dialSocket(path string) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", path)
	}
}

// resolve follows a link as a browser does.
func resolve(t *testing.T, page, link string) string {
	t.Helper()
	from, err := url.Parse(page)
	if err != nil {
		t.Fatal(err)
	}
	to, err := from.Parse(link)
	if err != nil {
		t.Fatal(err)
	}
	return to.String()
}
