import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import { ApiError, identity } from "../api/client";
import { BASE_URL } from "../lib/base";
import { clock, relative, shellQuote, words } from "../lib/format";
import type { Loaded } from "../lib/load";
import { href, useRoute } from "../lib/route";
import { Code } from "./code";
import { Icon } from "./icon";

type Children = ComponentChildren;
export type Tone = "good" | "warn" | "bad" | "info" | "plain";

interface PageProps {
  title: string;
  /** Links to the pages above, as [text, address]. */
  parents?: [string, string][];
  badges?: Children;
  about?: Children;
  actions?: Children;
  children: Children;
}

export function Page({ title, parents = [], badges, about, actions, children }: PageProps) {
  useEffect(() => {
    document.title = `${title} · Halfpast`;
  }, [title]);
  return (
    <>
      <header class="page-head">
        <div>
          {parents.length > 0 && (
            <nav class="crumbs" aria-label="Breadcrumbs">
              {parents.map(([text, to]) => (
                <a key={to} href={to}>
                  {text}
                </a>
              ))}
            </nav>
          )}
          <div class="row">
            <h1>{title}</h1>
            {badges}
          </div>
          {about && <p class="muted">{about}</p>}
        </div>
        <div class="row">{actions}</div>
      </header>
      {children}
    </>
  );
}

export function Card({ title, actions, children }: { title?: Children; actions?: Children; children: Children }) {
  return (
    <section class="card">
      {(title || actions) && (
        <header>
          {title && <h2>{title}</h2>}
          {actions}
        </header>
      )}
      {children}
    </section>
  );
}

/** Links to the views under `base`, as [path segment, text, count]. The first is the default, with no segment. */
export function Tabs({ base, tabs }: { base: string[]; tabs: ([string, string, Children?] | false)[] }) {
  const current = useRoute().path[base.length] ?? "";
  return (
    <nav class="tabs" aria-label="Views">
      {tabs
        .filter((tab) => tab !== false)
        .map(([tab, text, extra]) => (
          <a key={tab} href={href(tab ? [...base, tab] : base)} aria-current={tab === current ? "page" : undefined}>
            {text} {extra}
          </a>
        ))}
    </nav>
  );
}

export function Stat({ label, value, unit, tone }: { label: string; value: string; unit?: string; tone?: Tone }) {
  return (
    <div class={`stat ${tone ?? ""}`}>
      <dt>{label}</dt>
      <dd>
        {value} {unit && <small>{unit}</small>}
      </dd>
    </div>
  );
}

/** Labelled values; those that are absent are left out. */
export function Facts({ facts }: { facts: [string, Children][] }) {
  return (
    <dl class="facts">
      {facts
        .filter(([, value]) => value !== undefined && value !== false)
        .map(([label, value]) => (
          <div key={label}>
            <dt>{label}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}

export function Badge({ tone = "plain", children }: { tone?: Tone; children: Children }) {
  return <span class={`badge ${tone}`}>{children}</span>;
}

const TONES: Record<string, Tone> = {
  committed: "good",
  commit: "good",
  live: "good",
  prepared: "info",
  in_flight: "info",
  retrying: "warn",
  reconnecting: "warn",
  unknown: "warn",
  unresolved: "bad",
  dead: "bad",
  failed: "bad",
  ok: "good",
  throttled: "warn",
  failing: "bad",
  gone: "bad",
};

export const toneOf = (state: string) => TONES[state] ?? "plain";
export const State = ({ state }: { state: string }) => <Badge tone={toneOf(state)}>{words(state)}</Badge>;

export function Time({ at, show }: { at: string; show?: "relative" | "precise" }) {
  return (
    <time dateTime={at} title={at}>
      {show === "relative" ? relative(at) : clock(at, { precise: show === "precise" })}
    </time>
  );
}

export function Notice({ tone = "bad", children }: { tone?: Tone; children: Children }) {
  return (
    <p class={`notice ${tone}`} role="alert">
      <Icon name="alert" />
      <span>{children}</span>
    </p>
  );
}

/** Shows what was loaded. It stays beneath a later error, unless the thing is gone. */
export function Await<T>({ loaded, children }: { loaded: Loaded<T>; children: (data: T) => Children }) {
  const { data, error, late } = loaded;
  const gone = error instanceof ApiError && error.status === 404;
  return (
    <>
      {error && <Notice>{error.message}</Notice>}
      {data !== undefined && !gone && children(data)}
      {data === undefined && !error && <p class="loading">{late ? "Still waiting for the server…" : "Loading…"}</p>}
    </>
  );
}

/** A curl line for this server. */
export function curl(method: "POST" | "PUT", path: string, body: unknown): string {
  const auth = identity.get()?.access_control ? ' -H "Authorization: Bearer $HALFPAST_TOKEN"' : "";
  const verb = method === "POST" ? "" : ` -X ${method}`;
  return `curl${verb} ${BASE_URL}${path}${auth} \\\n  -d ${shellQuote(JSON.stringify(body))}`;
}

export function Empty({ title, command, children }: { title: string; command?: string; children?: Children }) {
  return (
    <div class="empty">
      <h3>{title}</h3>
      {children && <p class="muted">{children}</p>}
      {command && <Code text={command} />}
    </div>
  );
}

export function NotFound() {
  return (
    <Empty title="There is no such page">
      <a href="#/">Go to the overview</a>
    </Empty>
  );
}
