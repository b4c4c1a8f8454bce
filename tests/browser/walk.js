// A seeded random walk through pages, controls and Back, while profiles arrive. After each step the
// page must show what a fresh load of its address shows. STEPS and SEED choose the walk.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { Tab, generator, launch, livegrind, serve } from "./harness.js";
import { helpers, merge, store } from "./samples.js";

const STEPS = Number(process.env.STEPS);
const random = generator(Number(process.env.SEED ?? 1));
const pick = (choices) => choices[Math.floor(random() * choices.length)];

const PROFILES = ["last", "last~1", "service=web", "version=2", "sampled=yes", "both", "absent=1"];
const TEXTS = {
  Profile: PROFILES,
  Old: PROFILES,
  New: PROFILES,
  "Per call of": ["", "main", "b.c:helper", "absent"],
  Filter: ["", "since=2h", "version=2", "service=db", "nonsense"],
};
const SEARCHES = ["", "help", "m*n", "a.c", "absent"];
const CONTROLS = {
  page: "nav a:not([href*='page=live'])",
  row: ".body .row",
  heading: ".head button",
  button: ".tabs button, .switch button",
  drawing: ".frames > div, .treemap > div, .graph a",
  link: "main a[href]",
  menu: "select",
  field: "input:not([type=file])",
};

function arrive() {
  const cost = () => Math.ceil(random() * 900);
  const text = pick([
    helpers({ a: cost(), b: cost() }),
    helpers({ b: cost(), misses: cost() }),
    `main;parse ${cost()}\nmain;helper ${cost()}\n`,
  ]);
  store(text, text.startsWith("main") ? "db" : "web", { version: pick(["1", "2", "3"]) });
}

/** Runs in the page. All that a reader can see but where they have scrolled to or clicked. */
function look() {
  const all = (query) => [...document.querySelectorAll(query)].filter((e) => e.checkVisibility());
  return {
    title: document.title,
    text: document.body.innerText.split("\n"),
    values: all("input, select").map(({ value }) => value),
    pressed: all("[aria-pressed=true], [aria-current], [aria-sort], .tied").map((e) => e.innerText),
    selected: all("[aria-label=functions] [aria-selected]").map((row) => row.innerText),
    boxes: all(".frames > div, .treemap > div").map((box) => box.title + box.style.cssText),
    marked: all(".frames > .match").map(({ title }) => title),
    tips: all(".bar").map(({ title }) => title),
  };
}

/** Runs in the page. Uses a control, and says which; nothing if there is none of the kind. */
function use({ query, which, choice, texts, searches }) {
  const among = (list, share) => list[Math.floor(share * list.length)];
  const visible = [...document.querySelectorAll(query)].filter((e) => e.checkVisibility());
  const control = among(visible, which);
  if (!control) return "";
  const label = control.ariaLabel ?? control.closest("label")?.textContent ?? control.textContent;
  if (!control.matches("input, select")) {
    control.dispatchEvent(new MouseEvent("click", { bubbles: true, cancelable: true }));
    return `click ${label}`;
  }
  const options = control.options && [...control.options].map(({ value }) => value);
  control.value = among(options ?? texts[label] ?? searches, choice);
  control.dispatchEvent(new Event(control.type === "search" ? "input" : "change"));
  return `${label}: ${control.value}`;
}

async function takeStep(tab) {
  const kind = pick(["back", "page", ...Object.keys(CONTROLS)]);
  const before = await tab.page.evaluate(() => location.hash);
  if (kind === "back") {
    // The walk's first address is marked, so that Back never leaves the page.
    if (await tab.page.evaluate(() => history.state)) return "";
    await tab.page.evaluate(() => {
      history.back();
      return new Promise((done) => addEventListener("popstate", () => setTimeout(done, 20)));
    });
    return `back from ${before}`;
  }
  const wish = { query: CONTROLS[kind], which: random(), choice: random() };
  return tab.page.evaluate(use, { ...wish, texts: TEXTS, searches: SEARCHES });
}

async function walk(url, start, steps, meanwhile) {
  const [tab, fresh] = [await Tab.open(browser, url), await Tab.open(browser, url)];
  await tab.visit();
  await tab.page.evaluate(() => history.replaceState("first", ""));
  await tab.visit(start);
  const trail = [];
  const address = () => tab.page.evaluate(() => location.href);
  for (let unseen = false; trail.length < steps;) {
    const before = await address();
    const step = await takeStep(tab);
    if (!step) continue;
    await tab.settle();
    trail.push(step);
    if (unseen && before === (await address())) continue; // it led nowhere, and asked nothing
    await fresh.page.goto("about:blank");
    await fresh.page.goto(await address());
    await fresh.settle();
    const [shown, expected] = await Promise.all(
      [tab, fresh].map(({ page }) => page.evaluate(look)),
    );
    assert.deepEqual({ trail, ...shown }, { trail, ...expected });
    unseen = random() < 0.15 && meanwhile?.();
    await tab.page.evaluate(() => history.length > 40 && history.replaceState("first", ""));
  }
  await Promise.all([tab.close(), fresh.close()]);
}

merge("both", helpers({ a: 100, b: 5, misses: 3 }), helpers({ b: 900, pid: 8, misses: 70 }));
for (let count = 0; count < 5; count++) arrive();
const browser = await launch();
const server = await serve(["both"]);
after(() => Promise.all([browser.close(), server.stop()]));

test("served", () => {
  let arrivals = 0;
  const start = { profile: "last", old: "last~1", new: "last" };
  return walk(server.url, start, STEPS, () => arrivals++ < 40 && (arrive(), true));
});

test("exported", () => {
  livegrind("export", "both", "-o", "both.html");
  return walk(pathToFileURL("both.html").href, { units: "absolute" }, STEPS / 3);
});
