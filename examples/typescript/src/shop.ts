// A shop whose orders and events stay in step. Maps stand in for its database.
import { randomUUID } from "node:crypto";
import type { Verdict } from "./checks.js";
import { api, ok, type Schemas } from "./halfpast.js";

// The state is lost when the process ends, so each run has names of its own.
export const producer = `ts-${randomUUID().slice(0, 8)}`;
export const topics = {
  orders: `${producer}-orders`,
  timeouts: `${producer}-timeouts`,
  reminders: `${producer}-reminders`,
};

export const orders = new Map<string, "created" | "paid" | "cancelled">();
const outcomes = new Map<string, Verdict>();

/**
 * Records a transaction's outcome unless it has one, and returns the one that stands. The local
 * transaction and a check may race; both come here, so they cannot disagree. In a database, this is
 * an insert under a unique key, in the same transaction as the order's change.
 */
export function settle(transaction: string, verdict: Verdict): Verdict {
  const standing = outcomes.get(transaction) ?? verdict;
  outcomes.set(transaction, standing);
  return standing;
}

/** Where to stop, as a crash would. The check-back then finishes the transaction. */
type Crash = "before the local commit" | "after the local commit";

interface Change {
  order: string;
  from?: "created";
  to: "created" | "paid" | "cancelled";
  also?: Schemas["NewMessage"][];
  cancel_timers?: Schemas["TimerRef"][];
  crash?: Crash;
}

/** Changes an order and announces it, or does neither. */
async function change({ order, from, to, also = [], cancel_timers, crash }: Change): Promise<void> {
  const id = `${to}-${order}`;
  const event = { topic: topics.orders, tag: to, order_key: order, body: { order } };
  await ok(
    api.POST("/v1/producers/{producer}/transactions", {
      params: { path: { producer } },
      body: { id, messages: [event, ...also], cancel_timers, check_after: crash ? "1s" : "60s" },
    }),
  );
  if (crash === "before the local commit") return;

  const verdict = settle(id, orders.get(order) === from ? "commit" : "rollback");
  if (verdict === "commit") orders.set(order, to);
  if (crash === "after the local commit") return;

  const options = { params: { path: { producer, transaction: id } } };
  await ok(
    verdict === "commit"
      ? api.POST("/v1/producers/{producer}/transactions/{transaction}/commit", options)
      : api.POST("/v1/producers/{producer}/transactions/{transaction}/rollback", options),
  );
}

/** Creates an order, and starts its payment timeout. */
export function place(order: string, payWithin: string, crash?: Crash): Promise<void> {
  const timeout = { topic: topics.timeouts, timer: `unpaid-${order}`, delay: payWithin, body: { order } };
  return change({ order, to: "created", also: [timeout], crash });
}

/** Takes the payment, cancels the timeout and starts a reminder. */
export function pay(order: string, remindAfter: string): Promise<void> {
  return change({
    order,
    from: "created",
    to: "paid",
    also: [{ topic: topics.reminders, delay: remindAfter, body: { order } }],
    cancel_timers: [{ topic: topics.timeouts, timer: `unpaid-${order}` }],
  });
}

/** Cancels an order that is still unpaid. A message may come twice, and a payment may just have won. */
export async function expire(order: string): Promise<void> {
  if (orders.get(order) === "created") await change({ order, from: "created", to: "cancelled" });
}
