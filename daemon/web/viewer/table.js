// table.js - the sortable table behind every list. Only the rows in sight exist as elements, so its
// speed does not depend on its length. For that, all rows have one height.

import { fill, html, whenSized } from "viewer/dom.js";
import { adjust, currentRoute, followRoute } from "viewer/route.js";

/** @import { Child } from "viewer/dom.js" */

const ROW_HEIGHT = 22;
const SPARE_ROWS = 3;
let tableCount = 0;
/** Made when first needed, since that takes milliseconds. @type {Intl.Collator | undefined} */
let collator;

/** @param {string} a @param {string} b */
function compare(a, b) {
  return (collator ??= new Intl.Collator("en", { numeric: true })).compare(a, b);
}

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} key  names the column in links
 * @property {string} label
 * @property {string} hint  a few words, always shown under the label
 * @property {string} [help]  the whole explanation, shown on hover
 * @property {string} width  a CSS grid track that begins with its least width in pixels
 * @property {boolean} [numeric]
 * @property {boolean} [optional]  left out where the table is too narrow, the last one first
 * @property {(row: Row, index: number) => Child} cell
 * @property {(row: Row) => number | string} [value]  makes the column sortable
 */

/**
 * @template Row
 * @typedef {object} Contents
 * @property {Column<Row>[]} columns
 * @property {Row[]} rows
 * @property {string} [sort]  unless the route says otherwise: a column's key, where a leading "-"
 *   reverses its natural order
 * @property {(row: Row) => boolean} [current]  finds the row to highlight and bring into sight
 * @property {(row: Row) => string} [rowClass]
 * @property {string} [empty]  what to say when there are no rows
 * @property {(row: Row) => void} [onOpen]  a click, or Enter
 * @property {(row: Row) => void} [onMove]  the cursor keys
 * @property {(row: Row, key: string) => void} [onKey]  any other key
 * @property {(order: (rows: Row[]) => Row[]) => Row[]} [arrange]  for rows that are sorted in groups
 */

/** @template Row @param {Column<Row>[]} columns @param {string} sort */
function sortValue(columns, sort) {
  return columns.find(({ key }) => key === sort.replace(/^-/, ""))?.value;
}

/** @template Row @param {Column<Row>[]} columns */
function leastWidth(columns) {
  return d3.sum(columns, ({ width }) => Number(width.match(/[\d.]+/)));
}

/** Numbers go largest first, and text from A to Z.
 * @template Row @param {Row[]} rows @param {Column<Row>[]} columns @param {string} sort */
function sortRows(rows, columns, sort) {
  const value = sortValue(columns, sort);
  if (!value) return rows;
  const sign = sort.startsWith("-") ? -1 : 1;
  return rows
    .map((row) => ({ row, by: value(row) }))
    .sort(({ by: a }, { by: b }) =>
      typeof a === "number" ? sign * (Number(b) - a || 0) : sign * compare(a, String(b)),
    )
    .map(({ row }) => row);
}

/** @template Row */
export class Table {
  /** @type {Contents<Row>} */ #contents = { columns: [], rows: [] };
  /** @type {Row[]} */ #rows = [];
  #cursor = -1;
  /** Where the rows are scrolled to, and how much of them shows. Kept, since asking forces a layout. */
  #top = 0;
  #height = 0;
  /** @type {Map<number, Element>} */ #drawn = new Map();
  #sort = "";
  #sortKey;
  #width = Infinity;
  /** Those that there is room for. @type {Column<Row>[]} */ #columns = [];
  #id = `table-${++tableCount}`;
  #head = html("div", { class: "row head", role: "row" });
  #body = html("div", { class: "body", role: "rowgroup" });

