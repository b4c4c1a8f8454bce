// numbers.js - numbers as the command line spells them. The functions above the line mirror those
// of common/numbers.c, and tests/browser/numbers.js holds the two equal.

/** As printf's %.*f, which rounds an exact half to the even digit. @param {number} value @param {number} digits */
function fixed(value, digits) {
  const half = Math.abs(value * 2 ** (digits + 1)) % 2 === 1;
  const toZero = Math.trunc(value * 10 ** digits);
  return (half && toZero % 2 === 0 ? toZero / 10 ** digits : value).toFixed(digits);
}

/** @param {number} value  below 1000 */
function threeDigits(value) {
  return fixed(value, Math.abs(value) < 9.995 ? 2 : Math.abs(value) < 99.95 ? 1 : 0);
}

/** @param {number} value @param {string[]} units  each a thousand times the one before */
function scaled(value, [unit, ...larger]) {
  for (const next of larger) {
    if (Math.abs(value) < 999.5) break;
    [value, unit] = [value / 1000, next];
  }
  return threeDigits(value) + unit;
}

/** 1,235 and 12.3 and 0.042. Every digit, unless a double cannot hold them all. @param {number} value @returns {string} */
export function count(value) {
  const size = Math.abs(value);
  if (size > Number.MAX_SAFE_INTEGER) return brief(value);
  if (size >= 999.95 || Number.isInteger(value))
    return (value < 0 ? "-" : "") + String(Math.round(size)).replace(/\B(?=(\d{3})+$)/g, ",");
  if (size >= 1) return fixed(value, 1);
  const [digits, exponent] = value.toExponential(1).split("e").map(Number);
  if (exponent < -4) return `${digits}e-${String(-exponent).padStart(2, "0")}`;
  return fixed(value, 1 - exponent).replace(/\.?0+$/, "");
}

/** 12,345 and 123k and 1.23M. @param {number} value */
export function brief(value) {
  return Math.abs(value) >= 1e5 ? scaled(value / 1000, [..."kMGTPE"]) : count(value);
}

/** 1.23 million. @param {number} value */
export function words(value) {
  const names = [" million", " billion", " trillion", " quadrillion", " quintillion"];
  return Math.abs(value) < 1e6 ? count(value) : scaled(value / 1e6, names);
}

/** @param {number} share  1 is 100% */
export function percent(share) {
  if (!Number.isFinite(share)) return "–";
  if (share >= 0.9995 && share < 1.0005) return "100%";
  return `${fixed(share * 100, share && Math.abs(share) < 0.00995 ? 2 : 1)}%`;
}

/** +1.25% and -12.5%. @param {number} share  of the old figure */
export function growth(share) {
  if (!Number.isFinite(share)) return "new";
  if (!share) return "0%";
  return `${share > 0 ? "+" : ""}${fixed(share * 100, Math.abs(share) < 0.1 ? 2 : 1)}%`;
}

/** 850 us and 1.24 s and 3 min 5 s. @param {number} ns */
export function duration(ns) {
  /** @param {number} seconds  in one unit */
  const whole = (seconds) => Math.floor(ns / 1e9 / seconds);
  if (whole(86400) > 0) return `${whole(86400)} d ${whole(3600) % 24} h`;
  if (whole(3600) > 0) return `${whole(3600)} h ${whole(60) % 60} min`;
  if (whole(60) > 0) return `${whole(60)} min ${whole(1) % 60} s`;
  if (ns >= 999500000) return `${threeDigits(ns / 1e9)} s`;
  if (ns >= 999500) return `${threeDigits(ns / 1e6)} ms`;
  return ns ? `${threeDigits(ns / 1e3)} us` : "0 s";
}

// ---

/** A value of an event, in that event's unit.
 * @param {{time?: boolean}} event @param {number} value @param {(value: number) => string} format */
export function quantity({ time }, value, format = count) {
  return (time ? duration : format)(value);
}

/** @param {number} value @param {(value: number) => string} format */
export function signed(value, format) {
  return value ? `${value > 0 ? "+" : "-"}${format(Math.abs(value))}` : "";
}

/** @param {number} number @param {string} noun */
export function plural(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/** Local time, as 2024-05-17 09:30:00. @param {number} ns  since 1970 */
export function moment(ns) {
  return d3.time.format("%Y-%m-%d %H:%M:%S")(new Date(ns / 1e6));
}
