// Package api has the types of the Halfpast HTTP API and one method for each of its JSON
// operations, generated from openapi.yaml. A method sends one request and does not retry;
// the parent package builds publishing, transactions and consuming on top of them.
//
// An optional field or parameter is left out when it is zero. Settings are
// [nullable.Nullable], since leaving one out differs from restoring its default.
package api

//go:generate go run github.com/oapi-codegen/oapi-codegen/v2/cmd/oapi-codegen -config oapi-codegen.yaml ../../openapi.yaml

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
)

// maxErrorBytes bounds how much of an error reply is read; a proxy may send anything.
const maxErrorBytes = 64 << 10

// Client calls one server. It is safe for concurrent use.
type Client struct {
	// URL is the server's address, such as http://127.0.0.1:1230.
	URL string
	// Token is the admin token or an API key, if the server needs one.
	Token string
	// HTTP sends the requests. Nil means [http.DefaultClient].
	HTTP *http.Client
}

// Error is a reply with a status other than 2xx. Code is empty if the reply was not a
// problem document, as when it came from a proxy.
type Error struct {
	Problem
	// RetryAfter is how long the server asked the caller to wait, or 0.
	RetryAfter time.Duration
}

func (e *Error) Error() string {
	if e.Code == "" {
		return fmt.Sprintf("%s (HTTP %d)", e.Detail, e.Status)
	}
	return fmt.Sprintf("%s (%s)", e.Detail, e.Code)
}

type request struct {
	method, path string
	query        url.Values
	header       http.Header
	body         any
	encoded      []byte // JSON, in place of body
	err          error
}

func newRequest(method, path string) *request {
	return &request{method: method, path: path, query: url.Values{}, header: http.Header{}}
}

func (r *request) setPath(name, value string) {
	// These would address another resource, such as the topic in place of its timer.
	if value == "" || value == "." || value == ".." {
		r.err = fmt.Errorf("%s: %q is not a name", name, value)
	}
	r.path = strings.Replace(r.path, "{"+name+"}", url.PathEscape(value), 1)
}

func setParam[T comparable](to interface{ Set(name, value string) }, name string, value T) {
	if value == *new(T) {
		return
	}
	// A parameter is a pointer where an empty value differs from none.
	to.Set(name, fmt.Sprint(reflect.Indirect(reflect.ValueOf(value))))
}

func (c *Client) do(ctx context.Context, r *request, reply any) error {
	req, err := c.build(ctx, r)
	if err != nil {
		return err
	}
	resp, err := cmp.Or(c.HTTP, http.DefaultClient).Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return readError(resp)
	}
	data, err := io.ReadAll(resp.Body)
	if raw, ok := reply.(*rawReply); ok && err == nil {
		*raw = data
	} else if batch, ok := reply.(*BatchResult); ok && err == nil {
		err = jsonv2.Unmarshal(data, batch) // a batch's callers all wait for this, and encoding/json is slower
	} else if err == nil && reply != nil {
		err = json.Unmarshal(data, reply)
	}
	if err != nil {
		return &url.Error{Op: "read the reply of", URL: req.URL.Redacted(), Err: err}
	}
	return nil
}

func (c *Client) build(ctx context.Context, r *request) (*http.Request, error) {
	if r.err != nil {
		return nil, r.err
	}
	body := bytes.NewBuffer(r.encoded)
	if r.body != nil {
		encoder := json.NewEncoder(body)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(r.body); err != nil {
			return nil, err
		}
	}
	if body.Len() > 0 {
		r.header.Set("Content-Type", "application/json")
	}
	if c.Token != "" {
		r.header.Set("Authorization", "Bearer "+c.Token)
	}
	req, err := http.NewRequestWithContext(ctx, r.method, strings.TrimRight(c.URL, "/")+r.path, body)
	if err != nil {
		return nil, err
	}
	req.Header, req.URL.RawQuery = r.header, r.query.Encode()
	return req, nil
}

func readError(resp *http.Response) error {
	var e Error
	err := json.NewDecoder(io.LimitReader(resp.Body, maxErrorBytes)).Decode(&e.Problem)
	if err != nil || e.Code == "" {
		title := http.StatusText(resp.StatusCode)
		e.Problem = Problem{Title: title, Detail: title + ", in a reply that is not Halfpast's"}
		if location, err := resp.Location(); err == nil {
			e.Detail = "redirected to " + location.Redacted()
		}
	}
	e.Status = resp.StatusCode
	after := resp.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(after, 10, 31); err == nil {
		e.RetryAfter = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(after); err == nil {
		e.RetryAfter = max(0, time.Until(at))
	}
	return &e
}
