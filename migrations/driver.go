package migrations

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/cespare/xxhash/v2"
	"github.com/golang-migrate/migrate/v4/database"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/halfpast/halfpast/internal/pgschema"
)

// defaultLockKey is "halfpast" in ASCII.
const defaultLockKey = 0x68616c6670617374

// driver is a golang-migrate driver over one transaction. The library's own is left
// dirty by a crash, does not create the schema, and hangs behind PgBouncer.
type driver struct {
	ctx     context.Context
	conn    *pgx.Conn // in a transaction
	schema  string
	running int // the version being applied
}

func (d *driver) exec(sql string, args ...any) (pgconn.CommandTag, error) {
	return d.conn.Exec(d.ctx, pgschema.Rewrite(sql, d.schema), args...)
}

func (d *driver) queryRow(sql string, args ...any) pgx.Row {
	return d.conn.QueryRow(d.ctx, pgschema.Rewrite(sql, d.schema), args...)
}

// lockKey returns the key of the schema's lock. That of the default one is shared with the first release.
func (d *driver) lockKey() int64 {
	if d.schema == pgschema.Default {
		return defaultLockKey
	}
	return int64(xxhash.Sum64String(d.schema) >> 1)
}

func (d *driver) howToCreate() string {
	const grant = "grant the role CREATE on the database"
	if d.schema == pgschema.Default {
		return grant + ", or have an administrator run CREATE SCHEMA halfpast AUTHORIZATION <role>"
	}
	return grant
}

// lock keeps other nodes from migrating until the transaction ends. A migration may
// take long, but a node that freezes in the middle of one loses its session.
func (d *driver) lock() error {
	_, err := d.exec(fmt.Sprintf(`
		SET LOCAL statement_timeout = 0;
		SET LOCAL lock_timeout = 0;
		SET LOCAL idle_in_transaction_session_timeout = '15s';
		SET LOCAL search_path = %s;%s
		SELECT pg_advisory_xact_lock(%d)`, pgx.Identifier{d.schema}.Sanitize(), d.citusSettings(), d.lockKey()))
	return err
}

// usableVersion returns the schema's version, or 0 if there is none. It fails if a binary that knows only up to latest
// may not run on it.
func (d *driver) usableVersion(latest uint) (uint, error) {
	stored, _, err := d.Version()
	if err != nil {
		return 0, fmt.Errorf("read the schema's version: %w", err)
	}
	version := uint(max(stored, 0))
	if version <= latest {
		return version, nil
	}
	var oldest uint
	if err := d.queryRow(`SELECT oldest_binary FROM halfpast.settings`).Scan(&oldest); err != nil {
		return 0, fmt.Errorf("read which binaries may run on version %d of the schema: %w", version, err)
	}
	if oldest > latest {
		return 0, fmt.Errorf("%w: it is at version %d and needs a binary that knows version %d, but this one knows up to %d; upgrade Halfpast",
			ErrNewerSchema, version, oldest, latest)
	}
	return version, nil
}

// exists reads the catalogs themselves: to_regclass uses a cache that can be from before the lock.
func (d *driver) exists() (schema, table bool, err error) {
	err = d.queryRow(`
		SELECT count(n.oid) > 0, count(c.oid) > 0
		FROM pg_catalog.pg_namespace n
		LEFT JOIN pg_catalog.pg_class c ON c.relnamespace = n.oid AND c.relname = 'schema_migrations'
		WHERE n.nspname = $1`, d.schema).Scan(&schema, &table)
	return schema, table, err
}

// createVersionTable avoids IF NOT EXISTS, which needs the right to create even when there is nothing to do.
func (d *driver) createVersionTable() error {
	schema, table, err := d.exists()
	if err == nil && !schema {
		if _, err := d.exec(`CREATE SCHEMA halfpast`); err != nil {
			return fmt.Errorf("create the schema: %w: %s", err, d.howToCreate())
		}
	}
	if err == nil && !table {
		_, err = d.exec(`CREATE TABLE halfpast.schema_migrations (version bigint PRIMARY KEY, dirty boolean NOT NULL)`)
	}
	if err != nil {
		return fmt.Errorf("create the version table: %w", err)
	}
	return nil
}

func (d *driver) Version() (version int, dirty bool, err error) {
	_, table, err := d.exists()
	if err != nil || !table {
		return database.NilVersion, false, err
	}
	err = d.queryRow(`SELECT version, dirty FROM halfpast.schema_migrations`).Scan(&version, &dirty)
	if errors.Is(err, pgx.ErrNoRows) {
		return database.NilVersion, false, nil
	}
	return version, dirty, err
}

func (d *driver) SetVersion(version int, dirty bool) error {
	d.running = version
	if _, err := d.exec(`DELETE FROM halfpast.schema_migrations`); err != nil {
		return err
	}
	_, err := d.exec(`INSERT INTO halfpast.schema_migrations VALUES ($1::bigint, $2::boolean)`, version, dirty)
	return err
}

func (d *driver) Run(migration io.Reader) error {
	sql, err := io.ReadAll(migration)
	if err == nil {
		err = d.conn.PgConn().Exec(d.ctx, pgschema.Rewrite(string(sql), d.schema)).Close()
	}
	if err != nil {
		return fmt.Errorf("version %d: %w", d.running, err)
	}
	return nil
}

// The caller owns the transaction, and with it the lock.
func (d *driver) Lock() error   { return nil }
func (d *driver) Unlock() error { return nil }
func (d *driver) Close() error  { return nil }

func (d *driver) Open(string) (database.Driver, error) { return nil, errors.ErrUnsupported }
func (d *driver) Drop() error                          { return errors.ErrUnsupported }
