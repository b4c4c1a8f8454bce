// live.js - the attached targets, their buttons, and the selected one's costs as they grow. It asks
// once a second, and only while it is in sight, since each look briefly stops the target's threads.

import { get, post } from "viewer/api.js";
import { CALLS, INCLUSIVE, SELF, bar, countColumn, identityColumns } from "viewer/columns.js";
import { Turns, fill, html } from "viewer/dom.js";
import { brief, percent, quantity, words } from "viewer/numbers.js";
import { adjust, go, identityText, lastingLink, opening } from "viewer/route.js";
import { Table } from "viewer/table.js";
import { Menu, failure, message, note, warnings } from "viewer/widgets.js";

/** @import { Heading } from "viewer/columns.js" */
/** @import { Identity, Route } from "viewer/route.js" */
/** @typedef {{pid: number, agent_pid: number, service: string, state: string, command?: string, reason?: string}} Target */
/** @typedef {Identity & {calls: number, self: number, inclusive: number}} LiveFn */
/** @typedef {{events: string[], event: string, time: boolean, start_ns: number, total: number,
 *   notes: string[], functions: LiveFn[]}} Costs */

const POLL_MS = 1000;
const DOUBLE_CLICK_MS = 500;
/** A target's last dump may reach the store a little after it has gone. */
const LOOKS_FOR_LAST_DUMP = 5;
const ACTIONS = {
  on: "Start counting",
  off: "Run natively again, and keep the counts",
  zero: "Forget the counts so far",
  dump: "Store the counts as a profile, and start from zero",
};

/** The name outlasts the process, and leads to its dumps. @param {Target} target */
const routeTo = ({ pid, service }) => ({ target: String(pid), name: service });

/** The second half of a double click, or a press before the answer, is not another wish.
 * @param {() => Promise<void>} act */
function once(act) {
  let quietUntil = 0;
  /** @param {MouseEvent} event */
  return async ({ detail, timeStamp }) => {
    if (detail > 1 || timeStamp < quietUntil) return;
    quietUntil = Infinity;
    await act();
    quietUntil = performance.now() + DOUBLE_CLICK_MS;
  };
}

/** One target's row. It is kept between polls, so that its buttons keep the focus. */
class Card {
  /** @param {Target} target @param {(action: string) => Promise<void>} act */
  constructor(target, act) {
    const { pid, service, command } = target;
    this.state = html("span", { class: "state" });
    this.reason = html("span", { class: "muted" });
    this.buttons = Object.entries(ACTIONS).map(([action, title]) =>
      html(
        "button",
        { class: "button", value: action, title, onclick: once(() => act(action)) },
        action[0].toUpperCase() + action.slice(1),
      ),
    );
    this.element = html(
      "li",
      { "aria-label": `${service} ${pid}` },
      this.state,
      html(
        "button",
        { class: "pick", title: "Show its costs", onclick: () => go(routeTo(target)) },
        html("b", {}, service),
        ` ${pid}  `,
        html("span", { class: "muted" }, command),
      ),
      this.reason,
      ...this.buttons,
    );
  }

  /** @param {Target} target @param {boolean} selected */
  set({ pid, agent_pid, state, reason }, selected) {
    fill(this.reason, agent_pid ? reason : `Preloaded; “livegrind on ${pid}” attaches to it.`);
    for (const button of this.buttons) button.disabled = !agent_pid;
    fill(this.state, state).dataset.state = state;
    this.element.ariaCurrent = String(selected);
    for (const button of this.buttons) button.ariaPressed = button.value === state ? "true" : null;
  }
}

export class LivePage {
  /** @type {Route} */ #route = {};
  /** @type {Map<number, Card>} */ #cards = new Map();
  /** @type {{pid: number, time: number, costs: Costs} | undefined} */ #before;
  /** @type {Table<LiveFn>} */ #table = new Table("live costs", "sort");
  /** @type {{looks: number, id?: string}} */ #lastDump = { looks: 0 };
  #warnings = html("div");
  #timer = 0;
  #turns = new Turns();
  #targets = html("ul", { class: "targets" });
  #trouble = html("div");
  #outcome = html("div", { role: "status" });
  #total = html("b");
  #event = new Menu("Event", (event) => go({ event }));
  #costs = html(
    "div",
    { class: "column", hidden: true },
    html("div", { class: "tools" }, this.#event.element, this.#total),
    this.#table.element,
  );
  element = html(
    "section",
    { class: "column" },
    this.#warnings,
    this.#targets,
    this.#outcome,
    this.#trouble,
    this.#costs,
  );

