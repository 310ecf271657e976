package repo

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/cadence"
)

// Nodes is how the nodes of one database learn of each other.
type Nodes struct{ *database }

const (
	hintChannel     = "halfpast"
	maxHintBytes    = 7900 // NOTIFY takes under 8,000
	listenerPing    = 2 * time.Second
	listenerTimeout = 3 * time.Second
)

// Notify sends hints to the other nodes. It is never part of a write, as a commit that notifies takes a lock on the
// whole cluster; and it does not wait for the disk, as a lost hint costs only time.
func (r Nodes) Notify(ctx context.Context, sender string, hints []string) error {
	return r.write(ctx, func(t *tx) error {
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

var errStarved = errors.New("the database gives this node so few connections that requests need the listener's")

// Listen calls up once it is listening, and then hear with each notice, until its connection fails or ctx ends.
func (r Nodes) Listen(ctx context.Context, up func(), hear func(sender string, hints []string)) error {
	if r.home.starved() {
		return errStarved
	}
	conn, err := pgx.ConnectConfig(ctx, r.home.pool.Config().ConnConfig)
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
	// Other nodes know by this name that they are not alone. It comes after the pid is noted, or this one would too.
	if err := call(`SET application_name = '` + listenerName + `'; LISTEN ` + hintChannel); err != nil {
		return err
	}
	up()
	for !r.home.starved() {
		wait, cancel := context.WithTimeout(ctx, cadence.Node().Until(listenerPing))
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
	return errStarved
}
