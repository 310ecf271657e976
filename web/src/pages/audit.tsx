import { api, call, type Schemas } from "../api/client";
import { local } from "../lib/format";
import { usePages } from "../lib/load";
import { setQuery, useRoute } from "../lib/route";
import { Field, Form, instant, TimeField, type Values } from "../ui/form";
import { Await, Card, Empty, Page, Time } from "../ui/layout";
import { type Column, Table } from "../ui/table";

type AuditEvent = Schemas["AuditEvent"];

/** An operation's id, such as purgeDeadLetters, as words. */
const actionWords = (action: string) => action.replace(/[A-Z]/g, (capital) => ` ${capital.toLowerCase()}`);

const columns: Column<AuditEvent>[] = [
  { title: "When", cell: ({ at }) => <Time at={at} /> },
  {
    title: "Who",
    cell: ({ actor, actor_id }) => (
      <span class="name" title={actor_id}>
        {actor}
      </span>
    ),
  },
  { title: "Did", cell: ({ action }) => actionWords(action) },
  {
    title: "To",
    cell: ({ topic, group, producer }) => (
      <span class="subtle">{[topic, group, producer].filter(Boolean).join(" / ")}</span>
    ),
  },
  {
    title: "Detail",
    kind: "fill extra",
    cell: ({ detail }) => Object.keys(detail).length > 0 && <code>{JSON.stringify(detail)}</code>,
  },
];

export function AuditPage() {
  const { since, actor, topic } = useRoute().query;
  const filters = JSON.stringify([since, actor, topic]);
  const loaded = usePages(filters, (query) =>
    call(api.GET("/v1/audit", { params: { query: { ...query, since, actor, topic } } })),
  );
  const apply = (values: Values) =>
    setQuery({ since: instant(values.since), actor: values.actor?.trim(), topic: values.topic?.trim() });
  return (
    <Page title="Audit trail" about="Who changed what in the last 90 days, newest first.">
      <Card>
        <Form class="toolbar" resetOn={filters} onSubmit={apply}>
          <TimeField
            label="Since"
            name="since"
            defaultValue={since && Date.parse(since) ? local(since).slice(0, 19) : ""}
          />
          <Field label="Key name or id" name="actor" defaultValue={actor ?? ""} />
          <Field label="Topic" name="topic" defaultValue={topic ?? ""} />
          <button type="submit">Apply</button>
        </Form>
        <Await loaded={loaded}>
          {({ events }) => (
            <Table
              columns={columns}
              rows={events}
              rowKey={(event) => events.indexOf(event)}
              paging={loaded.paging}
              empty={<Empty title="No change matches" />}
            />
          )}
        </Await>
      </Card>
    </Page>
  );
}
