package handlers

import (
	"context"
	"errors"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
)

// statuses is the one place where an error becomes an HTTP status.
var statuses = map[api.ProblemCode]int{
	api.ProblemCodeInvalid:             http.StatusBadRequest,
	api.ProblemCodeMalformedJSON:       http.StatusBadRequest,
	api.ProblemCodeUnknownField:        http.StatusBadRequest,
	api.ProblemCodeInvalidFilter:       http.StatusBadRequest,
	api.ProblemCodeUnauthorized:        http.StatusUnauthorized,
	api.ProblemCodeForbidden:           http.StatusForbidden,
	api.ProblemCodeQuotaExceeded:       http.StatusForbidden,
	api.ProblemCodeNotFound:            http.StatusNotFound,
	api.ProblemCodeMethodNotAllowed:    http.StatusMethodNotAllowed,
	api.ProblemCodeRequestTimeout:      http.StatusRequestTimeout,
	api.ProblemCodeImmutableField:      http.StatusConflict,
	api.ProblemCodeInUse:               http.StatusConflict,
	api.ProblemCodeWrongMode:           http.StatusConflict,
	api.ProblemCodeStaleReceipt:        http.StatusConflict,
	api.ProblemCodeTransactionMismatch: http.StatusConflict,
	api.ProblemCodeAlreadyDecided:      http.StatusConflict,
	api.ProblemCodeAlreadyExists:       http.StatusPreconditionFailed,
	api.ProblemCodeTooLarge:            http.StatusRequestEntityTooLarge,
	api.ProblemCodeIdempotencyMismatch: http.StatusUnprocessableEntity,
	api.ProblemCodeOverloaded:          http.StatusTooManyRequests,
	api.ProblemCodeRateLimited:         http.StatusTooManyRequests,
	api.ProblemCodeInternal:            http.StatusInternalServerError,
	api.ProblemCodeUnavailable:         http.StatusServiceUnavailable,
	api.ProblemCodeOutcomeUnknown:      http.StatusServiceUnavailable,
}

func (s *server) fail(w http.ResponseWriter, err error) {
	e := problemOf(err)
	status := statuses[e.Code]
	if status >= http.StatusInternalServerError {
		s.report(exchangeOf(w), err)
	}
	if exchangeOf(w).unread { // a refusal does not wait long for a body that it will not use
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(time.Second))
	}
	retryAfter := time.Second
	if refusal, ok := errors.AsType[*mq.QuotaError](err); ok {
		exchangeOf(w).ns.Metrics.Refused(refusal.Quota)
		retryAfter = max(retryAfter, refusal.RetryAfter)
	}
	switch status {
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(retryAfter.Seconds()))))
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	body, _ := mq.Marshal(api.Problem{ // has nothing that can fail to encode
		Title: http.StatusText(status), Status: status, Code: e.Code, Detail: e.Detail,
		Field: mq.NonZero(e.Field), Position: mq.NonZero(e.Position),
	})
	s.send(w, status, "application/problem+json", append(body, '\n'))
}

// problemOf returns what a user is told of an error.
func problemOf(err error) *mq.Error {
	if e, ok := errors.AsType[*mq.Error](err); ok {
		return e
	}
	if cutShort(err) {
		return mq.Errorf(api.ProblemCodeUnavailable, "the request was cut short; try again")
	}
	return mq.Errorf(api.ProblemCodeInternal, "the server failed; its log has the cause")
}

// report takes the cause of a 5xx, or of the end of a stream.
func (s *server) report(x *exchange, err error) {
	status := statuses[problemOf(err).Code]
	switch {
	case status < http.StatusInternalServerError || errors.Is(err, errDraining):
	case errors.Is(err, context.Canceled) && x.ctx.Err() != nil:
		x.abandoned = x.status == 0
	case errors.Is(err, context.Canceled):
		s.Trouble.In(x.namespace).Report("request", errors.New("a request was cut short, as its key was revoked"), "status", status)
	case status == http.StatusInternalServerError:
		s.Trouble.In(x.namespace).Report("request", err, "operation", mq.Deref(x.operation).ID, "status", status)
	default:
		s.Trouble.In(x.namespace).Report("request", err, "status", status) // what causes a 503 is the same for every operation
	}
}

func cutShort(err error) bool {
	return errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}

// answer returns a function that takes the results of a broker call and replies with them.
func (s *server) answer(w http.ResponseWriter, status int) func(any, error) {
	return func(reply any, err error) {
		var body []byte
		if err == nil {
			body, err = mq.Marshal(reply)
		}
		if err != nil {
			s.fail(w, err)
			return
		}
		s.sendJSON(w, status, body)
	}
}

func (s *server) ok(w http.ResponseWriter) func(any, error) { return s.answer(w, http.StatusOK) }

// put is answer for a call that creates or finds what is there.
func (s *server) put(w http.ResponseWriter) func(any, bool, error) {
	return func(reply any, created bool, err error) {
		if created {
			s.answer(w, http.StatusCreated)(reply, err)
		} else {
			s.ok(w)(reply, err)
		}
	}
}

func (s *server) noContent(w http.ResponseWriter, err error) {
	if err != nil {
		s.fail(w, err)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

// sendJSON ends the body with a newline, for a terminal's sake.
func (s *server) sendJSON(w http.ResponseWriter, status int, body []byte) {
	s.send(w, status, "application/json", append(body, '\n'))
}

var noSniff = []string{"nosniff"}

func (s *server) send(w http.ResponseWriter, status int, contentType string, body []byte) {
	header := w.Header()
	header["Content-Type"], header["Content-Length"] = []string{contentType}, []string{strconv.Itoa(len(body))}
	header["X-Content-Type-Options"] = noSniff
	w.WriteHeader(status)
	writeBody(w, body)
}

// paged reads a list's parameters and answers with what list returns.
func paged[T any](s *server, w http.ResponseWriter, limit *int, token *string, list func(mq.Page) (T, error)) {
	page, err := s.Limits.ParsePage(limit, token)
	if err != nil {
		s.fail(w, err)
		return
	}
	s.answerInRoom(w, page.Limit, func(maxBytes int) (any, error) {
		page.Bytes = maxBytes
		return list(page)
	})
}
