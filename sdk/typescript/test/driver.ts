// The driver for the suite of scenarios in e2e/clients, whose doc.go describes the protocol.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { createInterface } from "node:readline";
import { stringify } from "lossless-json";
import { createPool } from "mysql2/promise";
import pg from "pg";
import {
  type Database,
  DeadLetter,
  type FetchHandler,
  Halfpast,
  type Message,
  type NewMessage,
  OutcomeUnknownError,
  OverruledError,
  parseExact,
  pushHandler,
  RefusedError,
  ReleaseAfter,
  RetryAfter,
  type Schemas,
} from "../src/index.js";
import { mysql } from "../src/mysql.js";
import { toNodeListener } from "../src/node.js";
import { postgres } from "../src/pg.js";

interface SentMessage extends Pick<NewMessage, "topic" | "tag" | "order_key" | "priority" | "timer"> {
  body?: string;
  body_base64?: string;
  delay_ms?: number;
}

/** A line from the test. Each call has only the fields that it needs. */
interface Line {
  id: number;
  op: string;
  url: string;
  token: string;
  retry_for_ms?: number;
  messages: SentMessage[];
  topic: string;
  group: string;
  consumer?: string;
  concurrency?: number;
  lease_ms?: number;
  start?: string;
  cursor?: string;
  secret: string;
  database: string;
  producer: string;
  transaction?: string;
  order_key?: string;
  cancel_timers?: Schemas["TimerRef"][];
  sql: string;
  answer?: number;
  do: string;
  stop?: number;
}

const stops = new Map<number, AbortController>();
const answers: ((what: string) => void)[] = [];

function write(line: object): void {
  process.stdout.write(`${JSON.stringify(line)}\n`);
}

/** Reports a callback, and ends as the test tells it to. */
async function ask({ id }: Line, fields: object): Promise<void> {
  const what = await new Promise<string>((resolve) => write({ id, ask: answers.push(resolve), ...fields }));
  if (what === "fail") throw new Error("told to fail");
  if (what === "retry") throw new RetryAfter(1000, "told to fail");
  if (what === "release") throw new ReleaseAfter(1000);
  if (what === "dead") throw new DeadLetter("told to fail");
}

function toLibrary({ body = "", body_base64, delay_ms, ...fields }: SentMessage): NewMessage {
  return {
    ...fields,
    body: body_base64 ? Buffer.from(body_base64, "base64") : parseExact(body),
    delay: delay_ms ? `${delay_ms}ms` : undefined,
  };
}

function fromLibrary(message: Message): object {
  const body = message.exactBody();
  if (body instanceof Uint8Array) return { ...message, body: "", body_base64: Buffer.from(body).toString("base64") };
  return { ...message, body: stringify(body) };
}

function describe(error: unknown): object {
  const text = String(error);
  if (error instanceof OutcomeUnknownError) return { kind: "outcome_unknown", text };
  if (error instanceof OverruledError) return { kind: "overruled", text };
  if (error instanceof RefusedError) return { kind: "refused", code: error.code, text };
  return { kind: "other", text };
}

async function serve(line: Line, handler: FetchHandler, signal: AbortSignal): Promise<undefined> {
  const stopped = once(signal, "abort");
  const server = createServer(toNodeListener(handler)).listen(0, "127.0.0.1");
  await once(server, "listening");
  await ask(line, { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/` });
  await stopped;
  server.close();
}

async function run(line: Line, signal: AbortSignal): Promise<object | undefined> {
  const { topic, group, consumer, concurrency, start, cursor } = line;
  const h = new Halfpast({ url: line.url, token: line.token, retryForMs: line.retry_for_ms });
  const handle = (message: Message) => ask(line, { message: fromLibrary(message) });
  switch (line.op) {
    case "publish": {
      const results = line.messages.map((m) => h.publish(toLibrary(m)).catch((error) => ({ error: describe(error) })));
      return { published: await Promise.all(results) };
    }
    case "consume":
      await h.consume({ topic, group, consumer, concurrency, leaseMs: line.lease_ms, signal }, handle);
      return;
    case "read":
      for await (const event of h.read({ topic, start, cursor, signal })) {
        const fields = event.type === "gap" ? { gap: true } : { message: fromLibrary(event.message) };
        await ask(line, { ...fields, cursor: event.cursor });
      }
      return;
    case "serve_push":
      return serve(line, pushHandler(line.secret, handle), signal);
  }
  if (line.database.startsWith("mysql:")) {
    const pool = createPool(line.database);
    return runProducer(line, h, mysql(pool), signal).finally(() => pool.end());
  }
  // The test drops its databases, with or without an idle connection in them.
  const pool = new pg.Pool({ connectionString: line.database }).on("error", console.error);
  return runProducer(line, h, postgres(pool), signal).finally(() => pool.end());
}

async function runProducer<Tx extends { query(sql: string): Promise<unknown> }>(
  line: Line,
  h: Halfpast,
  database: Database<Tx>,
  signal: AbortSignal,
): Promise<object | undefined> {
  const producer = h.producer(line.producer, database);
  switch (line.op) {
    case "create_barrier":
      await producer.createBarrier();
      return;
    case "serve_checks":
      return serve(line, producer.checkHandler(line.secret), signal);
    case "transact": {
      const { transaction: id, order_key, cancel_timers } = line;
      const messages = line.messages.map(toLibrary);
      const { state, waiting_for } = await producer.transact({ id, order_key, messages, cancel_timers }, async (tx) => {
        await tx.query(line.sql);
        await ask(line, {});
      });
      return { state, waiting_for };
    }
    case "resolve":
      return { count: await producer.resolve("0s") };
    case "prune":
      return { count: await producer.pruneBarrier() };
    default:
      throw new Error(`no call is named ${line.op}`);
  }
}

for await (const text of createInterface({ input: process.stdin })) {
  const line: Line = JSON.parse(text);
  if (line.stop) {
    stops.get(line.stop)?.abort();
  } else if (line.answer) {
    answers[line.answer - 1]?.(line.do);
  } else {
    const stop = new AbortController();
    stops.set(line.id, stop);
    void run(line, stop.signal)
      .catch((error) => ({ error: describe(error) }))
      .then((result) => write({ ...result, id: line.id, done: true }));
  }
}
process.exit();
