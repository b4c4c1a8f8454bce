// format.js - numbers, times and names as people read them.

/** Roughly, in pixels. */
export const LETTER_WIDTH = 7;

const grouped = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const fractional = new Intl.NumberFormat("en-US", { maximumFractionDigits: 2 });

/** Three digits and a prefix: 1.23 G. @param {number} value */
export function brief(value) {
  if (Math.abs(value) < 1000) return fractional.format(value);
  const rounded = Number(value.toPrecision(3));
  const power = Math.min(6, Math.floor(Math.log10(Math.abs(rounded)) / 3));
  return `${(rounded / 1000 ** power).toPrecision(3)} ${" kMGTPE"[power]}`;
}

/** Every digit, unless a double cannot hold them all. @param {number} value */
export function count(value) {
  if (Math.abs(value) > Number.MAX_SAFE_INTEGER) return brief(value);
  return (Math.abs(value) < 100 ? fractional : grouped).format(value);
}

/** @param {number} share  1 is 100% */
export function percent(share) {
  if (!Number.isFinite(share)) return "–";
  if (share > 0 && share < 0.00005) return "<0.01%";
  return Math.abs(share) >= 100 ? `${count(share * 100)}%` : `${(share * 100).toFixed(2)}%`;
}

/** @param {number} value @param {(value: number) => string} format */
export function signed(value, format) {
  return value ? `${value > 0 ? "+" : "−"}${format(Math.abs(value))}` : "";
}

/** @param {number} ns */
export function duration(ns) {
  const seconds = ns / 1e9;
  if (seconds < 1) return `${Number((ns / 1e6).toPrecision(3))} ms`;
  if (seconds < 120) return `${Number(seconds.toPrecision(3))} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return `${(seconds / 3600).toFixed(1)} h`;
}

/** Local time, as 2024-05-17 09:30:00. @param {number} ns  since 1970 */
export function moment(ns) {
  return d3.time.format("%Y-%m-%d %H:%M:%S")(new Date(ns / 1e6));
}

/** @param {number} number @param {string} noun */
export function plural(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {string} path */
export function baseName(path) {
  return path.slice(path.lastIndexOf("/") + 1);
}

/** Folds the template and parameter lists of a long name, which bury the part that tells it from
 * its neighbours: "std::vector<…>::push_back(…)". @param {string} name */
export function shortName(name) {
  if (name.length <= 48) return name;
  const tokens = /operator(?:<=>|<<=?|>>=?|->\*?|[<>]=?|\(\))|\(anonymous namespace\)|->|\(\)|./gs;
  let result = "";
  let depth = 0;
  for (const [token] of name.matchAll(tokens)) {
    // Rust's "<T as Trait>::method" has its meaning inside the first brackets.
    if ((token === "<" || token === "(") && result) {
      if (depth++ === 0) result += `${token}…`;
    } else if ((token === ">" || token === ")") && depth > 0) {
      if (--depth === 0) result += token;
    } else if (depth === 0) {
      result += token;
    }
  }
  return depth === 0 ? result : name;
}

/** Parts a short name into its return type and scope, and the rest, which matters more.
 * @param {string} name */
export function splitName(name) {
  const short = shortName(name);
  const head = short
    .replace(/\(anonymous namespace\)/g, (text) => "_".repeat(text.length))
    .split(/\(|\boperator\b/)[0];
  const cut = head.lastIndexOf("::");
  return cut < 0 ? ["", short] : [short.slice(0, cut), short.slice(cut)];
}

/** As much of a name as fits into a box, giving up its scope first.
 * @param {string} name @param {number} pixels */
export function fitName(name, pixels) {
  const [scope, rest] = splitName(name);
  const room = Math.floor(pixels / LETTER_WIDTH) - rest.length;
  if (scope.length <= room || !scope) return scope + rest;
  return room > 4 ? `…${scope.slice(1 - room)}${rest}` : rest.slice("::".length);
}

/** Shortens text in the middle. @param {string} text @param {number} length */
export function elide(text, length) {
  if (text.length <= length) return text;
  const head = Math.floor((length - 1) / 3);
  return `${text.slice(0, head)}…${text.slice(head + 1 - length)}`;
}

/** Colours that are easy to tell apart, the calmest first. @param {number} rank */
export function nthHue(rank) {
  const hues = [212, 30, 160, 262, 350, 52, 188, 95, 315, 240];
  return hues[rank % hues.length];
}

/** The style of an area of that hue, in either theme. @param {number} hue @param {number} shade  0 to 2 */
export function tint(hue, shade) {
  return `background: light-dark(hsl(${hue} 66% ${85 - shade * 4}%), hsl(${hue} 40% ${27 + shade * 4}%))`;
}

/** A test for what was typed into a search box: every word occurs, in any case.
 * @param {string | undefined} query @returns {(text: string) => boolean} */
export function matcher(query) {
  const words = (query ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  return (text) => words.every((word) => text.toLowerCase().includes(word));
}
