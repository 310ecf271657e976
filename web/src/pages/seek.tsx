import { useState } from "preact/hooks";
import { api, call, type Group, ofGroup, type Schemas } from "../api/client";
import { count, local, plural } from "../lib/format";
import { useLoad } from "../lib/load";
import { Confirm } from "../ui/dialog";
import { Field, instant, Select, TimeField } from "../ui/form";
import { Await, Notice } from "../ui/layout";
import { type Column, Table } from "../ui/table";

const TARGETS: [string, string][] = [
  ["time", "A time"],
  ["earliest", "The oldest message"],
  ["latest", "The head, skipping all that waits"],
  ["offset", "An offset in one queue"],
];

interface Move {
  queue: number;
  from: number;
  to: number;
}

const columns: Column<Move>[] = [
  { title: "Queue", cell: ({ queue }) => queue },
  { title: "Now", kind: "number", cell: ({ from }) => count(from) },
  { title: "After", kind: "number", cell: ({ to }) => count(to) },
  { title: "Change", kind: "number", cell: ({ from, to }) => (to > from ? "+" : "") + count(to - from) },
];

interface PreviewProps {
  group: Group;
  consumer?: string;
  result: Schemas["SeekResult"];
}

function SeekPreview({ group, consumer, result: { before, after, redelivered, skipped, exact } }: PreviewProps) {
  const everyone = group.mode === "broadcast" && !consumer;
  const scope = everyone ? ", over all consumers" : "";
  const atMost = exact ? "" : "up to ";
  const moves = after.map(({ queue, next_offset: to }) => ({
    queue,
    from: before.find((old) => old.queue === queue)?.next_offset ?? to,
    to,
  }));
  return (
    <>
      {everyone && <p class="muted">Every consumer is moved. The table shows the slowest in each queue.</p>}
      <div class="card">
        <Table columns={columns} rows={moves} rowKey={({ queue }) => queue} />
      </div>
      {redelivered > 0 && (
        <Notice tone="warn">
          Delivers {atMost}
          {plural(redelivered, "finished message")} again{scope}.
        </Notice>
      )}
      {skipped > 0 && (
        <Notice>
          Skips {atMost}
          {plural(skipped, "message")}
          {scope}, which this group will not get.
        </Notice>
      )}
      {redelivered + skipped === 0 && <p>No message is skipped, or delivered again after it was finished.</p>}
      {!exact && <p class="muted">The seek passes too many messages to try the group's filter on them all.</p>}
    </>
  );
}

const anHourAgo = () => local(new Date(Date.now() - 3_600_000).toISOString()).slice(0, 19);

type Choice = Record<"target" | "time" | "queue" | "offset" | "consumer", string>;

/** The request for a choice, once the choice is complete. */
function requestOf({ target, time, queue, offset, consumer: name }: Choice): Schemas["SeekRequest"] | undefined {
  const consumer = name || undefined;
  if (target === "time") return Date.parse(time) ? { to: instant(time), consumer } : undefined;
  if (target !== "offset") return { to: target, consumer };
  return offset ? { offsets: [{ queue: Number(queue), next_offset: Number(offset) }], consumer } : undefined;
}

export function Seek({ group }: { group: Group }) {
  const [choice, setChoice] = useState<Choice>({
    target: "time",
    time: anHourAgo(),
    queue: "0",
    offset: "",
    consumer: "",
  });
  const choose = (name: keyof Choice) => (value: string) => setChoice({ ...choice, [name]: value });
  const typed = (name: keyof Choice) => (event: Event) => choose(name)((event.target as HTMLInputElement).value);
  const request = requestOf(choice);
  const seek = (dry_run: boolean) =>
    call(api.POST("/v1/topics/{topic}/groups/{group}/seek", { params: ofGroup(group), body: { ...request, dry_run } }));
  const preview = useLoad(JSON.stringify(request ?? null), async () => request && seek(true));
  const run = () => seek(false).then(() => `Moved ${group.name}.`);

  const queues = group.queues.map(({ queue }): [string, string] => [`${queue}`, `${queue}`]);
  const consumers = group.consumers.map(({ name }): [string, string] => [name, name]);
  return (
    <Confirm title={`Seek ${group.name}`} verb="Seek" danger disabled={!preview.data || !!preview.error} run={run}>
      <div class="fields">
        <Select label="Move to" options={TARGETS} value={choice.target} onChange={choose("target")} />
        {choice.target === "time" && (
          <TimeField label="Stored at or after" defaultValue={choice.time} onInput={typed("time")} />
        )}
        {choice.target === "offset" && (
          <>
            <Select label="Queue" options={queues} value={choice.queue} onChange={choose("queue")} />
            <Field label="Next offset" type="number" min={0} defaultValue={choice.offset} onInput={typed("offset")} />
          </>
        )}
        {group.mode === "broadcast" && (
          <Select
            label="Consumer"
            options={[["", "All"], ...consumers]}
            value={choice.consumer}
            onChange={choose("consumer")}
          />
        )}
      </div>
      {request && (
        <Await loaded={preview}>
          {(result) => result && <SeekPreview group={group} consumer={request.consumer} result={result} />}
        </Await>
      )}
      <p class="muted">Consumers may stay running. What they hold now becomes stale.</p>
    </Confirm>
  );
}
