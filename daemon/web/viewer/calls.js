// calls.js - the panes that list a function's callers and callees, and its costs by event.

import {
  INCLUSIVE,
  SELF,
  bar,
  costColumn,
  countColumn,
  functionColumns,
  textColumn,
  widthFor,
} from "viewer/columns.js";
import { percent, quantity } from "viewer/numbers.js";
import { measure } from "viewer/profile.js";
import { go } from "viewer/route.js";
import { Table } from "viewer/table.js";
import { note } from "viewer/widgets.js";

/** @import { Pane } from "viewer/functions.js" */
/** @import { Cost, Fn, Metric, View } from "viewer/profile.js" */
/** @import { Column } from "viewer/table.js" */
/** @typedef {{function: number, calls: number, distance: number, cost: Cost, recursive?: boolean}} Relative */
/** @typedef {"callers" | "callees"} Side */

const NESTED = "These calls nest, so their cost is an upper bound.";
const WORDS = {
  callers: {
    cost: {
      hint: "spent for it",
      help: "The inclusive cost of the selected function when called from this one.",
    },
    direct: "calls the selected one",
    all: "leads to the selected one",
    empty: "Nothing calls it: it is where a thread, a signal handler or the counting began.",
  },
  callees: {
    cost: {
      hint: "spent in it",
      help: "The inclusive cost of this function when called from the selected one.",
    },
    direct: "called by the selected one",
    all: "reached from the selected one",
    empty: "It calls nothing.",
  },
};

/** @param {View} view @param {Relative[]} rows @returns {Column<Relative>[]} */
function directColumns(view, rows) {
  if (!view.profile.summary.functions.some(({ calls }) => calls)) return [];
  /** @param {Relative} row */
  const perCall = ({ cost, calls }) => (calls && !view.metric.over ? view.size(cost) / calls : 0);
  const widest = rows.reduce((most, row) => Math.max(most, perCall(row)), 0);
  return [
    countColumn(
      { key: "calls", label: "Calls", hint: "how many" },
      (row) => row.calls,
      widthFor(d3.max(rows, (row) => row.calls) ?? 0),
    ),
    {
      ...countColumn(
        { key: "each", label: "Per call", hint: "cost ÷ calls", optional: true },
        perCall,
        widthFor(widest),
      ),
      cell: (row) => !!perCall(row) && quantity(view.metric, perCall(row)),
    },
  ];
}

/** @param {View} view @param {Side} side @param {Relative[]} rows @param {boolean} direct */
function relatives(view, side, rows, direct) {
  const words = WORDS[side];
  /** @type {Table<Relative>} */
  const table = new Table(direct ? side : `all ${side}`);
  const distance = {
    key: "distance",
    label: "Distance",
    hint: "1 is direct",
    help: "The fewest calls that lie between the two.",
  };
  const cost = costColumn(
    view,
    { key: "cost", label: view.metric.name, ...words.cost },
    (/** @type {Relative} */ row) => row.cost,
    { bound: (row) => row.recursive && NESTED },
  );
  return table.show({
    rows,
    columns: [
      cost,
      ...(direct
        ? directColumns(view, rows)
        : [countColumn(distance, (/** @type {Relative} */ row) => row.distance, "78px")]),
      ...functionColumns(
        view,
        (row) => view.profile.fn(row.function),
        direct ? words.direct : words.all,
      ),
    ],
    sort: "cost",
    empty: view.profile.summary.has_calls ? words.empty : "This profile records no calls.",
    onOpen: (row) => go(view.profile.routeTo(view.profile.fn(row.function))),
  }).element;
}

/** @param {Side} side @returns {Pane} */
export function directPane(side) {
  return async (view, fn) => {
    const answer = await view.profile.ask("calls", { function: fn.id });
    return [relatives(view, side, answer[side], true)];
  };
}

/** @param {Side} side @returns {Pane} */
export function allPane(side) {
  return async (view, fn) => {
    const answer = await view.profile.ask(`all-${side}`, { function: fn.id });
    return [note(answer.note), relatives(view, side, answer.functions, false)];
  };
}

/** @param {View} view @param {Fn} fn */
export function eventsPane(view, fn) {
  /** @param {typeof SELF} heading @param {Cost} cost @returns {Column<Metric>[]} */
  const pair = (heading, cost) => [
    {
      ...heading,
      numeric: true,
      width: widthFor(
        d3.max(view.profile.summary.metrics, (metric) => measure(metric, cost)) ?? 0,
        heading.label,
      ),
      value: (metric) => (metric.over ? 0 : measure(metric, cost)),
      cell: (metric) => !metric.over && quantity(metric, measure(metric, cost)),
    },
    {
      key: `${heading.key}-share`,
      label: "%",
      hint: view.units === "relative" ? "of inclusive" : "of the total",
      numeric: true,
      width: "84px",
      cell: (metric) =>
        bar(
          percent(view.share(cost, metric)),
          view.share(cost, metric),
          view.describe(cost, metric),
        ),
    },
  ];
  /** @type {Table<Metric>} */
  const table = new Table("events");
  table.show({
    rows: view.profile.summary.metrics,
    columns: [
      textColumn(
        { key: "event", label: "Event", hint: "click to choose" },
        (metric) => metric.name,
        "100px",
      ),
      ...(view.profile.summary.has_calls ? pair(INCLUSIVE, fn.inclusive) : []),
      ...pair(SELF, fn.self),
      textColumn(
        { key: "meaning", label: "Meaning", hint: "what is counted" },
        (metric) => metric.description,
        "minmax(260px, 1fr)",
      ),
    ],
    current: (metric) => metric === view.metric,
    onOpen: (metric) => go({ event: metric.name }),
  });
  return [table.element];
}
