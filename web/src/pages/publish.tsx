import { useState } from "preact/hooks";
import { api, call, type Schemas, type Topic } from "../api/client";
import { unquoteBody } from "../api/exact";
import { clock } from "../lib/format";
import { reloadAll } from "../lib/load";
import { searchHref } from "../lib/route";
import { Area, Field, Form, Select, type Values } from "../ui/form";
import { Icon } from "../ui/icon";

const lines = (text = "") =>
  text
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);

function property(line: string): [string, string] {
  const at = line.indexOf("=");
  if (at < 1) throw new Error(`The property "${line}" is not of the form name=value.`);
  return [line.slice(0, at).trim(), line.slice(at + 1).trim()];
}

function content({ format, body = "" }: Values): Schemas["NewMessage"] {
  if (format === "base64") return { body_base64: body.replace(/\s/g, "") };
  return { body: format === "text" ? JSON.stringify(body) : body.trim() };
}

function messageOf(values: Values): Schemas["NewMessage"] {
  const text = (name: string) => values[name]?.trim() || undefined;
  return {
    ...content(values),
    tag: text("tag"),
    order_key: text("order_key"),
    delay: text("delay"),
    timer: text("timer"),
    ttl: text("ttl"),
    priority: values.priority ? Number(values.priority) : undefined,
    keys: text("keys") ? lines(values.keys) : undefined,
    properties: text("properties") ? Object.fromEntries(lines(values.properties).map(property)) : undefined,
  };
}

function Receipt({ published: { id, queue, offset, deliver_at, replaced } }: { published: Schemas["Published"] }) {
  return (
    <span class="all-well">
      <Icon name="check" />
      <span>
        {deliver_at ? `Due at ${clock(deliver_at)}` : `Stored in queue ${queue} at offset ${offset}`}
        {replaced && ", in place of the pending message of that name"}. <a href={searchHref(id)}>Follow it</a>
      </span>
    </span>
  );
}

export function Publish({ topic }: { topic: Topic }) {
  const [published, setPublished] = useState<Schemas["Published"]>();
  const publish = async (values: Values) => {
    setPublished(undefined);
    const request = { params: { path: { topic: topic.name } }, body: messageOf(values), bodySerializer: unquoteBody };
    setPublished(await call(api.POST("/v1/topics/{topic}/messages", request)));
    reloadAll();
  };
  return (
    <section class="card padded">
      <Form onSubmit={publish}>
        <div class="pair">
          <Area label="Body" name="body" rows={14} placeholder='{"order": "A-1001", "total": 120.50}' />
          <div class="fields">
            <Select
              label="Format"
              name="format"
              options={[
                ["json", "JSON"],
                ["text", "Text"],
                ["base64", "Bytes, as base64"],
              ]}
            />
            <Field label="Tag" name="tag" placeholder="created" />
            <Field label="Delay" name="delay" placeholder="30m" />
            <Field label="Timer name" name="timer" placeholder="unpaid-A-1001" />
            <Field label="Time to live" name="ttl" placeholder="5m" />
            <Area label="Keys, one a line" name="keys" rows={3} placeholder="A-1001" />
            <Area label="Properties, one a line" name="properties" rows={3} placeholder="region=eu" />
            {topic.priority_levels ? (
              <Field label="Priority" name="priority" type="number" min={0} max={topic.priority_levels - 1} />
            ) : (
              <Field label="Order key" name="order_key" placeholder="A-1001" />
            )}
          </div>
        </div>
        <div class="row">
          <button type="submit" class="primary">
            Publish
          </button>
          <output>{published && <Receipt published={published} />}</output>
        </div>
      </Form>
    </section>
  );
}
