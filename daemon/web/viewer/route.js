// route.js - all that decides what is on screen lives in the URL's fragment. That is what makes
// every view a link, and gives back and forward. docs/reference/viewer.md lists the keys.
//
// A step must show what a fresh load of its address shows. So whatever is kept between steps is
// only a saving: it is keyed by all that it was made from, and nothing listens to the window.

/** @typedef {Record<string, string | undefined>} Route */

/** What tells a function from every other, in any thread and any profile of its program. `build`
 * is there only where a sum has several builds of one object.
 * @typedef {{name: string, file: string, object: string, build?: string}} Identity */

/** Every link asks, so it is read once. */
let read = { hash: "", route: {} };

/** @returns {Readonly<Route>} */
export function currentRoute() {
  const { hash } = location;
  if (hash !== read.hash)
    read = { hash, route: Object.fromEntries(new URLSearchParams(hash.slice(1))) };
  return read.route;
}

/** The link to the current view with some keys changed. An empty value removes its key.
 * @param {Route} changes */
export function link(changes) {
  const keys = new URLSearchParams();
  for (const [key, value] of Object.entries({ ...currentRoute(), ...changes })) {
    if (value) keys.set(key, value);
  }
  return `#${keys}`;
}

/** The attributes of a link that stays on the page while the rest of the route changes.
 * @param {Route} changes */
export function lastingLink(changes) {
  /** @param {{currentTarget: Element}} event */
  const refresh = ({ currentTarget }) => currentTarget.setAttribute("href", link(changes));
  return { href: link(changes), onpointerenter: refresh, onclick: refresh };
}

/** Goes to another view, as a step that Back undoes; or shows this one afresh.
 * @param {Route} changes */
export function go(changes) {
  const address = link(changes);
  if (address === location.hash) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = address;
}

/** Changes the view in place: for typing, sorting and zooming. @param {Route} changes */
export function adjust(changes) {
  location.replace(link(changes));
}

/** Has an element hear the route at the end of every step, whenever it is on the page.
 * @param {HTMLElement} element @param {(route: Route) => void} listener */
export function followRoute(element, listener) {
  element.dataset.follows = "";
  element.addEventListener("route", () => listener(currentRoute()));
}

export function tellFollowers() {
  for (const element of document.querySelectorAll("[data-follows]"))
    element.dispatchEvent(new Event("route"));
}

/** The changes that select a function. @param {Partial<Identity>} identity @returns {Route} */
export function selecting({ name, file, object, build }) {
  return { fn: name, file, object, build, source: "", line: "", address: "" };
}

/** The changes that go to another page. @param {string} page @returns {Route} */
export function turningTo(page) {
  return { page, q: "", sort: "", zoom: "", call: "" };
}

/** The changes that show another profile, dropping what made sense only in this one.
 * @param {string} profile @returns {Route} */
export function opening(profile) {
  return { ...turningTo(""), ...selecting({}), profile, part: "", in: "", open: "", focus: "" };
}

/** @param {string} old @param {string} newer @returns {Route} */
export function comparing(old, newer) {
  return { ...turningTo("compare"), old, new: newer, per: "" };
}

/** @param {Identity} identity */
export function identityText({ name, file, object, build }) {
  return [name, file, object, build].join("\n");
}

/** A short word for a row or a frame. Unlike its number, it means the same after the next dump.
 * @param {string} text */
export function digest(text) {
  let hash = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x1000193);
  return (hash >>> 0).toString(36);
}
