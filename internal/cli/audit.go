package cli

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/halfpast/halfpast/client/api"
	"github.com/halfpast/halfpast/internal/mq"
)

type auditCmd struct {
	Since string `placeholder:"WHEN" help:"Only from this RFC 3339 time, or from this long ago, such as 24h."`
	Actor string `placeholder:"KEY" help:"Only what a key did, by its name or id; admin for the admin token."`
	Topic string `placeholder:"NAME" help:"Only this topic, with its groups and schedules."`
	paging
}

func (c auditCmd) Run(ctx context.Context, s *session) error {
	since := c.Since
	if ago, err := mq.ParseDuration("since", since, 0, mq.Forever); err == nil {
		since = time.Now().Add(-ago).Format(time.RFC3339Nano)
	}
	return listing[api.AuditEvent]{
		none:   "No audit events.",
		header: "AT ACTOR ACTION TOPIC GROUP PRODUCER DETAIL",
		cells: func(e api.AuditEvent) row {
			return row{e.At, e.Actor, e.Action, e.Topic, e.Group, e.Producer, auditDetail(e.Detail)}
		},
		fetch: func(limit int, page string) ([]api.AuditEvent, string, error) {
			reply, err := s.api.ListAuditEvents(ctx, api.ListAuditEventsParams{Since: since, Actor: c.Actor, Topic: c.Topic, Limit: limit, Page: page})
			return reply.Events, reply.NextPage, err
		},
	}.print(s.printer, c.paging)
}

func auditDetail(detail map[string]any) string {
	if len(detail) == 0 {
		return ""
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // filters are full of < and >
	_ = encoder.Encode(detail)   // it came as JSON
	return strings.TrimSpace(text.String())
}
