import assert from "node:assert/strict";
import { request } from "node:http";
import { follow, open, pageTest, see, serve } from "./harness";

const PREFIX = "/tools/halfpast";

export function prefixTests(): void {
  pageTest("the console works in a namespace under a proxy's sub-path", open.url, async (page) => {
    const strays: string[] = [];
    const site = await serve(page, (asked, reply) => {
      const { url = "", method, headers } = asked;
      if (!url.startsWith(`${PREFIX}/ns/shop`)) strays.push(url);
      const forwarded = request(open.url + url.replace(PREFIX, ""), { method, headers }, (answer) => {
        answer.pipe(reply.writeHead(answer.statusCode ?? 502, answer.headers));
      });
      reply.on("close", () => forwarded.destroy());
      asked.pipe(forwarded).on("error", () => reply.destroy());
    });
    const base = `${site}${PREFIX}/ns/shop`;
    await open.put("/v1/namespaces/shop");
    await open.put("/ns/shop/v1/topics/inside");

    await page.goto(`${base}#/topics/inside/tail`);
    await see(page, "Namespace shop");
    await see(page, /^live$/);
    await see(page, `curl ${base}/v1/topics/inside/messages`);
    await open.post("/ns/shop/v1/topics/inside/messages", { body: "through the proxy" });
    await see(page, "through the proxy");
    await follow(page, "API reference");
    await see(page.locator("#publishMessage"), `curl ${base}/v1/topics/orders/messages`);
    await page.getByRole("link", { name: "Console", exact: true }).click();
    await see(page, "1 topic ·");
    assert.deepEqual(strays, []);
  });
}
