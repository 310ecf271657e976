import { useState } from "preact/hooks";
import { api, call, type Producer, type Schemas, type Transaction } from "../api/client";
import { mayOnProducer, mayOnSomeProducer, noneYet } from "../api/grants";
import { useSnapshot } from "../api/monitor";
import { capped, plural } from "../lib/format";
import { useAnswer, usePages } from "../lib/load";
import { href, setQuery, useRoute } from "../lib/route";
import { CloseButton, Confirm, Modal, Opens } from "../ui/dialog";
import { Select } from "../ui/form";
import { Await, Card, curl, Empty, Notice, Page, Stat, State, Time } from "../ui/layout";
import { type Column, Table } from "../ui/table";
import { CheckDetail, WaitingFor } from "../ui/timeline";
import { ProducerForm } from "./producer-form";
import { Decide } from "./transaction";

/** A state, or the commits that wait for an earlier transaction. */
type Filter = Schemas["TransactionState"] | "waiting";

const STATES: [Filter, string][] = [
  ["prepared", "Prepared"],
  ["unresolved", "Unresolved"],
  ["waiting", "Waiting"],
  ["committed", "Committed"],
  ["rolled_back", "Rolled back"],
];

const ofProducer = ({ name }: Producer) => ({ path: { producer: name } });

function Recheck({ producer }: { producer: Producer }) {
  const recheck = async () => {
    const { count } = await call(api.POST("/v1/producers/{producer}/recheck", { params: ofProducer(producer) }));
    return `Checking ${plural(count, "transaction")} again.`;
  };
  return (
    <Confirm title="Check again?" verb="Recheck" run={recheck}>
      <p>
        {plural(producer.unresolved, "unresolved transaction", capped)} will get up to{" "}
        {plural(producer.max_checks, "more check")}, and be committed or rolled back as {producer.name} answers.
      </p>
    </Confirm>
  );
}

function TestCheck({ producer }: { producer: Producer }) {
  const send = () => call(api.POST("/v1/producers/{producer}/test", { params: ofProducer(producer) }));
  return (
    <Modal title="Test check">
      <div class="stack">
        <p>
          One signed check to <code>{producer.check_url}</code>
        </p>
        <Await loaded={useAnswer(send)}>
          {(check) => (
            <div>
              <State state={check.outcome} />
              <CheckDetail check={check} />
            </div>
          )}
        </Await>
        <footer>
          <CloseButton>Close</CloseButton>
        </footer>
      </div>
    </Modal>
  );
}

function LastCheck({ transaction: { checks } }: { transaction: Transaction }) {
  const last = checks.at(-1);
  return <span class="preview muted">{last?.error ?? last?.outcome ?? "–"}</span>;
}

function Standing({ transaction }: { transaction: Transaction }) {
  return (
    <>
      <State state={transaction.state} />{" "}
      {transaction.waiting_for && (
        <span class="muted">
          waits for <WaitingFor transaction={transaction} />
        </span>
      )}
    </>
  );
}

const columns: Column<Transaction>[] = [
  {
    title: "Transaction",
    cell: ({ producer, id }) => (
      <a class="name" href={href(["transactions", producer, id])}>
        {id}
      </a>
    ),
  },
  { title: "State", cell: (transaction) => <Standing transaction={transaction} /> },
  { title: "Prepared", kind: "extra", cell: ({ prepared_at }) => <Time at={prepared_at} show="relative" /> },
  { title: "Messages", kind: "number extra", cell: ({ messages }) => messages.length },
  { title: "Checks", kind: "number extra", cell: ({ checks }) => checks.length },
  { title: "Last check", kind: "fill clip extra", cell: (transaction) => <LastCheck transaction={transaction} /> },
  { title: "Actions", kind: "actions extra", cell: (transaction) => <Decide transaction={transaction} /> },
];

