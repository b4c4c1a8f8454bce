// The Calls page, on the profile p.lg of `requests shapes`, against the command line's figures.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { Tab, grouped, launch, livegrind, serve } from "./harness.js";

const [{ slowest, keys }] = JSON.parse(livegrind("calls", "p.lg", "--json"));
const browser = await launch();
const server = await serve(["p.lg"]);
after(() => Promise.all([browser.close(), server.stop()]));
livegrind("export", "p.lg", "-o", "p.html");

for (const [name, url] of [
  ["served", server.url],
  ["exported", pathToFileURL("p.html").href],
]) {
  test(name, async () => {
    const tab = await Tab.open(browser, url);
    await tab.visit({ page: "calls" });
    const shown = async (table) => (await tab.rows(table)).map(({ key, ir }) => [key, ir]);
    assert.deepEqual(
      await shown("slowest calls"),
      slowest.map(({ key, Ir }) => [key, grouped(Ir)]),
    );
    assert.deepEqual(
      await shown("keys"),
      keys.map(({ key, total_Ir }) => [key, grouped(total_Ir)]),
    );
    assert.ok((await tab.frames()).includes("0 handle 100"));

    await tab.click(tab.table("slowest calls").getByText("short"));
    await tab.click(tab.button("Timeline"));
    await tab.click(tab.page.locator(".frames > [title=wander]"));
    assert.equal(await tab.page.locator(".frames > [title=wander]").count(), 1);
    assert.ok((await tab.page.locator(".frames > [title=spin]").count()) > 0);
    await tab.close();
  });
}
