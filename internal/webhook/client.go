// Package webhook sends the server's requests to other people's servers: checks and pushes. Both go through one
// client, behind one address guard, and are signed as Standard Webhooks specifies. When to send, and how often, is the
// caller's business.
//
// The package is the server's own and is not meant for import by users.
package webhook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/halfpast/halfpast/internal/tracing"
)

const (
	// connectTimeout ends a dial or handshake, which outlives the request that began it.
	connectTimeout = 30 * time.Second
	idleTimeout    = 90 * time.Second
	// A push group has as many connections as pushes in flight, and would open them anew if they were not kept.
	maxIdle        = 2048
	maxIdlePerHost = 1024
)

var userAgent = []string{"halfpast"}

// Request is one POST.
type Request struct {
	URL       string
	Secret    string
	OldSecret string        // signs too, unless it is empty
	Timeout   time.Duration // for the whole exchange
	Payload   []byte
	Span      tracing.Span // the parent of what the receiver does, if the request is traced
}

// Client sends requests. It is safe for concurrent use.
type Client struct {
	// transport is used without an http.Client, which would follow redirects and put the URL in its errors.
	transport *http.Transport
	tracer    *tracing.Tracer
	signer    signer
}

// NewClient returns a client that dials only what guard allows. It uses no proxy, because the guard would then judge
// the proxy and not the receiver.
func NewClient(guard Guard) *Client {
	dialer := &net.Dialer{Timeout: connectTimeout, Control: guard.control}
	return &Client{transport: &http.Transport{
		DialContext:            dialer.DialContext,
		TLSHandshakeTimeout:    connectTimeout,
		IdleConnTimeout:        idleTimeout,
		MaxIdleConns:           maxIdle,
		MaxIdleConnsPerHost:    maxIdlePerHost,
		MaxResponseHeaderBytes: maxReplyBytes,
		DisableCompression:     true, // readBody unpacks, so that it can bound both sizes
	}}
}

// Traced returns a client that shares this one's connections, and makes a span of each check and push.
func (c *Client) Traced(tracer *tracing.Tracer) *Client {
	return &Client{transport: c.transport, tracer: tracer}
}

// reply is as much of an answer as came.
type reply struct {
	connected bool
	status    int // 0 if no reply came
	header    http.Header
	body      []byte
	failure   string // why it is not whole, or ""; never holds the URL's credentials or query
}

// post signs and sends a request, and reads its reply. It adds to the header.
func (c *Client) post(ctx context.Context, req Request, id string, header http.Header) reply {
	ctx, cancel := context.WithTimeout(ctx, req.Timeout)
	defer cancel()
	req.Span.Inject(header)
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}
	got, err := c.exchange(httptrace.WithClientTrace(ctx, trace), req, id, header)
	got.connected = connected.Load()
	switch {
	case err == nil:
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		got.failure = fmt.Sprintf("timed out: no complete reply within %s", req.Timeout)
	case ctx.Err() != nil:
		got.failure = "the request was cancelled before the reply was complete"
	default:
		got.failure = describe(err)
	}
	return got
}

func (c *Client) exchange(ctx context.Context, req Request, id string, header http.Header) (reply, error) {
	if err := c.signer.sign(header, req, id); err != nil {
		return reply{}, err
	}
	r, err := newPost(ctx, req, header)
	if err != nil {
		return reply{}, err
	}
	answer, err := c.transport.RoundTrip(r)
	if err != nil {
		return reply{}, err
	}
	defer func() { _ = answer.Body.Close() }()
	body, err := readBody(answer)
	return reply{status: answer.StatusCode, header: answer.Header, body: body}, err
}

func newPost(ctx context.Context, req Request, header http.Header) (*http.Request, error) {
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, req.URL, bytes.NewReader(req.Payload))
	if err != nil {
		return nil, errMalformedURL // err quotes the URL
	}
	r.Header = header
	if header["User-Agent"] == nil {
		header["User-Agent"] = userAgent
	}
	if user := r.URL.User; user != nil && header["Authorization"] == nil {
		password, _ := user.Password()
		r.SetBasicAuth(user.Username(), password)
	}
	allowOneReplay(r)
	return r, nil
}

// allowOneReplay lets the transport send a request again when the receiver has just closed a kept connection, which
// would otherwise cost an attempt. It looks the same when the request crashes the receiver, and with no limit such a
// request would be sent on every kept connection in turn.
func allowOneReplay(r *http.Request) {
	if r.Header["Idempotency-Key"] == nil {
		r.Header["Idempotency-Key"] = nil // sends no header, and tells the transport that a replay is safe
	}
	getBody := r.GetBody
	replayed := false
	r.GetBody = func() (io.ReadCloser, error) {
		if replayed {
			return nil, io.ErrUnexpectedEOF
		}
		replayed = true
		return getBody()
	}
}
