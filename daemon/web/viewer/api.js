// api.js - the one way to data. A served page asks the routes of docs/reference/http-api.md; an exported
// page carries their answers inside itself, and never touches the network.

/** @typedef {Record<string, string | number | undefined>} Parameters */

const token = new URLSearchParams(location.search).get("token");
const packed = document.getElementById("answers")?.textContent;

/** Question to deflated, base64 JSON. Each is unpacked only when asked for.
 * @type {Record<string, string> | null} */
const recorded = packed ? JSON.parse(packed) : null;

/** @param {string} route @param {Parameters} parameters */
async function replay(route, { part, function: id, inverted, by, call }) {
  const answer = recorded?.[[route, part, id, inverted || by || call].join("/")];
  if (!answer) {
    throw new Error(
      "This file holds this view only for the costliest functions of each event, and the first " +
        "16 threads. Open the profile with “livegrind web” to see the rest.",
    );
  }
  const bytes = Uint8Array.from(atob(answer), (character) => character.charCodeAt(0));
  const text = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const value = await new Response(text).json();
  if (value.error) throw new Error(value.error.message);
  return value;
}

/** @param {string} route @param {Parameters} parameters @param {RequestInit} options */
async function request(route, parameters, options) {
  const query = new URLSearchParams();
  for (const [key, value] of Object.entries(parameters)) {
    if (value !== undefined && value !== "") query.set(key, String(value));
  }
  const headers = new Headers(token ? { Authorization: `Bearer ${token}` } : {});
  const response = await fetch(`viewer/v1/${route}?${query}`, { ...options, headers }).catch(() => {
    throw new Error(
      `The server at ${location.host} does not answer. If “livegrind web” has ended, ` +
        "start it again and open the address that it prints.",
    );
  });
  const value = await response.json().catch(() => null);
  if (response.ok && value) return value;
  if (response.status === 401)
    throw new Error("The server no longer accepts this page's token. Reload the page to see why.");
  throw new Error(
    value?.error?.message ?? `The server answered ${response.status} ${response.statusText}.`,
  );
}

/** @param {string} route @param {Parameters} parameters @returns {Promise<any>} */
export function get(route, parameters = {}) {
  return recorded ? replay(route, parameters) : request(route, parameters, {});
}

/** @param {string} route @param {Parameters} parameters @param {Blob} [body] @returns {Promise<any>} */
export function post(route, parameters, body) {
  return request(route, parameters, { method: "POST", body });
}

/**
 * Keeps the answer to the last question about whole profiles. `last` and selectors come to mean
 * other profiles, so an answer that `moves` is checked against its stamp each time it is wanted.
 * @template T
 */
export class Questions {
  /** @typedef {{stamp: string, moves: boolean, value: T}} Answer */
  /** @type {{key: string, answer?: Answer, latest?: Promise<Answer>, queued?: boolean}} */
  #last = { key: "" };

  /** @param {string} route @param {(answer: any, parameters: Parameters) => T} make */
  constructor(route, make) {
    this.route = route;
    this.make = make;
  }

  /** The value that was last given for these parameters, unchecked. @param {Parameters} parameters */
  held(parameters) {
    return this.#last.key === JSON.stringify(parameters) ? this.#last.answer?.value : undefined;
  }

  /** The same value as before, if nothing has changed. One request is under way at a time.
   * @param {Parameters} parameters @param {boolean} [check]  even what seldom changes: a file */
  async ask(parameters, check) {
    const key = JSON.stringify(parameters);
    if (this.#last.key !== key) this.#last = { key };
    const last = this.#last;
    const refresh = async () => {
      const { answer: held } = last;
      last.queued = false;
      if (held && (recorded || !(held.moves || check))) return held;
      const answer = await get(this.route, { ...parameters, unless: held?.stamp });
      if (held && answer.unchanged) return held;
      const { stamp, moves } = answer;
      return (last.answer = { stamp, moves, value: this.make(answer, parameters) });
    };
    if (!last.latest || !last.queued) {
      last.queued = true;
      last.latest = last.latest?.then(refresh, refresh) ?? refresh();
    }
    return (await last.latest).value;
  }
}
