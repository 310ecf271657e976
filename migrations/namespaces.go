package migrations

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/pgschema"
)

// namespacePatience is how long a namespace's migration waits for its tables when a request needs it.
const namespacePatience = 2 * time.Second

// ErrNoNamespace says that a namespace was deleted before it could be migrated.
var ErrNoNamespace = errors.New("the namespace does not exist")

// UpNamespace creates a namespace's schema or brings it up to date, in the READ COMMITTED transaction that conn has open.
// The server calls it; [Up] migrates every namespace that exists.
func UpNamespace(ctx context.Context, conn *pgx.Conn, namespace string) error {
	return migrator{files: files, patience: namespacePatience, log: slog.New(slog.DiscardHandler)}.upNamespace(ctx, conn, namespace)
}

func (m migrator) upNamespace(ctx context.Context, conn *pgx.Conn, namespace string) error {
	if err := checkCitus(ctx, conn); err != nil {
		return err
	}
	d := &driver{ctx: ctx, conn: conn, schema: pgschema.Of(namespace)}
	version, err := m.apply(d)
	if err != nil {
		return err
	}
	if err := d.fitToShards(); err != nil {
		return err
	}
	tag, err := conn.Exec(ctx, `UPDATE halfpast.namespaces SET version = $2::int WHERE name = $1`, namespace, int(version))
	if err == nil && tag.RowsAffected() == 0 { // the files have made its schema anew, which the rollback undoes
		return ErrNoNamespace
	}
	return err
}

// upNamespaces migrates each namespace that is behind, in a transaction of its own. One that fails must not keep the
// node from serving the others, so each gets one try, and is then left for the node that next opens it.
func (m migrator) upNamespaces(ctx context.Context, conn *pgx.Conn) error {
	names, err := m.namespacesBehind(ctx, conn)
	if err != nil {
		return fmt.Errorf("list the namespaces: %w", err)
	}
	m.patience = 0
	for _, name := range names {
		err := pgx.BeginTxFunc(ctx, conn, readCommitted, func(pgx.Tx) error { return m.upNamespace(ctx, conn, name) })
		if err != nil && conn.IsClosed() {
			return err
		}
		if err != nil {
			m.log.Warn("a namespace was not migrated, and will be when it is next used", "ns", name, "error", err)
		}
	}
	return nil
}

func (m migrator) namespacesBehind(ctx context.Context, conn *pgx.Conn) ([]string, error) {
	latest, err := latestVersion(m.files)
	if err != nil {
		return nil, err
	}
	var hasDirectory bool
	if err := conn.QueryRow(ctx, `SELECT to_regclass('halfpast.namespaces') IS NOT NULL`).Scan(&hasDirectory); err != nil || !hasDirectory {
		return nil, err
	}
	rows, _ := conn.Query(ctx, `SELECT name FROM halfpast.namespaces WHERE name <> 'default' AND version < $1::int ORDER BY name`, int(latest))
	behind, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return nil, err
	}
	unfitted, err := namespacesWithoutTwins(ctx, conn)
	return append(behind, unfitted...), err
}
