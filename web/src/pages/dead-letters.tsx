import { api, call, type Group, type Message, ofGroup, type Schemas } from "../api/client";
import { mayOnGroup } from "../api/grants";
import { count, plural } from "../lib/format";
import { useLoad, usePages } from "../lib/load";
import { groupHref, href, setQuery, useRoute } from "../lib/route";
import { Confirm, Opens } from "../ui/dialog";
import { Field, Form } from "../ui/form";
import { Await, Card, Empty, Time } from "../ui/layout";
import { MessageRow } from "../ui/message";
import { type Column, Pager, Table } from "../ui/table";

interface Selected {
  group: Group;
  selection: Schemas["DeadLetterSelection"];
}

const ACTIONS = {
  redrive: { verb: "Redrive", done: "Redrove", effect: "come to this group again, from attempt 1 and out of order" },
  purge: { verb: "Purge", done: "Purged", effect: "be deleted for good" },
};

function WithError({ error }: { error: string }) {
  return error ? (
    <>
      the error <code>{error}</code>
    </>
  ) : (
    <>no error</>
  );
}

/** The count comes from a dry run, and `through` keeps the real call from taking any that die after it was shown. */
function Settle({ group, selection, action }: Selected & { action: keyof typeof ACTIONS }) {
  const { verb, done, effect } = ACTIONS[action];
  const send = (more: Schemas["DeadLetterSelection"]) => {
    const request = { params: ofGroup(group), body: { ...selection, ...more } };
    return call(api.POST(`/v1/topics/{topic}/groups/{group}/dead-letters/${action}`, request));
  };
  const preview = useLoad(action, () => send({ dry_run: true }), { poll: false });
  const through = selection.through ?? preview.data?.through;
  const run = async () => `${done} ${plural((await send({ through })).count, "dead letter")}.`;
  return (
    <Confirm
      title={`${verb} dead letters?`}
      verb={verb}
      danger={action === "purge"}
      disabled={!preview.data?.count}
      run={run}
    >
      <Await loaded={preview}>
        {(result) => (
          <p>
            <b>{plural(result.count, "dead letter")}</b> of {group.name}
            {selection.consumer && `, for ${selection.consumer} alone,`}
            {selection.error && ` whose error contains "${selection.error}"`}
            {selection.error_equals !== undefined && (
              <>
                {" "}
                with <WithError error={selection.error_equals} />
              </>
            )}{" "}
            will {effect}.
          </p>
        )}
      </Await>
    </Confirm>
  );
}

function Remedies({ suffix = "", ...selected }: Selected & { suffix?: string }) {
  if (!mayOnGroup("admin", selected.group)) return null;
  return (
    <span class="row">
      <Opens dialog={<Settle {...selected} action="redrive" />}>{`Redrive${suffix}`}</Opens>
      <Opens kind="risky" dialog={<Settle {...selected} action="purge" />}>{`Purge${suffix}`}</Opens>
    </span>
  );
}

const errorColumns = (group: Group, through?: string): Column<Schemas["ErrorCount"]>[] => [
  {
    title: "Last error",
    kind: "fill",
    cell: ({ error }) =>
      error ? (
        <a class="mono" href={href(["groups", group.topic, group.name, "dead-letters"], { error })}>
          {error}
        </a>
      ) : (
        <a class="subtle" href={href(["groups", group.topic, group.name, "dead-letters"], { no_error: "1" })}>
          None given
        </a>
      ),
  },
  { title: "Messages", kind: "number", cell: (row) => count(row.count) },
  {
    title: "Actions",
    kind: "actions",
    cell: ({ error }) => <Remedies group={group} selection={{ error_equals: error, through }} />,
  },
];

export function Failure({ message }: { message: Message }) {
  return <code class="preview failure">{message.error}</code>;
}

function Letters({ group }: { group: Group }) {
  const route = useRoute().query;
  const error = route.no_error ? "" : route.error;
  const contains = error === undefined ? route.contains : undefined;
  const loaded = usePages(JSON.stringify([error, contains]), (query) => {
    const params = { ...ofGroup(group), query: { ...query, error_equals: error, error: contains } };
    return call(api.GET("/v1/topics/{topic}/groups/{group}/dead-letters", { params }));
  });
  return (
    <Card
      title={
        error !== undefined ? (
          <>
            With <WithError error={error} />
          </>
        ) : (
          "Oldest first"
        )
      }
      actions={error !== undefined && <a href={groupHref(group, "dead-letters")}>Show all</a>}
    >
      <Form
        class="toolbar"
        resetOn={contains ?? ""}
        onSubmit={(values) => setQuery({ contains: values.part?.trim(), error: "", no_error: "" })}
      >
        <Field label="Error contains" name="part" defaultValue={contains ?? ""} />
        <button type="submit">Filter</button>
        {contains && loaded.data && (
          <Remedies
            group={group}
            selection={{ error: contains, through: loaded.data.through }}
            suffix=" all that match"
          />
        )}
      </Form>
      <Await loaded={loaded}>
        {({ messages, through }) =>
          messages.length === 0 ? (
            <Empty title="None left here" />
          ) : (
            messages.map((message) => (
              <MessageRow
                key={`${message.id} ${message.consumer} ${message.dead_at}`}
                message={message}
                lead={<Time at={message.dead_at ?? message.published_at} />}
                summary={<Failure message={message} />}
                actions={
                  <Remedies group={group} selection={{ ids: [message.id], consumer: message.consumer, through }} />
                }
              />
            ))
          )
        }
      </Await>
      <Pager paging={loaded.paging} />
    </Card>
  );
}

function Errors({ group }: { group: Group }) {
  const loaded = useLoad("errors", () =>
    call(api.GET("/v1/topics/{topic}/groups/{group}/dead-letters/errors", { params: ofGroup(group) })),
  );
  return (
    <Card
      title="By error"
      actions={<Remedies group={group} selection={{ all: true, through: loaded.data?.through }} suffix=" all" />}
    >
      <Await loaded={loaded}>
        {({ errors, through }) => (
          <Table columns={errorColumns(group, through)} rows={errors} rowKey={({ error }) => error} />
        )}
      </Await>
    </Card>
  );
}

export function DeadLetters({ group }: { group: Group }) {
  if (group.dead === 0) {
    return (
      <Card>
        <Empty title="No dead letters">A message that the group gives up on is kept here, with its last error.</Empty>
      </Card>
    );
  }
  return (
    <>
      <Errors group={group} />
      <Letters group={group} />
    </>
  );
}
