// graph.js - the call graph around a function. The server chooses the nodes and has Graphviz place
// them; drawing is done here, so that it follows the theme and every node is a link.

import { html, svg, whenSized } from "viewer/dom.js";
import { fitName } from "viewer/format.js";
import { brief, plural } from "viewer/numbers.js";
import { lastingLink } from "viewer/route.js";
import { note } from "viewer/widgets.js";

/** @import { Cost, Fn, View } from "viewer/profile.js" */
/** @typedef {{function: number, x: number, y: number, width: number, height: number}} GraphNode */
/** @typedef {{caller: number, callee: number, calls: number, cost: Cost, points: number[][]}} Edge */
/** @typedef {{width: number, height: number, nodes: GraphNode[], edges: Edge[], note?: string}} Graph */

const SMALLEST_READABLE_SCALE = 0.7;

/** @param {View} view @param {GraphNode} node */
function drawNode(view, { function: id, x, y, width, height }) {
  const fn = view.profile.fn(id);
  const share = Math.min(view.share(fn.inclusive) || 0, 1);
  return svg(
    "a",
    {
      ...lastingLink(view.profile.routeTo(fn)),
      class: fn === view.selected ? "node selected" : "node",
      style: `--hue: ${view.profile.hueOf(fn)}`,
      transform: `translate(${x - width / 2} ${y - height / 2})`,
    },
    svg(
      "title",
      {},
      `${fn.name}\ninclusive: ${view.describe(fn.inclusive)}\nself: ${view.describe(fn.self)}`,
    ),
    svg("rect", { class: "box", width, height, rx: 5 }),
    svg("rect", {
      class: "share",
      x: 4,
      y: height - 5,
      width: (width - 8) * share,
      height: 2,
      rx: 1,
    }),
    svg("text", { x: width / 2, y: 15 }, fitName(fn.name, width - 12)),
    svg("text", { class: "figure", x: width / 2, y: 29 }, view.text(fn.inclusive)),
  );
}

/** @param {View} view @param {Edge} edge @param {Edge[]} edges */
function drawEdge(view, { caller, callee, calls, cost, points }, edges) {
  const [start, ...curve] = points;
  // The label goes to the end at which fewer arrows meet.
  const leaving = edges.filter((edge) => edge.caller === caller).length;
  const atHead = edges.filter((edge) => edge.callee === callee).length <= leaving;
  const [x, y] = atHead ? curve[curve.length - 1] : start;
  const place = { x: x + (atHead ? 2 : 5), y: y - 6, class: atHead ? "calls end" : "calls start" };
  const heaviest = view.size(view.selected?.inclusive ?? []);
  const names = [caller, callee].map((id) => view.profile.fn(id).name).join(" → ");
  const arrow = svg(
    "path",
    {
      class: "edge",
      d: `M${start}C${curve.join(" ")}`,
      "stroke-width": 1 + 3 * Math.min(view.size(cost) / heaviest || 0, 1),
      "marker-end": "url(#arrowhead)",
    },
    svg("title", {}, `${names}\n${plural(calls, "call")}\n${view.describe(cost)}`),
  );
  return { arrow, label: calls > 0 && svg("text", place, `${brief(calls)}×`) };
}

function arrowhead() {
  const size = { markerWidth: 10, markerHeight: 10, markerUnits: "userSpaceOnUse" };
  return svg(
    "marker",
    { id: "arrowhead", refX: 1, refY: 5, orient: "auto", ...size },
    svg("path", { d: "M0 0.5L10 5L0 9.5z" }),
  );
}

/** Shows all of the graph if it stays readable, else the selected function's surroundings.
 * @param {Element} frame @param {SVGElement} drawing @param {Graph} graph */
function makeMovable(frame, drawing, { width, height, nodes: [centre] }) {
  const zoom = d3.behavior.zoom().scaleExtent([0.15, 3]);
  const place = () =>
    drawing.setAttribute("transform", `translate(${zoom.translate()}) scale(${zoom.scale()})`);
  d3.select(frame).call(zoom.on("zoom", place));
  whenSized(frame, () => {
    const across = frame.clientWidth - 24;
    const down = frame.clientHeight - 24;
    const scale = Math.max(SMALLEST_READABLE_SCALE, Math.min(1, across / width, down / height));
    /** @param {number} room @param {number} size @param {number} focus */
    const offset = (room, size, focus) =>
      12 +
      (size <= room ? (room - size) / 2 : Math.max(room - size, Math.min(0, room * 0.4 - focus)));
    zoom
      .scale(scale)
      .translate([
        offset(across, width * scale, centre.x * scale),
        offset(down, height * scale, centre.y * scale),
      ]);
    place();
  });
}

/** @param {View} view @param {Fn} fn */
export async function graphPane(view, fn) {
  /** @type {Graph} */
  const graph = await view.profile.ask("graph", { function: fn.id, event: view.metric.name });
  const edges = graph.edges.map((edge) => drawEdge(view, edge, graph.edges));
  const drawing = svg(
    "g",
    {},
    ...edges.map(({ arrow }) => arrow),
    ...edges.map(({ label }) => label),
    ...graph.nodes.map((node) => drawNode(view, node)),
  );
  const frame = html(
    "div",
    { class: "graph" },
    svg("svg", { "aria-label": "call graph" }, arrowhead(), drawing),
  );
  makeMovable(frame, drawing, graph);
  const legend =
    "Boxes give inclusive cost; arrows give calls, and are wider where more is spent. Drag to move, scroll to zoom.";
  return [note(graph.note), frame, html("p", { class: "legend" }, legend)];
}
