// The whole view is in the address's fragment, as in #/topics/orders/tail?tags=paid, so a link can be shared.

import { createStore, useStore } from "./store";

export type Query = Record<string, string | undefined>;

export interface Route {
  path: string[];
  query: Query;
}

function parse(): Route {
  const [, path = "", query = ""] = /^#?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  // A name's only character that may be escaped is the colon.
  const parts = path.replace(/%3A/gi, ":").split("/");
  const entries = [...new URLSearchParams(query)].filter(([, value]) => value);
  return { path: parts.filter(Boolean), query: Object.fromEntries(entries) };
}

const route = createStore(parse());
addEventListener("hashchange", () => route.set(parse()));

export const useRoute = () => useStore(route);

export function href(path: string[], query: Query = {}): string {
  const search = new URLSearchParams(Object.entries(query).filter((entry): entry is [string, string] => !!entry[1]));
  return `#/${path.join("/")}${search.size ? `?${search}` : ""}`;
}

export function go(path: string[], query?: Query): void {
  location.hash = href(path, query);
}

/** Changes some of the present view's parameters. With `replace`, Back does not return to the old ones. */
export function setQuery(changes: Query, { replace = false } = {}): void {
  const { path, query } = route.get();
  location[replace ? "replace" : "assign"](href(path, { ...query, ...changes }));
  route.set(parse());
}

export const searchHref = (text: string) => href(["search"], { q: text });
export const groupHref = (group: { topic: string; name: string }, ...tab: string[]) =>
  href(["groups", group.topic, group.name, ...tab]);
