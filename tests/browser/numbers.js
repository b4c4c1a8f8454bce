// The viewer spells numbers as the command line does. ./spell is spell.c with common/numbers.c.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import * as viewer from "../../daemon/web/viewer/numbers.js";
import { generator } from "./harness.js";

const random = generator(Number(process.env.SEED ?? 1));
const powers = (least, most) => Array.from({ length: most - least + 1 }, (_, i) => least + i);

/** Where a rule changes or a rounding ties, and any value, at each power of ten. */
function values(least, most) {
  const edges = [1, 1.005, 1.0005, 1.125, 1.25, 1.5, 2.5, 3.6, 6, 8.64, 9.95, 9.995, 9.9995];
  const any = () => Array.from({ length: 100 }, () => 1 + 9 * random());
  return powers(least, most).flatMap((power) =>
    [...edges, ...any()].flatMap((digits) => {
      const value = Number(`${digits}e${power}`);
      return [value, value * (1 - 1e-12), Math.round(value * 16) / 16];
    }),
  );
}

const signed = (some) => [...some, ...some.map((value) => 0 - value)];
const CASES = {
  count: signed(values(-9, 14)),
  brief: signed(values(-2, 18)),
  words: signed(values(0, 17).map(Math.round)),
  percent: signed(values(-7, 4)),
  growth: [...signed(values(-7, 4)), Infinity],
  duration: [0, ...values(0, 16).map(Math.round)],
};

for (const [format, numbers] of Object.entries(CASES)) {
  test(format, () => {
    const input = numbers.map((value) => `${format} ${value}\n`).join("");
    const expected = execFileSync("./spell", { input, encoding: "utf8" }).trimEnd().split("\n");
    assert.equal(expected.length, numbers.length);
    numbers.forEach((value, i) =>
      assert.equal(`${value}: ${viewer[format](value)}`, `${value}: ${expected[i]}`),
    );
  });
}
