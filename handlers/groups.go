package handlers

import (
	"net/http"

	"github.com/halfpast/halfpast/internal/access"
	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/broker"
	"github.com/halfpast/halfpast/internal/mq"
)

func (s *server) ListAllGroups(w http.ResponseWriter, r *http.Request, params api.ListAllGroupsParams) {
	paged(s, w, params.Limit, params.Page, func(page mq.Page) (api.GroupPage, error) {
		list, err := brokerOf(w).Groups(r.Context(), callerOf(w).ReadableGroups(), page)
		return hidePushSecretsIn(w, list), err
	})
}

func (s *server) ListGroups(w http.ResponseWriter, r *http.Request, topic string, params api.ListGroupsParams) {
	paged(s, w, params.Limit, params.Page, func(page mq.Page) (api.GroupPage, error) {
		list, err := brokerOf(w).GroupsOf(r.Context(), topic, callerOf(w).ReadableGroupsOf(topic), page)
		return hidePushSecretsIn(w, list), err
	})
}

func (s *server) PutGroup(w http.ResponseWriter, r *http.Request, topic, group string, params api.PutGroupParams) {
	withSettings(s, w, r, params.IfNoneMatch, func(in api.GroupSettings, mode mq.PutMode) {
		view, created, err := brokerOf(w).PutGroup(r.Context(), topic, group, in, mode, broker.GroupRights{
			NotAdmin: requireGroupAdmin(w, topic, group), GroupOnly: !callerOf(w).May(api.ActionConsume, access.Topic, topic),
		})
		hidePushSecrets(w, &view)
		s.put(w)(view, created, err)
	})
}

func (s *server) GetGroup(w http.ResponseWriter, r *http.Request, topic, group string) {
	view, err := brokerOf(w).Group(r.Context(), topic, group)
	hidePushSecrets(w, &view)
	s.ok(w)(view, err)
}

func (s *server) DeleteGroup(w http.ResponseWriter, r *http.Request, topic, group string, params api.DeleteGroupParams) {
	s.noContent(w, brokerOf(w).DeleteGroup(r.Context(), topic, group, mq.Deref(params.Force)))
}

func (s *server) SeekGroup(w http.ResponseWriter, r *http.Request, topic, group string) {
	with(s, w, r, func(in api.SeekRequest) { s.ok(w)(brokerOf(w).Seek(r.Context(), topic, group, in)) })
}

func (s *server) PauseGroup(w http.ResponseWriter, r *http.Request, topic, group string) {
	s.ok(w)(brokerOf(w).SetPaused(r.Context(), topic, group, true))
}

func (s *server) ResumeGroup(w http.ResponseWriter, r *http.Request, topic, group string) {
	s.ok(w)(brokerOf(w).SetPaused(r.Context(), topic, group, false))
}

func (s *server) RetryNow(w http.ResponseWriter, r *http.Request, topic, group string) {
	s.ok(w)(brokerOf(w).RetryNow(r.Context(), topic, group))
}

func (s *server) DismissLoss(w http.ResponseWriter, r *http.Request, topic, group string) {
	with(s, w, r, func(in api.LossDismissal) { s.ok(w)(brokerOf(w).DismissLoss(r.Context(), topic, group, in)) })
}

func (s *server) ListRetries(w http.ResponseWriter, r *http.Request, topic, group string, params api.ListRetriesParams) {
	paged(s, w, params.Limit, params.Page, func(page mq.Page) (api.MessagePage, error) {
		return brokerOf(w).Retries(r.Context(), topic, group, page)
	})
}

func (s *server) ListBlocked(w http.ResponseWriter, r *http.Request, topic, group string, params api.ListBlockedParams) {
	paged(s, w, params.Limit, params.Page, func(page mq.Page) (api.Blocked, error) {
		return brokerOf(w).Blocked(r.Context(), topic, group, page)
	})
}

func (s *server) SkipBlocked(w http.ResponseWriter, r *http.Request, topic, group string) {
	with(s, w, r, func(in api.SkipRequest) { s.ok(w)(brokerOf(w).Skip(r.Context(), topic, group, in)) })
}

func (s *server) ListDeadLetters(w http.ResponseWriter, r *http.Request, topic, group string, params api.ListDeadLettersParams) {
	paged(s, w, params.Limit, params.Page, func(page mq.Page) (api.MessagePage, error) {
		return brokerOf(w).DeadLetters(r.Context(), topic, group, params, page)
	})
}

func (s *server) CountDeadLetterErrors(w http.ResponseWriter, r *http.Request, topic, group string) {
	s.ok(w)(brokerOf(w).DeadLetterErrors(r.Context(), topic, group))
}

func (s *server) RedriveDeadLetters(w http.ResponseWriter, r *http.Request, topic, group string) {
	with(s, w, r, func(in api.DeadLetterSelection) { s.ok(w)(brokerOf(w).Redrive(r.Context(), topic, group, in)) })
}

func (s *server) PurgeDeadLetters(w http.ResponseWriter, r *http.Request, topic, group string) {
	with(s, w, r, func(in api.DeadLetterSelection) { s.ok(w)(brokerOf(w).Purge(r.Context(), topic, group, in)) })
}
