// profile.js - an open profile, and the way its costs are being shown. Every cost, and the formula
// of every derived event, comes from the server; the page only picks, scales and sorts.

import { get } from "viewer/api.js";
import { baseName, nthHue } from "viewer/format.js";
import { percent, quantity } from "viewer/numbers.js";
import { selecting } from "viewer/route.js";

/** @import { Parameters } from "viewer/api.js" */
/** @import { Identity, Route } from "viewer/route.js" */

/** One count for each recorded event; zeroes at the end are left out. @typedef {number[]} Cost */

/**
 * A recorded or derived event: a weighted sum of the recorded ones or, for a rate, one such sum
 * `over` another.
 * @typedef {{name: string, description: string, weights: number[], over?: number[],
 *   time?: boolean}} Metric
 */

/**
 * @typedef {object} Fn
 * @property {number} id
 * @property {string} name
 * @property {number} object  a place in `objects`
 * @property {number} file  a place in `files`
 * @property {number} line
 * @property {number} calls
 * @property {Cost} self
 * @property {Cost} inclusive
 */

/** @typedef {{name: string, self: Cost, inclusive: Cost, bound?: boolean, functions: number[]}} Group */
/** @typedef {{pid: number, tid: number, command: string, cost: Cost}} Part */

/**
 * @typedef {object} Summary  the answer of the route "profile"
 * @property {string} profile
 * @property {string} stamp
 * @property {{id: string, host: string, service: string, command: string, note: string,
 *   engine: string, labels: Record<string, string>, start_ns: number, wall_ns: number,
 *   user_ns: number, system_ns: number, sampled: boolean, incomplete: boolean}} meta
 * @property {string[]} notes
 * @property {string[]} hints
 * @property {string[]} events
 * @property {Metric[]} metrics
 * @property {Cost} totals
 * @property {Cost} magnitudes  what shares are of: the totals, unless some costs are negative
 * @property {Part[]} parts
 * @property {boolean} interpreted
 * @property {string[]} objects
 * @property {string[]} builds  for each object; empty unless another has its path
 * @property {boolean} has_calls
 * @property {string[]} files
 * @property {Fn[]} functions
 */

/** @param {number[]} weights @param {Cost} cost */
export function weigh(weights, cost) {
  let sum = 0;
  for (let event = 0; event < cost.length; event++) sum += weights[event] * cost[event];
  return sum;
}

/** @param {Metric} metric @param {Cost} cost */
export function measure({ weights, over }, cost) {
  return over ? weigh(weights, cost) / weigh(over, cost) || 0 : weigh(weights, cost);
}

export class Profile {
  /** @type {Map<number, Fn>} */ #byId = new Map();
  /** @type {Map<string, Fn[]>} */ #byName = new Map();
  /** @type {Map<number, number>} */ #hues;
  /** @type {Map<string, Group[]>} */ #groups = new Map();

