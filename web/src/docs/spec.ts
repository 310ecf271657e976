// The part of OpenAPI 3.1 that openapi.yaml uses.

import { BASE_URL } from "../lib/base";

import { shellQuote } from "../lib/format";

export interface Schema {
  $ref?: string;
  type?: string | string[];
  format?: string;
  description?: string;
  enum?: string[];
  oneOf?: Schema[];
  minimum?: number;
  maximum?: number;
  items?: Schema;
  required?: string[];
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
  examples?: unknown[];
}

export interface Parameter {
  $ref?: string;
  name: string;
  in: string;
  required?: boolean;
  description?: string;
  schema: Schema;
}

export interface Payload {
  $ref?: string;
  description?: string;
  headers?: Record<string, unknown>;
  content?: Record<string, { schema?: Schema }>;
}

interface RawOperation {
  operationId: string;
  tags: string[];
  summary: string;
  description?: string;
  "x-access"?: string;
  parameters?: Parameter[];
  requestBody?: Payload;
  responses: Record<string, Payload>;
}

const METHODS = ["get", "put", "post", "patch", "delete"] as const;
type PathItem = { parameters?: Parameter[] } & Partial<Record<(typeof METHODS)[number], RawOperation>>;

export interface Spec {
  info: { title: string; version: string; summary: string; description: string };
  tags: { name: string; description: string }[];
  paths: Record<string, PathItem>;
  webhooks: Record<string, PathItem>;
  components: { schemas: Record<string, Schema> };
}

export interface Operation extends RawOperation {
  method: string;
  /** Absent for a webhook, which the server sends. */
  path?: string;
  parameters: Parameter[];
}

export const refName = (ref: string) => ref.slice(ref.lastIndexOf("/") + 1);

/** Follows a `$ref`. The fields beside it win. */
export function resolve<T extends { $ref?: string }>(spec: Spec, node: T): T {
  const keys = node.$ref?.split("/").slice(1) ?? [];
  const target = keys.reduce<object>((parent, key) => Reflect.get(parent, key), spec);
  return node.$ref ? { ...target, ...node } : node;
}

export function operationsOf(spec: Spec): Operation[] {
  const ofItem = (item: PathItem, path?: string) =>
    METHODS.flatMap((method) => {
      const operation = item[method];
      if (!operation) return [];
      const parameters = [...(item.parameters ?? []), ...(operation.parameters ?? [])].map((p) => resolve(spec, p));
      return { ...operation, method: method.toUpperCase(), path, parameters };
    });
  return [
    ...Object.entries(spec.paths).flatMap(([path, item]) => ofItem(item, path)),
    ...Object.values(spec.webhooks).flatMap((item) => ofItem(item)),
  ];
}

export const schemaOf = (payload?: Payload) => Object.values(payload?.content ?? {})[0]?.schema;

const SAMPLES: Record<string, string> = {
  topic: "orders",
  group: "workers",
  producer: "shop",
  transaction: "order-A-1001",
  transaction_id: "order-A-1001",
  timer: "unpaid-A-1001",
  schedule: "nightly",
  consumer: "worker-1",
  key: "A-1001",
  id: "019b5652-7c00-7a3e-9d1b-5c0f3e6a2b10",
  ids: "019b5652-7c00-7a3e-9d1b-5c0f3e6a2b10",
};

const sample = (name: string) => SAMPLES[name] ?? name.toUpperCase();

/** The schema's own example, or one made up from its required fields. */
export function exampleOf(spec: Spec, node: Schema, name = ""): unknown {
  const schema = resolve(spec, node);
  if (schema.type === "string" && name in SAMPLES) return sample(name);
  if (schema.examples ?? schema.enum) return (schema.examples ?? schema.enum)?.[0];
  if (schema.items) return [exampleOf(spec, schema.items, name)];
  if (schema.properties) {
    const required = Object.entries(schema.properties).filter(([field]) => schema.required?.includes(field));
    return Object.fromEntries(required.map(([field, value]) => [field, exampleOf(spec, value, field)]));
  }
  if (schema.format === "date-time") return "2026-12-25T12:30:00Z";
  if (schema.type === "integer") return schema.minimum ?? 1;
  return schema.type === "boolean" ? false : sample(name);
}

export function curlOf(spec: Spec, { method, path = "", parameters, requestBody, responses }: Operation): string {
  const query = parameters.filter((p) => p.in === "query" && (p.required || ["consumer", "key"].includes(p.name)));
  const url = BASE_URL + path.replace(/{(\w+)}/g, (_, name) => sample(name));
  const target = query.length
    ? shellQuote(`${url}?${query.map(({ name }) => `${name}=${sample(name)}`).join("&")}`)
    : url;
  const schema = schemaOf(requestBody);
  const body = schema && (schema.format === "binary" ? "hello" : JSON.stringify(exampleOf(spec, schema)));
  const flags = [
    responses["200"]?.content?.["text/event-stream"] && "-N",
    method !== (body ? "POST" : "GET") && `-X ${method}`,
  ];
  return ["curl", ...flags, target, body && `-d ${shellQuote(body)}`].filter(Boolean).join(" ");
}
