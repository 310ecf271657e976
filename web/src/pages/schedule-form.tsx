import { api, call, createUnless, type Schemas } from "../api/client";
import { unquoteBody } from "../api/exact";
import { Confirm } from "../ui/dialog";
import { Area, Field, type Values } from "../ui/form";

type Schedule = Schemas["Schedule"];

/** Writes settings as JSON, with the message's body as it was typed. */
function serialize({ message = {}, ...timing }: Schemas["ScheduleSettings"]): string {
  return `${JSON.stringify(timing).slice(0, -1)},"message":${unquoteBody(message)}}`;
}

/** Creates a schedule, or with `schedule` changes that one. The parts of its message that are not shown stay. */
export function ScheduleForm({ schedule, topic }: { schedule?: Schedule; topic?: string }) {
  const hasBytes = schedule?.message.body_base64 !== undefined;
  const save = async (values: Values) => {
    const text = (name: string) => values[name]?.trim() ?? "";
    const path = { topic: schedule?.topic ?? text("topic"), schedule: schedule?.name ?? text("schedule") };
    const message = {
      ...schedule?.message,
      tag: text("message.tag") || undefined,
      body: hasBytes ? undefined : text("message.body"),
    };
    const request = {
      params: { path, header: createUnless(schedule) },
      body: { cron: text("cron"), timezone: text("timezone"), message },
      bodySerializer: serialize,
    };
    const { name, warnings } = await call(api.PUT("/v1/topics/{topic}/schedules/{schedule}", request));
    return `Saved ${name}.${warnings.length > 0 ? " Its cron line has a warning: see its runs." : ""}`;
  };
  return (
    <Confirm title={schedule ? `Edit ${schedule.name}` : "New schedule"} verb={schedule ? "Save" : "Create"} run={save}>
      <div class="fields">
        {!schedule && (
          <>
            <Field label="Topic" name="topic" defaultValue={topic ?? ""} required />
            <Field label="Name" name="schedule" required />
          </>
        )}
        <Field
          label="Cron"
          name="cron"
          defaultValue={schedule?.cron ?? ""}
          hint="Five fields, six with seconds, or such as @daily."
          required
        />
        <Field label="Time zone" name="timezone" defaultValue={schedule?.timezone ?? "UTC"} required />
        <Field label="Tag" name="message.tag" defaultValue={schedule?.message.tag ?? ""} />
      </div>
      {!hasBytes && (
        <Area label="Body, as JSON" name="message.body" rows={5} defaultValue={`${schedule?.message.body ?? "{}"}`} />
      )}
    </Confirm>
  );
}
