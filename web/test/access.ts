import assert from "node:assert/strict";
import type { Schemas } from "../src/api/client";
import { confirm, dialog, env, fill, follow, guarded, pageTest, press, see, signIn } from "./harness";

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

  pageTest("a read-only key tails, is offered no change, and is signed out when revoked", guarded.url, async (page) => {
    await guarded.put("/v1/topics/audit");
    const grants = [{ actions: ["read"], topics: ["audit"] }];
    const { id, key = "" } = await guarded.post<Schemas["ApiKey"]>("/v1/api-keys", { name: "viewer", grants });
    await page.goto("/#/topics/audit/tail");
    await signIn(page, key);
    await see(page, /^live$/);
    await guarded.post("/v1/topics/audit/messages", { body: "seen by the viewer" });
    await see(page, "seen by the viewer");

    await follow(page, "Settings");
    await see(page, "Unconsumed messages");
    assert.equal(await page.getByRole("main").getByRole("button").count(), 0);
    assert.equal(await page.getByRole("link", { name: /Publish|API keys|Audit/ }).count(), 0);
    await page.goto("/#/search?q=A-1");
    await see(page, "This key may not read every topic and producer");
    await see(page, "Not everything could be searched");
    await page.goto("/#/keys");
    await see(page, "This key may not see this page");
    await page.goto("/#/transactions");
    await see(page, "No producers that this key may read");

    await guarded.send("DELETE", `/v1/api-keys/${id}`);
    await page.getByRole("heading", { name: "Sign in" }).waitFor();
  });

  pageTest("namespaces, keys, groups, producers and schedules are made, and audited", guarded.url, async (page) => {
    const inside = "/ns/team/v1";
    await page.goto("/#/namespaces");
    await signIn(page, env("ADMIN_TOKEN"));
    await press(page, "New namespace");
    await fill(dialog(page), "Name", "team");
    await fill(dialog(page), "Topics", "5");
    await confirm(page, "Create");
    await follow(page, /^team$/);
    await see(page, "Namespace team");

    await follow(page, "Groups");
    await press(page, "New group");
    for (const [label, text] of Object.entries({
      Topic: "jobs",
      Name: " mailer ",
      Lease: "5",
      "Deliveries a second": "0.5",
    })) {
      await fill(dialog(page), label, text);
    }
    await press(dialog(page), "Create");
    await see(dialog(page).getByRole("alert"), "Lease: ");
    await fill(dialog(page), "Lease", "5s");
    await confirm(page, "Create");
    await follow(page, "Settings");
    await press(page, "Edit");
    await guarded.put(`${inside}/topics/jobs/groups/mailer`, { max_attempts: 3 });
    await fill(dialog(page), "Deliveries a second", "");
    await confirm(page, "Save");
    const { lease, max_attempts, rate } = await guarded.get<Schemas["Group"]>(`${inside}/topics/jobs/groups/mailer`);
    assert.deepEqual([lease, max_attempts, rate], ["5s", 3, undefined]);

    await follow(page, "Transactions");
    await press(page, "New producer");
    await fill(dialog(page), "Name", "till");
    await confirm(page, "Create");
    await press(page, "Edit producer");
    await fill(dialog(page), "Most checks", "4");
    await confirm(page, "Save");
    assert.equal((await guarded.get<Schemas["Producer"]>(`${inside}/producers/till`)).max_checks, 4);

    await follow(page, "Schedules");
    await press(page, "New schedule");
    for (const [label, text] of Object.entries({ Topic: "jobs", Name: "yearly", Cron: "@yearly" })) {
      await fill(dialog(page), label, text);
    }
    await confirm(page, "Create");
    await page.getByRole("cell", { name: "yearly jobs", exact: true }).waitFor();

    await follow(page, "API keys");
    await press(page, "New key");
    await fill(dialog(page), "Name", "viewer");
    await dialog(page).getByLabel("read").check();
    await fill(dialog(page), "Topics", "jobs, shop-*");
    await confirm(page, "Create");
    await see(page, "read on topics jobs, shop-*");
    const headers = { Authorization: `Bearer ${await page.locator("pre").innerText()}` };
    const readWithKey = async () => (await fetch(`${guarded.url}${inside}/topics/jobs`, { headers })).status;
    assert.equal(await readWithKey(), 200);
    await press(page, "Revoke");
    await confirm(page, "Revoke");
    assert.equal(await readWithKey(), 401);

    await follow(page, "Audit trail");
    await see(page, "revoke api key");
    await follow(page, "Namespaces");
    await see(page, "1 of 5");
  });
}
