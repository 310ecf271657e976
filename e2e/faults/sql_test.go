//go:build unix

package faults

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/halfpast/halfpast/e2e/faults/history"
)

const (
	sqlRolledBack event = "SQL publish rolled back"
	sqlDelayed    event = "SQL publish of a named timer"
	sqlReplaced   event = "SQL publish that replaced a timer"
)

var errChangedMind = errors.New("rolled back")

// sqlMessage is one call of halfpast.publish.
type sqlMessage struct {
	history.Message
	timer *string
	delay *time.Duration
}

// startSQL starts two applications, so that their transactions commit in another order than they published in.
func (r *run) startSQL() {
	pool, err := pgxpool.New(r.t.Context(), r.databaseURL)
	must(r.t, err)
	r.startProducers("sql", 2, time.Second, func(c *client, ctx context.Context) { c.sendSQL(ctx, pool) })
	r.beforeAudit = append(r.beforeAudit, func(*client) { pool.Close() })
}

// sendSQL publishes plain messages, or a named timer that it may then cancel, or two timers under one name.
func (c *client) sendSQL(ctx context.Context, pool *pgxpool.Pool) {
	notes, _ := c.draft(2)
	first, second := sqlMessage{Message: notes[0]}, sqlMessage{Message: notes[1]}
	delay := between(c.random, 200*time.Millisecond, 2*time.Second).Truncate(time.Millisecond)
	switch c.random.IntN(4) {
	case 0:
		second.setTimer(second.Label, delay)
		if c.transact(pool, first, second).Outcome == history.OK {
			c.saw(sqlDelayed, 1)
		}
		if c.chance(2) {
			c.cancel(ctx, second.Message)
		}
	case 1:
		// If the first is not replaced, it is still pending in the drain.
		first.setTimer(first.Label, time.Hour)
		second.setTimer(first.Label, delay)
		op := c.transact(pool, first, second)
		if op.Outcome == history.OK {
			c.saw(sqlReplaced, 1)
		}
		if op.Outcome != history.Failed {
			op.Kind = history.Cancel
			op.Messages = op.Messages[:1]
			c.record(op)
		}
	default:
		c.transact(pool, first, second)
	}
}

func (m *sqlMessage) setTimer(name string, delay time.Duration) {
	m.timer = &name
	m.delay = &delay
	m.Due = time.Now().Add(delay)
}

// transact publishes in one transaction, which it mostly commits, and records that.
func (c *client) transact(pool *pgxpool.Pool, messages ...sqlMessage) history.Op {
	ctx, cancel := context.WithTimeout(c.t.Context(), c.timeout)
	defer cancel()
	op := history.Op{Kind: history.PublishSQL, Outcome: history.Failed, Client: c.name, Start: time.Now()}
	for _, m := range messages {
		op.Messages = append(op.Messages, m.Message)
	}
	err := pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		for i, m := range messages {
			publish := `SELECT ` + c.schema + `.publish($1, $2::text, order_key => nullif($3, ''), timer => $4, delay => $5)::text`
			if err := tx.QueryRow(ctx, publish, c.topic, strconv.Quote(m.Label), m.Key, m.timer, m.delay).Scan(&op.Messages[i].ID); err != nil {
				return err
			}
		}
		c.rest(ctx, 0, 300*time.Millisecond)
		if c.chance(4) {
			c.saw(sqlRolledBack, 1)
			return errChangedMind
		}
		op.Committing = time.Now()
		op.Outcome = history.Unknown
		return nil
	})
	op.End = time.Now()
	if err == nil {
		op.Outcome = history.OK
	} else {
		op.Note = fmt.Sprintf("(%v)", err)
	}
	c.record(op)
	for _, m := range messages {
		if err == nil && m.timer == nil {
			c.owe(func(stored history.Message) bool { return stored.Label == m.Label })
		}
	}
	return op
}
