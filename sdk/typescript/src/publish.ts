import type { Schemas } from "./api.js";
import { OutcomeUnknownError, RefusedError } from "./errors.js";
import { type NewMessage, toJson, toWire } from "./message.js";
import { onAbort, unlessAborted } from "./time.js";
import { segment, type Transport } from "./transport.js";

/** A gathered batch stays well within the server's default limits on a request. One that passes a lower limit is split. */
const maxBatchMessages = 256;
const maxBatchCharacters = 512 << 10;

/** The statuses with which one message can have a whole batch of its topic refused. */
const perMessageStatuses = [400, 409, 413, 422];

/** Runs a function once the event loop has done what is ready now. That waits for no timer and no request. */
const atEndOfTurn: (run: () => void) => unknown = globalThis.setImmediate ?? queueMicrotask;

/** Written whole or not at all, across topics. */
export interface Batch extends Omit<Schemas["Batch"], "messages"> {
  messages?: NewMessage[];
}

export interface PublishOptions {
  /**
   * Lets another call, even from another process, repeat this one within 24 hours without publishing twice.
   * Default: a random key, for this call's retries.
   */
  idempotencyKey?: string | undefined;
  /** Gives up. Once the request has been sent, the error is an `OutcomeUnknownError`. */
  signal?: AbortSignal | undefined;
}

/** One call to publish. */
interface Caller {
  json: string;
  /** Its topic with its order key, and with its timer. Messages that share one of these must keep their order. */
  sequences: string[];
  resolve(published: Schemas["Published"]): void;
  reject(error: unknown): void;
  signal: AbortSignal | undefined;
}

/** Sends the publishes that are made in one turn of the event loop together. Topics stay apart, and so do their troubles. */
export class Publisher {
  readonly #transport: Transport;
  /** By the topic's path. */
  readonly #gathering = new Map<string, { callers: Caller[]; characters: number }>();
  /** The callers that gave up while their batch was out, each with a promise of that batch's end. */
  readonly #abandoned = new Map<Caller, Promise<void>>();

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  async publish(message: NewMessage, options: PublishOptions): Promise<Schemas["Published"]> {
    const path = `/v1/topics/${segment(message.topic)}/messages`;
    const json = toJson(toWire(message));
    const sequences = sequencesOf(message);
    const { signal } = options;
    // An abandoned message's batch goes on for its other callers, and could store it after the one that is sent next.
    for (const [caller, ended] of [...this.#abandoned]) {
      if (caller.sequences.some((sequence) => sequences.includes(sequence))) await unlessAborted(ended, signal);
    }
    // A key of the caller's own must mean the same request each time.
    if (options.idempotencyKey) return this.#write(path, json, options);
    return new Promise((resolve, reject) => this.#gather(path, { json, sequences, resolve, reject, signal }));
  }

  async publishBatch(batch: Batch, options: PublishOptions): Promise<Schemas["BatchResult"]> {
    return this.#write("/v1/publish", toJson({ ...batch, messages: batch.messages?.map(toWire) }), options);
  }

  async #write<T>(path: string, json: string, { idempotencyKey, signal }: PublishOptions): Promise<T> {
    const call = { method: "POST", path, json, idempotencyKey: idempotencyKey || crypto.randomUUID() } as const;
    return (await this.#transport.retry<T>(call, { signal, write: true })).value;
  }

  #gather(path: string, caller: Caller): void {
    const open = this.#gathering.get(path);
    if (open && open.callers.length < maxBatchMessages && open.characters + caller.json.length <= maxBatchCharacters) {
      open.callers.push(caller);
      open.characters += caller.json.length;
      return;
    }
    const callers = [caller];
    this.#gathering.set(path, { callers, characters: caller.json.length });
    atEndOfTurn(() => {
      if (this.#gathering.get(path)?.callers === callers) this.#gathering.delete(path);
      void this.#send(path, callers);
    });
  }

  /** Gives every caller its result. A refused batch wrote nothing, so it is halved until the bad message is alone. */
  async #send(path: string, gathered: Caller[]): Promise<void> {
    for (const { signal, reject } of gathered) {
      if (signal?.aborted) reject(signal.reason);
    }
    const callers = gathered.filter(({ signal }) => !signal?.aborted);
    const [first] = callers;
    if (!first) return;
    if (callers.length === 1) {
      return this.#write<Schemas["Published"]>(path, first.json, first).then(first.resolve, first.reject);
    }
    try {
      const { messages } = await this.#writeTogether(callers);
      for (const [index, caller] of callers.entries()) caller.resolve(messages[index] as Schemas["Published"]);
    } catch (error) {
      if (error instanceof RefusedError && perMessageStatuses.includes(error.status)) {
        const half = callers.length >> 1;
        await Promise.all([this.#send(path, callers.slice(0, half)), this.#send(path, callers.slice(half))]);
        return;
      }
      for (const caller of callers) caller.reject(error);
    }
  }

  /** A caller that gives up leaves its message in the request, which goes on for as long as anyone waits for it. */
  async #writeTogether(callers: Caller[]): Promise<Schemas["BatchResult"]> {
    const request = new AbortController();
    let waiting = callers.length;
    let end = () => {};
    const ended = new Promise<void>((resolve) => {
      end = resolve;
    });
    const listening = callers.map((caller) =>
      onAbort(caller.signal, () => {
        this.#abandoned.set(caller, ended);
        caller.reject(new OutcomeUnknownError("the publish", caller.signal?.reason));
        waiting--;
        if (waiting === 0) request.abort();
      }),
    );
    try {
      const json = `{"messages":[${callers.map((caller) => caller.json).join(",")}]}`;
      return await this.#write("/v1/publish", json, { signal: request.signal });
    } finally {
      for (const stopListening of listening) stopListening();
      for (const caller of callers) this.#abandoned.delete(caller);
      end();
    }
  }
}

function sequencesOf({ topic, order_key, timer }: NewMessage): string[] {
  const names = Object.entries({ order_key, timer }).filter(([, name]) => name);
  return names.map((name) => JSON.stringify([topic, name]));
}
