// Package migrations holds the database schema and brings a database up to it.
// It is the server's own and is not meant for import by users.
//
// Files are named NNNN_name.up.sql. All that are pending for a schema run in one transaction, so
// a crash leaves the schema as it was, and a file cannot use CONCURRENTLY or COMMIT.
//
// A migration that only adds leaves halfpast.settings.oldest_binary alone, so that the release
// before it can go on running, or be put back. Any other must raise that to its own version.
//
// On Citus, a later migration runs on distributed tables. Those refuse SET STORAGE, SET STATISTICS
// and SET COMPRESSION, which must go to the shards through run_command_on_shards.
package migrations

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"time"

	"github.com/golang-migrate/migrate/v4"
	"github.com/golang-migrate/migrate/v4/source"
	"github.com/golang-migrate/migrate/v4/source/iofs"
	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/pgschema"
	"github.com/halfpast/halfpast/internal/pgurl"
)

//go:embed *.up.sql
var files embed.FS

const oldestServer = 14_00_00

// ErrNewerSchema means that a later release has migrated the database, in a way that shuts this one out.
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

// Up applies the pending migrations and returns the schema's version, which is above [Latest] after a rollback. Any
// number of nodes may call it at once. It writes nothing when the schema is current.
//
// It gives way to other sessions that hold the tables, and fails if they have not let go within a minute.
func Up(ctx context.Context, databaseURL string) (version uint, err error) {
	return UpWithLog(ctx, databaseURL, slog.New(slog.DiscardHandler))
}

// UpWithLog is [Up], and logs what it is waiting for.
func UpWithLog(ctx context.Context, databaseURL string, log *slog.Logger) (version uint, err error) {
	return migrator{files: files, patience: lockPatience, log: log}.up(ctx, databaseURL)
}

// Under a stricter level, the version read after the lock would be from before it.
var readCommitted = pgx.TxOptions{IsoLevel: pgx.ReadCommitted}

type migrator struct {
	files    fs.FS
	patience time.Duration // how long to go on trying while other sessions hold the tables
	log      *slog.Logger
}

func (m migrator) up(ctx context.Context, databaseURL string) (version uint, err error) {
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
	err = pgx.BeginTxFunc(ctx, conn, readCommitted, func(pgx.Tx) error {
		version, err = m.apply(&driver{ctx: ctx, conn: conn, schema: pgschema.Default})
		return err
	})
	if err != nil {
		return 0, err
	}
	return version, m.upNamespaces(ctx, conn)
}

func (m migrator) apply(d *driver) (uint, error) {
	latest, err := latestVersion(m.files)
	if err != nil {
		return 0, err
	}
	// The first look takes no lock, so that an ordinary start waits for nobody.
	version, err := d.usableVersion(latest)
	if err != nil || version >= latest {
		return version, err
	}
	if err := d.lock(); err != nil {
		return 0, fmt.Errorf("wait for other nodes to migrate: %w", err)
	}
	version, err = d.usableVersion(latest)
	if err != nil || version >= latest {
		return version, err
	}
	if err := d.createVersionTable(); err != nil {
		return 0, err
	}
	if version == 0 {
		err = m.runPending(d) // Nobody can be using tables that do not exist yet.
	} else {
		err = m.whenFree(d, m.runPending)
	}
	if err != nil {
		return 0, fmt.Errorf("migrate the database: %w", err)
	}
	return latest, nil
}

func (m migrator) runPending(d *driver) error {
	src, err := iofs.New(m.files, ".")
	if err != nil {
		return err
	}
	defer src.Close()
	pending, err := migrate.NewWithInstance("iofs", src, "postgres", d)
	if err != nil {
		return err
	}
	return pending.Up()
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
