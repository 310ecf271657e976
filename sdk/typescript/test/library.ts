// What only this library has, or only its drivers get wrong. e2e/clients runs it, with a server and two databases.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { createPool } from "mysql2/promise";
import pg from "pg";
import { Halfpast, type Options, parseExact, pushHandler } from "../src/index.js";
import { mysql } from "../src/mysql.js";
import { toNodeListener } from "../src/node.js";
import { postgres } from "../src/pg.js";
import { parseDuration } from "../src/time.js";

const { HALFPAST_URL: url = "", POSTGRES_URL, MYSQL_URL = "" } = process.env;
const logger = { warn() {}, error() {} };
const connect = (options: Partial<Options> = {}) => new Halfpast({ url, logger, ...options });
const h = connect();

test("what cannot work is refused before anything is sent", async () => {
  for (const bad of ["", "localhost:1230", "ftp://host", "http://host/?a=b", "http://user:secret@host"]) {
    assert.throws(() => connect({ url: bad }), /server's URL/);
  }
  assert.throws(() => connect({ token: "a\nb" }), /the token/);
  const offline = connect({ fetch: () => assert.fail("a request was sent"), retryForMs: 0 });
  await assert.rejects(offline.publish({ topic: "..", body: 1 }), /not a name/);
  await assert.rejects(offline.publish({ topic: "t", body: { total: 0 / 0 } }), /total: JSON cannot hold NaN/);
  await assert.rejects(offline.publish({ topic: "t", body: 1, deliver_at: new Date("soon") }), /date is invalid/);
  await assert.rejects(offline.publish({ topic: "t", body: 1 }, { idempotencyKey: "a\nb" }), /idempotency key/);
  const params = { path: { topic: "t", timer: ".." } };
  await assert.rejects(offline.api.DELETE("/v1/topics/{topic}/timers/{timer}", { params }), /not a name/);
  await assert.rejects(
    offline.consume({ topic: "t", group: "g", concurrency: 0 }, () => {}),
    /concurrency/,
  );
});

test("durations are read as the server writes them", () => {
  assert.deepEqual(["250ms", "1.5s", "1H 30m", "2d"].map(parseDuration), [250, 1500, 5_400_000, 172_800_000]);
  assert.throws(() => parseDuration("30"), /not a duration/);
});

test("a connection that was never made leaves no doubt", async () => {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const closed = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  await once(server.close(), "close");
  const publish = connect({ url: closed, retryForMs: 0 }).publish({ topic: "t", body: 1 });
  await assert.rejects(publish, { name: "ConnectionError", message: /ECONNREFUSED/ });
});

test("a caller that gives up learns whether its message was sent, and its batch goes on", async () => {
  const early = new AbortController();
  const late = new AbortController();
  const client = connect({
    fetch(input, init) {
      late.abort();
      return fetch(input, init);
    },
  });
  const signals = [early.signal, late.signal, undefined];
  const calls = signals.map((signal, body) => client.publish({ topic: "abandoned", body }, { signal }));
  early.abort();
  const results = (await Promise.allSettled(calls)).map((r) => (r.status === "rejected" ? r.reason.name : "stored"));
  assert.deepEqual(results, ["AbortError", "OutcomeUnknownError", "stored"]);
  assert.equal((await h.api.GET("/v1/topics/{topic}", { params: { path: { topic: "abandoned" } } })).appended, 2);
});

test("a message does not overtake one of its key that was given up, and whose batch goes on", async () => {
  const topic = "overtaken";
  await h.api.PUT("/v1/topics/{topic}", { params: { path: { topic } }, body: { queues: 1 } });
  const giveUp = new AbortController();
  const client = connect({
    fetch(input, init) {
      if (giveUp.signal.aborted) return fetch(input, init);
      giveUp.abort();
      return Promise.resolve(new Response(null, { status: 502 }));
    },
  });
  const first = client.publish({ topic, order_key: "a", body: "first" }, { signal: giveUp.signal });
  const other = client.publish({ topic, body: "other" });
  await assert.rejects(first, { name: "OutcomeUnknownError" });
  await Promise.all([other, client.publish({ topic, order_key: "a", body: "second" })]);
  const { messages } = await h.api.GET("/v1/topics/{topic}/messages", { params: { path: { topic } } });
  assert.deepEqual(
    messages.map(({ body }) => body),
    ["first", "other", "second"],
  );
});

test("a caller's own idempotency key holds across calls", async () => {
  const publish = () => h.publish({ topic: "keyed", body: 1 }, { idempotencyKey: "once" });
  const [first, second] = await Promise.all([publish(), publish()]);
  assert.equal(first.id, second.id);
});

test("the typed API throws refusals, and carries bytes and digits", async () => {
  const path = { topic: "typed" };
  await assert.rejects(h.api.GET("/v1/topics/{topic}", { params: { path } }), { status: 404, code: "not_found" });
  // @ts-expect-error The number of queues is no string.
  await assert.rejects(h.api.PUT("/v1/topics/{topic}", { params: { path }, body: { queues: "x" } }), { status: 400 });

  const { id } = await h.publish({ topic: "typed", body: { id: 2n ** 64n } });
  const params = { path: { ...path, id } };
  const reply = await h.api.GET("/v1/topics/{topic}/messages/{id}", { params, parseAs: "text" });
  assert.equal(String((parseExact(reply) as { body: { id: unknown } }).body.id), "18446744073709551616");

  const headers = { "Content-Type": "text/plain" };
  const raw = await h.api.POST("/v1/topics/{topic}/raw", { params: { path }, headers, body: 'a "b"' });
  params.path.id = raw.id;
  assert.equal(await h.api.GET("/v1/topics/{topic}/messages/{id}/raw", { params, parseAs: "text" }), 'a "b"');
});

test("settles share requests, and a handler that outlasts the grace is told and loses no attempt", async () => {
  const path = { topic: "graced", group: "g" };
  await h.api.PUT("/v1/topics/{topic}/groups/{group}", { params: { path }, body: { mode: "shared" } });
  await h.publishBatch({ messages: Array.from({ length: 20 }, (_, body) => ({ topic: path.topic, body })) });
  let acks = 0;
  const client = connect({
    fetch(input, init) {
      if (String(input).endsWith("/ack")) acks++;
      return fetch(input, init);
    },
  });
  const stop = new AbortController();
  let started = 0;
  await client.consume({ ...path, concurrency: 20, graceMs: 10, signal: stop.signal }, async (_, { signal }) => {
    started++;
    if (started < 20) return;
    stop.abort();
    await once(signal, "abort");
    signal.throwIfAborted();
  });
  assert.ok(acks < 5, `19 acks took ${acks} requests`);
  const { messages } = await h.api.POST("/v1/topics/{topic}/groups/{group}/receive", { params: { path } });
  assert.deepEqual(
    messages.map((message) => message.attempt),
    [1],
  );
});

test("a reader gives up on tickets that are always refused", async () => {
  const client = connect({ fetch: async () => Response.json({ code: "unauthorized", detail: "no" }, { status: 401 }) });
  await assert.rejects(client.read({ topic: "t", ticket: () => "bad" }).next(), { code: "unauthorized" });
});

test("a listener says so if a body parser has taken the signed bytes", async (t) => {
  const listener = toNodeListener(pushHandler("whsec_c2VjcmV0", () => assert.fail("it was handled")));
  const server = createServer((request, response) => text(request).then(() => listener(request, response)));
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close());
  const reply = await fetch(`http://127.0.0.1:${(server.address() as AddressInfo).port}`, {
    method: "POST",
    body: "{}",
  });
  assert.match(await reply.text(), /before the body parser/);
});

