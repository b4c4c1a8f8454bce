// history.js - the stored profiles, as a chart over time and as a list. A range of the chart, or a
// series such as one release, opens as the sum of exactly the profiles that the page has counted.

import { Questions, get } from "viewer/api.js";
import { changesOnRequest, changesSection } from "viewer/changes.js";
import { chart, seriesStyle } from "viewer/chart.js";
import { textColumn } from "viewer/columns.js";
import { Turns, html } from "viewer/dom.js";
import { brief, count, duration, moment, plural, quantity } from "viewer/numbers.js";
import { comparing, go, lastingLink, opening } from "viewer/route.js";
import { between, selector } from "viewer/selector.js";
import { Table } from "viewer/table.js";
import { Field, Menu, Slot, Switch, message, note } from "viewer/widgets.js";

/** @import { Summary } from "viewer/profile.js" */
/** @import { Route } from "viewer/route.js" */
/** @import { Terms } from "viewer/selector.js" */

/**
 * @typedef {object} Entry
 * @property {string} id
 * @property {string} service
 * @property {string} host
 * @property {string} command
 * @property {string} note
 * @property {Record<string, string>} labels
 * @property {number} end_ns
 * @property {string} end_ns_text  with the digits that a number loses
 * @property {number} wall_ns
 * @property {boolean} sampled
 * @property {boolean} [incomplete]
 * @property {Record<string, number>} totals
 */

/** @typedef {{name: string, time?: boolean}} Event */
/** @typedef {{name: string, selector?: string, size: number}} Series  of the selected range */

const MOST_ENTRIES = 2000;
const LABEL = "label:";
const SCALES = [
  { value: "", label: "Total", help: "The whole cost of each profile" },
  {
    value: "second",
    label: "Per second",
    help: "Divided by the time counted, for profiles of different lengths",
  },
];

/** @param {Entry} entry */
const endOf = (entry) => BigInt(entry.end_ns_text);

/** In milliseconds. @param {Entry} entry */
const timeOf = (entry) => entry.end_ns / 1e6;

/** @template T @param {T[]} values */
const distinct = (values) => [...new Set(values)];

/** @param {string[]} values */
const choices = (values) => values.map((value) => ({ value, label: value }));

/** @template T @param {Record<string, T>} record @param {string} key */
const own = (record, key) => (Object.hasOwn(record, key) ? record[key] : undefined);

/** @param {Entry} entry @param {string} key  of a selector */
const valueOf = (entry, key) =>
  key === "service" || key === "host" ? entry[key] : own(entry.labels, key.slice(LABEL.length));

