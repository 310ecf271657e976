import type { ComponentChildren } from "preact";
import { api, call, type Group, type Message, ofGroup } from "../api/client";
import { mayOnGroup } from "../api/grants";
import { plural, relative } from "../lib/format";
import { usePages } from "../lib/load";
import { Confirm, Opens } from "../ui/dialog";
import { Await, Badge, Card, Empty, Notice } from "../ui/layout";
import { MessageRow } from "../ui/message";
import { Pager } from "../ui/table";
import { Failure } from "./dead-letters";
import { heldUp } from "./health";

function Skip({ group, message }: { group: Group; message: Message }) {
  const skip = async () => {
    const request = { params: ofGroup(group), body: { ids: [message.id], consumer: message.consumer } };
    const { count } = await call(api.POST("/v1/topics/{topic}/groups/{group}/blocked/skip", request));
    return `Skipped ${plural(count, "message")}.`;
  };
  return (
    <Confirm title="Skip this message?" verb="Skip" danger run={skip}>
      <p>
        It becomes a dead letter{message.consumer && ` of ${message.consumer} alone`}, and the later messages of its{" "}
        {heldUp(group)} go on without it.
      </p>
    </Confirm>
  );
}

function Standing({ message: { deliver_at, queue, offset } }: { message: Message }) {
  return (
    <>
      <Badge tone={deliver_at ? "warn" : "bad"}>
        {deliver_at ? `Retry ${relative(deliver_at)}` : "Out of attempts"}
      </Badge>
      <span class="place extra" title="Queue and offset">
        {queue}:{offset}
      </span>
    </>
  );
}

function Failed({ message, actions }: { message: Message; actions?: ComponentChildren }) {
  return (
    <MessageRow
      message={message}
      lead={<Standing message={message} />}
      summary={<Failure message={message} />}
      actions={actions}
    />
  );
}

const keyOf = ({ id, consumer, redriven }: Message) => `${id} ${consumer} ${redriven}`;

function Blocked({ group }: { group: Group }) {
  const loaded = usePages("blocked", (query) =>
    call(api.GET("/v1/topics/{topic}/groups/{group}/blocked", { params: { ...ofGroup(group), query } })),
  );
  const skip = (message: Message) => (
    <Opens kind="risky" dialog={<Skip group={group} message={message} />}>
      Skip
    </Opens>
  );
  return (
    <Card title={`Holding up a ${heldUp(group)}`}>
      <Await loaded={loaded}>
        {({ messages, full_queues }) => (
          <>
            {full_queues.length > 0 && (
              <Notice tone="warn">So many keys are held up that these queues wait: {full_queues.join(", ")}.</Notice>
            )}
            {messages.map((message) => (
              <Failed key={keyOf(message)} message={message} actions={mayOnGroup("admin", group) && skip(message)} />
            ))}
            {messages.length === 0 && <Empty title="Nothing is blocked" />}
          </>
        )}
      </Await>
      <Pager paging={loaded.paging} />
    </Card>
  );
}

function Retries({ group }: { group: Group }) {
  const loaded = usePages("retries", (query) =>
    call(api.GET("/v1/topics/{topic}/groups/{group}/retries", { params: { ...ofGroup(group), query } })),
  );
  // Outside a shared group, nearly every failing message holds something up.
  if (group.mode !== "shared" && !loaded.data?.messages.length) return null;
  return (
    <Card title="Waiting for a retry">
      <Await loaded={loaded}>
        {({ messages }) => (
          <>
            {messages.map((message) => (
              <Failed key={keyOf(message)} message={message} />
            ))}
            {messages.length === 0 && <Empty title="Nothing waits for a retry" />}
          </>
        )}
      </Await>
      <Pager paging={loaded.paging} />
    </Card>
  );
}

export function Failing({ group }: { group: Group }) {
  return (
    <>
      {group.mode !== "shared" && <Blocked group={group} />}
      <Retries group={group} />
    </>
  );
}
