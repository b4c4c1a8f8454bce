// compare.js - the difference of two profiles, as a table and as a coloured flame graph.

import { Questions } from "viewer/api.js";
import { identityColumns, widthFor } from "viewer/columns.js";
import { Turns, fill, html } from "viewer/dom.js";
import { Flame } from "viewer/flame.js";
import { count, growth, percent, quantity, signed } from "viewer/numbers.js";
import { go, opening, selecting } from "viewer/route.js";
import { matcher } from "viewer/search.js";
import { Table } from "viewer/table.js";
import {
  Field,
  Menu,
  Search,
  Slot,
  Switch,
  failure,
  message,
  note,
  warnings,
} from "viewer/widgets.js";

/** @import { Identity, Route } from "viewer/route.js" */
/** @import { Column } from "viewer/table.js" */
/** @typedef {Identity & {calls: number, self: number, inclusive: number}} Side */
/** @typedef {{name: string, old?: Side, new?: Side}} Pair */
/** @typedef {"self" | "inclusive" | "calls"} Figure */

/**
 * @typedef {object} Diff
 * @property {string[]} events
 * @property {string} event
 * @property {boolean} rate
 * @property {boolean} time
 * @property {boolean} has_calls
 * @property {string} [per]
 * @property {boolean} trimmed
 * @property {{total: number}} old
 * @property {{total: number}} new
 * @property {string[]} warnings
 * @property {string} [note]
 * @property {Pair[]} functions
 * @property {{parent: number, function: number, old: number, new: number}[]} nodes
 */

const INVITATION =
  "Name two profiles, or two releases with selectors such as service=cache,version=7.2. Dropping two files here works too.";
const TRIMMED = "The outermost frames are left out, because the two name them differently.";
const SHAPES = [
  { value: "", label: "Table" },
  { value: "new", label: "Flame graph", help: "With the widths of the new profile" },
  {
    value: "old",
    label: "Old flame graph",
    help: "With the widths of the old profile, to see what has gone",
  },
];

/** @param {number} before @param {number} after */
function grown(before, after) {
  return before === after ? "" : growth((after - before) / Math.abs(before));
}

/** @param {Diff} diff @returns {(value: number) => string} */
const formatOf = (diff) => (diff.rate ? percent : (value) => quantity(diff, value));

/** Each has at least one side. @param {Pair} pair */
const sideOf = (pair) => /** @type {Side} */ (pair.new ?? pair.old);

/** @param {Pair} pair @returns {Identity} */
const identityOf = (pair) => ({ ...sideOf(pair), name: pair.name });

/** @param {number} change @param {string} text */
function tinted(change, text) {
  return html("span", { class: change > 0 ? "worse" : "better" }, text);
}

/** @param {Diff} diff @param {Figure} figure @param {string} label @returns {Column<Pair>[]} */
function figureColumns(diff, figure, label) {
  const format = figure === "calls" ? count : formatOf(diff);
  /** @param {Pair} pair @param {"old" | "new"} side */
  const of = (pair, side) => pair[side]?.[figure] ?? 0;
  /** @param {Pair} pair */
  const change = (pair) => of(pair, "new") - of(pair, "old");
  const total = diff.time ? 1e7 : Math.max(diff.old.total, diff.new.total);
  const widest = total / (figure === "calls" ? 10 : 1);
  const number = { numeric: true, width: widthFor(widest * 10, `Δ ${label}`) };
  /** @param {"old" | "new"} side @returns {Column<Pair>} */
  const plain = (side) => ({
    ...number,
    key: `${figure}-${side}`,
    label,
    hint: side,
    optional: true,
    value: (pair) => of(pair, side),
    cell: (pair) => html("span", { class: "muted" }, pair[side] ? format(of(pair, side)) : "–"),
  });
  return [
    {
      ...number,
      key: figure,
      label: `Δ ${label}`,
      hint: "new − old",
      optional: figure !== "self",
      help: "Red is more, blue is less. Sorts by the size of the change, either way.",
      value: (pair) => Math.abs(change(pair)),
      cell: (pair) => tinted(change(pair), signed(change(pair), format)),
    },
    {
      key: `${figure}-growth`,
      label: "%",
      hint: "of the old",
      numeric: true,
      width: "84px",
      optional: figure !== "self",
      value: (pair) => change(pair) / of(pair, "old") || 0,
      cell: (pair) =>
        tinted(change(pair), pair.new ? grown(of(pair, "old"), of(pair, "new")) : "gone"),
    },
    ...(figure === "self" ? [plain("old"), plain("new")] : []),
  ];
}

/** @param {Route} route @param {Pair} pair @returns {Route} */
function routeTo(route, pair) {
  const profile = (pair.new ? route.new : route.old) ?? "";
  return { ...opening(profile), ...selecting(sideOf(pair)) };
}

