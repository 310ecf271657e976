package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/halfpast/halfpast/client/api"
)

const (
	firstPause   = 100 * time.Millisecond
	longestPause = 5 * time.Second
	forever      = time.Duration(math.MaxInt64)
)

// ErrOutcomeUnknown is in the chain of an error after which the write may or may not have
// happened. After any other error from a publish, nothing was written.
var ErrOutcomeUnknown = errors.New("the outcome is unknown")

// patience is how a request is retried.
type patience struct {
	timeout  time.Duration // for one attempt
	retryFor time.Duration
	// write asks for ErrOutcomeUnknown where it applies.
	write bool
}

func (c *Client) usual() patience { return patience{timeout: c.timeout, retryFor: c.retryFor} }

// retry repeats a request, which must be safe to repeat, for as long as its failures may pass.
func retry[T any](ctx context.Context, c *Client, p patience, send func(context.Context) (T, error)) (T, error) {
	began, unknown := time.Now(), false
	for backoff := firstPause; ; backoff = min(2*backoff, longestPause) {
		reply, mayHaveWritten, err := attempt(ctx, p.timeout, send)
		if err == nil {
			return reply, nil
		}
		// A later "nothing was written" speaks only of its own attempt.
		unknown = unknown || mayHaveWritten
		pause := backoff/2 + rand.N(backoff/2)
		if refusal, ok := errors.AsType[*api.Error](err); ok {
			pause += refusal.RetryAfter
		}
		if ctx.Err() == nil && temporary(err) && time.Since(began)+pause <= p.retryFor {
			c.log.WarnContext(ctx, "halfpast: a request failed; trying again", "error", err, "after", pause.Round(time.Millisecond))
			select {
			case <-time.After(pause):
				continue
			case <-ctx.Done():
				err = fmt.Errorf("%w, after: %w", ctx.Err(), err)
			}
		}
		if unknown && p.write {
			err = fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
		}
		return reply, err
	}
}

func attempt[T any](ctx context.Context, timeout time.Duration, send func(context.Context) (T, error)) (reply T, mayHaveWritten bool, err error) {
	if err := ctx.Err(); err != nil {
		return reply, false, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// net/http itself repeats a request whose kept connection broke, and reports only the last try.
	var sought, connections atomic.Int32
	reply, err = send(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { sought.Add(1) },
		GotConn: func(httptrace.GotConnInfo) { connections.Add(1) },
	}))
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return reply, connections.Load() > 1 || refusal.Status >= 500 && refusal.Code != api.ProblemCodeUnavailable, err
	}
	_, attempted := errors.AsType[*url.Error](err)
	neverConnected := sought.Load() > 0 && connections.Load() == 0
	return reply, attempted && !neverConnected, err
}

// temporary reports whether the same request might succeed later.
func temporary(err error) bool {
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return refusal.Status >= 500 || refusal.Status == http.StatusTooManyRequests || refusal.Status == http.StatusRequestTimeout
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok || errors.Is(err, http.ErrSchemeMismatch) {
		return false
	}
	_, ok := errors.AsType[net.Error](err)
	return ok
}

func hasCode(err error, code api.ProblemCode) bool {
	refusal, ok := errors.AsType[*api.Error](err)
	return ok && refusal.Code == code
}
