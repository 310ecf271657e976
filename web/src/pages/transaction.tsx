import { api, call, type Transaction } from "../api/client";
import { mayOnProducer } from "../api/grants";
import { useSnapshot } from "../api/monitor";
import { storyOfTransaction } from "../api/story";
import { plural, words } from "../lib/format";
import { reloadAll, useAnswer, useLoad } from "../lib/load";
import { href } from "../lib/route";
import { CloseButton, Confirm, Modal, Opens } from "../ui/dialog";
import { Await, Notice, Page, State } from "../ui/layout";
import { CheckDetail, Timeline, WaitingFor } from "../ui/timeline";

const ofTransaction = ({ producer, id }: Transaction) => ({ path: { producer, transaction: id } });

const DECISIONS = {
  commit: { verb: "Commit", done: "Committed", effect: "be delivered", truth: "succeeded" },
  rollback: { verb: "Roll back", done: "Rolled back", effect: "be deleted", truth: "failed" },
};

function Decision({ transaction, decision }: { transaction: Transaction; decision: keyof typeof DECISIONS }) {
  const { verb, done, effect, truth } = DECISIONS[decision];
  const decide = async () => {
    const params = ofTransaction(transaction);
    await call(api.POST(`/v1/producers/{producer}/transactions/{transaction}/${decision}`, { params }));
    return `${done} ${transaction.id}.`;
  };
  return (
    <Confirm title={`${verb} ${transaction.id}?`} verb={verb} danger={decision === "rollback"} run={decide}>
      <p>
        Its {plural(transaction.messages.length, "message")} will {effect}. This cannot be undone, so do it only if you
        know that the work in {transaction.producer} {truth}.
      </p>
    </Confirm>
  );
}

/** The buttons that decide a transaction, while it is open. */
export function Decide({ transaction }: { transaction: Transaction }) {
  if (transaction.decided_at || !mayOnProducer("publish", transaction.producer)) return null;
  return (
    <span class="row">
      <Opens dialog={<Decision transaction={transaction} decision="commit" />}>Commit</Opens>
      <Opens kind="risky" dialog={<Decision transaction={transaction} decision="rollback" />}>
        Roll back
      </Opens>
    </span>
  );
}

function CheckNow({ transaction }: { transaction: Transaction }) {
  const params = ofTransaction(transaction);
  const check = () =>
    call(api.POST("/v1/producers/{producer}/transactions/{transaction}/check", { params })).finally(reloadAll);
  return (
    <Modal title={`Check of ${transaction.id}`}>
      <div class="stack">
        <Await loaded={useAnswer(check)}>
          {({ state, checks }) => (
            <>
              {checks.slice(-1).map((last) => (
                <div key={last.attempt}>
                  <State state={last.outcome} />
                  <CheckDetail check={last} />
                </div>
              ))}
              <p>
                After the check, {transaction.id} is {words(state)}.
              </p>
            </>
          )}
        </Await>
        <footer>
          <CloseButton>Close</CloseButton>
        </footer>
      </div>
    </Modal>
  );
}

function Actions({ transaction }: { transaction: Transaction }) {
  const producer = useSnapshot().producers.find(({ name }) => name === transaction.producer);
  return (
    <>
      {producer?.check_url && mayOnProducer("admin", producer.name) && !transaction.decided_at && (
        <Opens dialog={<CheckNow transaction={transaction} />}>Check now</Opens>
      )}
      <Decide transaction={transaction} />
    </>
  );
}

export function TransactionPage({ producer, id }: { producer: string; id: string }) {
  const key = `${producer}/${id}`;
  const loaded = useLoad(key, () => storyOfTransaction(producer, id));
  const transaction = loaded.data?.transactions.get(key);
  return (
    <Page
      title={id}
      parents={[
        ["Transactions", "#/transactions"],
        [producer, href(["transactions"], { producer })],
      ]}
      badges={transaction && <State state={transaction.state} />}
      actions={transaction && <Actions transaction={transaction} />}
    >
      {transaction?.state === "unresolved" && (
        <Notice tone="warn">
          No check gave a verdict, and there will be no more. Check again, commit or roll back.
        </Notice>
      )}
      {transaction?.waiting_for && (
        <Notice tone="warn">
          It is committed, and takes effect after <WaitingFor transaction={transaction} />, an earlier transaction with
          the same order key.
        </Notice>
      )}
      <Await loaded={loaded}>{(story) => <Timeline story={story} />}</Await>
    </Page>
  );
}
