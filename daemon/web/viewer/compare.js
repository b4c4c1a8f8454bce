// compare.js - the difference of two profiles, as a table and as a coloured flame graph.

import { get } from "viewer/api.js";
import { nameCell, textColumn, widthFor } from "viewer/columns.js";
import { fill, html } from "viewer/dom.js";
import { Flame } from "viewer/flame.js";
import { baseName, count, matcher, percent, signed } from "viewer/format.js";
import { go, opening } from "viewer/route.js";
import { Table } from "viewer/table.js";
import { Field, Menu, Search, Slot, Switch, message, note } from "viewer/widgets.js";

/** @import { Route } from "viewer/route.js" */
/** @import { Column } from "viewer/table.js" */
/** @typedef {{name: string, object: string, calls: number, self: number, inclusive: number}} Side */
/** @typedef {{name: string, old?: Side, new?: Side}} Pair */
/** @typedef {"self" | "inclusive" | "calls"} Figure */

/**
 * @typedef {object} Diff
 * @property {string[]} events
 * @property {string} event
 * @property {boolean} rate
 * @property {{total: number}} old
 * @property {{total: number}} new
 * @property {string[]} warnings
 * @property {string} [note]
 * @property {Pair[]} functions
 * @property {{parent: number, function: number, old: number, new: number}[]} nodes
 */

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
function growth(before, after) {
  if (before === after) return "";
  return before ? signed((after - before) / before, percent) : "new";
}

/** @param {number} change @param {string} text */
function tinted(change, text) {
  return html("span", { class: change > 0 ? "worse" : "better" }, text);
}

/** @param {Diff} diff @param {Figure} figure @param {string} label @returns {Column<Pair>[]} */
function figureColumns(diff, figure, label) {
  const format = diff.rate && figure !== "calls" ? percent : count;
  /** @param {Pair} pair @param {"old" | "new"} side */
  const of = (pair, side) => pair[side]?.[figure] ?? 0;
  /** @param {Pair} pair */
  const change = (pair) => of(pair, "new") - of(pair, "old");
  const widest = Math.max(diff.old.total, diff.new.total) / (figure === "calls" ? 10 : 1);
  const number = { numeric: true, width: widthFor(widest * 10, `Δ ${label}`) };
  /** @param {"old" | "new"} side @returns {Column<Pair>} */
  const plain = (side) => ({
    ...number,
    key: `${figure}-${side}`,
    label,
    hint: side,
    value: (pair) => of(pair, side),
    cell: (pair) => html("span", { class: "muted" }, pair[side] ? format(of(pair, side)) : "–"),
  });
  return [
    {
      ...number,
      key: figure,
      label: `Δ ${label}`,
      hint: "new − old",
      help: "Red is more, blue is less. Sorts by the size of the change, either way.",
      value: (pair) => Math.abs(change(pair)),
      cell: (pair) => tinted(change(pair), signed(change(pair), format)),
    },
    {
      key: `${figure}-growth`,
      label: "%",
      hint: "of the old",
      numeric: true,
      width: "96px",
      value: (pair) => change(pair) / of(pair, "old") || 0,
      cell: (pair) =>
        tinted(change(pair), pair.new ? growth(of(pair, "old"), of(pair, "new")) : "gone"),
    },
    ...(figure === "self" ? [plain("old"), plain("new")] : []),
  ];
}

/** @param {Route} route @param {Pair} pair @returns {Route} */
function routeTo(route, pair) {
  const profile = (pair.new ? route.new : route.old) ?? "";
  return { ...opening(profile), fn: (pair.new ?? pair.old)?.name };
}

/** @param {Table<Pair>} list @param {Diff} diff @param {Route} route */
function table(list, diff, route) {
  const matches = matcher(route.q);
  return list.show({
    rows: diff.functions.filter(({ name }) => matches(name)),
    columns: [
      ...figureColumns(diff, "self", "Self"),
      ...figureColumns(diff, "inclusive", "Inclusive"),
      ...figureColumns(diff, "calls", "Calls"),
      {
        key: "name",
        label: "Function",
        hint: "matched across builds",
        width: "minmax(220px, 3fr)",
        value: ({ name }) => name,
        cell: ({ name }) => nameCell(name),
      },
      textColumn(
        { key: "object", label: "Object", hint: "ELF file" },
        (pair) => baseName((pair.new ?? pair.old)?.object ?? ""),
        "minmax(100px, 1fr)",
      ),
    ],
    sort: "self",
    empty: "No function matches the search.",
    onOpen: (pair) => go(routeTo(route, pair)),
  }).element;
}

