// A shop whose orders and events stay in step: it places an order, pays it, and consumes what follows.
import { Halfpast } from "halfpast";
import { postgres } from "halfpast/pg";
import pg from "pg";

const h = new Halfpast({ url: process.env.HALFPAST_URL || "http://127.0.0.1:1230", token: process.env.HALFPAST_TOKEN });
const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL, allowExitOnIdle: true });
const shop = h.producer("ts-shop", postgres(pool));
await h.api.PUT("/v1/producers/{producer}", { params: { path: { producer: "ts-shop" } } });
await h.api.PUT("/v1/topics/{topic}/groups/{group}", { params: { path: { topic: "ts-orders", group: "billing" } } });
await pool.query("CREATE TABLE IF NOT EXISTS ts_orders (id text PRIMARY KEY, paid boolean NOT NULL DEFAULT false)");
await shop.createBarrier();
await shop.resolve("1m"); // This decides what a crashed run left undecided.

const id = `A-${Date.now()}`;
const event = (tag: string, delay?: string) => ({ topic: "ts-orders", tag, delay, body: { id } });
const timeout = { topic: "ts-orders", timer: `unpaid-${id}` };

const placed = { order_key: id, messages: [event("created"), { ...event("timeout", "30m"), ...timeout }] };
await shop.transact(placed, (tx) => tx.query("INSERT INTO ts_orders (id) VALUES ($1)", [id]));
const paid = { order_key: id, messages: [event("paid"), event("reminder", "1s")], cancel_timers: [timeout] };
await shop.transact(paid, (tx) => tx.query("UPDATE ts_orders SET paid = true WHERE id = $1", [id]));

const done = new AbortController();
await h.consume<{ id: string }>({ topic: "ts-orders", group: "billing", signal: done.signal }, ({ tag, body }) => {
  console.log(tag, body.id);
  if (tag === "reminder" && body.id === id) done.abort();
});
