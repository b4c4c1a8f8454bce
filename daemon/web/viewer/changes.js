// changes.js - History's section on the functions whose cost per call moved from one release to the
// next, as `livegrind changes` lists them. A row opens the comparison of its two releases.

import { get } from "viewer/api.js";
import { textColumn } from "viewer/columns.js";
import { html } from "viewer/dom.js";
import { count, growth, signed } from "viewer/numbers.js";
import { comparing, go } from "viewer/route.js";
import { Table } from "viewer/table.js";

/** @import { Child } from "viewer/dom.js" */
/** @import { Column } from "viewer/table.js" */

/** @typedef {{key: string, selector: string}} Release */
/** @typedef {{per_call: number, self_per_call: number, stddev: number}} Figures */
/** @typedef {{function: string, before: Figures, after: Figures, change: number, impact: number}} Move */
/** @typedef {{before: Release, after: Release, spread_across: string, functions: Move[]}} Step */
/** @typedef {Move & {step: Step}} Row */

/** @param {string} key @param {string} label @param {string} hint
 * @param {(row: Row) => number} value @param {(row: Row) => Child} cell @returns {Column<Row>} */
const figure = (key, label, hint, value, cell) => ({
  key,
  label,
  hint,
  value,
  cell,
  numeric: true,
  width: "130px",
  optional: key !== "change",
});

/** @param {"before" | "after"} side @param {string} label @param {string} event */
const cost = (side, label, event) =>
  figure(
    side,
    label,
    `${event} per call`,
    (row) => row[side].per_call,
    (row) =>
      html(
        "span",
        { title: `± is the standard deviation across ${row.step.spread_across}` },
        count(row[side].per_call),
        html("span", { class: "muted" }, ` ±${count(row[side].stddev)}`),
      ),
  );

/** @param {Row} row */
const ownMove = ({ before, after }) => after.self_per_call - before.self_per_call;

/** @param {string} event @returns {Column<Row>[]} */
const columns = (event) => [
  textColumn(
    { key: "step", label: "Releases", hint: "newest first" },
    ({ step }) => `${step.before.key} → ${step.after.key}`,
    "minmax(90px, 1fr)",
  ),
  textColumn(
    { key: "name", label: "Function", hint: "with its callees" },
    (row) => row.function,
    "minmax(120px, 3fr)",
  ),
  figure(
    "change",
    "Change",
    "per call",
    ({ change }) => change,
    ({ change }) => html("span", { class: change > 0 ? "worse" : "better" }, growth(change)),
  ),
  figure(
    "impact",
    "Of total",
    "over all its calls",
    ({ impact }) => impact,
    ({ impact }) => growth(impact),
  ),
  cost("before", "Before", event),
  cost("after", "After", event),
  figure("own", "In itself", "not in callees", ownMove, (row) => signed(ownMove(row), count)),
];

/** @param {Child} text */
const heading = (text) => html("p", { class: "tools sum" }, html("b", {}, "Changes"), text);

/** Nothing if the profiles are all of one release. A failure leaves the rest of the page alone.
 * @param {string} filter  a selector @param {string} by  a label, as a selector's key
 * @param {string} name  that label, as the page shows it @returns {Promise<Element[]>} */
export async function changesSection(filter, by, name) {
  /** @type {{event: string, steps: Step[]}} */
  let answer;
  try {
    answer = await get("changes", { filter, by });
  } catch (error) {
    return [heading(`The releases cannot be compared: ${/** @type {Error} */ (error).message}`)];
  }
  if (!answer.steps.length) return [];
  const rows = answer.steps.flatMap((step) => step.functions.map((move) => ({ ...move, step })));
  const moved = `moved by more than its spread from one ${name} to the next`;
  if (!rows.length) return [heading(`No function ${moved}.`)];
  /** @type {Table<Row>} */
  const table = new Table("changes");
  const { element } = table.show({
    rows,
    columns: columns(answer.event),
    onOpen: ({ step }) =>
      go({ ...comparing(step.before.selector, step.after.selector), event: answer.event }),
  });
  return [heading(`Each function whose cost per call ${moved}.`), element];
}

/** The same behind a button, for so many profiles that the rest of the page should not wait.
 * @param {string} filter @param {string} by @param {string} name */
export function changesOnRequest(filter, by, name) {
  const button = html("button", {}, `Compare each ${name} with the one before`);
  const offer = heading(button);
  button.addEventListener("click", async () => {
    button.replaceWith("Comparing…");
    const section = await changesSection(filter, by, name);
    offer.replaceWith(...(section.length ? section : [heading(`There is only one ${name}.`)]));
  });
  return [offer];
}
