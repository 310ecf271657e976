package localpg

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	// defaultReserve is the free space that a Guard keeps, unless that is over a quarter of the disk.
	defaultReserve = 512 << 20

	measureEvery = 100 * time.Millisecond
	tidyEvery    = time.Second
)

// walSettings keep the write-ahead log to an eighth of a small disk. PostgreSQL stops when it cannot extend that.
func walSettings(diskBytes int64) map[string]string {
	const leastMB, usualLeastMB, mostMB = 32, 80, 4096
	most := min(max(diskBytes>>20/8, leastMB), mostMB)
	return map[string]string{"max_wal_size": fmt.Sprint(most, "MB"), "min_wal_size": fmt.Sprint(min(most, usualLeastMB), "MB")}
}

// Guard says when to stop adding data, so that the disk never fills. On a full one even a delete fails.
//
// Deleting rows seldom gives space back to the disk: PostgreSQL keeps the emptied pages for new rows. So below the
// reserve the guard looks for such pages, and lets data in for as long as it goes there and not into new blocks.
// Pages belong to one table, so that is decided for each schema.
type Guard struct {
	server  *Server
	table   string
	reserve int64

	verdict atomic.Pointer[verdict]
	free    atomic.Int64
	reuse   atomic.Pointer[reuse] // nil unless some table has empty pages

	// The last error of each kind of tidying. Until it works again, no data is let in below the reserve.
	checkpointErr, reclaimErr atomic.Pointer[error]
}

// verdict is the result of one look at the disk.
type verdict struct {
	refusal error
	except  []string // schemas that may add data all the same
}

// reuse names the schemas whose table has empty pages.
type reuse struct {
	schemas []string
	above   int64 // the free space below which that is no longer believed, as the files have grown
}

// Guard returns a guard of the server's disk, which needs its Run running. table names the one in each schema where
// most of the data goes. reserve is in bytes, and 0 asks for the default.
func (s *Server) Guard(table string, reserve int64) (*Guard, error) {
	_, total, err := DiskSpace(s.cluster.dir)
	if err != nil {
		return nil, fmt.Errorf("measure the disk of %s: %w", s.cluster.dir, err)
	}
	if reserve == 0 {
		reserve = min(defaultReserve, total/4)
	}
	g := &Guard{server: s, table: table, reserve: reserve}
	g.measure()
	return g, nil
}

// Room fails while no data should be added to a schema. It costs one load from memory.
func (g *Guard) Room(schema string) error {
	v := g.verdict.Load()
	if slices.Contains(v.except, schema) {
		return nil
	}
	return v.refusal
}

func load(p *atomic.Pointer[error]) error {
	if err := p.Load(); err != nil {
		return *err
	}
	return nil
}

// Run watches the disk until ctx ends. wait sleeps for at most a period, and reports whether to go on.
func (g *Guard) Run(ctx context.Context, wait func(context.Context, time.Duration) bool) {
	var all sync.WaitGroup
	defer all.Wait()
	all.Go(func() { g.tidy(ctx, g.checkpoint, &g.checkpointErr) })
	all.Go(func() { g.tidy(ctx, new(reclaimer{Guard: g}).step, &g.reclaimErr) })
	for wait(ctx, measureEvery) {
		g.measure()
	}
}

func (g *Guard) measure() { g.verdict.Store(new(g.judge())) }

func (g *Guard) judge() verdict {
	dir := g.server.cluster.dir
	free, _, err := DiskSpace(dir)
	if err != nil {
		return verdict{refusal: fmt.Errorf("measure the disk of %s: %w", dir, err)}
	}
	g.free.Store(free)
	if free >= g.reserve {
		g.reuse.Store(nil)
		return verdict{}
	}
	low := fmt.Errorf("the disk of %s has %d MiB free, and %d MiB are kept in reserve", dir, free>>20, g.reserve>>20)
	if err := errors.Join(load(&g.checkpointErr), load(&g.reclaimErr)); err != nil {
		return verdict{refusal: fmt.Errorf("%w; tidying failed: %w", low, err)}
	}
	if reuse := g.reuse.Load(); reuse != nil && free >= reuse.above {
		return verdict{refusal: low, except: reuse.schemas}
	}
	return verdict{refusal: low}
}

