// code.js - annotated source and disassembly. Both are listings: code with its self cost, and under
// it a row for each call made from there. They share the route's line, so each follows the other.

import { costColumn, functionName } from "viewer/columns.js";
import { Inputs, html } from "viewer/dom.js";
import { baseName } from "viewer/format.js";
import { jumpColumn } from "viewer/jumps.js";
import { count, plural } from "viewer/numbers.js";
import { adjust, currentRoute, followRoute, go, lastingLink } from "viewer/route.js";
import { Table } from "viewer/table.js";
import { note, warnings } from "viewer/widgets.js";

/** @import { Child } from "viewer/dom.js" */
/** @import { Cost, Fn, View } from "viewer/profile.js" */
/** @import { Route } from "viewer/route.js" */
/** @import { Column } from "viewer/table.js" */
/** @typedef {{function: number, calls: number, cost: Cost}} Call */
/** @typedef {{to: string, taken: number, executed: number}} Jump */
/** @typedef {{line: number, text?: string, cost?: Cost, calls?: Call[]}} Line */
/** @typedef {{file: number, lines: Line[], note?: string}} SourceFile */
/** @typedef {Line & {address: string, file: number, target?: string, jumps?: Jump[]}} Instruction */

/**
 * @typedef {object} Row
 * @property {"code" | "call" | "jump" | "gap" | "file"} kind
 * @property {() => Child} text
 * @property {string} [label]  a line number or an address
 * @property {Route} [at]  what selects it
 * @property {Cost} [cost]
 * @property {Fn} [callee]
 * @property {Jump} [jump]
 * @property {string} [target]  where the instruction can jump to
 */

const MONO_WIDTH = 7.3;
const COST = {
  key: "cost",
  hint: "spent here",
  help: "On a row of code, its self cost. On a row of a call, the inclusive cost of that call.",
};

/** @param {View} view @param {Call[]} calls @returns {Row[]} */
function callRows(view, calls = []) {
  return calls.map(({ function: id, calls: times, cost }) => {
    const callee = view.profile.fn(id);
    const anchor = () =>
      html(
        "a",
        { ...lastingLink(view.profile.routeTo(callee)), tabindex: -1 },
        functionName(view, callee),
      );
    const words = times
      ? `→ ${plural(times, "call")} to `
      : view.profile.summary.meta.sampled
        ? "→ in "
        : "→ already in ";
    return {
      kind: "call",
      cost,
      callee,
      text: () => html("span", { class: "callee" }, words, anchor()),
    };
  });
}

/** @param {Jump} jump @returns {Row} */
function jumpRow(jump) {
  const times = jump.executed
    ? `${count(jump.taken)} of ${plural(jump.executed, "time")}`
    : plural(jump.taken, "time");
  return { kind: "jump", jump, text: () => `↷ taken ${times}, to ${jump.to}` };
}

/** The changes that select a line of a function, which may have been inlined from another file.
 * @param {View} view @param {Fn} fn @param {number} file @param {number} line @returns {Route} */
export function routeToLine({ profile }, fn, file, line) {
  const source = line && file !== fn.file ? profile.summary.files[file] : "";
  return { ...profile.routeTo(fn), source, line: line ? String(line) : "" };
}

/** Opens at the route's instruction, or the costliest row of its line, or the costliest of all.
 * @param {View} view @param {string} label @param {Row[]} rows @param {Column<Row>[]} columns */
function listing(view, label, rows, columns) {
  /** @param {Row} row */
  const size = (row) => view.size(row.cost ?? []);
  /** @param {Row[]} some @returns {Row | undefined} */
  const hottest = (some) => some.reduce((a, b) => (size(b) > size(a) ? b : a), some[0]);
  const inputs = new Inputs();
  /** @type {Table<Row>} */
  const table = new Table(label);
  table.element.classList.add("listing");
  const cost = costColumn(
    view,
    { ...COST, label: view.metric.name },
    (/** @type {Row} */ row) => row.cost,
  );
  /** @param {Route} route */
  const show = ({ source = "", line, address }) => {
    if (!inputs.changed(source, line, address)) return;
    /** @param {Row} row */
    const tied = ({ at }) => !!line && at?.line === line && at.source === source;
    const current =
      rows.find(({ at }) => address && at?.address === address) ??
      hottest(rows.filter(tied)) ??
      hottest(rows);
    table.show({
      rows,
      columns: [{ ...cost, value: undefined }, ...columns],
      rowClass: (row) => `${row.kind} ${row.cost ? "" : "idle"} ${tied(row) ? "tied" : ""}`,
      current: (row) => row === current,
      empty: "No cost was recorded in this function.",
      onMove: ({ at }) => at && adjust(at),
      onOpen({ callee, jump, at }) {
        const target = jump ? rows.findIndex((row) => row.label === jump.to) : -1;
        if (callee) go(view.profile.routeTo(callee));
        else if (target >= 0) table.moveTo(target);
        else if (at) adjust(at);
      },
    });
  };
  followRoute(table.element, show);
  show(currentRoute());
  return table.element;
}

