// Flame graphs, differences, parts and hostile names, on profiles small enough to work out by hand.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { Tab, launch, livegrind, serve } from "./harness.js";

const STACKS = "main;parse;read 20\nmain;parse 10\nmain;draw;read 30\nmain;draw 40\n";
const NAMES = [
  "<script>throw 1</script>",
  '"; DROP TABLE',
  "</title><img src=x onerror=throw/>",
  "a&amp;b#c=d",
];

/** A Callgrind file in which main calls handle, which calls each of the names. */
function calls(pid, times, cost, names = ["work"]) {
  const callees = names.map((name) => `cfn=${name}\ncalls=${times} 1\n2 ${cost}`).join("\n");
  return [
    `pid: ${pid}\ncmd: ${names[0]}\nevents: Ir\nfl=${names[0]}.c`,
    `fn=main\n1 100\ncfn=handle\ncalls=${times} 1\n1 ${cost * names.length}`,
    `fn=handle\n${callees}`,
    ...names.map((name) => `fn=${name}\n3 ${cost}`),
    "",
  ].join("\n");
}

writeFileSync("stacks", STACKS);
writeFileSync("old", calls(7, 10, 1000));
writeFileSync("new", calls(8, 40, 6000));
writeFileSync("hostile", calls(9, 1, 100, NAMES));
writeFileSync(
  "python.calls",
  `events: Ir\nob=[Python]\nfn=view\n1 10\ncob=python3\ncfn=PyList_Sort\ncalls=1 1\n1 30
ob=python3\nfn=PyList_Sort\n1 30\n`,
);
livegrind("export", "python.calls", "--format", "pprof", "-o", "python"); // which has call paths
livegrind("merge", "old", "new", "-o", "both");

const browser = await launch();
const server = await serve(["stacks", "old", "new", "hostile", "both", "python"]);
const tab = await Tab.open(browser, server.url);
after(() => tab.close().finally(() => Promise.all([browser.close(), server.stop()])));

test("a flame graph shows the recorded paths, zooms and inverts", async () => {
  await tab.visit({ page: "flame" });
  assert.deepEqual(await tab.frames(), [
    "0 all 100",
    "1 main 100",
    "2 draw 70",
    "2 parse 30",
    "3 read 20",
    "3 read 30",
  ]);
  assert.equal(await tab.page.getByText("Estimated").count(), 0);
  await tab.click(tab.page.getByTitle("parse", { exact: true }));
  assert.deepEqual(await tab.frames(), ["0 all 100", "1 main 100", "2 parse 100", "3 read 67"]);
  await tab.press("Escape");
  assert.equal((await tab.frames()).length, 6);

  await tab.click(tab.button("Inverted"));
  const top = (await tab.frames()).filter((frame) => frame.startsWith("1"));
  assert.deepEqual(top, ["1 draw 40", "1 parse 10", "1 read 50"]);
  await tab.visit({ page: "flame", fn: "read", focus: "1", inverted: "1" });
  assert.deepEqual(await tab.frames(), [
    "0 read 100",
    "1 draw 60",
    "1 parse 40",
    "2 main 40",
    "2 main 60",
  ]);
});

test("a flame graph made from arcs says that it is estimated", async () => {
  await tab.visit({ page: "flame", profile: "old" });
  assert.equal(await tab.page.getByText("Estimated").count(), 1);
});

test("a difference, in all and per call, as a table and a flame graph", async () => {
  const route = { page: "compare", old: "old", new: "new" };
  await tab.visit(route);
  assert.equal((await tab.row("differences", "work")).self, "+5,000");
  await tab.visit({ ...route, per: "handle" });
  const work = await tab.row("differences", "work");
  assert.deepEqual(
    [work["self-old"], work["self-new"], work["self-growth"]],
    ["100", "150", "+50.0%"],
  );
  assert.equal((await tab.row("differences", "main")).self, "-7.5");

  await tab.click(tab.button("Flame graph"));
  assert.match(await tab.page.getByTitle("work", { exact: true }).getAttribute("style"), /worse/);
  await tab.visit({ ...route, old: "new", new: "old", shape: "new" });
  assert.match(await tab.page.getByTitle("work", { exact: true }).getAttribute("style"), /better/);
});

test("one process of several", async () => {
  await tab.visit({ profile: "both", units: "absolute" });
  assert.equal((await tab.row("functions", "work")).self, "7,000");
  await tab.page.getByLabel("Threads").selectOption("7.0");
  await tab.settle();
  assert.equal((await tab.row("functions", "work")).self, "1,000");
});

async function showsNamesAsText(shown, route) {
  await shown.visit({ ...route, fn: "handle", upper: "map", lower: "graph" });
  for (const name of NAMES) await shown.row("functions", name);
  assert.equal(await shown.page.locator(".node").count(), NAMES.length + 2);
  for (const name of NAMES) {
    await shown.click(shown.table("functions").getByText(name, { exact: true }).first());
    assert.equal(await shown.heading(), name);
  }
  for (const page of ["flame", "files"]) {
    await shown.visit({ ...route, page });
    assert.ok((await shown.page.locator("main").textContent()).includes("<script>"));
    assert.equal(await shown.page.locator("body :is(img, script)").count(), 0);
  }
}

test("names stay text, served and exported", async () => {
  await showsNamesAsText(tab, { profile: "hostile" });
  livegrind("export", "hostile", "-o", "hostile.html");
  const exported = await Tab.open(browser, pathToFileURL("hostile.html").href);
  await showsNamesAsText(exported, {});
  await exported.close();
});

test("a dropped file opens, and a bad one gives its line", async () => {
  await tab.visit({ units: "absolute" });
  await tab.drop("dropped.out", calls(1, 2, 4321));
  assert.equal((await tab.row("functions", "work")).self, "4,321");
  await tab.drop("bad.out", "events: Ir\nfn=main\n1 2 x\n");
  assert.match(await tab.alert(), /bad\.out.*3/);
  await tab.row("functions", "work");
});

test("an unreachable daemon or server gives a message", async () => {
  writeFileSync("not-a-folder", "");
  const lonely = await serve(["stacks"], { ...process.env, LIVEGRIND_HOME: "not-a-folder/home" });
  const other = await Tab.open(browser, lonely.url);
  for (const page of ["history", "live"]) {
    await other.visit({ page });
    assert.match(await other.alert(), /not-a-folder|daemon/);
  }
  await other.visit({});
  await other.row("functions", "parse");
  await lonely.stop();
  await other.visit({ page: "flame" });
  assert.match(await other.alert(), /does not answer/);
  await other.close();
});

test("an interpreter opens on its own functions, served and exported", async () => {
  livegrind("export", "python", "-o", "python.html");
  const exported = await Tab.open(browser, pathToFileURL("python.html").href);
  for (const shown of [tab, exported]) {
    await shown.visit({ ...(shown === tab && { profile: "python" }), page: "flame" });
    assert.deepEqual(await shown.frames(), ["0 all 100", "1 view 100"]);
    await shown.choose("Functions", "native");
    assert.deepEqual(await shown.frames(), ["0 all 100", "1 view 100", "2 PyList_Sort 75"]);
  }
  await exported.close();
});
