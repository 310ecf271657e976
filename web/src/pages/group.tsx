import { api, call, type Group, ofGroup, type Schemas } from "../api/client";
import { mayOnGroup } from "../api/grants";
import { groupKey, lagIsGrowing, lags, rate, rates, useSnapshot } from "../api/monitor";
import { count, perSecond, plural, words } from "../lib/format";
import { useLoad } from "../lib/load";
import { go, href } from "../lib/route";
import { Chart } from "../ui/chart";
import { act, Confirm, Opens } from "../ui/dialog";
import type { Values } from "../ui/form";
import { Await, Badge, Card, curl, Empty, Facts, NotFound, Notice, Page, Stat, Tabs, Time } from "../ui/layout";
import { type Column, Table } from "../ui/table";
import { DeadLetters } from "./dead-letters";
import { Failing } from "./failing";
import { GroupForm } from "./group-form";
import { Health, oldest } from "./groups";
import { concernsOf } from "./health";
import { Endpoint } from "./push";
import { Seek } from "./seek";

function Pause({ group }: { group: Group }) {
  const pause = async () => {
    await call(api.POST("/v1/topics/{topic}/groups/{group}/pause", { params: ofGroup(group) }));
    return `Paused ${group.name}.`;
  };
  return (
    <Confirm title={`Pause ${group.name}?`} verb="Pause" run={pause}>
      <p>Its consumers get nothing until it is resumed. They can still settle what is in flight.</p>
    </Confirm>
  );
}

function DeleteGroup({ group }: { group: Group }) {
  const remove = async ({ force }: Values) => {
    const params = { ...ofGroup(group), query: { force: !!force } };
    await call(api.DELETE("/v1/topics/{topic}/groups/{group}", { params }));
    go(["groups"]);
    return `Deleted ${group.name}.`;
  };
  return (
    <Confirm title={`Delete ${group.name}?`} verb="Delete group" danger run={remove}>
      <p>
        Its place in {group.topic} is lost for good, with {plural(group.lag, "message")} unfinished and{" "}
        {plural(group.dead, "dead letter")}.
      </p>
      <label class="check">
        <input type="checkbox" name="force" /> Even with dead letters
      </label>
    </Confirm>
  );
}

function DismissLoss({ group }: { group: Group }) {
  const dismiss = async () => {
    // The dialog keeps the group as it was shown, so what has been lost since is not dismissed unseen.
    const request = { params: ofGroup(group), body: { expired: group.expired } };
    await call(api.POST("/v1/topics/{topic}/groups/{group}/dismiss-loss", request));
    return `Dismissed the loss in ${group.name}.`;
  };
  return (
    <Confirm title="Dismiss the lost messages?" verb="Dismiss" run={dismiss}>
      <p>
        {group.name} has lost {plural(group.expired, "message")} in all. Dismissing brings none back. It ends the
        warning, for everyone, until more are lost.
      </p>
    </Confirm>
  );
}

function Actions({ group }: { group: Group }) {
  const resume = async () => {
    await call(api.POST("/v1/topics/{topic}/groups/{group}/resume", { params: ofGroup(group) }));
    return `Resumed ${group.name}.`;
  };
  // A retry also restores a push group to full speed.
  const slowed = group.push?.status === "failing" || group.push?.status === "throttled";
  const retry = async () => {
    await call(api.POST("/v1/topics/{topic}/groups/{group}/retry-now", { params: ofGroup(group) }));
    return "Retrying and blocked messages are ready again.";
  };
  const hasLost = group.health.reasons.some(({ code }) => code === "messages_lost");
  return (
    <>
      {hasLost && <Opens dialog={<DismissLoss group={group} />}>Dismiss loss</Opens>}
      <button type="button" disabled={group.retrying + group.blocked === 0 && !slowed} onClick={() => act(retry)}>
        Retry now
      </button>
      <Opens dialog={<Seek group={group} />}>Seek</Opens>
      {group.paused ? (
        <button type="button" class="primary" onClick={() => act(resume)}>
          Resume
        </button>
      ) : (
        <Opens dialog={<Pause group={group} />}>Pause</Opens>
      )}
    </>
  );
}

const queueColumns = (mostLag: number): Column<Schemas["GroupQueue"]>[] => [
  { title: "Queue", cell: ({ queue }) => queue },
  { title: "Holder", cell: ({ holder }) => holder ?? <span class="muted">–</span> },
  { title: "Next offset", kind: "number", cell: ({ next_offset }) => count(next_offset) },
  { title: "Head", kind: "number extra", cell: ({ head }) => count(head) },
  { title: "Lag", kind: "number", cell: ({ lag }) => count(lag) },
  { title: "Share of lag", kind: "bar extra", cell: ({ lag }) => <meter value={lag} max={mostLag || 1} /> },
];

const consumerColumns: Column<Schemas["Consumer"]>[] = [
  { title: "Consumer", kind: "fill", cell: ({ name }) => name },
  { title: "In flight", kind: "number", cell: ({ in_flight }) => count(in_flight) },
  { title: "Lag", kind: "number", cell: ({ lag }) => count(lag ?? 0) },
  {
    title: "Next offset in each queue",
    cell: ({ queues = [] }) => (
      <span class="wrap">{queues.map(({ queue, next_offset }) => `${queue}:${next_offset}`).join(" ")}</span>
    ),
  },
];

