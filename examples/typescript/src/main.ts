// Runs three orders through the shop: one is paid, one times out, and one is never written.
import { setTimeout as sleep } from "node:timers/promises";
import { answerChecks } from "./checks.js";
import { api, consume, type Message, ok, tail } from "./halfpast.js";
import { expire, orders, pay, place, producer, settle, topics } from "./shop.js";

const orderOf = (message: Message) => (message.body as { order: string }).order;

for (const topic of Object.values(topics)) {
  await ok(api.PUT("/v1/topics/{topic}/groups/{group}", { params: { path: { topic, group: "shop" } } }));
}
// A transaction that has no outcome when it is checked can no longer commit.
const checks = await answerChecks(producer, (transaction) => settle(transaction, "rollback"));

const streamed: Message[] = [];
const stream = await tail(topics.orders, (message) => {
  streamed.push(message);
  console.log(`stream: ${orderOf(message)} ${message.tag}`);
});

await place("A-1", "30m");
await pay("A-1", "1s"); // 48h in life
await place("A-2", "1s", "after the local commit");
await place("A-3", "1s", "before the local commit");

while (orders.get("A-2") !== "cancelled") {
  await consume(topics.timeouts, "shop", (message) => expire(orderOf(message)));
}
await consume(topics.reminders, "shop", (message) => console.log(`reminder: ship ${orderOf(message)}`));

const transactions = async () =>
  (await ok(api.GET("/v1/producers/{producer}/transactions", { params: { path: { producer } } }))).transactions;
// Each order that exists has two events, and every transaction is decided in the end.
while (streamed.length < 2 * orders.size || (await transactions()).some((t) => t.state === "prepared")) {
  await sleep(100);
}
for (const { id, state, decided_by } of await transactions()) {
  console.log(`transaction: ${id} ${state} by ${decided_by}`);
}

for (const key of ["A-1", "A-2", "A-3"]) {
  const params = { path: { topic: topics.orders }, query: { key } };
  const { messages } = await ok(api.GET("/v1/topics/{topic}/lookup", { params }));
  console.log(`lookup: ${key} is ${orders.get(key) ?? "no order"}, with ${messages.length} events`);
}

stream.close();
checks.close();
