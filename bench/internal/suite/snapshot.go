package suite

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/halfpast/halfpast/bench/internal/body"
	"github.com/halfpast/halfpast/bench/internal/load"
	"github.com/halfpast/halfpast/bench/internal/report"
	"github.com/halfpast/halfpast/bench/internal/rig"
)

const (
	// maxDatabase, in MiB, ends a run before it takes 30 GB of disk with its write-ahead log.
	maxDatabase = 22 << 10
	// snapshotBacklog keeps publishers from running away from consumers that have slowed down.
	snapshotBacklog = 10_000
)

// Snapshot runs single publishes with live consumers while another client holds a snapshot, as pg_dump does, so that
// vacuum can remove nothing. Its bodies are of 100 bytes, to bound the disk that this takes.
func Snapshot(ctx context.Context, r *rig.Rig, o Options, out *report.Report) {
	for _, c := range contenders {
		if o.wants(c.name) && (c.name == "halfpast" || c.name == baselineName) {
			scaleCase{name: c.title, run: c.holdSnapshot, once: true}.measure(ctx, r, o, out)
		}
	}
}

func (c contender) holdSnapshot(t trial) {
	db, bodies := t.Database(), body.New("small")
	run := load.New(t.Turn, c.open(setup{Turn: t.Turn, db: db, bodies: bodies}), bodies)
	run.MaxBacklog = snapshotBacklog
	finish, stop := run.Consume(load.Consumers), run.Flood(load.Singles)
	t.Sleep(t.Duration)

	holder := t.Connect(db.URL)
	_, err := holder.Exec(t.Ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM pg_class")
	t.Must(err)
	t.Start(func(t *rig.Turn) {
		for db.Size(t) < maxDatabase {
			t.Sleep(5 * time.Second)
		}
		t.Failf("the database has passed %d MiB; choose a shorter -hold", maxDatabase)
	})
	var rates [10]float64
	window := t.Hold / time.Duration(len(rates))
	for i := range rates {
		start, before := time.Now(), run.Ledger.Received()
		t.Sleep(window)
		rates[i] = float64(run.Ledger.Received()-before) / time.Since(start).Seconds()
		t.record(fmt.Sprintf("Live messages, %s to %s", window*time.Duration(i), window*time.Duration(i+1)), rates[i], report.Rate)
	}
	// This fails if the snapshot was lost on the way.
	_, err = holder.Exec(t.Ctx, "COMMIT")
	t.Must(err)
	if rates[0] == 0 {
		t.Failf("no message got through in the first %s", window)
	}
	t.record("The last tenth, against the first", 100*rates[len(rates)-1]/rates[0], report.Percent)
	t.record("Database at the end", db.Size(t.Turn), report.MiB)
	log.Printf("%s: checking %d messages", c.title, run.Ledger.Issued())
	stop()
	finish()
}
