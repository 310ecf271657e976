package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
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
	return persist(ctx, c.newAttempts(p), send)
}

// attempts is what the attempts at one request have come to so far.
type attempts struct {
	patience
	log     *slog.Logger
	began   time.Time
	backoff time.Duration
	// unknown says that some attempt may have been written. A later "nothing was written" speaks only of its own attempt.
	unknown bool
}

func (c *Client) newAttempts(p patience) *attempts {
	return &attempts{patience: p, log: c.log, began: time.Now(), backoff: firstPause}
}

// persist makes the next attempt, and as many more as it takes.
func persist[T any](ctx context.Context, a *attempts, send func(context.Context) (T, error)) (T, error) {
	for {
		reply, mayHaveWritten, err := attempt(ctx, a.timeout, send)
		if err == nil {
			return reply, nil
		}
		a.unknown = a.unknown || mayHaveWritten
		if err := a.pause(ctx, err); err != nil {
			return reply, err
		}
	}
}

// pause waits until the next attempt after a failure is due. If there is to be none, it returns the request's error.
func (a *attempts) pause(ctx context.Context, err error) error {
	pause := a.backoff/2 + rand.N(a.backoff/2)
	a.backoff = min(2*a.backoff, longestPause)
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		pause += refusal.RetryAfter
	}
	if ctx.Err() == nil && temporary(err) && time.Since(a.began)+pause <= a.retryFor {
		a.log.WarnContext(ctx, "halfpast: a request failed; trying again", "error", err, "after", pause.Round(time.Millisecond))
		select {
		case <-time.After(pause):
			return nil
		case <-ctx.Done():
			err = fmt.Errorf("%w, after: %w", ctx.Err(), err)
		}
	}
	if a.unknown && a.write {
		return fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
	}
	return err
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