function List({ producer, state }: { producer: Producer; state?: Filter }) {
  const loaded = usePages(`${producer.name} ${state}`, (query) => {
    const filter = state === "waiting" ? { waiting: true } : { state };
    const params = { ...ofProducer(producer), query: { ...query, ...filter, newest_first: true } };
    return call(api.GET("/v1/producers/{producer}/transactions", { params }));
  });
  const example = { id: "order-A-1001", messages: [{ topic: "orders", body: { order: "A-1001" } }] };
  const command = state ? undefined : curl("POST", `/v1/producers/${producer.name}/transactions`, example);
  return (
    <Await loaded={loaded}>
      {({ transactions }) => (
        <Table
          columns={columns}
          rows={transactions}
          rowKey={({ id }) => id}
          paging={loaded.paging}
          empty={<Empty title={state ? "No transaction is in this state" : "No transactions yet"} command={command} />}
        />
      )}
    </Await>
  );
}

function ProducerView({ producer }: { producer: Producer }) {
  const names = useSnapshot().producers.map(({ name }): [string, string] => [name, name]);
  const { query } = useRoute();
  const state = STATES.find(([state]) => state === query.state)?.[0];
  const { name, prepared, unresolved, waiting, check_url } = producer;
  return (
    <>
      <dl class="stats">
        <Stat label="Prepared" value={capped(prepared)} />
        <Stat label="Unresolved" value={capped(unresolved)} tone={unresolved ? "bad" : undefined} />
        <Stat label="Waiting commits" value={capped(waiting)} />
        <Stat
          label="First check after"
          value={check_url ? producer.check_after : "–"}
          unit={check_url && `then every ${producer.check_interval}`}
        />
        <Stat
          label="Most checks"
          value={check_url ? `${producer.max_checks}` : "–"}
          unit={check_url && `then ${producer.on_exhausted}`}
        />
      </dl>
      <Card>
        <div class="toolbar">
          <Select label="Producer" options={names} value={name} onChange={(producer) => setQuery({ producer })} />
          <Select
            label="State"
            options={[["", "Any"], ...STATES]}
            value={state ?? ""}
            onChange={(state) => setQuery({ producer: name, state })}
          />
          <p class="aside muted">
            {check_url ? (
              <>
                Checks go to <code>{check_url}</code>
              </>
            ) : (
              "No check URL: the producer polls its own list."
            )}
          </p>
        </div>
        <List producer={producer} state={state} />
      </Card>
    </>
  );
}

function ProducerActions({ producer }: { producer: Producer }) {
  return (
    <>
      {producer.check_url && <Opens dialog={<TestCheck producer={producer} />}>Send a test check</Opens>}
      {producer.check_url && producer.unresolved > 0 && (
        <Opens kind="primary" dialog={<Recheck producer={producer} />}>
          Recheck unresolved
        </Opens>
      )}
      <Opens dialog={<ProducerForm producer={producer} />}>Edit producer</Opens>
    </>
  );
}

export function TransactionsPage() {
  const { producers } = useSnapshot();
  const [neediest] = useState(() => producers.toSorted((a, b) => b.unresolved - a.unresolved)[0]?.name);
  const wanted = useRoute().query.producer ?? neediest ?? producers[0]?.name;
  const producer = producers.find(({ name }) => name === wanted);
  const actions = (
    <>
      {producer && mayOnProducer("admin", producer.name) && <ProducerActions producer={producer} />}
      {mayOnSomeProducer("admin") && <Opens dialog={<ProducerForm />}>New producer</Opens>}
    </>
  );
  return (
    <Page
      title="Transactions"
      about="Half messages stay hidden until their producer commits, or answers a check."
      actions={actions}
    >
      {producer && <ProducerView producer={producer} />}
      {!producer && wanted && <Notice>There is no producer {wanted} that you may read.</Notice>}
      {!wanted && (
        <Card>
          <Empty
            title={noneYet("producers")}
            command={curl("PUT", "/v1/producers/shop", { check_url: "https://shop.example.com/check" })}
          >
            Register one, with the address to ask about a transaction that was left undecided.
          </Empty>
        </Card>
      )}
    </Page>
  );
}
