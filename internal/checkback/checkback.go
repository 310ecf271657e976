// Package checkback asks a producer what became of a transaction: it sends one
// check, signed as Standard Webhooks specifies, and reads the verdict. When to
// ask, and how often, is the caller's business.
//
// The package is the server's own and is not meant for import by users.
package checkback

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// The values of Result.Outcome.
const (
	Commit   = "commit"
	Rollback = "rollback"
	Unknown  = "unknown"
)

const (
	secretBytes = 32
	// connectTimeout ends a dial or handshake, which outlives the check that began it.
	connectTimeout = 30 * time.Second
	idleTimeout    = 90 * time.Second
	maxIdle        = 256
	maxIdlePerHost = 16
)

// Request is one check.
type Request struct {
	URL     string
	Secret  string
	Timeout time.Duration // for the whole exchange
	Payload []byte        // JSON
}

// Result is what came of a check. Its text is valid UTF-8 with no NUL.
type Result struct {
	Outcome string // Commit, Rollback or Unknown
	Status  int    // 0 if no reply came
	Reply   string // the start of the reply's body
	Error   string // why the outcome is Unknown; never holds the URL's credentials or query
	Took    time.Duration
}

// NewSecret returns a random signing secret in the Standard Webhooks form.
func NewSecret() string {
	key := make([]byte, secretBytes)
	_, _ = rand.Read(key) // Documented never to fail.
	return "whsec_" + base64.StdEncoding.EncodeToString(key)
}

// Client sends checks. It is safe for concurrent use.
type Client struct {
	// transport is used without an http.Client, which would follow redirects and
	// put the URL in its errors.
	transport *http.Transport
}

// NewClient returns a client that dials only what guard allows. It uses no
// proxy, because the guard would then judge the proxy and not the producer.
func NewClient(guard Guard) *Client {
	dialer := &net.Dialer{Timeout: connectTimeout, Control: guard.control}
	return &Client{transport: &http.Transport{
		DialContext:            dialer.DialContext,
		TLSHandshakeTimeout:    connectTimeout,
		IdleConnTimeout:        idleTimeout,
		MaxIdleConns:           maxIdle,
		MaxIdleConnsPerHost:    maxIdlePerHost,
		MaxResponseHeaderBytes: maxReplyBytes,
		DisableCompression:     true, // readBody unpacks, so that it can bound both sizes.
	}}
}

// Check sends one check. Every failure is an Unknown outcome with its reason.
func (c *Client) Check(ctx context.Context, req Request) Result {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, req.Timeout)
	defer cancel()

	result := Result{Outcome: Unknown}
	status, body, err := c.exchange(ctx, req)
	switch {
	case err == nil:
		result.Outcome, result.Error = verdict(status, body)
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		result.Error = fmt.Sprintf("timed out: no complete reply within %s", req.Timeout)
	case ctx.Err() != nil:
		result.Error = "the check was cancelled before the reply was complete"
	default:
		result.Error = describe(err)
	}
	result.Status, result.Reply, result.Error = status, excerpt(string(body)), excerpt(result.Error)
	result.Took = time.Since(began)
	return result
}

// exchange returns as much of the reply as came, even with an error.
func (c *Client) exchange(ctx context.Context, req Request) (status int, body []byte, err error) {
	signed, err := sign(ctx, req)
	if err != nil {
		return 0, nil, err
	}
	reply, err := c.transport.RoundTrip(signed)
	if err != nil {
		return 0, nil, err
	}
	defer func() { _ = reply.Body.Close() }()
	body, err = readBody(reply)
	return reply.StatusCode, body, err
}

func sign(ctx context.Context, req Request) (*http.Request, error) {
	if err := ValidateURL(req.URL); err != nil {
		return nil, err
	}
	signer, err := standardwebhooks.NewWebhook(req.Secret)
	if err != nil {
		return nil, fmt.Errorf("the signing secret is unusable: %w", err)
	}
	id, now := "msg_"+rand.Text(), time.Now()
	signature, err := signer.Sign(id, now, req.Payload)
	if err != nil {
		return nil, err
	}
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, req.URL, bytes.NewReader(req.Payload))
	if err != nil {
		return nil, err
	}
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("Accept", "application/json")
	r.Header.Set("User-Agent", "halfpast")
	r.Header.Set(standardwebhooks.HeaderWebhookID, id)
	r.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	r.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	// This sends no header. It lets the transport try again when the producer has
	// just closed a kept connection, which would otherwise cost a check.
	r.Header["Idempotency-Key"] = nil
	if user := r.URL.User; user != nil {
		password, _ := user.Password()
		r.SetBasicAuth(user.Username(), password)
	}
	return r, nil
}
