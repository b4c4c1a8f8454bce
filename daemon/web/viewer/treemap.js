// treemap.js - the callee map: a function as a box that holds the boxes of its callees, with areas
// in proportion to inclusive cost. What is left bare in a box is its self cost.

import { fill, html, whenSized } from "viewer/dom.js";
import { LETTER_WIDTH, fitName, tint } from "viewer/format.js";
import { go } from "viewer/route.js";
import { message, note } from "viewer/widgets.js";

/** @import { CallTree } from "viewer/flame-page.js" */
/** @import { Cost, Fn, View } from "viewer/profile.js" */
/** @typedef {d3.layout.treemap.Node & {fn?: Fn, cost: Cost, size: number, children?: Box[]}} Box */

const MOST_BOXES = 600;
const SMALLEST_SIDE = 5;
const LABEL_HEIGHT = 17;

/** @param {View} view @param {CallTree} tree @returns {Box} */
function nest(view, { nodes }) {
  const boxes = nodes.map(({ function: id, cost }) => ({
    fn: view.profile.fn(id),
    cost,
    size: view.size(cost),
    children: /** @type {Box[]} */ ([]),
  }));
  nodes.forEach(({ parent }, index) => boxes[parent]?.children.push(boxes[index]));
  // d3 sizes a box by its children, so the self cost goes in as a child that is not drawn.
  // Its own sorting would order the boxes of a first layout unlike those of the next.
  for (const { size, children } of boxes) {
    const rest = size - d3.sum(children, (child) => child.size);
    if (children.length && rest > 0) children.push({ cost: [], size: rest });
    children.sort((a, b) => a.size - b.size);
  }
  return boxes[0];
}

/** @param {Box} box */
function hasLabel({ dx = 0, dy = 0 }) {
  return dx > 44 && dy > LABEL_HEIGHT * 2;
}

/** @param {View} view @param {Box} box */
function drawBox(view, box) {
  const { fn, cost, x, y, dx = 0, dy = 0, depth = 0, children } = box;
  if (!fn || dx < SMALLEST_SIDE || dy < SMALLEST_SIDE) return null;
  const labelled = children?.length ? hasLabel(box) : dx > 30 && dy > LABEL_HEIGHT;
  const [label, figure] = labelled ? [fitName(fn.name, dx), view.text(cost)] : ["", ""];
  const open = () => go(view.profile.routeTo(fn));
  const colour = tint(view.profile.hueOf(fn) + ((fn.id * 37) % 29) - 14, depth % 3);
  return html(
    "div",
    {
      role: "link",
      tabindex: labelled && 0,
      title: `${fn.name}\n${view.describe(cost)}`,
      style: `left: ${x}px; top: ${y}px; width: ${dx}px; height: ${dy}px; ${colour}`,
      onclick: open,
      /** @param {KeyboardEvent} event */
      onkeydown: ({ key }) => key === "Enter" && open(),
    },
    labelled && html("span", {}, label),
    labelled && (label + figure).length * LETTER_WIDTH < dx && html("small", {}, figure),
  );
}

/** @param {View} view @param {Fn} fn */
export async function treemapPane(view, fn) {
  /** @type {CallTree} */
  const tree = await view.profile.ask("tree", {
    function: fn.id,
    event: view.metric.name,
    limit: MOST_BOXES,
  });
  if (view.size(tree.nodes[0].cost) <= 0)
    return [message(`This function has no ${view.metric.name} to draw.`)];
  const root = nest(view, tree);
  const map = html("div", { class: "treemap" });
  /** @type {() => d3.layout.Treemap<Box>} */
  const treemap = d3.layout.treemap;
  const layout = treemap()
    .value((box) => Math.max(box.size, 0))
    .sort(() => 0)
    .padding((box) => [hasLabel(box) ? LABEL_HEIGHT : 3, 2, 2, 3]);
  whenSized(map, () => {
    const boxes = layout.size([map.clientWidth, map.clientHeight]).nodes(root);
    fill(map, ...boxes.map((box) => drawBox(view, box)));
  });
  const legend =
    "Each box holds its callees; area is inclusive cost, and the bare part is self cost.";
  return [note(tree.note), map, html("p", { class: "legend" }, legend)];
}
