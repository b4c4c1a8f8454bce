// Second visits and side paths: the figures are those of the profile that is meant, now.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { Tab, launch, livegrind, serve } from "./harness.js";
import { helpers, merge, store } from "./samples.js";

const FILES = {
  stacks: "main;parse;read 20\nmain;parse 10\nmain;draw 70\n",
  ours: "_start;__libc_start_call_main;main;work 70\n_start;__libc_start_call_main;main 10\nld;load 20\n",
  theirs: "0x1ab20;(below main);main;work 70\n0x1ab20;(below main);main 10\n0x1ab20;load 20\n",
  flat: "events: Ir\nfl=work.c\nfn=main\n1 5\nfn=work\n2 70\n3 20\n",
  inlined: `positions: instr line\nevents: Ir\nfl=work.c\nfn=work\n0x10 2 70\n0x14 3 20\n0x18 3 5\nfi=util.h\n0x1c 9 1\n`,
  "work.c": "one\ntwo\n",
  old: helpers({ a: 100, b: 200, misses: 4 }),
  new: helpers({ a: 100, b: 900 }),
};
for (const [name, text] of Object.entries(FILES)) writeFileSync(name, text);
merge("both", helpers({ a: 100, b: 5 }), helpers({ b: 900, pid: 8 }));
spawnSync("livegrind", ["run", "-q", "-o", "crashed", "--", "sh", "-c", "kill -SEGV $$"]);
store(helpers({ a: 100 }), "web");

const browser = await launch();
const offered = [
  "service=web",
  "both",
  "crashed",
  ...Object.keys(FILES).filter((name) => name !== "work.c"),
];
const server = await serve(offered);
const tab = await Tab.open(browser, server.url);
after(() => tab.close().finally(() => Promise.all([browser.close(), server.stop()])));

const selfOf = async (name) => (await tab.row("functions", name)).self;
const subject = () => tab.page.locator(".subject").first().innerText();

test("a flame graph works on a second visit, and its search counts the root", async () => {
  await tab.visit({ profile: "stacks", page: "flame" });
  await tab.click(tab.link("Functions"));
  await tab.click(tab.table("functions").getByText("parse"));
  await tab.click(tab.page.locator("nav").getByText("Flame graph"));
  await tab.click(tab.page.getByTitle("parse", { exact: true }));
  assert.deepEqual(await tab.frames(), ["0 all 100", "1 main 100", "2 parse 100", "3 read 67"]);
  await tab.choose("Root", "1");
  await tab.enter("Highlight functions", "p*e");
  assert.match(await tab.text(), /cover 100% of the width/);
});

test("last, selectors and files follow what they stand for", async () => {
  await tab.visit({ profile: "service=web", units: "absolute" });
  assert.equal(await selfOf("helper"), "100");
  store(helpers({ a: 210 }), "web");
  await tab.click(tab.table("functions").getByText("helper"));
  assert.equal(await selfOf("helper"), "310");
  assert.match(await tab.text(), /sum of 2 stored profiles/);

  await tab.visit({ page: "compare", old: "last~1", new: "last" });
  assert.match(await tab.heading(), /^110 → 220 Ir +\+100\.0%/);
  store(helpers({ a: 45 }), "web");
  await tab.enter("New", "last");
  assert.match(await tab.heading(), /^220 → 55 Ir +-75\.0%/);
  await tab.enter("Old", "service=web");
  assert.match(await tab.text(), /old profile: .*sum of 3 stored profiles/);

  await tab.visit({ profile: "stacks", units: "absolute" });
  writeFileSync("stacks", "main;parse 12345\n");
  await tab.page.reload();
  await tab.settle();
  assert.equal(await selfOf("parse"), "12,345");
});

test("files with the same names and total are told apart, however they are opened", async () => {
  await tab.visit({ profile: "flat", units: "absolute" });
  for (const parse of [90, 10]) {
    await tab.drop("f", `main;parse ${parse}\nmain;render ${100 - parse}\n`);
    assert.equal(await selfOf("parse"), String(parse));
  }
  assert.equal(await tab.page.locator("input[type=file]").inputValue(), "");
  writeFileSync("chosen", "main;parse 33\n");
  await tab.page.locator("input[type=file]").setInputFiles("chosen");
  await tab.table("functions").getByText("33").first().waitFor();
  assert.equal(await tab.page.locator("input[type=file]").inputValue(), "");
});

test("an event or a divisor that two profiles lack is a warning, and the menu stays", async () => {
  await tab.visit({ page: "compare", old: "old", new: "new", event: "D1mr", per: "absent" });
  assert.match(await tab.heading(), /^310 → 1,010 Ir +\+/);
  assert.match(await tab.text(), /Another event.*D1mr[^]*not per call.*absent/);
  assert.equal(await tab.page.locator("main").getByLabel("Event").inputValue(), "Ir");
});

