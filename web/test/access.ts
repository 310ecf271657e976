import assert from "node:assert/strict";
import type { Schemas } from "../src/api/client";
import { dialog, env, follow, guarded, pageTest, press, see, signIn } from "./harness";

export function accessTests(): void {
  pageTest("sign-in keeps the link, and empty states show a curl line", guarded.url, async (page) => {
    await page.goto("/#/groups");
    await signIn(page, "wrong");
    await page.getByRole("alert").waitFor();
    await signIn(page, ` ${env("ADMIN_TOKEN")} `);
    await see(page, "No groups yet");
    await see(
      page,
      `curl -X PUT ${guarded.url}/v1/topics/orders/groups/workers -H "Authorization: Bearer $HALFPAST_TOKEN"`,
    );
    assert.ok(!(await page.content()).includes(env("ADMIN_TOKEN")));

    await follow(page, "Overview");
    await page.reload();
    await see(page, "No topics yet");
    await press(page, "Sign out");
    await page.reload();
    await page.getByRole("heading", { name: "Sign in" }).waitFor();
  });

  pageTest(
    "a read-only key tails by ticket, cannot delete, and is signed out when revoked",
    guarded.url,
    async (page) => {
      await guarded.put("/v1/topics/audit");
      const grants = [{ actions: ["read"], topics: ["audit"] }];
      const { id, key = "" } = await guarded.post<Schemas["ApiKey"]>("/v1/api-keys", { name: "viewer", grants });
      const stream = page.waitForRequest(/\/stream\?/);
      await page.goto("/#/topics/audit/tail");
      await signIn(page, key);
      const url = new URL((await stream).url());
      assert.ok(url.searchParams.has("ticket") && !url.href.includes(key));
      await guarded.post("/v1/topics/audit/messages", { body: "seen by ticket" });
      await see(page, "seen by ticket");

      await follow(page, "Settings");
      await press(page, "Delete topic");
      await press(dialog(page), "Delete topic");
      await see(dialog(page).getByRole("alert"), "admin");
      assert.equal(await guarded.status("/v1/topics/audit"), 200);

      await guarded.send("DELETE", `/v1/api-keys/${id}`);
      await page.getByRole("heading", { name: "Sign in" }).waitFor();
    },
  );
}
