// harness.js - a browser, `livegrind web`, and reading the page as a person does. The scripts here
// run inside the sandbox of a bats test or a benchmark, which ends whatever they leave behind.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { chromium, firefox } from "playwright-core";

export const run = (program, ...words) =>
  execFileSync(program, words.map(String), { encoding: "utf8", maxBuffer: 1 << 30 });
export const livegrind = (...words) => run("livegrind", ...words);
export const report = (...words) => JSON.parse(livegrind("report", ...words, "--json"));
export const grouped = (number) => number.toLocaleString("en-US");
export const percent = (part, whole) =>
  `${((100 * part) / whole).toFixed(part / whole < 0.00995 ? 2 : 1)}%`;

/** Seeded numbers from 0 up to 1. */
export function generator(seed) {
  return () => (seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0) / 2 ** 32;
}

/** Chromium, unless TEST_BROWSER is "firefox". */
export function launch() {
  if (process.env.TEST_BROWSER === "firefox") {
    const executablePath = run("sh", "-c", "command -v firefox-esr || command -v firefox").trim();
    return firefox.launch({ channel: "moz-firefox", executablePath });
  }
  const executablePath =
    process.env.CHROMIUM ??
    run("sh", "-c", "command -v chromium-headless-shell || command -v chromium").trim();
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/** Starts `livegrind web`, and gives its address and the way to end it. */
export async function serve(words, env = process.env) {
  const server = spawn("livegrind", ["web", "--no-browser", ...words], {
    env,
    stdio: ["ignore", "pipe", "inherit"],
  });
  const { value: url } = await createInterface(server.stdout)[Symbol.asyncIterator]().next();
  assert.ok(url, "livegrind web printed no address");
  return { url, stop: () => server.kill() && once(server, "exit") };
}

/** A tab that notes every script error, policy violation and request to another origin. */
export class Tab {
  problems = [];

  static async open(browser, url) {
    const tab = new Tab();
    tab.url = url;
    tab.page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
    tab.page.on("pageerror", (error) => tab.problems.push(error.stack));
    tab.page.on(
      "console",
      (line) => /Content Security/.test(line.text()) && tab.problems.push(line.text()),
    );
    tab.page.on("request", (request) => {
      const own = url.startsWith("file:") ? url : new URL(url).origin;
      if (!request.url().startsWith(own) && !request.url().startsWith("data:"))
        tab.problems.push(request.url());
    });
    return tab;
  }

  async close() {
    await this.page.close();
    assert.deepEqual(this.problems, []);
  }

  async visit(route = {}) {
    await this.page.goto(`${this.url}#${new URLSearchParams(route)}`);
    await this.settle();
  }

  /** Waits until the page has drawn what its address asks for. */
  async settle() {
    await this.page.waitForFunction(() => {
      const main = document.querySelector("main");
      return main?.dataset.shown === location.hash && main.ariaBusy === "false";
    });
    await this.page.evaluate(
      () => new Promise((done) => requestAnimationFrame(() => setTimeout(done))),
    );
  }

  async click(locator) {
    await locator.click();
    await this.settle();
  }

  async press(...keys) {
    for (const key of keys) {
      await this.page.keyboard.press(key);
      await this.settle();
    }
  }

  button(name) {
    return this.page.getByRole("button", { name, exact: true });
  }

  table(name) {
    return this.page.getByRole("grid", { name, exact: true });
  }

  /** The rows in sight, each as {column: text}. */
  rows(name) {
    return this.table(name).evaluate((table) =>
      [...table.querySelectorAll(".body .row")].map((row) =>
        Object.fromEntries(
          [...row.children].map((cell) => [cell.dataset.column, cell.textContent]),
        ),
      ),
    );
  }

  async row(table, name) {
    const rows = await this.rows(table);
    return (
      rows.find((row) => row.name === name) ?? assert.fail(`no ${name} in ${JSON.stringify(rows)}`)
    );
  }

  /** The frames of a flame graph, each as "DEPTH NAME PERCENT-OF-WIDTH". */
  async frames() {
    const frames = await this.page.locator(".frames").evaluate((all) =>
      [...all.children].map(({ style, title }) => {
        const width = Math.round((100 * parseFloat(style.width)) / all.clientWidth);
        return `${parseFloat(style.top) / 19} ${title} ${width}`;
      }),
    );
    return frames.sort();
  }

  async choose(label, value) {
    await this.page.getByLabel(label, { exact: true }).selectOption(value);
    await this.settle();
  }

  async enter(label, text) {
    await this.page.getByLabel(label, { exact: true }).selectText();
    await this.page.keyboard.type(text);
    await this.press("Enter");
  }

  link(name) {
    return this.page.getByRole("link", { name, exact: true });
  }

  text() {
    return this.page.locator("body").innerText();
  }

  heading() {
    return this.page.locator("main h1").textContent();
  }

  alert() {
    return this.page.getByRole("alert").first().textContent();
  }

  async drop(name, text) {
    await this.page.evaluate(
      (file) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([file.text], file.name));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
      },
      { name, text },
    );
    await this.settle();
  }
}
