// One request, and the rules for trying it again.
import type { Schemas } from "./api.js";
import { ConnectionError, OutcomeUnknownError, RefusedError, textOf } from "./errors.js";
import { Scope, sleep } from "./time.js";

const firstPauseMs = 100;
const longestPauseMs = 5000;
/** How much of an error reply is read. A proxy may send anything. */
const maxErrorBytes = 64 << 10;

/** Node's codes for a connection that was never made, and may be later. */
const notConnected = /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT)$/;
/** Node's codes for a TLS handshake that will fail again. */
const badHandshake = /CERT|^UNABLE_TO_VERIFY_LEAF_SIGNATURE$|^ERR_SSL_WRONG_VERSION_NUMBER$/;

export type Logger = Pick<Console, "warn" | "error">;

export interface Options {
  /** The server's address, such as `http://127.0.0.1:1230`, or a namespace's: `http://127.0.0.1:1230/ns/shop`. */
  url: string | URL;
  /** The admin token or an API key. */
  token?: string | undefined;
  /** Bounds one attempt at a request, apart from a poll's wait. Default 30,000. */
  timeoutMs?: number | undefined;
  /** How long after its first attempt a request may be tried again. Default 60,000; 0 for a single attempt. */
  retryForMs?: number | undefined;
  /** Gets the failures that are dealt with and not thrown. Default `console`. */
  logger?: Logger | undefined;
  /** Sends the requests. Default: the global one. */
  fetch?: typeof fetch | undefined;
}

/** A request. Its path is under the base URL. */
export interface Call {
  method: "GET" | "POST";
  path: string;
  query?: Record<string, string | undefined>;
  json?: string;
  idempotencyKey?: string;
}

/** How a call is retried. */
export interface Patience {
  signal?: AbortSignal | undefined;
  timeoutMs?: number;
  retryForMs?: number;
  /** How long an attempt that has begun may go on after the signal. */
  lingerMs?: number;
  /** Asks for an `OutcomeUnknownError` where that applies. */
  write?: boolean;
}

/** A JSON reply. Its text is kept for the digits that parsing loses. */
export interface Reply<T> {
  value: T;
  text: string;
}

export class Transport {
  readonly baseUrl: string;
  readonly headers: Record<string, string>;
  readonly timeoutMs: number;
  readonly retryForMs: number;
  readonly logger: Logger;
  readonly fetch: typeof fetch;

  constructor({ url, token, timeoutMs = 30_000, retryForMs = 60_000, logger = console, fetch: send }: Options) {
    if (!(timeoutMs > 0 && retryForMs >= 0))
      throw new RangeError("timeoutMs must be above 0, and retryForMs 0 or more");
    this.baseUrl = parseBaseUrl(String(url));
    // A token read from a file often ends in a newline.
    const trimmed = token?.trim();
    this.headers = trimmed ? { Authorization: `Bearer ${headerValue("the token", trimmed)}` } : {};
    this.timeoutMs = timeoutMs;
    this.retryForMs = retryForMs;
    this.logger = logger;
    // A browser's fetch refuses to be called as a method of another object.
    this.fetch = (input, init) => (send ?? fetch)(input, init);
  }

  /** Repeats a call, which must be safe to repeat, for as long as its failures may pass. */
  async retry<T>(call: Call, patience: Patience = {}): Promise<Reply<T>> {
    const { signal, retryForMs = this.retryForMs } = patience;
    const giveUpAt = performance.now() + retryForMs;
    let unknown = false;
    try {
      for (let failures = 0; ; failures++) {
        signal?.throwIfAborted();
        try {
          return await this.#attempt<T>(call, patience);
        } catch (error) {
          // A later "nothing was written" speaks only of its own attempt.
          unknown ||= mayHaveWritten(error);
          signal?.throwIfAborted();
          const pause = pauseAfter(error, failures);
          if (!mayPass(error) || performance.now() + pause > giveUpAt) throw error;
          this.logger.warn("halfpast: a request failed; trying again", { error: textOf(error), afterMs: pause });
          await sleep(pause, signal);
        }
      }
    } catch (error) {
      throw unknown && patience.write ? new OutcomeUnknownError("the publish", error) : error;
    }
  }

