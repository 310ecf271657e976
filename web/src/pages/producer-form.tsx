import { api, call, createUnless, type Producer } from "../api/client";
import { go } from "../lib/route";
import { Confirm } from "../ui/dialog";
import { Choice, Field, plainOptions, type Values } from "../ui/form";
import { changesOf, Secret, Setting } from "../ui/settings";

/** Creates a producer, or with `producer` changes that one. */
export function ProducerForm({ producer }: { producer?: Producer }) {
  const stored = { on_exhausted: "park", ...producer };
  const save = async (values: Values) => {
    const name = producer?.name ?? `${values.producer}`.trim();
    const params = { path: { producer: name }, header: createUnless(producer) };
    const { text, number } = changesOf(values, stored);
    const body = {
      check_url: text("check_url"),
      check_after: text("check_after"),
      check_interval: text("check_interval"),
      check_timeout: text("check_timeout"),
      max_checks: number("max_checks"),
      on_exhausted: text("on_exhausted"),
    };
    await call(api.PUT("/v1/producers/{producer}", { params, body }));
    go(["transactions"], { producer: name });
    return `${producer ? "Saved" : "Created"} ${name}.`;
  };
  return (
    <Confirm title={producer ? `Edit ${producer.name}` : "New producer"} verb={producer ? "Save" : "Create"} run={save}>
      {!producer && <Field label="Name" name="producer" required />}
      <Setting stored={stored} label="Check URL" name="check_url" fallback="None: it polls its own list" />
      <div class="fields">
        <Setting stored={stored} label="First check after" name="check_after" fallback="60s" />
        <Setting stored={stored} label="Then every" name="check_interval" fallback="60s" />
        <Setting stored={stored} label="Check timeout" name="check_timeout" fallback="10s" />
        <Setting stored={stored} label="Most checks" name="max_checks" fallback="15" step={1} />
        <Choice
          label="When out of checks"
          name="on_exhausted"
          options={plainOptions("park", "rollback")}
          initial={stored.on_exhausted}
        />
      </div>
      <Secret secret={producer?.secret} />
    </Confirm>
  );
}
