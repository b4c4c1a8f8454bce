// widgets.js - small controls, and the slot that shows whatever takes time to arrive.

import { Inputs, Turns, fill, html } from "viewer/dom.js";
import { adjust, currentRoute, go } from "viewer/route.js";

/** @import { Child } from "viewer/dom.js" */
/** @typedef {{value: string, label: string, help?: string}} Choice */

const NOTES_SHOWN = 3;

/** @param {unknown} error */
export function failure(error) {
  const text = error instanceof Error ? error.message : String(error);
  return html("p", { class: "message failure", role: "alert" }, text);
}

/** @param {Child[]} children */
export function message(...children) {
  return html("p", { class: "message" }, ...children);
}

/** What the reader should know before believing the figures below. @param {Child} text */
export function note(text) {
  return text ? html("p", { class: "note" }, text) : null;
}

/** The first few notes, and the rest on request. @param {string[]} texts */
export function warnings(texts) {
  const rest = texts.slice(texts.length > NOTES_SHOWN + 1 ? NOTES_SHOWN : texts.length);
  return html(
    "div",
    { class: "notes" },
    ...texts.slice(0, texts.length - rest.length).map(note),
    rest.length > 0 &&
      html(
        "details",
        {},
        html("summary", { class: "note" }, `${rest.length} more`),
        ...rest.map(note),
      ),
  );
}

/** A place for one answer at a time. It is never left blank: a failure shows its message. */
export class Slot {
  #turns = new Turns();
  #inputs = new Inputs();

  /** @param {string} [label] */
  constructor(label) {
    this.element = html("div", { class: "slot", role: label && "region", "aria-label": label });
  }

  /**
   * @param {unknown[]} inputs  all that the contents depend on; unchanged, they stay as they are
   * @param {() => Promise<Child[]> | Child[]} make
   */
  async show(inputs, make) {
    if (!this.#inputs.changed(...inputs)) return;
    const latest = this.#turns.take();
    this.element.ariaBusy = "true";
    /** @type {Child[]} */
    let children;
    try {
      children = await make();
    } catch (error) {
      children = [failure(error)];
      if (latest()) this.#inputs.forget();
    }
    if (!latest()) return;
    const focused = this.element.matches(":focus-within");
    const same = children.length === 1 && children[0] === this.element.firstChild;
    if (!same) fill(this.element, ...children);
    this.element.ariaBusy = "false";
    const heir = /** @type {HTMLElement?} */ (this.element.querySelector("[tabindex]"));
    if (focused && !same) heir?.focus();
  }
}

/** Buttons of which one is pressed: tabs, or a switch. */
export class Switch {
  /** @param {string} label @param {string} look @param {Choice[]} choices @param {(value: string) => void} choose */
  constructor(label, look, choices, choose) {
    this.buttons = choices.map(({ value, label: text, help }) =>
      html("button", { value, title: help, onclick: () => choose(value) }, text),
    );
    this.element = html(
      "div",
      { class: look, role: "group", "aria-label": label },
      ...this.buttons,
    );
  }

  /** @param {string} value */
  set(value) {
    for (const button of this.buttons) button.ariaPressed = String(button.value === value);
    return this;
  }
}

/** A drop-down list. */
export class Menu {
  /** @param {string} label @param {(value: string) => void} choose */
  constructor(label, choose) {
    this.select = html("select", {
      "aria-label": label,
      onchange: () => choose(this.select.value),
    });
    this.element = html("label", { class: "field" }, html("span", {}, label), this.select);
  }

  /** @param {Choice[]} choices @param {string} chosen */
  set(choices, chosen) {
    fill(this.select, ...choices.map(({ value, label }) => html("option", { value }, label)));
    this.select.value = chosen;
    return this;
  }
}

/** A line of text that takes effect on Enter, or on leaving it. */
export class Field {
  /** @param {string} label @param {string} placeholder @param {(value: string) => void} choose
   * @param {string} [list]  the id of a datalist of suggestions */
  constructor(label, placeholder, choose, list) {
    /** @type {HTMLInputElement} */
    this.input = html("input", {
      placeholder,
      list,
      spellcheck: "false",
      onchange: () => choose(this.input.value.trim()),
      /** The same text again is no change to the browser, but `last` may have moved on.
       * @param {KeyboardEvent} event */
      onkeydown: ({ key }) =>
        key === "Enter" && this.input.value === this.input.defaultValue && go({}),
    });
    this.element = html("label", { class: "field" }, html("span", {}, label), this.input);
  }

  /** @param {string | undefined} value */
  set(value = "") {
    const typing = this.input.matches(":focus") && this.input.defaultValue === value;
    if (this.input.defaultValue !== value) this.input.defaultValue = value;
    if (!typing && this.input.value !== value) this.input.value = value;
  }
}

/** A search box tied to the route's key "q". Typing can run ahead of the page. */
export class Search {
  #shown = "";
  #leaving = false;

  /** @param {string} label
   * @param {() => void} [leave]  Enter or Down was pressed, and the page shows what was typed */
  constructor(label, leave) {
    this.leave = leave;
    this.element = html("input", {
      type: "search",
      placeholder: `${label}  ( / )`,
      "aria-label": label,
      spellcheck: "false",
      oninput: () => adjust({ q: this.element.value }),
      /** @param {KeyboardEvent} event */
      onkeydown: (event) => {
        this.#leaving = event.key === "Enter" || event.key === "ArrowDown";
        if (this.#leaving) event.preventDefault();
        this.#leaveIfDue();
      },
    });
  }

  #leaveIfDue() {
    if (!this.#leaving || this.#shown !== this.element.value) return;
    this.#leaving = false;
    this.leave?.();
  }

  /** @param {string | undefined} query  whose results the page is drawing now */
  set(query = "") {
    const { q: typed = "" } = currentRoute();
    if (this.element.value !== typed) this.element.value = typed;
    this.#shown = query;
    queueMicrotask(() => this.#leaveIfDue());
  }
}

/** Two panes and a divider that can be dragged, or moved with the cursor keys.
 * @param {"across" | "down"} direction @param {number} share @param {Element} first @param {Element} second */
export function split(direction, share, first, second) {
  const divider = html("div", {
    class: "divider",
    role: "separator",
    tabindex: 0,
    "aria-label": "Resize",
  });
  const element = html("div", { class: `split ${direction}` }, first, divider, second);
  /** @param {number} wanted */
  const resize = (wanted) => {
    share = Math.max(0.1, Math.min(wanted, 0.9));
    element.style.setProperty("--first", `${share * 100}%`);
    divider.ariaValueNow = String(Math.round(share * 100));
  };
  divider.onpointerdown = (event) => divider.setPointerCapture(event.pointerId);
  divider.onpointermove = ({ pointerId, clientX, clientY }) => {
    if (!divider.hasPointerCapture(pointerId)) return;
    const { left, top, width, height } = element.getBoundingClientRect();
    resize(direction === "across" ? (clientX - left) / width : (clientY - top) / height);
  };
  divider.onkeydown = ({ key }) => {
    if (key.startsWith("Arrow")) resize(share + (/Left|Up/.test(key) ? -0.05 : 0.05));
  };
  resize(share);
  return element;
}
