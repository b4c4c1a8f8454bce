// selector.js - the only place where the page writes a selector. It starts from the terms that the
// server has read out of a filter, so no key comes twice; schema/protocol/filter.h has the syntax.

/** By key, which for a label is "label:NAME". @typedef {Record<string, string | undefined>} Terms */

const NS_PER_SECOND = 1000000000n;

/** @param {Terms} terms */
export function selector(terms) {
  return Object.entries(terms)
    .flatMap(([key, value]) =>
      value === undefined
        ? []
        : [`${key.replace(/[\\,=]/g, "\\$&")}=${value.replace(/[\\,]/g, "\\$&")}`],
    )
    .join(",");
}

/** The terms for what ended at these two times or between them. No later profile joins those.
 * @param {bigint} first @param {bigint} last  in ns since 1970 @returns {Terms} */
export function between(first, last) {
  /** @param {bigint} ns */
  const time = (ns) => `@${ns / NS_PER_SECOND}.${String(ns % NS_PER_SECOND).padStart(9, "0")}`;
  return { since: time(first), until: time(last + 1n) };
}