/** @param {Table<Pair>} list @param {Diff} diff @param {Route} route */
function table(list, diff, route) {
  const matches = matcher(route.q);
  return list.show({
    rows: diff.functions.filter(({ name }) => matches(name)),
    columns: [
      ...figureColumns(diff, "self", "Self"),
      ...(diff.has_calls ? figureColumns(diff, "inclusive", "Inclusive") : []),
      ...(diff.has_calls ? figureColumns(diff, "calls", "Calls") : []),
      ...identityColumns(identityOf, "matched across builds"),
    ],
    sort: "self",
    empty: "No function matches the search.",
    onOpen: (pair) => go(routeTo(route, pair)),
  }).element;
}

/** @param {Diff} diff @param {Route} route @param {"old" | "new"} side */
function flame(diff, route, side) {
  const format = (/** @type {number} */ value) => quantity(diff, value);
  const frames = diff.nodes.map((node) => {
    const pair = diff.functions[node.function];
    const change = (node.new - node.old) / Math.max(node.new, node.old) || 0;
    const tint = `var(--${change > 0 ? "worse" : "better"}-fill) ${100 * Math.sqrt(Math.abs(change))}%`;
    return {
      parent: node.parent,
      name: pair?.name ?? "all",
      identity: pair && identityOf(pair),
      size: node[side],
      style: `background-color: color-mix(in srgb, ${tint}, var(--unchanged))`,
      describe: () =>
        `${format(node.old)} → ${format(node.new)} ${diff.event}  ${grown(node.old, node.new)}`,
      route: pair && (() => routeTo(route, pair)),
    };
  });
  return frames[0].size > 0
    ? new Flame(frames).element
    : message(`There is no ${diff.event} to draw.`);
}

/** @param {Diff} diff */
function headline(diff) {
  const { event, rate, per } = diff;
  const [before, after] = [diff.old.total, diff.new.total];
  const format = formatOf(diff);
  const what = `${event}${per && !rate ? ` per call of ${per}` : ""}`;
  return [
    html(
      "h1",
      {},
      `${format(before)} → ${format(after)} ${what}  `,
      tinted(after - before, grown(before, after)),
    ),
    html(
      "p",
      { class: "muted" },
      "Red is more, blue is less.",
      !per &&
        " If the two did different amounts of work, name a function that is called once per request in “Per call of”.",
    ),
  ];
}

export class ComparePage {
  #fields = {
    old: new Field("Old", "id, last~1 or version=7.0", (old) => go({ old }), "profiles"),
    new: new Field("New", "id, last or version=7.2", (value) => go({ new: value }), "profiles"),
    per: new Field("Per call of", "function", (per) => go({ per })),
  };
  #event = new Menu("Event", (event) => go({ event }));
  #shape = new Switch("Shown as", "switch", SHAPES, (shape) => go({ shape }));
  #search = new Search("Search functions");
  #title = html("header", { class: "subject" });
  #slot = new Slot();
  /** @type {Table<Pair>} */ #table = new Table("differences", "sort");
  #turns = new Turns();
  #warnings = html("div");
  /** @type {Questions<Diff>} */ #diffs = new Questions("diff", (diff) => diff);
  element = html(
    "section",
    { class: "column" },
    this.#warnings,
    html(
      "div",
      { class: "tools" },
      ...Object.values(this.#fields).map(({ element }) => element),
      this.#event.element,
      this.#shape.element,
      this.#search.element,
    ),
    this.#title,
    this.#slot.element,
  );

  /** @param {Route} route @param {boolean} arriving */
  async show(route, arriving) {
    const latest = this.#turns.take();
    const { old, new: newer, per, event, shape = "", q } = route;
    for (const [name, field] of Object.entries(this.#fields)) field.set(route[name]);
    this.#shape.set(shape);
    this.#search.set(q);
    // The event and the function may have been chosen for other profiles.
    const wanted = { old, new: newer, per, event, lenient: 1 };
    if (arriving) this.#clear();
    const diff =
      old && newer ? await this.#diffs.ask(wanted, arriving).catch(failure) : message(INVITATION);
    if (!latest()) return;
    if (diff instanceof Element) {
      this.#clear();
      await this.#slot.show([], () => [diff]);
      return;
    }
    this.#describe(diff);
    await this.#slot.show([diff, shape, !shape && q], () =>
      shape === "old" || shape === "new"
        ? [note(diff.note), diff.trimmed && note(TRIMMED), flame(diff, route, shape)]
        : [table(this.#table, diff, route)],
    );
  }

  #clear() {
    this.#title.hidden = this.#event.element.hidden = true;
    fill(this.#warnings);
    this.#slot.show([], () => []);
  }

  /** @param {Diff} diff */
  #describe(diff) {
    this.#title.hidden = this.#event.element.hidden = false;
    this.#event.set(
      diff.events.map((value) => ({ value, label: value })),
      diff.event,
    );
    fill(this.#warnings, warnings(diff.warnings));
    fill(this.#title, ...headline(diff));
  }
}
