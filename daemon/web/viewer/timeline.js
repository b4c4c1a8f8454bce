// timeline.js - one call along its time: what it called and waited for, each under its caller.

import { fill, html, whenSized } from "viewer/dom.js";
import { fitName } from "viewer/format.js";
import { duration } from "viewer/numbers.js";
import { adjust, currentRoute, followRoute, go } from "viewer/route.js";

/** @typedef {{start_ns: number, end_ns: number, depth: number, name: string, style: string}} Slice */

const ROW_HEIGHT = 19;
const NARROWEST = 1;
const TICKS = 8;

export class Timeline {
  #canvas = html("div", { class: "frames" });
  #window = html(
    "div",
    { class: "flame", tabindex: 0, role: "application", "aria-label": "timeline" },
    this.#canvas,
  );
  #status = html("p", { class: "legend status", "aria-live": "polite" });
  element = html("div", { class: "column" }, this.#window, this.#status);

  /** Once on the page, it follows the route's "zoom", which is the number of a slice.
   * @param {Slice[]} slices  in the order of their starts, the whole call first */
  constructor(slices) {
    this.slices = slices;
    this.#window.addEventListener("keydown", ({ key }) => key === "Escape" && adjust({ zoom: "" }));
    this.#window.addEventListener("pointerleave", () => this.#explain());
    whenSized(this.#window, () => this.#draw());
    followRoute(this.element, () => this.#draw());
  }

  #explain() {
    fill(this.#status, "Time runs from left to right. Click zooms, and Esc zooms out.");
  }

  #draw() {
    const full = this.#canvas.clientWidth;
    if (!full) return;
    const { start_ns: from, end_ns: to } =
      this.slices[Number(currentRoute().zoom)] ?? this.slices[0];
    const x = d3.scale
      .linear()
      .domain([from, Math.max(to, from + 1)])
      .range([0, full])
      .clamp(true);
    this.#canvas.replaceChildren();
    for (const tick of x.ticks(TICKS))
      this.#canvas.append(
        html("span", { class: "tick", style: `left: ${x(tick)}px` }, duration(tick)),
      );
    /** How far each row is drawn. Slices within one pixel share a box. @type {number[]} */
    const reached = [];
    this.slices.forEach((slice, at) => {
      const left = x(slice.start_ns);
      const width = Math.max(x(slice.end_ns) - left, NARROWEST);
      const hidden = left + width - (reached[slice.depth] ?? -1) < NARROWEST;
      if (slice.end_ns < from || slice.start_ns > to || hidden) return;
      reached[slice.depth] = left + width;
      this.#canvas.append(this.#box(at, left, width));
    });
    this.#canvas.style.height = `${(reached.length + 1) * ROW_HEIGHT}px`;
    this.#explain();
  }

  /** @param {number} at @param {number} left @param {number} width */
  #box(at, left, width) {
    const { start_ns, end_ns, depth, name, style } = this.slices[at];
    const times = `${duration(end_ns - start_ns)}, after ${duration(start_ns)}`;
    const place = `left: ${left}px; top: ${(depth + 1) * ROW_HEIGHT}px; width: ${width}px`;
    return html(
      "div",
      {
        style: `${place}; ${width < 3 ? "border: 0;" : ""} ${style}`,
        title: name,
        onpointerenter: () => fill(this.#status, html("b", {}, times), `   ${name}`),
        onclick: () => go({ zoom: at ? String(at) : "" }),
      },
      width > 24 && fitName(name, width),
    );
  }
}
