// toolbar.js - the strip above the pages of one profile: what it is, and how its costs are shown.

import { Inputs, fill, html } from "viewer/dom.js";
import { elide } from "viewer/format.js";
import { duration, moment, percent, quantity, words } from "viewer/numbers.js";
import { measure } from "viewer/profile.js";
import { go } from "viewer/route.js";
import { Menu, Switch, warnings } from "viewer/widgets.js";

/** @import { Part, View } from "viewer/profile.js" */

const UNITS = [
  { value: "absolute", label: "Absolute", help: "Counts" },
  { value: "percent", label: "Per cent", help: "Shares of the total" },
  {
    value: "relative",
    label: "Relative",
    help: "Shares of the selected function's inclusive cost",
  },
];

/** Each process, the costliest first, and under it its threads where they were kept apart.
 * @param {View} view */
function partChoices(view) {
  const { parts } = view.profile.summary;
  /** @param {Part[]} some */
  const size = (some) => d3.sum(some, ({ cost }) => view.size(cost));
  const total = size(parts);
  /** @type {Map<number, Part[]>} */
  const processes = new Map();
  for (const part of parts) processes.set(part.pid, [...(processes.get(part.pid) ?? []), part]);
  return [...processes]
    .filter(([pid]) => pid > 0)
    .sort(([, a], [, b]) => size(b) - size(a))
    .flatMap(([pid, threads]) => [
      {
        value: `${pid}.0`,
        label: `${pid} ${elide(threads[0].command, 40)} (${percent(size(threads) / total)})`,
      },
      ...threads
        .filter(({ tid }) => tid && threads.length > 1)
        .map((thread) => ({
          value: `${pid}.${thread.tid}`,
          label: `\u2003thread ${thread.tid} (${percent(size([thread]) / total)})`,
        })),
    ]);
}

/** @param {View} view */
function facts({ profile: { summary }, metric }) {
  const { meta, totals } = summary;
  const total = measure(metric, totals);
  const processor = meta.user_ns + meta.system_ns > 0;
  return [
    `${meta.sampled ? "about " : ""}${metric.over ? percent(total) : quantity(metric, total, words)} ${metric.name}`,
    meta.wall_ns > 0 && `${duration(meta.wall_ns)} wall`,
    processor && `${duration(meta.user_ns)} user, ${duration(meta.system_ns)} system`,
    meta.host,
    meta.start_ns > 0 && moment(meta.start_ns),
    ...Object.entries(meta.labels).map((pair) => pair.join("=")),
    meta.note,
  ]
    .filter(Boolean)
    .join("  ·  ");
}

export class Toolbar {
  #inputs = new Inputs();
  #about = html("p", { class: "about" });
  #event = new Menu("Event", (event) => go({ event }));
  /** Names the chosen function in full, so that no namesake in another thread takes its place. */
  #chosen = {};
  /** The route's part: a process or thread, and then "native" if those functions are shown. */
  #choice = { threads: "", native: "" };
  #part = new Menu("Threads", (part) => go({ ...this.#chosen, part: part + this.#choice.native }));
  #native = new Menu("Functions", (native) => go({ part: this.#choice.threads + native }));
  #units = new Switch("Units", "switch", UNITS, (units) => go({ units }));
  #hints = html("div", { id: "hints", popover: "auto" });
  #hintsButton = html("button", { class: "button muted", popovertarget: "hints" }, "Notes");
  #notes = html("div");
  element = html(
    "div",
    {},
    this.#notes,
    html(
      "div",
      { class: "tools toolbar" },
      this.#about,
      this.#hintsButton,
      this.#hints,
      this.#native.element,
      this.#part.element,
      this.#event.element,
      this.#units.element,
    ),
  );

  /** @param {View} view */
  show(view) {
    this.#chosen = view.named && !view.route.file ? view.profile.routeTo(view.named) : {};
    if (!this.#inputs.changed(view.profile, view.metric, view.units)) return;
    const { metrics, notes, hints, parts, interpreted } = view.profile.summary;
    const { name } = view.profile;
    fill(
      this.#about,
      html("b", {}, elide(name, 70)),
      html("span", { class: "muted" }, `   ${facts(view)}`),
    );
    this.#about.title = `${name}\n${facts(view)}`;
    this.#event.set(
      metrics.map(({ name: value, description }) => ({
        value,
        label: description ? `${value} – ${description}` : value,
      })),
      view.metric.name,
    );
    this.#units.set(view.units);
    this.#part.element.hidden = parts.length < 2;
    const [, threads = "", native = ""] = /^([\d.]*)(.*)$/.exec(view.route.part ?? "") ?? [];
    this.#choice = { threads, native };
    this.#part.set([{ value: "", label: "All" }, ...partChoices(view)], threads);
    this.#native.element.hidden = !interpreted;
    this.#native.set(
      [
        { value: "", label: "The language's own" },
        { value: "native", label: "Native ones too" },
      ],
      native,
    );
    this.#hintsButton.hidden = hints.length === 0;
    fill(this.#hints, ...hints.map((text) => html("p", {}, text)));
    fill(this.#notes, warnings(notes));
  }
}
