package rig

import (
	"context"
	"fmt"
	"log"
	"net/url"
	"strings"
	"time"

	toxiproxy "github.com/Shopify/toxiproxy/v2"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/rs/zerolog"
)

// PoolSize is the number of connections of each peer that lives in PostgreSQL.
const PoolSize = 16

// Database is a database that lasts as long as its turn.
type Database struct {
	URL  string
	name string
}

// Database creates an empty database and takes a checkpoint, so that no turn pays for an earlier one's writes.
func (t *Turn) Database() Database {
	name := fmt.Sprintf("turn_%d", t.Rig.databases.Add(1))
	_, err := t.Rig.admin.Exec(t.Ctx, "CREATE DATABASE "+name)
	t.Must(err)
	t.Defer(func() {
		if _, err := t.Rig.admin.Exec(context.Background(), "DROP DATABASE "+name+" WITH (FORCE)"); err != nil {
			log.Printf("drop %s: %v", name, err)
		}
	})
	t.Checkpoint()
	address, err := url.Parse(t.Rig.postgres.URL())
	t.Must(err)
	address.Path = name
	return Database{URL: address.String(), name: name}
}

// Checkpoint puts all that PostgreSQL has written on disk.
func (t *Turn) Checkpoint() {
	_, err := t.Rig.admin.Exec(t.Ctx, "CHECKPOINT")
	t.Must(err)
}

// Connect opens a connection for the rest of the turn.
func (t *Turn) Connect(address string) *pgx.Conn {
	conn, err := pgx.Connect(t.Ctx, address)
	t.Must(err)
	t.Defer(func() { conn.Close(context.Background()) })
	return conn
}

// Pool opens all of a pool's connections, for the rest of the turn.
func (t *Turn) Pool(address string, settings map[string]string) *pgxpool.Pool {
	config, err := pgxpool.ParseConfig(address)
	t.Must(err)
	config.MinConns, config.MaxConns = PoolSize, PoolSize
	for name, value := range settings {
		config.ConnConfig.RuntimeParams[name] = value
	}
	pool, err := pgxpool.NewWithConfig(t.Ctx, config)
	t.Must(err)
	t.Defer(pool.Close)
	for range PoolSize {
		conn, err := pool.Acquire(t.Ctx)
		t.Must(err)
		defer conn.Release()
	}
	return pool
}

// Distant returns the same database behind a proxy that adds a delay to every round trip.
func (d Database) Distant(t *Turn, delay time.Duration) Database {
	address, err := url.Parse(d.URL)
	t.Must(err)
	server := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	proxy := toxiproxy.NewProxy(server, d.name, "127.0.0.1:0", address.Host)
	t.Must(proxy.Start())
	t.Defer(proxy.Stop)
	toxic := fmt.Sprintf(`{"type": "latency", "attributes": {"latency": %d}}`, delay.Milliseconds())
	_, err = proxy.Toxics.AddToxicJson(strings.NewReader(toxic))
	t.Must(err)
	address.Host = proxy.Listen
	return Database{URL: address.String(), name: d.name}
}

// Activity holds counters that only grow.
type Activity struct {
	// Transactions and Blocks (read from cache or disk) are one database's, and lag by up to [ActivityLag].
	Transactions, Blocks float64
	// Writes (transactions that wrote or locked a row) are the whole server's, and exact.
	Writes float64
}

// ActivityLag is how long an idle PostgreSQL process keeps its counts to itself.
const ActivityLag = 11 * time.Second

// Activity asks from another database, so that asking does not count.
func (d Database) Activity(t *Turn) (a Activity) {
	t.Must(t.Rig.admin.QueryRow(t.Ctx, `
		SELECT xact_commit + xact_rollback, blks_hit + blks_read,
			pg_snapshot_xmax(pg_current_snapshot())::text::bigint
		FROM pg_stat_database WHERE datname = $1`, d.name).Scan(&a.Transactions, &a.Blocks, &a.Writes))
	return a
}

// WAL is how many bytes of write-ahead log the whole server has written.
func (t *Turn) WAL() (bytes float64) {
	t.Must(t.Rig.admin.QueryRow(t.Ctx, "SELECT pg_current_wal_insert_lsn() - '0/0'").Scan(&bytes))
	return bytes
}

// Size is the database's size on disk, in MiB.
func (d Database) Size(t *Turn) float64 {
	var size float64
	t.Must(t.Rig.admin.QueryRow(t.Ctx, "SELECT pg_database_size($1::name)", d.name).Scan(&size))
	return size / MiB
}

// Vacuum does now what autovacuum would soon do.
func (d Database) Vacuum(t *Turn) {
	t.Do(func(t *Turn) {
		_, err := t.Connect(d.URL).Exec(t.Ctx, "VACUUM ANALYZE")
		t.Must(err)
	})
}
