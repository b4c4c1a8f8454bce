// history.js - the stored profiles, as a chart over time and as a list. A range of the chart, or a
// whole series such as one release, is a selector, and opens as the sum of its profiles.

import { get } from "viewer/api.js";
import { chart } from "viewer/chart.js";
import { countColumn, swatch, textColumn } from "viewer/columns.js";
import { html } from "viewer/dom.js";
import { brief, count, duration, moment, nthHue, plural } from "viewer/format.js";
import { go, link, opening } from "viewer/route.js";
import { Table } from "viewer/table.js";
import { Field, Menu, Slot, Switch, message, note } from "viewer/widgets.js";

/** @import { Route } from "viewer/route.js" */

/**
 * @typedef {object} Entry
 * @property {string} id
 * @property {string} service
 * @property {string} host
 * @property {string} command
 * @property {string} note
 * @property {Record<string, string>} labels
 * @property {number} start_ns
 * @property {number} end_ns
 * @property {number} wall_ns
 * @property {boolean} sampled
 * @property {Record<string, number>} totals
 */

const MOST_ENTRIES = 2000;
const MOST_LEGEND_ENTRIES = 12;
const SCALES = [
  { value: "", label: "Total", help: "The whole cost of each profile" },
  {
    value: "second",
    label: "Per second",
    help: "Divided by the time counted, for profiles of different lengths",
  },
];

/** @param {Entry} entry */
const timeOf = (entry) => entry.end_ns / 1e6;

/** @param {string[]} values */
const distinct = (values) => [...new Set(values)];

/** @param {string[]} values */
const choices = (values) => values.map((value) => ({ value, label: value }));

/** @param {(string | false | undefined)[]} terms */
const selector = (...terms) => terms.filter(Boolean).join(",");

/** @param {Entry[]} rows @param {string} event */
function list(rows, event) {
  /** @param {Entry} entry */
  const remarks = ({ labels, note: text, sampled }) =>
    [sampled ? "sampled" : "", ...Object.entries(labels).map((pair) => pair.join("=")), text]
      .filter(Boolean)
      .join("  ");
  /** @type {Table<Entry>} */
  const table = new Table("profiles");
  return table.show({
    rows,
    columns: [
      {
        key: "time",
        label: "Ended",
        hint: "local time",
        width: "150px",
        value: timeOf,
        cell: (entry) => moment(entry.end_ns),
      },
      {
        key: "id",
        label: "Id",
        hint: "its first digits",
        width: "112px",
        cell: (entry) => html("code", {}, entry.id.slice(0, 12)),
      },
      textColumn(
        { key: "service", label: "Service", hint: "its name" },
        (entry) => entry.service,
        "minmax(100px, 1fr)",
      ),
      textColumn(
        { key: "host", label: "Host", hint: "where it ran" },
        (entry) => entry.host,
        "minmax(100px, 1fr)",
      ),
      countColumn(
        { key: "total", label: event, hint: "total" },
        (entry) => entry.totals[event] ?? 0,
        "140px",
      ),
      {
        key: "wall",
        label: "Counted",
        hint: "wall time",
        numeric: true,
        width: "90px",
        value: (entry) => entry.wall_ns,
        cell: (entry) => entry.wall_ns > 0 && duration(entry.wall_ns),
      },
      textColumn(
        { key: "labels", label: "Labels", hint: "and note" },
        remarks,
        "minmax(140px, 2fr)",
      ),
      textColumn(
        { key: "command", label: "Command", hint: "what was profiled" },
        (entry) => entry.command,
        "minmax(140px, 2fr)",
      ),
    ],
    sort: "time",
    empty: "No profile was stored in the selected range.",
    onOpen: ({ id }) => go(opening(id)),
  }).element;
}

/** @param {Entry[]} entries @param {string} event @param {string} profile  their selector */
function sum(entries, event, profile) {
  const total = d3.sum(entries, ({ totals }) => totals[event] ?? 0);
  return html(
    "p",
    { class: "tools sum" },
    html("b", {}, `${plural(entries.length, "profile")}, ${count(total)} ${event}`),
    entries.length > 0 &&
      html("a", { class: "button primary", href: link(opening(profile)) }, "Open their sum"),
    html("span", { class: "muted" }, "Drag across the chart to select a range."),
  );
}