  async #attempt<T>(call: Call, { signal, lingerMs, timeoutMs = this.timeoutMs }: Patience): Promise<Reply<T>> {
    const lingering = new Scope(signal, lingerMs);
    const attempt = new Scope(lingering.signal).endIn(timeoutMs);
    try {
      const response = await this.open(call, attempt.signal);
      try {
        const text = await response.text();
        return { value: JSON.parse(text), text };
      } catch (cause) {
        throw this.broken(cause);
      }
    } finally {
      attempt.close();
      lingering.close();
    }
  }

  /** Sends a call once, and returns a 2xx reply whose body is still to be read. */
  async open({ method, path, query = {}, json, idempotencyKey }: Call, signal: AbortSignal): Promise<Response> {
    const url = new URL(this.baseUrl + path);
    for (const [name, value] of Object.entries(query)) {
      if (value) url.searchParams.set(name, value);
    }
    const headers = { ...this.headers };
    if (json !== undefined) headers["Content-Type"] = "application/json";
    if (idempotencyKey) headers["Idempotency-Key"] = headerValue("the idempotency key", idempotencyKey);
    let response: Response;
    try {
      // Following a redirect would turn a publish into a GET, which succeeds.
      response = await this.fetch(url, { method, headers, body: json ?? null, signal, redirect: "manual" });
    } catch (cause) {
      throw this.broken(cause);
    }
    if (!response.ok) throw await refusalOf(response);
    return response;
  }

  /** Node's fetch says only "fetch failed", and has the reason in its cause. */
  broken(thrown: unknown): ConnectionError {
    const cause = thrown instanceof TypeError && thrown.cause ? thrown.cause : thrown;
    return new ConnectionError(`no whole reply from ${this.baseUrl}: ${codeOf(cause) || textOf(cause)}`, { cause });
  }
}

function parseBaseUrl(text: string): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.username || url?.password) throw new TypeError("the server's URL has credentials; pass a token instead");
  if (!url || !/^https?:$/.test(url.protocol) || /[?#]/.test(text)) {
    throw new TypeError(`${JSON.stringify(text)} is not a server's URL; write one such as http://127.0.0.1:1230`);
  }
  return url.href.replace(/\/+$/, "");
}

/** Refuses here what fetch would report like a failure of the network, with the value in its text. */
function headerValue(what: string, value: string): string {
  if (!/^[ -~]*$/.test(value)) throw new TypeError(`${what} has a character that is not printable ASCII`);
  return value;
}

/** Encodes a name for a path. */
export function segment(name: unknown): string {
  // These would address another resource, such as the topic in place of its timer.
  if (typeof name !== "string" || /^\.{0,2}$/.test(name)) throw new TypeError(`${JSON.stringify(name)} is not a name`);
  return encodeURIComponent(name);
}

/** Reads a body, and throws a `RangeError` if it is longer than `limit`. */
export async function readBytes(body: ReadableStream<Uint8Array> | null, limit: number): Promise<Uint8Array> {
  let length = 0;
  const bounded = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, output) {
      length += chunk.length;
      if (length > limit) throw new RangeError(`the body is longer than ${limit} bytes`);
      output.enqueue(chunk);
    },
  });
  return new Uint8Array(await new Response(body?.pipeThrough(bounded)).arrayBuffer());
}

export async function refusalOf({ status, headers, body }: Response): Promise<RefusedError> {
  const problem: Partial<Schemas["Problem"]> | null = await readBytes(body, maxErrorBytes)
    .then((bytes) => JSON.parse(new TextDecoder().decode(bytes)))
    .catch(() => null);
  const after = headers.get("Retry-After") ?? "";
  const afterMs = /^\d+$/.test(after) ? Number(after) * 1000 : Math.max(0, Date.parse(after) - Date.now()) || 0;
  if (typeof problem?.code === "string" && problem.detail) return new RefusedError(status, problem, afterMs);
  const detail = headers.has("Location")
    ? `redirected to ${headers.get("Location")}`
    : "a reply that is not Halfpast's";
  return new RefusedError(status, { detail }, afterMs);
}

function codeOf(cause: unknown): string {
  const code = (cause as { code?: unknown } | undefined)?.code;
  return typeof code === "string" ? code : "";
}

function mayHaveWritten(error: unknown): boolean {
  if (error instanceof RefusedError) return error.status >= 500 && error.code !== "unavailable";
  if (!(error instanceof ConnectionError)) return false;
  return !notConnected.test(codeOf(error.cause)) && !badHandshake.test(codeOf(error.cause));
}

/** Tells whether the same request might succeed later. */
export function mayPass(error: unknown): boolean {
  if (error instanceof RefusedError) return error.status >= 500 || error.status === 429 || error.status === 408;
  return error instanceof ConnectionError && !badHandshake.test(codeOf(error.cause));
}

/** The pause doubles with each failure in a row, and is partly random so that clients do not come back together. */
export function pauseAfter(error: unknown, earlierFailures: number): number {
  const backoff = Math.min(firstPauseMs * 2 ** earlierFailures, longestPauseMs);
  const asked = error instanceof RefusedError ? error.retryAfterMs : 0;
  return asked + Math.ceil((backoff * (1 + Math.random())) / 2);
}
