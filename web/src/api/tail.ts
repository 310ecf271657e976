import { useEffect, useState } from "preact/hooks";
import { ApiError, api, call, type Message } from "./client";

export const TAIL_LENGTH = 200;
const POLL_MS = 400;
const RETRY_MS = 2000;
/** On a busy topic, so that the list is not redrawn without a break. */
const CATCH_UP_MS = 50;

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

/**
 * Follows a topic from its head until the returned function is called. It reads again and again, and does not stream:
 * over HTTP/1.1 a browser has six connections to a server for all its tabs, and a stream would keep one.
 */
function follow(topic: string, filters: TailFilters, update: (change: (tail: Tail) => Partial<Tail>) => void) {
  let cursor: string | undefined;
  let stopped = false;

  const read = async () => {
    if (stopped) return;
    try {
      const query = { ...filters, ...(cursor ? { cursor } : { start: "latest" }), max: TAIL_LENGTH };
      const reply = await call(api.GET("/v1/topics/{topic}/messages", { params: { path: { topic }, query } }));
      if (stopped) return;
      cursor = reply.cursor;
      update((tail) => ({
        status: "live",
        messages: [...reply.messages.toSorted(byTime).reverse(), ...tail.messages].slice(0, TAIL_LENGTH),
        received: tail.received + reply.messages.length,
        gap: tail.gap || reply.gap,
      }));
      setTimeout(read, reply.messages.length > 0 ? CATCH_UP_MS : POLL_MS);
    } catch (error) {
      if (stopped) return;
      const refused = error instanceof ApiError && [400, 401, 403, 404].includes(error.status);
      update(() => (refused ? { status: "failed", error } : { status: "reconnecting" }));
      if (!refused) setTimeout(read, RETRY_MS);
    }
  };
  read();
  return () => {
    stopped = true;
  };
}

/** Orders the messages of a read, which takes one queue after another. */
export const byTime = (a: Message, b: Message) => Date.parse(a.stored_at ?? "") - Date.parse(b.stored_at ?? "");

export function useTail(topic: string, { tags, filter }: TailFilters): Tail {
  const [tail, setTail] = useState(idle);
  useEffect(() => {
    setTail(idle);
    return follow(topic, { tags, filter }, (change) => setTail((old) => ({ ...old, ...change(old) })));
  }, [topic, tags, filter]);
  return tail;
}
