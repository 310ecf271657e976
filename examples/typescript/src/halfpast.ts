// The client. Every path, parameter and body is checked against the types generated from openapi.yaml.
import { EventSource } from "eventsource";
import createClient from "openapi-fetch";
import type { components, paths } from "./schema.js";

export type Schemas = components["schemas"];
export type Message = Schemas["Message"];

const baseUrl = (process.env.HALFPAST_URL || "http://127.0.0.1:1230").replace(/\/+$/, "");
const token = process.env.HALFPAST_TOKEN;

export const api = createClient<paths>({ baseUrl, headers: token ? { Authorization: `Bearer ${token}` } : {} });

/** Returns the data of a reply, or throws its problem. */
export async function ok<T>(call: Promise<{ data?: T; error?: Schemas["Problem"]; response: Response }>): Promise<T> {
  const { data, error, response } = await call;
  if (data === undefined) throw new Error(`${response.status} ${error?.code}: ${error?.detail}`, { cause: error });
  return data;
}

/** Streams a topic from its start, as a web page would: a ticket stands in for the token. */
export async function tail(topic: string, onMessage: (message: Message) => void): Promise<EventSource> {
  const { ticket } = await ok(api.POST("/v1/topics/{topic}/tickets", { params: { path: { topic } } }));
  const query = new URLSearchParams({ ticket, start: "earliest" });
  const source = new EventSource(`${baseUrl}/v1/topics/${topic}/stream?${query}`);
  // Only messages come here. A `cursor` event needs no listener: EventSource resumes from its id by itself.
  source.onmessage = (event) => onMessage(JSON.parse(event.data));
  return source;
}

/** Waits for a group's next messages, handles them, and only then commits. */
export async function consume(topic: string, group: string, handle: (message: Message) => void | Promise<void>) {
  const params = { path: { topic, group } };
  const consumer = `worker-${process.pid}`;
  const { messages, offsets = [] } = await ok(
    api.POST("/v1/topics/{topic}/groups/{group}/receive", { params, body: { consumer, wait: "20s" } }),
  );
  for (const message of messages) await handle(message);
  if (offsets.length > 0) {
    await ok(api.POST("/v1/topics/{topic}/groups/{group}/commit", { params, body: { consumer, offsets } }));
  }
}
