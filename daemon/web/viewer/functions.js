// functions.js - the main page: the list of functions, and two panes about the selected one.

import { allPane, directPane, eventsPane } from "viewer/calls.js";
import { assemblyPane, sourcePane } from "viewer/code.js";
import {
  CALLS,
  INCLUSIVE,
  SELF,
  costColumn,
  countColumn,
  functionColumns,
  swatch,
  widthFor,
} from "viewer/columns.js";
import { Inputs, Turns, fill, html } from "viewer/dom.js";
import { baseName, shortName } from "viewer/format.js";
import { graphPane } from "viewer/graph.js";
import { count, plural } from "viewer/numbers.js";
import { adjust, go, link, turningTo } from "viewer/route.js";
import { matcher } from "viewer/search.js";
import { Table } from "viewer/table.js";
import { treemapPane } from "viewer/treemap.js";
import { Menu, Search, Slot, Switch, message, note, split } from "viewer/widgets.js";

/** @import { Child } from "viewer/dom.js" */
/** @import { Fn, Group, View } from "viewer/profile.js" */
/** @typedef {(view: View, fn: Fn) => Promise<Child[]> | Child[]} Pane */
/** @typedef {{value: string, label: string, help: string, pane: Pane}} Tab */

/** @type {Tab[]} */
const UPPER_TABS = [
  { value: "callers", label: "Callers", help: "Who calls it", pane: directPane("callers") },
  {
    value: "all-callers",
    label: "All callers",
    help: "Every function on a way to it",
    pane: allPane("callers"),
  },
  { value: "map", label: "Callee map", help: "Its callees as nested areas", pane: treemapPane },
  { value: "source", label: "Source", help: "Its cost by line", pane: sourcePane },
  { value: "events", label: "Events", help: "Its cost in every event", pane: eventsPane },
];

/** @type {Tab[]} */
const LOWER_TABS = [
  { value: "callees", label: "Callees", help: "What it calls", pane: directPane("callees") },
  {
    value: "all-callees",
    label: "All callees",
    help: "Every function that runs under it",
    pane: allPane("callees"),
  },
  { value: "graph", label: "Call graph", help: "The costly calls around it", pane: graphPane },
  { value: "assembly", label: "Disassembly", help: "Its cost by instruction", pane: assemblyPane },
];

const NO_PATHS = "Without every call path, a group's inclusive cost is an upper bound.";

const GROUPINGS = [
  { value: "", label: "None" },
  { value: "object", label: "ELF object" },
  { value: "file", label: "Source file" },
  { value: "class", label: "Class" },
  { value: "cycle", label: "Cycle" },
];

class TabbedPane {
  /** @param {string} key  of the route @param {Tab[]} tabs */
  constructor(key, tabs) {
    this.key = key;
    this.tabs = tabs;
    this.switch = new Switch(`${key} pane`, "tabs", tabs, (value) => go({ [key]: value }));
    this.slot = new Slot(`${key} pane`);
    this.element = html("section", { class: "column" }, this.switch.element, this.slot.element);
  }

  /** @param {View} view */
  show(view) {
    const { profile, metric, units, selected, route } = view;
    const tab = this.tabs.find(({ value }) => value === route[this.key]) ?? this.tabs[0];
    this.switch.set(tab.value);
    return this.slot.show([profile, metric, units, selected, tab], () =>
      selected ? tab.pane(view, selected) : [message("This profile holds no functions.")],
    );
  }
}

/** @param {View} view @param {Fn} fn */
function describe(view, fn) {
  const { profile } = view;
  const file = profile.fileOf(fn);
  const place = [file !== "???" && `${file}${fn.line ? `:${fn.line}` : ""}`, profile.objectOf(fn)];
  /** @param {string} label @param {string} value */
  const figure = (label, value) =>
    html("span", {}, html("span", { class: "muted" }, `${label} `), value);
  /** @param {number[]} cost */
  const amount = (cost) => view.describe(cost).replace(/ of the .*/, "");
  return [
    html("h1", { title: fn.name }, swatch(profile.hueOf(fn)), fn.name),
    html(
      "p",
      { class: "figures" },
      profile.summary.has_calls && figure("Inclusive", amount(fn.inclusive)),
      figure("Self", amount(fn.self)),
      fn.calls > 0 && figure("Calls", count(fn.calls)),
      html(
        "a",
        { href: link({ ...turningTo("flame"), ...profile.routeTo(fn), focus: "1" }) },
        "Flame graph",
      ),
    ),
    html("p", { class: "muted" }, place.filter((text) => text && text !== "???").join("  ·  ")),
    note(view.absence),
  ];
}

