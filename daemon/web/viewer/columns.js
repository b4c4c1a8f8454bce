// columns.js - the columns that several tables share, each with its explanation.

import { html } from "viewer/dom.js";
import { baseName, placeOf, splitName } from "viewer/format.js";
import { count } from "viewer/numbers.js";
import { measure } from "viewer/profile.js";

/** @import { Cost, Fn, Metric, View } from "viewer/profile.js" */
/** @import { Identity } from "viewer/route.js" */
/** @import { Column } from "viewer/table.js" */
/** @typedef {{key: string, label: string, hint: string, help?: string, optional?: boolean}} Heading */

export const INCLUSIVE = {
  key: "inclusive",
  label: "Inclusive",
  hint: "with callees",
  help: "The cost of the function and of all that it calls. Recursion is counted once.",
};
export const SELF = {
  key: "self",
  label: "Self",
  hint: "own code",
  help: "The cost of the function's own instructions. Self costs add up to the total.",
};
export const CALLS = {
  key: "calls",
  label: "Calls",
  hint: "times called",
  optional: true,
  help: "How often it was called while counting. Blank if it was entered before counting began.",
};

/** A track wide enough for a number as long as this one, and its label. @param {number} largest */
export function widthFor(largest, label = "") {
  return `${Math.max(82, count(largest).length * 7.6 + 18, label.length * 7 + 26)}px`;
}

/** A figure over a bar. @param {string} text @param {number} share @param {string} [title] */
export function bar(text, share, title) {
  return html(
    "span",
    {
      class: "bar",
      style: `background-size: ${Math.max(0, Math.min(share || 0, 1)) * 100}%`,
      title,
    },
    text,
  );
}

/**
 * @template Row
 * @param {View} view @param {Heading} heading @param {(row: Row) => Cost | undefined} costOf
 * @param {{metric?: Metric, bound?: (row: Row) => string | false | undefined}} options  `bound`
 *   gives the reason why a row's cost is only an upper bound
 * @returns {Column<Row>}
 */
export function costColumn(view, heading, costOf, { metric = view.metric, bound } = {}) {
  const total = measure(metric, view.profile.summary.magnitudes);
  return {
    ...heading,
    numeric: true,
    width: widthFor(
      view.units !== "absolute" ? 0 : metric.time ? 1e7 : total * (bound ? 10 : 1),
      heading.label,
    ),
    value: (row) => measure(metric, costOf(row) ?? []),
    cell(row) {
      const cost = costOf(row);
      if (!cost) return null;
      if (!measure(metric, cost)) return html("span", { class: "faint" }, "·");
      const why = bound?.(row);
      return bar(
        `${why ? "≤" : ""}${view.text(cost, metric)}`,
        view.share(cost, metric),
        `${view.describe(cost, metric)}${why ? `\n${why}` : ""}`,
      );
    },
  };
}

/**
 * @template Row
 * @param {Heading} heading @param {(row: Row) => number} value @param {string} width
 * @returns {Column<Row>}
 */
export function countColumn(heading, value, width = "92px") {
  return {
    ...heading,
    numeric: true,
    width,
    value,
    cell: (row) => (value(row) ? count(value(row)) : ""),
  };
}

/**
 * @template Row
 * @param {Heading} heading @param {(row: Row) => string} value @param {string} width
 * @returns {Column<Row>}
 */
export function textColumn(heading, value, width) {
  return {
    ...heading,
    width,
    value,
    cell: (row) => html("span", { title: value(row) }, value(row)),
  };
}

/** @param {number} hue */
export function swatch(hue) {
  return html("i", { class: "swatch", style: `--hue: ${hue}` });
}

/** Where room is short, the scope gives way. @param {Identity} identity @param {Element} [mark] */
export function nameCell({ name, file, object }, mark) {
  const [scope, rest] = splitName(name);
  const first = scope && html("span", { class: "scope" }, scope);
  const title = [name, file, object].join("\n");
  return html("span", { class: "name", title }, mark, first, html("span", {}, rest));
}

/** @param {View} view @param {Fn} fn */
export function functionName({ profile }, fn) {
  return nameCell(profile.identity(fn), swatch(profile.hueOf(fn)));
}

/**
 * The name and the place of a function.
 * @template Row
 * @param {(row: Row) => Identity} identityOf @param {string} hint
 * @param {(row: Row) => Element} [mark] @returns {Column<Row>[]}
 */
export function identityColumns(identityOf, hint, mark) {
  /** @param {Row} row */
  const place = (row) => placeOf(identityOf(row));
  return [
    {
      key: "name",
      label: "Function",
      hint,
      help: "A colour tells the ELF object. Code without a symbol goes by its address, or “???”.",
      width: "minmax(190px, 4fr)",
      value: (row) => identityOf(row).name,
      cell: (row) => nameCell(identityOf(row), mark?.(row)),
    },
    {
      key: "place",
      label: "Location",
      hint: "file or object",
      help: "The source file or, without debug information, the ELF object.",
      width: "minmax(100px, 1fr)",
      optional: true,
      value: (row) => baseName(place(row)),
      cell: (row) => html("span", { class: "muted", title: place(row) }, baseName(place(row))),
    },
  ];
}

/** @template Row @param {View} view @param {(row: Row) => Fn} fnOf @param {string} hint */
export function functionColumns({ profile }, fnOf, hint) {
  return identityColumns(
    (/** @type {Row} */ row) => profile.identity(fnOf(row)),
    hint,
    (row) => swatch(profile.hueOf(fnOf(row))),
  );
}
