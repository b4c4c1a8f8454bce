// code.js - annotated source and disassembly. Both are listings: code with its self cost, and under
// it a row for each call made from there.

import { costColumn, functionName } from "viewer/columns.js";
import { html } from "viewer/dom.js";
import { baseName, count, plural } from "viewer/format.js";
import { jumpColumn } from "viewer/jumps.js";
import { go, lastingLink } from "viewer/route.js";
import { Table } from "viewer/table.js";
import { note } from "viewer/widgets.js";

/** @import { Child } from "viewer/dom.js" */
/** @import { Cost, Fn, View } from "viewer/profile.js" */
/** @import { Column } from "viewer/table.js" */
/** @typedef {{function: number, calls: number, cost: Cost}} Call */
/** @typedef {{to: string, taken: number, executed: number}} Jump */
/** @typedef {{line: number, text?: string, cost?: Cost, calls?: Call[]}} Line */
/** @typedef {{file: number, lines: Line[]}} SourceFile */
/** @typedef {Line & {address: string, file: number, target?: string, jumps?: Jump[]}} Instruction */

/**
 * @typedef {object} Row
 * @property {"code" | "call" | "jump" | "gap" | "file"} kind
 * @property {() => Child} text
 * @property {string} [label]  a line number or an address
 * @property {string} [place]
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
    const words = times ? `→ ${plural(times, "call")} to ` : "→ already in ";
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

/** Opens at the costliest row. @param {View} view @param {string} label @param {Row[]} rows @param {Column<Row>[]} columns */
function listing(view, label, rows, columns) {
  /** @param {Row | undefined} row */
  const size = (row) => view.size(row?.cost ?? []);
  const hottest = rows.reduce((best, row) => (size(row) > size(best) ? row : best), rows[0]);
  /** @type {Table<Row>} */
  const table = new Table(label);
  table.element.classList.add("listing");
  const cost = costColumn(
    view,
    { ...COST, label: view.metric.name },
    (/** @type {Row} */ row) => row.cost,
  );
  return table.show({
    rows,
    columns: [{ ...cost, value: undefined }, ...columns],
    rowClass: (row) => `${row.kind} ${row.cost ? "" : "idle"}`,
    current: (row) => row === hottest,
    empty: "No cost was recorded in this function.",
    onOpen({ callee, jump }) {
      const target = jump ? rows.findIndex((row) => row.label === jump.to) : -1;
      if (callee) go(view.profile.routeTo(callee));
      else if (target >= 0) table.moveTo(target);
    },
  }).element;
}

/** @param {View} view @param {SourceFile} source @param {boolean} own @returns {Row[]} */
function sourceRows(view, { file, lines }, own) {
  const path = view.profile.summary.files[file];
  /** @type {Row[]} */
  const rows = own ? [] : [{ kind: "file", text: () => `inlined from ${path}` }];
  lines.forEach(({ line, text, cost, calls }, index) => {
    const skipped = index > 0 && text !== undefined ? line - lines[index - 1].line - 1 : 0;
    const missing = line ? `${baseName(path)}:${line}` : "(no line is known)";
    if (skipped > 0) rows.push({ kind: "gap", text: () => `⋯ ${plural(skipped, "line")}` });
    rows.push({ kind: "code", label: line ? String(line) : "", cost, text: () => text ?? missing });
    rows.push(...callRows(view, calls));
  });
  return rows;
}

/** @param {View} view @param {Fn} fn */
export async function sourcePane(view, fn) {
  /** @type {{files: SourceFile[], note?: string}} */
  const answer = await view.profile.ask("source", { function: fn.id });
  const rows = answer.files.flatMap((source) => sourceRows(view, source, source.file === fn.file));
  const lines = answer.files.flatMap((source) => source.lines);
  const longest = d3.max(lines, ({ text = "" }) => text.replaceAll("\t", "    ").length + 3) ?? 0;
  return [
    note(answer.note),
    listing(view, "source", rows, [
      {
        key: "line",
        label: "Line",
        hint: "number",
        width: "60px",
        numeric: true,
        cell: (row) => row.label,
      },
      {
        key: "code",
        label: "Source",
        hint: view.profile.fileOf(fn),
        width: `minmax(${Math.max(420, longest * MONO_WIDTH)}px, 1fr)`,
        cell: (row) => row.text(),
      },
    ]),
  ];
}

/** @param {View} view @param {Instruction} instruction @returns {Row[]} */
function instructionRows(view, { address, text, file, line, cost, calls, target, jumps = [] }) {
  const place = line ? `${baseName(view.profile.summary.files[file])}:${line}` : "";
  const [mnemonic, operands] = (text ?? "").split(/\s+(.*)/);
  const words = () => html("span", {}, html("b", {}, mnemonic.padEnd(7)), ` ${operands ?? ""}`);
  return [
    { kind: "code", label: address, place, cost, target, text: words },
    ...callRows(view, calls),
    ...jumps.map(jumpRow),
  ];
}

/** @param {View} view @param {Fn} fn */
export async function assemblyPane(view, fn) {
  /** @type {{instructions: Instruction[], note?: string}} */
  const answer = await view.profile.ask("assembly", { function: fn.id });
  const rows = answer.instructions.flatMap((instruction) => instructionRows(view, instruction));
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
        width: "minmax(380px, 2fr)",
        cell: (row) => row.text(),
      },
      {
        key: "place",
        label: "Source",
        hint: "file and line",
        width: "minmax(110px, 0.6fr)",
        cell: (row) => row.place,
      },
    ]),
  ];
}
