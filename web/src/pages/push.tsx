import { api, call, type Group, ofGroup, type Schemas } from "../api/client";
import { mayOnGroup } from "../api/grants";
import { useAnswer } from "../lib/load";
import { Code } from "../ui/code";
import { CloseButton, Modal, Opens } from "../ui/dialog";
import { Await, Card, Facts, State, Time } from "../ui/layout";

type Push = Schemas["Push"];

const MEANINGS: Record<Push["status"], string> = {
  ok: "Pushed to at full speed.",
  throttled: "It answered 429, so the whole group waits.",
  failing: "It keeps failing, so it gets one request at a time until one succeeds.",
  gone: "It answered 410, so the group is paused until it is resumed.",
};

function TestPush({ group }: { group: Group }) {
  const send = () => call(api.POST("/v1/topics/{topic}/groups/{group}/test", { params: ofGroup(group) }));
  return (
    <Modal title="Test push">
      <div class="stack">
        <p>
          One signed request to <code>{group.push?.url}</code>
        </p>
        <Await loaded={useAnswer(send)}>
          {({ ok, status, took, error, reply }) => (
            <>
              <Facts
                facts={[
                  ["Outcome", <State key="outcome" state={ok ? "ok" : "failed"} />],
                  ["Status", status],
                  ["Took", took],
                  ["Error", error],
                ]}
              />
              {reply && <Code text={reply} />}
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

/** Where a push group's messages go, and how that endpoint is doing. */
export function Endpoint({ group, push }: { group: Group; push: Push }) {
  const status = (
    <>
      <State state={push.status} /> {MEANINGS[push.status]}
    </>
  );
  const headers = Object.entries(push.headers).map(([name]) => <code key={name}>{name}</code>);
  return (
    <Card
      title="Endpoint"
      actions={mayOnGroup("admin", group) && <Opens dialog={<TestPush group={group} />}>Send a test push</Opens>}
    >
      <Facts
        facts={[
          ["URL", <code key="url">{push.url}</code>],
          ["Status", status],
          ["Last success", push.last_success_at ? <Time at={push.last_success_at} show="relative" /> : "None yet"],
          ["Last error", push.last_error ? <code key="error">{push.last_error}</code> : "None"],
          ["Format", push.format],
          ["Timeout", push.timeout],
          ["Headers", headers.length > 0 && headers],
        ]}
      />
    </Card>
  );
}
