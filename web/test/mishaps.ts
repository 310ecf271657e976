// Slips of the hand, and actions that must do no more than they showed.

import assert from "node:assert/strict";
import type { Group, Schemas, Topic } from "../src/api/client";
import { backOut, confirm, dialog, fill, follow, open, pageTest, press, see } from "./harness";

export function mishapTests(): void {
  pageTest("no slip deletes, repeats, overwrites or fires anything", open.url, async (page) => {
    const path = "/v1/topics/slips";
    await open.put(path, { retention: "9h" });
    await open.post(`${path}/messages`, { body: 1, delay: "1h", timer: "later" });
    await page.goto("/#/topics/slips/publish");
    await fill(page, "Body", "1");
    await page.getByRole("button", { name: "Publish" }).click();
    await see(page, "Stored in queue");
    // The second click of a double click, after the first has been answered.
    let posts = 0;
    page.on("request", (request) => request.method() === "POST" && posts++);
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });

    await follow(page, "Settings");
    await backOut(page, "Delete topic", "Enter");
    assert.equal(posts, 0);
    await press(page, "Delete topic");
    await see(dialog(page), /Pending timers\s*1/);

    await page.goto("/#/topics");
    await press(page, "New topic");
    await fill(page, "Name", "slips");
    await fill(page, "Retention", "1s");
    await press(dialog(page), "Create");
    await see(dialog(page), 'already a topic "slips"');

    await page.goto("/#/timers?topic=slips");
    await press(page, "Move");
    await page.getByLabel("Deliver").selectOption("time");
    await fill(page, "Time", "2020-01-01T00:00");
    await see(dialog(page), "That time has passed");
    await confirm(page, "Cancel");
    const { appended, retention, timers } = await open.get<Topic>(path);
    assert.deepEqual({ appended, retention, timers }, { appended: 1, retention: "9h", timers: 1 });

    // A dialog that is closed during its request does not pass for a cancel.
    await page.route("**/timers/later", async (route) => {
      await page.keyboard.press("Escape");
      await see(page, "was already sent, and is not cancelled");
      await route.continue();
    });
    await press(page, "Cancel");
    await press(dialog(page), "Cancel timer");
    await see(page, "Cancelled later.");
  });

  pageTest("a row of a broadcast group is for its own consumer", open.url, async (page) => {
    const path = "/v1/topics/fanout/groups/caches";
    await open.put("/v1/topics/fanout", { queues: 1 });
    await open.put(path, { mode: "broadcast", backoff: ["1h"], tags: "price" });
    await open.post("/v1/topics/fanout/messages", { body: 1, tag: "price" });
    for (const consumer of ["east", "west"]) {
      const { messages } = await open.post<Schemas["Received"]>(`${path}/receive`, { consumer, wait: "30s" });
      await open.post(`${path}/nack`, { receipts: messages.map(({ receipt }) => receipt), error: "disk full" });
    }
    const row = (consumer: string) => page.locator(".message").filter({ hasText: consumer });
    await page.goto("/#/groups/fanout/caches/failing");
    await press(row("east"), "Skip");
    await confirm(page, "Skip");
    assert.equal((await open.get<Group>(path)).dead, 1);

    await follow(page, "Queues");
    await page.getByRole("row", { name: "east 0 0 0:1" }).waitFor();
    await page.getByRole("row", { name: "west 0 1 0:0" }).waitFor();
    await press(page, "Seek");
    await page.getByLabel("Move to").selectOption("earliest");
    await see(dialog(page), "Delivers 1 finished message again, over all consumers");
    await confirm(page, "Cancel");

    await follow(page, "Failing");
    await press(row("west"), "Skip");
    await confirm(page, "Skip");
    await follow(page, "Dead letters");
    await press(row("west"), "Purge");
    await confirm(page, "Purge");
    const left = await open.get<Schemas["MessagePage"]>(`${path}/dead-letters`);
    assert.deepEqual(
      left.messages.map(({ consumer }) => consumer),
      ["east"],
    );

    await fill(page, "Error contains", "network");
    await press(page, "Filter");
    await see(page, "None left here");
    await fill(page, "Error contains", "disk");
    await press(page, "Filter");
    await row("east").waitFor();
    await press(page, "Purge all that match");
    await see(dialog(page), '1 dead letter of caches whose error contains "disk"');
  });
}
