import { useState } from "preact/hooks";
import { api, call, type Schemas } from "../api/client";
import { usePages } from "../lib/load";
import { href } from "../lib/route";
import { Code } from "../ui/code";
import { Confirm, Opens } from "../ui/dialog";
import { Field, type Values } from "../ui/form";
import { Await, Badge, Card, Empty, Page, Time } from "../ui/layout";
import { listOf } from "../ui/settings";
import { type Column, Table } from "../ui/table";

type ApiKey = Schemas["ApiKey"];
type Grant = Schemas["Grant"];

const ACTIONS: Schemas["Action"][] = ["read", "publish", "consume", "admin"];
const KINDS = ["topics", "groups", "producers"] as const;

function grantOf(values: Values, prefix: string): Grant {
  const names = (kind: string) => {
    const list = listOf(values[`${prefix}.${kind}`]);
    return list.length > 0 ? list : undefined;
  };
  const actions = ACTIONS.filter((action) => values[`${prefix}.${action}`]);
  return { actions, topics: names("topics"), groups: names("groups"), producers: names("producers") };
}

function GrantFields({ prefix }: { prefix: string }) {
  return (
    <fieldset class="stack">
      <legend>Grant</legend>
      <div class="row">
        {ACTIONS.map((action) => (
          <label key={action} class="check">
            <input type="checkbox" name={`${prefix}.${action}`} /> {action}
          </label>
        ))}
      </div>
      <div class="fields">
        <Field label="Topics" name={`${prefix}.topics`} placeholder="orders shop-*" />
        <Field label="Only these groups" name={`${prefix}.groups`} />
        <Field label="Producers" name={`${prefix}.producers`} />
      </div>
    </fieldset>
  );
}

function NewKey({ onCreated }: { onCreated: (key: ApiKey) => void }) {
  const [prefixes, setPrefixes] = useState(["grants[0]"]);
  const create = async (values: Values) => {
    const grants = prefixes.map((prefix) => grantOf(values, prefix));
    const body = { name: `${values.name}`.trim(), ttl: values.ttl?.trim(), grants };
    onCreated(await call(api.POST("/v1/api-keys", { body })));
    return `Created ${body.name}.`;
  };
  return (
    <Confirm title="New API key" verb="Create" run={create}>
      <div class="fields">
        <Field label="Name" name="name" required />
        <Field label="Expires after" name="ttl" placeholder="Never" hint="Such as 90d." />
      </div>
      {prefixes.map((prefix) => (
        <GrantFields key={prefix} prefix={prefix} />
      ))}
      <div class="row">
        <button type="button" onClick={() => setPrefixes([...prefixes, `grants[${prefixes.length}]`])}>
          Add a grant
        </button>
        <button type="button" disabled={prefixes.length === 1} onClick={() => setPrefixes(prefixes.slice(0, -1))}>
          Remove the last
        </button>
      </div>
    </Confirm>
  );
}

function Revoke({ apiKey: { id, name } }: { apiKey: ApiKey }) {
  const revoke = async () => {
    await call(api.DELETE("/v1/api-keys/{api_key}", { params: { path: { api_key: id } } }));
    return `Revoked ${name}.`;
  };
  return (
    <Confirm title={`Revoke ${name}?`} verb="Revoke" danger run={revoke}>
      <p>It stops working for good, with its tickets and its open streams.</p>
    </Confirm>
  );
}

function describe(grant: Grant): string {
  const scopes = KINDS.filter((kind) => grant[kind]?.length).map((kind) => `${kind} ${grant[kind]?.join(", ")}`);
  return `${grant.actions.join(", ")} on ${scopes.join("; ")}`;
}

function Expiry({ at }: { at?: string }) {
  if (!at) return <>Never</>;
  return Date.parse(at) <= Date.now() ? <Badge tone="bad">Expired</Badge> : <Time at={at} show="relative" />;
}

const columns: Column<ApiKey>[] = [
  {
    title: "Key",
    cell: ({ id, name }) => (
      <a class="name" href={href(["audit"], { actor: id })} title="What it has changed">
        {name}
      </a>
    ),
  },
  {
    title: "Grants",
    kind: "fill",
    cell: ({ grants }) => grants.map(describe).map((text) => <div key={text}>{text}</div>),
  },
  {
    title: "Last used",
    kind: "extra",
    cell: ({ last_used_at: at }) => (at ? <Time at={at} show="relative" /> : "Never"),
  },
  { title: "Expires", kind: "extra", cell: ({ expires_at }) => <Expiry at={expires_at} /> },
  {
    title: "Actions",
    kind: "actions",
    cell: (apiKey) => (
      <Opens kind="risky" dialog={<Revoke apiKey={apiKey} />}>
        Revoke
      </Opens>
    ),
  },
];

export function KeysPage() {
  const [created, setCreated] = useState<ApiKey>();
  const loaded = usePages("keys", (query) => call(api.GET("/v1/api-keys", { params: { query } })));
  return (
    <Page
      title="API keys"
      about="A key works only in this namespace, and only as far as its grants go."
      actions={
        <Opens kind="primary" dialog={<NewKey onCreated={setCreated} />}>
          New key
        </Opens>
      }
    >
      {created?.key && (
        <section class="card padded stack">
          <p>
            Copy the key <b>{created.name}</b> now. It cannot be shown again.
          </p>
          <Code text={created.key} />
        </section>
      )}
      <Card>
        <Await loaded={loaded}>
          {({ api_keys }) => (
            <Table
              columns={columns}
              rows={api_keys}
              rowKey={({ id }) => id}
              paging={loaded.paging}
              empty={<Empty title="No API keys" />}
            />
          )}
        </Await>
      </Card>
    </Page>
  );
}
