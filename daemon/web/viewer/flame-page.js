// flame-page.js - the flame graph of a profile's call paths: whole or for one function, and from
// the callers down or, inverted, from the code that ran up to its callers.

import { html } from "viewer/dom.js";
import { Flame } from "viewer/flame.js";
import { fitName, tint } from "viewer/format.js";
import { plural } from "viewer/numbers.js";
import { go, selecting, turningTo } from "viewer/route.js";
import { Menu, Search, Slot, Switch, message, note } from "viewer/widgets.js";

/** @import { Frame } from "viewer/flame.js" */
/** @import { Cost, View } from "viewer/profile.js" */
/** @typedef {{parent: number, function: number, calls: number, cost: Cost}} TreeNode */
/** @typedef {{nodes: TreeNode[], note?: string}} CallTree */

const DIRECTIONS = [
  { value: "", label: "Top down", help: "Callers above their callees" },
  {
    value: "1",
    label: "Inverted",
    help: "Self cost at the top, and under it the callers that caused it",
  },
];

/** @param {View} view @param {TreeNode} node @returns {Frame} */
function toFrame(view, { parent, function: id, calls, cost }) {
  const describe = () => `${view.describe(cost)}${calls ? `, ${plural(calls, "call")}` : ""}`;
  const frame = { parent, size: view.size(cost), describe };
  if (id < 0) return { ...frame, name: "all", style: "background: var(--unchanged)" };
  const fn = view.profile.fn(id);
  const identity = view.profile.identity(fn);
  return {
    ...frame,
    name: fn.name,
    identity,
    style: tint(view.profile.hueOf(fn) + ((id * 37) % 21) - 10, ((id * 13) % 7) / 3),
    route: () => ({ ...turningTo(""), ...selecting(identity) }),
  };
}

export class FlamePage {
  #slot = new Slot();
  #search = new Search("Highlight functions");
  #direction = new Switch("Direction", "switch", DIRECTIONS, (inverted) =>
    go({ inverted, zoom: "" }),
  );
  #root = new Menu("Root", (focus) => go({ focus, zoom: "" }));
  element = html(
    "section",
    { class: "column" },
    html(
      "div",
      { class: "tools" },
      this.#search.element,
      this.#direction.element,
      this.#root.element,
    ),
    this.#slot.element,
  );

  /** @param {View} view */
  async show(view) {
    const { profile, metric, units, whole, selected, route } = view;
    const inverted = route.inverted ? "1" : "";
    const root = route.focus ? selected : undefined;
    const roots = selected ? [{ value: "1", label: fitName(selected.name, 250) }] : [];
    this.#search.set(route.q);
    this.#direction.set(inverted);
    this.#root.set([{ value: "", label: "Whole program" }, ...roots], root ? "1" : "");
    const absence = root && view.absence;
    await this.#slot.show([profile, metric, units, whole, root, inverted, absence], async () => {
      if (absence) return [message(absence)];
      /** @type {CallTree} */
      const tree = await profile.ask("tree", { function: root?.id, inverted, event: metric.name });
      if (view.size(tree.nodes[0].cost) <= 0)
        return [message(`There is no ${metric.name} to draw.`)];
      const flame = new Flame(
        tree.nodes.map((node) => toFrame(view, node)),
        !!inverted,
      );
      return [note(tree.note), flame.element];
    });
  }
}
