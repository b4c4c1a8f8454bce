// dom.js - building elements. Strings only ever become text nodes or attribute values, and no
// module parses markup, so a name from a profile cannot become part of the page.

/** @typedef {Node | string | null | undefined | false} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => void)>} Attributes */

/**
 * @template {HTMLElement | SVGElement} E
 * @param {E} element
 * @param {Attributes} attributes  "onclick" and the like are listeners; false leaves one out
 * @param {Child[]} children
 */
function furnish(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value === undefined || value === false) continue;
    else if (name === "style") element.style.cssText = String(value);
    else element.setAttribute(name, String(value));
  }
  return fill(element, ...children);
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function html(tag, attributes = {}, ...children) {
  return furnish(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Replaces the children of an element.
 * @template {Element} E
 * @param {E} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...children.filter((child) => !!child).map((child) => child || ""));
  return element;
}

/** Calls draw() once the element has a size, and when that changes.
 * @param {Element} element @param {() => void} draw */
export function whenSized(element, draw) {
  new ResizeObserver(() => element.clientWidth && draw()).observe(element);
}

/** Tells whether what something depends on has changed since it was last asked. */
export class Inputs {
  /** @type {unknown[]} */ #last = [];

  /** With no inputs, the answer is always yes. @param {unknown[]} inputs */
  changed(...inputs) {
    const same = inputs.length > 0 && inputs.every((input, index) => input === this.#last[index]);
    this.#last = inputs;
    return !same;
  }

  forget() {
    this.#last = [];
  }
}

/** Hands out turns, so that a slow answer cannot overwrite a later one. */
export class Turns {
  #count = 0;

  /** @returns {() => boolean} whether this is still the latest turn */
  take() {
    const mine = ++this.#count;
    return () => mine === this.#count;
  }
}
