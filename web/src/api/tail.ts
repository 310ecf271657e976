import { useEffect, useState } from "preact/hooks";
import { BASE_URL } from "../lib/base";
import { ApiError, api, call, identity, type Message } from "./client";
import { quoteBodies } from "./exact";

export const TAIL_LENGTH = 200;
const REDRAW_MS = 200;
const REOPEN_MS = 2000;

export interface TailFilters {
  tags?: string;
  filter?: string;
}

export interface Tail {
  status: "connecting" | "live" | "reconnecting" | "failed";
  /** Newest first. */
  messages: Message[];
  received: number;
  gap?: boolean;
  error?: Error;
}

const idle: Tail = { status: "connecting", messages: [], received: 0 };

/** Opens a stream at the cursor, or at the head. An EventSource hides why it was refused, so a plain read goes first. */
async function prepareStream(topic: string, filters: TailFilters, from?: string) {
  const path = { topic };
  const head = await call(
    api.GET("/v1/topics/{topic}/messages", { params: { path, query: { ...filters, start: "latest", max: 1 } } }),
  );
  const cursor = from ?? head.cursor;
  const query = new URLSearchParams(Object.entries({ ...filters, cursor }).filter(([, value]) => value));
  if (identity.get()?.access_control) {
    const { ticket } = await call(api.POST("/v1/topics/{topic}/tickets", { params: { path }, body: {} }));
    query.set("ticket", ticket);
  }
  return { cursor, url: `${BASE_URL}/v1/topics/${encodeURIComponent(topic)}/stream?${query}` };
}

/** Follows a topic until the returned function is called. */
function follow(topic: string, filters: TailFilters, update: (change: (tail: Tail) => Partial<Tail>) => void) {
  let source: EventSource | undefined;
  let cursor: string | undefined;
  let stopped = false;

  const listen = (url: string) => {
    source = new EventSource(url);
    source.onopen = () => update(() => ({ status: "live" }));
    source.addEventListener("gap", () => update(() => ({ gap: true })));
    // Without it, a stream that is opened again would start behind all that its filter has passed over.
    source.addEventListener("cursor", (event) => {
      cursor = event.lastEventId;
    });
    source.onmessage = (event) => {
      cursor = event.lastEventId;
      const message: Message = JSON.parse(quoteBodies(event.data));
      update((tail) => ({ messages: [message, ...tail.messages].slice(0, TAIL_LENGTH), received: tail.received + 1 }));
    };
    source.onerror = () => {
      update(() => ({ status: "reconnecting" }));
      // The browser retries by itself, except after a refusal such as that of an expired ticket.
      if (source?.readyState === EventSource.CLOSED) setTimeout(open, REOPEN_MS);
    };
  };
  const open = async () => {
    if (stopped) return;
    try {
      const stream = await prepareStream(topic, filters, cursor);
      cursor = stream.cursor;
      if (!stopped) listen(stream.url);
    } catch (error) {
      const refused = error instanceof ApiError && [400, 401, 403, 404].includes(error.status);
      update(() => (refused ? { status: "failed", error } : { status: "reconnecting" }));
      if (!refused) setTimeout(open, REOPEN_MS);
    }
  };
  open();
  return () => {
    stopped = true;
    source?.close();
  };
}

export function useTail(topic: string, { tags, filter }: TailFilters): Tail {
  const [shown, setShown] = useState(idle);
  useEffect(() => {
    let tail = idle;
    const stop = follow(topic, { tags, filter }, (change) => {
      tail = { ...tail, ...change(tail) };
    });
    // A busy topic would otherwise redraw the list for every message.
    const redraw = setInterval(() => setShown(tail), REDRAW_MS);
    setShown(idle);
    return () => {
      stop();
      clearInterval(redraw);
    };
  }, [topic, tags, filter]);
  return shown;
}
