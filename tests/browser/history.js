// History, locally and on a hub. HUB is the address of the daemon that holds our store.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { after, test } from "node:test";
import { Tab, launch, livegrind, serve } from "./harness.js";
import { helpers, store } from "./samples.js";

const { HUB, LIVEGRIND_TOKEN, WORK } = process.env;
const RELEASES = [
  ["1", 100],
  ["1", 200],
  ["2", 400],
  ["2", 800],
];

writeFileSync("work.c", "the hub's own file\n");
for (const [version, cost] of RELEASES) {
  writeFileSync("upload", `events: Ir\nfl=${WORK}/work.c\nfn=work\n1 ${cost}\n`);
  livegrind("import", "upload", "--service", "cache", "--label", `version=${version}`);
}

const browser = await launch();
const server = await serve([]);
const tab = await Tab.open(browser, server.url);
after(() => tab.close().finally(() => Promise.all([browser.close(), server.stop()])));

/** Drags over the chart from between the first two points to its end, and opens the sum. */
async function sumsARange(shown) {
  await shown.visit({ page: "history", service: "cache", units: "absolute" });
  const { mouse } = shown.page;
  const points = shown.page.locator(".chart circle");
  const [first, second] = [await points.nth(0).boundingBox(), await points.nth(1).boundingBox()];
  const { width, y, height } = await shown.page.locator(".chart").boundingBox();
  await mouse.move((first.x + second.x + first.width) / 2, y + height / 3);
  await mouse.down();
  await mouse.move(width - 2, y + height / 3);
  await mouse.up();
  await shown.settle();
  assert.deepEqual(
    (await shown.rows("profiles")).map(({ total }) => total),
    ["800", "400", "200"],
  );
  await shown.click(shown.page.getByRole("link", { name: "Open their sum" }));
  assert.equal((await shown.row("functions", "work")).self, "1,400");
}

test("a range of the history opens as its sum", () => sumsARange(tab));

test("two releases are compared", async () => {
  await tab.visit({ page: "history" });
  await tab.click(tab.page.getByRole("link", { name: "Compare 1 with 2" }));
  const work = await tab.row("differences", "work");
  assert.deepEqual([work["self-old"], work["self-new"]], ["300", "1,200"]);
});

test("a hub serves the viewer, keeps the token out of links, and reads no source", async () => {
  const remote = await Tab.open(browser, `${HUB}/`);
  assert.equal((await remote.page.goto(HUB)).status(), 401);
  await remote.page.getByLabel("Token").fill(LIVEGRIND_TOKEN);
  await remote.page.getByRole("button", { name: "Sign in" }).click();
  await remote.page.waitForSelector("form[method=post]", { state: "detached" });
  await remote.settle();
  assert.ok(!remote.page.url().includes(LIVEGRIND_TOKEN));
  await sumsARange(remote);

  const route = { profile: "last", upper: "source" };
  await tab.visit(route);
  assert.equal((await tab.rows("source"))[0].code, "the hub's own file");
  await remote.visit(route);
  assert.equal((await remote.rows("source"))[0].code, "work.c:1");
  const pressed = await remote.page.request.post(
    `${HUB}/viewer/v1/control?action=off&target=cache`,
  );
  assert.ok(!pressed.ok());
  await remote.close();
});

const follow = async (route, name) => {
  await tab.visit({ page: "history", units: "absolute", ...route });
  await tab.click(tab.link(name));
};
const totalOf = async (route, name) => {
  await follow(route, name);
  return (await tab.page.locator(".about").textContent()).match(/([\d,]+) (Ir|D1mr|Samples)/)[1];
};

test("each link opens the profiles that the page counted, whatever they are called", async () => {
  const service = "a,b=\\";
  const odd = (value) => ({ build: value, host: value, since: value });
  store(helpers({ a: 10 }), service, odd("x,1"));
  store("main;sampled 7\n", service, odd("x,1"));
  store(helpers({ b: 190, misses: 5 }), service, odd("x,1"));
  store(helpers({ a: 2990 }), service, odd("y\\"));
  const route = { service, filter: "since=2h" };
  assert.equal(await totalOf(route, "Open their sum"), "3,220");
  assert.equal(await totalOf({ ...route, event: "D1mr" }, "Open their sum"), "5");
  assert.equal(await totalOf({ ...route, event: "Samples" }, "Open their sum"), "7");
  for (const by of ["build", "label:host", "since"])
    assert.equal(await totalOf({ ...route, by }, "x,1"), "220");
  assert.equal(await totalOf({ service, filter: "label:build=x\\,1", by: "build" }, "x,1"), "220");
  await follow({ ...route, by: "build" }, "Compare x,1 with y\\");
  assert.match(await tab.heading(), /^220 → 3,000 Ir/);
});

test("the legend has every series in a colour of its own, and Compare keeps to the range", async () => {
  for (let version = 1; version <= 14; version++)
    store(helpers({ a: version }), "many", { version });
  await tab.visit({ page: "history", service: "many" });
  const colours = await tab.page
    .locator(".keys .swatch")
    .evaluateAll((all) => all.map((swatch) => getComputedStyle(swatch).backgroundColor));
  assert.equal(new Set(colours).size, 14);
  const ends = JSON.parse(livegrind("history", "--service", "many", "--json"))
    .map((entry) => Math.floor(entry.end_ns / 1e6))
    .reverse();
  await follow({ service: "many", range: `${ends[0]}-${ends[3]}` }, "Compare 2 with 3");
  assert.match(await tab.heading(), /^12 → 13 Ir/);
});

test("Changes lists what moved between releases, and opens their comparison", async () => {
  for (const [version, cost] of Object.entries({ 1: 100, 2: 150, 3: 151 }))
    store(helpers({ a: cost }), "moving", { version });
  await tab.visit({ page: "history", service: "moving", units: "absolute" });
  assert.deepEqual(
    (await tab.rows("changes")).map(({ step, name, change }) => [step, name, change]),
    [["1 → 2", "helper", "+50.0%"]],
  );
  await tab.click(tab.table("changes").getByText("helper"));
  assert.match(await tab.heading(), /^110 → 160 Ir/);
  await tab.visit({ page: "history", service: "moving", filter: "version=3" });
  assert.equal(await tab.table("changes").count(), 0);
});
