// Package migrations holds the database schema and brings a database up to it.
// It is the server's own and is not meant for import by users.
//
// Files are named NNNN_name.up.sql. All that are pending run in one transaction, so
// a crash leaves the schema as it was, and a file cannot use CONCURRENTLY or COMMIT.
package migrations

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"

	"github.com/golang-migrate/migrate/v4"
	"github.com/golang-migrate/migrate/v4/source"
	"github.com/golang-migrate/migrate/v4/source/iofs"
	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/pgurl"
)

//go:embed *.up.sql
var files embed.FS

const oldestServer = 14_00_00

// ErrNewerSchema means that a later release has migrated the database.
var ErrNewerSchema = errors.New("the database schema is newer than this Halfpast")

// Latest returns the newest version of the schema that this binary knows. The binary may run on a database whose
// halfpast.settings.oldest_binary is no higher.
func Latest() uint {
	version, err := latestVersion(files)
	if err != nil {
		panic(err) // The files are compiled in, so only a broken build gets here.
	}
	return version
}

// Up applies the pending migrations and returns the schema's version. Any number of
// nodes may call it at once. It writes nothing when the schema is current.
func Up(ctx context.Context, databaseURL string) (version uint, err error) {
	return up(ctx, databaseURL, files)
}

func up(ctx context.Context, databaseURL string, fsys fs.FS) (uint, error) {
	src, err := iofs.New(fsys, ".")
	if err != nil {
		return 0, err
	}
	defer src.Close()
	latest, err := latestVersion(fsys)
	if err != nil {
		return 0, err
	}
	config, err := pgurl.Parse(databaseURL)
	if err != nil {
		return 0, err
	}
	// A pooler in transaction mode cannot keep prepared statements.
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec
	conn, err := pgx.ConnectConfig(ctx, config.ConnConfig)
	if err != nil {
		return 0, fmt.Errorf("connect to the database: %w", err)
	}
	defer conn.Close(ctx)
	if err := checkServer(ctx, conn); err != nil {
		return 0, err
	}
	// Under a stricter level, the version read after the lock would be from before it.
	err = pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		return apply(&driver{ctx: ctx, tx: tx}, src, latest)
	})
	if err != nil {
		return 0, err
	}
	return latest, nil
}

func apply(d *driver, src source.Driver, latest uint) error {
	// The first look takes no lock, so that an ordinary start waits for nobody.
	if behind, err := d.behind(latest); !behind {
		return err
	}
	if err := d.lock(); err != nil {
		return fmt.Errorf("wait for other nodes to migrate: %w", err)
	}
	if behind, err := d.behind(latest); !behind {
		return err
	}
	if err := d.createVersionTable(); err != nil {
		return err
	}
	m, err := migrate.NewWithInstance("iofs", src, "postgres", d)
	if err == nil {
		err = m.Up()
	}
	if err != nil {
		return fmt.Errorf("migrate the database: %w", err)
	}
	return nil
}

func latestVersion(fsys fs.FS) (uint, error) {
	names, err := fs.Glob(fsys, "*.up.sql")
	if err != nil {
		return 0, fmt.Errorf("list the migrations: %w", err)
	}
	var latest uint
	for _, name := range names {
		migration, err := source.Parse(name)
		if err != nil {
			return 0, fmt.Errorf("read the version of %s: %w", name, err)
		}
		latest = max(latest, migration.Version)
	}
	return latest, nil
}

func checkServer(ctx context.Context, conn *pgx.Conn) error {
	var version int
	var encoding string
	err := conn.QueryRow(ctx, `SELECT current_setting('server_version_num')::int, current_setting('server_encoding')`).
		Scan(&version, &encoding)
	if err != nil {
		return fmt.Errorf("read the database's version: %w", err)
	}
	return supported(version, encoding)
}

func supported(version int, encoding string) error {
	switch {
	case version < oldestServer:
		return fmt.Errorf("the database runs PostgreSQL %d, and Halfpast needs %d or later: upgrade it", version/1_00_00, oldestServer/1_00_00)
	case encoding != "UTF8":
		return fmt.Errorf("the database's encoding is %s, and Halfpast needs UTF8: "+
			"use one made with CREATE DATABASE halfpast ENCODING 'UTF8' TEMPLATE template0", encoding)
	default:
		return nil
	}
}
