import assert from "node:assert/strict";
import { open, pageTest, press, see } from "./harness";

export function referenceTests(): void {
  pageTest("the reference has every operation and error code, and no broken link", open.url, async (page) => {
    const source = await (await open.send("GET", "/openapi.yaml")).text();
    await page.goto("/docs#publishMessage");
    await see(page.locator("#publishMessage"), `curl ${open.url}/v1/topics/orders/messages`);
    await see(page.locator("#answerCheck"), "webhook-signature");
    const ids = await page.locator("[id]").evaluateAll((all) => all.map(({ id }) => id));
    const links = await page
      .locator('a[href^="#"]')
      .evaluateAll((all) => all.map((a) => (a as HTMLAnchorElement).hash.slice(1)));
    const operations = [...source.matchAll(/operationId: (\w+)/g)].map(([, id = ""]) => id);
    assert.deepEqual(
      [...operations, ...links].filter((id) => id !== "top" && !ids.includes(id)),
      [],
    );
    const codes = [...source.matchAll(/\| `(\w+)` \| \d{3} /g)].map(([, code]) => code);
    assert.ok(codes.includes("outcome_unknown"));
    assert.deepEqual(await page.locator("#ProblemCode td:first-child").allTextContents(), codes);
  });

  pageTest("the theme is remembered, and pages fit a narrow screen", open.url, async (page) => {
    const name = "n".repeat(127);
    await open.put(`/v1/topics/${name}/groups/${name}`);
    await open.post(`/v1/topics/${name}/messages`, { body: name, tag: name, keys: [name] });
    await page.setViewportSize({ width: 360, height: 700 });
    await page.goto("/");
    const background = () => page.evaluate(() => getComputedStyle(document.documentElement).backgroundColor);
    const light = await background();
    await press(page, "Switch between light and dark");
    for (const [path, text] of Object.entries({
      "/docs": "Conventions",
      "/": "Needs attention",
      [`/#/topics/${name}`]: name.slice(1),
      [`/#/groups/${name}/${name}`]: "Holder",
    })) {
      await page.goto(path);
      await see(page, text);
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, path);
      assert.notEqual(await background(), light);
    }
  });
}