test("a local transaction that was undone behind a caught error publishes nothing", async (t) => {
  const pgPool = new pg.Pool({ connectionString: POSTGRES_URL });
  const mysqlPool = createPool({ uri: MYSQL_URL, supportBigNumbers: true, bigNumberStrings: true });
  t.after(() => Promise.all([pgPool.end(), mysqlPool.end()]));
  const params = { path: { producer: "undone" } };
  await h.api.PUT("/v1/producers/{producer}", { params });
  const transaction = { order_key: "key", messages: [{ topic: "undone", body: 1 }] };

  const onPostgres = h.producer("undone", postgres(pgPool, { isolation: "serializable" }));
  await assert.rejects(
    onPostgres.transact(transaction, () => assert.fail("it ran")),
    /createBarrier/,
  );
  await onPostgres.createBarrier();
  const failsQuietly = async (tx: pg.PoolClient) => {
    assert.equal((await tx.query("SHOW transaction_isolation")).rows[0].transaction_isolation, "serializable");
    await tx.query("SELECT 1 / 0").catch(() => {});
  };
  await assert.rejects(onPostgres.transact(transaction, failsQuietly), /a statement in it failed/);

  // After this, COMMIT only warns that there is no transaction.
  await assert.rejects(
    onPostgres.transact(transaction, (tx) => tx.query("ROLLBACK")),
    /the work went on/,
  );

  // A deadlock does to a transaction what this ROLLBACK does.
  const onMySql = h.producer("undone", mysql(mysqlPool, { isolation: "serializable" }));
  await onMySql.createBarrier();
  await mysqlPool.query("CREATE TABLE leftovers (n int)");
  const goesOn = async (tx: Pick<typeof mysqlPool, "query">) => {
    await tx.query("ROLLBACK");
    await tx.query("INSERT INTO leftovers VALUES (1)");
  };
  await assert.rejects(onMySql.transact(transaction, goesOn), /the work went on/);
  const [left] = await mysqlPool.query("SELECT n FROM leftovers UNION ALL SELECT 0 WHERE NOT @@autocommit");
  assert.deepEqual(left, []);

  assert.equal(await onPostgres.resolve("0s"), 1, "the one that had no barrier is left for a check");
  const { transactions } = await h.api.GET("/v1/producers/{producer}/transactions", { params });
  assert.deepEqual(
    transactions.map(({ state }) => state),
    ["rolled_back", "rolled_back", "rolled_back", "rolled_back"],
  );
});
