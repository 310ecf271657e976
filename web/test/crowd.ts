import { open, pageTest, see } from "./harness";

/** How many connections a browser makes to one server over HTTP/1.1, for all its tabs. */
const CONNECTIONS = 6;

export function crowdTests(): void {
  pageTest("six tails in six tabs all stay live, and leave room for a seventh tab", open.url, async (page) => {
    await open.put("/v1/topics/crowded", { queues: 1 });
    const tabs = await Promise.all(Array.from({ length: CONNECTIONS }, () => page.context().newPage()));
    for (const tab of tabs) {
      await tab.goto("/#/topics/crowded/tail");
      await see(tab, /^live$/);
    }
    await page.goto("/#/topics/crowded/settings");
    await see(page, "Delete topic");
    await open.post("/v1/topics/crowded/messages", { body: "for every tab" });
    for (const tab of tabs) await see(tab, "for every tab");
  });
}
