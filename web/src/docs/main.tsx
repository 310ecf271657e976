import { CORE_SCHEMA, load } from "js-yaml";
import { render } from "preact";
import { useState } from "preact/hooks";
import { Brand } from "../ui/icon";
import { restoreTheme, ThemeButton } from "../ui/theme";
import { Markdown } from "./markdown";
import { Method, OperationSection, SchemaSection } from "./parts";
import { type Operation, operationsOf, type Spec } from "./spec";

const ERROR_SCHEMAS = ["Problem", "ProblemCode"];

interface Chapter {
  name: string;
  description: string;
  operations: Operation[];
}

function Contents({ chapters }: { chapters: Chapter[] }) {
  const [wanted, setWanted] = useState("");
  const matches = (o: Operation) => `${o.summary} ${o.path} ${o.operationId}`.toLowerCase().includes(wanted);
  const shown = chapters.map(({ name, operations }) => ({ name, operations: operations.filter(matches) }));
  return (
    <aside class="sidebar contents">
      <Brand to="./" />
      <input
        type="search"
        aria-label="Filter operations"
        placeholder="Filter operations"
        onInput={(event) => setWanted(event.currentTarget.value.trim().toLowerCase())}
      />
      <nav aria-label="Contents">
        <a href="#top">Conventions</a>
        <a href="#errors">Errors</a>
        <a href="#schemas">Schemas</a>
        {shown
          .filter(({ operations }) => operations.length > 0)
          .map(({ name, operations }) => (
            <div key={name}>
              <h2>{name}</h2>
              {operations.map(({ operationId, method, summary }) => (
                <a key={operationId} href={`#${operationId}`}>
                  <Method name={method} /> {summary}
                </a>
              ))}
            </div>
          ))}
      </nav>
    </aside>
  );
}

function Reference({ spec }: { spec: Spec }) {
  const all = operationsOf(spec);
  const chapters = spec.tags.map((tag) => ({ ...tag, operations: all.filter(({ tags }) => tags.includes(tag.name)) }));
  const schemas = (errors: boolean) =>
    Object.entries(spec.components.schemas)
      .filter(([name]) => ERROR_SCHEMAS.includes(name) === errors)
      .sort(([a], [b]) => a.localeCompare(b, "en"))
      .map(([name, schema]) => <SchemaSection key={name} name={name} schema={schema} />);
  return (
    <div class="shell reference">
      <Contents chapters={chapters} />
      <main>
        <header class="page-head">
          <div>
            <h1>API reference</h1>
            <p class="muted">{spec.info.summary}</p>
          </div>
          <div class="row">
            <ThemeButton />
            <a class="button" href="openapi.yaml">
              openapi.yaml
            </a>
            <a class="button" href="./">
              Console
            </a>
          </div>
        </header>
        <div class="stack prose">
          <Markdown text={spec.info.description} />
          <Markdown text={'To send a token, add `-H "Authorization: Bearer $HALFPAST_TOKEN"` to a curl line.'} />
        </div>
        {chapters.map(({ name, description, operations }) => (
          <section key={name}>
            <h2>{name}</h2>
            <p class="muted">{description}</p>
            {operations.map((operation) => (
              <OperationSection key={operation.operationId} spec={spec} operation={operation} />
            ))}
          </section>
        ))}
        <section id="errors">
          <h2>Errors</h2>
          {schemas(true)}
        </section>
        <section id="schemas">
          <h2>Schemas</h2>
          {schemas(false)}
        </section>
      </main>
    </div>
  );
}

restoreTheme();
try {
  const response = await fetch("openapi.yaml");
  if (!response.ok) throw new Error(`the server answered ${response.status}`);
  // The core schema leaves the times in examples as text.
  render(<Reference spec={load(await response.text(), { schema: CORE_SCHEMA }) as Spec} />, document.body);
  document.getElementById(location.hash.slice(1))?.scrollIntoView();
} catch (error) {
  render(
    <p class="notice bad" role="alert">
      Cannot show openapi.yaml: {(error as Error).message}
    </p>,
    document.body,
  );
}
