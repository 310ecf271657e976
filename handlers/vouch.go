package handlers

import (
	"context"
	"errors"
	"net/http"
)

// Health is whether the database takes writes.
type Health interface {
	// Refusal returns why the node must turn a request away, if it must. adds says that the request stores new messages.
	Refusal(adds bool) error
}

// Standby is the database's synchronous standby, if it has one.
type Standby interface {
	Synchronous() bool
	// Track returns the context to do a request's work with.
	Track(context.Context) context.Context
	// Confirm returns once the standby has every commit that the request may have seen.
	Confirm(context.Context) error
}

// errWithheld is what a handler gets for writing the body of an answer that has been replaced.
var errWithheld = errors.New("the answer was withheld")

// guardWork turns work away while the node cannot take it, and marks the answers that vouch for a commit. It runs after
// admit, which finds the operation.
func (s *server) guardWork(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		x := exchangeOf(w)
		if x.operation.Access == "public" || x.operation.ID == "getMetrics" { // an operator needs these most when work fails
			next.ServeHTTP(w, r)
			return
		}
		if err := s.Health.Refusal(addsMessages(x.operation)); err != nil {
			s.failOrRetryStream(w, err)
			return
		}
		x.streams = x.operation.ID == "streamMessages" || x.operation.ID == "streamGroup"
		x.vouches = r.Method != http.MethodGet
		if x.vouches && s.Standby.Synchronous() {
			x.ctx = s.Standby.Track(r.Context())
			r = r.WithContext(x.ctx)
		}
		next.ServeHTTP(w, r)
	})
}

func addsMessages(op *operation) bool {
	switch op.ID {
	case "publishMessage", "publishRaw", "publishBatch", "prepareTransaction":
		return true
	}
	return false
}

// confirm holds the answer to a write until a synchronous standby has all that it rests on. That goes for a refusal
// too: a 404 may say that a timer is cancelled, and a 409 that a transaction is committed.
func (s *server) confirm(x *exchange, status int) error {
	vouches := x.vouches && (status < http.StatusMultipleChoices || status == http.StatusNotFound ||
		status == http.StatusConflict || status == http.StatusUnprocessableEntity)
	if !vouches || !s.Standby.Synchronous() {
		return nil
	}
	return s.Standby.Confirm(x.ctx)
}