export class FunctionsPage {
  /** @type {Table<Fn>} */ #list = new Table("functions", "sort");
  /** @type {Table<Group>} */ #groups = new Table("groups");
  #search = new Search("Search functions", () => {
    this.#list.element.focus();
    this.#list.moveTo(0);
  });
  #grouping = new Menu("Group by", (group) => go({ group, in: "" }));
  #turns = new Turns();
  #listInputs = new Inputs();
  #count = html("p", { class: "legend" });
  #title = html("header", { class: "subject" });
  #panes = [new TabbedPane("upper", UPPER_TABS), new TabbedPane("lower", LOWER_TABS)];

  constructor() {
    const tools = html("div", { class: "tools" }, this.#search.element, this.#grouping.element);
    const panes = split("down", 0.45, this.#panes[0].element, this.#panes[1].element);
    this.#groups.element.classList.add("groups");
    this.element = split(
      "across",
      0.48,
      html(
        "section",
        { class: "column" },
        tools,
        this.#groups.element,
        this.#list.element,
        this.#count,
      ),
      html("section", { class: "column" }, this.#title, panes),
    );
  }

  /** @param {View} view */
  async show(view) {
    const latest = this.#turns.take();
    const panes = this.#panes.map((pane) => pane.show(view));
    const grouping = GROUPINGS.find(({ value }) => value === view.route.group) ?? GROUPINGS[0];
    const groups = grouping.value ? await view.profile.groups(grouping.value) : [];
    if (!latest()) return;
    this.#search.set(view.route.q);
    const { profile, metric, units, whole, route } = view;
    if (this.#listInputs.changed(profile, metric, units, whole, grouping, route.in, route.q)) {
      this.#showList(view, this.#showGroups(view, grouping, groups));
    } else {
      this.#list.highlight((fn) => fn === view.selected);
    }
    fill(this.#title, ...(view.selected ? describe(view, view.selected) : []));
    await Promise.all(panes);
  }

  /** @param {View} view @param {typeof GROUPINGS[0]} grouping @param {Group[]} groups
   * @returns {Group | undefined} the chosen one */
  #showGroups(view, grouping, groups) {
    const chosen = groups.find((group) => group.name === view.route.in);
    const shorten = grouping.value === "class" ? shortName : baseName;
    /** @param {Group} group */
    const mark = ({ functions }) =>
      grouping.value === "object" && swatch(view.profile.hueOf(view.profile.fn(functions[0])));
    const inclusive = costColumn(
      view,
      { ...INCLUSIVE, help: "What is spent while any of its functions is on the stack." },
      (/** @type {Group} */ group) => group.inclusive,
      { bound: (group) => group.bound && NO_PATHS },
    );
    this.#grouping.set(GROUPINGS, grouping.value);
    this.#groups.element.hidden = !grouping.value;
    this.#groups.show({
      rows: groups,
      columns: [
        ...(view.profile.summary.has_calls ? [inclusive] : []),
        costColumn(
          view,
          { ...SELF, help: "The sum of the self costs of its functions." },
          (group) => group.self,
        ),
        countColumn(
          { key: "size", label: "Functions", hint: "in the group", optional: true },
          (group) => group.functions.length,
        ),
        {
          key: "name",
          label: grouping.label,
          hint: "click to list its functions, and again for all",
          width: "minmax(170px, 1fr)",
          value: (group) => group.name,
          cell: (group) => html("span", { title: group.name }, mark(group), shorten(group.name)),
        },
      ],
      sort: "self",
      current: (group) => group === chosen,
      onOpen: (group) => go({ in: group === chosen ? "" : group.name }),
      onMove: (group) => adjust({ in: group.name }),
    });
    return chosen;
  }

  /** @param {View} view @param {Group | undefined} group */
  #showList(view, group) {
    const { profile, route } = view;
    const all = profile.summary.functions;
    const matches = matcher(route.q);
    const rows = (group?.functions.map((id) => profile.fn(id)) ?? all).filter((fn) =>
      matches(fn.name),
    );
    const inclusive = costColumn(view, INCLUSIVE, (/** @type {Fn} */ fn) => fn.inclusive);
    const mostCalls = d3.max(all, (fn) => fn.calls) ?? 0;
    const calls = countColumn(CALLS, (/** @type {Fn} */ fn) => fn.calls, widthFor(mostCalls));
    this.#list.show({
      rows,
      columns: [
        ...(profile.summary.has_calls ? [inclusive] : []),
        costColumn(view, SELF, (fn) => fn.self),
        ...(mostCalls ? [calls] : []),
        ...functionColumns(view, (/** @type {Fn} */ fn) => fn, "coloured by ELF object"),
      ],
      sort: view.sort,
      current: (fn) => fn === view.selected,
      empty: route.q ? "No function matches the search." : "Nothing was counted.",
      onOpen: (fn) => go(profile.routeTo(fn)),
      onMove: (fn) => adjust(profile.routeTo(fn)),
    });
    fill(
      this.#count,
      rows.length < all.length && `${count(rows.length)} of `,
      plural(all.length, "function"),
    );
  }
}
