// main.js - the top bar, and the loop that shows whatever the route says.

import { Questions, get, post } from "viewer/api.js";
import { chrome } from "viewer/chrome.js";
import { ComparePage } from "viewer/compare.js";
import { Turns, fill, html } from "viewer/dom.js";
import { FilesPage } from "viewer/files.js";
import { FlamePage } from "viewer/flame-page.js";
import { elide } from "viewer/format.js";
import { FunctionsPage } from "viewer/functions.js";
import { HistoryPage } from "viewer/history.js";
import { LivePage } from "viewer/live.js";
import { CallsPage } from "viewer/measured.js";
import { Profile, View } from "viewer/profile.js";
import {
  comparing,
  currentRoute,
  go,
  link,
  opening,
  tellFollowers,
  turningTo,
} from "viewer/route.js";
import { Toolbar } from "viewer/toolbar.js";
import { Field, failure } from "viewer/widgets.js";

/** @import { Route } from "viewer/route.js" */
/** @typedef {{mode: "local" | "hub" | "file", profiles: string[]}} Site */

const PROFILE_PAGES = [
  { name: "", label: "Functions", page: new FunctionsPage() },
  { name: "flame", label: "Flame graph", page: new FlamePage() },
  { name: "files", label: "Files", page: new FilesPage() },
  { name: "calls", label: "Calls", page: new CallsPage() },
];
const OTHER_PAGES = [
  { name: "compare", label: "Compare", modes: ["local", "hub"], page: new ComparePage() },
  { name: "history", label: "History", modes: ["local", "hub"], page: new HistoryPage() },
  { name: "live", label: "Live", modes: ["local"], page: new LivePage() },
];

class Viewer {
  #turns = new Turns();
  #toolbar = new Toolbar();
  #main = html("main", { class: "column" });
  #trouble = html("div");
  #chooser = new Field(
    "Profile",
    "id, last or selector",
    (profile) => go(opening(profile)),
    "profiles",
  );
  #known = html("datalist", { id: "profiles" });
  #profiles = new Questions("profile", (summary, { part }) => new Profile(summary, part));
  /** What the last step showed. @type {{address?: string, page?: string}} */ #before = {};

  /** @param {Site} site */
  constructor(site) {
    this.site = site;
    this.others = OTHER_PAGES.filter(({ modes }) => modes.includes(site.mode));
    this.tabs = [...PROFILE_PAGES, ...this.others].map(({ name, label }) => ({
      name,
      anchor: html(
        "a",
        { onclick: () => name === (currentRoute().page ?? "") && this.show() },
        label,
      ),
    }));
    const anchors = this.tabs.map(({ anchor }) => anchor);
    const picker = html("input", {
      type: "file",
      multiple: true,
      hidden: true,
      onchange: () => {
        this.#upload([...(picker.files ?? [])]);
        picker.value = ""; // or choosing the same file again would be no change
      },
    });
    const openers = [
      this.#chooser.element,
      html(
        "button",
        { class: "button", title: "Or drop it on the page", onclick: () => picker.click() },
        "Open file…",
      ),
      picker,
    ];
    for (const name of [...site.profiles, "last", "last~1"]) this.#know(name);
    fill(
      document.body,
      html(
        "header",
        { class: "top" },
        html("strong", {}, "live", html("span", {}, "grind")),
        html("nav", {}, ...anchors),
        ...(site.mode === "file" ? [] : openers),
        this.#known,
        ...chrome(anchors),
      ),
      this.#trouble,
      this.#toolbar.element,
      this.#main,
    );
    addEventListener("hashchange", () => this.show());
    addEventListener("dragover", (event) => event.preventDefault());
    addEventListener("drop", (event) => {
      event.preventDefault();
      this.#upload([...(event.dataTransfer?.files ?? [])]);
    });
  }

  /** @param {string} value */
  #know(value) {
    this.#known.append(html("option", { value }));
  }

  /** One file opens; two are compared. @param {File[]} files */
  async #upload(files) {
    if (!files.length) return;
    this.#main.ariaBusy = "true";
    try {
      if (this.site.mode === "file")
        throw new Error("An exported page shows one profile. “livegrind web” opens others.");
      const names = [];
      for (const file of files.toSorted((a, b) => a.lastModified - b.lastModified).slice(-2)) {
        names.push((await post("upload", { name: file.name }, file)).profile);
      }
      names.forEach((name) => this.#know(name));
      go(routeFor(names));
    } catch (error) {
      fill(this.#trouble, failure(error));
      this.#main.ariaBusy = "false";
    }
  }

  /** @param {Element} element */
  #mount(element) {
    if (this.#main.firstChild !== element) fill(this.#main, element);
  }

  /** @param {Profile} profile @param {Route} route */
  async #showProfile(profile, route) {
    const { page } = PROFILE_PAGES.find(({ name }) => name === route.page) ?? PROFILE_PAGES[0];
    const view = new View(profile, route);
    this.#toolbar.element.hidden = false;
    this.#toolbar.show(view);
    document.title = `${elide(profile.name, 60)} – livegrind`;
    this.#mount(page.element);
    await page.show(view);
    tellFollowers();
  }

  /** @param {Route} route @param {boolean} arriving  not a step within the page
   * @param {() => boolean} latest */
  async #showPage(route, arriving, latest) {
    const other = this.others.find(({ name }) => name === route.page);
    if (other) {
      document.title = `${other.label} – livegrind`;
      this.#toolbar.element.hidden = true;
      this.#mount(other.page.element);
      await other.page.show(route, arriving);
      return tellFollowers();
    }
    const wanted = { profile: route.profile ?? this.site.profiles[0] ?? "last", part: route.part };
    // What is on screen answers a click at once, while the server says whether it is out of date.
    const held = arriving ? undefined : this.#profiles.held(wanted);
    const [answer, drawn] = await Promise.allSettled([
      this.#profiles.ask(wanted, arriving),
      held && this.#showProfile(held, route),
    ]);
    if (answer.status === "rejected") throw answer.reason;
    if (latest() && (answer.value !== held || drawn.status === "rejected"))
      await this.#showProfile(answer.value, route);
  }

  async show() {
    const latest = this.#turns.take();
    const route = currentRoute();
    const shown = location.hash;
    const arriving = shown === this.#before.address || route.page !== this.#before.page;
    this.#before = { address: shown, page: route.page };
    for (const { name, anchor } of this.tabs) {
      anchor.href = link(turningTo(name));
      anchor.ariaCurrent = name === (route.page ?? "") ? "page" : null;
    }
    this.#chooser.set(route.profile);
    fill(this.#trouble);
    this.#main.ariaBusy = "true";
    try {
      await this.#showPage(route, arriving, latest);
    } catch (error) {
      if (!latest()) return;
      this.#toolbar.element.hidden = true;
      document.title = "livegrind";
      const way =
        route.part && html("a", { class: "message", href: link({ part: "" }) }, "Show all threads");
      fill(this.#main, failure(error), way);
    }
    if (!latest()) return;
    this.#main.ariaBusy = "false";
    this.#main.dataset.shown = shown;
  }
}

/** @param {string[]} profiles @returns {Route} */
function routeFor([first, second]) {
  if (second) return { ...opening(second), ...comparing(first, second) };
  return first ? opening(first) : { page: "history" };
}

try {
  /** @type {Site} */
  const site = await get("site");
  if (!location.hash) history.replaceState(null, "", link(routeFor(site.profiles)));
  await new Viewer(site).show();
} catch (error) {
  fill(document.body, failure(error));
}
