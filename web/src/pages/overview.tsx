import type { Group, Producer, Topic } from "../api/client";
import { mayOnEverything } from "../api/grants";
import { groupKey, lags, rate, rates, type Snapshot, sum, useSnapshot } from "../api/monitor";
import { capped, count, perSecond, plural } from "../lib/format";
import { groupHref, href } from "../lib/route";
import { Chart } from "../ui/chart";
import { Icon } from "../ui/icon";
import { Badge, Card, Page, Stat } from "../ui/layout";
import { type Column, Table } from "../ui/table";
import { GroupTable } from "./groups";
import { type Concern, concernsOf, topicConcerns } from "./health";
import { NoTopics } from "./topics";

const GROUPS_SHOWN = 8;

type Item = Concern & { subject: string; to: string };

function attention({ topics, groups, producers }: Snapshot): Item[] {
  const ofGroup = (group: Group) =>
    concernsOf(group).map((concern) => ({
      ...concern,
      subject: groupKey(group).replace("/", " / "),
      to: groupHref(group, ...(concern.tab ? [concern.tab] : [])),
    }));
  const ofTopic = (topic: Topic) =>
    topicConcerns(topic).map((concern) => ({ ...concern, subject: topic.name, to: href(["topics", topic.name]) }));
  const ofProducer = ({ name, unresolved }: Producer): Item => ({
    tone: "bad",
    label: "Unresolved",
    text: `${plural(unresolved, "transaction", capped)} ran out of checks`,
    subject: name,
    to: href(["transactions"], { producer: name, state: "unresolved" }),
  });
  const items = [
    ...topics.flatMap(ofTopic),
    ...producers.filter(({ unresolved }) => unresolved > 0).map(ofProducer),
    ...groups.flatMap(ofGroup),
  ];
  return items.sort((a, b) => Number(b.tone === "bad") - Number(a.tone === "bad"));
}

const attentionColumns: Column<Item>[] = [
  { title: "What", cell: ({ tone, label }) => <Badge tone={tone}>{label}</Badge> },
  {
    title: "Where",
    cell: ({ subject, to }) => <a href={to}>{subject}</a>,
  },
  { title: "Detail", kind: "fill extra", cell: ({ text }) => text },
];

function Attention({ items }: { items: Item[] }) {
  return (
    <Card title={<>Needs attention {items.length > 0 && <Badge>{items.length}</Badge>}</>}>
      <div class="headless">
        <Table
          columns={attentionColumns}
          rows={items}
          rowKey={({ label, to }) => label + to}
          empty={
            <p class="all-well">
              <Icon name="check" /> Every group is healthy, no job is failing, and no transaction is unresolved.
            </p>
          }
        />
      </div>
    </Card>
  );
}

export function OverviewPage() {
  const snapshot = useSnapshot();
  const { topics, groups, producers, history } = snapshot;
  if (topics.length === 0) {
    return (
      <Page title="Overview">
        <Card>
          <NoTopics />
        </Card>
      </Page>
    );
  }
  const total = (values: number[]) => count(sum(values)) + (values.some((n) => capped(n).endsWith("+")) ? "+" : "");
  const dead = sum(groups.map((group) => group.dead));
  const about = [plural(topics.length, "topic"), plural(groups.length, "group"), plural(producers.length, "producer")];
  if (!mayOnEverything("read")) about.push("only what this key may read");
  return (
    <Page title="Overview" about={about.join(" · ")}>
      <dl class="stats">
        <Stat label="Messages in" value={perSecond(rate(history, "appended"))} unit="/s" />
        <Stat label="Messages out" value={perSecond(rate(history, "finished"))} unit="/s" />
        <Stat label="Lag" value={count(sum(groups.map((group) => group.lag)))} />
        <Stat label="Dead letters" value={count(dead)} tone={dead ? "bad" : undefined} />
        <Stat label="Pending timers" value={total(topics.map((topic) => topic.timers))} />
        <Stat label="Open transactions" value={total(producers.flatMap((p) => [p.prepared, p.unresolved]))} />
      </dl>
      <div class="pair">
        <Chart
          title="Messages a second"
          series={[
            { label: "In", colour: "in", values: rates(history, "appended") },
            { label: "Out", colour: "out", values: rates(history, "finished") },
          ]}
        />
        <Chart title="Lag" series={[{ label: "All groups", colour: "lag", values: lags(history) }]} />
      </div>
      <Attention items={attention(snapshot)} />
      <Card title="Groups with the most lag" actions={<a href="#/groups">All groups</a>}>
        <GroupTable groups={groups.toSorted((a, b) => b.lag - a.lag).slice(0, GROUPS_SHOWN)} />
      </Card>
    </Page>
  );
}