/** A line's number, after its file unless that goes without saying; as a button that opens a pane.
 * @param {Route | undefined} at @param {string} path @param {Route} pane @param {string} title */
function lineButton(at, path, pane, title) {
  if (!at?.line) return null;
  return html(
    "button",
    { class: "place", onclick: () => go({ ...at, ...pane }), tabindex: -1, title },
    path && html("span", {}, baseName(path)),
    `${path && ":"}${at.line}`,
  );
}

/** @param {View} view @param {Fn} fn @param {SourceFile} source @param {boolean} alone @returns {Row[]} */
function sourceRows(view, fn, { file, lines }, alone) {
  const path = view.profile.summary.files[file];
  const title = !file ? "no file is known" : file === fn.file ? path : `inlined from ${path}`;
  /** @type {Row[]} */
  const rows = alone && file === fn.file ? [] : [{ kind: "file", text: () => title }];
  lines.forEach(({ line, text, cost, calls }, index) => {
    const skipped = index > 0 && text !== undefined ? line - lines[index - 1].line - 1 : 0;
    const missing = line ? `${baseName(path)}:${line}` : "(no line is known)";
    if (skipped > 0) rows.push({ kind: "gap", text: () => `⋯ ${plural(skipped, "line")}` });
    const at = routeToLine(view, fn, file, line);
    rows.push({ kind: "code", at, cost, text: () => text ?? missing });
    rows.push(...callRows(view, calls));
  });
  return rows;
}

/** @param {View} view @param {Fn} fn */
export async function sourcePane(view, fn) {
  /** @type {{files: SourceFile[]}} */
  const answer = await view.profile.ask("source", { function: fn.id });
  const alone = answer.files.length < 2;
  const inlines = answer.files.some(({ file }) => file && file !== fn.file);
  const rows = answer.files.flatMap((source) => sourceRows(view, fn, source, alone));
  const lines = answer.files.flatMap((source) => source.lines);
  const longest = d3.max(lines, ({ text = "" }) => text.replaceAll("\t", "    ").length + 3) ?? 0;
  return [
    warnings([...new Set(answer.files.flatMap((source) => source.note ?? []))]),
    listing(view, "source", rows, [
      {
        key: "line",
        label: "Line",
        hint: "number",
        width: inlines ? "130px" : "60px",
        numeric: true,
        cell: ({ at }) =>
          lineButton(at, at?.source ?? "", { lower: "assembly" }, "Show its instructions"),
      },
      {
        key: "code",
        label: "Source",
        hint: alone
          ? view.profile.summary.files[answer.files[0]?.file ?? fn.file]
          : `of ${answer.files.length} files, each under its name`,
        width: `minmax(${Math.max(420, longest * MONO_WIDTH)}px, 1fr)`,
        cell: (row) => row.text(),
      },
    ]),
  ];
}

/** @param {View} view @param {Fn} fn @param {Instruction} instruction @returns {Row[]} */
function instructionRows(view, fn, { address, text, file, line, cost, calls, target, jumps = [] }) {
  const at = { ...routeToLine(view, fn, file, line), address };
  const [mnemonic, operands] = (text ?? "").split(/\s+(.*)/);
  const words = () => html("span", {}, html("b", {}, mnemonic.padEnd(7)), ` ${operands ?? ""}`);
  return [
    { kind: "code", label: address, at, cost, target, text: words },
    ...callRows(view, calls),
    ...jumps.map(jumpRow),
  ];
}

/** @param {View} view @param {Fn} fn */
export async function assemblyPane(view, fn) {
  /** @type {{instructions: Instruction[], note?: string}} */
  const answer = await view.profile.ask("assembly", { function: fn.id });
  const rows = answer.instructions.flatMap((instruction) => instructionRows(view, fn, instruction));
  return [
    note(answer.note),
    listing(view, "disassembly", rows, [
      {
        key: "address",
        label: "Address",
        hint: "as linked",
        width: "minmax(84px, 0.3fr)",
        numeric: true,
        cell: (row) => row.label,
      },
      jumpColumn(rows),
      {
        key: "code",
        label: "Instruction",
        hint: view.profile.objectOf(fn),
        width: "minmax(250px, 2fr)",
        cell: (row) => row.text(),
      },
      {
        key: "place",
        label: "Source",
        hint: "file and line",
        width: "minmax(110px, 0.6fr)",
        cell: ({ at }) =>
          lineButton(
            at,
            at?.source || view.profile.fileOf(fn),
            { upper: "source" },
            "Show its line",
          ),
      },
    ]),
  ];
}
