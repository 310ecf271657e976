package apitest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
)

// Client sends requests to one server and checks each reply against openapi.yaml.
// It is safe for concurrent use.
type Client struct {
	// URL is the server's address, such as http://127.0.0.1:40000.
	URL string
	// HTTP checks replies as [Validate] does, and follows no redirect.
	HTTP *http.Client

	t       testing.TB
	options []Option
}

// Option changes a request before it is sent.
type Option func(*http.Request)

// Header sets a header, Host included. An empty value removes it.
func Header(name, value string) Option {
	return func(req *http.Request) {
		switch {
		case strings.EqualFold(name, "Host"):
			req.Host = value
		case value == "":
			req.Header.Del(name)
		default:
			req.Header.Set(name, value)
		}
	}
}

// Token sends a bearer token.
func Token(token string) Option { return Header("Authorization", "Bearer "+token) }

// NewClient talks to a server that is not a [Node], or to one through a proxy.
func NewClient(t testing.TB, url string) *Client {
	t.Helper()
	return &Client{URL: url, t: t, HTTP: &http.Client{
		Transport:     Validate(t, nil),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// With returns a client that applies the options to every request.
func (c *Client) With(options ...Option) *Client {
	derived := *c
	derived.options = slices.Concat(c.options, options)
	return &derived
}

// For returns a client whose failures end the given subtest.
func (c *Client) For(t testing.TB) *Client {
	derived, client := *c, *c.HTTP
	if v, ok := client.Transport.(*validator); ok {
		client.Transport = &validator{t: t, contract: v.contract, next: v.next}
	}
	derived.t, derived.HTTP = t, &client
	return &derived
}

// Get is [Client.Do] with GET.
func (c *Client) Get(path string, options ...Option) *Reply {
	c.t.Helper()
	return c.Do(http.MethodGet, path, nil, options...)
}

// Post is [Client.Do] with POST.
func (c *Client) Post(path string, body any, options ...Option) *Reply {
	c.t.Helper()
	return c.Do(http.MethodPost, path, body, options...)
}

// Put is [Client.Do] with PUT.
func (c *Client) Put(path string, body any, options ...Option) *Reply {
	c.t.Helper()
	return c.Do(http.MethodPut, path, body, options...)
}

// Patch is [Client.Do] with PATCH.
func (c *Client) Patch(path string, body any, options ...Option) *Reply {
	c.t.Helper()
	return c.Do(http.MethodPatch, path, body, options...)
}

// Delete is [Client.Do] with DELETE.
func (c *Client) Delete(path string, options ...Option) *Reply {
	c.t.Helper()
	return c.Do(http.MethodDelete, path, nil, options...)
}

// Do sends a request, and ends the test if no reply comes. The path may have a query.
func (c *Client) Do(method, path string, body any, options ...Option) *Reply {
	c.t.Helper()
	// Longer than the longest poll, and not the test's context, so that it works in a cleanup.
	ctx, cancel := context.WithTimeout(context.Background(), 2*Patience)
	defer cancel()
	reply, err := c.Try(ctx, method, path, body, options...)
	if err != nil {
		c.t.Fatal(err)
	}
	return reply
}

// Try is [Client.Do] for a request that may get no reply. It never ends the test, so any
// goroutine may call it; there, use the reply's Status and Body rather than its methods.
func (c *Client) Try(ctx context.Context, method, path string, body any, options ...Option) (*Reply, error) {
	resp, err := c.send(ctx, method, path, body, options)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", method, path, err)
	}
	return &Reply{
		Status:   resp.StatusCode,
		Header:   resp.Header,
		Document: Document{Body: data, t: c.t, source: method + " " + clip(path)},
	}, nil
}

func (c *Client) send(ctx context.Context, method, path string, body any, options []Option) (*http.Response, error) {
	reader, isJSON, err := encode(body)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, method, c.urlOf(path), reader)
	if err != nil {
		return nil, err
	}
	if isJSON {
		req.Header.Set("Content-Type", "application/json")
	}
	for _, option := range slices.Concat(c.options, options) {
		option(req)
	}
	return c.HTTP.Do(req)
}

// NodeURL is URL without the namespace, if it has one.
func (c *Client) NodeURL() string {
	node, _, _ := strings.Cut(c.URL, "/ns/")
	return node
}

// urlOf lets a path name a namespace in place of the client's own.
func (c *Client) urlOf(path string) string {
	if strings.HasPrefix(path, "/ns/") {
		return c.NodeURL() + path
	}
	return c.URL + path
}

func encode(body any) (_ io.Reader, isJSON bool, _ error) {
	switch body := body.(type) {
	case nil:
		return http.NoBody, false, nil
	case string:
		return strings.NewReader(body), false, nil
	case []byte:
		return bytes.NewReader(body), false, nil
	case io.Reader:
		return body, false, nil
	default:
		var data bytes.Buffer
		encoder := json.NewEncoder(&data)
		encoder.SetEscapeHTML(false)
		return &data, true, encoder.Encode(body)
	}
}

// Reply is a whole HTTP response. Its checks end the test when they fail.
type Reply struct {
	Status int
	Header http.Header
	Document
}

// Want checks that the status is one of those given.
func (r *Reply) Want(status ...int) *Reply {
	r.t.Helper()
	if !slices.Contains(status, r.Status) {
		r.fatalf("got status %d, want %v", r.Status, status)
	}
	return r
}

// Problem checks an error's status and code, and that its detail has each of the phrases.
func (r *Reply) Problem(status int, code string, phrases ...string) *Reply {
	r.t.Helper()
	r.Want(status).Has("code", code)
	for _, phrase := range phrases {
		if !strings.Contains(r.Text("detail"), phrase) {
			r.fatalf("the detail does not mention %q", phrase)
		}
	}
	return r
}
