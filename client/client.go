// Package client is the Go library for the Halfpast message service.
//
//   - [Client.Publish] and [Client.PublishBatch] retry without publishing twice.
//   - A [Producer] publishes if and only if a transaction in your own PostgreSQL or MySQL commits.
//   - [Client.Consume] runs a handler on a group's messages, in any mode.
//   - [PushHandler] runs one on the messages that a push group posts to your server.
//   - [Client.API] has every other call.
//
// A refusal by the server is an [*api.Error], which has the problem's code.
package client

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/halfpast/halfpast/client/api"
)

const (
	defaultTimeout  = 30 * time.Second
	defaultRetryFor = time.Minute
	// idleConnections replaces the standard two, with which concurrent callers would dial all the time.
	idleConnections = 128
	idleTimeout     = 50 * time.Second
)

// Options configure a [Client]. The zero value suits a server without access control.
type Options struct {
	// Token is the admin token or an API key.
	Token string
	// HTTPClient sends the requests. Its Timeout, if any, must allow for a poll of 20 s.
	HTTPClient *http.Client
	// Timeout bounds one attempt at a request, apart from a poll's wait. Default 30 s.
	Timeout time.Duration
	// RetryFor is how long after its first attempt a request may be tried again.
	// Default 1 minute; negative for a single attempt.
	RetryFor time.Duration
	// Logger gets the failures that are dealt with and not returned. Default [slog.Default].
	Logger *slog.Logger
	// Batching says whether concurrent calls to [Client.Publish] share requests. Default [BatchingAuto].
	Batching Batching
}

// Client talks to one Halfpast server, or to several behind one address.
// It is safe for concurrent use.
type Client struct {
	api      *api.Client
	timeout  time.Duration
	retryFor time.Duration
	log      *slog.Logger
	batcher  *batcher // nil if every publish goes by itself
}

// New returns a client of the server at an address such as http://127.0.0.1:1230.
// It sends no request.
func New(serverURL string, options Options) (*Client, error) {
	u, err := url.Parse(serverURL)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.ContainsAny(serverURL, "?#") {
		return nil, fmt.Errorf("%q is not a server's URL; write one such as http://127.0.0.1:1230", serverURL)
	}
	// A token read from a file often ends in a newline.
	token := strings.TrimSpace(options.Token)
	if err := checkHeader("the token", token); err != nil {
		return nil, err
	}
	if options.HTTPClient == nil {
		options.HTTPClient = &http.Client{
			Transport: &http.Transport{
				Proxy:               http.ProxyFromEnvironment,
				MaxIdleConnsPerHost: idleConnections,
				IdleConnTimeout:     idleTimeout,
			},
			// Following a redirect would turn a publish into a GET, which succeeds.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		}
	}
	c := &Client{
		api:      &api.Client{URL: serverURL, Token: token, HTTP: options.HTTPClient},
		timeout:  cmp.Or(options.Timeout, defaultTimeout),
		retryFor: cmp.Or(options.RetryFor, defaultRetryFor),
		log:      cmp.Or(options.Logger, slog.Default()),
	}
	if options.Batching.appliesTo(options.HTTPClient) {
		c.batcher = &batcher{client: c, lanes: map[string]*lane{}}
	}
	return c, nil
}

// API returns the generated client, for topics, groups, timers and all the rest.
// Its calls are not retried, and only their context bounds them.
func (c *Client) API() *api.Client { return c.api }

// checkHeader refuses here what net/http would report like a failure of the network.
func checkHeader(what, value string) error {
	if strings.ContainsFunc(value, unicode.IsControl) {
		return fmt.Errorf("%s has a control character", what)
	}
	return nil
}

// durationPart is a number and its unit, once spaces are gone.
var durationPart = regexp.MustCompile(`[0-9.]+[^0-9.]*|.`)

// parseDuration reads a duration as the server does, which also takes spaces, capitals and days. An older server echoes
// a setting just as it was written.
func parseDuration(text api.Duration) (total time.Duration, err error) {
	for _, part := range durationPart.FindAllString(strings.ToLower(strings.ReplaceAll(text, " ", "")), -1) {
		d, err := time.ParseDuration(strings.Replace(part, "d", "h", 1))
		if err != nil {
			return 0, err
		}
		if strings.HasSuffix(part, "d") {
			d *= 24
		}
		total += d
	}
	return total, nil
}

// formatDuration rounds up, so that nothing is delivered early.
func formatDuration(d time.Duration) api.Duration {
	millis := d.Milliseconds()
	if d%time.Millisecond > 0 {
		millis++
	}
	return fmt.Sprintf("%dms", max(0, millis))
}
