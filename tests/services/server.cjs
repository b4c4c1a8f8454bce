// An HTTP server on the given loopback port that does what services do: for each request it builds
// an order, writes it as JSON, parses that, and answers with a summary; or with 500 if it is wrong.
'use strict';

const ITEMS = 40;
const SHELVES = ['tools', 'paint', 'timber', 'garden'];

/** @typedef {{sku: string, shelf: string, cents: number, tags: string[]}} Item */

/** @param {number} id */
function buildOrder(id) {
  const items = Array.from({ length: ITEMS }, (_, i) => ({
    sku: `${id.toString(36)}-${i + 1}`,
    shelf: SHELVES[(id + i) % SHELVES.length],
    cents: 100 * (i + 1),
    tags: ['stocked', `aisle ${i % 7}`],
  }));
  return { id, customer: { name: `customer ${id % 1000}` }, items };
}

/** @param {Item[]} items */
function totalsByShelf(items) {
  /** @type {Map<string, number>} */
  const totals = new Map();
  for (const { shelf, cents } of items) totals.set(shelf, (totals.get(shelf) ?? 0) + cents);
  return [...totals].sort((a, b) => b[1] - a[1]);
}

/** @param {Item[]} items */
function checksum(items) {
  let sum = 0;
  for (const item of items) sum += Number(/-(\d+)$/.exec(item.sku)?.[1]) + item.cents;
  return sum;
}

let orders = 0;

require('node:http')
  .createServer(function answer(_request, response) {
    const order = JSON.parse(JSON.stringify(buildOrder(++orders)));
    response.statusCode = checksum(order.items) === (101 * ITEMS * (ITEMS + 1)) / 2 ? 200 : 500;
    response.setHeader('Content-Type', 'application/json');
    response.end(JSON.stringify({ id: order.id, totals: totalsByShelf(order.items) }));
  })
  .listen(Number(process.argv[2]), '127.0.0.1');
