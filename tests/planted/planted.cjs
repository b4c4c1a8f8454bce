// Planted work, for ever or for as many rounds as are given: `heavy` does three units for each one
// of `light`. With --expose-gc, the collector compacts the heap between rounds.
'use strict';

/** @param {number} count */
function größe(count) {
  let total = 0;
  for (let i = 0; i < count; i++) total = (total * 31 + i) % 1000003;
  return total;
}

/** @param {number} count */
function units(count) {
  return Array.from({ length: count }, () => größe(80000)).length;
}

class Jobs {
  heavy() {
    return units(30);
  }

  light() {
    return units(10);
  }
}

/** @param {number} left */
function main(left) {
  new Jobs().heavy();
  new Jobs().light();
  if (left % 4 === 0) globalThis.gc?.();
  if (left) setImmediate(main, left - 1);
}

console.log('ready');
main(Number(process.argv[2] ?? 1e12));
