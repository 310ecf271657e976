import { useState } from "preact/hooks";
import { api, call, type Message } from "../api/client";
import { mayOnTopic } from "../api/grants";
import { useSnapshot } from "../api/monitor";
import { capped, clock, local } from "../lib/format";
import { usePages } from "../lib/load";
import { setQuery, useRoute } from "../lib/route";
import { Confirm, Opens } from "../ui/dialog";
import { Field, Form, instant, Select, TimeField, type Values } from "../ui/form";
import { Await, Card, curl, Empty, Notice, Page, Time } from "../ui/layout";
import { MessageRow } from "../ui/message";
import { Pager } from "../ui/table";
import { NoTopics } from "./topics";

const ofTimer = ({ topic, timer, id }: Message) => ({ path: { topic, timer: timer ?? id } });

function Move({ timer }: { timer: Message }) {
  const [by, setBy] = useState("delay");
  const [warned, setWarned] = useState(false);
  const isPast = (time = "") => Date.parse(time) <= Date.now();
  const move = async ({ delay, time }: Values) => {
    // The time may have passed since it was typed.
    if (isPast(time) && !warned) {
      setWarned(true);
      throw new Error("Nothing was changed.");
    }
    const body = { delay: delay?.trim(), deliver_at: instant(time) };
    const moved = await call(api.PATCH("/v1/topics/{topic}/timers/{timer}", { params: ofTimer(timer), body }));
    return `${timer.timer} is now due at ${clock(moved.deliver_at ?? moved.published_at)}.`;
  };
  const firesNow = by === "time" && warned;
  return (
    <Confirm title={`Move ${timer.timer}`} verb={firesNow ? "Deliver now" : "Move"} danger={firesNow} run={move}>
      <Select
        label="Deliver"
        options={[
          ["delay", "After a delay"],
          ["time", "At a time"],
        ]}
        value={by}
        onChange={(choice) => {
          setBy(choice);
          setWarned(false);
        }}
      />
      {by === "delay" ? (
        <Field label="Delay from now" name="delay" placeholder="10m" hint="0s delivers it at once." required />
      ) : (
        <TimeField
          label="Time"
          name="time"
          defaultValue={timer.deliver_at && local(timer.deliver_at).slice(0, 19)}
          onInput={(event) => setWarned(isPast(event.currentTarget.value))}
          required
        />
      )}
      {firesNow && <Notice tone="warn">That time has passed, so the message is delivered at once, for good.</Notice>}
    </Confirm>
  );
}

function Cancel({ timer }: { timer: Message }) {
  const cancel = async () => {
    await call(api.DELETE("/v1/topics/{topic}/timers/{timer}", { params: ofTimer(timer) }));
    return `Cancelled ${timer.timer}.`;
  };
  return (
    <Confirm title={`Cancel ${timer.timer}?`} verb="Cancel timer" back="Keep it" danger run={cancel}>
      <p>Its message is deleted, and will never be delivered.</p>
    </Confirm>
  );
}

function TimerRow({ timer }: { timer: Message }) {
  return (
    <MessageRow
      message={timer}
      lead={
        <>
          <Time at={timer.deliver_at ?? timer.published_at} show="relative" />
          <span class="timer-name">{timer.timer}</span>
        </>
      }
      actions={
        mayOnTopic("publish", timer.topic) && (
          <>
            <Opens dialog={<Move timer={timer} />}>Move</Opens>
            <Opens kind="risky" dialog={<Cancel timer={timer} />}>
              Cancel
            </Opens>
          </>
        )
      }
    />
  );
}

function Timers({ topic, name }: { topic: string; name?: string }) {
  const loaded = usePages(`${topic} ${name}`, async (query): Promise<{ timers: Message[]; next_page?: string }> => {
    if (!name) return call(api.GET("/v1/topics/{topic}/timers", { params: { path: { topic }, query } }));
    const params = { path: { topic, timer: name } };
    return { timers: [await call(api.GET("/v1/topics/{topic}/timers/{timer}", { params }))] };
  });
  const example = { body: { order: "A-1001" }, delay: "30m", timer: "unpaid-A-1001" };
  return (
    <>
      <Await loaded={loaded}>
        {({ timers }) =>
          timers.length > 0 ? (
            timers.map((timer) => <TimerRow key={timer.id} timer={timer} />)
          ) : (
            <Empty title="No pending timers" command={curl("POST", `/v1/topics/${topic}/messages`, example)}>
              Publish with a delay, and the message waits here.
            </Empty>
          )
        }
      </Await>
      <Pager paging={loaded.paging} />
    </>
  );
}

export function TimersPage() {
  const { topics } = useSnapshot();
  const { query } = useRoute();
  // Chosen once, so that the page does not change topic when the last timer fires.
  const [busiest] = useState(() => topics.toSorted((a, b) => b.timers - a.timers)[0]?.name);
  const topic = query.topic ?? busiest ?? topics[0]?.name;
  const options = topics.map(({ name, timers }): [string, string] => [name, `${name} (${capped(timers)})`]);
  return (
    <Page title="Timers" about="Delayed messages that are not yet due, the soonest first.">
      <Card>
        {topic ? (
          <>
            <Form
              resetOn={query.timer ?? ""}
              class="toolbar"
              onSubmit={({ timer }) => setQuery({ topic, timer: timer?.trim() })}
            >
              <Select
                label="Topic"
                options={options}
                value={topic}
                onChange={(topic) => setQuery({ topic, timer: "" })}
              />
              <Field label="Timer name" name="timer" placeholder="The exact name" defaultValue={query.timer ?? ""} />
              <button type="submit">Find</button>
            </Form>
            <Timers topic={topic} name={query.timer} />
          </>
        ) : (
          <NoTopics />
        )}
      </Card>
    </Page>
  );
}
