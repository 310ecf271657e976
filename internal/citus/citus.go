// Package citus knows how a namespace is laid out on a Citus cluster. It is the server's own and is not meant for import
// by users.
//
// Each namespace but the default one is a distributed schema: all its tables have one shard each, on the same worker.
// Citus's planner refuses some of the server's SQL and slows the rest, so nodes go to that worker and name the shards.
// repo/fence.go keeps that safe while Citus moves them.
package citus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// testedVersions are those on which `make test-citus` has passed. The fence rests on how Citus locks a shard to move
// it, which is no part of its documented interface, and a version that did so otherwise could lose messages.
var testedVersions = []string{"13.2"}

// ErrUnsupported means that namespaces cannot be used on this Citus as it is set up.
var ErrUnsupported = errors.New("this Citus cannot hold namespaces")

// Installed reports whether the database has Citus.
func Installed(ctx context.Context, conn *pgx.Conn) (bool, error) {
	var installed bool
	err := conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_catalog.pg_extension WHERE extname = 'citus')`).Scan(&installed)
	return installed, err
}

// Check fails with ErrUnsupported unless a database that has Citus is the coordinator of a tested version.
func Check(ctx context.Context, conn *pgx.Conn) error {
	var version string
	var group int
	err := conn.QueryRow(ctx, `SELECT extversion, groupid FROM pg_catalog.pg_extension, pg_catalog.pg_dist_local_group WHERE extname = 'citus'`).
		Scan(&version, &group)
	if err != nil {
		return err
	}
	return supported(version, group)
}

// Group returns a server's number in its cluster, which its standbys share. Plain PostgreSQL counts as a coordinator.
func Group(ctx context.Context, conn *pgx.Conn) (group int, err error) {
	installed, err := Installed(ctx, conn)
	if err != nil || !installed {
		return coordinatorGroup, err
	}
	err = conn.QueryRow(ctx, `SELECT groupid FROM pg_catalog.pg_dist_local_group`).Scan(&group)
	return group, err
}

// coordinatorGroup is the coordinator's number among the servers of a cluster.
const coordinatorGroup = 0

// supported judges the version of the extension, such as 13.2-1, and the number of the server.
func supported(version string, group int) error {
	release, _, _ := strings.Cut(version, "-")
	switch {
	case !slices.Contains(testedVersions, release):
		return fmt.Errorf("%w: it is version %s, and this Halfpast has been tested only with %s",
			ErrUnsupported, release, strings.Join(testedVersions, ", "))
	case group != coordinatorGroup:
		return fmt.Errorf("%w: --database-url leads to a worker; give the coordinator's address", ErrUnsupported)
	}
	return nil
}

// Address is where a worker listens, as the coordinator knows it.
type Address struct {
	Host string
	Port int
}

// Placement is where Citus has a schema.
type Placement struct {
	Shards Shards  // nil if the schema is not distributed
	Group  int     // the number of its server
	Worker Address // zero if it is on the coordinator
}

// ErrNoSchema means that the schema does not exist.
var ErrNoSchema = errors.New("the schema does not exist")

// Find asks the coordinator where a schema is.
func Find(ctx context.Context, conn *pgx.Conn, schema string) (Placement, error) {
	// A schema that is not distributed has one row of NULLs.
	rows, _ := conn.Query(ctx, `
		SELECT c.relname::text, s.shardid, w.groupid, w.nodename, w.nodeport, w.hasmetadata
		FROM pg_catalog.pg_namespace n LEFT JOIN (
		    pg_catalog.pg_dist_schema d
		    JOIN pg_catalog.pg_dist_partition t ON t.colocationid = d.colocationid
		    JOIN pg_catalog.pg_class c ON c.oid = t.logicalrelid
		    JOIN pg_catalog.pg_dist_shard s ON s.logicalrelid = t.logicalrelid
		    JOIN pg_catalog.pg_dist_placement p ON p.shardid = s.shardid
		    JOIN pg_catalog.pg_dist_node w ON w.groupid = p.groupid AND w.noderole = 'primary'
		) ON d.schemaid = n.oid
		WHERE n.nspname = $1`, schema)
	found, err := pgx.CollectRows(rows, pgx.RowToStructByPos[shardRow])
	switch {
	case err != nil:
		return Placement{}, fmt.Errorf("find the worker of the schema %s: %w", schema, err)
	case len(found) == 0:
		return Placement{}, ErrNoSchema
	case found[0].Table == nil:
		return Placement{}, nil
	}

	p := Placement{Shards: Shards{}}
	for _, row := range found {
		p.Shards[*row.Table] = *row.ID
	}
	first := found[0]
	if *first.Group == coordinatorGroup {
		return p, Check(ctx, conn)
	}
	if !*first.HasMetadata { // a move takes its lock only on the workers that have
		return p, fmt.Errorf("%w: the worker %s lacks the metadata; call start_metadata_sync_to_node", ErrUnsupported, *first.Host)
	}
	p.Group = *first.Group
	p.Worker = Address{Host: *first.Host, Port: *first.Port}
	return p, Check(ctx, conn)
}

type shardRow struct {
	Table       *string
	ID          *int64
	Group       *int
	Host        *string
	Port        *int
	HasMetadata *bool
}
