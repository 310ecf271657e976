import { api, call, type Group, type Message, ofGroup } from "../api/client";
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
    const request = { params: ofGroup(group), body: { ids: [message.id] } };
    const { count } = await call(api.POST("/v1/topics/{topic}/groups/{group}/blocked/skip", request));
    return `Skipped ${plural(count, "message")}.`;
  };
  return (
    <Confirm title="Skip this message?" verb="Skip" danger run={skip}>
      <p>It becomes a dead letter, and the later messages of its {heldUp(group)} go on without it.</p>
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

export function Blocked({ group }: { group: Group }) {
  const loaded = usePages("blocked", (query) =>
    call(api.GET("/v1/topics/{topic}/groups/{group}/blocked", { params: { ...ofGroup(group), query } })),
  );
  return (
    <Card>
      <Await loaded={loaded}>
        {({ messages, full_queues }) => (
          <>
            {full_queues.length > 0 && (
              <Notice tone="warn">So many keys are held up that these queues wait: {full_queues.join(", ")}.</Notice>
            )}
            {messages.map((message) => (
              <MessageRow
                key={`${message.id} ${message.consumer}`}
                message={message}
                lead={<Standing message={message} />}
                summary={<Failure message={message} />}
                actions={
                  <Opens kind="risky" dialog={<Skip group={group} message={message} />}>
                    Skip
                  </Opens>
                }
              />
            ))}
            {messages.length === 0 && (
              <Empty title="Nothing is blocked">
                {group.mode === "shared"
                  ? "In a shared group, a failing message holds up no other."
                  : `A failing message that holds up its ${heldUp(group)} appears here.`}
              </Empty>
            )}
          </>
        )}
      </Await>
      <Pager paging={loaded.paging} />
    </Card>
  );
}
