import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import type { Schemas, Transaction } from "../src/api/client";
import { backOut, confirm, dialog, eventually, follow, markup, open, pageTest, press, see } from "./harness";

/** Registers a producer whose checks are answered with `answer.state`. */
async function producer(name: string, settings: object) {
  const answer = { state: "unknown", note: markup("reply") };
  const server = createServer((_, reply) => reply.setHeader("Connection", "close").end(JSON.stringify(answer)));
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  const path = `/v1/producers/${name}`;
  await open.put(path, { check_url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/`, ...settings });
  return {
    answer,
    prepare: (id: string, ...messages: object[]) =>
      open.post<Schemas["Prepared"]>(`${path}/transactions`, { id, messages }),
    reaches: (id: string, state: string) =>
      eventually(
        `${id} to be ${state}`,
        async () => (await open.get<Transaction>(`${path}/transactions/${id}`)).state === state,
      ),
  };
}

export function transactionTests(): void {
  pageTest("a key, an id and a transaction each give the whole story", open.url, async (page) => {
    const { answer, prepare, reaches } = await producer("till", { check_after: "100ms", max_checks: 1 });
    const group = "/v1/topics/story/groups/points";
    await open.put(group, { mode: "shared" });
    const message = { topic: "story", body: 1, order_key: "A-7" };
    const prepared = await prepare("sale-7", message, { topic: "story", body: 2, delay: "1h", timer: "unpaid-7" });
    await reaches("sale-7", "unresolved");
    await page.goto("/");
    await follow(page, /^till$/);
    await see(page, "sale-7");
    answer.state = "commit";
    await press(page, "Recheck unresolved");
    await confirm(page, "Recheck");
    const { messages } = await open.post<Schemas["Received"]>(`${group}/receive`, { wait: "30s" });
    await open.post(`${group}/nack`, { receipts: [messages[0]?.receipt], error: markup("nack"), dead: true });
    await eventually("the key to be indexed", async () => {
      return (await open.get<Schemas["MessagePage"]>("/v1/topics/story/lookup?key=A-7")).messages.length === 1;
    });

    const start = ["Prepared", "Check", "Check", "Committed", "Stored"];
    const stories = { "A-7": [...start, "Due"], " sale-7 ": [...start, "Due"], [`${prepared.messages[0]?.id}`]: start };
    for (const [text, steps] of Object.entries(stories)) {
      await page.getByRole("main").focus();
      await page.keyboard.press("/");
      await page.keyboard.insertText(text);
      await page.keyboard.press("Enter");
      await page.getByRole("heading", { name: text }).waitFor();
      await see(page, markup("reply"));
      await see(page.getByRole("listitem").filter({ hasText: /^pointsdead/ }), markup("nack"));
      const shown = await page.locator(".timeline b").allTextContents();
      assert.deepEqual(
        shown.map((step) => step.split(" ")[0]),
        steps,
      );
    }
  });

  pageTest("a transaction is checked, committed or rolled back by hand", open.url, async (page) => {
    const { prepare, reaches } = await producer("manual", { check_after: "1h" });
    await prepare("yes", { topic: "decided", body: "kept" });
    await prepare("no", { topic: "decided", body: "dropped" });
    await page.goto("/#/transactions/manual/yes");
    await press(page, "Check now");
    await see(dialog(page), "After the check, yes is prepared");
    await confirm(page, "Close");
    await see(page, "Check 1");
    await backOut(page, "Roll back", "Enter");
    await press(page, "Commit");
    await confirm(page, "Commit");
    await reaches("yes", "committed");

    await follow(page, "manual");
    await press(page, "Send a test check");
    await see(page.getByRole("dialog"), markup("reply"));
    await confirm(page, "Close");
    await press(page, "Roll back");
    await confirm(page, "Roll back");
    await reaches("no", "rolled_back");
  });

  pageTest("a commit that waits links to the transaction before it", open.url, async (page) => {
    const { reaches } = await producer("queued", { check_url: null });
    const path = "/v1/producers/queued/transactions";
    for (const id of ["created", "paid", "shipped"]) {
      await open.post(path, { id, order_key: markup("key"), messages: [{ topic: "queued", body: id }] });
    }
    await open.post(`${path}/paid/commit`, {});
    await page.goto("/#/transactions?producer=queued&state=waiting");
    await see(page, "waits for created");
    assert.equal(await page.getByRole("link", { name: "shipped" }).count(), 0);
    await follow(page, "paid");
    await see(page, markup("key"));
    await page.getByRole("alert").getByRole("link", { name: "created" }).click();
    await press(page, "Commit");
    await confirm(page, "Commit");
    await reaches("created", "committed");
  });
}
