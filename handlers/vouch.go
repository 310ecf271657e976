package handlers

import (
	"errors"
	"net/http"
)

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
		if err := x.ns.Repo.Health.Refusal(addsMessages(x.operation)); err != nil {
			s.failOrRetryStream(w, err)
			return
		}
		x.streams = x.operation.ID == "streamMessages" || x.operation.ID == "streamGroup"
		x.vouches = r.Method != http.MethodGet
		if x.vouches && x.ns.Repo.Standby.Synchronous() {
			x.ctx = x.ns.Repo.Standby.Track(r.Context())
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
	if !vouches || !x.ns.Repo.Standby.Synchronous() {
		return nil
	}
	return x.ns.Repo.Standby.Confirm(x.ctx)
}
