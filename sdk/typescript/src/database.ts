/** What became of a local transaction. It is unknown only while that transaction stays open. */
export type Verdict = "commit" | "rollback" | "unknown";

export type Isolation = "read committed" | "repeatable read" | "serializable";

/** Guards the SQL that a level is written into. */
export function checkIsolation(isolation: Isolation | undefined): void {
  if (isolation !== undefined && !/^(read committed|repeatable read|serializable)$/i.test(isolation)) {
    throw new TypeError(`${JSON.stringify(isolation)} is not an isolation level`);
  }
}

/** Your own database, as a producer needs it. `halfpast/pg` and `halfpast/mysql` make one from a pool. */
export interface Database<Tx> {
  createBarrier(): Promise<void>;
  /** Runs a local transaction, and rejects unless it is known to have committed. */
  transaction(run: (local: LocalTransaction<Tx>) => Promise<void>): Promise<void>;
  /** Finds out what became of a local transaction, and bars it if it has not begun. */
  judge(producer: string, id: string): Promise<Verdict>;
  /**
   * Prunes the next rows after an id. `oldest` is the `prepared_at` of the oldest transaction that the server knows.
   * Returns the last id that it looked at, or nothing if there are no more.
   */
  prune(producer: string, after: string, oldest?: Date): Promise<{ last: string; deleted: number } | undefined>;
}

export interface LocalTransaction<Tx> {
  /** The driver's connection, for the caller's work. */
  tx: Tx;
  /** Locks an order key until the transaction ends. The clients in all languages take the same lock. */
  lock(producer: string, orderKey: string): Promise<void>;
  /** Inserts the barrier's row, which commits if the work does. Returns false if the id has a row already. */
  claim(producer: string, id: string): Promise<boolean>;
}
