import { DeadLetter, ReleaseAfter, RetryAfter, textOf } from "./errors.js";
import { type Handler, type Message, messageOfBytes, parseMessage, type Untyped } from "./message.js";
import type { Logger } from "./transport.js";
import { type FetchHandler, plain, verified } from "./webhook.js";

/**
 * Returns the handler to serve at a group's `push.url`. The secret is the group's `push.secret`; a request that it did
 * not sign is a 401. A test push is answered without a call to the handler.
 *
 * What the handler throws costs an attempt, and `RetryAfter` or `ReleaseAfter` sets the delay. No reply to a push can
 * dead-letter at once, so `DeadLetter` only tells the server that the fault is the message's, and not an outage.
 *
 * In the formats `raw` and `cloudevents` a message has its id, topic, tag, attempt, content type and body, the `ce-*`
 * and trace headers as properties, and an empty `published_at`.
 */
export function pushHandler<Body = Untyped>(
  secret: string,
  handler: Handler<Body>,
  { logger = console }: { logger?: Logger } = {},
): FetchHandler {
  return verified(secret, async (payload, { headers, signal }) => {
    let message: Message<Body>;
    try {
      message = pushedMessage(payload, headers);
    } catch (error) {
      return plain(400, `this is not a push: ${textOf(error)}`);
    }
    try {
      if (!message.test) await handler(message, { signal });
      return new Response(null, { status: 204 });
    } catch (error) {
      if (error instanceof DeadLetter) return plain(422, textOf(error));
      if (error instanceof RetryAfter || error instanceof ReleaseAfter) {
        // A 429 would hold back the whole group.
        return plain(503, textOf(error), { "Retry-After": String(Math.ceil(error.delayMs / 1000)) });
      }
      logger.error("halfpast: a handler failed", { message: message.id, error });
      return plain(500, textOf(error));
    }
  });
}

function pushedMessage<Body>(payload: Uint8Array, headers: Headers): Message<Body> {
  const id = headers.get("Webhook-Id") as string;
  const topic = headers.get("Halfpast-Topic");
  if (topic === null) {
    const message = parseMessage<Body>(new TextDecoder().decode(payload));
    // A raw push that has lost its headers holds a publisher's own text, which could pose as a message.
    if (message.id !== id) throw new TypeError("its body is not the message that webhook-id names");
    return message;
  }

  const properties: Record<string, string> = {};
  for (const [name, value] of headers) {
    if (name.startsWith("ce-")) properties[name] = decodeURIComponent(value);
    if (["traceparent", "tracestate", "baggage"].includes(name)) properties[name] = value;
  }
  const tag = headers.get("Halfpast-Tag");
  return messageOfBytes(payload, {
    id,
    topic,
    published_at: "",
    tag: tag === null ? undefined : decodeURIComponent(tag),
    attempt: Number(headers.get("Halfpast-Attempt")),
    content_type: headers.get("Content-Type") ?? undefined,
    properties,
    test: headers.get("Halfpast-Test") === "true",
  });
}
