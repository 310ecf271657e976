import { api, call, type Schemas } from "../api/client";
import { mayOnSomeTopic, mayOnTopic, noneYet } from "../api/grants";
import { useSnapshot } from "../api/monitor";
import { usePages } from "../lib/load";
import { href, setQuery, useRoute } from "../lib/route";
import { act, CloseButton, Confirm, Modal, Opens } from "../ui/dialog";
import { Select } from "../ui/form";
import { Await, Badge, Card, curl, Empty, Notice, Page, Time } from "../ui/layout";
import { Preview } from "../ui/message";
import { type Column, Table } from "../ui/table";
import { ScheduleForm } from "./schedule-form";

type Schedule = Schemas["Schedule"];

/** The API lists schedules by topic, so a list of more topics than this is not kept up to date by itself. */
const MOST_POLLED_TOPICS = 50;

const ofSchedule = ({ topic, name }: Schedule) => ({ path: { topic, schedule: name } });

/** A run as the clocks of the schedule's own zone show it, with the weekday that its author will want to check. */
function onItsClock(run: string): string {
  const weekday = new Date(run.slice(0, 10)).toLocaleDateString("en", { weekday: "short", timeZone: "UTC" });
  return `${weekday} ${run.slice(0, 19).replace("T", " ")}`;
}

const runColumns = (timezone: string): Column<string>[] => [
  { title: `In ${timezone}`, kind: "fill", cell: onItsClock },
  { title: "Due", cell: (run) => <Time at={run} show="relative" /> },
];

function Runs({ schedule }: { schedule: Schedule }) {
  return (
    <Modal title={`Next runs of ${schedule.name}`}>
      <div class="stack">
        {schedule.error && <Notice>Its last run could not be published: {schedule.error}</Notice>}
        {schedule.warnings.map((warning) => (
          <Notice key={warning} tone="warn">
            {warning}
          </Notice>
        ))}
        <div class="card">
          <Table columns={runColumns(schedule.timezone)} rows={schedule.upcoming} rowKey={(run) => run} />
        </div>
        <footer>
          <CloseButton>Close</CloseButton>
        </footer>
      </div>
    </Modal>
  );
}

function Delete({ schedule }: { schedule: Schedule }) {
  const remove = async () => {
    await call(api.DELETE("/v1/topics/{topic}/schedules/{schedule}", { params: ofSchedule(schedule) }));
    return `Deleted ${schedule.name}.`;
  };
  return (
    <Confirm title={`Delete ${schedule.name}?`} verb="Delete schedule" danger run={remove}>
      <p>It publishes no more. What it has published stays.</p>
    </Confirm>
  );
}

function Run({ schedule }: { schedule: Schedule }) {
  const run = async () => {
    await call(api.POST("/v1/topics/{topic}/schedules/{schedule}/run", { params: ofSchedule(schedule) }));
    return `Published the message of ${schedule.name}.`;
  };
  return (
    <Confirm title={`Run ${schedule.name} now?`} verb="Run now" run={run}>
      <p>Its message is published to {schedule.topic} once, now. Its next runs stay as they are.</p>
    </Confirm>
  );
}

function Pause({ schedule }: { schedule: Schedule }) {
  const pause = async () => {
    await call(api.POST("/v1/topics/{topic}/schedules/{schedule}/pause", { params: ofSchedule(schedule) }));
    return `Paused ${schedule.name}.`;
  };
  return (
    <Confirm title={`Pause ${schedule.name}?`} verb="Pause" run={pause}>
      <p>It publishes nothing until it is resumed, and the runs that it misses are not made up.</p>
    </Confirm>
  );
}

function PauseOrResume({ schedule }: { schedule: Schedule }) {
  const resume = async () => {
    await call(api.POST("/v1/topics/{topic}/schedules/{schedule}/resume", { params: ofSchedule(schedule) }));
    return `Resumed ${schedule.name}.`;
  };
  if (!schedule.paused) return <Opens dialog={<Pause schedule={schedule} />}>Pause</Opens>;
  return (
    <button type="button" class="primary" onClick={() => act(resume)}>
      Resume
    </button>
  );
}

