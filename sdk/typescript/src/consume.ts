import type { Schemas } from "./api.js";
import { DeadLetter, ReleaseAfter, RetryAfter } from "./errors.js";
import { Holdings, lastCallMs } from "./holdings.js";
import { type Handler, type Message, messagesOf } from "./message.js";
import { Bell, formatDuration, parseDuration, Scope } from "./time.js";
import { segment, type Transport } from "./transport.js";

const defaultMaxInFlight = 10;
const defaultGraceMs = 10_000;
/** This is below the idle timeouts that proxies commonly have. */
const pollWaitMs = 20_000;

export interface Subscription {
  topic: string;
  /** The group must exist. */
  group: string;
  /** This process's own name. A broadcast group requires it, as it keeps offsets under that name. Default: random. */
  consumer?: string | undefined;
  /** How many handlers may run at once. Default 1. In `cluster` and `broadcast`, each queue is still handled in order. */
  concurrency?: number | undefined;
  /** Bounds the messages that are received and not yet settled; at most 1,000. Default: 10, or `concurrency` if more. */
  maxInFlight?: number | undefined;
  /** Replaces the group's lease. It is extended, so it only says how soon the messages of a dead process come again. */
  leaseMs?: number | undefined;
  /** How long running handlers have after a stop, before their own signal is aborted. Default 10,000. */
  graceMs?: number | undefined;
  /** Stops the consumer gracefully. */
  signal?: AbortSignal | undefined;
}

/** A subscription with its defaults filled in. */
interface Settings {
  groupPath: string;
  /** The group is `cluster` or `broadcast`. */
  byOffset: boolean;
  consumer: string;
  concurrency: number;
  maxInFlight: number;
  leaseMs: number;
  graceMs: number;
}

export async function consume<Body>(transport: Transport, subscription: Subscription, handler: Handler<Body>) {
  const { signal } = subscription;
  try {
    const settings = await subscribe(transport, subscription);
    await new Consumer(transport, settings, handler, signal).run();
  } catch (error) {
    if (!signal?.aborted) throw error;
  }
}

async function subscribe(transport: Transport, subscription: Subscription): Promise<Settings> {
  const { consumer, concurrency = 1, leaseMs, graceMs = defaultGraceMs, signal } = subscription;
  const { maxInFlight = Math.max(defaultMaxInFlight, concurrency) } = subscription;
  for (const [name, value] of Object.entries({ concurrency, maxInFlight, leaseMs: leaseMs ?? 1 })) {
    if (!Number.isInteger(value) || value < 1) throw new RangeError(`${name} must be a whole number, 1 or more`);
  }
  const groupPath = `/v1/topics/${segment(subscription.topic)}/groups/${segment(subscription.group)}`;
  const patience = { signal, retryForMs: Infinity };
  const { value: group } = await transport.retry<Schemas["Group"]>({ method: "GET", path: groupPath }, patience);
  if (group.mode === "broadcast" && !consumer) {
    throw new TypeError("a broadcast group needs a consumer name that stays the same from run to run");
  }
  return {
    groupPath,
    byOffset: group.mode === "cluster" || group.mode === "broadcast",
    consumer: consumer || `ts-${crypto.randomUUID().slice(-12)}`,
    concurrency,
    maxInFlight,
    leaseMs: leaseMs ?? parseDuration(group.lease),
    graceMs,
  };
}

/** One call to consume. */
class Consumer<Body> {
  readonly #transport: Transport;
  readonly #settings: Settings;
  readonly #handler: Handler<Body>;
  readonly #held: Holdings;
  /** Ends when the stop begins. */
  readonly #running: Scope;
  /** Ends when the handlers' grace is over. */
  readonly #handling: Scope;
  readonly #laneEnded = new Bell();
  #busyLanes = 0;

  constructor(transport: Transport, settings: Settings, handler: Handler<Body>, stop: AbortSignal | undefined) {
    this.#transport = transport;
    this.#settings = settings;
    this.#handler = handler;
    this.#held = new Holdings(transport, settings.groupPath, settings.leaseMs);
    this.#running = new Scope(stop);
    this.#handling = new Scope(this.#running.signal, settings.graceMs);
  }

  /** Receiving stops first, then the handlers, and then settling. */
  async run(): Promise<void> {
    try {
      await this.#receiveUntilStopped();
    } finally {
      this.#running.abort();
      await this.#laneEnded.until(() => this.#busyLanes === 0);
      await this.#held.close();
      this.#handling.close();
      this.#running.close();
    }
  }

  async #receiveUntilStopped(): Promise<void> {
    const { byOffset, concurrency, maxInFlight } = this.#settings;
    const { signal } = this.#running;
    let idle = false;
    for (;;) {
      // In the offset modes a receive repeats what is unsettled, so it waits for the whole batch.
      await this.#held.awaitAtMost(byOffset ? 0 : maxInFlight - 1, signal);
      if (signal.aborted) return;
      const messages = await this.#receive(maxInFlight - this.#held.size, idle);
      idle = messages.length === 0;
      this.#held.add(messages);
      for (const lane of this.#lanes(messages)) {
        await this.#laneEnded.until(() => this.#busyLanes < concurrency, signal);
        this.#busyLanes++;
        void this.#work(lane).finally(() => {
          this.#busyLanes--;
          this.#laneEnded.ring();
        });
      }
    }
  }

  /**
   * Waits only if the group was idle. A stop cuts such a poll short, but lets any other finish, because the messages
   * in an abandoned reply could not be released.
   */
  async #receive(max: number, idle: boolean): Promise<Message<Body>[]> {
    const { groupPath, consumer, leaseMs } = this.#settings;
    const waitMs = idle ? pollWaitMs : 0;
    const json = JSON.stringify({ consumer, max, lease: formatDuration(leaseMs), wait: formatDuration(waitMs) });
    const reply = await this.#transport.retry<Schemas["Received"]>(
      { method: "POST", path: `${groupPath}/receive`, json },
      {
        signal: this.#running.signal,
        retryForMs: Infinity,
        timeoutMs: this.#transport.timeoutMs + waitMs,
        lingerMs: idle ? 0 : lastCallMs,
      },
    );
    return messagesOf(reply);
  }

  /** Splits a reply into runs that must each be handled in order. */
  #lanes(messages: Message<Body>[]): Iterable<Message<Body>[]> {
    const lanes = new Map<number | undefined, Message<Body>[]>();
    for (const [index, message] of messages.entries()) {
      const key = this.#settings.byOffset ? message.queue : index;
      const lane = lanes.get(key) ?? [];
      lane.push(message);
      lanes.set(key, lane);
    }
    return lanes.values();
  }

  /** Handles a lane up to its first failure, which the messages behind it must not overtake. */
  async #work(lane: Message<Body>[]): Promise<void> {
    const stopping = this.#running.signal;
    let settled = 0;
    for (const message of lane) {
      if (stopping.aborted || this.#held.isLost(message)) break;
      try {
        await this.#handler(message, { signal: this.#handling.signal });
        this.#held.ack(message);
        settled++;
      } catch (error) {
        if (error instanceof ReleaseAfter) return this.#held.release(lane.slice(settled), error.delayMs);
        const meant = error instanceof RetryAfter || error instanceof DeadLetter;
        // The stop may be the very reason for the failure, so that costs no attempt.
        if (stopping.aborted && !meant) break;
        if (!meant) this.#transport.logger.error("halfpast: a handler failed", { message: message.id, error });
        this.#held.nack(message, error);
        settled++;
        break;
      }
    }
    this.#held.release(lane.slice(settled));
  }
}
