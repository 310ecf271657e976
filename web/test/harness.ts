import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium, type Locator, type Page } from "playwright-core";

/** Bounds every wait. It is long because only a failing test uses it up. */
const PATIENCE_MS = 45_000;

/** Text that would add an element if it were taken for HTML. */
export const markup = (label: string) => `<img src=x id=injected><b>${label}</b>`;

export function env(name: string): string {
  return process.env[name] ?? assert.fail(`${name} is not set; run these tests with go test`);
}

/** A name for loopback that the browser does not know to be one, and so treats as any other site's. */
export const SITE = "halfpast.test";

/** Chromium heeds only one such list, so this has the part of Playwright's that matters here. */
const DISABLED_FEATURES = [
  // Each window would start renderers for its address bar, which cost more than most tests do.
  "WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,SpareRendererForSitePerProcess",
  "AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,PaintHolding",
  "HttpsUpgrades,HttpsFirstBalancedModeAutoEnable",
  "AimEnabled,LensOverlay,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,PreconnectToSearch",
];

export const browser = await chromium.launch({
  executablePath: env("CHROMIUM"),
  args: [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    `--disable-features=${DISABLED_FEATURES.join(",")}`,
    `--host-resolver-rules=MAP ${SITE} 127.0.0.1`,
  ],
});

/** A node, for arranging a test and checking its effects. A string body is sent as it is. */
function node(url: string, token?: string) {
  const send = (method: string, path: string, body?: unknown, headers = {}) =>
    fetch(url + path, {
      method,
      headers: token ? { ...headers, Authorization: `Bearer ${token}` } : headers,
      body: typeof body === "string" ? body : JSON.stringify(body),
    });
  const call = async <T>(method: string, path: string, body?: unknown) => {
    const response = await send(method, path, body);
    const text = await response.text();
    assert.ok(response.ok, `${method} ${path}: ${text}`);
    return JSON.parse(text || "null") as T;
  };
  return {
    url,
    send,
    get: <T>(path: string) => call<T>("GET", path),
    put: <T>(path: string, body?: unknown) => call<T>("PUT", path, body),
    post: <T>(path: string, body?: unknown) => call<T>("POST", path, body),
    status: async (path: string) => (await send("GET", path)).status,
  };
}

export const open = node(env("OPEN_URL"));
export const guarded = node(env("GUARDED_URL"), env("ADMIN_TOKEN"));
/** Another node on the guarded one's database. */
export const peer = node(env("PEER_URL"), env("ADMIN_TOKEN"));

/** Serves on loopback until the page closes, and returns the address. */
export async function serve(page: Page, listener: RequestListener): Promise<string> {
  const server = createServer(listener).listen(0, "127.0.0.1");
  page.on("close", () => server.close().closeAllConnections());
  await once(server, "listening");
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

export async function eventually(what: string, done: () => Promise<boolean>): Promise<void> {
  for (const deadline = Date.now() + PATIENCE_MS; !(await done()); await sleep(50)) {
    assert.ok(Date.now() < deadline, `waited in vain for ${what}`);
  }
}

/** A test in a new browser profile. It fails on a script error, on a breach of the CSP, and on injected markup. */
export function pageTest(name: string, baseURL: string, run: (page: Page) => Promise<void>): void {
  test(name, async (t) => {
    const context = await browser.newContext({ baseURL, timezoneId: "Asia/Shanghai" });
    t.after(() => context.close());
    context.setDefaultTimeout(PATIENCE_MS);
    const page = await context.newPage();
    const faults: string[] = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (line) => line.text().includes("Content Security Policy") && faults.push(line.text()));
    page.on("request", (request) => request.url().endsWith("/x") && faults.push("markup was taken for HTML"));
    try {
      await run(page);
    } catch (error) {
      t.diagnostic(`${page.url()} shows:\n${await page.innerText("body")}\n${faults}`);
      throw error;
    }
    assert.deepEqual(faults, []);
    assert.equal(await page.locator("#injected").count(), 0);
  });
}

type Scope = Page | Locator;

export const see = (scope: Scope, text: string | RegExp) => scope.getByText(text).first().waitFor();
export const press = (scope: Scope, name: string) => scope.getByRole("button", { name, exact: true }).first().click();
export const follow = (scope: Scope, name: string | RegExp) => scope.getByRole("link", { name }).first().click();
export const fill = (scope: Scope, label: string, text: string) => scope.getByLabel(label, { exact: true }).fill(text);
export const dialog = (page: Page) => page.getByRole("dialog");

export async function confirm(page: Page, verb: string): Promise<void> {
  await press(dialog(page), verb);
  await dialog(page).waitFor({ state: "detached" });
}

/** Opens a confirmation and presses Enter or Escape, which must leave it without a change. */
export async function backOut(page: Page, button: string, key: "Enter" | "Escape"): Promise<void> {
  await press(page, button);
  await dialog(page).waitFor();
  await page.keyboard.press(key);
  await dialog(page).waitFor({ state: "detached" });
}

export async function signIn(page: Page, token: string): Promise<void> {
  await fill(page, "Admin token or API key", token);
  await press(page, "Sign in");
}
