import type { ComponentChildren } from "preact";
import type { Message, Schemas, Transaction } from "../api/client";
import type { Story } from "../api/story";
import { plural, relative } from "../lib/format";
import { groupHref, href } from "../lib/route";
import { Notice, State, Time, type Tone, toneOf } from "./layout";
import { MessageRow } from "./message";

interface Moment {
  key: string;
  at: string;
  tone: Tone | "future";
  title: ComponentChildren;
  detail?: ComponentChildren;
}

const DECIDED_BY = {
  api: "by a call to the API",
  check: "by the answer to a check",
  exhaustion: "after running out of checks",
};

export function CheckDetail({ check }: { check: Schemas["Check"] }) {
  return (
    <p class="muted">
      {check.status ? `HTTP ${check.status}` : "No reply"} after {check.took}
      {check.error && ` · ${check.error}`} {check.reply && <code>{check.reply}</code>}
    </p>
  );
}

/** A link to the transaction that a commit waits for, if it waits. */
export function WaitingFor({ transaction: { producer, waiting_for } }: { transaction: Transaction }) {
  return waiting_for ? <a href={href(["transactions", producer, waiting_for])}>{waiting_for}</a> : null;
}

function transactionMoments(t: Transaction): Moment[] {
  const link = <a href={href(["transactions", t.producer, t.id])}>{t.id}</a>;
  const cancels = t.cancel_timers.map(({ timer }) => timer).join(", ");
  const moments: Omit<Moment, "key">[] = [
    {
      at: t.prepared_at,
      tone: "info",
      title: (
        <>
          <b>Prepared</b> {link} {!t.decided_at && <State state={t.state} />}
        </>
      ),
      detail: (
        <p class="muted">
          {plural(t.messages.length, "half message")} from {t.producer}
          {t.order_key && `, with the order key ${t.order_key}`}
          {cancels && `; its commit cancels ${cancels}`}
        </p>
      ),
    },
    ...t.checks.map((check) => ({
      at: check.at,
      tone: toneOf(check.outcome),
      title: (
        <>
          <b>Check {check.attempt}</b> of {link} <State state={check.outcome} />
        </>
      ),
      detail: <CheckDetail check={check} />,
    })),
  ];
  if (t.decided_at) {
    const verb = t.state === "committed" ? "Committed" : "Rolled back";
    const title = (
      <>
        <b>{verb}</b> {link} {t.decided_by && DECIDED_BY[t.decided_by]}
      </>
    );
    const detail = t.waiting_for && (
      <p class="muted">
        No effect yet: it waits for <WaitingFor transaction={t} />
      </p>
    );
    moments.push({ at: t.decided_at, tone: t.waiting_for ? "warn" : toneOf(t.state), title, detail });
  } else if (t.next_check_at) {
    const title = (
      <>
        <b>Next check</b> of {link} {relative(t.next_check_at)}
      </>
    );
    moments.push({ at: t.next_check_at, tone: "future", title });
  }
  return moments.map((moment, i) => ({ ...moment, key: `${t.producer}/${t.id}/${i}` }));
}

function Standings({ message: { topic, groups = [] } }: { message: Message }) {
  return (
    <ul class="standings">
      {groups.map(({ group, consumer, status, attempt, error }) => (
        <li key={`${group}/${consumer}`}>
          <a href={groupHref({ topic, name: group }, ...(status === "dead" ? ["dead-letters"] : []))}>
            {group}
            {consumer && ` (${consumer})`}
          </a>
          <State state={status} />
          <span class="muted">
            {status === "passed"
              ? "settled, filtered out or sought past"
              : [attempt && `attempt ${attempt}`, error].filter(Boolean).join(" · ")}
          </span>
        </li>
      ))}
    </ul>
  );
}

function messageMoments(m: Message): Moment[] {
  const topic = <a href={href(["topics", m.topic])}>{m.topic}</a>;
  const detail = (
    <div class="card">
      <MessageRow message={m} lead={false} />
      {m.stored_at && <Standings message={m} />}
    </div>
  );
  const moments: Moment[] = [];
  if (m.state === "half") {
    const title = (
      <>
        <b>Half message</b> for {topic}, hidden until its transaction takes effect
      </>
    );
    return [{ key: m.id, at: m.published_at, tone: "plain", title, detail }];
  }
  if (m.deliver_at && !m.producer && !m.schedule) {
    const title = (
      <>
        <b>Published with a delay</b> to {topic} {m.timer && `as ${m.timer}`}
      </>
    );
    moments.push({ key: `${m.id}/published`, at: m.published_at, tone: "info", title });
  }
  if (m.stored_at) {
    const title = (
      <>
        <b>Stored</b> in {topic}, queue {m.queue}, offset {m.offset}
      </>
    );
    const dead = m.groups?.some(({ status }) => status === "dead");
    moments.push({ key: m.id, at: m.stored_at, tone: dead ? "bad" : "good", title, detail });
  } else if (m.deliver_at) {
    const title = (
      <>
        <b>Due</b> in {topic} {relative(m.deliver_at)}, as timer {m.timer}
      </>
    );
    moments.push({ key: m.id, at: m.deliver_at, tone: "future", title, detail });
  }
  return moments;
}

function momentsOf(story: Story): Moment[] {
  const messages = [...story.messages.values()].sort((a, b) => (a.offset ?? 0) - (b.offset ?? 0));
  const ofTransactions = [...story.transactions.values()].flatMap(transactionMoments);
  // Within one database transaction the clock is read in no fixed order, but the effect belongs after its cause.
  const order = new Map<string, number>();
  for (const m of messages) {
    const source = story.transactions.get(`${m.producer}/${m.transaction_id}`);
    if (source) order.set(m.id, Date.parse(source.decided_at ?? source.prepared_at));
  }
  const rank = (moment: Moment) => Math.max(Date.parse(moment.at), order.get(moment.key) ?? 0);
  return [...ofTransactions, ...messages.flatMap(messageMoments)].sort((a, b) => rank(a) - rank(b));
}

export function Timeline({ story }: { story: Story }) {
  return (
    <>
      {story.gaps.size > 0 && <Notice tone="warn">This may be incomplete. {[...story.gaps].join(" ")}</Notice>}
      <ol class="timeline">
        {momentsOf(story).map(({ key, at, tone, title, detail }) => (
          <li key={key} class={tone}>
            <Time at={at} show="precise" />
            <div>
              <p>{title}</p>
              {detail}
            </div>
          </li>
        ))}
      </ol>
    </>
  );
}
