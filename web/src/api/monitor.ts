// Reads every topic, group and producer again and again. The server keeps no
// history, so rates and trends come from the readings that this page has taken.

import { createContext } from "preact";
import { useContext, useRef } from "preact/hooks";
import { type Loaded, useLoad } from "../lib/load";
import { api, call, type Group, type Producer, type Topic } from "./client";

const HISTORY_SECONDS = 300;
const RATE_SECONDS = 6;
const TREND_SECONDS = 60;
const limit = 1000;

type Counter = "appended" | "finished";
type Reading = { at: number } & Record<Counter | "lag", Map<string, number>>;

export interface Snapshot {
  topics: Topic[];
  groups: Group[];
  producers: Producer[];
  history: Reading[];
}

export const groupKey = (group: Group) => `${group.topic}/${group.name}`;
export const sum = (values: Iterable<number>) => [...values].reduce((total, value) => total + value, 0);

async function allPages<P extends { next_page?: string }>(read: (page?: string) => Promise<P>): Promise<P[]> {
  const pages = [await read()];
  for (let next = pages[0]?.next_page; next; next = pages.at(-1)?.next_page) pages.push(await read(next));
  return pages;
}

async function takeSnapshot(earlier: Reading[]): Promise<Snapshot> {
  const at = Date.now() / 1000;
  const [topicPages, groupPages, producerPages] = await Promise.all([
    allPages((page) => call(api.GET("/v1/topics", { params: { query: { limit, page } } }))),
    allPages((page) => call(api.GET("/v1/groups", { params: { query: { limit, page } } }))),
    allPages((page) => call(api.GET("/v1/producers", { params: { query: { limit, page } } }))),
  ]);
  const topics = topicPages.flatMap((page) => page.topics);
  const groups = groupPages.flatMap((page) => page.groups);
  const reading = {
    at,
    appended: new Map(topics.map((topic) => [topic.name, topic.appended])),
    finished: new Map(groups.map((group) => [groupKey(group), group.finished])),
    lag: new Map(groups.map((group) => [groupKey(group), group.lag])),
  };
  // Two readings a moment apart, as after an action, would make a spike of a rate.
  const kept = earlier.filter((old) => old.at > at - HISTORY_SECONDS && old.at < at - 1);
  return { topics, groups, producers: producerPages.flatMap((page) => page.producers), history: [...kept, reading] };
}

export function useMonitor(): Loaded<Snapshot> {
  const history = useRef<Reading[]>([]);
  return useLoad("monitor", async () => {
    const snapshot = await takeSnapshot(history.current);
    history.current = snapshot.history;
    return snapshot;
  });
}

export const NO_SNAPSHOT: Snapshot = { topics: [], groups: [], producers: [], history: [] };
export const SnapshotContext = createContext(NO_SNAPSHOT);
export const useSnapshot = () => useContext(SnapshotContext);

/** Messages a second over the last few readings up to `index`, for one topic or group or for all. */
export function rate(history: Reading[], counter: Counter, key?: string, index = history.length - 1): number | null {
  const now = history[index];
  const then = history.find((old, i) => now && i < index && (i === index - 1 || old.at > now.at - RATE_SECONDS));
  if (!now || !then) return null;
  const gains = (key ? [key] : [...now[counter].keys()]).map((name) => {
    const value = now[counter].get(name) ?? 0;
    // What was created or re-created between the readings has no rate yet.
    return Math.max(0, value - (then[counter].get(name) ?? value));
  });
  return sum(gains) / (now.at - then.at);
}

export const rates = (history: Reading[], counter: Counter, key?: string) =>
  history.map((_, index) => rate(history, counter, key, index));

export const lags = (history: Reading[], key?: string) =>
  history.map((reading) => (key ? (reading.lag.get(key) ?? null) : sum(reading.lag.values())));

/** Whether the lag has lately stayed above all that it was just before, which ordinary jitter does not do. */
export function lagIsGrowing(history: Reading[], group: Group): boolean {
  const since = (history.at(-1)?.at ?? 0) - TREND_SECONDS;
  const recent = history.filter(({ at }) => at > since).flatMap(({ lag }) => lag.get(groupKey(group)) ?? []);
  const third = Math.floor(recent.length / 3);
  const beyondInFlight = group.lag > 2 * group.in_flight;
  return third > 1 && beyondInFlight && Math.min(...recent.slice(-third)) > Math.max(...recent.slice(0, third));
}
