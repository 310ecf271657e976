import { api, call, type Schemas, type Topic } from "../api/client";
import { mayOnTopic } from "../api/grants";
import { rate, sum, useSnapshot } from "../api/monitor";
import { capped, count, perSecond } from "../lib/format";
import { useLoad } from "../lib/load";
import { go, href } from "../lib/route";
import { Confirm, Opens } from "../ui/dialog";
import type { Values } from "../ui/form";
import { Await, Badge, Card, Facts, NotFound, Notice, Page, Stat, Tabs, Time } from "../ui/layout";
import { type Column, Table } from "../ui/table";
import { GroupForm } from "./group-form";
import { GroupTable } from "./groups";
import { topicConcerns } from "./health";
import { Browse, LiveTail } from "./messages";
import { Publish } from "./publish";

const MOST_SCHEDULES = 100;

/** All that goes with a topic. */
function Losses({ topic }: { topic: Topic }) {
  const groups = useSnapshot().groups.filter((group) => group.topic === topic.name);
  const params = { path: { topic: topic.name }, query: { limit: MOST_SCHEDULES } };
  const loaded = useLoad("schedules", () => call(api.GET("/v1/topics/{topic}/schedules", { params })));
  const schedules = loaded.data && count(loaded.data.schedules.length) + (loaded.data.next_page ? "+" : "");
  return (
    <Facts
      facts={[
        ["Messages", count(topic.stored)],
        ["Pending timers", capped(topic.timers)],
        ["Schedules", schedules ?? "Not known yet"],
        ["Groups", count(groups.length)],
        ["Unfinished by them", count(sum(groups.map(({ lag }) => lag)))],
        ["Dead letters", count(sum(groups.map(({ dead }) => dead)))],
      ]}
    />
  );
}

function DeleteTopic({ name }: { name: string }) {
  // From the latest reading, as the topic may fill while the dialog is open.
  const topic = useSnapshot().topics.find((other) => other.name === name);
  const remove = async ({ force }: Values) => {
    const params = { path: { topic: name }, query: { force: !!force } };
    await call(api.DELETE("/v1/topics/{topic}", { params }));
    go(["topics"]);
    return `Deleted ${name}.`;
  };
  return (
    <Confirm title={`Delete ${name}?`} verb="Delete topic" danger run={remove}>
      <p>All that it has is deleted for good.</p>
      {topic && <Losses topic={topic} />}
      <label class="check">
        <input type="checkbox" name="force" /> Even with unconsumed messages, pending timers or dead letters
      </label>
    </Confirm>
  );
}

const queueColumns: Column<Schemas["QueueRange"]>[] = [
  { title: "Queue", cell: ({ queue }) => queue },
  { title: "Oldest offset", kind: "number", cell: ({ floor }) => count(floor) },
  { title: "Head", kind: "number", cell: ({ head }) => count(head) },
  { title: "Stored", kind: "number", cell: ({ floor, head }) => count(head - floor) },
];

function Settings({ topic }: { topic: Topic }) {
  return (
    <div class="pair">
      <Card
        title="Settings"
        actions={
          mayOnTopic("admin", topic.name) && (
            <Opens kind="risky" dialog={<DeleteTopic name={topic.name} />}>
              Delete topic
            </Opens>
          )
        }
      >
        <Facts
          facts={[
            ["Queues", topic.queues],
            ["Priority levels", topic.priority_levels],
            ["Retention", topic.retention],
            ["Unconsumed messages", topic.keep_unconsumed ? "Kept past retention" : "Expire with the rest"],
            ["Kept for", topic.retained_by.join(", ") || undefined],
            ["Created", <Time key="created" at={topic.created_at} />],
          ]}
        />
      </Card>
      <Card title="Queues">
        <Table columns={queueColumns} rows={topic.offsets} rowKey={({ queue }) => queue} />
      </Card>
    </div>
  );
}

function TopicView({ topic, tab = "" }: { topic: Topic; tab?: string }) {
  const groups = useSnapshot().groups.filter((group) => group.topic === topic.name);
  const mayPublish = mayOnTopic("publish", topic.name);
  const newGroup = <Opens dialog={<GroupForm topic={topic.name} />}>New group</Opens>;
  const views = new Map([
    ["", <Browse key="browse" topic={topic} />],
    ["tail", <LiveTail key="tail" topic={topic.name} />],
    ["publish", mayPublish ? <Publish key="publish" topic={topic} /> : undefined],
    [
      "groups",
      <Card key="groups" title="Groups" actions={mayOnTopic("consume", topic.name) && newGroup}>
        <GroupTable groups={groups} topic={topic.name} />
      </Card>,
    ],
    ["settings", <Settings key="settings" topic={topic} />],
  ]);
  return (
    <>
      <Tabs
        base={["topics", topic.name]}
        tabs={[
          ["", "Messages"],
          ["tail", "Live tail"],
          mayPublish && ["publish", "Publish"],
          ["groups", "Groups", <Badge key="count">{groups.length}</Badge>],
          ["settings", "Settings"],
        ]}
      />
      {views.get(tab) ?? <NotFound />}
    </>
  );
}

export function TopicPage({ name, tab }: { name: string; tab?: string }) {
  const { history } = useSnapshot();
  const loaded = useLoad(name, () => call(api.GET("/v1/topics/{topic}", { params: { path: { topic: name } } })));
  const links = (
    <>
      <a class="button" href={href(["timers"], { topic: name })}>
        Timers
      </a>
      <a class="button" href={href(["schedules"], { topic: name })}>
        Schedules
      </a>
    </>
  );
  return (
    <Page title={name} parents={[["Topics", "#/topics"]]} actions={loaded.data && links}>
      <Await loaded={loaded}>
        {(topic) => (
          <>
            {topicConcerns(topic).map(({ label, text }) => (
              <Notice key={label}>
                <b>{label}.</b> {text}
              </Notice>
            ))}
            <dl class="stats">
              <Stat label="Messages in" value={perSecond(rate(history, "appended", name))} unit="/s" />
              <Stat label="Stored" value={count(topic.stored)} />
              <Stat label="Pending timers" value={capped(topic.timers)} />
              <Stat label="Retention" value={topic.retention} />
            </dl>
            <TopicView topic={topic} tab={tab} />
          </>
        )}
      </Await>
    </Page>
  );
}
