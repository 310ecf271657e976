// Package webhook sends the server's requests to other people's servers: checks and pushes. Both go through one
// client, behind one address guard, and are signed as Standard Webhooks specifies. When to send, and how often, is the
// caller's business.
//
// The package is the server's own and is not meant for import by users.
package webhook

import (
	"net"
	"net/http"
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
