// measured.js - the Calls page: how long the calls of a function took, which were the slowest, and
// what one of those did. docs/reference/calls.md describes the figures.

import { html } from "viewer/dom.js";
import { Flame } from "viewer/flame.js";
import { fitName, tint } from "viewer/format.js";
import { count, duration, plural } from "viewer/numbers.js";
import { adjust, go } from "viewer/route.js";
import { Table } from "viewer/table.js";
import { Timeline } from "viewer/timeline.js";
import { Menu, Slot, Switch, message, note, split } from "viewer/widgets.js";

/** @import { Profile, View } from "viewer/profile.js" */
/** @import { Column } from "viewer/table.js" */
/** @typedef {{text: string, stack: string | null, calls: number}} Cause */
/** @typedef {{p50: number, p90: number, p99: number, max: number}} Percentiles */
/** @typedef {{key: string, count: number, total_Ir: number, time_ns: number}} Key */
/** @typedef {{time_ns: number, Ir: number, key: string | null, causes: Cause[], timeline: string}} Call */
/**
 * @typedef {object} Measured
 * @property {string} function
 * @property {number} count
 * @property {Percentiles} time_ns
 * @property {Percentiles} Ir
 * @property {Cause[]} causes
 * @property {{from_ns: number, to_ns: number, count: number}[]} histogram
 * @property {Call[]} slowest
 * @property {Key[]} keys
 */
/**
 * @typedef {object} Kept  the answer of the route "kept"
 * @property {{parent: number, name: string, time_ns: number, typical_ns: number}[]} nodes
 * @property {{start_ns: number, end_ns: number, depth: number, function: number, wait?: string}[]} slices
 */

const CAUSES_SHOWN = 3;
const WAIT_HUE = 350;
const DRAWINGS = [
  { value: "", label: "Against typical", help: "A flame graph of its time; red is what is extra" },
  { value: "timeline", label: "Timeline", help: "Its calls and waits, in their order" },
];
/** @type {Record<string, string | undefined>} */
const TIMELINE_NOTES = {
  none: "Only its waits are here. Record with --timeline to see the calls too.",
  wrapped: "The timeline wrapped, and has only the last calls.",
};

/** @template Row @param {string} label @param {string} hint @param {(row: Row) => number} value
 * @param {(value: number) => string} format @returns {Column<Row>} */
function figure(label, hint, value, format) {
  const cell = (/** @type {Row} */ row) => format(value(row));
  return { key: label.toLowerCase(), label, hint, width: "104px", numeric: true, value, cell };
}

/** @template Row @param {string} label @param {string} hint @param {(row: Row) => string} value
 * @returns {Column<Row>} */
function words(label, hint, value) {
  const cell = (/** @type {Row} */ row) => html("span", { title: value(row) }, value(row));
  return { key: label.toLowerCase(), label, hint, width: "minmax(140px, 1fr)", value, cell };
}

/** Heights go by the square root, so that a tail of one in a thousand still shows.
 * @param {Measured} measured */
function histogram({ histogram: bars }) {
  const most = Math.max(...bars.map((bar) => bar.count), 1);
  const marks = [0, bars.length >> 1].map((at) => bars[at]?.from_ns ?? 0);
  return html(
    "figure",
    { class: "histogram", "aria-label": "histogram" },
    html(
      "div",
      {},
      ...bars.map((bar) =>
        html("i", {
          style: `height: ${bar.count && Math.max(3, 100 * Math.sqrt(bar.count / most))}%`,
          title: `${duration(bar.from_ns)} to ${duration(bar.to_ns)}: ${plural(bar.count, "call")}`,
        }),
      ),
    ),
    html(
      "figcaption",
      {},
      ...[...marks, bars.at(-1)?.to_ns ?? 0].map((ns) => html("span", {}, duration(ns))),
    ),
  );
}

/** @param {Measured} measured @param {string} caveat */
function summary(measured, caveat) {
  /** @param {Percentiles} figures @param {(value: number) => string} format */
  const list = (figures, format) =>
    Object.entries(figures)
      .map(([name, value]) => `${name} ${format(value)}`)
      .join("  ·  ");
  const causes = measured.causes.slice(0, CAUSES_SHOWN).map(({ text, stack, calls }) => {
    const share = `, in ${calls} of the ${measured.slowest.length} slowest`;
    return html("p", { title: stack ?? undefined }, html("b", {}, text), share);
  });
  return html(
    "div",
    { class: "measured" },
    html(
      "div",
      {},
      ...causes,
      html("p", {}, `${plural(measured.count, "call")}:  ${list(measured.time_ns, duration)}`),
      html("p", {}, `Instructions:  ${list(measured.Ir, count)}`),
      html("p", { class: "muted" }, caveat),
    ),
    histogram(measured),
  );
}

