// The sample replies at /docs come from this run through the API. RECORD_SAMPLES=1 writes them anew.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFile, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { test } from "node:test";
import { CORE_SCHEMA, load } from "js-yaml";
import type { Schemas } from "../src/api/client";
import type { Spec } from "../src/docs/spec";
import { eventually, guarded } from "./harness";

const FILE = "src/docs/replies.json";

/** Calls operations by id, and keeps the last reply of each. */
function recorder(spec: Spec) {
  const operations = Object.entries(spec.paths).flatMap(([path, item]) =>
    (["get", "put", "post", "patch", "delete"] as const).flatMap((method) => {
      const operation = item[method];
      return operation ? [{ ...operation, path, method: method.toUpperCase() }] : [];
    }),
  );
  const answerJSON = operations.filter(({ responses }) =>
    Object.entries(responses).some(([status, reply]) => status.startsWith("2") && reply.content?.["application/json"]),
  );
  const names: Record<string, string> = {
    namespace: "team",
    topic: "orders",
    group: "workers",
    producer: "shop",
    transaction: "order-A-1001",
    timer: "unpaid-A-1001",
    schedule: "nightly",
  };
  const replies: Record<string, unknown> = {};
  const call = async <T>(id: string, body?: unknown, query = "") => {
    const { method, path } = operations.find(({ operationId }) => operationId === id) ?? assert.fail(`no ${id}`);
    const response = await guarded.send(
      method,
      `/ns/samples${path.replace(/{(\w+)}/g, (_, name) => `${names[name]}`)}${query}`,
      body,
    );
    const text = await response.text();
    assert.ok(response.ok, `${id}: ${text}`);
    replies[id] = JSON.parse(text);
    return replies[id] as T;
  };
  return { names, replies, call, wanted: answerJSON.map(({ operationId }) => operationId) };
}

type Recorder = ReturnType<typeof recorder>;

const order = { body: { order: "A-1001" }, tag: "created", keys: ["A-1001"] };

async function publishing({ call, names }: Recorder): Promise<void> {
  await call("putTopic", { queues: 1 });
  names.id = (await call<Schemas["Published"]>("publishMessage", order)).id;
  for (const id of ["readMessages", "getMessage", "getTopic", "listTopics"]) await call(id);
  await eventually("the key to be found", async () => {
    return (await call<Schemas["MessagePage"]>("lookupMessages", undefined, "?key=A-1001")).messages.length > 0;
  });
  await call("publishRaw", "hello");
  await call("publishBatch", { messages: [{ ...order, topic: "orders" }] });
  await guarded.post("/ns/samples/v1/topics/orders/messages", { ...order, delay: "30m", timer: names.timer });
  await call("moveTimer", { delay: "10m" });
  await call("putSchedule", { cron: "30 2 1 1 *", timezone: "Asia/Shanghai", message: { body: { job: "settle" } } });
  for (const id of [
    "getTimer",
    "listTimers",
    "getSchedule",
    "listSchedules",
    "pauseSchedule",
    "resumeSchedule",
    "runSchedule",
  ]) {
    await call(id);
  }
}

async function consuming({ call, names }: Recorder): Promise<void> {
  const consumer = "worker-1";
  const receive = async () => {
    const { messages } = await call<Schemas["Received"]>("receiveMessages", { consumer, max: 1, wait: "30s" });
    return messages.map(({ receipt }) => receipt);
  };
  const fail = async () => call("nackMessages", { receipts: await receive(), error: "card declined", delay: "1h" });
  names.group = "mailer";
  await call("putGroup", { mode: "shared" });
  await fail();
  await call("listRetries");
  await guarded.send("DELETE", "/ns/samples/v1/topics/orders/groups/mailer");

  names.group = "workers";
  await call("putGroup", { lease: "10m" });
  await fail();
  for (const id of ["listBlocked", "getGroup", "listGroups", "listAllGroups"]) await call(id);
  await call("skipBlocked", { ids: [names.id] });
  for (const id of ["listDeadLetters", "countDeadLetterErrors", "pauseGroup", "resumeGroup", "retryNow"])
    await call(id);
  await call("dismissLoss");
  await call("redriveDeadLetters", { all: true, dry_run: true });
  await call("purgeDeadLetters", { all: true });
  await call("releaseMessages", { receipts: await receive() });
  const receipts = await receive();
  await call("extendLeases", { receipts });
  await call("ackMessages", { receipts });
  await receive();
  await call("commitOffsets", { consumer, offsets: [{ queue: 0, next_offset: 3 }] });
  await call("seekGroup", { to: "earliest", dry_run: true });
}