/** @param {string} by @param {string[]} series @param {(name: string) => string} selectorOf */
function legend(by, series, selectorOf) {
  const [older, newer] = series.filter(Boolean).slice(-2);
  const difference =
    newer && link({ page: "compare", old: selectorOf(older), new: selectorOf(newer) });
  return html(
    "p",
    { class: "tools keys" },
    html("span", { class: "muted" }, by),
    ...series
      .slice(0, MOST_LEGEND_ENTRIES)
      .map((name, index) =>
        html(
          "a",
          { href: !!name && link(opening(selectorOf(name))), title: "Open the sum of this series" },
          swatch(nthHue(index)),
          name || "(none)",
        ),
      ),
    difference &&
      html("a", { class: "button", href: difference }, `Compare ${older} with ${newer}`),
  );
}

export class HistoryPage {
  #service = new Menu("Service", (service) => go({ service, range: "" }));
  #filter = new Field("Filter", "since=2h,host=web-17", (filter) => go({ filter, range: "" }));
  #event = new Menu("Event", (event) => go({ event }));
  #by = new Menu("Colour by", (by) => go({ by }));
  #scale = new Switch("Scale", "switch", SCALES, (scale) => go({ scale }));
  #slot = new Slot();
  /** @type {Set<string>} */ #services = new Set();
  element = html(
    "section",
    { class: "column" },
    html(
      "div",
      { class: "tools" },
      ...[this.#service, this.#filter, this.#event, this.#by, this.#scale].map(
        ({ element }) => element,
      ),
    ),
    this.#slot.element,
  );

  /** @param {Route} route */
  show(route) {
    this.#filter.set(route.filter);
    this.#scale.set(route.scale ?? "");
    return this.#slot.show([], async () => {
      const filter = selector(route.service && `service=${route.service}`, route.filter);
      /** @type {{profiles: Entry[]}} */
      const { profiles } = await get("history", { filter, limit: MOST_ENTRIES });
      for (const { service } of profiles) if (service) this.#services.add(service);
      if (route.service) this.#services.add(route.service);
      this.#service.set(
        [{ value: "", label: "All" }, ...choices([...this.#services].sort())],
        route.service ?? "",
      );
      this.#event.element.hidden = this.#by.element.hidden = !profiles.length;
      if (profiles.length)
        return this.#draw(
          profiles.toSorted((a, b) => timeOf(a) - timeOf(b)),
          route,
          filter,
        );
      return [
        message(
          filter
            ? "No stored profile matches."
            : "Nothing is stored yet. Make a profile with “livegrind attach PID --for 10s”, or drop a Callgrind, Cachegrind, pprof or livegrind file on this page.",
        ),
      ];
    });
  }

  /** @param {Entry[]} entries  oldest first @param {Route} route */
  #choose(entries, route) {
    const events = distinct(entries.toReversed().flatMap(({ totals }) => Object.keys(totals)));
    const labels = distinct(entries.flatMap((entry) => Object.keys(entry.labels)));
    const keys = distinct(["service", "host", ...labels]);
    const several = distinct(entries.map(({ service }) => service)).length > 1;
    const event = events.find((name) => name === route.event) ?? events[0];
    const by =
      keys.find((key) => key === route.by) ??
      (several ? "service" : labels.includes("version") ? "version" : "host");
    this.#event.set(choices(events), event);
    this.#by.set(choices(keys), by);
    return { event, by };
  }

  /** @param {Entry[]} entries  oldest first @param {Route} route @param {string} filter */
  #draw(entries, route, filter) {
    const { event, by } = this.#choose(entries, route);
    // Exact and sampled profiles count different events, and are never summed together.
    const charted = entries.filter(({ totals }) => event in totals);
    const points = charted.map((entry) => {
      const value = entry.totals[event] / (route.scale ? entry.wall_ns / 1e9 || Infinity : 1);
      const series = (by === "service" || by === "host" ? entry[by] : entry.labels[by]) ?? "";
      return {
        time: timeOf(entry),
        value,
        series,
        title: `${moment(entry.end_ns)}  ${series}\n${brief(value)} ${event}`,
      };
    });
    const series = distinct(points.map((point) => point.series));
    const range = route.range?.split("-").map(Number);
    const [since, until] = range ?? [
      Math.floor(points[0].time),
      Math.ceil(points[points.length - 1].time) + 1,
    ];
    /** @param {Entry} entry */
    const inRange = (entry) => !range || (timeOf(entry) >= since && timeOf(entry) < until);
    const during = selector(filter, `since=@${since / 1000}`, `until=@${until / 1000}`);
    return [
      entries.length === MOST_ENTRIES &&
        note(
          `These are the newest ${count(MOST_ENTRIES)} profiles. A filter with until= shows earlier ones.`,
        ),
      legend(by, series, (name) => selector(range ? during : filter, `${by}=${name}`)),
      chart(points, series, range, (chosen) => go({ range: chosen?.map(Math.round).join("-") })),
      sum(charted.filter(inRange), event, during),
      list(entries.filter(inRange), event),
    ];
  }
}