/** @param {Kept} kept */
function againstTypical({ nodes }) {
  if (nodes[0].time_ns <= 0) return message("The call took no time.");
  const frames = nodes.map(({ parent, name, time_ns, typical_ns }) => {
    const extra = Math.round(55 * Math.max(1 - typical_ns / time_ns || 0, 0));
    return {
      parent,
      name,
      identity: { name, file: "", object: "" },
      size: time_ns,
      style: `background-color: color-mix(in srgb, var(--worse) ${extra}%, var(--unchanged))`,
      describe: () => `${duration(time_ns)}, against ${duration(typical_ns)} in a typical call`,
    };
  });
  return new Flame(frames).element;
}

/** @param {Profile} profile @param {Kept} kept */
function timeline(profile, { slices }) {
  return new Timeline(
    slices.map(({ function: id, wait, ...times }) => {
      const fn = profile.fn(id);
      const style = wait ? tint(WAIT_HUE, 2) : tint(profile.hueOf(fn), id % 3);
      return { ...times, name: wait ? `${wait}, under ${fn.name}` : fn.name, style };
    }),
  ).element;
}

export class CallsPage {
  /** @type {WeakMap<Profile, {note: string, functions: Measured[]}>} */ #answers = new WeakMap();
  /** @type {Table<Call & {rank: number}>} */ #slowest = new Table("slowest calls");
  /** @type {Table<Key>} */ #keys = new Table("keys");
  #slot = new Slot();
  #call = new Slot("the chosen call");
  #function = new Menu("Function", (measured) => go({ measured, call: "", zoom: "" }));
  #drawing = new Switch("Drawing", "switch", DRAWINGS, (drawing) => go({ drawing, zoom: "" }));
  element = html("section", { class: "column" }, this.#slot.element);

  /** @param {Measured} measured */
  #tables({ slowest, keys }) {
    /** @param {{rank: number}} row */
    const choice = ({ rank }) => ({ call: rank > 1 ? String(rank) : "", zoom: "" });
    const keyed = slowest.some(({ key }) => key !== null);
    this.#slowest.show({
      columns: [
        { ...figure("Call", "rank", ({ rank }) => rank, String), width: "56px" },
        figure("Time", "elapsed", (call) => call.time_ns, duration),
        figure("Ir", "instructions", (call) => call.Ir, count),
        words("Mostly", "more than typical", (call) => call.causes[0]?.text ?? ""),
        ...(keyed ? [words("Key", "", (/** @type {Call} */ call) => call.key ?? "")] : []),
      ],
      rows: slowest.map((call, at) => ({ ...call, rank: at + 1 })),
      empty: "No call was as slow as --slower-than.",
      onOpen: (row) => go(choice(row)),
      onMove: (row) => adjust(choice(row)),
    });
    if (!keys.length) return this.#slowest.element;
    this.#keys.show({
      columns: [
        figure("Ir", "in all", (row) => row.total_Ir, count),
        figure("Time", "in all", (row) => row.time_ns, duration),
        figure("Calls", "with this key", (row) => row.count, count),
        words("Key", "", (row) => row.key),
      ],
      rows: keys,
    });
    return split("across", 0.5, this.#slowest.element, this.#keys.element);
  }

  /** @param {View} view */
  async show({ profile, route }) {
    /** @type {{note: string, functions: Measured[]}} */
    const answer = this.#answers.get(profile) ?? (await profile.ask("measured", { part: "" }));
    this.#answers.set(profile, answer);
    const { functions } = answer;
    const measured = functions.find((one) => one.function === route.measured) ?? functions[0];
    await this.#slot.show([profile, measured], () => {
      if (!measured)
        return [message("No calls were measured. Record with “--each-call FUNCTION”.")];
      const names = functions.map(({ function: value }) => ({ value, label: fitName(value, 400) }));
      this.#function.set(names, measured.function);
      const tools = html("div", { class: "tools" }, this.#drawing.element);
      const below = html("div", { class: "column" }, tools, this.#call.element);
      return [
        html("div", { class: "tools" }, this.#function.element),
        summary(measured, answer.note),
        split("down", 0.45, this.#tables(measured), below),
      ];
    });
    if (!measured) return;
    const rank = measured.slowest[Number(route.call) - 1] ? Number(route.call) : 1;
    const drawing = route.drawing === "timeline" ? "timeline" : "";
    this.#slowest.highlight((row) => row.rank === rank);
    this.#drawing.set(drawing);
    await this.#call.show([profile, measured, rank, drawing], async () => {
      const call = measured.slowest[rank - 1];
      if (!call) return [];
      const before = functions.slice(0, functions.indexOf(measured));
      const number = d3.sum(before, ({ slowest }) => slowest.length) + rank - 1;
      /** @type {Kept} */
      const kept = await profile.ask("kept", { part: "", call: String(number) });
      return drawing
        ? [note(TIMELINE_NOTES[call.timeline]), timeline(profile, kept)]
        : [againstTypical(kept)];
    });
  }
}
