package system

import (
	"context"
	"crypto/rand"
	"log"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/halfpast/halfpast/bench/internal/rig"
)

// table is a queue in PostgreSQL that consumers poll.
type table struct {
	pool *pgxpool.Pool

	insertOne, insertMany string // of a body or bodies, and a due time or NULL
	claim                 string // of a limit; returns ids and bodies
	remove                string // of ids
	name                  string
}

// The tables start empty and grow faster than autovacuum analyses them. A sequential scan planned at the start would
// be kept, and would cost these peers far more than it does in a database that has run for a while.
var tableSettings = map[string]string{"enable_seqscan": "off", "jit": "off"}

// Baseline is the queue that people write themselves: a row for each message, claimed with SKIP LOCKED.
func Baseline(t *rig.Turn, db rig.Database) System {
	pool := t.Pool(db.URL, tableSettings)
	_, err := pool.Exec(t.Ctx, `
		CREATE TABLE queue (
			id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
			visible_at timestamptz NOT NULL,
			body bytea NOT NULL
		);
		CREATE INDEX ON queue (visible_at)`)
	t.Must(err)
	return &table{
		pool:       pool,
		insertOne:  `INSERT INTO queue (body, visible_at) VALUES ($1, coalesce($2, now()))`,
		insertMany: `INSERT INTO queue (body, visible_at) SELECT unnest($1::bytea[]), coalesce($2, now())`,
		claim: `
			UPDATE queue SET visible_at = now() + interval '30 seconds'
			WHERE id = ANY (ARRAY(
				SELECT id FROM queue WHERE visible_at <= now() ORDER BY visible_at LIMIT $1 FOR UPDATE SKIP LOCKED))
			RETURNING id, body`,
		remove: `DELETE FROM queue WHERE id = ANY ($1)`,
		name:   "queue",
	}
}

// PGMQ makes a queue of its own, for the turn, in a database that has PGMQ. The role must be allowed to checkpoint.
func PGMQ(t *rig.Turn, url string) System {
	pool := t.Pool(url, tableSettings)
	name := uniqueName()
	_, err := pool.Exec(t.Ctx, `SELECT pgmq.create($1)`, name)
	t.Must(err)
	t.Defer(func() {
		if _, err := pool.Exec(context.Background(), `SELECT pgmq.drop_queue($1)`, name); err != nil {
			log.Printf("drop the PGMQ queue %s: %v", name, err)
		}
	})
	_, err = pool.Exec(t.Ctx, `CHECKPOINT`)
	t.Must(err)
	return &table{
		pool:       pool,
		insertOne:  `SELECT pgmq.send('` + name + `', $1::jsonb, NULL::jsonb, coalesce($2, now()))`,
		insertMany: `SELECT pgmq.send_batch('` + name + `', $1::jsonb[], NULL::jsonb[], coalesce($2, now()))`,
		claim:      `SELECT msg_id, message::text FROM pgmq.read('` + name + `', 30, $1)`,
		remove:     `SELECT pgmq.delete('` + name + `', $1::bigint[])`,
		name:       "pgmq.q_" + name,
	}
}

// uniqueName names a queue on a server that is not ours.
func uniqueName() string { return "bench_" + strings.ToLower(rand.Text()) }

func (q *table) Publisher(t *rig.Turn) Publish {
	var params [2][]byte
	return func(bodies [][]byte, due time.Time) {
		at := pgtype.Timestamptz{Time: due, Valid: !due.IsZero()}
		if len(bodies) == 1 {
			_, err := q.pool.Exec(t.Ctx, q.insertOne, bodies[0], at)
			t.Must(err)
			return
		}
		t.Must(q.pool.AcquireFunc(t.Ctx, func(conn *pgxpool.Conn) error {
			return execReusing(t.Ctx, conn.Conn(), q.insertMany, params[:], pgtype.FlatArray[[]byte](bodies), at)
		}))
	}
}

// execReusing is Exec with the caller's buffers for the parameters. Exec grows a new one for each batch, which takes
// about as long as sending it.
func execReusing(ctx context.Context, conn *pgx.Conn, sql string, params [][]byte, args ...any) error {
	statement, err := conn.Prepare(ctx, sql, sql) // the connection remembers it
	if err != nil {
		return err
	}
	for i, arg := range args {
		params[i], err = conn.TypeMap().Encode(statement.ParamOIDs[i], pgx.BinaryFormatCode, arg, params[i][:0])
		if err != nil {
			return err
		}
	}
	_, err = conn.PgConn().ExecStatement(ctx, statement, params, []int16{pgx.BinaryFormatCode}, nil).Close()
	return err
}

func (q *table) Consume(t *rig.Turn, consumers int, sink Sink) {
	t.Each(consumers, func(t *rig.Turn, i int) {
		// Pollers that are out of step find a message sooner.
		t.Sleep(pollInterval * time.Duration(i) / time.Duration(consumers))
		var ids []int64
		for {
			if ids = q.receive(t, ids[:0], sink); len(ids) == 0 {
				t.Sleep(pollInterval)
				continue
			}
			_, err := q.pool.Exec(t.Ctx, q.remove, ids)
			t.Must(err)
		}
	})
}

func (q *table) receive(t *rig.Turn, ids []int64, sink Sink) []int64 {
	rows, err := q.pool.Query(t.Ctx, q.claim, receiveMax)
	t.Must(err)
	var (
		id   int64
		body pgtype.DriverBytes // not copied
	)
	_, err = pgx.ForEachRow(rows, []any{&id, &body}, func() error {
		ids = append(ids, id)
		sink(body)
		return nil
	})
	t.Must(err)
	return ids
}

func (q *table) Analyse(t *rig.Turn) {
	_, err := q.pool.Exec(t.Ctx, "ANALYZE "+q.name)
	t.Must(err)
}

func (q *table) Unsettled(t *rig.Turn) (n int) {
	t.Must(q.pool.QueryRow(t.Ctx, "SELECT count(*) FROM "+q.name).Scan(&n))
	return n
}
