// Live control. PUPPET is the pid of tests/helpers/puppet.c, which reads the pipe "commands".
// OTHER is that of any other process.

import assert from "node:assert/strict";
import { appendFileSync, readFileSync } from "node:fs";
import { after, test } from "node:test";
import { Tab, launch, livegrind, report, serve } from "./harness.js";

const { PUPPET, OTHER } = process.env;
const browser = await launch();
const server = await serve([]);
const tab = await Tab.open(browser, server.url);
after(() => tab.close().finally(() => Promise.all([browser.close(), server.stop()])));

test("the buttons control a target, whose costs move", async () => {
  const press = async (name) => {
    const answered = tab.page.waitForResponse(/v1\/control/);
    await tab.button(name).click();
    assert.ok((await answered).ok());
  };
  const calls = (text) =>
    tab
      .table("live costs")
      .getByRole("row")
      .filter({ hasText: "unit_of_work" })
      .getByText(text, { exact: true })
      .waitFor();
  const tracer = () => readFileSync(`/proc/${PUPPET}/status`, "utf8").match(/TracerPid:\s(\d+)/)[1];
  const state = () => JSON.parse(livegrind("status", PUPPET, "--json"))[0].state;

  await tab.visit({ page: "live" });
  appendFileSync("commands", "work 1234\n");
  await calls("1,234");
  await press("Zero");
  appendFileSync("commands", "work 777\n");
  await calls("777");
  await press("Off");
  assert.deepEqual([state(), tracer()], ["off", "0"]);
  await press("On");
  assert.equal(state(), "on");
  await press("Dump");
  assert.equal(report("last").functions.find(({ name }) => name === "unit_of_work").calls, 777);
  await tab.click(tab.page.getByRole("status").getByRole("link"));
  assert.equal((await tab.row("functions", "unit_of_work")).calls, "777");
});

test("a double click dumps once, and a target that ends leads to its last dump", async () => {
  const stored = () => JSON.parse(livegrind("history", "--json")).length;
  const before = stored();
  await tab.visit({ page: "live" });
  await tab.page.reload();
  await tab.button("Dump").dblclick({ delay: 60 });
  await tab.page.getByText("Dumped").waitFor();
  appendFileSync("commands", "work 55\n");
  await tab.table("live costs").getByText("55", { exact: true }).first().waitFor();
  assert.equal(stored(), before + 1);

  livegrind("attach", OTHER);
  livegrind("detach", PUPPET);
  await tab.page.getByText(`${PUPPET} has ended`).waitFor();
  assert.ok(await tab.table("live costs").isHidden());
  const last = report("last").id;
  await tab.page.locator(`a[href*="${last}"]`).waitFor();
  await tab.click(tab.link("Open its last dump"));
  await tab.enter("Search functions", "unit_of_work");
  assert.equal((await tab.row("functions", "unit_of_work")).calls, "55");
});
