// speed.js PROFILE prints samples for tests/bench/viewer, each as "NAME MILLISECONDS". Times run
// from the navigation or the click to the frame after the page has all of its answers.

import { Tab, launch, serve } from "./harness.js";

const [profile, rounds] = process.argv.slice(2);
const SELECTIONS = 12;
const PANES = {
  lists: {},
  code: { upper: "source", lower: "assembly" },
  drawings: { upper: "map", lower: "graph" },
  all: { upper: "all-callers", lower: "all-callees" },
};

/** Runs in the page. Clicks a row of the function list, if one is given. */
async function timeInPage(row) {
  const start = row === undefined ? 0 : performance.now();
  document.querySelectorAll("[aria-label=functions] .body .row")[row]?.click();
  const frame = () => new Promise(requestAnimationFrame);
  while (document.querySelector("main")?.dataset.shown !== location.hash) await frame();
  await new Promise((done) => setTimeout(done));
  return performance.now() - start;
}

const browser = await launch();
for (let round = 0; round < Number(rounds); round++) {
  const started = performance.now();
  const server = await serve([profile]);
  const load = performance.now() - started;
  const tab = await Tab.open(browser, server.url);
  await tab.page.goto(server.url, { waitUntil: "commit" });
  console.log("open", load + (await tab.page.evaluate(timeInPage)));
  for (const [name, panes] of Object.entries(PANES)) {
    await tab.visit({ ...panes, sort: round % 2 ? "self" : "inclusive" });
    for (let row = 0; row < SELECTIONS; row++)
      console.log(name, await tab.page.evaluate(timeInPage, 2 * row));
  }
  await tab.close();
  await server.stop();
}
await browser.close();
