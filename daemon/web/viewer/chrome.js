// chrome.js - what surrounds every page: the theme, the keys that work anywhere, and their help.

import { html } from "viewer/dom.js";

const KEYS = [
  ["1 … 7", "Go to a page"],
  ["/", "Search"],
  ["↑ ↓  j k", "Move in a table; also Page Up, Page Down, Home and End"],
  ["Enter", "Open the row, or zoom in on the frame"],
  ["← →", "Close and open a row of the file tree; move in a flame graph"],
  ["Esc", "Zoom out of a flame graph"],
  ["Alt ←  Alt →", "Back and forward"],
  ["Tab", "Next pane or control"],
  ["t", "Light or dark"],
  ["?", "This list"],
];

/** A browser may deny storage to a local file; the theme then lasts for the visit. @param {string} [theme] */
function remembered(theme) {
  try {
    if (theme) localStorage.setItem("theme", theme);
    return localStorage.getItem("theme") ?? "";
  } catch {
    return theme ?? "";
  }
}

function switchTheme() {
  const { style } = document.documentElement;
  const dark = style.colorScheme
    ? style.colorScheme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = remembered(dark ? "light" : "dark");
}

/** The buttons at the end of the top bar. @param {HTMLAnchorElement[]} pages  the links that digits follow */
export function chrome(pages) {
  const help = html(
    "dialog",
    { "aria-label": "Keys", onclick: () => help.close() },
    html("h1", {}, "Keys"),
    html(
      "dl",
      {},
      ...KEYS.flatMap(([key, meaning]) => [
        html("dt", {}, html("kbd", {}, key)),
        html("dd", {}, meaning),
      ]),
    ),
  );
  /** @type {Record<string, (() => void) | undefined>} */
  const actions = {
    ...Object.fromEntries(pages.map((page, index) => [index + 1, () => page.click()])),
    "/": () => document.querySelector(/** @type {"input"} */ ("input[type=search]"))?.select(),
    "?": () => help.showModal(),
    t: switchTheme,
  };
  addEventListener("keydown", (event) => {
    const action = actions[event.key];
    const typing = event.target instanceof Element && event.target.matches("input, select");
    if (!action || typing || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    action();
  });
  document.documentElement.style.colorScheme = remembered();
  return [
    html(
      "button",
      { class: "button", title: "Light or dark (t)", "aria-label": "Theme", onclick: switchTheme },
      "◐",
    ),
    html(
      "button",
      { class: "button", title: "Keys (?)", "aria-label": "Keys", onclick: () => help.showModal() },
      "?",
    ),
    help,
  ];
}
