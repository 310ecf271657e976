import type { Schemas } from "./api.js";
import type { Database, LocalTransaction } from "./database.js";
import { HalfpastError, hasCode, OutcomeUnknownError, OverruledError, textOf } from "./errors.js";
import { type NewMessage, toJson, toWire } from "./message.js";
import { Scope, unlessAborted } from "./time.js";
import { type Call, segment, type Transport } from "./transport.js";
import { type FetchHandler, plain, verified } from "./webhook.js";

/** Bounds each step that follows a local transaction. Checks finish what they leave. */
const decideTimeoutMs = 10_000;

/** What the server does if, and only if, a local transaction commits. */
export interface Transaction extends Omit<Schemas["NewTransaction"], "messages"> {
  /** They may be delayed; a delay counts from the call. */
  messages?: NewMessage[];
}

interface Abortable {
  signal?: AbortSignal | undefined;
}

/** One call to transact. */
interface Attempt<Tx> extends Abortable {
  id: string;
  /** The caller chose the id, so an earlier call may have used it. */
  chosenId: boolean;
  /** The body of the prepare. */
  json: string;
  work: (tx: Tx) => unknown;
  prepared?: Schemas["Prepared"];
  /** The local transaction was asked to commit, or an earlier call's may have. */
  mayHaveCommitted: boolean;
}

/**
 * Ties messages to transactions in your own database.
 *
 * Create the producer on the server, and its table with `createBarrier`. Then serve `checkHandler` or call `resolve`
 * regularly: they decide what a crashed process left undecided. All processes that use one producer name must use one
 * database. Call `pruneBarrier` now and then, to keep the table small.
 */
export class Producer<Tx> {
  readonly #transport: Transport;
  readonly #name: string;
  readonly #database: Database<Tx>;
  readonly #path: string;

  constructor(transport: Transport, name: string, database: Database<Tx>) {
    this.#transport = transport;
    this.#name = name;
    this.#database = database;
    this.#path = `/v1/producers/${segment(name)}/transactions`;
  }

  /** Creates the table `halfpast_barrier` in the local database, unless it exists. */
  createBarrier(): Promise<void> {
    return this.#database.createBarrier();
  }

  /**
   * Prepares a transaction on the server, runs `work` in a local transaction, and gives the first the outcome of the
   * second. `work` must neither commit nor roll back, and must await its queries.
   *
   * If this resolves, the local transaction has committed and the messages will be delivered: by a check, if the state
   * is still `prepared`. If the `id` has committed before, `work` does not run. An error, such as that of `work`, means
   * that nothing was committed, unless it is an `OutcomeUnknownError` or an `OverruledError`.
   *
   * With an `order_key`, the local transaction begins first, and holds a lock on the key from before the prepare until
   * it ends. An id that an earlier call prepared and did not commit is rolled back, as it has lost its turn.
   *
   * The signal gives up on the prepare. Once `work` has begun, it is for `work` to heed it.
   */
  async transact(
    transaction: Transaction,
    work: (tx: Tx) => unknown,
    { signal }: Abortable = {},
  ): Promise<Schemas["Decision"]> {
    const id = transaction.id || crypto.randomUUID();
    const json = toJson({ ...transaction, id, messages: transaction.messages?.map(toWire) });
    const attempt: Attempt<Tx> = { id, chosenId: id === transaction.id, json, work, signal, mayHaveCommitted: false };
    try {
      await (transaction.order_key ? this.#runInOrder(attempt, transaction.order_key) : this.#run(attempt));
    } catch (error) {
      if (!attempt.prepared) throw error;
      await this.#throwUnlessCommitted(attempt, error);
    }
    const { state, messages } = attempt.prepared as Schemas["Prepared"];
    return (await this.#report(id, "commit")) ?? { id, state, messages, timers: [] };
  }

  async #run(attempt: Attempt<Tx>): Promise<void> {
    await this.#prepare(attempt);
    await this.#database.transaction((local) => this.#claimAndWork(attempt, local));
  }

  /** The prepare is under the key's lock, so the server stores prepares in the order of their local commits. */
  #runInOrder(attempt: Attempt<Tx>, orderKey: string): Promise<void> {
    return this.#database.transaction(async (local) => {
      await local.lock(this.#name, orderKey);
      const repeat = attempt.chosenId && (await this.#preparedBefore(attempt));
      await this.#prepare(attempt);
      if (repeat) {
        // It took its place in the key's order then, and other work on the key may have committed since.
        attempt.mayHaveCommitted = true;
        throw new HalfpastError(`an earlier call prepared ${attempt.id} and did not commit; go on under a new id`);
      }
      await this.#claimAndWork(attempt, local);
    });
  }

