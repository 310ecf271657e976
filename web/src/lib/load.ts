import { useEffect, useRef, useState } from "preact/hooks";
import { createStore } from "./store";

const POLL_MS = 2000;
/** A slow call is repeated less often, so that an open console takes a small share of the server. */
const REST_PER_WORK = 5;
const LONGEST_REST_MS = 10_000;
/** A call that has taken this long is late, and what the page shows is no longer live. */
const LATE_MS = 3000;

const changes = createStore(0);

/** Makes everything on the page load again, as after a change. */
export const reloadAll = () => changes.set(changes.get() + 1);

export interface Loaded<T> {
  /** The last good result, which stays when a later call fails. */
  data?: T;
  /** When `data` was asked for. */
  at?: string;
  error?: Error;
  /** The call under way is taking too long. */
  late?: boolean;
}

const restAfter = (workMs: number) => Math.min(LONGEST_REST_MS, Math.max(POLL_MS, REST_PER_WORK * workMs));

/** Calls `load` when `key` changes and after any change, and with `poll` again and again while the tab is visible. */
export function useLoad<T>(key: string, load: () => Promise<T>, { poll = true } = {}): Loaded<T> {
  const [state, setState] = useState<Loaded<T> & { key?: string }>({});
  const latest = useRef(load);
  latest.current = load;

  useEffect(() => {
    let timer: number | undefined;
    let turn = 0; // an answer counts only if no newer call has started
    const repeat = (delay: number) => {
      timer = window.setTimeout(() => (document.hidden ? repeat(POLL_MS) : run()), delay);
    };
    const run = async () => {
      clearTimeout(timer);
      const [mine, started] = [++turn, performance.now()];
      const at = new Date().toISOString();
      const update = (change: Loaded<T>) => setState((old) => ({ ...(old.key === key ? old : { key }), ...change }));
      timer = window.setTimeout(() => update({ late: true }), LATE_MS);
      const result = await latest.current().then(
        (data) => ({ data, at, error: undefined }),
        (error: Error) => ({ error }),
      );
      if (mine !== turn) return;
      clearTimeout(timer);
      update({ ...result, late: false });
      if (poll) repeat(result.error ? POLL_MS : restAfter(performance.now() - started));
    };
    const unsubscribe = changes.subscribe(run);
    run();
    return () => {
      turn++;
      clearTimeout(timer);
      unsubscribe();
    };
  }, [key, poll]);

  return state.key === key ? state : {};
}

/** Makes a call that has an effect, exactly once. */
export function useAnswer<T>(send: () => Promise<T>): Loaded<T> {
  const [state, setState] = useState<Loaded<T>>({});
  useEffect(() => {
    send().then(
      (data) => setState({ data }),
      (error: Error) => setState({ error }),
    );
  }, []);
  return state;
}

export const PAGE_SIZE = 25;

export interface Paging {
  number?: number;
  previous?: () => void;
  next?: () => void;
}

/** Loads one page of a list at a time. The API pages only forwards, so the way back is remembered here. */
export function usePages<T extends { next_page?: string }>(
  key: string,
  load: (query: { limit: number; page?: string }) => Promise<T>,
  options?: { poll: boolean },
): Loaded<T> & { paging: Paging } {
  const [visited, setVisited] = useState({ key, pages: [] as string[] });
  const pages = visited.key === key ? visited.pages : [];
  const page = pages.at(-1);
  const loaded = useLoad(`${key} ${page}`, () => load({ limit: PAGE_SIZE, page }), options);
  const next = loaded.data?.next_page;
  return {
    ...loaded,
    paging: {
      number: pages.length + 1,
      previous: page ? () => setVisited({ key, pages: pages.slice(0, -1) }) : undefined,
      next: next ? () => setVisited({ key, pages: [...pages, next] }) : undefined,
    },
  };
}
