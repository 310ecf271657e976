import assert from "node:assert/strict";
import type { Page } from "playwright-core";
import type { Schemas } from "../src/api/client";
import { env, eventually, guarded, pageTest, peer, see, signIn } from "./harness";

const TOPIC = "/v1/topics/survivor";

const cause = (fault: string) => fetch(`${env("CONTROL_URL")}/${fault}`, { method: "POST" });

/** Publishes through the other node, repeating as a producer should. */
const publish = (body: string) =>
  eventually(`${body} to be published`, async () => {
    return (await peer.send("POST", `${TOPIC}/messages`, { body }, { "Idempotency-Key": body })).ok;
  });

/** Opens a bare EventSource, which nothing ever reopens. */
async function listen(page: Page, url: string) {
  const handle = await page.evaluateHandle((url) => {
    const state = { source: new EventSource(url), bodies: [] as string[], opens: 0, errors: 0 };
    state.source.onopen = () => state.opens++;
    state.source.onerror = () => state.errors++;
    state.source.onmessage = (event) => state.bodies.push(JSON.parse(event.data).body);
    return state;
  }, url);
  const read = () =>
    handle.evaluate(({ source, ...state }) => ({ ...state, closed: source.readyState === source.CLOSED }));
  return (what: string, done: (state: Awaited<ReturnType<typeof read>>) => boolean) =>
    eventually(what, async () => {
      const state = await read();
      assert.ok(!state.closed, `the browser gave up before ${what}`);
      return done(state);
    }).then(read);
}

export function outageTests(): void {
  pageTest(
    "an EventSource and the live tail miss nothing across a restart and an outage",
    guarded.url,
    async (page) => {
      await guarded.put(TOPIC, { queues: 1 });
      const { ticket } = await guarded.post<Schemas["Ticket"]>(`${TOPIC}/tickets`);
      await page.goto("/#/topics/survivor/tail");
      await signIn(page, env("ADMIN_TOKEN"));
      await see(page, /^live$/);
      const until = await listen(page, `${TOPIC}/stream?ticket=${ticket}`);
      await until("the stream opens", ({ opens }) => opens > 0);

      // With no message yet, only the stream's first id says where to resume.
      await cause("stop-node");
      await publish("while-stopped");
      await see(page, "The server cannot be reached");
      await cause("start-node");
      await publish("after-restart");
      await until("the restart is survived", ({ bodies }) => bodies.length >= 2);

      await cause("close-database");
      await eventually("the node to lose its database", async () => (await guarded.status("/readyz")) === 503);
      const untilLate = await listen(page, `${TOPIC}/stream?ticket=${ticket}&start=earliest`);
      await untilLate("a stream is answered during the outage", ({ opens }) => opens > 0);
      await cause("reopen-database");
      await publish("after-outage");

      const all = ["while-stopped", "after-restart", "after-outage"];
      for (const wait of [until, untilLate]) {
        assert.deepEqual(
          (await wait("the outage is survived", ({ bodies }) => bodies.includes("after-outage"))).bodies,
          all,
        );
      }
      await see(page, "after-outage");
      assert.deepEqual(
        await page.locator(".preview").allTextContents(),
        all.toReversed().map((body) => `"${body}"`),
      );
    },
  );
}
