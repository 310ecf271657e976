package repo

import (
	"context"
	"maps"
	"strings"
	"time"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/pgschema"
)

// Audit is the audit trail.
//
// An audited call carries its event in its context, and every write under that context stores the event in its own
// transaction. So a new operation is recorded without asking. A write may add to the event (describe, tally,
// describePut) or say that it has changed nothing (unchanged), and one that is no part of the call's change runs under
// Unaudited. Group commit has a context of its own, so an audited change cannot go through a batcher.
type Audit struct{ *database }

// auditedCall is the event of one call, as its committed writes have left it. They run one after another.
type auditedCall struct {
	event  mq.AuditEvent
	stored bool
}

type auditKey struct{}

// Audited returns a context whose writes store an event.
func Audited(ctx context.Context, event mq.AuditEvent) context.Context {
	event.ID = newID()
	return context.WithValue(ctx, auditKey{}, &auditedCall{event: event})
}

// Unaudited returns a context for the housekeeping that a call does on its way, which must not pass for its change.
func Unaudited(ctx context.Context) context.Context {
	return context.WithValue(ctx, auditKey{}, (*auditedCall)(nil))
}

func auditedCallOf(ctx context.Context) *auditedCall {
	call, _ := ctx.Value(auditKey{}).(*auditedCall)
	return call
}

// DescribeCall adds what a call asks for to the event that its writes will store.
func DescribeCall(ctx context.Context, detail mq.Detail) {
	if call := auditedCallOf(ctx); call != nil {
		call.event.Detail = merged(call.event.Detail, detail)
	}
}

func merged(a, b mq.Detail) mq.Detail {
	both := mq.Detail{}
	maps.Copy(both, a)
	maps.Copy(both, b)
	return both
}

// auditNotes are what one transaction adds to its call's event.
type auditNotes struct {
	detail    mq.Detail
	unchanged bool
	alsoIn    string // the schema of another namespace whose trail gets the event too
}

// describe adds to the detail of the call's event.
func (t *tx) describe(detail mq.Detail) { t.notes.detail = merged(t.notes.detail, detail) }

// tally adds to a count in the detail. The event so has the total of the steps that have committed, wherever the work
// stops.
func (t *tx) tally(name string, n int64) {
	if call := auditedCallOf(t.ctx); call != nil {
		before, _ := call.event.Detail[name].(int64)
		t.describe(mq.Detail{name: before + n})
	}
}

// unchanged says that the transaction changes nothing, and so leaves no event.
func (t *tx) unchanged() { t.notes.unchanged = true }

// auditAlsoIn puts the event of a change to the directory in the trail of the namespace that it concerns as well.
func (t *tx) auditAlsoIn(namespace string) {
	if namespace != t.space.namespace {
		t.notes.alsoIn = pgschema.Of(namespace)
	}
}

// describePut says what a PUT does to some settings, if anything. Any other call that is made as one, such as a
// pause, is recorded even if it changes nothing.
func (t *tx) describePut(created bool, before, after any) error {
	call := auditedCallOf(t.ctx)
	if call == nil {
		return nil
	}
	detail, err := mq.SettingsChange(created, before, after)
	if detail == nil && strings.HasPrefix(call.event.Action, "put") {
		t.unchanged()
	}
	t.describe(detail)
	return err
}

// audit queues storing the event of the call that a write belongs to, if there is one.
func (r *database) audit(t *tx) {
	call := auditedCallOf(t.ctx)
	if call == nil || t.notes.unchanged {
		return
	}
	e := call.event
	e.Detail = merged(e.Detail, t.notes.detail)
	t.storeEvent(e)
	t.after = append(t.after, func() {
		if !call.stored {
			r.events.Audited.emit(e.Action)
		}
		call.event = e
		call.stored = true
	})
}

// serverActor is the actor of a change that no call made.
const serverActor = "halfpast"

// auditOwn queues storing the event of a change that the server makes by itself, and that an operator must undo.
func (t *tx) auditOwn(e mq.AuditEvent) {
	e.ID = newID()
	e.Actor = serverActor
	t.storeEvent(e)
	t.after = append(t.after, func() { t.db.events.Audited.emit(e.Action) })
}

func (t *tx) storeEvent(e mq.AuditEvent) {
	const store = `INSERT INTO halfpast.audit_events (id, actor, actor_id, action, topic, "group", producer, detail)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (id) DO UPDATE SET detail = excluded.detail`
	row := []any{e.ID, e.Actor, e.ActorID, e.Action, e.Topic, e.Group, e.Producer, e.Detail}
	t.queue(store, row...)
	if t.notes.alsoIn != "" {
		// With a SELECT in place of VALUES, Citus commits the row on its worker together with the change.
		t.queue(pgschema.Rewrite(`INSERT INTO halfpast.audit_events (id, actor, actor_id, action, topic, "group", producer, detail)
			SELECT $1::bigint, $2::text, $3::text, $4::text, $5::text, $6::text, $7::text, $8::jsonb`, t.notes.alsoIn), row...)
	}
}

// EnsureStored stores the event of a call that works in steps, if it has found no step to make.
func (r Audit) EnsureStored(ctx context.Context) error {
	call := auditedCallOf(ctx)
	if call == nil || call.stored {
		return nil
	}
	return r.write(ctx, func(*tx) error { return nil })
}

// AuditFilter picks events. A field that is zero picks them all.
type AuditFilter struct {
	Since time.Time
	Actor string // a name or an id
	Topic string
}

// List returns a page of events, newest first.
func (r Audit) List(ctx context.Context, which AuditFilter, page mq.Page) (events []mq.AuditEvent, next *string, err error) {
	before := time.UnixMicro(page.After.N[0])
	if page.After.N[0] == 0 {
		before = r.Now().Add(mq.Forever)
	}
	ofTopic := `$1::text = ''`
	if which.Topic != "" { // a statement of its own, so that its plan uses the index
		ofTopic = `topic = $1`
	}
	err = r.read(ctx, func(t *tx) error {
		rows := t.queue(`
			SELECT id, at, actor, actor_id, action, topic, "group", producer, detail FROM halfpast.audit_events
			WHERE `+ofTopic+` AND at >= $2 AND (at, id) < ($3, $4) AND ($5::text = '' OR $5 IN (actor, actor_id))
			ORDER BY at DESC, id DESC LIMIT $6`, which.Topic, which.Since, before, page.After.N[1], which.Actor, page.Limit+1)
		collect(rows, &events, func(e *mq.AuditEvent) []any {
			return []any{&e.ID, &e.At, &e.Actor, &e.ActorID, &e.Action, &e.Topic, &e.Group, &e.Producer, &e.Detail}
		})
		return nil
	})
	events, next = mq.Fill(events, page, func(e mq.AuditEvent) mq.PageKey { return mq.PageKey{N: [3]int64{e.At.UnixMicro(), e.ID}} })
	return events, next, err
}
