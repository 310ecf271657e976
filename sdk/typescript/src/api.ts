import createClient, { type FetchResponse, type MaybeOptionalInit } from "openapi-fetch";
import { toJson } from "./message.js";
import type { components, paths } from "./schema.js";
import { refusalOf, segment, type Transport } from "./transport.js";

/** The types of `openapi.yaml`, by name. */
export type Schemas = components["schemas"];

type Verb = "get" | "put" | "post" | "patch" | "delete";
type PathWith<V extends Verb> = { [P in keyof paths]: paths[P] extends Record<V, object> ? P : never }[keyof paths];
type Data<Operation, Init> = Extract<
  FetchResponse<Operation & object, Init, `${string}/${string}`>,
  { data: unknown }
>["data"];

/** What a call takes. It must say how a reply is parsed if that is not JSON. */
type Arguments<Options, ParseAs> = undefined extends Options
  ? [options?: Omit<NonNullable<Options>, "parseAs"> & { parseAs?: ParseAs }]
  : [options: Omit<Options, "parseAs"> & { parseAs?: ParseAs }];

/**
 * Every call of `openapi.yaml`, with its path, parameters and body checked by type. A call takes the options of
 * openapi-fetch, resolves to the reply's body, and throws a `RefusedError` for any status but 2xx. It is not retried,
 * and only its `signal` bounds it.
 */
export type Api = {
  [V in Verb as Uppercase<V>]: <
    Path extends PathWith<V>,
    ParseAs extends "json" | "text" | "arrayBuffer" | "blob" | "stream" = "json",
  >(
    path: Path,
    ...options: Arguments<MaybeOptionalInit<paths[Path], V>, ParseAs>
  ) => Promise<Data<paths[Path][V], { parseAs: ParseAs }>>;
};

export function createApi(transport: Transport): Api {
  const client = createClient<paths>({
    baseUrl: transport.baseUrl,
    headers: transport.headers,
    redirect: "manual",
    pathSerializer: (path, names) => path.replace(/\{(\w+)\}/g, (_, name: string) => segment(names[name])),
    // Every JSON request is an object, so anything else is a message's own bytes.
    bodySerializer: (body: unknown) => (isRaw(body) ? body : toJson(body)),
    async fetch(request) {
      const response = await transport.fetch(request).catch((cause) => {
        request.signal.throwIfAborted();
        throw transport.broken(cause);
      });
      if (!response.ok) throw await refusalOf(response);
      return response;
    },
  });
  const request = client.request as (verb: Verb, path: string, options?: object) => Promise<{ data?: unknown }>;
  const method = (verb: Verb) => async (path: string, options?: object) => (await request(verb, path, options)).data;
  return {
    GET: method("get"),
    PUT: method("put"),
    POST: method("post"),
    PATCH: method("patch"),
    DELETE: method("delete"),
  } as Api;
}

function isRaw(body: unknown): boolean {
  return typeof body === "string" || body instanceof Uint8Array || body instanceof Blob;
}
