import type { ComponentChildren } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { api, call, type Message, type Topic } from "../api/client";
import { byTime, TAIL_LENGTH, type TailFilters, useTail } from "../api/tail";
import { count, local } from "../lib/format";
import { PAGE_SIZE, type Paging, reloadAll, useLoad } from "../lib/load";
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
    setQuery({ tags: tags?.trim(), filter: filter?.trim(), start: instant(start), page: "", message: "" });
    reloadAll();
  };
  return (
    <Form resetOn={JSON.stringify([query.tags, query.filter, query.start])} class="toolbar" onSubmit={apply}>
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

/** Paging whose page is in the address. The way back is known only for pages reached from here; else it is to the start. */
function useLinkedPaging(next?: string): Paging {
  const { page } = useRoute().query;
  const earlier = useRef(new Map<string, string | undefined>()).current;
  const turnTo = (to?: string) => setQuery({ page: to, message: "" });
  if (next && next !== page) earlier.set(next, page);
  return { previous: page ? () => turnTo(earlier.get(page)) : undefined, next: next ? () => turnTo(next) : undefined };
}

export function Browse({ topic }: { topic: Topic }) {
  const { start, tags, filter, page, message: opened } = useRoute().query;
  // The first message of an empty topic appears by itself; after that the page holds still.
  const key = JSON.stringify([start, tags, filter, page, topic.stored === 0]);
  const loaded = useLoad(key, () => readPage(topic.name, { start, tags, filter }, PAGE_SIZE, page), { poll: false });
  const paging = useLinkedPaging(loaded.data?.next_page);
  const from = start && Date.parse(start) ? local(start).slice(0, 19) : undefined;
  return (
    <Card>
      <Filters>
        <TimeField label="From (default: the oldest)" name="start" defaultValue={from ?? ""} />
        <button
          type="button"
          onClick={() => setQuery({ start: new Date(Date.now() - 60_000).toISOString(), page: "" })}
        >
          Last minute
        </button>
      </Filters>
      <Await loaded={loaded}>
        {({ messages, gap, next_page }) => (
          <>
            {gap && <Notice tone="warn">Retention has removed some messages before this page.</Notice>}
            {messages.toSorted(byTime).map((message) => (
              <MessageRow
                key={message.id}
                message={message}
                startOpen={message.id === opened}
                onOpen={() => setQuery({ message: message.id }, { replace: true })}
              />
            ))}
            {messages.length === 0 &&
              (topic.stored === 0 ? (
                <Empty title="No messages yet" command={publishLine(topic.name)} />
              ) : (
                <Empty title={next_page ? "No match so far; the next page looks further" : "No more messages match"} />
              ))}
            <Pager paging={paging} />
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
  useEffect(() => setFrozen(undefined), [tags, filter]);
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
