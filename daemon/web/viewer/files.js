// files.js - self costs as a tree of file, function and line, with a column for every event.

import { routeToLine } from "viewer/code.js";
import { costColumn, functionName } from "viewer/columns.js";
import { Turns, fill, html } from "viewer/dom.js";
import { baseName } from "viewer/format.js";
import { plural } from "viewer/numbers.js";
import { adjust, digest, go, identityText, link, turningTo } from "viewer/route.js";
import { matcher } from "viewer/search.js";
import { Table } from "viewer/table.js";
import { Search, failure, warnings } from "viewer/widgets.js";

/** @import { Line, SourceFile } from "viewer/code.js" */
/** @import { Cost, Fn, Profile, View } from "viewer/profile.js" */
/** @import { Column } from "viewer/table.js" */
/** @typedef {{file: number, cost: Cost, functions: {function: number, cost: Cost}[]}} FileCosts */

/**
 * @typedef {object} Row
 * @property {string} key  "FILE", "FILE.FUNCTION" or "FILE.FUNCTION.LINE", as digests and a number
 * @property {number} file
 * @property {Row[]} below  those that the search leaves, if it is open
 * @property {string} name
 * @property {Cost} cost
 * @property {Fn} [fn]
 * @property {Line} [line]
 */

/** @param {Row} row */
const depthOf = (row) => row.key.split(".").length - 1;

/** @param {View} view @param {Fn} fn @param {Row} row */
function routeToSource(view, fn, { file, line }) {
  return { ...turningTo(""), upper: "source", ...routeToLine(view, fn, file, line?.line ?? 0) };
}

/** @param {View} view @param {Row} row @param {boolean} open */
function label(view, row, open) {
  const { name, fn, line } = row;
  const indent = { class: "branch", style: `--depth: ${depthOf(row)}` };
  if (line)
    return html(
      "span",
      indent,
      html("span", { class: "line" }, line.line ? String(line.line) : "?"),
      html("code", {}, line.text?.trim()),
    );
  const twisty = html(
    "span",
    { class: "twisty", "aria-label": open ? "open" : "closed" },
    open ? "▾" : "▸",
  );
  if (!fn)
    return html(
      "span",
      { ...indent, title: name },
      twisty,
      html("b", {}, baseName(name)),
      html("span", { class: "muted" }, `  ${name.slice(0, -baseName(name).length)}`),
    );
  const href = link(routeToSource(view, fn, row));
  return html(
    "span",
    indent,
    twisty,
    functionName(view, fn),
    html("a", { href, tabindex: -1 }, "open"),
  );
}

export class FilesPage {
  /** @type {Table<Row>} */ #table = new Table("files", "sort");
  #search = new Search("Search files and functions", () => this.#table.element.focus());
  #trouble = html("div");
  #hidden = html("span", { role: "status" });
  #turns = new Turns();
  /** @type {Profile | undefined} */ #profile;
  /** @type {FileCosts[]} */ #files = [];
  /** @type {Map<number, SourceFile[]>} */ #sources = new Map();
  element = html(
    "section",
    { class: "column" },
    html("div", { class: "tools" }, this.#search.element, this.#hidden),
    this.#trouble,
    this.#table.element,
    html(
      "p",
      { class: "legend" },
      "Self costs. Inlined code counts in the file that it was written in. Right and Left open and close a row.",
    ),
  );

  /** @param {View} view */
  async show(view) {
    const latest = this.#turns.take();
    const open = new Set(view.route.open?.split(" "));
    this.#search.set(view.route.q);
    if (this.#profile !== view.profile) {
      const { files } = await view.profile.ask("files");
      if (!latest()) return;
      [this.#profile, this.#files, this.#sources] = [view.profile, files, new Map()];
    }
    const { rows, hidden } = this.#plant(view, open);
    const opened = rows.flatMap(({ below }) => below).filter(({ key }) => open.has(key));
    const trouble = await this.#addLines(view.profile, opened).then(warnings, failure);
    if (!latest()) return;
    fill(this.#trouble, trouble);
    fill(
      this.#hidden,
      hidden > 0 &&
        `The search hides ${plural(this.#files.length - rows.length, "file")} and ${plural(hidden, "function")}. A file's costs include those hidden.`,
    );
    this.#draw(view, rows, open);
  }

  /** The files and functions that the search leaves, and how many functions it does not.
   * @param {View} view @param {Set<string>} open */
  #plant({ profile, route }, open) {
    const matches = matcher(route.q);
    let hidden = 0;
    /** @type {Row[]} */
    const rows = this.#files.flatMap(({ file, cost, functions }) => {
      const name = profile.summary.files[file];
      const key = digest(name);
      const kept = functions.filter(({ function: id }) =>
        matches(name, baseName(name), profile.fn(id).name),
      );
      hidden += functions.length - kept.length;
      const below = (open.has(key) ? kept : []).map(({ function: id, cost: own }) => {
        const fn = profile.fn(id);
        const word = digest(identityText(profile.identity(fn)));
        return { key: `${key}.${word}`, name: fn.name, file, fn, cost: own, below: [] };
      });
      return kept.length ? [{ key, name, file, cost, below }] : [];
    });
    return { rows, hidden };
  }

  /** @param {Profile} profile @param {Row[]} rows  of functions @returns {Promise<string[]>} warnings */
  async #addLines(profile, rows) {
    const sources = this.#sources;
    const notes = new Set();
    for (const row of rows) {
      const id = row.fn?.id ?? 0;
      if (!sources.has(id)) sources.set(id, (await profile.ask("source", { function: id })).files);
      const source = sources.get(id)?.find(({ file }) => file === row.file);
      if (source?.note) notes.add(source.note);
      row.below = (source?.lines ?? []).flatMap((line) =>
        line.cost ? [{ ...row, key: `${row.key}.${line.line}`, line, cost: line.cost }] : [],
      );
    }
    return [...notes];
  }

  /** @param {View} view @param {Row[]} rows @param {Set<string>} open */
  #draw(view, rows, open) {
    const { metrics, events } = view.profile.summary;
    const shown = metrics.filter(
      (metric) => metric === view.metric || events.includes(metric.name),
    );
    /** @type {Column<Row>[]} */
    const columns = [
      {
        key: "name",
        label: "File, function, line",
        hint: "click to open",
        width: `minmax(${Math.min(380, innerWidth * 0.6)}px, 1fr)`,
        value: (row) => row.line?.line ?? row.name,
        cell: (row) => label(view, row, open.has(row.key)),
      },
      ...shown.map((metric) =>
        costColumn(
          view,
          { key: metric.name, label: metric.name, hint: metric.description },
          (/** @type {Row} */ row) => row.cost,
          { metric },
        ),
      ),
    ];
    /** @param {Row} row @param {boolean} wanted */
    const setOpen = (row, wanted) => {
      const others = [...open].filter((key) => key !== row.key);
      if (!row.line) adjust({ open: (wanted ? [...others, row.key] : others).join(" ") });
    };
    this.#table.element.classList.add("wide");
    this.#table.show({
      rows,
      columns,
      sort: view.metric.name,
      arrange(order) {
        /** @param {Row[]} some @returns {Row[]} */
        const walk = (some) =>
          some.length ? order(some).flatMap((row) => [row, ...walk(row.below)]) : [];
        return walk(rows);
      },
      empty: "Nothing matches.",
      onOpen: (row) =>
        row.line && row.fn
          ? go(routeToSource(view, row.fn, row))
          : setOpen(row, !open.has(row.key)),
      onKey: (row, key) => /^Arrow(Left|Right)$/.test(key) && setOpen(row, key === "ArrowRight"),
    });
  }
}