  /** @param {string} label @param {string} sortKey  under which the route keeps its order */
  constructor(label, sortKey = `sort-${label.replaceAll(" ", "-")}`) {
    this.#sortKey = sortKey;
    this.element = html(
      "div",
      { class: "table", role: "grid", tabindex: 0, "aria-label": label },
      this.#head,
      this.#body,
    );
    this.element.addEventListener("scroll", () => {
      this.#top = this.element.scrollTop;
      this.#drawRows();
    });
    this.element.addEventListener("keydown", (event) => this.#key(event));
    followRoute(this.element, () => this.#wantedSort() !== this.#sort && this.show(this.#contents));
    whenSized(this.element, () => {
      this.#width = this.element.clientWidth;
      if (this.#roomFor().length !== this.#columns.length) this.#drawColumns();
      const scrolled = this.element.scrollTop > 0;
      this.#top = this.element.scrollTop;
      this.#height = this.element.clientHeight - this.#head.offsetHeight;
      if (scrolled) this.#drawRows();
      else this.#reveal(true);
    });
  }

  /** @param {Contents<Row>} contents */
  show(contents) {
    const { columns, rows, current, arrange } = contents;
    const [earlierRow, earlierSort] = [this.#rows[this.#cursor], this.#sort];
    this.#contents = contents;
    this.#sort = this.#wantedSort();
    /** @param {Row[]} some */
    const order = (some) => sortRows(some, columns, this.#sort);
    this.#rows = arrange ? arrange(order) : order(rows);
    const { length } = this.#rows;
    this.#cursor = current ? this.#rows.findIndex(current) : Math.min(this.#cursor, length - 1);
    this.element.setAttribute("aria-rowcount", String(length + 1));
    this.#body.style.height = `${length * ROW_HEIGHT}px`;
    this.#drawColumns();
    const reordered = this.#height > 0 && this.#sort !== earlierSort;
    if (reordered || this.#top > length * ROW_HEIGHT) this.element.scrollTop = this.#top = 0;
    if (current && !reordered && this.#rows[this.#cursor] !== earlierRow) this.#reveal(true);
    else this.#drawRows();
    return this;
  }

  /** Highlights another row, and leaves the rest as it is. @param {(row: Row) => boolean} current */
  highlight(current) {
    const index = this.#rows.findIndex(current);
    this.#contents.current = current;
    if (index === this.#cursor) return;
    this.#cursor = index;
    this.#reveal(true);
  }

  /** @param {number} index */
  moveTo(index) {
    this.#cursor = Math.max(0, Math.min(index, this.#rows.length - 1));
    this.#reveal(false);
    if (this.#rows.length) this.#contents.onMove?.(this.#rows[this.#cursor]);
  }

  #wantedSort() {
    const { columns, sort = "" } = this.#contents;
    const wanted = currentRoute()[this.#sortKey] ?? "";
    return sortValue(columns, wanted) ? wanted : sort;
  }

  #roomFor() {
    let { columns } = this.#contents;
    for (const spare of columns.filter(({ optional }) => optional).reverse())
      if (leastWidth(columns) > this.#width) columns = columns.filter((other) => other !== spare);
    return columns;
  }

  /** Leaves the rows to be drawn again. */
  #drawColumns() {
    this.#columns = this.#roomFor();
    this.element.style.setProperty("--columns", this.#columns.map(({ width }) => width).join(" "));
    this.element.style.setProperty("--least-width", `${leastWidth(this.#columns)}px`);
    this.#drawHead();
    this.#drawn.clear();
    fill(this.#body, !this.#rows.length && html("p", { class: "empty" }, this.#contents.empty));
  }

  #drawHead() {
    const focused = [...this.#head.children].findIndex((cell) => cell.matches(":focus-within"));
    fill(this.#head, ...this.#columns.map((column) => this.#header(column)));
    this.#head.children[focused]?.querySelector("button")?.focus();
  }

  /** @param {Column<Row>} column */
  #header({ key, label, hint, help, numeric, value }) {
    const sort = this.#sort;
    const sorted = sort === key || sort === `-${key}`;
    const byNumber = this.#rows.length > 0 && typeof value?.(this.#rows[0]) === "number";
    const order = (sort === key) === byNumber ? "descending" : "ascending";
    const next = sort === key ? `-${key}` : key;
    const onclick = () => adjust({ [this.#sortKey]: next });
    const words = [html("b", {}, label), html("small", {}, hint)];
    return html(
      "div",
      {
        role: "columnheader",
        class: numeric && "numeric",
        title: help ?? hint,
        "aria-sort": sorted && order,
      },
      value ? html("button", { onclick }, ...words) : html("span", {}, ...words),
    );
  }

  /** @param {boolean} centred */
  #reveal(centred) {
    const room = this.#height - ROW_HEIGHT;
    const top = Math.max(this.#cursor, 0) * ROW_HEIGHT;
    if (this.#height > 0 && (top < this.#top || top > this.#top + room)) {
      const edge = top < this.#top ? top : top - room;
      this.element.scrollTop = centred ? top - room / 2 : edge;
      this.#top = this.element.scrollTop;
    }
    this.#drawRows();
  }

  #drawRows() {
    if (this.#height <= 0) return;
    const first = Math.max(0, Math.floor(this.#top / ROW_HEIGHT) - SPARE_ROWS);
    const end = Math.ceil((this.#top + this.#height) / ROW_HEIGHT) + SPARE_ROWS;
    for (const [index, element] of this.#drawn) {
      if (index >= first && index < end) continue;
      element.remove();
      this.#drawn.delete(index);
    }
    for (let index = Math.min(end, this.#rows.length) - 1; index >= first; index--) {
      const element = this.#drawn.get(index) ?? this.#row(this.#rows[index], index);
      if (!element.parentNode) this.#body.insertBefore(element, this.#drawn.get(index + 1) ?? null);
      element.ariaSelected = index === this.#cursor ? "true" : null;
      this.#drawn.set(index, element);
    }
    this.#body.style.paddingTop = `${Math.min(first, this.#rows.length) * ROW_HEIGHT}px`;
    this.element.setAttribute("aria-activedescendant", `${this.#id}-${this.#cursor}`);
  }

  /** @param {Row} row @param {number} index */
  #row(row, index) {
    const { rowClass, onOpen } = this.#contents;
    /** @param {MouseEvent & {target: Element}} event */
    const onclick = ({ target }) => {
      if (target.closest("a, button") || getSelection()?.type === "Range") return;
      this.#cursor = index;
      this.#drawRows();
      onOpen?.(row);
    };
    return html(
      "div",
      {
        id: `${this.#id}-${index}`,
        class: `row ${rowClass?.(row) ?? ""}`,
        role: "row",
        "aria-rowindex": index + 2,
        onclick,
      },
      ...this.#columns.map(({ key, numeric, cell }) =>
        html(
          "div",
          { role: "gridcell", class: numeric && "numeric", "data-column": key },
          cell(row, index),
        ),
      ),
    );
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    if (event.target !== this.element || event.altKey || event.ctrlKey || event.metaKey) return;
    const page = Math.floor(this.#height / ROW_HEIGHT) - 1;
    /** @type {Record<string, number | undefined>} */
    const steps = {
      ArrowDown: 1,
      j: 1,
      ArrowUp: -1,
      k: -1,
      PageDown: page,
      PageUp: -page,
      End: Infinity,
      Home: -Infinity,
    };
    const step = steps[event.key];
    const row = this.#rows[this.#cursor];
    if (step) {
      event.preventDefault();
      this.moveTo(this.#cursor + step);
    } else if (row && event.key === "Enter") {
      this.#contents.onOpen?.(row);
    } else if (row) {
      this.#contents.onKey?.(row, event.key);
    }
  }
}