/** @param {Diff} diff @param {Route} route @param {"old" | "new"} side */
function flame(diff, route, side) {
  const frames = diff.nodes.map((node) => {
    const pair = diff.functions[node.function];
    const change = (node.new - node.old) / Math.max(node.new, node.old) || 0;
    const tint = `var(--${change > 0 ? "worse" : "better"}-fill) ${100 * Math.sqrt(Math.abs(change))}%`;
    return {
      parent: node.parent,
      name: pair?.name ?? "all",
      size: node[side],
      style: `background-color: color-mix(in srgb, ${tint}, var(--unchanged))`,
      describe: () =>
        `${count(node.old)} → ${count(node.new)} ${diff.event}  ${growth(node.old, node.new)}`,
      route: pair && routeTo(route, pair),
    };
  });
  return frames[0].size > 0
    ? new Flame(frames).element
    : message(`There is no ${diff.event} to draw.`);
}

/** @param {Diff} diff @param {string | undefined} per */
function headline({ old: { total: before }, new: { total: after }, event, rate }, per) {
  const format = rate ? percent : count;
  const what = `${event}${per && !rate ? ` per call of ${per}` : ""}`;
  return [
    html(
      "h1",
      {},
      `${format(before)} → ${format(after)} ${what}  `,
      tinted(after - before, growth(before, after)),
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
    old: new Field("Old", "id, last~1 or version=7.0", (old) => go({ old, zoom: "" }), "profiles"),
    new: new Field(
      "New",
      "id, last or version=7.2",
      (value) => go({ new: value, zoom: "" }),
      "profiles",
    ),
    per: new Field("Per call of", "function", (per) => go({ per, zoom: "" })),
  };
  #event = new Menu("Event", (event) => go({ event, zoom: "" }));
  #shape = new Switch("Shown as", "switch", SHAPES, (shape) => go({ shape, zoom: "" }));
  #search = new Search("Search functions");
  #title = html("header", { class: "subject" });
  #slot = new Slot();
  /** @type {Table<Pair>} */ #table = new Table("differences");
  /** @type {{key: string, answer: Promise<Diff>} | undefined} */ #latest;
  element = html(
    "section",
    { class: "column" },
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

  /** @param {Route} route */
  show(route) {
    const { old, new: newer, per, event, shape = "", q } = route;
    const key = JSON.stringify([old, newer, per, event]);
    for (const [name, field] of Object.entries(this.#fields)) field.set(route[name]);
    this.#shape.set(shape);
    this.#search.set(q);
    return this.#slot.show([key, shape, !shape && q], async () => {
      if (this.#latest?.key !== key) {
        this.#title.hidden = this.#event.element.hidden = true;
        if (!old || !newer)
          return [
            message(
              "Name two profiles, or two releases with selectors such as service=cache,version=7.2. Dropping two files here works too.",
            ),
          ];
        this.#latest = { key, answer: get("diff", { old, new: newer, per, event }) };
      }
      const diff = await this.#latest.answer.catch((error) => {
        this.#latest = undefined;
        throw error;
      });
      if (this.#latest?.key === key) this.#describe(diff, per);
      const warnings = diff.warnings.map(note);
      if (shape !== "old" && shape !== "new") return [...warnings, table(this.#table, diff, route)];
      return [...warnings, note(diff.note), flame(diff, route, shape)];
    });
  }

  /** @param {Diff} diff @param {string | undefined} per */
  #describe(diff, per) {
    this.#title.hidden = this.#event.element.hidden = false;
    this.#event.set(
      diff.events.map((value) => ({ value, label: value })),
      diff.event,
    );
    fill(this.#title, ...headline(diff, per));
  }
}
