import type { Schemas } from "./api.js";
import { DeadLetter, RetryAfter, textOf } from "./errors.js";
import { Bell, formatDuration, Scope, sleep } from "./time.js";
import type { Patience, Transport } from "./transport.js";

/** How long a stop waits for the server: for the last receive, and again to settle. */
export const lastCallMs = 5000;
/** This lets one extension fail without the lease ending. */
const extendsPerLease = 3;
/** The least time that an extension gets, however short the lease. */
const minExtendTimeoutMs = 1000;
/** The server keeps no more of an error. */
const maxErrorCharacters = 2 << 10;

interface Held {
  receipt?: string;
}

/** Receipts that are settled alike, and so share a request. */
interface Settlement {
  action: "ack" | "nack" | "release";
  fields: Omit<Schemas["NackRequest"], "receipts">;
  receipts: string[];
}

/** Keeps a consumer's messages leased, from their receive until the server knows their outcome. */
export class Holdings {
  readonly #transport: Transport;
  readonly #groupPath: string;
  readonly #leaseMs: number;

  /** By receipt, for every held message: has the server called it stale? */
  readonly #lost = new Map<string | undefined, boolean>();
  readonly #pending = new Map<string, Settlement>();
  readonly #due = new Bell();
  readonly #freed = new Bell();
  readonly #closing = new AbortController();
  readonly #upkeep: Promise<unknown>;

  constructor(transport: Transport, groupPath: string, leaseMs: number) {
    this.#transport = transport;
    this.#groupPath = groupPath;
    this.#leaseMs = leaseMs;
    this.#upkeep = Promise.all([this.#settleUntilClosed(), this.#extendUntilClosed()]);
  }

  get size(): number {
    return this.#lost.size;
  }

  awaitAtMost(count: number, signal: AbortSignal): Promise<void> {
    return this.#freed.until(() => this.size <= count, signal);
  }

  add(messages: Held[]): void {
    for (const { receipt } of messages) this.#lost.set(receipt, false);
  }

  isLost({ receipt }: Held): boolean {
    return this.#lost.get(receipt) === true;
  }

  ack(message: Held): void {
    this.#record("ack", {}, [message]);
  }

  nack(message: Held, thrown: unknown): void {
    const fields: Settlement["fields"] = { error: textOf(thrown).slice(0, maxErrorCharacters).replaceAll("\0", "") };
    if (thrown instanceof RetryAfter) fields.delay = formatDuration(thrown.delayMs);
    if (thrown instanceof DeadLetter) fields.dead = true;
    this.#record("nack", fields, [message]);
  }

  release(messages: Held[], delayMs = 0): void {
    const fields = delayMs > 0 ? { delay: formatDuration(delayMs) } : {};
    if (messages.length > 0) this.#record("release", fields, messages);
  }

  /** Sends the outcomes that are left, and stops. */
  async close(): Promise<void> {
    this.#closing.abort();
    await this.#upkeep;
  }

  #record(action: Settlement["action"], fields: Settlement["fields"], messages: Held[]): void {
    const key = JSON.stringify([action, fields]);
    const settlement = this.#pending.get(key) ?? { action, fields, receipts: [] };
    settlement.receipts.push(...messages.map(({ receipt }) => receipt as string));
    this.#pending.set(key, settlement);
    this.#due.ring();
  }

  /** Each round sends whatever queued up while the last one's requests ran. */
  async #settleUntilClosed(): Promise<void> {
    const closing = this.#closing.signal;
    const settling = new Scope(closing, lastCallMs);
    while (!closing.aborted || this.#pending.size > 0) {
      await this.#due.until(() => this.#pending.size > 0, closing);
      const round = [...this.#pending.values()];
      this.#pending.clear();
      // In the offset modes a lane ends with acks, a nack and releases, and the server must hear of them in that order.
      const order = ["ack", "nack", "release"];
      round.sort((a, b) => order.indexOf(a.action) - order.indexOf(b.action));
      for (const settlement of round) await this.#settle(settlement, settling.signal);
    }
    settling.close();
  }

  /** A stale receipt is no error: its message is settled already, or will come again. */
  async #settle({ action, fields, receipts }: Settlement, signal: AbortSignal): Promise<void> {
    try {
      await this.#post(action, { ...fields, receipts }, { signal, retryForMs: Infinity });
    } catch (error) {
      const details = { group: this.#groupPath, count: receipts.length, error };
      this.#transport.logger.warn("halfpast: messages could not be settled, and will come again", details);
    }
    for (const receipt of receipts) this.#lost.delete(receipt);
    this.#freed.ring();
  }

  async #extendUntilClosed(): Promise<void> {
    const closing = this.#closing.signal;
    const intervalMs = this.#leaseMs / extendsPerLease;
    while (!closing.aborted) {
      const interval = sleep(intervalMs, closing);
      if (this.size > 0) await this.#extend(intervalMs, closing);
      await interval;
    }
  }

  async #extend(intervalMs: number, signal: AbortSignal): Promise<void> {
    const request = { receipts: [...this.#lost.keys()], lease: formatDuration(this.#leaseMs) };
    // A request that hangs must not use up the time of the next.
    const timeoutMs = Math.min(this.#transport.timeoutMs, Math.max(intervalMs, minExtendTimeoutMs));
    try {
      const { stale } = await this.#post("extend", request, { signal, timeoutMs, retryForMs: intervalMs });
      for (const receipt of stale) {
        if (this.#lost.has(receipt)) this.#lost.set(receipt, true);
      }
    } catch (error) {
      if (signal.aborted) return;
      this.#transport.logger.warn("halfpast: leases could not be extended", { group: this.#groupPath, error });
    }
  }

  async #post(action: string, request: object, patience: Patience): Promise<Schemas["StaleReceipts"]> {
    const call = { method: "POST", path: `${this.#groupPath}/${action}`, json: JSON.stringify(request) } as const;
    return (await this.#transport.retry<Schemas["StaleReceipts"]>(call, patience)).value;
  }
}
