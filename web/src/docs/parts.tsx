import { Code } from "../ui/code";
import { Inline, Markdown } from "./markdown";
import recorded from "./replies.json";
import {
  curlOf,
  exampleOf,
  type Operation,
  type Payload,
  refName,
  resolve,
  type Schema,
  type Spec,
  schemaOf,
} from "./spec";

/** Real replies, by operation. test/samples.ts records them, and checks that they still are. */
const REPLIES: Record<string, object | undefined> = recorded;

export const Method = ({ name }: { name: string }) => <span class={`method method-${name}`}>{name}</span>;

function Type({ schema }: { schema: Schema }) {
  if (schema.$ref) return <a href={`#${refName(schema.$ref)}`}>{refName(schema.$ref)}</a>;
  if (schema.items)
    return (
      <>
        list of <Type schema={schema.items} />
      </>
    );
  if (typeof schema.additionalProperties === "object")
    return (
      <>
        map of <Type schema={schema.additionalProperties} />
      </>
    );
  const { type = schema.oneOf?.flatMap((one) => one.type ?? []) ?? "any JSON", format, minimum, maximum } = schema;
  const range = [minimum !== undefined && `from ${minimum}`, maximum !== undefined && `to ${maximum}`];
  const name = schema.enum?.join(" | ") ?? (format === "date-time" ? "time" : [type].flat().join(" or "));
  return <>{[name, ...range].filter(Boolean).join(" ")}</>;
}

interface Entry {
  name: string;
  schema: Schema;
  description?: string;
  required?: boolean;
  in?: string;
}

function Entries({ entries }: { entries: Entry[] }) {
  return (
    <dl class="entries">
      {entries.map((entry) => (
        <div key={entry.name}>
          <dt>
            <b class="mono">{entry.name}</b>
            <span class="muted">
              <Type schema={entry.schema} />
              {entry.in && `, in the ${entry.in}`}
            </span>
            {entry.required && <span class="required">required</span>}
          </dt>
          <dd>
            <Inline text={entry.description} />
          </dd>
        </div>
      ))}
    </dl>
  );
}

function Fields({ schema: { properties = {}, required } }: { schema: Schema }) {
  const entries = Object.entries(properties).map(([name, schema]) => ({
    name,
    schema,
    description: schema.description,
    required: required?.includes(name),
  }));
  return <Entries entries={entries} />;
}

function Responses({ spec, responses }: { spec: Spec; responses: Record<string, Payload> }) {
  const entries = Object.entries(responses).map(([status, node]) => {
    const response = resolve(spec, node);
    const headers = Object.keys(response.headers ?? {}).map((name) => ` May have \`${name}\`.`);
    const schema = schemaOf(response) ?? { type: Object.keys(response.content ?? {})[0] ?? "no content" };
    return {
      name: status === "default" ? "4xx, 5xx" : status,
      schema,
      description: response.description + headers.join(""),
    };
  });
  return <Entries entries={entries} />;
}

function Example({ title, value }: { title: string; value: unknown }) {
  return (
    <>
      <h4>{title}</h4>
      <Code text={JSON.stringify(value)} json />
    </>
  );
}

export function OperationSection({ spec, operation }: { spec: Spec; operation: Operation }) {
  const { operationId: id, method, path, parameters, responses } = operation;
  const request = schemaOf(operation.requestBody);
  const reply = REPLIES[operation.operationId];
  const access = operation["x-access"]?.split(" ").join(" or ");
  return (
    <section class="entry" id={id}>
      <div class="stack">
        <h3>
          <a href={`#${id}`}>{operation.summary}</a>
        </h3>
        <p class="endpoint">
          <Method name={method} />
          <span class="mono">{path ?? "to your check_url"}</span>
          <span class="badge plain">{access ? `access: ${access}` : "webhook"}</span>
        </p>
        <Markdown text={operation.description} />
        {parameters.length > 0 && (
          <>
            <h4>Parameters</h4>
            <Entries entries={parameters} />
          </>
        )}
        {request?.$ref && (
          <>
            <h4>Request body</h4>
            <Markdown text={resolve(spec, request).description} />
            <Fields schema={resolve(spec, request)} />
          </>
        )}
        <h4>Replies</h4>
        <Responses spec={spec} responses={responses} />
      </div>
      <div class="samples">
        {path && (
          <>
            <h4>Request</h4>
            <Code text={curlOf(spec, operation)} />
          </>
        )}
        {!path && request && <Example title="What you are sent" value={exampleOf(spec, request)} />}
        {reply && <Example title="A reply" value={reply} />}
      </div>
    </section>
  );
}

export function SchemaSection({ name, schema }: { name: string; schema: Schema }) {
  return (
    <section class="entry" id={name}>
      <div class="stack">
        <h3>
          <a href={`#${name}`}>{name}</a>
        </h3>
        <Markdown text={schema.description} />
        {schema.properties ? (
          <Fields schema={schema} />
        ) : (
          !schema.description?.includes("|") && (
            <p class="muted">
              <Type schema={schema} />
            </p>
          )
        )}
      </div>
      <div class="samples">{schema.examples && <Example title="Example" value={schema.examples[0]} />}</div>
    </section>
  );
}
