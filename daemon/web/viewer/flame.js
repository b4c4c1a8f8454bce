// flame.js - a zoomable flame graph of any tree. The root is at the top, width is cost, and
// siblings are in order of name, so that two graphs of one program look alike.

import { fill, html, whenSized } from "viewer/dom.js";
import { fitName } from "viewer/format.js";
import { percent } from "viewer/numbers.js";
import { adjust, currentRoute, digest, followRoute, go, identityText } from "viewer/route.js";
import { matcher } from "viewer/search.js";

/** @import { Identity, Route } from "viewer/route.js" */

/**
 * @typedef {object} Frame
 * @property {number} parent  an earlier frame; -1 for the root, which is the first
 * @property {string} name
 * @property {Identity} [identity]  of its function; a root that stands for the whole has none
 * @property {number} size
 * @property {string} style  sets its colour
 * @property {() => string} describe
 * @property {() => Route} [route]  where a shift-click leads
 */

const FRAME_HEIGHT = 19;
const NARROWEST = 1.5;

export class Flame {
  /** @type {Frame[]} */ #frames = [];
  /** @type {number[][]} */ #children = [];
  /** @type {Map<number, HTMLElement>} */ #drawn = new Map();
  /** What the route calls each frame: a digest of its path. @type {string[]} */ #words = [];
  #zoom = 0;
  #cursor = 0;
  #query = "";
  #canvas = html("div", { class: "frames" });
  #window = html(
    "div",
    { class: "flame", tabindex: 0, role: "application", "aria-label": "flame graph" },
    this.#canvas,
  );
  #status = html("p", { class: "legend status", "aria-live": "polite" });
  element = html("div", { class: "column" }, this.#window, this.#status);

  /** Once on the page, it follows the route's "zoom" and "q" by itself.
   * @param {Frame[]} frames @param {boolean} widestFirst  in place of the order of names */
  constructor(frames, widestFirst = false) {
    this.#frames = frames;
    this.#children = frames.map(() => []);
    frames.forEach(({ parent }, index) => this.#children[parent]?.push(index));
    for (const siblings of this.#children)
      siblings.sort((a, b) =>
        widestFirst
          ? frames[b].size - frames[a].size
          : d3.ascending(frames[a].name, frames[b].name),
      );
    this.#window.addEventListener("keydown", (event) => this.#key(event));
    this.#window.addEventListener("pointerleave", () => this.#summarise());
    whenSized(this.#window, () => this.#follow(currentRoute()));
    followRoute(this.element, (route) => this.#follow(route));
  }

  #pathWords() {
    if (this.#words.length) return this.#words;
    for (const { parent, identity } of this.#frames)
      this.#words.push(identity ? digest(`${this.#words[parent]}${identityText(identity)}`) : "");
    return this.#words;
  }

  /** @param {Route} route */
  #follow({ zoom, q = "" }) {
    const at = zoom ? this.#pathWords().indexOf(zoom) : 0;
    this.#zoom = this.#frames[at]?.size > 0 ? at : 0;
    this.#cursor = this.#zoom;
    this.#query = q;
    this.#draw();
  }

  /** @returns {(at: number) => boolean} whether the search finds a frame */
  #finder() {
    const matches = matcher(this.#query);
    return (at) => !!this.#frames[at].identity && matches(this.#frames[at].name);
  }

  #draw() {
    const full = this.#canvas.clientWidth;
    if (!full) return;
    const found = this.#finder();
    const above = [];
    for (let at = this.#frames[this.#zoom].parent; at >= 0; at = this.#frames[at].parent)
      above.unshift(at);
    this.#drawn = new Map(above.map((at, depth) => [at, this.#box(at, 0, full, depth, "above")]));

    const scale = full / this.#frames[this.#zoom].size;
    const queue = [{ at: this.#zoom, left: 0, depth: above.length }];
    for (const { at, left, depth } of queue) {
      const { size } = this.#frames[at];
      const look = this.#query && (found(at) ? "match" : "other");
      this.#drawn.set(at, this.#box(at, left, size * scale, depth, look));
      let next = left;
      for (const child of this.#children[at]) {
        const width = Math.max(this.#frames[child].size * scale, 0);
        if (width >= NARROWEST) queue.push({ at: child, left: next, depth: depth + 1 });
        next += width;
      }
    }
    this.#canvas.style.height = `${(queue[queue.length - 1].depth + 1) * FRAME_HEIGHT}px`;
    this.#canvas.replaceChildren();
    for (const box of this.#drawn.values()) this.#canvas.append(box);
    this.#drawn.get(this.#cursor)?.classList.add("cursor");
    this.#summarise();
  }

  /** @param {number} at @param {number} left @param {number} width @param {number} depth @param {string} look */
  #box(at, left, width, depth, look) {
    const { name, style, route } = this.#frames[at];
    return html(
      "div",
      {
        class: look,
        style: `left: ${left}px; top: ${depth * FRAME_HEIGHT}px; width: ${width}px; ${style}`,
        title: name,
        onpointerenter: () => this.#tell(at),
        /** @param {MouseEvent} event */
        onclick: ({ shiftKey }) => (shiftKey && route ? go(route()) : this.#zoomTo(at)),
      },
      width > 24 && fitName(name, width),
    );
  }

  /** @param {number} at */
  #zoomTo(at) {
    go({ zoom: at ? this.#pathWords()[at] : "" });
  }

  /** @param {number} at */
  #tell(at) {
    const { name, describe } = this.#frames[at];
    fill(this.#status, html("b", {}, describe()), `   ${name}`);
  }

  #summarise() {
    if (!this.#query) {
      fill(
        this.#status,
        "Width is cost. Click or Enter zooms, Esc zooms out, Shift-click or O opens the function.",
      );
      return;
    }
    const found = this.#finder();
    const queue = [this.#zoom];
    let covered = 0;
    for (const at of queue) {
      if (found(at)) covered += this.#frames[at].size;
      else for (const child of this.#children[at]) queue.push(child);
    }
    fill(
      this.#status,
      `The matching frames cover ${percent(covered / this.#frames[this.#zoom].size)} of the width.`,
    );
  }

  /** @param {string} key @returns {number | undefined} */
  #neighbour(key) {
    const { parent } = this.#frames[this.#cursor];
    /** @param {number} at */
    const drawnUnder = (at) => (this.#children[at] ?? []).filter((child) => this.#drawn.has(child));
    if (key === "ArrowUp") return parent;
    if (key === "ArrowDown")
      return drawnUnder(this.#cursor).sort(
        (a, b) => this.#frames[b].size - this.#frames[a].size,
      )[0];
    const siblings = drawnUnder(parent);
    return siblings[siblings.indexOf(this.#cursor) + (key === "ArrowLeft" ? -1 : 1)];
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const { route } = this.#frames[this.#cursor];
    if (event.key === "Enter") this.#zoomTo(this.#cursor);
    if (event.key === "Escape") adjust({ zoom: "" });
    if (event.key.toLowerCase() === "o" && route) go(route());
    if (!event.key.startsWith("Arrow")) return;
    event.preventDefault();
    const next = this.#neighbour(event.key) ?? -1;
    const box = this.#drawn.get(next);
    if (!box) return;
    this.#drawn.get(this.#cursor)?.classList.remove("cursor");
    this.#cursor = next;
    box.classList.add("cursor");
    box.scrollIntoView({ block: "nearest" });
    this.#tell(next);
  }
}
