import { Webhook } from "standardwebhooks";
import { textOf } from "./errors.js";
import { readBytes } from "./transport.js";

/** Twice the server's default limit on a prepare, whose messages a check carries. */
const maxRequestBytes = 64 << 20;

/** What Hono, Next.js, Deno, Bun and Workers serve. For Node's `http`, see `toNodeListener` in `halfpast/node`. */
export type FetchHandler = (request: Request) => Promise<Response>;

/** Passes on the body of each request that the secret has signed, and answers any other with a 401. */
export function verified(
  secret: string,
  handle: (payload: Uint8Array, request: Request) => Promise<Response>,
): FetchHandler {
  if (!secret?.trim()) throw new TypeError("the secret is empty; it is in the reply to the producer's or group's PUT");
  const webhook = new Webhook(secret.trim());
  return async (request) => {
    let payload: Uint8Array;
    try {
      payload = await readBytes(request.body, maxRequestBytes);
    } catch (error) {
      return plain(400, `the request could not be read: ${textOf(error)}`);
    }
    try {
      webhook.verify(payload, Object.fromEntries(request.headers), { jsonParse: false });
    } catch (error) {
      return plain(401, `the signature is refused: ${textOf(error)}`);
    }
    return handle(payload, request);
  };
}

export function plain(status: number, text: string, headers: Record<string, string> = {}): Response {
  return new Response(text, { status, headers });
}
