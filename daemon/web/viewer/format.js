// format.js - names as people read them, and their colours.

/** Roughly, in pixels. */
export const LETTER_WIDTH = 7;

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

/** Parts a short name into its return type and scope, and its own name, which matters more.
 * @param {string} name */
export function splitName(name) {
  const short = shortName(name);
  const head = short
    .replace(/\(anonymous namespace\)|(?<=\.)\(\*?\w+\)/g, (text) => "_".repeat(text.length))
    .split(/\(|\boperator\b|(?:::\{\{closure\}\})+|::h[\da-f]{16}$/)[0];
  const nested = head.lastIndexOf("::");
  // Go's and Java's names have dots. So have "f.isra.0" and "libc.so.6+0x10", which stay whole.
  const dotted = head.length > 32 && !/\+0x/.test(head) ? head.search(/\.\w+(\.func[\d.]+)?$/) : -1;
  const cut = nested >= 0 ? nested : /\.(\d+|cold)$/.test(head) ? -1 : dotted;
  return cut < 0 ? ["", short] : [short.slice(0, cut), short.slice(cut)];
}

/** As much of a name as fits into a box, giving up its scope first, and then its end.
 * @param {string} name @param {number} pixels */
export function fitName(name, pixels) {
  const [scope, rest] = splitName(name);
  const letters = Math.floor(pixels / LETTER_WIDTH);
  const room = letters - rest.length;
  if (scope.length <= room) return scope + rest;
  if (room > 4) return `…${scope.slice(1 - room)}${rest}`;
  const own = scope ? rest.replace(/^(::|\.)/, "") : rest;
  return own.length > letters ? `${own.slice(0, Math.max(letters - 1, 1))}…` : own;
}

/** The source file of a function or, where that is unknown, its object.
 * @param {{file: string, object: string}} identity */
export function placeOf({ file, object }) {
  return file === "???" ? object : file;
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
