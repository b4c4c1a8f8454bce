// route.js - all that decides what is on screen lives in the URL's fragment. That is what makes
// every view a link, and gives back and forward. docs/reference/viewer.md lists the keys.

/** @typedef {Record<string, string | undefined>} Route */

/** @returns {Route} */
export function currentRoute() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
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

/** Goes to another view, as a step that Back undoes. @param {Route} changes */
export function go(changes) {
  location.hash = link(changes);
}

/** Changes the view in place: for typing, sorting and zooming. @param {Route} changes */
export function adjust(changes) {
  location.replace(link(changes));
}

/** The changes that show another profile, dropping what made sense only in this one.
 * @param {string} profile @returns {Route} */
export function opening(profile) {
  return {
    profile,
    page: "",
    part: "",
    fn: "",
    nth: "",
    in: "",
    zoom: "",
    open: "",
    q: "",
    sort: "",
    focus: "",
  };
}
