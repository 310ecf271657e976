// The barrier on MySQL and MariaDB. The clients in all languages run the same statements.
import { createHash } from "node:crypto";
import type { Pool, PoolConnection, ResultSetHeader, RowDataPacket } from "mysql2/promise";
import { checkIsolation, type Database, type Isolation, type Verdict } from "./database.js";
import { HalfpastError } from "./errors.js";

const createSql = `CREATE TABLE IF NOT EXISTS halfpast_barrier (
    producer       varchar(127) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
    transaction_id varchar(127) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
    state          enum('commit', 'rollback') NOT NULL,
    created_at     datetime NOT NULL,
    PRIMARY KEY (producer, transaction_id)
  ) ENGINE = InnoDB`;
// Unlike that of ON DUPLICATE KEY UPDATE, the row count of IGNORE does not depend on the connection's flags.
const claimSql = `INSERT IGNORE INTO halfpast_barrier (producer, transaction_id, state, created_at)
  VALUES (?, ?, 'commit', UTC_TIMESTAMP())`;
const barSql = `INSERT INTO halfpast_barrier (producer, transaction_id, state, created_at)
  VALUES (?, ?, 'rollback', UTC_TIMESTAMP()) ON DUPLICATE KEY UPDATE state = state`;
// A locking read sees the newest row at every isolation level.
const readSql = "SELECT state FROM halfpast_barrier WHERE producer = ? AND transaction_id = ? FOR UPDATE";

// With autocommit, what follows a deadlock that the work has swallowed would commit statement by statement.
const stopAutocommitSql = "SET @halfpast_autocommit = @@SESSION.autocommit, SESSION autocommit = 0";
const restoreAutocommitSql = "SET SESSION autocommit = @halfpast_autocommit";

const shortenWaitSql = "SET @halfpast_wait = @@SESSION.innodb_lock_wait_timeout, SESSION innodb_lock_wait_timeout = 5";
const restoreWaitSql = "SET SESSION innodb_lock_wait_timeout = @halfpast_wait";
/** The errors of a wait that ended, and of a deadlock between two checks. */
const stillOpen = [1205, 1213];

// A DELETE over a range would wait for open transactions and hold up new ones, so the ids are read first.
const oldRowsSql = `SELECT transaction_id FROM halfpast_barrier WHERE producer = ? AND transaction_id > ?
  AND created_at < LEAST(UTC_TIMESTAMP() - INTERVAL 72 HOUR, COALESCE(CAST(? AS datetime), UTC_TIMESTAMP()))
    - INTERVAL 24 HOUR
  ORDER BY transaction_id LIMIT 500`;
const pruneSql = "DELETE b FROM halfpast_barrier b FORCE INDEX (PRIMARY) WHERE producer = ? AND transaction_id IN (?)";

/** A connection on loan. Named locks and settings outlast a transaction, and must not go back into the pool. */
interface Session {
  tx: PoolConnection;
  /** Statements to run when the transaction has ended. */
  afterwards: string[];
}

/** Runs a producer's local transactions on a pool of `mysql2/promise`. Your own tables must be InnoDB. */
export function mysql(pool: Pool, { isolation }: { isolation?: Isolation } = {}): Database<PoolConnection> {
  checkIsolation(isolation);
  return {
    async createBarrier() {
      await pool.query(createSql);
    },

    transaction: (run) =>
      inTransaction(pool, isolation, async (session) => {
        const { tx } = session;
        let claimed: [producer: string, id: string] | undefined;
        await run({
          tx,
          lock: (producer, orderKey) => lock(session, producer, orderKey),
          async claim(producer, id) {
            claimed = [producer, id];
            session.afterwards.push(restoreAutocommitSql);
            await tx.query(stopAutocommitSql);
            const [{ affectedRows }] = await tx.execute<ResultSetHeader>(claimSql, claimed);
            return affectedRows === 1;
          },
        });
        // A deadlock undoes a whole transaction, and if the work goes on, its COMMIT still succeeds.
        if (claimed && (await column(tx, readSql, claimed))[0] !== "commit") {
          throw new HalfpastError("the local transaction was rolled back, as after a deadlock, and the work went on");
        }
      }),

    async judge(producer, id) {
      try {
        return await inTransaction(pool, undefined, async ({ tx, afterwards }) => {
          afterwards.push(restoreWaitSql);
          await tx.query(shortenWaitSql);
          await tx.execute(barSql, [producer, id]);
          return (await column(tx, readSql, [producer, id]))[0] as Verdict;
        });
      } catch (error) {
        if (stillOpen.includes((error as { errno: number }).errno)) return "unknown";
        throw error;
      }
    },

    prune: (producer, after, oldest) =>
      inTransaction(pool, undefined, async ({ tx }) => {
        // As text, the time does not depend on the driver's time zone.
        const limit = oldest?.toISOString().slice(0, 19).replace("T", " ") ?? null;
        const ids = await column(tx, oldRowsSql, [producer, after, limit]);
        const last = ids.at(-1);
        if (last === undefined) return undefined;
        const [{ affectedRows }] = await tx.query<ResultSetHeader>(pruneSql, [producer, ids]);
        return { last, deleted: affectedRows };
      }),
  };
}

async function lock({ tx, afterwards }: Session, producer: string, orderKey: string): Promise<void> {
  const name = `halfpast:${createHash("sha256").update(`${producer}/${orderKey}`).digest("hex").slice(0, 16)}`;
  afterwards.push(`DO RELEASE_LOCK('${name}')`);
  // MariaDB has no way to say "for ever".
  const [held] = await column(tx, "SELECT GET_LOCK(?, 86400)", [name]);
  if (held !== "1") throw new HalfpastError("the wait for GET_LOCK ended without the lock");
}

/** Returns a query's first column as text, whatever the pool's own settings for rows. */
async function column(tx: PoolConnection, sql: string, values: (string | null)[]): Promise<string[]> {
  const [rows] = await tx.execute<RowDataPacket[][]>({ sql, rowsAsArray: true, nestTables: false }, values);
  return rows.map((row) => String(row[0]));
}

async function inTransaction<T>(pool: Pool, isolation: Isolation | undefined, run: (session: Session) => Promise<T>) {
  const tx = await pool.getConnection();
  const afterwards: string[] = [];
  try {
    if (isolation) await tx.query(`SET TRANSACTION ISOLATION LEVEL ${isolation}`);
    await tx.beginTransaction();
    const result = await run({ tx, afterwards });
    await tx.commit();
    return result;
  } catch (error) {
    afterwards.unshift("ROLLBACK");
    throw error;
  } finally {
    try {
      for (const sql of afterwards) await tx.query(sql);
      tx.release();
    } catch {
      // Closing the connection undoes everything.
      tx.destroy();
    }
  }
}
