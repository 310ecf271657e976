import assert from "node:assert/strict";
import type { Message, Schemas } from "../src/api/client";
import { backOut, confirm, dialog, fill, markup, open, pageTest, press, see } from "./harness";

export function timerTests(): void {
  pageTest("a timer is moved in the browser's zone, and cancelled", open.url, async (page) => {
    const path = "/v1/topics/later/timers/unpaid";
    await open.post("/v1/topics/later/messages", { body: markup("timer"), delay: "1h", timer: "unpaid" });
    await page.goto("/#/search?q=unpaid");
    await see(page, markup("timer"));
    await page.goto("/#/timers?topic=later");
    await see(page, markup("timer"));
    await press(page, "Move");
    await page.getByLabel("Deliver").selectOption("time");
    const year = new Date().getFullYear() + 2;
    await fill(page, "Time", `${year}-06-01T12:30`);
    await confirm(page, "Move");
    assert.equal(Date.parse((await open.get<Message>(path)).deliver_at ?? ""), Date.parse(`${year}-06-01T04:30Z`));

    await backOut(page, "Cancel", "Enter");
    assert.equal(await open.status(path), 200);
    await press(page, "Cancel");
    await confirm(page, "Cancel timer");
    await see(page, "No pending timers");
    assert.equal(await open.status(path), 404);
  });

  pageTest("a schedule is edited, shows its runs and is deleted", open.url, async (page) => {
    const path = "/v1/topics/cron/schedules/yearly";
    await open.put("/v1/topics/cron");
    await open.put(path, '{"cron": "0 0 1 1 *", "message": {"body": 1.10}}');
    await page.goto("/#/schedules");
    await page.getByRole("cell", { name: "1.10", exact: true }).waitFor();
    await press(page, "Edit");
    await fill(page, "Cron", "0 0 2 1 *");
    await confirm(page, "Save");
    assert.match(await (await open.send("GET", path)).text(), /"body":1\.10/);
    assert.equal((await open.get<Schemas["Schedule"]>(path)).cron, "0 0 2 1 *");
    await open.put(path, { cron: "0 15 10 ? * 6L", timezone: "America/New_York" });
    await see(page, /^Warning$/);
    await press(page, "Runs");
    await see(dialog(page), "FRIL");
    assert.equal(
      await dialog(page)
        .getByText(/^Sat \d{4}-\d\d-\d\d 10:15:00$/)
        .count(),
      5,
    );
    await confirm(page, "Close");
    await see(page, /^Sat \d{4}-\d\d-\d\d 10:15:00$/);

    await press(page, "Pause");
    await confirm(page, "Pause");
    await see(page, /^Paused$/);
    await press(page, "Run now");
    await confirm(page, "Run now");
    assert.equal((await open.get<Schemas["Topic"]>("/v1/topics/cron")).appended, 1);
    await press(page, "Resume");
    await see(page, "Resumed yearly");
    assert.equal((await open.get<Schemas["Schedule"]>(path)).paused, false);
    await press(page, "Delete");
    await confirm(page, "Delete schedule");
    assert.equal(await open.status(path), 404);
  });
}
