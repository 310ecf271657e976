import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { Message } from "../api/client";
import { href, searchHref } from "../lib/route";
import { Code } from "./code";
import { Download } from "./download";
import { Icon } from "./icon";
import { Badge, Facts, Time } from "./layout";

const PREVIEW_LENGTH = 240;

type Content = Pick<Message, "body" | "body_base64">;

export function Preview({ message }: { message: Content }) {
  const text = typeof message.body === "string" ? message.body : `base64 ${message.body_base64}`;
  return <code class="preview">{text.slice(0, PREVIEW_LENGTH)}</code>;
}

function SearchLink({ text }: { text: string }) {
  return (
    <a class="mono" href={searchHref(text)}>
      {text}
    </a>
  );
}

export function MessageDetail({ message: m }: { message: Message }) {
  const time = (at?: string) => at && <Time at={at} show="precise" />;
  const properties = Object.entries(m.properties ?? {}).map(([name, value]) => (
    <code key={name}>
      {name}={value}
    </code>
  ));
  const transaction = m.producer && m.transaction_id && (
    <a href={href(["transactions", m.producer, m.transaction_id])}>{m.transaction_id}</a>
  );
  return (
    <div class="message-detail">
      <Facts
        facts={[
          ["Id", <SearchLink key="id" text={m.id} />],
          ["Place", m.offset !== undefined && `${m.topic}, queue ${m.queue}, offset ${m.offset}`],
          ["Tag", m.tag],
          ["Keys", m.keys?.map((key) => <SearchLink key={key} text={key} />)],
          ["Order key", m.order_key && <SearchLink key="order" text={m.order_key} />],
          ["Properties", properties.length > 0 && properties],
          ["Priority", m.priority],
          ["Content type", m.content_type],
          ["Encoding", m.body_base64 !== undefined && "Bytes, shown as base64"],
          ["Published", time(m.published_at)],
          ["Due", time(m.deliver_at)],
          ["Stored", time(m.stored_at)],
          ["Time to live", m.ttl],
          ["Expires", time(m.expires_at)],
          ["Timer", m.timer],
          ["Schedule", m.schedule],
          ["Transaction", transaction],
          ["Consumer", m.consumer],
          ["Attempts", m.attempt],
          ["Error", m.error],
          ["Bytes", <Download key="download" message={m} />],
        ]}
      />
      {typeof m.body === "string" ? <Code text={m.body} json /> : <Code text={m.body_base64 ?? ""} />}
    </div>
  );
}

interface RowProps {
  message: Message;
  /** What the row starts with. Default: when and where it was stored. */
  lead?: ComponentChildren;
  /** Default: the start of the body. */
  summary?: ComponentChildren;
  actions?: ComponentChildren;
  startOpen?: boolean;
  onOpen?: () => void;
}

function Stored({ message }: { message: Message }) {
  return (
    <>
      <Time at={message.stored_at ?? message.published_at} show="precise" />
      <span class="place extra" title="Queue and offset">
        {message.queue}:{message.offset}
      </span>
    </>
  );
}

/** One line that opens to show the whole message. */
export function MessageRow({ message, lead, summary, actions, startOpen = false, onOpen }: RowProps) {
  const [open, setOpen] = useState(startOpen);
  const toggle = () => {
    setOpen(!open);
    if (!open) onOpen?.();
  };
  const key = message.order_key ?? message.keys?.[0];
  return (
    <div class="message">
      <div class="message-line">
        <button type="button" class="message-toggle" aria-expanded={open} onClick={toggle}>
          <Icon name="chevron" />
          {lead ?? <Stored message={message} />}
          <span class="message-tag">{message.tag && <Badge tone="info">{message.tag}</Badge>}</span>
          {message.consumer && <Badge>{message.consumer}</Badge>}
          {key && <span class="message-key">{key}</span>}
          {summary ?? <Preview message={message} />}
        </button>
        {actions && <div class="row">{actions}</div>}
      </div>
      {open && <MessageDetail message={message} />}
    </div>
  );
}
