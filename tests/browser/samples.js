// samples.js - profiles small enough to work out by hand, as the text of Callgrind files.

import { writeFileSync } from "node:fs";
import { livegrind } from "./harness.js";

/** main calls a `helper` in each file that has a cost. With misses, b.c's has them all. */
export function helpers({ a, b, pid = 7, misses }) {
  const costs = Object.entries({ "a.c": a, "b.c": b }).filter(([, cost]) => cost);
  const cost = (file, count) => `${count} ${(file === "b.c" && misses) || ""}`;
  return [
    `pid: ${pid}\nevents: Ir${misses ? " D1mr" : ""}\nob=/bin/prog\nfl=main.c\nfn=main\n1 10`,
    ...costs.map(([file, count]) => `cfi=${file}\ncfn=helper\ncalls=2 1\n2 ${cost(file, count)}`),
    ...costs.map(([file, count]) => `fl=${file}\nfn=helper\n3 ${cost(file, count)}`),
    "",
  ].join("\n");
}

/** Imports a file with these contents, and gives its id. */
export function store(text, service, labels = {}) {
  writeFileSync("sample", text);
  const options = Object.entries(labels).flatMap((pair) => ["--label", pair.join("=")]);
  return livegrind("import", "sample", "--service", service, ...options).match(/[\da-f]{24}/)[0];
}

/** Writes the sum of several as a file, with a process for each. */
export function merge(path, ...texts) {
  texts.forEach((text, index) => writeFileSync(`part${index}`, text));
  livegrind("merge", ...texts.map((_, index) => `part${index}`), "-o", path);
}
