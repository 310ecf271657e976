package handlers

import (
	"net/http"

	"github.com/halfpast/halfpast/internal/mq"
)

// withSettings is with for a PUT, which also takes its If-None-Match header.
func withSettings[T any](s *server, w http.ResponseWriter, r *http.Request, ifNoneMatch *string, then func(T, mq.PutMode)) {
	mode, err := mq.ParsePutMode(ifNoneMatch)
	if err != nil {
		s.fail(w, err)
		return
	}
	with(s, w, r, func(in T) { then(in, mode) })
}
