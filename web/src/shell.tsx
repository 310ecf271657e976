import { useEffect, useRef } from "preact/hooks";
import { type Schemas, signOut } from "./api/client";
import { mayOnAnything, mayOnEverything } from "./api/grants";
import { NO_SNAPSHOT, SnapshotContext, useMonitor } from "./api/monitor";
import { reloadAll } from "./lib/load";
import { go, href, type Route, useRoute } from "./lib/route";
import { AuditPage } from "./pages/audit";
import { GroupPage } from "./pages/group";
import { GroupsPage } from "./pages/groups";
import { KeysPage } from "./pages/keys";
import { NamespacesPage } from "./pages/namespaces";
import { OverviewPage } from "./pages/overview";
import { SchedulesPage } from "./pages/schedules";
import { SearchPage } from "./pages/search";
import { TimersPage } from "./pages/timers";
import { TopicPage } from "./pages/topic";
import { TopicsPage } from "./pages/topics";
import { TransactionPage } from "./pages/transaction";
import { TransactionsPage } from "./pages/transactions";
import { Overlays } from "./ui/dialog";
import { Form } from "./ui/form";
import { Brand, Icon, type IconName } from "./ui/icon";
import { Await, Badge, Empty, NotFound, Notice, Time } from "./ui/layout";
import { ThemeButton } from "./ui/theme";

const SECTIONS: [IconName, string][] = [
  ["overview", "Overview"],
  ["topics", "Topics"],
  ["groups", "Groups"],
  ["timers", "Timers"],
  ["schedules", "Schedules"],
  ["transactions", "Transactions"],
  ["namespaces", "Namespaces"],
];

function sectionsFor(who: Schemas["Identity"]): typeof SECTIONS {
  if (!mayOnEverything("admin")) return SECTIONS;
  // Without access control, a key would mean nothing.
  const keys: typeof SECTIONS = who.access_control ? [["keys", "API keys"]] : [];
  return [...SECTIONS, ...keys, ["audit", "Audit trail"]];
}

function ForAdmins() {
  return <Empty title="This key may not see this page">It needs admin on every topic and producer.</Empty>;
}

function View({ route }: { route: Route }) {
  const [section = "overview", first, second, third] = route.path;
  switch (section) {
    case "overview":
      return <OverviewPage />;
    case "topics":
      return first ? <TopicPage key={first} name={first} tab={second} /> : <TopicsPage />;
    case "groups":
      return first && second ? (
        <GroupPage key={`${first}/${second}`} topic={first} name={second} tab={third} />
      ) : (
        <GroupsPage />
      );
    case "timers":
      return <TimersPage />;
    case "schedules":
      return <SchedulesPage />;
    case "transactions":
      return first && second ? <TransactionPage producer={first} id={second} /> : <TransactionsPage />;
    case "namespaces":
      return <NamespacesPage />;
    case "keys":
      return mayOnEverything("admin") ? <KeysPage /> : <ForAdmins />;
    case "audit":
      return mayOnEverything("admin") ? <AuditPage /> : <ForAdmins />;
    case "search":
      return <SearchPage />;
    default:
      return <NotFound />;
  }
}

function SearchBox({ text = "" }: { text?: string }) {
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => {
    const focusOnSlash = (event: KeyboardEvent) => {
      if (event.key !== "/" || (event.target as Element).closest("input, textarea, select, dialog")) return;
      event.preventDefault();
      input.current?.select();
      input.current?.focus();
    };
    addEventListener("keydown", focusOnSlash);
    return () => removeEventListener("keydown", focusOnSlash);
  }, []);
  return (
    <Form class="search" resetOn={text} onSubmit={({ q }) => (q === text ? reloadAll() : go(["search"], { q }))}>
      <Icon name="search" />
      <input
        ref={input}
        type="search"
        name="q"
        defaultValue={text}
        aria-label="Search"
        placeholder="Find a key, message id, timer or transaction"
        spellcheck={false}
        required
      />
      <kbd class="extra">/</kbd>
    </Form>
  );
}

function Sidebar({ section, who }: { section: string; who: Schemas["Identity"] }) {
  return (
    <aside class="sidebar">
      <Brand to="#/" />
      <nav aria-label="Sections">
        {sectionsFor(who).map(([name, text]) => (
          <a
            key={name}
            href={href(name === "overview" ? [] : [name])}
            aria-current={name === section ? "page" : undefined}
          >
            <Icon name={name} />
            {text}
          </a>
        ))}
        <a class="last" href="docs">
          <Icon name="book" />
          API reference
        </a>
      </nav>
      <small class="version">Version {who.version}</small>
    </aside>
  );
}

export function Shell({ who }: { who: Schemas["Identity"] }) {
  const route = useRoute();
  const monitor = useMonitor();
  const staleSince = monitor.late || monitor.error ? monitor.at : undefined;
  const main = useRef<HTMLElement>(null);
  const [section = "overview"] = route.path;
  const subject = route.path.slice(0, section === "topics" ? 2 : 3).join("/");
  useEffect(() => {
    if (subject !== "search") scrollTo(0, 0);
  }, [subject]);

  return (
    <SnapshotContext.Provider value={monitor.data ?? NO_SNAPSHOT}>
      <div class="shell">
        <button type="button" class="skip" onClick={() => main.current?.focus()}>
          Skip to content
        </button>
        <Sidebar section={section} who={who} />
        <div class="content">
          <header class="topbar">
            <SearchBox text={route.query.q} />
            {who.namespace !== "default" && <Badge tone="info">Namespace {who.namespace}</Badge>}
            <ThemeButton />
            {who.access_control && (
              <>
                <span class="muted extra">{who.name}</span>
                <button type="button" onClick={signOut}>
                  Sign out
                </button>
              </>
            )}
          </header>
          <main ref={main} tabIndex={-1} class={staleSince ? "stale" : undefined}>
            {staleSince && (
              <Notice>
                <b>Not live.</b> What is shown is from <Time at={staleSince} />.
                {monitor.late && " The server is not answering."}
              </Notice>
            )}
            {!mayOnAnything("read") && (
              <Notice tone="warn">
                This key may not read anything, so the lists are empty whatever the server holds.
              </Notice>
            )}
            <Await loaded={monitor}>{() => <View route={route} />}</Await>
          </main>
        </div>
        <Overlays />
      </div>
    </SnapshotContext.Provider>
  );
}
