package repo

import (
	"cmp"
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/mq/group"
)

// Parked is a retry that waits in a row of its own.
type Parked struct {
	group.Retry
	Consumer string
}

// Parked returns a group's parked retries, from after the given one.
func (r States) Parked(ctx context.Context, groupID int64, after Parked, limit int) (parked []Parked, err error) {
	err = r.read(ctx, func(t *tx) error {
		rows := t.queue(`
			SELECT consumer, letter, queue, "offset", failures, due_ms, error FROM halfpast.retries
			WHERE group_id = $1 AND (consumer, letter, queue, "offset") > ($2, $3, $4::bigint, $5)
			ORDER BY consumer, letter, queue, "offset" LIMIT $6`, groupID, after.Consumer, after.Letter, after.Queue, after.Offset, limit)
		collect(rows, &parked, func(p *Parked) []any {
			return []any{&p.Consumer, &p.Letter, &p.Queue, &p.Offset, &p.Failures, &p.Due, &p.Error}
		})
		return nil
	})
	return parked, err
}

// Errors returns the last errors of messages that hold something up in a state.
func (r States) Errors(ctx context.Context, state *StateStatus, places []Place) (causes map[Place]string, err error) {
	err = r.read(ctx, func(t *tx) error {
		causes, err = t.holdUpErrors(state.Machine, state.Consumer, places)
		return err
	})
	return causes, err
}

// holdUpErrors returns errors as they will be once a step is stored.
func (t *tx) holdUpErrors(m *group.Machine, consumer string, places []Place) (map[Place]string, error) {
	causes := map[Place]string{}
	rows := t.queue(`
		SELECT u.queue, u.n, error FROM unnest($3::int[], $4::bigint[]) u (queue, n), LATERAL (
		    SELECT error FROM halfpast.hold_up_errors
		    WHERE group_id = $1 AND consumer = $2 AND queue = u.queue AND "offset" = u.n OFFSET 0) e`,
		m.Group.ID, consumer,
		mapSlice(places, func(p Place) int32 { return int32(p.Queue) }),
		mapSlice(places, func(p Place) int64 { return p.Offset }))
	rows.each(func(row pgx.Row) error {
		var place Place
		var cause string
		err := row.Scan(&place.Queue, &place.Offset, &cause)
		causes[place] = cause
		return err
	})
	if err := t.flush(); err != nil {
		return nil, err
	}
	for _, place := range places {
		if cause, changed := m.Errors[group.Position(place)]; changed {
			causes[place] = cause
		}
	}
	return causes, nil
}

// RetryNow ends every backoff of one state.
func (r States) RetryNow(ctx context.Context, g *mq.Group, consumer string) error {
	return r.change(ctx, g, consumer, func(t *tx, m *group.Machine) error {
		t.queue(`UPDATE halfpast.retries SET due_ms = $3 WHERE group_id = $1 AND consumer = $2 AND due_ms > $3`, g.ID, consumer, m.Now())
		m.RetryNow()
		return nil
	})
}

// Skip dead-letters those of the places that hold something up in one state, and returns how many.
func (r States) Skip(ctx context.Context, g *mq.Group, consumer string, places []Place) (int64, error) {
	var skipped int64
	err := r.change(ctx, g, consumer, func(t *tx, m *group.Machine) error {
		skipped = 0
		causes, err := t.holdUpErrors(m, consumer, places)
		if err != nil {
			return err
		}
		for _, p := range places {
			if m.Skip(p.Queue, p.Offset) {
				letter := &m.DeadLetters[len(m.DeadLetters)-1]
				letter.Error = cmp.Or(letter.Error, causes[p])
				skipped++
			}
		}
		t.tally("count", skipped)
		return nil
	})
	return skipped, err
}

// StoreDeadLetters stores the dead letters that a status's expired leases have made. With no consumer left, nothing
// else would.
func (r States) StoreDeadLetters(ctx context.Context, s *GroupStatus) error {
	for _, state := range s.States {
		if len(state.DeadLetters) == 0 {
			continue
		}
		if err := r.change(Unaudited(ctx), s.Group, state.Consumer, func(*tx, *group.Machine) error { return nil }); err != nil {
			return err
		}
	}
	return nil
}
