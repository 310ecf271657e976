import type { Group } from "../api/client";
import { mayOnSomeGroup, noneYet } from "../api/grants";
import { groupKey, rate, type Snapshot, useSnapshot } from "../api/monitor";
import { count, perSecond, seconds, span } from "../lib/format";
import { groupHref, href } from "../lib/route";
import { Opens } from "../ui/dialog";
import { Badge, Card, curl, Empty, Page } from "../ui/layout";
import { type Column, Table } from "../ui/table";
import { GroupForm } from "./group-form";
import { concernsOf } from "./health";
import { NameFilter, useNameFilter } from "./topics";

export const oldest = (group: Group) => (group.lag ? span(seconds(group.oldest_age)) : "–");

export function Health({ group }: { group: Group }) {
  const concerns = concernsOf(group);
  return (
    <span class="row">
      {concerns.map(({ tone, label }) => (
        <Badge key={label} tone={tone}>
          {label}
        </Badge>
      ))}
      {concerns.length === 0 && <Badge tone="good">OK</Badge>}
    </span>
  );
}

const columns = ({ history }: Snapshot): Column<Group>[] => [
  {
    title: "Group",
    cell: (group) => (
      <a class="name" href={groupHref(group)}>
        {group.name}
      </a>
    ),
  },
  {
    title: "Topic",
    cell: ({ topic }) => (
      <a class="subtle" href={href(["topics", topic])}>
        {topic}
      </a>
    ),
  },
  { title: "Mode", kind: "extra muted", cell: ({ mode }) => mode },
  { title: "Status", kind: "fill", cell: (group) => <Health group={group} /> },
  { title: "Out /s", kind: "number extra", cell: (group) => perSecond(rate(history, "finished", groupKey(group))) },
  { title: "Lag", kind: "number", cell: ({ lag }) => count(lag) },
  { title: "Oldest", kind: "number extra", cell: oldest },
  { title: "Retrying", kind: "number extra", cell: ({ retrying }) => count(retrying) },
  { title: "Dead", kind: "number extra", cell: ({ dead }) => count(dead) },
];

export function GroupTable({ groups, topic }: { groups: Group[]; topic?: string }) {
  const snapshot = useSnapshot();
  const path = `/v1/topics/${topic ?? snapshot.topics[0]?.name ?? "orders"}/groups/workers`;
  return (
    <Table
      columns={columns(snapshot)}
      rows={groups}
      rowKey={groupKey}
      empty={
        <Empty title={noneYet("groups")} command={curl("PUT", path, { mode: "shared" })}>
          Create one to consume a topic.
        </Empty>
      }
    />
  );
}

export function GroupsPage() {
  const { groups } = useSnapshot();
  const matches = useNameFilter();
  const shown = groups.filter((group) => matches(groupKey(group)));
  return (
    <Page
      title="Groups"
      about="A group remembers what its consumers have finished."
      actions={
        <>
          <NameFilter label="Filter by group or topic" />
          {mayOnSomeGroup("consume") && (
            <Opens kind="primary" dialog={<GroupForm />}>
              New group
            </Opens>
          )}
        </>
      }
    >
      <Card>
        {groups.length && !shown.length ? <Empty title="No group has that name" /> : <GroupTable groups={shown} />}
      </Card>
    </Page>
  );
}
