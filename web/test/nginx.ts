import assert from "node:assert/strict";
import { once } from "node:events";
import { type AddressInfo, connect, createServer } from "node:net";
import { pipeline } from "node:stream";
import { test } from "node:test";
import type { Page } from "playwright-core";
import type { Topic } from "../src/api/client";
import { confirm, fill, follow, open, pageTest, press, SITE, see } from "./harness";

/** Gives a socket a port, as a browser cannot connect to a file. The bytes pass unchanged. */
async function expose(page: Page, socket: string): Promise<number> {
  const server = createServer((client) => pipeline(client, connect(socket), client, () => client.destroy()));
  page.on("close", () => server.close());
  await once(server.listen(0, "127.0.0.1"), "listening");
  return (server.address() as AddressInfo).port;
}

export function nginxTests(): void {
  const name = "the console writes behind a plain-HTTP nginx with nothing but proxy_pass";
  const socket = process.env.NGINX_SOCKET;
  if (!socket) {
    test(name, { skip: "nginx is not installed" });
    return;
  }
  pageTest(name, open.url, async (page) => {
    const site = `http://${SITE}:${await expose(page, socket)}`;
    for (const [topic, base] of Object.entries({ "at-the-root": site, "under-a-path": `${site}/tools/mq` })) {
      await page.goto(`${base}/#/topics`);
      // So the browser sends no Sec-Fetch-Site, and keeps some of its functions from the page.
      assert.equal(await page.evaluate(() => isSecureContext), false);
      await press(page, "New topic");
      await fill(page, "Name", topic);
      await confirm(page, "Create");
      await follow(page, "Publish");
      await fill(page, "Body", "1");
      await press(page, "Publish");
      await see(page, "Stored in queue");
      assert.equal((await open.get<Topic>(`/v1/topics/${topic}`)).stored, 1);
      await follow(page, "Settings");
      await press(page, "Delete topic");
      await confirm(page, "Delete topic");
      assert.equal(await open.status(`/v1/topics/${topic}`), 404);
    }
  });
}
