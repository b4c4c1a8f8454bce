// files.js - self costs as a tree of file, function and line, with a column for every event.

import { costColumn, functionName } from "viewer/columns.js";
import { Turns, fill, html } from "viewer/dom.js";
import { baseName, matcher } from "viewer/format.js";
import { adjust, go, link } from "viewer/route.js";
import { Table, sortRows } from "viewer/table.js";
import { Search, failure } from "viewer/widgets.js";

/** @import { Line, SourceFile } from "viewer/code.js" */
/** @import { Cost, Fn, Profile, View } from "viewer/profile.js" */
/** @import { Column } from "viewer/table.js" */
/** @typedef {{file: number, cost: Cost, functions: {function: number, cost: Cost}[]}} FileCosts */

/**
 * @typedef {object} Row
 * @property {string} key  "FILE", "FILE.FUNCTION" or "FILE.FUNCTION.LINE"
 * @property {string} name
 * @property {Cost} cost
 * @property {Fn} [fn]
 * @property {Line} [line]
 */

/** @param {Row} row */
const depthOf = (row) => row.key.split(".").length - 1;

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
  const href = link({ page: "", q: "", sort: "", upper: "source", ...view.profile.routeTo(fn) });
  return html(
    "span",
    indent,
    twisty,
    functionName(view, fn),
    html("a", { href, tabindex: -1 }, "open"),
  );
}

export class FilesPage {
  /** @type {Table<Row>} */ #table = new Table("files");
  #search = new Search("Search files and functions", () => this.#table.element.focus());
  #trouble = html("div");
  #turns = new Turns();
  /** @type {Profile | undefined} */ #profile;
  /** @type {FileCosts[]} */ #files = [];
  /** @type {Map<number, SourceFile[]>} */ #sources = new Map();
  element = html(
    "section",
    { class: "column" },
    html("div", { class: "tools" }, this.#search.element),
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
    fill(this.#trouble);
    await this.#fetchLines(view.profile, open).catch((error) =>
      fill(this.#trouble, failure(error)),
    );
    if (latest()) this.#draw(view, open);
  }

  /** @param {Profile} profile @param {Set<string>} open */
  async #fetchLines(profile, open) {
    const sources = this.#sources;
    const ids = [...open]
      .filter((key) => key.includes("."))
      .map((key) => Number(key.split(".")[1]));
    for (const id of ids) {
      if (!sources.has(id)) sources.set(id, (await profile.ask("source", { function: id })).files);
    }
  }

  /** @param {View} view @param {Set<string>} open */
  #draw(view, open) {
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
        width: "minmax(380px, 1fr)",
        value: (row) => row.line?.line ?? row.name,
        cell: (row) => label(view, row, open.has(row.key)),
      },
      ...shown.map((metric) =>
        costColumn(
          view,
          { key: metric.name, label: metric.name, hint: metric.description },
          (/** @type {Row} */ row) => row.cost,
          metric,
        ),
      ),
    ];
    const sort = view.route.sort ?? view.metric.name;
    /** @param {Row} row @param {boolean} wanted */
    const setOpen = (row, wanted) => {
      const others = [...open].filter((key) => key !== row.key);
      if (!row.line) adjust({ open: (wanted ? [...others, row.key] : others).join(" ") });
    };
    this.#table.element.classList.add("wide");
    this.#table.show({
      rows: this.#flatten(view, open, (rows) => sortRows(rows, columns, sort)),
      columns,
      sort,
      presorted: true,
      empty: "Nothing matches.",
      onSort: (key) => adjust({ sort: key }),
      onOpen: (row) =>
        row.line && row.fn
          ? go({ page: "", q: "", sort: "", upper: "source", ...view.profile.routeTo(row.fn) })
          : setOpen(row, !open.has(row.key)),
      onKey: (row, key) => /^Arrow(Left|Right)$/.test(key) && setOpen(row, key === "ArrowRight"),
    });
  }

  /** @param {View} view @param {Set<string>} open @param {(rows: Row[]) => Row[]} order */
  #flatten({ profile, route }, open, order) {
    const matches = matcher(route.q);
    /** @type {Map<string, Row[]>} */
    const below = new Map();
    /** @type {Row[]} */
    const files = [];
    for (const { file, cost, functions } of this.#files) {
      const name = profile.summary.files[file];
      const kept = functions.filter(({ function: id }) =>
        matches(`${name} ${profile.fn(id).name}`),
      );
      if (kept.length) files.push({ key: `${file}`, name, cost });
      if (!open.has(`${file}`)) continue;
      const rows = kept.map(({ function: id, cost: own }) => ({
        key: `${file}.${id}`,
        name: profile.fn(id).name,
        fn: profile.fn(id),
        cost: own,
      }));
      below.set(`${file}`, rows);
      for (const { key, fn } of rows.filter((row) => open.has(row.key))) {
        const lines = this.#sources.get(fn.id)?.find((source) => source.file === file)?.lines ?? [];
        below.set(
          key,
          lines.flatMap((line) =>
            line.cost ? [{ key: `${key}.${line.line}`, name: "", fn, line, cost: line.cost }] : [],
          ),
        );
      }
    }
    /** @param {Row[]} rows @returns {Row[]} */
    const walk = (rows) => order(rows).flatMap((row) => [row, ...walk(below.get(row.key) ?? [])]);
    return walk(files);
  }
}