function NextRun({ schedule: { paused, next_at, upcoming } }: { schedule: Schedule }) {
  if (paused) return <Badge tone="warn">Paused</Badge>;
  if (!next_at) return <>Never</>;
  return (
    <>
      <Time at={next_at} show="relative" />
      {upcoming[0] && <div class="muted">{onItsClock(upcoming[0])}</div>}
    </>
  );
}

const columns: Column<Schedule>[] = [
  {
    title: "Schedule and topic",
    cell: ({ name, topic, error, warnings }) => (
      <>
        <span class="name">{name}</span> {error && <Badge tone="bad">Failing</Badge>}{" "}
        {warnings.length > 0 && <Badge tone="warn">Warning</Badge>}
        <br />
        <a class="subtle" href={href(["topics", topic])}>
          {topic}
        </a>
      </>
    ),
  },
  {
    title: "Cron",
    kind: "extra",
    cell: ({ cron, timezone }) => (
      <>
        <code>{cron}</code> <div class="muted">{timezone}</div>
      </>
    ),
  },
  { title: "Message", kind: "fill clip extra", cell: ({ message }) => <Preview message={message} /> },
  { title: "Last", kind: "extra", cell: ({ last_at }) => (last_at ? <Time at={last_at} show="relative" /> : "–") },
  { title: "Next, in its zone", cell: (schedule) => <NextRun schedule={schedule} /> },
  {
    title: "Actions",
    kind: "actions",
    cell: (schedule) => (
      <span class="row many">
        <Opens dialog={<Runs schedule={schedule} />}>Runs</Opens>
        {mayOnTopic("publish", schedule.topic) && (
          <>
            <Opens dialog={<Run schedule={schedule} />}>Run now</Opens>
            <PauseOrResume schedule={schedule} />
            <Opens dialog={<ScheduleForm schedule={schedule} />}>Edit</Opens>
            <Opens kind="risky" dialog={<Delete schedule={schedule} />}>
              Delete
            </Opens>
          </>
        )}
      </span>
    ),
  },
];

/** Fills a page from one topic after another. A place in the list is a topic and a page of its own. */
async function readPage(topics: string[], limit: number, place?: string) {
  const schedules: Schedule[] = [];
  let [first, page] = place?.split(" ") ?? [];
  const rest = topics.slice(Math.max(0, topics.indexOf(first ?? "")));
  for (const topic of rest) {
    if (schedules.length === limit) return { schedules, next_page: topic };
    const params = { path: { topic }, query: { limit: limit - schedules.length, page } };
    const reply = await call(api.GET("/v1/topics/{topic}/schedules", { params }));
    schedules.push(...reply.schedules);
    if (reply.next_page) return { schedules, next_page: `${topic} ${reply.next_page}` };
    page = undefined;
  }
  return { schedules };
}

export function SchedulesPage() {
  const names = useSnapshot().topics.map(({ name }) => name);
  const { topic = "" } = useRoute().query;
  const topics = topic ? [topic] : names;
  const loaded = usePages(topic, ({ limit, page }) => readPage(topics, limit, page), {
    poll: topics.length <= MOST_POLLED_TOPICS,
  });
  const example = { cron: "30 2 * * *", timezone: "UTC", message: { body: { job: "settle" } } };
  const command = curl("PUT", `/v1/topics/${topic || names[0] || "orders"}/schedules/nightly`, example);
  const options = names.map((name): [string, string] => [name, name]);
  return (
    <Page
      title="Schedules"
      about="Each publishes once for every occurrence, however many nodes run."
      actions={
        mayOnSomeTopic("publish") && (
          <Opens kind="primary" dialog={<ScheduleForm topic={topic} />}>
            New schedule
          </Opens>
        )
      }
    >
      <Card>
        <div class="toolbar">
          <Select
            label="Topic"
            options={[["", "All topics"], ...options]}
            value={topic}
            onChange={(topic) => setQuery({ topic })}
          />
        </div>
        <Await loaded={loaded}>
          {({ schedules }) => (
            <Table
              columns={columns}
              rows={schedules}
              rowKey={({ topic, name }) => `${topic}/${name}`}
              paging={loaded.paging}
              empty={<Empty title={noneYet("schedules")} command={command} />}
            />
          )}
        </Await>
      </Card>
    </Page>
  );
}
