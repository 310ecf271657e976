package repo

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

// Nodes is how the nodes of one database learn of each other.
type Nodes struct{ *database }

const (
	hintChannel     = "halfpast"
	maxHintBytes    = 7900 // NOTIFY takes under 8,000
	listenerPing    = 2 * time.Second
	listenerTimeout = 3 * time.Second
)

// Heartbeat is what a node learns about once a second.
type Heartbeat struct {
	Era   int64
	Peers bool // other nodes are listening for hints
	Ended int  // stuck sessions that this call ended
}

// Heartbeat reads the database's clock, and ends any session of ours that holds locks while its node is frozen or cut off.
// Session timeouts cannot do that: they do not run in the middle of a pipeline, nor survive a pooler.
func (r Nodes) Heartbeat(ctx context.Context) (p Heartbeat, err error) {
	ctx, cancel := context.WithTimeout(ctx, listenerTimeout)
	defer cancel()
	err = r.run(ctx, r.watch, "", func(t *tx) error {
		var now, era time.Time
		sent := time.Now()
		t.queue(`SELECT clock_timestamp(), pg_postmaster_start_time()`).scan(&now, &era)
		if err := t.flush(); err != nil {
			return err
		}
		r.clock.observe(sent, now, time.Now())
		p.Era = era.UnixMicro()
		t.queue(`
			SELECT count(*) FILTER (WHERE application_name = $2 AND pid <> $3) > 0,
			       count(*) FILTER (WHERE CASE
			           WHEN (application_name = $1 AND usename = current_user AND wait_event_type = 'Client'
			                 AND xact_start < now() - interval '4 s' AND state_change < now() - interval '2 s') IS NOT TRUE THEN false
			           WHEN backend_xid IS NOT NULL OR pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory')
			           THEN pg_terminate_backend(pid) END)
			FROM pg_stat_activity WHERE datname = current_database()`,
			applicationName, listenerName, int32(r.listenerPID.Load())).scan(&p.Peers, &p.Ended)
		return nil
	})
	return p, err
}

// Notify sends hints to the other nodes. It is never part of a write, as a commit that notifies takes a lock on the
// whole cluster; and it does not wait for the disk, as a lost hint costs only time.
func (r Nodes) Notify(ctx context.Context, sender string, hints []string) error {
	return r.run(ctx, r.pool, beginWrite, func(t *tx) error {
		t.queue(`SELECT set_config('synchronous_commit', 'off', true)`)
		payload := sender
		for i, hint := range hints {
			payload += " " + hint
			if i == len(hints)-1 || len(payload)+len(hints[i+1]) >= maxHintBytes {
				t.queue(`SELECT pg_notify($1, $2)`, hintChannel, payload)
				payload = sender
			}
		}
		return nil
	})
}

// Listen calls up once it is listening, and then hear with each notice, until its connection fails or ctx ends.
func (r Nodes) Listen(ctx context.Context, up func(), hear func(sender string, hints []string)) error {
	config := r.pool.Config().ConnConfig
	config.RuntimeParams["application_name"] = listenerName
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	defer func() { _ = conn.PgConn().Conn().Close() }() // a polite Close could wait on a dead link
	r.listenerPID.Store(conn.PgConn().PID())
	call := func(sql string) error {
		ctx, cancel := context.WithTimeout(ctx, listenerTimeout)
		defer cancel()
		_, err := conn.Exec(ctx, sql)
		return err
	}
	if err := call(`LISTEN ` + hintChannel); err != nil {
		return err
	}
	up()
	for {
		wait, cancel := context.WithTimeout(ctx, listenerPing)
		notice, err := conn.WaitForNotification(wait)
		cancel()
		if err == nil {
			sender, hints, _ := strings.Cut(notice.Payload, " ")
			hear(sender, strings.Fields(hints))
		} else if errors.Is(err, context.DeadlineExceeded) {
			err = call(`;`) // a link that drops traffic looks just like a quiet one
		}
		if err != nil {
			return err
		}
	}
}
