import { type Api, createApi, type Schemas } from "./api.js";
import { consume, type Subscription } from "./consume.js";
import type { Database } from "./database.js";
import type { Handler, NewMessage, Untyped } from "./message.js";
import { Producer } from "./producer.js";
import { type Batch, Publisher, type PublishOptions } from "./publish.js";
import { type ReadEvent, type Reading, read } from "./read.js";
import { type Options, Transport } from "./transport.js";

/** Talks to one Halfpast server, or to several behind one address. It holds nothing open, so it needs no closing. */
export class Halfpast {
  /** Every other call: topics, groups, timers and all the rest. */
  readonly api: Api;
  readonly #transport: Transport;
  readonly #publisher: Publisher;

  constructor(options: Options) {
    this.#transport = new Transport(options);
    this.#publisher = new Publisher(this.#transport);
    this.api = createApi(this.#transport);
  }

  /**
   * Stores a message durably. It retries under one idempotency key, so the message is stored at most once. After any
   * error but an `OutcomeUnknownError`, nothing was written.
   *
   * Concurrent publishes to a topic share a request. Each has its own result, and a bad message fails alone.
   */
  publish(message: NewMessage, options: PublishOptions = {}): Promise<Schemas["Published"]> {
    return this.#publisher.publish(message, options);
  }

  /** Publishes, cancels timers and settles receipts in one commit, and retries as `publish` does. */
  publishBatch(batch: Batch, options: PublishOptions = {}): Promise<Schemas["BatchResult"]> {
    return this.#publisher.publishBatch(batch, options);
  }

  /** Returns the producer of that name, whose local transactions run in the database. It sends no request. */
  producer<Tx>(name: string, database: Database<Tx>): Producer<Tx> {
    return new Producer(this.#transport, name, database);
  }

  /**
   * Hands a group's messages to the handler, in whichever mode the group has. It extends leases, settles in batches,
   * and backs off for as long as the server is away. It rejects only when trying again cannot help, as for a missing group.
   *
   * When the signal is aborted, it waits for the running handlers, settles what they finished, releases the rest at no
   * cost in attempts, and resolves.
   */
  consume<Body = Untyped>(subscription: Subscription, handler: Handler<Body>): Promise<void> {
    return consume(this.#transport, subscription, handler);
  }

  /**
   * Follows a topic without a group, in Node or in a browser. It resumes by cursor after any outage, and so misses and
   * repeats nothing. It throws only when trying again cannot help, as for a bad filter.
   */
  read<Body = Untyped>(reading: Reading): AsyncGenerator<ReadEvent<Body>, void> {
    return read(this.#transport, reading);
  }
}