function Queues({ group }: { group: Group }) {
  const { history } = useSnapshot();
  const receive = curl("POST", `/v1/topics/${group.topic}/groups/${group.name}/receive`, {
    consumer: "worker-1",
    wait: "20s",
  });
  return (
    <>
      <div class="pair">
        <Card title={group.mode === "broadcast" ? "Queues, for the slowest consumer of each" : "Queues"}>
          <Table columns={queueColumns(group.lag)} rows={group.queues} rowKey={({ queue }) => queue} />
        </Card>
        {group.push ? (
          <Endpoint group={group} push={group.push} />
        ) : (
          <Card title="Consumers">
            <Table
              columns={group.mode === "broadcast" ? consumerColumns : consumerColumns.slice(0, -2)}
              rows={group.consumers}
              rowKey={({ name }) => name}
              empty={<Empty title="No named consumer is active" command={receive} />}
            />
          </Card>
        )}
      </div>
      <div class="pair">
        <Chart
          title="Messages a second"
          series={[
            { label: "In", colour: "in", values: rates(history, "appended", group.topic) },
            { label: "Out", colour: "out", values: rates(history, "finished", groupKey(group)) },
          ]}
        />
        <Chart title="Lag" series={[{ label: "Messages", colour: "lag", values: lags(history, groupKey(group)) }]} />
      </div>
    </>
  );
}

function Settings({ group }: { group: Group }) {
  return (
    <Card
      title="Settings"
      actions={
        <span class="row">
          {mayOnGroup(group.push ? "admin" : "consume", group) && (
            <Opens dialog={<GroupForm group={group} />}>Edit</Opens>
          )}
          {mayOnGroup("admin", group) && (
            <Opens kind="risky" dialog={<DeleteGroup group={group} />}>
              Delete group
            </Opens>
          )}
        </span>
      }
    >
      <Facts
        facts={[
          ["Mode", group.mode],
          ["Start", group.start],
          ["Tags", <code key="tags">{group.tags}</code>],
          ["SQL filter", group.filter ? <code key="filter">{group.filter}</code> : "None"],
          ["Lease", !group.push && group.lease],
          ["Most in flight", group.max_in_flight ?? "No limit"],
          ["Rate", group.rate ? `${group.rate} a second` : "No limit"],
          ["Attempts", group.max_attempts || "No limit"],
          ["Backoff", group.backoff.join(" ")],
          ["When out of attempts", words(group.on_exhausted)],
          ["Consumer expiry", group.mode === "broadcast" && group.consumer_expiry],
          ["Created", <Time key="created" at={group.created_at} />],
        ]}
      />
    </Card>
  );
}

const VIEWS = new Map([
  ["", Queues],
  ["dead-letters", DeadLetters],
  ["failing", Failing],
  ["settings", Settings],
]);

function inFlightLimit({ max_in_flight, mode }: Group): string | undefined {
  if (!max_in_flight) return undefined;
  return mode === "broadcast" ? `up to ${count(max_in_flight)} each` : `of ${count(max_in_flight)}`;
}

function GroupView({ group, tab = "" }: { group: Group; tab?: string }) {
  const { history } = useSnapshot();
  const View = VIEWS.get(tab) ?? NotFound;
  const badge = (n: number) => n > 0 && <Badge tone="bad">{count(n)}</Badge>;
  return (
    <>
      {concernsOf(group).map(({ tone, label, text }) => (
        <Notice key={label} tone={tone}>
          <b>{label}.</b> {text}
        </Notice>
      ))}
      <dl class="stats">
        <Stat
          label="Messages out"
          value={perSecond(rate(history, "finished", groupKey(group)))}
          unit={group.rate ? `/s of ${group.rate}` : "/s"}
        />
        <Stat label="Lag" value={count(group.lag)} unit={lagIsGrowing(history, group) ? "growing" : undefined} />
        <Stat label="Oldest" value={oldest(group)} />
        <Stat label="In flight" value={count(group.in_flight)} unit={inFlightLimit(group)} />
        <Stat label="Retrying" value={count(group.retrying)} />
        <Stat label="Finished" value={count(group.finished)} />
        {group.expired > 0 && <Stat label="Lost" value={count(group.expired)} />}
        {group.ttl_expired > 0 && <Stat label="Past their ttl" value={count(group.ttl_expired)} />}
      </dl>
      <Tabs
        base={["groups", group.topic, group.name]}
        tabs={[
          ["", "Queues"],
          ["dead-letters", "Dead letters", badge(group.dead)],
          ["failing", "Failing", badge(group.retrying + group.blocked)],
          ["settings", "Settings"],
        ]}
      />
      <View group={group} />
    </>
  );
}

export function GroupPage({ topic, name, tab }: { topic: string; name: string; tab?: string }) {
  const params = { path: { topic, group: name } };
  const loaded = useLoad(`${topic}/${name}`, () => call(api.GET("/v1/topics/{topic}/groups/{group}", { params })));
  const group = loaded.data;
  return (
    <Page
      title={name}
      parents={[
        ["Groups", "#/groups"],
        [topic, href(["topics", topic, "groups"])],
      ]}
      badges={
        group && (
          <>
            <Badge>{group.mode}</Badge>
            {group.push && <Badge>push</Badge>}
            <Health group={group} />
          </>
        )
      }
      actions={group && mayOnGroup("admin", group) && <Actions group={group} />}
    >
      <Await loaded={loaded}>{(group) => <GroupView group={group} tab={tab} />}</Await>
    </Page>
  );
}
