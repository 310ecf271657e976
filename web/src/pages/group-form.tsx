import { api, call, createUnless, type Group, type Schemas } from "../api/client";
import { mayOnGroup, mayOnSomeGroup } from "../api/grants";
import { go } from "../lib/route";
import { Confirm } from "../ui/dialog";
import { Choice, Field, plainOptions, type Values } from "../ui/form";
import { changesOf, Secret, Setting } from "../ui/settings";

function storedOf(group?: Group) {
  return {
    tags: group?.tags,
    filter: group?.filter,
    lease: group?.lease,
    max_attempts: group?.max_attempts,
    backoff: group?.backoff.join(" "),
    on_exhausted: group?.on_exhausted ?? "dead_letter",
    consumer_expiry: group?.mode === "broadcast" ? group.consumer_expiry : undefined,
    max_in_flight: group?.max_in_flight,
    rate: group?.rate,
    "push.url": group?.push?.url,
    "push.timeout": group?.push?.timeout,
    "push.format": group?.push?.format ?? "message",
  };
}

function settingsOf(values: Values, group?: Group): Schemas["GroupSettings"] {
  const { text, number, list } = changesOf(values, storedOf(group));
  const push = { url: text("push.url"), timeout: text("push.timeout"), format: text("push.format") };
  const withoutPush = group?.push ? null : undefined;
  return {
    mode: text("mode"),
    start: text("start"),
    tags: text("tags"),
    filter: text("filter"),
    lease: text("lease"),
    max_attempts: number("max_attempts"),
    backoff: list("backoff"),
    on_exhausted: text("on_exhausted"),
    consumer_expiry: text("consumer_expiry"),
    max_in_flight: number("max_in_flight"),
    rate: number("rate"),
    push: values["push.url"]?.trim() ? push : withoutPush,
  };
}

const mayPush = (group?: Group) =>
  group ? ["shared", "ordered"].includes(group.mode) && mayOnGroup("admin", group) : mayOnSomeGroup("admin");

/** Creates a group, or with `group` changes that one. */
export function GroupForm({ group, topic }: { group?: Group; topic?: string }) {
  const stored = storedOf(group);
  const save = async (values: Values) => {
    const path = { topic: group?.topic ?? `${values.topic}`.trim(), group: group?.name ?? `${values.group}`.trim() };
    const params = { path, header: createUnless(group) };
    await call(api.PUT("/v1/topics/{topic}/groups/{group}", { params, body: settingsOf(values, group) }));
    if (group) return `Saved ${group.name}.`;
    go(["groups", path.topic, path.group]);
    return `Created ${path.group}.`;
  };
  const modes = plainOptions("cluster", "broadcast", "shared", "ordered");
  return (
    <Confirm title={group ? `Edit ${group.name}` : "New group"} verb={group ? "Save" : "Create"} run={save}>
      <div class="fields">
        {!group && (
          <>
            <Field label="Topic" name="topic" defaultValue={topic ?? ""} required />
            <Field label="Name" name="group" required />
            <Choice label="Mode, for good" name="mode" options={[["", "cluster, or shared with push"], ...modes]} />
            <Field label="Start" name="start" placeholder="earliest" />
          </>
        )}
        <Setting stored={stored} label="Tags" name="tags" fallback="*" />
        <Setting stored={stored} label="SQL filter" name="filter" fallback="None" />
        <Setting stored={stored} label="Lease" name="lease" fallback="30s" />
        <Setting stored={stored} label="Attempts (0 is no limit)" name="max_attempts" fallback="17" step={1} />
        <Setting stored={stored} label="Backoff" name="backoff" fallback="10s 30s 1m … 2h" />
        <Choice
          label="When out of attempts"
          name="on_exhausted"
          options={plainOptions("dead_letter", "block")}
          initial={stored.on_exhausted}
        />
        <Setting
          stored={stored}
          label="Most in flight"
          name="max_in_flight"
          fallback="No limit, or 16 with push"
          step={1}
        />
        <Setting stored={stored} label="Deliveries a second" name="rate" fallback="No limit" step="any" />
        {group?.mode === "broadcast" && (
          <Setting stored={stored} label="Consumer expiry" name="consumer_expiry" fallback="72h" />
        )}
        {mayPush(group) && (
          <>
            <Setting stored={stored} label="Push to URL" name="push.url" fallback="None: consumers pull" />
            <Setting stored={stored} label="Push timeout" name="push.timeout" fallback="10s" />
            <Choice
              label="Push format"
              name="push.format"
              options={plainOptions("message", "raw", "cloudevents")}
              initial={stored["push.format"]}
            />
          </>
        )}
      </div>
      <Secret secret={group?.push?.secret} />
    </Confirm>
  );
}
