package system

import (
	"context"
	"log/slog"
	"runtime"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/halfpast/halfpast/bench/internal/rig"
)

// riverCooldown replaces River's 100 ms between fetches, and between notifications.
const riverCooldown = 10 * time.Millisecond

type riverQueue struct {
	pool     *pgxpool.Pool
	inserter *river.Client[pgx.Tx]
}

// riverArgs is a body as it stands.
type riverArgs []byte

func (riverArgs) Kind() string                   { return "message" }
func (a riverArgs) MarshalJSON() ([]byte, error) { return a, nil }
func (*riverArgs) UnmarshalJSON([]byte) error    { return nil }

// River is a job queue, which runs inside its clients.
func River(t *rig.Turn, db rig.Database) System {
	pool := t.Pool(db.URL, nil)
	quiet := slog.New(slog.DiscardHandler)
	migrator, err := rivermigrate.New(riverpgxv5.New(pool), &rivermigrate.Config{Logger: quiet})
	t.Must(err)
	_, err = migrator.Migrate(t.Ctx, rivermigrate.DirectionUp, nil)
	t.Must(err)
	inserter, err := river.NewClient(riverpgxv5.New(pool), &river.Config{FetchCooldown: riverCooldown, Logger: quiet})
	t.Must(err)
	return &riverQueue{pool, inserter}
}

func (q *riverQueue) Publisher(t *rig.Turn) Publish {
	return func(bodies [][]byte, due time.Time) {
		opts := &river.InsertOpts{ScheduledAt: due}
		if len(bodies) == 1 {
			_, err := q.inserter.Insert(t.Ctx, riverArgs(bodies[0]), opts)
			t.Must(err)
			return
		}
		jobs := make([]river.InsertManyParams, len(bodies))
		for i, body := range bodies {
			jobs[i] = river.InsertManyParams{Args: riverArgs(body), InsertOpts: opts}
		}
		_, err := q.inserter.InsertManyFast(t.Ctx, jobs)
		t.Must(err)
	}
}

// Consume runs a client for each core, as a client fetches over one connection. Between them they have a worker for
// each message that the consumers could hold.
func (q *riverQueue) Consume(t *rig.Turn, consumers int, sink Sink) {
	clients := min(runtime.NumCPU(), consumers)
	t.Each(clients, func(t *rig.Turn, _ int) { q.work(t, consumers*prefetch/clients, sink) })
}

func (q *riverQueue) work(t *rig.Turn, maxWorkers int, sink Sink) {
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(_ context.Context, job *river.Job[riverArgs]) error {
		sink(job.EncodedArgs)
		return nil
	}))
	client, err := river.NewClient(riverpgxv5.New(q.pool), &river.Config{
		FetchCooldown:     riverCooldown,
		FetchPollInterval: pollInterval,
		Logger:            slog.New(slog.DiscardHandler),
		Queues:            map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: maxWorkers}},
		Workers:           workers,
	})
	t.Must(err)
	t.Must(client.Start(t.Ctx))
	<-client.Stopped()
}

func (q *riverQueue) Analyse(t *rig.Turn) {
	_, err := q.pool.Exec(t.Ctx, "ANALYZE river_job")
	t.Must(err)
}

func (q *riverQueue) Unsettled(t *rig.Turn) (n int) {
	t.Must(q.pool.QueryRow(t.Ctx, `SELECT count(*) FROM river_job WHERE state <> 'completed'`).Scan(&n))
	return n
}
