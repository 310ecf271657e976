import { api, call, createUnless, type Schemas } from "../api/client";
import { isAdminToken } from "../api/grants";
import { SERVER_URL } from "../lib/base";
import { count } from "../lib/format";
import { useLoad, usePages } from "../lib/load";
import { CloseButton, Confirm, Modal, Opens } from "../ui/dialog";
import { Field, type Values } from "../ui/form";
import { Await, Card, Facts, Page } from "../ui/layout";
import { Setting } from "../ui/settings";
import { type Column, Table } from "../ui/table";

type Namespace = Schemas["Namespace"];

const QUOTAS: [keyof Schemas["Quotas"], string][] = [
  ["publish_rate", "Messages a second"],
  ["waiting", "Waits on a node"],
  ["stored_bytes", "Stored bytes"],
  ["topics", "Topics"],
];

const ofNamespace = (namespace: string) => ({ path: { namespace } });
const consoleOf = (name: string) => (name === "default" ? `${SERVER_URL}/` : `${SERVER_URL}/ns/${name}/`);

function Usage({ quotas, usage }: Partial<Pick<Namespace, "quotas" | "usage">>) {
  const facts = QUOTAS.map(([name, label]): [string, string] => {
    const [used, most] = [usage?.[name], quotas?.[name]];
    return [
      label,
      `${used === undefined ? "Not counted" : count(used)}${most ? ` of ${count(most)}` : ", with no quota"}`,
    ];
  });
  return <Facts facts={facts} />;
}

/** Usage is read for one namespace at a time, as that makes the node open it. */
function UsageOf({ name }: { name: string }) {
  const loaded = useLoad(name, () => call(api.GET("/v1/namespaces/{namespace}", { params: ofNamespace(name) })));
  return (
    <Modal title={`Usage of ${name}`}>
      <div class="stack">
        <Await loaded={loaded}>{({ quotas, usage }) => <Usage quotas={quotas} usage={usage} />}</Await>
        <footer>
          <CloseButton>Close</CloseButton>
        </footer>
      </div>
    </Modal>
  );
}

/** Creates a namespace, or with `namespace` changes that one's quotas. */
function NamespaceForm({ namespace }: { namespace?: Namespace }) {
  const stored = Object.fromEntries(QUOTAS.map(([name]) => [`quotas.${name}`, namespace?.quotas[name]]));
  const save = async (values: Values) => {
    const name = namespace?.name ?? `${values.namespace}`.trim();
    const params = { ...ofNamespace(name), header: createUnless(namespace) };
    // A PUT replaces all the quotas.
    const typed = QUOTAS.filter(([quota]) => values[`quotas.${quota}`]);
    const quotas = Object.fromEntries(typed.map(([quota]) => [quota, Number(values[`quotas.${quota}`])]));
    const { schema } = await call(api.PUT("/v1/namespaces/{namespace}", { params, body: { quotas } }));
    return namespace ? `Saved ${name}.` : `Created ${name}. Backups must include its schema, ${schema}.`;
  };
  return (
    <Confirm
      title={namespace ? `Quotas of ${namespace.name}` : "New namespace"}
      verb={namespace ? "Save" : "Create"}
      run={save}
    >
      {!namespace && <Field label="Name" name="namespace" hint="1 to 40 of a-z 0-9 _ -" required />}
      <div class="fields">
        {QUOTAS.map(([name, label]) => (
          <Setting key={name} stored={stored} label={label} name={`quotas.${name}`} fallback="No limit" step={1} />
        ))}
      </div>
    </Confirm>
  );
}

function Delete({ name }: { name: string }) {
  const remove = async ({ force }: Values) => {
    await call(
      api.DELETE("/v1/namespaces/{namespace}", { params: { ...ofNamespace(name), query: { force: !!force } } }),
    );
    return `Deleted ${name}.`;
  };
  return (
    <Confirm title={`Delete ${name}?`} verb="Delete namespace" danger run={remove}>
      <p>Its API keys, its audit trail and all else in it are deleted for good.</p>
      <label class="check">
        <input type="checkbox" name="force" /> Even with topics or producers, and all their messages
      </label>
    </Confirm>
  );
}

const quotaColumn = ([name, title]: (typeof QUOTAS)[number]): Column<Namespace> => ({
  title,
  kind: "number extra",
  cell: ({ quotas }) => (quotas[name] ? count(quotas[name]) : <span class="muted">No limit</span>),
});

const columns: Column<Namespace>[] = [
  {
    title: "Namespace",
    kind: "fill",
    cell: ({ name }) => (
      <a class="name" href={consoleOf(name)}>
        {name}
      </a>
    ),
  },
  ...QUOTAS.map(quotaColumn),
  {
    title: "Actions",
    kind: "actions",
    cell: (namespace) => (
      <span class="row">
        <Opens dialog={<UsageOf name={namespace.name} />}>Usage</Opens>
        <Opens dialog={<NamespaceForm namespace={namespace} />}>Quotas</Opens>
        {namespace.name !== "default" && (
          <Opens kind="risky" dialog={<Delete name={namespace.name} />}>
            Delete
          </Opens>
        )}
      </span>
    ),
  },
];

function AllNamespaces() {
  const loaded = usePages("namespaces", (query) => call(api.GET("/v1/namespaces", { params: { query } })));
  return (
    <Card title="All namespaces, with their quotas">
      <Await loaded={loaded}>
        {({ namespaces }) => (
          <Table columns={columns} rows={namespaces} rowKey={({ name }) => name} paging={loaded.paging} />
        )}
      </Await>
    </Card>
  );
}

export function NamespacesPage() {
  const own = useLoad("own", () => call(api.GET("/v1/whoami")));
  const create = (
    <Opens kind="primary" dialog={<NamespaceForm />}>
      New namespace
    </Opens>
  );
  return (
    <Page
      title="Namespaces"
      about="Each has its own topics, producers, keys and quotas."
      actions={isAdminToken() && create}
    >
      <Await loaded={own}>
        {({ namespace, quotas, usage }) => (
          <Card title={`Usage of this one, ${namespace}`}>
            <Usage quotas={quotas} usage={usage} />
          </Card>
        )}
      </Await>
      {isAdminToken() && <AllNamespaces />}
    </Page>
  );
}
