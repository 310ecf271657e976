import type { IncomingMessage, ServerResponse } from "node:http";
import { Readable } from "node:stream";
import { textOf } from "./errors.js";
import { type FetchHandler, plain } from "./webhook.js";

/** Fits a check handler or a push handler to Node's `http`, and so to Express. Mount it before any JSON parser. */
export function toNodeListener(handler: FetchHandler): (request: IncomingMessage, response: ServerResponse) => void {
  return (incoming, outgoing) => {
    const abandoned = new AbortController();
    outgoing.on("close", () => outgoing.writableFinished || abandoned.abort());
    answer(handler, incoming, abandoned.signal)
      .catch((error) => plain(500, textOf(error)))
      .then(async (reply) => {
        const body = Buffer.from(await reply.arrayBuffer());
        outgoing.writeHead(reply.status, Object.fromEntries(reply.headers)).end(body);
      })
      .catch((error) => outgoing.destroy(error));
  };
}

async function answer(handler: FetchHandler, incoming: IncomingMessage, signal: AbortSignal): Promise<Response> {
  if (incoming.method !== "POST") return plain(405, "this address takes only POST", { Allow: "POST" });
  if (incoming.readableEnded) {
    return plain(500, "the signed bytes were read by other middleware; mount this handler before the body parser");
  }
  const headers = new Headers();
  for (const [name, value] of Object.entries(incoming.headers)) {
    // HTTP/2 has pseudo-headers, which Headers refuses.
    if (!name.startsWith(":")) headers.set(name, String(value));
  }
  const init = { method: "POST", headers, signal, body: Readable.toWeb(incoming) as ReadableStream, duplex: "half" };
  // The handlers do not look at the address.
  return handler(new Request("http://localhost/", init));
}
