// The console in Chromium. TestTheConsoleInABrowser runs this against the binary, behind Envoy.
import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import axe from "axe-core";
import { type Browser, type BrowserContextOptions, chromium, type Locator, type Page } from "playwright-core";

interface Setting {
  Chromium: string;
  Admin: string;
  AdminToken: string;
  Endpoint: string;
  CallersKey: string;
  Tokens: Record<string, string>;
}

const setting: Setting = JSON.parse(process.env.SETTING ?? "");
const local = `http://${setting.Admin}/`;
// The browser takes this name for the loopback address, so the console takes the browser for a stranger.
const remote = local.replace("127.0.0.1", "console.test");
const desktop = { width: 1200, height: 900 };
const phone = { width: 390, height: 844 };

let browser: Browser;
let lastID = 0;

/** Calls a tool through Envoy, and returns the reply's text. */
async function call(who: string, name: string, args: object = {}, times = 1): Promise<string> {
  let text = "";
  for (let i = 0; i < times; i++) {
    const response = await fetch(setting.Endpoint, {
      method: "POST",
      headers: { authorization: setting.Tokens[who], "content-type": "application/json" },
      body: JSON.stringify({ jsonrpc: "2.0", id: ++lastID, method: "tools/call", params: { name, arguments: args } }),
    });
    text = await response.text();
  }
  return text;
}

/** Runs steps on a new page, which must raise no error, open no dialog and fetch nothing from elsewhere. */
async function withPage(options: BrowserContextOptions, steps: (page: Page) => Promise<void>): Promise<void> {
  const context = await browser.newContext({ viewport: desktop, ...options });
  context.setDefaultTimeout(90_000);
  const page = await context.newPage();
  const faults: string[] = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => faults.push(`a dialog: ${dialog.message()}`));
  page.on("console", (message) => {
    if (message.text().includes("Content Security Policy")) faults.push(message.text());
  });
  page.on("request", (request) => {
    const url = request.url();
    if (!(url.startsWith(local) || url.startsWith(remote)) || url.includes(setting.CallersKey)) faults.push(url);
  });
  await steps(page);
  await context.close();
  assert.deepEqual(faults, []);
}

async function says(part: Locator, words: string): Promise<void> {
  await part.filter({ hasText: words }).first().waitFor();
}

/** Presses Tab until a control has the focus, and then presses a key. */
async function reach(control: Locator, key = "Enter"): Promise<void> {
  await control.waitFor();
  const keyboard = control.page().keyboard;
  for (let presses = 0; !(await control.evaluate((element) => element === document.activeElement)); presses++) {
    assert(presses < 60, `Tab does not reach ${control}`);
    await keyboard.press("Tab");
  }
  await keyboard.press(key);
}