  /** The prepare's own reply cannot tell, as it may be the reply to a retry. */
  async #preparedBefore({ id, signal }: Attempt<Tx>): Promise<boolean> {
    try {
      await this.#call({ method: "GET", path: `${this.#path}/${segment(id)}` }, signal);
      return true;
    } catch (error) {
      if (hasCode(error, "not_found")) return false;
      throw error;
    }
  }

  /** A prepare that is stored despite an error is harmless: its check rolls it back. */
  async #prepare(attempt: Attempt<Tx>): Promise<void> {
    attempt.prepared = await this.#call({ method: "POST", path: this.#path, json: attempt.json }, attempt.signal);
  }

  async #claimAndWork(attempt: Attempt<Tx>, local: LocalTransaction<Tx>): Promise<void> {
    const claimed = await local.claim(this.#name, attempt.id).catch((cause) => {
      throw new HalfpastError(`write to halfpast_barrier, which createBarrier creates: ${textOf(cause)}`, { cause });
    });
    if (!claimed) {
      attempt.mayHaveCommitted = true;
      throw new HalfpastError(`transaction ${attempt.id} was decided before its local transaction began`);
    }
    await attempt.work(local.tx);
    attempt.mayHaveCommitted = true;
  }

  /** A commit that reported an error may have happened, so after any local error the barrier decides. */
  async #throwUnlessCommitted({ id, mayHaveCommitted }: Attempt<Tx>, localError: unknown): Promise<void> {
    const judging = new Scope().endIn(decideTimeoutMs);
    const verdict = await unlessAborted(this.#database.judge(this.#name, id), judging.signal).catch((error) => {
      this.#warn("halfpast_barrier could not be read; a check will decide", id, error);
      return "unknown" as const;
    });
    judging.close();
    if (verdict === "commit") return;
    if (verdict === "unknown" && mayHaveCommitted) throw new OutcomeUnknownError(`transaction ${id}`, localError);
    if (verdict === "rollback") await this.#report(id, verdict, localError);
    throw localError;
  }

  /** Tells the server an outcome. If it cannot be told, a check will ask, so that is no error. */
  async #report(id: string, verdict: "commit" | "rollback", localError?: unknown) {
    const deciding = new Scope().endIn(decideTimeoutMs);
    try {
      return await this.#decide(id, verdict, deciding.signal, localError);
    } catch (error) {
      if (error instanceof OverruledError) throw error;
      this.#warn(`the server did not take a ${verdict}; a check will ask for it`, id, error);
      return undefined;
    } finally {
      deciding.close();
    }
  }

  async #decide(id: string, verdict: "commit" | "rollback", signal?: AbortSignal, localError?: unknown) {
    try {
      const path = `${this.#path}/${segment(id)}/${verdict}`;
      return await this.#call<Schemas["Decision"]>({ method: "POST", path }, signal);
    } catch (error) {
      if (!hasCode(error, "already_decided")) throw error;
      throw new OverruledError(id, verdict === "commit" ? "rolled_back" : "committed", localError ?? error);
    }
  }

  /**
   * Returns the handler to serve at the producer's `check_url`. The secret is in the reply to the producer's `PUT`; a
   * request that it did not sign is a 401.
   *
   * A check waits up to 5 s for a local transaction that is still open, and then answers "unknown". A local
   * transaction that has not begun is rolled back before it can.
   */
  checkHandler(secret: string): FetchHandler {
    return verified(secret, async (payload) => {
      const check: Partial<Schemas["CheckRequest"]> | null = await new Response(new TextDecoder().decode(payload))
        .json()
        .catch(() => null);
      if (check?.producer !== this.#name || !check.transaction_id) {
        return plain(400, `this is not a check for producer ${this.#name}`);
      }
      try {
        // A test check takes the same path, and so shows that the barrier works.
        return Response.json({ state: await this.#database.judge(this.#name, check.transaction_id) });
      } catch (error) {
        const details = { producer: this.#name, transaction: check.transaction_id, error };
        this.#transport.logger.error("halfpast: a check could not be answered", details);
        return plain(503, "halfpast_barrier could not be read; the producer's log has the cause");
      }
    });
  }

  /**
   * Decides, as a check would, every undecided transaction that was prepared at least `olderThan` ago, such as `"1m"`,
   * and returns how many. A producer that the server cannot call runs it every minute or so.
   *
   * Any age is safe, but a short one rolls back transactions that were about to begin. Transactions that the server
   * refuses to decide do not hold up the rest, and are then thrown together in an `AggregateError`.
   */
  async resolve(olderThan: string, { signal }: Abortable = {}): Promise<number> {
    let decided = 0;
    const conflicts: unknown[] = [];
    for await (const { id } of this.#undecided(olderThan, signal)) {
      const verdict = await this.#database.judge(this.#name, id);
      if (verdict === "unknown") continue;
      try {
        await this.#decide(id, verdict, signal);
        decided++;
      } catch (error) {
        if (!(error instanceof OverruledError || hasCode(error, "forbidden"))) throw error;
        conflicts.push(error);
      }
    }
    if (conflicts.length === 0) return decided;
    throw new AggregateError(conflicts, `decided ${decided} transactions, and could not decide ${conflicts.length}`);
  }

  async *#undecided(olderThan: string, signal: AbortSignal | undefined): AsyncGenerator<{ id: string }> {
    for (const state of ["prepared", "unresolved"]) {
      let page: string | undefined;
      do {
        const reply = await this.#list({ state, older_than: olderThan, page }, signal);
        yield* reply.transactions;
        page = reply.next_page;
      } while (page);
    }
  }

  /**
   * Deletes the producer's rows of `halfpast_barrier` that nothing can need again, and returns how many. Call it every
   * hour or so, from any number of processes.
   *
   * A row stays for four days, and for as long as the server knows a transaction that is about as old. Nothing is
   * deleted unless the server answers.
   */
  async pruneBarrier({ signal }: Abortable = {}): Promise<number> {
    const [known] = (await this.#list({ limit: "1" }, signal)).transactions;
    const oldest = known && new Date(known.prepared_at);
    let total = 0;
    let after = "";
    for (;;) {
      signal?.throwIfAborted();
      const range = await this.#database.prune(this.#name, after, oldest);
      if (!range) return total;
      total += range.deleted;
      after = range.last;
    }
  }

  #list(query: NonNullable<Call["query"]>, signal: AbortSignal | undefined): Promise<Schemas["TransactionPage"]> {
    return this.#call({ method: "GET", path: this.#path, query }, signal);
  }

  async #call<T>(call: Call, signal: AbortSignal | undefined): Promise<T> {
    return (await this.#transport.retry<T>(call, { signal })).value;
  }

  #warn(text: string, transaction: string, error: unknown): void {
    this.#transport.logger.warn(`halfpast: ${text}`, { producer: this.#name, transaction, error });
  }
}
