package migrations

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/halfpast/halfpast/internal/citus"
	"github.com/halfpast/halfpast/internal/pgschema"
)

// Distribute hands a namespace's schema to Citus, which puts it on a worker. It does nothing on plain PostgreSQL. The
// server calls it in the transaction that creates the namespace, as the first migration cannot run on distributed tables.
func Distribute(ctx context.Context, conn *pgx.Conn, namespace string) error {
	installed, err := citus.Installed(ctx, conn)
	if err != nil || !installed {
		return err
	}
	d := &driver{ctx: ctx, conn: conn, schema: pgschema.Of(namespace)}
	var hasRoom bool // a Citus that knows no server yet takes the coordinator
	err = d.queryRow(`SELECT count(*) = 0 OR bool_or(shouldhaveshards AND isactive) FROM pg_catalog.pg_dist_node`).Scan(&hasRoom)
	if err != nil {
		return err
	}
	if !hasRoom {
		return fmt.Errorf("%w: no worker takes shards; add one with citus_add_node", citus.ErrUnsupported)
	}
	if _, err := d.exec(`SELECT pg_catalog.citus_schema_distribute(quote_ident($1)::regnamespace)`, d.schema); err != nil {
		return fmt.Errorf("put the schema on a worker: %w", err)
	}
	return d.fitToShards()
}

// checkCitus fails if the database has a Citus that cannot hold namespaces.
func checkCitus(ctx context.Context, conn *pgx.Conn) error {
	installed, err := citus.Installed(ctx, conn)
	if err != nil || !installed {
		return err
	}
	return citus.Check(ctx, conn)
}

// citusSettings keep Citus from distributing anything unasked, whatever the database prefers. The default namespace
// stays on the coordinator, so Citus is not to copy its functions to the workers either, which would need them all up.
func (d *driver) citusSettings() string {
	return fmt.Sprintf(`
		SET LOCAL citus.enable_schema_based_sharding = off;
		SET LOCAL citus.use_citus_managed_tables = off;
		SET LOCAL citus.enable_ddl_propagation = %t;`, d.schema != pgschema.Default)
}

// fitToShards gives a distributed schema the twins of its functions, from those functions as they now are. It does
// nothing to any other schema.
func (d *driver) fitToShards() error {
	installed, err := citus.Installed(d.ctx, d.conn)
	if err != nil || !installed {
		return err
	}
	place, err := citus.Find(d.ctx, d.conn, d.schema)
	if err != nil || place.Shards == nil {
		return err
	}
	for _, name := range citus.Functions {
		if err := d.createTwin(name, place.Shards); err != nil {
			return fmt.Errorf("create %s for the shards: %w", name, err)
		}
	}
	return nil
}

// createTwin leaves the function itself alone, so that a dump of the schema still works on plain PostgreSQL.
func (d *driver) createTwin(name string, shards citus.Shards) error {
	var definition string
	err := d.conn.QueryRow(d.ctx, `SELECT pg_get_functiondef((quote_ident($1) || '.' || $2)::regproc)`, d.schema, name).Scan(&definition)
	if err != nil {
		return err
	}
	// The body has the schema in quotes, and the header only if it needs them.
	generic := strings.NewReplacer(pgx.Identifier{d.schema}.Sanitize()+".", "halfpast.", d.schema+".", "halfpast.").Replace(definition)
	_, err = d.exec(shards.Rewrite(generic + `; REVOKE ALL ON FUNCTION halfpast.` + name + ` FROM PUBLIC`))
	return err
}

// namespacesWithoutTwins returns the namespaces that an operator has distributed, with citus_schema_distribute.
func namespacesWithoutTwins(ctx context.Context, conn *pgx.Conn) ([]string, error) {
	installed, err := citus.Installed(ctx, conn)
	if err != nil || !installed || citus.Check(ctx, conn) != nil { // a request for a namespace says what is wrong
		return nil, err
	}
	rows, _ := conn.Query(ctx, `
		SELECT name FROM halfpast.namespaces, quote_ident($1 || name) schema, pg_catalog.pg_dist_shard
		WHERE logicalrelid = to_regclass(schema || '.log') AND to_regproc(schema || '.' || $2 || '_' || shardid) IS NULL ORDER BY name`,
		pgschema.Of(""), citus.Functions[0])
	return pgx.CollectRows(rows, pgx.RowTo[string])
}