/** @param {Entry[]} rows @param {Event} event */
function list(rows, event) {
  /** @param {Entry} entry */
  const remarks = ({ labels, note: text, sampled, incomplete }) =>
    [
      incomplete && "incomplete",
      sampled && "sampled",
      ...Object.entries(labels).map((pair) => pair.join("=")),
      text,
    ]
      .filter(Boolean)
      .join("  ");
  /** @type {Table<Entry>} */
  const table = new Table("profiles", "sort");
  return table.show({
    rows: rows.toReversed(),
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
        optional: true,
        cell: (entry) => html("code", {}, entry.id.slice(0, 12)),
      },
      textColumn(
        { key: "service", label: "Service", hint: "its name" },
        (entry) => entry.service,
        "minmax(100px, 1fr)",
      ),
      textColumn(
        { key: "host", label: "Host", hint: "where it ran", optional: true },
        (entry) => entry.host,
        "minmax(100px, 1fr)",
      ),
      {
        key: "total",
        label: event.name,
        hint: "total",
        numeric: true,
        width: "130px",
        value: ({ totals }) => own(totals, event.name) ?? 0,
        cell: ({ totals }) =>
          own(totals, event.name) !== undefined && quantity(event, totals[event.name]),
      },
      {
        key: "wall",
        label: "Counted",
        hint: "wall time",
        numeric: true,
        width: "100px",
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

/** The profiles that can be added up: they have the event, and are all exact or all sampled.
 * @param {Entry[]} entries @param {string} event */
function summable(entries, event) {
  const having = entries.filter(({ totals }) => own(totals, event) !== undefined);
  const sampled = having.every((entry) => entry.sampled);
  const kind = entries.filter((entry) => entry.sampled === sampled);
  const members = having.filter((entry) => entry.sampled === sampled);
  /** @type {Terms} */
  const terms = {};
  if (kind.length < entries.length) terms.sampled = sampled ? "yes" : "no";
  if (members.length < kind.length) terms[`event:${event}`] = "yes";
  return { members, terms };
}

/** @param {Entry[]} entries  oldest first @param {Terms} terms  that only they fit in their time */
function selectorOf(entries, terms) {
  const [first, last] = [entries[0], entries.at(-1)];
  return last && selector({ ...terms, ...between(endOf(first), endOf(last)) });
}

/** @param {Entry[]} entries @param {Event} event @param {string | undefined} profile  their selector
 * @param {number} others  listed, but not among them */
function sum(entries, event, profile, others) {
  const total = d3.sum(entries, ({ totals }) => totals[event.name]);
  return html(
    "p",
    { class: "tools sum" },
    html("b", {}, `${plural(entries.length, "profile")}, ${quantity(event, total)} ${event.name}`),
    profile &&
      html(
        "a",
        { class: "button primary", ...lastingLink({ ...opening(profile), event: event.name }) },
        "Open their sum",
      ),
    others > 0 &&
      `${count(others)} more cannot be added: without ${event.name}, or sampled beside exact ones.`,
    html("span", { class: "muted" }, "Drag across the chart to select a range."),
  );
}

/** @param {string} by @param {Series[]} series  oldest first @param {string} event */
function legend(by, series, event) {
  const [older, newer] = series.filter((one) => one.selector && one.name).slice(-2);
  const keys = series.map(({ name, selector: profile, size }, rank) =>
    html(
      "a",
      profile
        ? {
            ...lastingLink({ ...opening(profile), event }),
            title: `Open the sum of its ${plural(size, "profile")}`,
          }
        : { class: "muted" },
      html("i", { class: "swatch", style: seriesStyle(rank) }),
      name || "(none)",
    ),
  );
  return html(
    "p",
    { class: "tools keys" },
    older?.selector &&
      newer?.selector &&
      html(
        "a",
        {
          class: "button",
          ...lastingLink({ ...comparing(older.selector, newer.selector), event }),
        },
        `Compare ${older.name} with ${newer.name}`,
      ),
    html("span", { class: "muted" }, `${by}, newest first:`),
    ...keys.reverse(),
  );
}

/** @param {Entry[]} entries  oldest first @param {Terms} filter @param {Route} route
 * @param {Event} event @param {string} by @param {boolean} cut  whether more match the filter */
async function draw(entries, filter, route, event, by, cut) {
  const key = by === "service" || by === "host" || by.startsWith(LABEL) ? by : LABEL + by;
  const { members, terms } = summable(entries, event.name);
  const bounds = route.range?.match(/^(\d+)-(\d+)$/)?.slice(1);
  const [since, until] = bounds?.map((ms) => BigInt(ms) * 1000000n) ?? [];
  /** @param {Entry} entry */
  const inRange = (entry) => !bounds || (endOf(entry) >= since && endOf(entry) < until);
  const [counted, listed] = [members.filter(inRange), entries.filter(inRange)];
  const groups = Map.groupBy(members, (entry) => valueOf(entry, key));
  const series = [...groups].map(([value, all]) => {
    const some = all.filter(inRange);
    const chosen = value !== undefined && selectorOf(some, { ...filter, ...terms, [key]: value });
    return { name: value ?? "", size: some.length, selector: chosen || undefined };
  });
  const lines = [...groups].map(([name = "", all]) =>
    all.map((entry) => {
      const value = entry.totals[event.name] / (route.scale ? entry.wall_ns / 1e9 || Infinity : 1);
      const amount = `${quantity(event, value, brief)} ${event.name}`;
      return { time: timeOf(entry), value, title: `${moment(entry.end_ns)}  ${name}\n${amount}` };
    }),
  );
  const compared = bounds ? selectorOf(listed, filter) : selector(filter);
  const changes =
    key.startsWith(LABEL) && compared !== undefined && !members[0]?.sampled
      ? await (cut ? changesOnRequest : changesSection)(compared, key, key.slice(LABEL.length))
      : [];
  const incomplete = counted.filter((entry) => entry.incomplete).length;
  return [
    incomplete > 0 &&
      note(`Incomplete: work is missing from ${count(incomplete)} of these profiles.`),
    legend(by, series, event.name),
    chart(
      lines,
      (value) => quantity(event, value, brief),
      bounds?.map(Number),
      (range) => go({ range: range?.map(Math.round).join("-") }),
    ),
    sum(
      counted,
      event,
      selectorOf(counted, { ...filter, ...terms }),
      listed.length - counted.length,
    ),
    list(listed, event),
    ...changes,
  ];
}

/** The profiles that the route asks for, oldest first; and every service that it could ask for.
 * @param {Route} route */
async function fetchEntries({ filter, service }) {
  /** @param {string | undefined} text @returns {Promise<{profiles: Entry[], terms: Terms}>} */
  const ask = (text) => get("history", { filter: text, limit: MOST_ENTRIES + 1 });
  let { profiles, terms } = await ask(filter);
  const services = distinct([service ?? "", ...profiles.map((entry) => entry.service)]);
  if (service && (terms.service ?? service) !== service) profiles = [];
  else if (service) ({ profiles, terms } = await ask(selector({ ...terms, service })));
  // No selector can part profiles that ended at the same time, so the limit does not either.
  const cut = profiles.at(MOST_ENTRIES);
  const entries = profiles.filter((entry) => !cut || endOf(entry) > endOf(cut)).reverse();
  return { entries, terms, cut, services: services.filter(Boolean).sort() };
}

export class HistoryPage {
  #service = new Menu("Service", (service) => go({ service, range: "" }));
  #filter = new Field("Filter", "since=2h,host=web-17", (filter) => go({ filter, range: "" }));
  #event = new Menu("Event", (event) => go({ event }));
  #by = new Menu("Colour by", (by) => go({ by }));
  #scale = new Switch("Scale", "switch", SCALES, (scale) => go({ scale }));
  #slot = new Slot();
  #turns = new Turns();
  /** @type {Questions<Summary>} */ #examples = new Questions("profile", (summary) => summary);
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
    const latest = this.#turns.take();
    this.#filter.set(route.filter);
    this.#scale.set(route.scale ?? "");
    return this.#slot.show([], async () => {
      const { entries, terms, cut, services } = await fetchEntries(route).catch((error) => {
        if (latest()) this.#offer(route.service ? [route.service] : [], [], route);
        throw error;
      });
      if (!latest()) return [];
      const { event, by } = this.#offer(services, entries, route);
      const limit = `Only the newest ${count(MOST_ENTRIES)} profiles can be shown. A filter with until= shows earlier ones.`;
      if (entries.length) {
        const described = await this.#describe(event, entries);
        const drawn = await draw(entries, terms, route, described, by, !!cut);
        return [drawn[0], cut && note(limit), ...drawn.slice(1)];
      }
      return [
        message(
          cut
            ? limit
            : route.filter || route.service
              ? "No stored profile matches."
              : "Nothing is stored yet. Make a profile with “livegrind attach PID --for 10s”, or drop a Callgrind, Cachegrind, pprof or livegrind file on this page.",
        ),
      ];
    });
  }

  /** Fills the menus, and returns what is chosen in them.
   * @param {string[]} services @param {Entry[]} entries  oldest first @param {Route} route */
  #offer(services, entries, route) {
    const events = distinct(entries.toReversed().flatMap(({ totals }) => Object.keys(totals)));
    const labels = distinct(entries.flatMap((entry) => Object.keys(entry.labels))).map((name) =>
      /^(service$|host$|label:)/.test(name) ? LABEL + name : name,
    );
    const keys = ["service", "host", ...labels];
    const several = distinct(entries.map(({ service }) => service)).length > 1;
    const event = events.find((name) => name === route.event) ?? events[0];
    const by =
      keys.find((key) => key === route.by) ??
      (several ? "service" : labels.includes("version") ? "version" : "host");
    this.#service.set([{ value: "", label: "All" }, ...choices(services)], route.service ?? "");
    this.#event.set(choices(events), event);
    this.#by.set(choices(keys), by);
    this.#event.element.hidden = this.#by.element.hidden = !entries.length;
    return { event, by };
  }

  /** Only a profile knows the units of its events, and only sampled ones count time.
   * @param {string} name @param {Entry[]} entries @returns {Promise<Event>} */
  async #describe(name, entries) {
    const example = summable(entries, name).members.find(({ sampled }) => sampled);
    const summary = example && (await this.#examples.ask({ profile: example.id }));
    return summary?.metrics.find((metric) => metric.name === name) ?? { name };
  }
}