test("namesakes keep their identity in a comparison and across processes", async () => {
  for (const [file, self] of [
    ["b.c", "900"],
    ["a.c", "100"],
  ]) {
    await tab.visit({ page: "compare", old: "old", new: "new" });
    await tab.click(tab.table("differences").getByText(file));
    assert.match(await subject(), new RegExp(`Self\\s${self} Ir[^]*${file}`));
  }
  await tab.visit({ profile: "both" });
  await tab.click(tab.table("functions").getByText("b.c"));
  await tab.choose("Threads", "7.0");
  assert.match(await subject(), /Self\s5 Ir[^]*b\.c/);
  await tab.click(tab.table("functions").getByText("a.c"));
  await tab.choose("Threads", "8.0");
  assert.match(await subject(), /helper of a\.c did not run in this process/);
  await tab.choose("Threads", "");
  assert.match(await subject(), /Self\s100 Ir[^]*a\.c/);
});

test("bounds are marked, and a profile without calls says so", async () => {
  await tab.visit({ profile: "new", group: "file", units: "absolute" });
  assert.equal((await tab.row("groups", "main.c")).inclusive, "≤1,010");
  await tab.visit({ profile: "flat" });
  assert.match(await tab.text(), /records no calls/);
  assert.doesNotMatch(await tab.text(), /Nothing calls it|Inclusive/);
});

test("Files warns of edited source and of hidden rows, and opens the line clicked", async () => {
  await tab.visit({ profile: "flat", page: "files", q: "w*k", units: "absolute" });
  assert.match(await tab.text(), /hides 0 files and 1 function/);
  await tab.click(tab.table("files").getByText("work.c"));
  await tab.click(tab.table("files").getByText("work", { exact: true }));
  assert.match(await tab.text(), /work\.c has changed since/);
  await tab.click(tab.table("files").getByText("20", { exact: true }));
  assert.match(await tab.table("source").locator("[aria-selected]").innerText(), /^20\s+3\b/);
});

test("source and disassembly follow each other, and inlined lines name their file", async () => {
  const tied = (table, column) =>
    tab.table(table).locator(`.tied [data-column=${column}]`).allTextContents();
  await tab.visit({ profile: "inlined", upper: "source", lower: "assembly", units: "absolute" });
  await tab.click(tab.table("source").getByText("25", { exact: true }));
  assert.deepEqual(await tied("disassembly", "address"), ["0x14", "0x18"]);
  await tab.click(tab.table("disassembly").getByText("0x1c"));
  assert.deepEqual(await tied("source", "line"), ["util.h:9"]);
  assert.doesNotMatch(await tab.table("source").locator(".head").innerText(), /work\.c/);
  await tab.click(tab.button("Callers"));
  await tab.click(tab.table("disassembly").getByText("work.c:2"));
  assert.deepEqual(await tied("source", "line"), ["2"]);
});

test("two tools' names for the start of a program make no difference", async () => {
  await tab.visit({ page: "compare", old: "theirs", new: "ours", shape: "new" });
  assert.deepEqual(await tab.frames(), ["0 all 100", "1 load 20", "1 main 80", "2 work 70"]);
  assert.equal(await tab.page.locator(".frames > [style*='worse']").count(), 0);
});

test("an export keeps the top of each event", async () => {
  const busy = Array.from({ length: 130 }, (_, i) => [`busy${i}`, "5000 1"]);
  const callees = [...busy, ["missing", "1 6370"]];
  writeFileSync(
    "misses",
    [
      "events: Ir D1mr\nfl=work.c\nfn=main\n1 1",
      ...callees.map(([name, cost]) => `cfn=${name}\ncalls=1 2\n1 ${cost}`),
      ...callees.map(([name, cost]) => `fn=${name}\n2 ${cost}\n`),
    ].join("\n"),
  );
  livegrind("export", "misses", "-o", "misses.html");
  const exported = await Tab.open(browser, pathToFileURL("misses.html").href);
  await exported.visit({ event: "D1mr", lower: "graph", upper: "source" });
  await exported.click(exported.page.locator(".node", { hasText: "missing" }));
  const { cost } = (await exported.rows("source")).find(({ code }) => code === "two");
  assert.equal(cost, "98.0%");
  await exported.close();
});

test("each page of an incomplete profile says so first", async () => {
  const first = (shown) => shown.page.locator(".note:visible").first().textContent();
  for (const page of ["", "flame", "files", "compare"]) {
    await tab.visit({ page, profile: "crashed", old: "flat", new: "crashed" });
    assert.match(await first(tab), /Incomplete: .*SIGSEGV/);
  }
});

test("no page is wider than a phone", async () => {
  await tab.page.setViewportSize({ width: 360, height: 740 });
  for (const page of ["", "flame", "files", "compare", "history", "live"]) {
    await tab.visit({ page, profile: "both", old: "old", new: "new" });
    const excess = await tab.page.evaluate(() => document.documentElement.scrollWidth - innerWidth);
    assert.ok(excess <= 0, `${page} is ${excess} px too wide`);
  }
});

test("a refused token gets a sentence", async () => {
  await tab.page.goto(server.url.replace(/token=.*/, "token=old"));
  assert.match(await tab.text(), /^This address has no valid token/);
});
