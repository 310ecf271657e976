package handlers

import (
	"net/http"
)

// GetRawBody answers with a message's bytes.
func (s *server) GetRawBody(w http.ResponseWriter, r *http.Request, topic, id string) {
	m, err := s.Broker.Message(r.Context(), topic, id)
	if err != nil {
		s.fail(w, err)
		return
	}
	body := m.BodyBase64
	if body == nil {
		body = m.Body
	}
	w.Header().Set("Content-Disposition", `attachment; filename="`+m.ID+`"`)
	s.send(w, http.StatusOK, "application/octet-stream", body)
}