/** Checks a page against WCAG 2.2 AA and axe's best practices, and that nothing is off the screen. */
async function audit(page: Page, name: string): Promise<void> {
  await page.evaluate(axe.source);
  const violations = await page.evaluate(async () => {
    const found = await axe.run({ rules: { "target-size": { enabled: true } } });
    return found.violations.map((v) => `${v.id}: ${v.nodes.map((node) => node.html).join(" ")}`);
  });
  assert.deepEqual(violations, [], name);
  const offScreen = await page.evaluate(() =>
    [...document.querySelectorAll("td, input, button, a, h1, svg")]
      .filter((element) => element.getBoundingClientRect().right > document.documentElement.clientWidth)
      .map((element) => element.outerHTML),
  );
  assert.deepEqual(offScreen, [], name);
  if (process.env.SCREENSHOTS) {
    await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png`, fullPage: true });
  }
}

before(async () => {
  browser = await chromium.launch({
    executablePath: setting.Chromium,
    args: ["--no-proxy-server", "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
  for (const who of ["ann", "bob", "cat", "names"]) await call(who, "search", {}, 2);
  await call("markup", "search</td><script>alert(2)</script>", {}, 2);
  await call("cat", "paid", {}, 2);
  await call("keyed", "keyed", {}, 2);
  await call("bot", "search", {}, 205);
  await call("ann", "read", { size: 40_000 }, 3);
  await call("ann", "read", { size: 60_000 }, 10);
  await call("ann", "list", { size: 5_000 }, 2);
  await call("ann", "export", { size: 4_100_000, sse: true });
});

after(() => browser.close());

for (const [device, viewport, colorScheme] of [
  ["desktop", desktop, "light"],
  ["desktop", desktop, "dark"],
  ["phone", phone, "light"],
  ["phone", phone, "dark"],
] as const) {
  test(`every page is accessible on a ${colorScheme} ${device}`, () =>
    withPage({ viewport, colorScheme }, async (page) => {
      for (const [name, path] of [
        ["overview", ""],
        ["caller", "caller?is.user=ann&is.address=127.0.0.1"],
        ["usage", "callers?by=charged_credits"],
        ["grant", "confirm?action=grant&rule=credits&is.user=ann"],
        ["block", "confirm?action=block&is.user=ann&is.address=127.0.0.1"],
      ]) {
        await page.goto(local + path);
        await audit(page, `${name}-${device}-${colorScheme}`);
      }
    }));
}

test("a result that was not read to its end has only a lower bound", () =>
  withPage({}, async (page) => {
    await page.goto(local);
    await says(page.locator("#tools tr", { hasText: "export" }), "at least");
    await says(page.locator("#sizes"), "largest over");
    await says(page.locator("#sizes"), "10 refused 1 not read to the end");
  }));

test("what callers sent stays text, and names stay names", () =>
  withPage({}, async (page) => {
    await page.goto(local);
    const rows = page.locator("#refusals tr");
    await says(rows.filter({ hasText: "bot" }), "203 times");
    await says(rows, "search</td><script>alert(2)</script>");
    assert((await page.locator("#refusals").innerText()).includes("山田\u3000太郎 علی\u200cرضا 👩\u200d🎨"));
    await page.getByRole("link", { name: "<img src=x" }).first().click();
    await says(page.locator("h1"), "<img src=x onerror=alert(1)>\\u202e{{.}}");
    assert.equal(await page.locator("main img, main script").count(), 0);
  }));

test("a caller is found, reset, blocked and unblocked by keyboard alone, with the admin token", () =>
  withPage({ httpCredentials: { username: "anyone", password: setting.AdminToken } }, async (page) => {
    await page.goto(remote);
    await reach(page.getByLabel("Value"), "b");
    await page.keyboard.type("ob\n");
    await says(page.locator("#allowances"), "0 left of 1/hour");

    await reach(page.getByRole("link", { name: "Reset calls" }));
    await says(page.locator("h1"), "Reset calls for user=bob?");
    assert.match(await call("bob", "search"), /Rate limit/);
    await reach(page.getByRole("button", { name: "Reset" }));
    await says(page.locator("#allowances"), "1 left of 1/hour");
    assert.match(await call("bob", "search"), /"ok"/);

    await reach(page.getByRole("link", { name: "Block…" }));
    await reach(page.getByLabel("Reason"), "a");
    await page.keyboard.type(" <b>loop</b>\n");
    await says(page.locator("#blocks"), "Reason: a <b>loop</b>");
    assert.match(await call("bob", "read"), /blocked you/);
    await page.reload();
    await says(page.locator("#refusals"), "Still blocked.");
    await audit(page, "blocked");

    await reach(page.getByRole("link", { name: "Unblock…" }));
    await reach(page.getByRole("button", { name: "Unblock" }));
    await says(page.locator("#refusals"), "No longer blocked.");
    assert.match(await call("bob", "read"), /"ok"/);
  }));

test("the heaviest user is found, and gets a grant by keyboard alone", () =>
  withPage({}, async (page) => {
    await page.goto(local);
    await reach(page.getByRole("link", { name: "Usage" }));
    await says(page.locator("tbody tr").first(), "ann");
    for (const [by, first] of [
      ["refusals", "bot"],
      ["charged by credits", "cat"],
    ]) {
      await page.getByLabel("Most").selectOption({ label: by });
      await reach(page.getByRole("button", { name: "Show" }));
      await says(page.locator("tbody tr").first(), first);
    }
    await reach(page.getByRole("link", { name: "cat" }));
    await reach(page.getByRole("link", { name: "Grant under credits" }));
    await reach(page.getByLabel("Amount"), "1");
    await page.keyboard.type(",5\n");
    await says(page.getByRole("alert"), "a comma could mark decimals or thousands");
    await reach(page.getByLabel("Amount"), "5");
    await page.keyboard.type("00\n");
    await says(page.locator("#allowances tr", { hasText: "credits" }), "500 left");
    assert.match(await call("cat", "paid"), /"ok"/);
  }));

test("a caller is found by a secret, which stays a digest", () =>
  withPage({ viewport: phone }, async (page) => {
    await page.goto(local);
    await page.getByLabel("Identity").selectOption("api_key");
    await page.getByLabel("Value").fill(setting.CallersKey);
    await page.getByRole("button", { name: "Find" }).click();
    await says(page.locator("#allowances"), "0 left of 1/month");
    await says(page.locator("h1"), "sha256:");
    assert(!(await page.content()).includes(setting.CallersKey));
  }));

test("an update keeps the reader's place, and one that fails is an alarm", () =>
  withPage({ viewport: phone }, async (page) => {
    await page.clock.install();
    await page.goto(local);
    await page.getByLabel("Value").fill("half a name");
    await page.locator("summary").click();
    const cat = page.locator("#refusals a", { hasText: "cat" }).first();
    await cat.focus();
    await page.locator("#rules h2").evaluate((heading) => getSelection()?.selectAllChildren(heading));
    const place = () =>
      page.evaluate(() => ({
        scroll: scrollY > 500,
        focus: document.activeElement?.textContent,
        selection: getSelection()?.toString(),
        typed: document.querySelector("input")?.value,
        open: document.querySelector("details")?.open,
      }));
    const held = await place();
    assert(held.scroll && held.focus?.includes("cat") && held.selection && held.open, JSON.stringify(held));

    await call("cat", "search", {}, 41);
    await page.clock.fastForward(10_000);
    await says(page.locator("#refusals"), "42 times");
    assert.deepEqual(await place(), held);

    await page.route(local, (route) => route.abort());
    await page.clock.fastForward(10_000);
    await says(page.getByRole("alert"), "This replica does not answer.");
    assert(await page.locator("#health").isHidden());
    await page.unrouteAll();
    await page.clock.fastForward(10_000);
    await page.locator("#health").waitFor();
  }));

test("a stranger needs the token, and another site can neither read nor act", async () => {
  const page = await browser.newPage();
  const pages = ["", "caller?is.user=ann", "confirm?action=reset&is.user=ann"];
  for (const path of pages) {
    const response = await page.request.get(local + path, { headers: { host: "console.test" } });
    assert.equal(response.status(), 401);
  }

  // The other site is an open page of the same server, under another name.
  await page.goto(`${remote}healthz`);
  const reset = local + pages[2];
  await assert.rejects(page.evaluate((url) => fetch(url).then((response) => response.text()), local));
  await page.setContent(`<iframe src="${reset}"></iframe><form method="post" action="${reset}"><button>Go</button>`);
  assert.equal(await page.frames()[1].getByRole("button", { name: "Reset" }).count(), 0);
  const [refused] = await Promise.all([page.waitForResponse(reset), page.getByRole("button", { name: "Go" }).click()]);
  assert.equal(refused.status(), 403);
  assert.match(await call("ann", "search"), /Rate limit/);
});
