package handlers

import (
	"context"
	"net/http"
	"time"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
)

// usagePatience is how long whoami waits for the usage. It answers without it, as the rest needs no database.
const usagePatience = 3 * time.Second

func (s *server) GetIdentity(w http.ResponseWriter, r *http.Request) {
	x := exchangeOf(w)
	quotas := x.ns.Quotas.Quotas()
	out := api.Identity{
		AccessControl: !keysOf(w).Open(), Name: x.caller.Name, Grants: x.caller.Grants, Version: s.Version, Namespace: x.namespace,
		Quotas: quotas.View(),
	}
	ctx, cancel := context.WithTimeout(r.Context(), usagePatience)
	defer cancel()
	usage, err := x.ns.Quotas.Usage(ctx, quotas != mq.Quotas{})
	if err == nil {
		out.Usage = &usage
	}
	s.Trouble.In(x.namespace).Report("quotas", err)
	s.ok(w)(out, nil)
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
