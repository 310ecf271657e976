import assert from "node:assert/strict";
import type { Schemas, Topic } from "../src/api/client";
import { eventually, open, pageTest, see } from "./harness";

export function findingTests(): void {
  pageTest(
    "a search has the earliest messages, old dead letters and fired timers, and no schedule is hidden",
    open.url,
    async (page) => {
      const inside = "/ns/finding/v1";
      await open.put("/v1/namespaces/finding");
      const group = `${inside}/topics/brief/groups/workers`;
      await open.put(group, { mode: "shared" });
      const bury = async (messages: object[], error: string) => {
        await open.post(`${inside}/publish`, { messages });
        const received = await open.post<Schemas["Received"]>(`${group}/receive`, { max: 1000, wait: "30s" });
        await open.post(`${group}/nack`, {
          receipts: received.messages.map(({ receipt }) => receipt),
          error,
          dead: true,
        });
      };
      await bury(Array(1000).fill({ topic: "brief", body: 1 }), "older");
      await bury([{ topic: "brief", body: "outlived", keys: ["old"] }], "card declined");
      await open.post(`${inside}/topics/alarms/messages`, { body: "has rung", delay: "1ms", timer: "wake-me" });
      await open.put(`${inside}/topics/brief`, { retention: "1ms" });

      // A lookup gives the first queue first, so the earliest message goes to the second.
      await open.put(`${inside}/topics/busy`, { priority_levels: 2 });
      const publishBusy = (count: number, priority: number) =>
        open.post<Schemas["BatchResult"]>(`${inside}/publish`, {
          messages: Array.from({ length: count }, () => ({
            topic: "busy",
            body: `level ${priority}`,
            keys: ["hot"],
            priority,
          })),
        });
      assert.equal((await publishBusy(1, 1)).messages[0]?.queue, 1);
      await publishBusy(100, 0);
      await eventually("the key to be indexed", async () => {
        return (
          (await open.get<Schemas["MessagePage"]>(`${inside}/topics/busy/lookup?key=hot&limit=200`)).messages.length ===
          101
        );
      });
      await page.goto("/ns/finding/#/search?q=hot");
      await see(page, "Only the earliest 100");
      await see(page, "level 1");

      await eventually("retention", async () => (await open.get<Topic>(`${inside}/topics/brief`)).stored === 0);
      await page.goto("/ns/finding/#/search?q=old");
      await page.reload();
      await see(page, "outlived");
      await see(page, "card declined");

      await eventually("the timer", async () => (await open.get<Topic>(`${inside}/topics/alarms`)).stored === 1);
      await page.goto("/ns/finding/#/search?q=wake-me");
      await see(page, "has rung");

      await Promise.all(Array.from({ length: 50 }, (_, n) => open.put(`${inside}/topics/filler-${n}`, { queues: 1 })));
      await open.put(`${inside}/topics/last`);
      await open.put(`${inside}/topics/last/schedules/far-down`, { cron: "@yearly", message: { body: 1 } });
      await page.goto("/ns/finding/#/schedules");
      await page.reload();
      await see(page, "far-down");
    },
  );
}