// tidy repeats a step while the disk is below the reserve, for a fifth of the time at most.
func (g *Guard) tidy(ctx context.Context, step func(context.Context, *pgx.Conn) error, outcome *atomic.Pointer[error]) {
	var took time.Duration
	for pause(ctx, max(tidyEvery, 4*took)) {
		started := time.Now()
		var err error
		if g.free.Load() < g.reserve {
			err = g.connected(ctx, step)
		}
		outcome.Store(&err)
		took = time.Since(started)
	}
}

func (g *Guard) connected(ctx context.Context, step func(context.Context, *pgx.Conn) error) error {
	conn, err := pgx.Connect(ctx, g.server.URL())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return step(ctx, conn)
}

// checkpoint lets PostgreSQL reuse its log's files. Deletes and settles write to the log, and would use up the reserve.
func (g *Guard) checkpoint(ctx context.Context, conn *pgx.Conn) error {
	var written int64
	err := conn.QueryRow(ctx, `SELECT (pg_current_wal_lsn() - redo_lsn)::bigint FROM pg_control_checkpoint()`).Scan(&written)
	if err != nil || written < g.reserve/8 {
		return err
	}
	_, err = conn.Exec(ctx, `CHECKPOINT`)
	return err
}

// reclaimer turns deleted rows into room.
type reclaimer struct {
	*Guard
	deleted int64 // how many rows had ever been deleted at the last vacuum, plus one so that zero means never
}

func (r *reclaimer) step(ctx context.Context, conn *pgx.Conn) error {
	var deleted int64
	err := conn.QueryRow(ctx, `SELECT coalesce(sum(pg_stat_get_tuples_deleted(oid)), 0) + 1 FROM pg_class WHERE relname = $1`, r.table).Scan(&deleted)
	if err != nil {
		return err
	}
	was := r.reuse.Load()
	usedUp := was != nil && r.free.Load() < was.above
	if deleted == r.deleted && !usedUp {
		return nil
	}

	// The tables are set not to give their empty ends back, as that takes a lock. Now it is worth it.
	if _, err := conn.Exec(ctx, `VACUUM (TRUNCATE)`); err != nil {
		return err
	}
	schemas, err := r.schemasWithEmptyPages(ctx, conn, r.reserve/8)
	if err != nil {
		return err
	}
	r.deleted = deleted

	// Indexes and other tables may grow by a little of the reserve each time, and never by the last quarter.
	above := r.free.Load() - r.reserve/16
	if was != nil && !usedUp {
		above = was.above
	}
	if len(schemas) == 0 || above < r.reserve/4 {
		r.reuse.Store(nil)
	} else {
		r.reuse.Store(&reuse{schemas, above})
	}
	return nil
}

// schemasWithEmptyPages returns the schemas whose table has at least so many bytes of them.
func (r *reclaimer) schemasWithEmptyPages(ctx context.Context, conn *pgx.Conn, least int64) (schemas []string, err error) {
	rows, _ := conn.Query(ctx, `
		SELECT n.nspname, c.oid::regclass::text, c.reltoastrelid::regclass::text FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE c.relname = $1 AND c.reltoastrelid <> 0 AND pg_table_size(c.oid) >= $2`, r.table, least)
	tables, err := pgx.CollectRows(rows, pgx.RowToStructByPos[struct{ Schema, Name, Toast string }])
	if err != nil {
		return nil, err
	}
	for _, table := range tables {
		var empty int64
		if err := conn.QueryRow(ctx, `SELECT `+emptyBytes(table.Name)+` + `+emptyBytes(table.Toast)).Scan(&empty); err != nil {
			return nil, err
		}
		if empty >= least {
			schemas = append(schemas, table.Schema)
		}
	}
	return schemas, nil
}

// emptyBytes is the SQL for the size of a table's pages that have no row.
func emptyBytes(table string) string {
	return fmt.Sprintf(`(SELECT pg_relation_size('%s') - current_setting('block_size')::bigint * count(*)
		FROM (SELECT DISTINCT (ctid::text::point)[0] FROM %[1]s) pages)`, table)
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
