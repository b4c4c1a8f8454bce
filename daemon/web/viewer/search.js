// search.js - what a search box finds.

/** Whether a pattern with * and ? matches all of a text. Only the last * is ever tried again, so
 * the time is at most the product of the lengths. @param {string} pattern @param {string} text */
function fitsPattern(pattern, text) {
  let [at, star, resume] = [0, -1, 0];
  for (let read = 0; read < text.length;) {
    if (pattern[at] === "*") [star, resume, at] = [at, read, at + 1];
    else if (pattern[at] === "?" || pattern[at] === text[read]) [at, read] = [at + 1, read + 1];
    else if (star >= 0) [at, read] = [star + 1, ++resume];
    else return false;
  }
  return /^\**$/.test(pattern.slice(at));
}

/** A test for what was typed, in any case: every word occurs in one of the texts or, as with
 * `report --search`, it matches all of one with * and ?.
 * @param {string | undefined} query @returns {(...texts: string[]) => boolean} */
export function matcher(query = "") {
  const typed = query.trim().toLowerCase();
  if (!typed) return () => true;
  const terms = typed.split(/\s+/);
  const wild = /[*?]/.test(typed);
  return (...texts) => {
    const lower = texts.map((text) => text.toLowerCase());
    return (
      terms.every((term) => lower.some((text) => text.includes(term))) ||
      (wild && lower.some((text) => fitsPattern(typed, text)))
    );
  };
}
