import createClient from "openapi-fetch";
import { BASE_URL, SERVER_URL } from "../lib/base";
import { createStore } from "../lib/store";
import { quoteBodies } from "./exact";
import type { components, paths } from "./schema";
import { inConsoleWords } from "./wording";

export type Schemas = components["schemas"];
export type Topic = Schemas["Topic"];
export type Group = Schemas["Group"];
export type Producer = Schemas["Producer"];
export type Transaction = Schemas["Transaction"];
/** Its `body` is JSON text, not a parsed value: see exact.ts. */
export type Message = Schemas["Message"];

export class ApiError extends Error {
  readonly status: number;
  /** The setting at fault, which the message begins with. */
  readonly field?: string;

  constructor(status: number, detail: string, field?: string) {
    super(detail);
    this.status = status;
    this.field = field;
  }
}

/** A proxy may serve several servers from one origin, and none may be sent another's token. */
const TOKEN = `halfpast.token ${SERVER_URL}`;

/** A read is given up after this long, so that a lost connection cannot keep a page from loading again. */
const READ_TIMEOUT_MS = 15_000;

/** Who is signed in: undefined until the server has said, and null if it wants a token. */
export const identity = createStore<Schemas["Identity"] | null | undefined>(undefined);

export const api = createClient<paths>({ baseUrl: BASE_URL });

api.use({
  onRequest({ request, schemaPath }) {
    const token = sessionStorage.getItem(TOKEN);
    if (token) request.headers.set("Authorization", `Bearer ${token}`);
    // Behind a proxy that rewrites Host, and over plain HTTP, nothing else tells the server that this is its own page.
    request.headers.set("X-Forwarded-Host", location.host);
    const bounded = request.method === "GET" && !schemaPath.endsWith("/raw"); // a download takes as long as it takes
    return bounded ? new Request(request, { signal: AbortSignal.timeout(READ_TIMEOUT_MS) }) : request;
  },
  async onResponse({ response }) {
    if (response.status === 401) signOut();
    if (!response.ok || response.headers.get("Content-Type") !== "application/json") return undefined;
    return new Response(quoteBodies(await response.text()), { status: response.status });
  },
  onError({ request }) {
    const advice = request.method === "GET" ? "" : " The change may or may not have been made.";
    return new ApiError(0, `The server cannot be reached.${advice}`);
  },
});

/** Waits for a call, and throws the problem if it is refused. */
export async function call<T>(pending: Promise<{ data?: T; error?: unknown; response: Response }>): Promise<T> {
  const { data, error, response } = await pending;
  if (response.ok) return data as T;
  // A proxy in front of the server answers with something other than a problem.
  const { detail = `The server answered ${response.status}.`, field } = (error ?? {}) as Partial<Schemas["Problem"]>;
  throw new ApiError(response.status, inConsoleWords(detail), field);
}

/** The header of a PUT from a form, which must not overwrite anything unless it is editing `existing`. */
export const createUnless = (existing?: object) => (existing ? {} : { "If-None-Match": "*" });

export async function identify(): Promise<void> {
  identity.set(await call(api.GET("/v1/whoami")));
}

export async function signIn(token: string): Promise<void> {
  if (!/^[ -~]+$/.test(token)) throw new Error("A token has only ASCII letters, digits and punctuation.");
  sessionStorage.setItem(TOKEN, token);
  await identify();
}

export function signOut(): void {
  sessionStorage.removeItem(TOKEN);
  identity.set(null);
}

/** The parameters of a call under a group's path. */
export const ofGroup = (group: Group) => ({ path: { topic: group.topic, group: group.name } });