  /** @param {Route} route */
  show(route) {
    this.#route = route;
    this.#lastDump = { looks: 0 };
    fill(this.#outcome);
    return this.#poll();
  }

  async #poll() {
    const latest = this.#turns.take();
    clearTimeout(this.#timer);
    if (!this.element.isConnected) return;
    try {
      if (!document.hidden) await this.#refresh(latest);
    } catch (error) {
      if (!latest()) return;
      fill(this.#trouble, failure(error));
      this.#costs.hidden = true;
    }
    if (latest()) this.#timer = window.setTimeout(() => this.#poll(), POLL_MS);
  }

  /** @param {() => boolean} latest */
  async #refresh(latest) {
    /** @type {{targets: Target[]}} */
    const { targets } = await get("targets");
    if (!latest()) return;
    const { target, name, event } = this.#route;
    const selected = target ? targets.find(({ pid }) => String(pid) === target) : targets[0];
    this.#showTargets(targets, selected);
    // The address names what is shown, so that no other target can take its place.
    if (selected && !name) return adjust(routeTo(selected));
    /** @type {Costs | undefined} */
    const costs = selected?.agent_pid ? await get("live", { target, event }) : undefined;
    const absence = !selected && (await this.#explainAbsence());
    if (!latest()) return;
    if ((absence ? absence.textContent : "") !== this.#trouble.textContent)
      fill(this.#trouble, absence);
    fill(this.#warnings, warnings(costs?.notes ?? []));
    this.#costs.hidden = !costs;
    if (costs) this.#showCosts(Number(target), costs);
  }

  async #explainAbsence() {
    const { target, name } = this.#route;
    const last = this.#lastDump;
    if (!target)
      return message(
        "No target is attached. “livegrind attach PID” adds one, and it appears here.",
      );
    if (last.looks++ < LOOKS_FOR_LAST_DUMP)
      last.id = (await get("last-dump", { target, service: name })).id;
    return message(
      `${name ?? "Process"} ${target} has ended, or was detached. `,
      last.id
        ? html("a", lastingLink(opening(last.id)), "Open its last dump")
        : "No dump of it is stored.",
    );
  }

  /** @param {Target[]} targets @param {Target | undefined} selected */
  #showTargets(targets, selected) {
    for (const [pid, card] of this.#cards) {
      if (targets.some((target) => target.pid === pid)) continue;
      card.element.remove();
      this.#cards.delete(pid);
    }
    for (const target of targets) {
      const card =
        this.#cards.get(target.pid) ?? new Card(target, (action) => this.#act(target, action));
      if (!card.element.parentNode) this.#targets.append(card.element);
      this.#cards.set(target.pid, card);
      card.set(target, target === selected);
    }
  }

  /** @param {Target} target @param {string} action */
  async #act({ pid, service }, action) {
    try {
      const { id, note: trouble } = await post("control", { target: pid, action });
      const stored = id && html("a", { ...lastingLink(opening(id)) }, id);
      fill(
        this.#outcome,
        stored && html("p", { class: "note done" }, `Dumped ${service} as profile `, stored),
        note(trouble),
      );
    } catch (error) {
      fill(this.#outcome, failure(error));
    }
    this.#poll();
  }

  /** Growth per second since the last look; none if the counts have begun again meanwhile.
   * @param {number} pid @param {Costs} costs */
  #rates(pid, costs) {
    const before = this.#before;
    this.#before = { pid, costs, time: performance.now() };
    if (
      before?.pid !== pid ||
      before.costs.event !== costs.event ||
      before.costs.start_ns !== costs.start_ns
    )
      return undefined;
    const seconds = (this.#before.time - before.time) / 1000;
    const earlier = new Map(before.costs.functions.map((fn) => [identityText(fn), fn.self]));
    return {
      total: (costs.total - before.costs.total) / seconds,
      /** @param {LiveFn} fn */
      of: (fn) => (fn.self - (earlier.get(identityText(fn)) ?? fn.self)) / seconds,
    };
  }

  /** @param {number} pid @param {Costs} costs */
  #showCosts(pid, costs) {
    const rates = this.#rates(pid, costs);
    if (!this.#event.element.matches(":focus-within"))
      this.#event.set(
        costs.events.map((value) => ({ value, label: value })),
        costs.event,
      );
    fill(
      this.#total,
      `${quantity(costs, costs.total, words)} ${costs.event} since the last dump or zero`,
      !!rates?.total && `, now ${quantity(costs, rates.total, words)} a second`,
    );
    /** @param {Heading} heading @param {(fn: LiveFn) => number} value @param {number} whole @param {(value: number) => string} format */
    const column = (heading, value, whole, format = (part) => percent(part / whole)) => ({
      ...heading,
      value,
      numeric: true,
      width: "92px",
      /** @param {LiveFn} fn */
      cell: (fn) => value(fn) > 0 && bar(format(value(fn)), value(fn) / whole),
    });
    this.#table.show({
      rows: costs.functions,
      columns: [
        column(
          { key: "rate", label: "Self / s", hint: "just now" },
          (fn) => rates?.of(fn) ?? 0,
          rates?.total ?? 0,
          (value) => quantity(costs, value, brief),
        ),
        column(SELF, (fn) => fn.self, costs.total),
        column({ ...INCLUSIVE, optional: true }, (fn) => fn.inclusive, costs.total),
        countColumn(CALLS, (fn) => fn.calls, "120px"),
        ...identityColumns((/** @type {LiveFn} */ fn) => fn, "the 500 with most self cost"),
      ],
      sort: "self",
      empty: "Nothing has been counted since the last dump or zero.",
    });
  }
}
