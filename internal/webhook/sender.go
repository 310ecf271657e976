package webhook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"
)

var (
	userAgent   = []string{"halfpast"}
	errTimedOut = errors.New("timed out")
)

// Sender sends one request after another, and keeps what they have in common: the context with its timer, the parsed
// URL and the keyed hash. It is not safe for concurrent use.
type Sender struct {
	client *Client
	parent context.Context
	signer signer

	ctx       context.Context // of every request, until one times out; nil before the first
	cancel    context.CancelCauseFunc
	timeout   *time.Timer
	connected atomic.Bool // the last request got a connection

	url   string
	blank *http.Request // to url, with no header or body
}

// NewSender returns a sender whose requests are cancelled when ctx ends. The caller must close it.
func (c *Client) NewSender(ctx context.Context) *Sender { return &Sender{client: c, parent: ctx} }

// Close frees the sender's context.
func (s *Sender) Close() {
	if s.ctx != nil {
		s.timeout.Stop()
		s.cancel(nil)
	}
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
func (s *Sender) post(req Request, id string, header http.Header) reply {
	req.Span.Inject(header)
	s.startTimeout(req.Timeout)
	defer s.stopTimeout()
	s.connected.Store(false)
	got, err := s.exchange(req, id, header)
	got.connected = s.connected.Load()
	switch {
	case err == nil:
	case errors.Is(context.Cause(s.ctx), errTimedOut):
		got.failure = fmt.Sprintf("timed out: no complete reply within %s", req.Timeout)
	case s.ctx.Err() != nil:
		got.failure = "the request was cancelled before the reply was complete"
	default:
		got.failure = describe(err)
	}
	return got
}

func (s *Sender) startTimeout(after time.Duration) {
	if s.ctx != nil {
		s.timeout.Reset(after)
		return
	}
	ctx, cancel := context.WithCancelCause(s.parent)
	s.ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { s.connected.Store(true) }})
	s.cancel = cancel
	s.timeout = time.AfterFunc(after, func() { cancel(errTimedOut) })
}

// stopTimeout gives the context up if the timer has ended it, or is about to.
func (s *Sender) stopTimeout() {
	if !s.timeout.Stop() {
		s.ctx = nil
	}
}

func (s *Sender) exchange(req Request, id string, header http.Header) (reply, error) {
	if err := s.signer.sign(header, req, id); err != nil {
		return reply{}, err
	}
	r, err := s.newPost(req, header)
	if err != nil {
		return reply{}, err
	}
	answer, err := s.client.transport.RoundTrip(r)
	if err != nil {
		return reply{}, err
	}
	defer func() { _ = answer.Body.Close() }()
	body, err := readBody(answer)
	return reply{status: answer.StatusCode, header: answer.Header, body: body}, err
}

func (s *Sender) newPost(req Request, header http.Header) (*http.Request, error) {
	if s.blank == nil || s.url != req.URL {
		blank, err := http.NewRequestWithContext(s.parent, http.MethodPost, req.URL, nil)
		if err != nil {
			return nil, errMalformedURL // err quotes the URL
		}
		s.url = req.URL
		s.blank = blank
	}
	r := s.blank.WithContext(s.ctx)
	r.Header = header
	if header["User-Agent"] == nil {
		header["User-Agent"] = userAgent
	}
	if user := r.URL.User; user != nil && header["Authorization"] == nil {
		password, _ := user.Password()
		r.SetBasicAuth(user.Username(), password)
	}
	setBody(r, req.Payload)
	return r, nil
}

// setBody also lets the transport send a request again when the receiver has just closed a kept connection, which
// would otherwise cost an attempt. It looks the same when the request crashes the receiver, so it may do that only
// once, or such a request would be sent on every kept connection in turn.
func setBody(r *http.Request, payload []byte) {
	if r.Header["Idempotency-Key"] == nil {
		r.Header["Idempotency-Key"] = nil // sends no header, and tells the transport that a replay is safe
	}
	r.ContentLength = int64(len(payload))
	r.Body = bodyOf(payload)
	replayed := false
	r.GetBody = func() (io.ReadCloser, error) {
		if replayed {
			return nil, io.ErrUnexpectedEOF
		}
		replayed = true
		return bodyOf(payload), nil
	}
}

func bodyOf(payload []byte) io.ReadCloser {
	if len(payload) == 0 {
		return http.NoBody // any other reader of no stated length is sent in chunks
	}
	return io.NopCloser(bytes.NewReader(payload))
}
