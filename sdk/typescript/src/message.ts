// Messages on their way to and from JSON.
import { parse, stringify } from "lossless-json";
import type { Schemas } from "./api.js";

// biome-ignore lint/suspicious/noExplicitAny: A body that is given no type is what JSON.parse returns.
export type Untyped = any;

/** A message to publish. Its fields have the API's names. */
export interface NewMessage extends Omit<Schemas["NewMessage"], "topic" | "body" | "body_base64" | "deliver_at"> {
  topic: string;
  /** Sent as JSON, where a `bigint` or a `LosslessNumber` keeps every digit. A `Uint8Array` is sent as bytes. */
  body: unknown;
  /** Deliver at this time. A past time is due now. */
  deliver_at?: Date | string;
}

/** A message that has arrived. Its fields have the API's names. */
export interface Message<Body = Untyped> extends Omit<Schemas["Message"], "body" | "body_base64" | "receipt"> {
  /** As `JSON.parse` gives it, which rounds long numbers; or a `Uint8Array`, if it was sent as bytes. */
  body: Body;
  /** Settles this delivery, as in the `ack` of a batch. */
  readonly receipt?: string;
  /** The body with each number as a `LosslessNumber`, which has every digit that was sent. */
  exactBody<Exact = Untyped>(): Exact;
}

/**
 * Deals with one message. Returning settles it. Throwing costs it an attempt; see also `RetryAfter`,
 * `ReleaseAfter` and `DeadLetter`. Delivery is at least once, so a handler must bear repeats. The signal is aborted when
 * its result is no longer awaited.
 */
export type Handler<Body = Untyped> = (message: Message<Body>, context: { signal: AbortSignal }) => unknown;

/** Is `JSON.stringify`, but exact for big numbers, and it refuses what that would turn into null. */
export function toJson(value: unknown): string {
  const refuseNonFinite = (key: string, item: unknown) => {
    if (typeof item === "number" && !Number.isFinite(item)) throw new TypeError(`${key}: JSON cannot hold ${item}`);
    if (item instanceof Date && Number.isNaN(item.getTime())) throw new TypeError(`${key}: the date is invalid`);
    return item;
  };
  return stringify(value, refuseNonFinite) as string;
}

/** Gives a message the shape in which it is sent. */
export function toWire(message: NewMessage): object {
  if (!(message.body instanceof Uint8Array)) return message;
  const binary = Array.from(message.body, (byte) => String.fromCharCode(byte)).join("");
  return { ...message, body: undefined, body_base64: btoa(binary) };
}

/** Where a key repeats, the last value stands, as with `JSON.parse`. */
function parseExactly(text: string): Untyped {
  return parse(text, null, { onDuplicateKey: ({ newValue }) => newValue });
}

function assemble<Body>(fields: Schemas["Message"], body: unknown, exactBody: () => unknown): Message<Body> {
  // It is not enumerable, so that a message can be logged, spread and cloned.
  return Object.defineProperty({ ...fields, body }, "exactBody", { value: exactBody }) as Message<Body>;
}

function fromWire<Body>({ body_base64, ...fields }: Schemas["Message"], exactBody: () => unknown): Message<Body> {
  if (body_base64 === undefined) return assemble(fields, fields.body, exactBody);
  const bytes = Uint8Array.from(atob(body_base64), (character) => character.charCodeAt(0));
  return assemble(fields, bytes, () => bytes);
}

/** Makes a message of a body's own bytes, which are parsed if they are labelled as JSON and are JSON. */
export function messageOfBytes<Body>(bytes: Uint8Array, fields: Schemas["Message"]): Message<Body> {
  if (/^application\/([^;]+\+)?json\s*(;|$)/i.test(fields.content_type ?? "")) {
    try {
      const text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
      return assemble(fields, JSON.parse(text), () => parseExactly(text));
    } catch {
      // The label is the publisher's, and may be wrong.
    }
  }
  return assemble(fields, bytes, () => bytes);
}

/** Reads the JSON of one message. */
export function parseMessage<Body>(text: string): Message<Body> {
  return fromWire(JSON.parse(text), () => parseExactly(text).body);
}

/** Takes the messages out of a reply. The exact parser is slow, so it runs only if it is asked for, and then once. */
export function messagesOf<Body>(reply: { value: Schemas["Received"]; text: string }): Message<Body>[] {
  let exact: { messages: { body?: unknown }[] } | undefined;
  return reply.value.messages.map((message, index) =>
    fromWire(message, () => {
      exact ??= parseExactly(reply.text);
      return exact?.messages[index]?.body;
    }),
  );
}
