import { api, call, createUnless, type Topic } from "../api/client";
import { mayOnSomeTopic, noneYet } from "../api/grants";
import { rate, type Snapshot, useSnapshot } from "../api/monitor";
import { capped, count, perSecond } from "../lib/format";
import { go, href, setQuery, useRoute } from "../lib/route";
import { Confirm, Opens } from "../ui/dialog";
import { Field, type Values } from "../ui/form";
import { Badge, Card, curl, Empty, Page } from "../ui/layout";
import { type Column, Table } from "../ui/table";
import { topicConcerns } from "./health";

export const publishLine = (topic: string) =>
  curl("POST", `/v1/topics/${topic}/messages`, { body: { order: "A-1001" }, tag: "created", keys: ["A-1001"] });

export function NoTopics() {
  return (
    <Empty title={noneYet("topics")} command={publishLine("orders")}>
      Publish a message, and its topic appears here.
    </Empty>
  );
}

/** Narrows a list by name. The text is kept in the address. */
export function NameFilter({ label }: { label: string }) {
  return (
    <input
      type="search"
      aria-label={label}
      placeholder={label}
      value={useRoute().query.name ?? ""}
      onInput={(event) => setQuery({ name: event.currentTarget.value }, { replace: true })}
    />
  );
}

export function useNameFilter(): (name: string) => boolean {
  const wanted = useRoute().query.name?.trim().toLowerCase() ?? "";
  return (name) => name.toLowerCase().includes(wanted);
}

function NewTopic() {
  const create = async ({ name = "", queues, retention }: Values) => {
    const topic = name.trim();
    const body = { queues: queues ? Number(queues) : undefined, retention: retention?.trim() };
    await call(api.PUT("/v1/topics/{topic}", { params: { path: { topic }, header: createUnless() }, body }));
    go(["topics", topic]);
    return `Created ${topic}.`;
  };
  return (
    <Confirm title="New topic" verb="Create" run={create}>
      <Field label="Name" name="name" required />
      <Field label="Queues" name="queues" type="number" min={1} max={64} placeholder="4" hint="Fixed at creation." />
      <Field label="Retention" name="retention" placeholder="72h" />
    </Confirm>
  );
}

const columns = ({ groups, history }: Snapshot): Column<Topic>[] => [
  {
    title: "Topic",
    kind: "fill",
    cell: (topic) => (
      <>
        <a class="name" href={href(["topics", topic.name])}>
          {topic.name}
        </a>{" "}
        {topicConcerns(topic).map(({ tone, label }) => (
          <Badge key={label} tone={tone}>
            {label}
          </Badge>
        ))}
      </>
    ),
  },
  { title: "In /s", kind: "number", cell: ({ name }) => perSecond(rate(history, "appended", name)) },
  { title: "Stored", kind: "number", cell: ({ stored }) => count(stored) },
  { title: "Timers", kind: "number extra", cell: ({ timers }) => capped(timers) },
  { title: "Groups", kind: "number", cell: ({ name }) => groups.filter(({ topic }) => topic === name).length },
  { title: "Queues", kind: "number extra", cell: ({ queues }) => queues },
  { title: "Retention", kind: "number extra", cell: ({ retention }) => retention },
];

export function TopicsPage() {
  const snapshot = useSnapshot();
  const matches = useNameFilter();
  return (
    <Page
      title="Topics"
      about="A topic is a set of queues, each an ordered log."
      actions={
        <>
          <NameFilter label="Filter topics" />
          {mayOnSomeTopic("admin") && (
            <Opens kind="primary" dialog={<NewTopic />}>
              New topic
            </Opens>
          )}
        </>
      }
    >
      <Card>
        <Table
          columns={columns(snapshot)}
          rows={snapshot.topics.filter(({ name }) => matches(name))}
          rowKey={({ name }) => name}
          empty={snapshot.topics.length ? <Empty title="No topic has that name" /> : <NoTopics />}
        />
      </Card>
    </Page>
  );
}
