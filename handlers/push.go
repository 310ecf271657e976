package handlers

import (
	"net/http"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
)

func (s *server) TestPush(w http.ResponseWriter, r *http.Request, topic, group string) {
	s.ok(w)(brokerOf(w).TestPush(r.Context(), topic, group))
}

func (s *server) RotateGroupSecret(w http.ResponseWriter, r *http.Request, topic, group string) {
	with(s, w, r, func(in api.SecretRotation) { s.ok(w)(brokerOf(w).RotateGroupSecret(r.Context(), topic, group, in)) })
}

func (s *server) RotateProducerSecret(w http.ResponseWriter, r *http.Request, producer string) {
	with(s, w, r, func(in api.SecretRotation) { s.ok(w)(brokerOf(w).RotateProducerSecret(r.Context(), producer, in)) })
}

// requireGroupAdmin refuses a caller that may neither set a group's push nor see its secrets.
func requireGroupAdmin(w http.ResponseWriter, topic, group string) error {
	return callerOf(w).RequireOnGroup(topic, group, api.ActionAdmin)
}

// hidePushSecrets leaves a caller without admin neither a push's secret nor what its URL and headers may carry as one.
// Every reply that has a group must go through it, unless its operation needs admin.
func hidePushSecrets(w http.ResponseWriter, g *api.Group) {
	if g.Push == nil || requireGroupAdmin(w, g.Topic, g.Name) == nil {
		return
	}
	names := make(map[string]string, len(g.Push.Headers))
	for name := range g.Push.Headers {
		names[name] = mq.Hidden
	}
	g.Push.Headers = names
	g.Push.URL = mq.BareURL(g.Push.URL)
	g.Push.Secret = nil
}

func hidePushSecretsIn(w http.ResponseWriter, page api.GroupPage) api.GroupPage {
	for i := range page.Groups {
		hidePushSecrets(w, &page.Groups[i])
	}
	return page
}
