package handlers

import (
	"net/http"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
)

func (s *server) GetIdentity(w http.ResponseWriter, _ *http.Request) {
	caller := callerOf(w)
	s.ok(w)(api.Identity{AccessControl: !keysOf(w).Open(), Name: caller.Name, Grants: caller.Grants, Version: s.Version, Namespace: exchangeOf(w).namespace}, nil)
}

func (s *server) ListAPIKeys(w http.ResponseWriter, r *http.Request, params api.ListAPIKeysParams) {
	paged(s, w, params.Limit, params.Page, func(page mq.Page) (api.APIKeyPage, error) { return keysOf(w).Keys(r.Context(), page) })
}

func (s *server) CreateAPIKey(w http.ResponseWriter, r *http.Request) {
	with(s, w, r, func(in api.NewAPIKey) {
		s.answer(w, http.StatusCreated)(keysOf(w).Create(r.Context(), callerOf(w), in))
	})
}

func (s *server) GetAPIKey(w http.ResponseWriter, r *http.Request, id string) {
	s.ok(w)(keysOf(w).Key(r.Context(), id))
}

func (s *server) RevokeAPIKey(w http.ResponseWriter, r *http.Request, id string) {
	s.noContent(w, keysOf(w).Revoke(r.Context(), id))
}

func (s *server) CreateTicket(w http.ResponseWriter, r *http.Request, topic string) {
	with(s, w, r, func(in api.NewTicket) {
		if _, err := brokerOf(w).Topic(r.Context(), topic); err != nil {
			s.fail(w, err)
			return
		}
		s.answer(w, http.StatusCreated)(keysOf(w).Issue(callerOf(w), topic, in, &s.Limits))
	})
}
