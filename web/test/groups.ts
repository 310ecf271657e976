import assert from "node:assert/strict";
import type { Group, Schemas } from "../src/api/client";
import { backOut, confirm, dialog, eventually, fill, follow, markup, open, pageTest, press, see } from "./harness";

/** Makes a group whose messages have each failed once, with these errors. */
async function failing(topic: string, settings: object, errors: string[]) {
  const path = `/v1/topics/${topic}/groups/workers`;
  await open.put(`/v1/topics/${topic}`, { queues: 1 });
  await open.put(path, { max_attempts: 1, ...settings });
  for (const error of errors) {
    await open.post(`/v1/topics/${topic}/messages`, { body: 1, order_key: topic });
    const { messages } = await open.post<Schemas["Received"]>(`${path}/receive`, { wait: "30s" });
    await open.post(`${path}/nack`, { receipts: messages.map(({ receipt }) => receipt), error });
  }
  return () => open.get<Group>(path);
}

export function groupTests(): void {
  pageTest("the overview leads to dead letters, which are redriven by error and purged", open.url, async (page) => {
    const group = await failing("letters", { mode: "shared" }, [markup("error"), markup("error"), "timeout"]);
    await page.goto("/");
    await follow(page, "letters / workers");
    await press(page.getByRole("row").filter({ hasText: markup("error") }), "Redrive");
    await see(dialog(page), `2 dead letters of workers with the error ${markup("error")}`);
    assert.equal((await group()).dead, 3);
    await confirm(page, "Redrive");
    assert.equal((await group()).dead, 1);

    await backOut(page, "Purge all", "Enter");
    assert.equal((await group()).dead, 1);
    await press(page, "Purge all");
    await confirm(page, "Purge");
    await see(page, "No dead letters");
    const { messages } = await open.post<Schemas["Received"]>("/v1/topics/letters/groups/workers/receive");
    assert.deepEqual(
      messages.map(({ redriven }) => redriven),
      [true, true],
    );
  });

  pageTest("a purge takes only what was shown", open.url, async (page) => {
    const group = await failing("shown", { mode: "shared" }, ["timeout", "timeout at the bank", ""]);
    await page.goto("/#/groups/shown/workers/dead-letters");
    await press(page.getByRole("row").filter({ has: page.getByText("timeout", { exact: true }) }), "Purge");
    await see(dialog(page), "1 dead letter of workers with the error timeout");
    await failing("shown", { mode: "shared" }, ["timeout"]);
    await confirm(page, "Purge");
    assert.equal((await group()).dead, 3);

    await follow(page, "None given");
    await see(page, "With no error");
    await press(page.getByRole("row").filter({ hasText: "None given" }), "Purge");
    await see(dialog(page), "1 dead letter of workers with no error");
    await confirm(page, "Purge");
    assert.equal((await group()).dead, 2);
  });

  pageTest("what the server says is failing is shown as text", open.url, async (page) => {
    await open.put("/v1/topics/ailing/groups/torn");
    // Only the showing is tested here, so the replies are edited on their way.
    await page.route(/\/v1\/(topics|groups|topics\/ailing|topics\/ailing\/groups\/torn)(\?|$)/, async (route) => {
      const errors = [{ job: "retain", error: markup("job"), since: new Date().toISOString() }];
      const health = {
        status: "critical",
        reasons: [{ code: "unreadable", status: "critical", detail: markup("group") }],
      };
      const ail = (_: string, value: { name?: string } | null) => {
        if (value?.name === "ailing") return { ...value, errors, set_aside: 2 };
        return value?.name === "torn" ? { ...value, health } : value;
      };
      const { pathname, search } = new URL(route.request().url());
      const reply = await (await open.send("GET", pathname + search)).text();
      await route.fulfill({ json: JSON.parse(reply, ail) });
    });
    await page.goto("/");
    for (const text of ["Job failing: retain", "2 stored rows", "Unreadable"]) await see(page, text);
    await page.goto("/#/topics/ailing");
    await see(page.getByRole("alert"), markup("job"));
    await page.goto("/#/groups/ailing/torn");
    await see(page.getByRole("alert"), markup("group"));
  });

  pageTest("the overview leads to the error of a shared group that only retries", open.url, async (page) => {
    await failing("retries", { mode: "shared", max_attempts: 2, backoff: ["1h"] }, [markup("retry")]);
    await page.goto("/");
    await follow(page, "retries / workers");
    await see(page, markup("retry"));
  });

  pageTest("a blocked key is shown and skipped", open.url, async (page) => {
    const group = await failing("stuck", { mode: "ordered", on_exhausted: "block" }, [markup("blocked")]);
    await page.goto("/#/groups/stuck/workers/failing");
    await see(page, markup("blocked"));
    await press(page, "Skip");
    await confirm(page, "Skip");
    await see(page, "Nothing is blocked");
    assert.equal((await group()).dead, 1);
  });

  pageTest("a group shows its holder, and is paused, sought with a preview and deleted", open.url, async (page) => {
    const group = await failing("moves", {}, []);
    await open.post("/v1/publish", { messages: [1, 2, 3].map((body) => ({ topic: "moves", body })) });
    await open.post("/v1/topics/moves/groups/workers/receive", { consumer: "holder-1", lease: "10m" });
    await page.goto("/#/groups/moves/workers");
    await page.getByRole("row", { name: "0 holder-1 0 3 3" }).waitFor();
    await press(page, "Pause");
    await confirm(page, "Pause");
    assert.equal((await group()).paused, true);
    await press(page, "Resume");
    await see(page, "Resumed workers");
    assert.equal((await group()).paused, false);

    await press(page, "Seek");
    await page.getByLabel("Move to").selectOption("latest");
    await see(dialog(page), "Skips 3 messages");
    await page.getByLabel("Move to").selectOption("offset");
    await fill(page, "Next offset", "2");
    await see(dialog(page), "Skips 2 messages");
    assert.equal((await group()).lag, 3);
    await confirm(page, "Seek");
    assert.equal((await group()).lag, 1);

    await follow(page, "Settings");
    await press(page, "Delete group");
    await confirm(page, "Delete group");
    assert.equal(await open.status("/v1/topics/moves/groups/workers"), 404);
  });

  pageTest("a seek's preview leaves out what the filter refuses, and a loss is dismissed", open.url, async (page) => {
    const group = await failing("lossy", { tags: "paid" }, []);
    await open.post("/v1/publish", {
      messages: ["paid", "new", "new"].map((tag) => ({ topic: "lossy", body: 1, tag })),
    });
    await page.goto("/#/groups/lossy/workers");
    await press(page, "Seek");
    await page.getByLabel("Move to").selectOption("latest");
    await see(dialog(page), "Skips 1 message,");
    await confirm(page, "Cancel");

    await open.put("/v1/topics/lossy", { retention: "1ms", keep_unconsumed: false });
    await see(page.getByRole("alert"), "Messages lost. 3 lost");
    await press(page, "Dismiss loss");
    await confirm(page, "Dismiss");
    await see(page, /^OK$/);
    assert.equal((await group()).expired, 3);
  });

  pageTest("readings give a rate, and show a growing lag", open.url, async (page) => {
    await open.put("/v1/topics/rising/groups/absent");
    await page.clock.install();
    await page.goto("/#/groups/rising/absent");
    await see(page, /^OK$/);
    await eventually("the lag to be called growing", async () => {
      await open.post("/v1/topics/rising/messages", { body: 1 });
      await page.clock.fastForward(2000);
      return page.getByText("growing", { exact: true }).isVisible();
    });
    await see(page.locator(".u-legend").first(), /^0\.[1-9]|^[1-9]/);
  });

  pageTest("the server's verdict is shown, and goes grey when the server stops answering", open.url, async (page) => {
    await open.put("/v1/topics/unread/groups/nobody");
    await open.post("/v1/publish", { messages: Array.from({ length: 1000 }, () => ({ topic: "unread", body: 1 })) });
    await page.clock.install();
    await page.goto("/#/groups/unread/nobody");
    await see(page.getByRole("alert"), "No consumer. 1000 unfinished");

    let thaw = () => {};
    const thawed = new Promise<void>((resolve) => {
      thaw = resolve;
    });
    await page.route(/\/v1\//, (route) => thawed.then(() => route.continue()));
    const asked = page.waitForRequest(/\/v1\/groups/);
    await page.clock.fastForward(10_000);
    await asked;
    await page.clock.fastForward(3000);
    await see(page.locator("main.stale"), "The server is not answering");
    thaw();
    await page.locator("main:not(.stale)").waitFor();
  });
}
