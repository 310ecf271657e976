import { createParser, type EventSourceMessage } from "eventsource-parser";
import { HalfpastError, RefusedError, textOf } from "./errors.js";
import { type Message, parseMessage, type Untyped } from "./message.js";
import { Scope, sleep, unlessAborted } from "./time.js";
import { mayPass, pauseAfter, segment, type Transport } from "./transport.js";

/** The longest that a healthy stream stays silent. */
const keepAliveMs = 15_000;
/** This many refused tickets in a row have not simply run out. */
const maxRefusedTickets = 3;

export interface Reading {
  topic: string;
  /** From an earlier event: where to go on. */
  cursor?: string | undefined;
  /** Where to begin without a cursor. Default `latest`. */
  start?: "earliest" | "latest" | Date | (string & {}) | undefined;
  /** `*`, or a list such as `paid || shipped`. */
  tags?: string | undefined;
  /** SQL92 over properties and `TAGS`. */
  filter?: string | undefined;
  /** For a page, which has no token: gets a ticket from your backend. It is called again when that ticket has ended. */
  ticket?: (() => string | Promise<string>) | undefined;
  /** Ends the iteration, without an error. */
  signal?: AbortSignal | undefined;
}

/** A message, or word that some were missed. The cursor is the place just after the event. */
export type ReadEvent<Body = Untyped> =
  { type: "message"; message: Message<Body>; cursor: string } | { type: "gap"; cursor: string };

export async function* read<Body>(transport: Transport, reading: Reading): AsyncGenerator<ReadEvent<Body>, void> {
  const { tags, filter, signal } = reading;
  const path = `/v1/topics/${segment(reading.topic)}/stream`;
  const start = reading.start instanceof Date ? reading.start.toISOString() : reading.start;
  let { cursor } = reading;
  let ticket: string | undefined;
  let failures = 0;
  let refusedTickets = 0;

  while (!signal?.aborted) {
    const link = new Scope(signal).endIn(transport.timeoutMs);
    let failure: unknown;
    try {
      ticket ??= await getTicket(transport, reading, link.signal);
      const query = { cursor, start, tags, filter, ticket };
      const response = await transport.open({ method: "GET", path, query }, link.signal);
      refusedTickets = 0;
      for await (const { id, event, data } of eventsOf(transport, response, link)) {
        if (signal?.aborted) return;
        failures = 0;
        cursor = id ?? cursor ?? "";
        if (event === "gap") yield { type: "gap", cursor };
        if (event === undefined) yield { type: "message", message: parseMessage(data), cursor };
      }
    } catch (error) {
      failure = error;
    } finally {
      link.abort();
      link.close();
    }
    if (signal?.aborted) return;

    if (ticket !== undefined && failure instanceof RefusedError && failure.status === 401) {
      ticket = undefined;
      refusedTickets++;
      if (refusedTickets >= maxRefusedTickets) throw failure;
    } else if (failure !== undefined) {
      if (!mayPass(failure)) throw failure;
      transport.logger.warn("halfpast: a stream failed; opening it again", { path, error: textOf(failure) });
    }
    await sleep(pauseAfter(failure, failures), signal);
    failures++;
  }
}

/** The backend that makes tickets may be away with the rest of the site, so its failure is tried again too. */
async function getTicket(transport: Transport, { ticket }: Reading, signal: AbortSignal): Promise<string | undefined> {
  try {
    return await unlessAborted(Promise.resolve(ticket?.()), signal);
  } catch (cause) {
    throw transport.broken(new Error(`no ticket: ${textOf(cause)}`, { cause }));
  }
}

/** The link's timer runs only during a wait for bytes, so that a slow caller is not taken for a dead link. */
async function* eventsOf(transport: Transport, response: Response, link: Scope): AsyncGenerator<EventSourceMessage> {
  const type = response.headers.get("Content-Type");
  if (!response.body || !type?.startsWith("text/event-stream")) {
    throw new HalfpastError(`${transport.baseUrl} answered with ${type}, not a stream of events`);
  }
  const events: EventSourceMessage[] = [];
  const parser = createParser({ onEvent: (event) => events.push(event) });
  // Safari cannot iterate over a stream.
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (;;) {
    link.endIn(keepAliveMs + transport.timeoutMs);
    const { done, value } = await reader.read().catch((cause) => {
      throw transport.broken(cause);
    });
    link.clearTimer();
    if (done) return;
    parser.feed(value);
    yield* events.splice(0);
  }
}
