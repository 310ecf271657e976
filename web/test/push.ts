import assert from "node:assert/strict";
import { confirm, dialog, follow, markup, open, pageTest, press, see, serve } from "./harness";

export function pushTests(): void {
  pageTest("a push group shows its endpoint and its limits, and sends a test", open.url, async (page) => {
    let [status, requests] = [410, 0];
    const url = await serve(page, (_, reply) => {
      requests++;
      reply.writeHead(status).end(markup(`reply ${status}`));
    });
    await open.put("/v1/topics/pushed/groups/mailer", { push: { url }, max_in_flight: 7, rate: 2.5 });
    await open.post("/v1/topics/pushed/messages", { body: 1 });
    await page.goto("/#/groups/pushed/mailer");
    for (const text of [url, /^gone$/, markup("reply 410"), "of 7", "/s of 2.5"]) await see(page, text);

    status = 200;
    await press(page, "Send a test push");
    await see(dialog(page), markup("reply 200"));
    await see(dialog(page), /^ok$/);
    await confirm(page, "Close");
    assert.equal(requests, 2);
    await follow(page, "Settings");
    await see(page, "2.5 a second");
  });
}