async function calling({ call, names }: Recorder, url: string): Promise<void> {
  await call("putProducer", { check_url: url, check_after: "1h" });
  const prepare = () =>
    call("prepareTransaction", { id: names.transaction, messages: [{ ...order, topic: "orders" }] });
  await prepare();
  for (const id of [
    "checkTransaction",
    "getTransaction",
    "listTransactions",
    "getProducer",
    "listProducers",
    "testProducer",
    "recheckTransactions",
    "commitTransaction",
  ]) {
    await call(id);
  }
  names.transaction = "order-A-1002";
  await prepare();
  await call("rollbackTransaction");
  await call("rotateProducerSecret", {});

  names.group = "mailer";
  await guarded.put("/ns/samples/v1/topics/orders/groups/mailer", { start: "latest", push: { url } });
  await call("testPush");
  await call("rotateGroupSecret", {});
}

async function managing({ call, names }: Recorder): Promise<void> {
  const grants = [{ actions: ["publish"], topics: ["orders*"] }];
  names.api_key = (await call<Schemas["ApiKey"]>("createApiKey", { name: "shop", grants })).id;
  await call("createTicket", {});
  await call("listAuditEvents", undefined, "?limit=1");
  await call("listNamespaces", undefined, "?limit=1");
  for (const id of ["getApiKey", "listApiKeys", "getIdentity", "getHealth", "getReadiness"]) await call(id);
  names.namespace = "shop";
  await call("putNamespace", { quotas: { topics: 100 } });
  await eventually("the stored bytes to be counted", async () => {
    return (await call<Schemas["Namespace"]>("getNamespace")).usage?.stored_bytes !== undefined;
  });
}

/** A value's fields and their types. Ids, times and counts differ from run to run. */
function shapeOf(value: unknown): unknown {
  if (Array.isArray(value)) return value.slice(0, 1).map(shapeOf);
  if (typeof value !== "object" || value === null) return typeof value;
  return Object.fromEntries(Object.entries(value).map(([name, field]) => [name, shapeOf(field)]));
}

export function sampleTests(): void {
  test("the reference's sample replies are as the server's", async (t) => {
    const endpoint = createServer((_, reply) => reply.end('{"state": "unknown"}')).listen(0, "127.0.0.1");
    t.after(() => endpoint.close().closeAllConnections());
    await once(endpoint, "listening");
    const url = `http://127.0.0.1:${(endpoint.address() as AddressInfo).port}`;
    const source = await (await guarded.send("GET", "/openapi.yaml")).text();
    const run = recorder(load(source, { schema: CORE_SCHEMA }) as Spec);
    await guarded.put("/v1/namespaces/samples");
    await publishing(run);
    await consuming(run);
    await calling(run, url);
    await managing(run);
    assert.deepEqual(Object.keys(run.replies).sort(), run.wanted.sort(), "each operation needs a call here");

    if (process.env.RECORD_SAMPLES) {
      const withoutSecrets = (name: string, value: unknown) =>
        ["secret", "key", "ticket"].includes(name) ? `${`${value}`.slice(0, 6)}…` : value;
      await writeFile(
        FILE,
        JSON.stringify(run.replies, withoutSecrets, 2).replaceAll(url, "https://shop.example.com/hook"),
      );
    }
    assert.deepEqual(shapeOf(JSON.parse(await readFile(FILE, "utf8"))), shapeOf(run.replies));
  });
}
