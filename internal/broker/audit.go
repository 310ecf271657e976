package broker

import (
	"cmp"
	"context"

	"github.com/google/uuid"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/repo"
)

// Audited returns a context under which every call that writes also stores an event, in the same transaction.
func Audited(ctx context.Context, event mq.AuditEvent) context.Context {
	return repo.Audited(ctx, event)
}

// AuditEvents lists the audit trail.
func (b *Broker) AuditEvents(ctx context.Context, in api.ListAuditEventsParams, page mq.Page) (api.AuditPage, error) {
	which, err := parseAuditFilter(in)
	if err != nil {
		return api.AuditPage{}, err
	}
	events, next, err := b.repo.Audit.List(ctx, which, page)
	out := api.AuditPage{NextPage: next}
	for _, e := range events {
		out.Events = append(out.Events, api.AuditEvent{
			At: e.At, Actor: e.Actor, ActorID: mq.NonZero(e.ActorID), Action: e.Action,
			Topic: mq.NonZero(e.Topic), Group: mq.NonZero(e.Group), Producer: mq.NonZero(e.Producer), Detail: e.Detail,
		})
	}
	return out, err
}

func parseAuditFilter(in api.ListAuditEventsParams) (which repo.AuditFilter, err error) {
	which.Actor = mq.Deref(in.Actor)
	which.Topic = mq.Deref(in.Topic)
	if since := mq.Deref(in.Since); since != "" {
		which.Since, err = mq.ParseTime("since", since)
	}
	return which, cmp.Or(err, checkNameIfSent("actor", which.Actor), checkNameIfSent("topic", which.Topic))
}

func checkNameIfSent(field, name string) error {
	if name == "" {
		return nil
	}
	return mq.CheckName(field, name)
}

// describeSeek tells the trail where a seek goes. Its steps count what they do.
func describeSeek(ctx context.Context, in api.SeekRequest, s *repo.GroupStatus) {
	detail := mq.Detail{"redelivered": int64(0), "skipped": int64(0)}
	if in.To != nil {
		detail["to"] = *in.To
	} else {
		detail["offsets"] = in.Offsets
	}
	if in.Consumer != nil {
		detail["consumer"] = *in.Consumer
	}
	if s.Group.Mode == mq.ModeBroadcast {
		detail["consumers"] = len(s.States)
		detail["consumers_moved"] = int64(0)
	}
	repo.DescribeCall(ctx, detail)
}

// describeSelection tells the trail how dead letters were chosen. It leaves out an error's text, which may quote a body
// or a URL.
func describeSelection(ctx context.Context, in api.DeadLetterSelection, which repo.Selection) {
	detail := mq.Detail{"count": int64(0)}
	switch {
	case in.Ids != nil:
		detail["by"] = "ids"
		detail["ids"] = auditedIDs(which.IDs)
	case in.Error != nil:
		detail["by"] = "error"
	case in.ErrorEquals != nil:
		detail["by"] = "error_equals"
	default:
		detail["by"] = "all"
	}
	if which.Consumer != "" {
		detail["consumer"] = which.Consumer
	}
	repo.DescribeCall(ctx, detail)
}

// maxAuditedIDs bounds the size of an event, and so of a page of them.
const maxAuditedIDs = 100

func auditedIDs(ids [][16]byte) []uuid.UUID {
	kept := make([]uuid.UUID, min(len(ids), maxAuditedIDs))
	for i := range kept {
		kept[i] = ids[i]
	}
	return kept
}
