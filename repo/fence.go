package repo

import (
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
)

// The fence keeps a node from using shards that Citus has moved. A move copies the shards, shuts writers out, lets the
// copy catch up, and leaves the old tables behind to be dropped later. Citus knows nothing of a node that names them,
// so without the fence that node would go on writing to the old ones, and all of it would be lost.
//
// This is all that rests on Citus's internals. e2e/citus pins it, and internal/citus lists the versions that passed.
const (
	// lockShards takes the share lock that Citus's own writes take. One lock covers all the shards of a schema. A move
	// takes it exclusively on every worker, until it has committed there, and keeps it through a crash once prepared.
	lockShards = `SELECT pg_catalog.lock_shard_metadata(5, ARRAY[$1::bigint])`

	// checkShards fails unless this server has the shards. It is a statement of its own, so that its snapshot is newer
	// than the lock. Under REPEATABLE READ even that one is not, so currtid2, which goes by the latest commits, must also
	// find that the row has not been replaced.
	checkShards = `
		SELECT halfpast.expect(EXISTS (
		    SELECT FROM pg_catalog.pg_dist_placement
		    WHERE shardid = $1 AND groupid = (SELECT groupid FROM pg_catalog.pg_dist_local_group)
		      AND pg_catalog.currtid2('pg_catalog.pg_dist_placement', ctid) = ctid), 'HP410')`

	// excludeNodes is for a transaction on the coordinator. Citus runs it on the worker of the table, where it waits for
	// every transaction that has passed the fence, and keeps the rest out. LOCK would not reach the shards.
	excludeNodes = `SELECT pg_catalog.lock_shard_metadata(7, ARRAY[$1::bigint]) FROM halfpast.settings`
)

// fence queues the statements that must open every transaction at a placement, and sets passed once they have let it
// through. On plain PostgreSQL there are none.
func (t *tx) fence(p *placement, passed *bool) {
	if p.shards == nil {
		*passed = true
		return
	}
	t.batch.Queue(lockShards, p.shards.ID())
	t.batch.Queue(p.sql(checkShards), p.shards.ID()).Exec(func(pgconn.CommandTag) error {
		*passed = true
		return nil
	})
}

// movedStates are what a transaction that has not passed the fence fails with if its shards are elsewhere, or nowhere:
// the check's own code; a missing table, schema or function, found while its statements are prepared; and Citus's error
// for a shard that it does not know.
var movedStates = []string{"HP410", "42P01", "3F000", "42883", "XX000"}

func saysMoved(err error) bool { return slices.Contains(movedStates, sqlState(err)) }