  /** @param {Summary} summary @param {Parameters[string]} part */
  constructor(summary, part) {
    this.summary = summary;
    this.part = part;
    this.name = summary.meta.command || summary.meta.service || summary.profile;
    for (const fn of summary.functions.toSorted((a, b) => a.id - b.id)) {
      this.#byId.set(fn.id, fn);
      if (!this.#byName.get(fn.name)?.push(fn)) this.#byName.set(fn.name, [fn]);
    }
    const costs = summary.objects.map(() => 0);
    for (const { object, self } of summary.functions) costs[object] += self[0] ?? 0;
    const ranked = [...costs.keys()].sort((a, b) => costs[b] - costs[a]);
    this.#hues = new Map(ranked.map((object, rank) => [object, nthHue(rank)]));
  }

  /** @param {string} by  "object", "file", "class" or "cycle" @returns {Promise<Group[]>} */
  async groups(by) {
    const groups = this.#groups.get(by) ?? (await this.ask("groups", { by })).groups;
    this.#groups.set(by, groups);
    return groups;
  }

  /** @param {string} route @param {Parameters} parameters */
  ask(route, parameters = {}) {
    const { profile, stamp } = this.summary;
    return get(route, { profile, stamp, part: this.part, ...parameters });
  }

  /** @param {number} id @returns {Fn} */
  fn(id) {
    const unknown = { id, name: "???", object: 0, file: 0, line: 0, calls: 0 };
    return this.#byId.get(id) ?? { ...unknown, self: [], inclusive: [] };
  }

  /** @param {Fn} fn @returns {Identity} */
  identity(fn) {
    const build = this.summary.builds[fn.object] || undefined;
    return { name: fn.name, file: this.fileOf(fn), object: this.objectOf(fn), build };
  }

  /** @param {Fn} fn */
  routeTo(fn) {
    return selecting(this.identity(fn));
  }

  /** A link that was written by hand may give only the name, and then means the costliest.
   * @param {Route} route @returns {Fn | undefined} */
  find(route) {
    const keys = /** @type {const} */ (["file", "object", "build"]).filter((key) => route[key]);
    return this.#byName
      .get(route.fn ?? "")
      ?.filter((fn) => keys.every((key) => (this.identity(fn)[key] ?? route[key]) === route[key]))
      .sort((a, b) => (b.inclusive[0] ?? 0) - (a.inclusive[0] ?? 0))[0];
  }

  /** @param {Fn} fn */
  objectOf(fn) {
    return this.summary.objects[fn.object];
  }

  /** @param {Fn} fn */
  fileOf(fn) {
    return this.summary.files[fn.file];
  }

  /** A colour for each object, the same in every view. @param {Fn} fn */
  hueOf(fn) {
    return this.#hues.get(fn.object) ?? 0;
  }
}

/** A profile seen through the route: one event, one kind of units, one selected function. */
export class View {
  /** @param {Profile} profile @param {Route} route */
  constructor(profile, route) {
    const { metrics, magnitudes } = profile.summary;
    this.profile = profile;
    this.route = route;
    this.metric = metrics.find(({ name }) => name === route.event) ?? metrics[0];
    this.units = route.units ?? "percent";
    this.sort = profile.summary.has_calls ? "inclusive" : "self";
    this.named = profile.find(route);
    this.selected = this.named ?? this.#firstChoice();
    this.whole = this.units === "relative" && this.selected ? this.selected.inclusive : magnitudes;
  }

  /** Why the selected function is not the one that the route names; or nothing. */
  get absence() {
    const { fn, file = "???", part } = this.route;
    if (!fn || this.named) return "";
    const name = file === "???" ? fn : `${fn} of ${baseName(file)}`;
    return `${name} ${part ? "did not run in this process or thread" : "is not in this profile"}.`;
  }

  /** `main`, or whatever leads the list. */
  #firstChoice() {
    const { functions } = this.profile.summary;
    const by = (this.route.sort ?? this.sort) === "self" ? "self" : "inclusive";
    const main = by === "inclusive" && this.profile.find({ fn: "main" });
    if (main || functions.length === 0) return main || undefined;
    return functions.reduce((a, b) => (this.size(b[by]) > this.size(a[by]) ? b : a));
  }

  /** What areas and widths follow. Rates do not add up, so a miss rate is drawn by its misses.
   * @param {Cost} cost */
  size(cost) {
    return weigh(this.metric.weights, cost);
  }

  /** @param {Cost} cost @param {Metric} metric */
  share(cost, metric = this.metric) {
    return measure(metric, cost) / (metric.over ? 1 : measure(metric, this.whole));
  }

  /** @param {Cost} cost @param {Metric} metric */
  text(cost, metric = this.metric) {
    const absolute = this.units === "absolute" && !metric.over;
    return absolute ? quantity(metric, measure(metric, cost)) : percent(this.share(cost, metric));
  }

  /** The cost both ways, in words. @param {Cost} cost @param {Metric} metric */
  describe(cost, metric = this.metric) {
    const share = percent(this.share(cost, metric));
    const amount = quantity(metric, weigh(metric.weights, cost));
    if (metric.over)
      return `${metric.name} ${share}: ${amount} of ${quantity(metric, weigh(metric.over, cost))}`;
    const whole = this.units === "relative" ? "the selected function" : "the total";
    return `${amount} ${metric.name}, ${share} of ${whole}`;
  }
}
