import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { backOut, confirm, dialog, fill, follow, markup, open, pageTest, press, see } from "./harness";

export function topicTests(): void {
  pageTest("what is published is stored and shown exactly, markup as text", open.url, async (page) => {
    const body = `{"2":9007199254740993,"1":1.10,"escape":"\\u00e9","html":"${markup("body")}"}`;
    await page.goto("/#/topics");
    await press(page, "New topic");
    await fill(page, "Name", "shop:exact");
    await confirm(page, "Create");
    await follow(page, "Publish");
    await fill(page, "Body", "{oops");
    await press(page, "Publish");
    await see(page.getByRole("alert"), "The body is not JSON");

    await fill(page, "Body", `\uFEFF${body}\r\n`);
    await fill(page, "Tag", markup("tag"));
    await fill(page, "Keys, one a line", `${markup("key")}&#?\n\nsecond\n`);
    await fill(page, "Properties, one a line", `body=${markup("property")}`);
    await press(page, "Publish");
    await see(page, /Stored in queue \d at offset 0/);
    const stored = await (await open.send("GET", "/v1/topics/shop:exact/messages")).text();
    assert.ok(stored.includes(`"body":${body}`), stored);

    await follow(page, "Messages");
    await page.getByText(body, { exact: true }).click();
    assert.equal(
      await page.locator(".message-detail pre").innerText(),
      `{
  "2": 9007199254740993,
  "1": 1.10,
  "escape": "\\u00e9",
  "html": "${markup("body")}"
}`,
    );
    for (const label of ["tag", "key", "property"]) await see(page.locator(".facts"), markup(label));
    await follow(page, markup("key"));
    assert.equal(await page.getByRole("heading", { level: 1, name: "&#?" }).innerText(), `${markup("key")}&#?`);
  });

  pageTest("a body is downloaded byte for byte", open.url, async (page) => {
    const sent = '\uFEFF{\r\n  "body": 1.10\r\n}\n';
    await open.send("POST", "/v1/topics/saved/raw?tag=signed", sent, { "Content-Type": "application/json" });
    await page.goto("/#/topics/saved");
    await page.getByText("signed", { exact: true }).click();
    const [download] = await Promise.all([page.waitForEvent("download"), press(page, "Download")]);
    assert.deepEqual(await readFile(await download.path()), Buffer.from(sent));
  });

  pageTest("browsing pages, and the live tail filters", open.url, async (page) => {
    await open.put("/v1/topics/long", { queues: 1 });
    const messages = Array.from({ length: 30 }, (_, n) => ({ topic: "long", body: `number ${n}`, properties: { n } }));
    await open.post("/v1/publish", { messages });
    await page.goto("/#/topics/long");
    await see(page, '"number 24"');
    await press(page, "Next");
    await see(page, '"number 29"');
    assert.equal(await page.locator(".message").count(), 5);
    await page.getByText('"number 27"').click();
    await page.reload();
    await see(page.locator(".message-detail"), "offset 27");
    await press(page, "Previous");
    await see(page, '"number 0"');
    await fill(page, "SQL filter", "n = 27");
    await page.keyboard.press("Enter");
    await see(page, '"number 27"');
    await page.goBack();
    await see(page, '"number 0"');
    assert.equal(await page.getByLabel("SQL filter").inputValue(), "");

    await page.goto(`/#/topics/long/tail?filter=${encodeURIComponent("n >")}`);
    await page.getByRole("alert").waitFor();
    await fill(page, "SQL filter", "n > 28");
    await press(page, "Apply");
    await see(page, /^live$/);
    await open.post("/v1/publish", { messages });
    await open.post("/v1/topics/long/messages", '{"body": 9007199254740993, "properties": {"n": 99}}');
    await see(page, "9007199254740993");
    assert.deepEqual(await page.locator(".preview").allTextContents(), ["9007199254740993", '"number 29"']);
    await press(page, "Hold still");
    await fill(page, "SQL filter", "n > 99");
    await press(page, "Apply");
    await see(page, "Waiting for messages");
  });

  pageTest("deleting a topic asks first, and again if messages would be lost", open.url, async (page) => {
    await open.put("/v1/topics/doomed/groups/reader");
    await open.post("/v1/topics/doomed/messages", { body: 1 });
    await page.goto("/#/topics/doomed/settings");
    await backOut(page, "Delete topic", "Escape");
    await press(page, "Delete topic");
    await press(dialog(page), "Delete topic");
    await see(dialog(page).getByRole("alert"), "tick the box");
    assert.equal(await open.status("/v1/topics/doomed"), 200);
    await dialog(page).getByRole("checkbox").check();
    await confirm(page, "Delete topic");
    assert.equal(await open.status("/v1/topics/doomed"), 404);
    await page.goto("/#/topics/doomed");
    await see(page, /^topic "doomed" does not exist$/);
  });

  pageTest("a huge body is cut short, and long names leave room for the other columns", open.url, async (page) => {
    const name = "w".repeat(127);
    await open.put(`/v1/topics/${name}/groups/${name}`);
    await open.post(`/v1/topics/${name}/messages`, { body: "订单".repeat(350_000), tag: "huge" });
    await page.goto(`/#/topics/${name}`);
    await page.getByText("huge", { exact: true }).click();
    await see(page, "Only the first 50,000 of 700,002 characters");
    await open.put(`/v1/topics/${name}/schedules/${name}`, { cron: "@yearly", message: { body: 1 } });
    for (const [list, address] of Object.entries({ Groups: "groups?name=www", Schedules: `schedules?topic=${name}` })) {
      await page.goto(`/#/${address}`);
      await page.getByRole("heading", { name: list }).waitFor();
      await see(page.getByRole("table"), name);
      assert.equal(await page.locator(".scroll").evaluate((table) => table.scrollWidth - table.clientWidth), 0, list);
    }
  });
}
