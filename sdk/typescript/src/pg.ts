// The barrier on PostgreSQL. A local transaction and a check insert the same key, so the later one waits for the
// earlier, and one row stands.
import type { Pool, PoolClient } from "pg";
import { checkIsolation, type Database, type Isolation } from "./database.js";
import { HalfpastError } from "./errors.js";

// Two concurrent CREATE TABLE IF NOT EXISTS can fail, so they take turns.
const createSql = `SELECT pg_advisory_xact_lock(hashtext('halfpast_barrier'));
  CREATE TABLE IF NOT EXISTS halfpast_barrier (
    producer       text NOT NULL,
    transaction_id text NOT NULL,
    state          text NOT NULL CHECK (state IN ('commit', 'rollback')),
    created_at     timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (producer, transaction_id)
  )`;
const insertSql = `INSERT INTO halfpast_barrier (producer, transaction_id, state) VALUES ($1, $2, $3)
  ON CONFLICT DO NOTHING`;
const readSql = "SELECT state FROM halfpast_barrier WHERE producer = $1 AND transaction_id = $2";
const lockSql = `SELECT pg_advisory_xact_lock(
  ('x' || left(encode(sha256(convert_to($1::text || '/' || $2::text, 'UTF8')), 'hex'), 16))::bit(64)::bigint)`;

// A read needs a snapshot newer than the insert's wait, whatever the database's default.
const beginFreshSql = "BEGIN ISOLATION LEVEL READ COMMITTED";
// A long local transaction must not pin a connection for each check, nor outlast the check's timeout.
const beginJudgingSql = `${beginFreshSql}; SET LOCAL lock_timeout = '5s'`;
const lockNotAvailable = "55P03";
const inFailedTransaction = "25P02";
const statementFailed = "the local transaction rolled back, as a statement in it failed";

/** How many rows one step of pruning looks at. */
const pruneRows = 5000;
// Going by the primary key reads each row once, and needs no other index.
const pruneRangeSql = `SELECT max(transaction_id) AS last FROM (SELECT transaction_id FROM halfpast_barrier
  WHERE producer = $1 AND transaction_id > $2 ORDER BY transaction_id LIMIT $3) b`;
// The extra day covers clocks that differ, and a local transaction that began before its prepare.
const pruneSql = `DELETE FROM halfpast_barrier WHERE producer = $1 AND transaction_id > $3 AND transaction_id <= $4
  AND created_at < least(now() - interval '72 hours', $2) - interval '24 hours'`;

/** Runs a producer's local transactions on a pool of `pg`, at the database's default isolation unless one is given. */
export function postgres(pool: Pool, { isolation }: { isolation?: Isolation } = {}): Database<PoolClient> {
  checkIsolation(isolation);
  const beginSql = isolation ? `BEGIN ISOLATION LEVEL ${isolation}` : "BEGIN";
  return {
    async createBarrier() {
      await inTransaction(pool, "BEGIN", (tx) => tx.query(createSql));
    },

    transaction: (run) =>
      inTransaction(pool, beginSql, async (tx) => {
        let claimed: [producer: string, id: string] | undefined;
        await run({
          tx,
          lock: async (producer, orderKey) => void (await tx.query(lockSql, [producer, orderKey])),
          async claim(producer, id) {
            claimed = [producer, id];
            return (await tx.query(insertSql, [producer, id, "commit"])).rowCount === 1;
          },
        });
        if (claimed) await confirmClaim(tx, claimed);
      }),

    async judge(producer, id) {
      try {
        return await inTransaction(pool, beginJudgingSql, async (tx) => {
          await tx.query(insertSql, [producer, id, "rollback"]);
          return (await tx.query(readSql, [producer, id])).rows[0].state;
        });
      } catch (error) {
        if ((error as { code?: string }).code === lockNotAvailable) return "unknown";
        throw error;
      }
    },

    prune: (producer, after, oldest) =>
      inTransaction(pool, beginFreshSql, async (tx) => {
        const { last } = (await tx.query(pruneRangeSql, [producer, after, pruneRows])).rows[0];
        if (last === null) return undefined;
        const { rowCount } = await tx.query(pruneSql, [producer, oldest ?? null, after, last]);
        return { last, deleted: rowCount ?? 0 };
      }),
  };
}

/**
 * Fails if the work has undone its transaction and gone on. COMMIT would not: after a ROLLBACK, such as that of a helper
 * with a BEGIN of its own, it only warns.
 */
async function confirmClaim(tx: PoolClient, claimed: string[]): Promise<void> {
  const { rows } = await tx.query(readSql, claimed).catch((cause) => {
    if (cause?.code !== inFailedTransaction) throw cause;
    throw new HalfpastError(statementFailed, { cause });
  });
  if (rows[0]?.state !== "commit")
    throw new HalfpastError("the local transaction was rolled back, and the work went on");
}

async function inTransaction<T>(pool: Pool, beginSql: string, run: (tx: PoolClient) => Promise<T>): Promise<T> {
  const tx = await pool.connect();
  let broken = false;
  const markBroken = () => {
    broken = true;
  };
  // With no listener, a connection that is lost between two queries would end the process. The next query reports it.
  tx.on("error", markBroken);
  try {
    await tx.query(beginSql);
    const result = await run(tx);
    // After a failed statement, COMMIT rolls back and reports no error.
    const { command } = await tx.query("COMMIT");
    if (command !== "COMMIT") throw new HalfpastError(statementFailed);
    return result;
  } catch (error) {
    await tx.query("ROLLBACK").catch(markBroken);
    throw error;
  } finally {
    tx.release(broken);
    tx.off("error", markBroken);
  }
}
