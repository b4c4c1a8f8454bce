// The views of one profile, served and exported. shop.out is Callgrind's profile of "shop 300 200",
// so calls are known from the source; costs are compared with `livegrind report --json`.

import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { pathToFileURL } from "node:url";
import { Tab, grouped, launch, livegrind, percent, report, serve } from "./harness.js";

const ADD = "Basket::add(int)";
const { totals, functions } = report("shop.out");
const named = (name) => functions.find((fn) => fn.name === name);
const number = (text) => Number(text.replace(/\D/g, ""));
const browser = await launch();
let tab;

async function showsTheReport() {
  await tab.visit({ units: "absolute", event: "Dr", sort: "self" });
  const rows = await tab.rows("functions");
  const expected = functions.toSorted((a, b) => b.self.Dr - a.self.Dr).slice(0, rows.length);
  assert.ok(rows.length > 20);
  assert.deepEqual(
    rows.map((row) => row.self),
    expected.map((fn) => grouped(fn.self.Dr)),
  );
  for (const name of [ADD, "order", "ping"]) {
    await tab.visit({ units: "absolute", q: name });
    const { self, inclusive, calls } = await tab.row("functions", name);
    const fn = named(name);
    assert.deepEqual(
      [self, inclusive, calls],
      [fn.self.Ir, fn.inclusive.Ir, fn.calls].map(grouped),
    );
  }
}

async function listsCallers() {
  await tab.visit({ fn: ADD, units: "absolute" });
  const callers = await tab.rows("callers");
  assert.deepEqual(
    callers.map(({ name, calls }) => [name, calls]),
    [
      ["order", "300"],
      ["restock", "1"],
    ],
  );
  assert.equal(number(callers[0].cost) + number(callers[1].cost), named(ADD).inclusive.Ir);

  await tab.visit({ fn: "main", lower: "all-callees", units: "absolute" });
  const { distance, cost } = await tab.row("all callees", ADD);
  assert.deepEqual([distance, cost], ["2", grouped(named(ADD).inclusive.Ir)]);
  await tab.visit({ fn: ADD, upper: "all-callers" });
  assert.equal((await tab.row("all callers", "main")).distance, "2");
}

async function annotates() {
  await tab.visit({ fn: ADD, upper: "source", lower: "assembly", units: "absolute", event: "Dw" });
  const hot = (await tab.rows("source")).find(({ code }) => code.includes("the hot line"));
  assert.equal(hot.cost, grouped(300 * 200 + 5000));

  await tab.visit({ fn: ADD, lower: "assembly", units: "absolute" });
  const rows = await tab.rows("disassembly");
  assert.ok(rows.some(({ code }) => code.startsWith("↷ taken 65,000 of 65,301 times")));
  assert.ok(rows.some(({ code, cost }) => code.startsWith("ret") && cost === "301"));
  assert.ok((await tab.page.locator("path.backward").count()) > 3);
}

async function draws() {
  await tab.visit({ fn: "order", upper: "map", lower: "graph" });
  const area = async (name) => {
    const { width, height } = await tab.page
      .locator(`.treemap [title^="${name}\\a "]`)
      .boundingBox();
    return width * height;
  };
  assert.ok((await area(ADD)) / (await area("order")) > 0.8);
  assert.deepEqual(await tab.page.locator(".graph .calls", { hasText: "300×" }).count(), 3);
  await tab.click(tab.page.locator(".node", { hasText: ADD }));
  assert.equal(await tab.heading(), ADD);
}

describe("served", () => {
  let server;
  before(async () => {
    server = await serve(["shop.out"]);
    tab = await Tab.open(browser, server.url);
  });
  after(() => tab.close().finally(server.stop));

  test("the list has the report's numbers", showsTheReport);
  test("callers and callees, direct and all", listsCallers);
  test("source, and disassembly with jumps", annotates);
  test("callee map and call graph", draws);

  test("per cent, relative, and derived events", async () => {
    const { self } = named(ADD);
    const cell = async (route) => {
      await tab.visit({ q: ADD, ...route });
      return (await tab.row("functions", ADD)).self;
    };
    const first = self.I1mr + self.D1mr + self.D1mw + self.Bcm + self.Bim;
    const cycles = self.Ir + 10 * first + 100 * (self.ILmr + self.DLmr + self.DLmw);
    assert.equal(await cell({}), percent(self.Ir, totals.Ir));
    assert.equal(
      await cell({ units: "relative", fn: "main" }),
      percent(self.Ir, named("main").inclusive.Ir),
    );
    assert.equal(await cell({ units: "absolute", event: "CEst" }), grouped(cycles));
    assert.equal(await cell({ event: "Brate" }), percent(self.Bcm + self.Bim, self.Bc + self.Bi));
  });

  test("groups", async () => {
    const members = async (group, name) => {
      await tab.visit({ group, sort: "name" });
      await tab.click(
        tab
          .table("groups")
          .getByText(name, { exact: typeof name === "string" })
          .first(),
      );
      return (await tab.rows("functions")).map((row) => row.name);
    };
    assert.deepEqual(await members("class", "Basket"), [ADD]);
    assert.deepEqual(await members("cycle", /<cycle/), ["ping", "pong"]);
    assert.deepEqual(await members("file", "shop.cc"), [
      ADD,
      "main",
      "order",
      "ping",
      "pong",
      "restock",
    ]);
    assert.ok((await members("object", "shop")).includes("restock"));
  });

  test("the tree of files, functions and lines", async () => {
    await tab.visit({ page: "files", units: "absolute", q: "shop.cc" });
    await tab.table("files").focus();
    await tab.press("ArrowDown", "ArrowRight", "ArrowDown", "Enter");
    const [file, fn, ...lines] = await tab.rows("files");
    assert.match(file.name, /shop\.cc/);
    for (const event of Object.keys(totals))
      assert.equal(number(fn[event]), named(ADD).self[event]);
    assert.equal(lines.find(({ name }) => name.includes("the hot line")).Dw, "65,000");
  });

  test("keys, back and forward, and a shared link", async () => {
    await tab.visit({ fn: "main" });
    await tab.press("/");
    await tab.page.keyboard.type("restock");
    await tab.press("Enter");
    assert.equal(await tab.heading(), "restock");
    await tab.table("callees").focus();
    await tab.press("ArrowDown", "Enter");
    assert.equal(await tab.heading(), ADD);
    await tab.page.goBack();
    await tab.settle();
    assert.equal(await tab.heading(), "restock");
    await tab.page.goForward();
    await tab.page.reload();
    await tab.settle();
    assert.equal(await tab.heading(), ADD);
  });

  test("Enter opens what was typed, before the page has caught up", async () => {
    await tab.visit({ fn: "main" });
    await tab.page.getByLabel("Search functions").evaluate((input) => {
      input.value = "restock";
      input.dispatchEvent(new Event("input"));
      input.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
    });
    await tab.settle();
    assert.equal(await tab.heading(), "restock");
  });
});

describe("exported", () => {
  before(async () => {
    livegrind("export", "shop.out", "--format", "html", "-o", "shop.html");
    tab = await Tab.open(browser, pathToFileURL("shop.html").href);
  });
  after(() => tab.close());

  test("the list has the report's numbers", showsTheReport);
  test("callers and callees, direct and all", listsCallers);
  test("source, and disassembly with jumps", annotates);
  test("callee map and call graph", draws);
});

after(() => browser.close());
