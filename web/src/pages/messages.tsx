import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { api, call, type Message, type Topic } from "../api/client";
import { TAIL_LENGTH, type TailFilters, useTail } from "../api/tail";
import { count, local } from "../lib/format";
import { reloadAll, usePages } from "../lib/load";
import { setQuery, useRoute } from "../lib/route";
import { Field, Form, instant, TimeField, type Values } from "../ui/form";
import { Await, Card, Empty, Notice, State } from "../ui/layout";
import { MessageRow } from "../ui/message";
import { Pager } from "../ui/table";
import { publishLine } from "./topics";

/** A read stops at its size or scan limit, so one page may take several. */
const READS_PER_PAGE = 8;

function Filters({ children }: { children?: ComponentChildren }) {
  const { query } = useRoute();
  const apply = ({ tags, filter, start }: Values) => {
    setQuery({ tags: tags?.trim(), filter: filter?.trim(), start: instant(start) });
    reloadAll();
  };
  return (
    <Form resetOn={JSON.stringify(query)} class="toolbar" onSubmit={apply}>
      {children}
      <Field label="Tags" name="tags" placeholder="paid || shipped" defaultValue={query.tags ?? ""} />
      <Field
        label="SQL filter"
        name="filter"
        placeholder="region = 'eu' AND total > 100"
        defaultValue={query.filter ?? ""}
      />
      <button type="submit">Apply</button>
    </Form>
  );
}

function Rows({ messages, onOpen }: { messages: Message[]; onOpen?: () => void }) {
  return (
    <>
      {messages.map((message) => (
        <MessageRow key={message.id} message={message} onOpen={onOpen} />
      ))}
    </>
  );
}

// A read takes one queue after another.
const byTime = (a: Message, b: Message) => Date.parse(a.stored_at ?? "") - Date.parse(b.stored_at ?? "");

async function readPage(topic: string, filters: TailFilters & { start?: string }, limit: number, from?: string) {
  const messages: Message[] = [];
  let [cursor, gap, reads] = [from, false, 0];
  do {
    const query = { ...filters, cursor, max: limit - messages.length };
    const reply = await call(api.GET("/v1/topics/{topic}/messages", { params: { path: { topic }, query } }));
    gap ||= !!reply.gap;
    if (reply.messages.length === 0 && reply.cursor === cursor) return { messages, gap };
    messages.push(...reply.messages);
    cursor = reply.cursor;
  } while (messages.length < limit && ++reads < READS_PER_PAGE);
  return { messages, gap, next_page: cursor };
}

export function Browse({ topic }: { topic: Topic }) {
  const { start, tags, filter } = useRoute().query;
  // The first message of an empty topic appears by itself; after that the page holds still.
  const key = JSON.stringify([start, tags, filter, topic.stored === 0]);
  const loaded = usePages(key, ({ limit, page }) => readPage(topic.name, { start, tags, filter }, limit, page), {
    poll: false,
  });
  const from = start && Date.parse(start) ? local(start).slice(0, 19) : undefined;
  return (
    <Card>
      <Filters>
        <TimeField label="From (default: the oldest)" name="start" defaultValue={from ?? ""} />
        <button type="button" onClick={() => setQuery({ start: new Date(Date.now() - 60_000).toISOString() })}>
          Last minute
        </button>
      </Filters>
      <Await loaded={loaded}>
        {({ messages, gap, next_page }) => (
          <>
            {gap && <Notice tone="warn">Retention has removed some messages before this page.</Notice>}
            <Rows messages={messages.toSorted(byTime)} />
            {messages.length === 0 &&
              (topic.stored === 0 ? (
                <Empty title="No messages yet" command={publishLine(topic.name)} />
              ) : (
                <Empty title={next_page ? "No match so far; the next page looks further" : "No more messages match"} />
              ))}
            <Pager paging={loaded.paging} />
          </>
        )}
      </Await>
    </Card>
  );
}

export function LiveTail({ topic }: { topic: string }) {
  const { tags, filter } = useRoute().query;
  const tail = useTail(topic, { tags, filter });
  const [frozen, setFrozen] = useState<Message[]>();
  const messages = frozen ?? tail.messages;
  return (
    <Card>
      <Filters />
      <div class="tail-status">
        <State state={tail.status} />
        <span class="muted">
          {count(tail.received)} received{tail.received > TAIL_LENGTH && `, the newest ${TAIL_LENGTH} shown`}
        </span>
        <button type="button" onClick={() => setFrozen(frozen ? undefined : tail.messages)}>
          {frozen ? "Follow" : "Hold still"}
        </button>
      </div>
      {tail.error && <Notice>{tail.error.message}</Notice>}
      {tail.gap && <Notice tone="warn">Some messages were removed before they could be shown.</Notice>}
      <Rows messages={messages} onOpen={() => setFrozen(messages)} />
      {messages.length === 0 && !tail.error && (
        <Empty title="Waiting for messages" command={publishLine(topic)}>
          New ones appear here, newest first. No group's place is changed.
        </Empty>
      )}
    </Card>
  );
}
