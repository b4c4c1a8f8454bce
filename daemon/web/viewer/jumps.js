// jumps.js - the arrows beside a disassembly. Each jump gets a lane, short ones innermost, and each
// row draws its own slice of the arrows that pass it, so that they scroll with the table.

import { svg } from "viewer/dom.js";

/** @import { Row } from "viewer/code.js" */
/** @import { Column } from "viewer/table.js" */
/** @typedef {{from: number, to: number, top: number, bottom: number, lane: number, taken: number}} Arrow */

const LANE_WIDTH = 7;
const MOST_LANES = 16;
const HEAD_ROOM = 12;

/** The arrows that fit. Jumps out of the function, and beyond the last lane, have only their row.
 * Where no jumps were counted, the arrows show where the instructions that ran can lead.
 * @param {Row[]} rows @returns {Arrow[]} */
function arrange(rows) {
  const rowAt = new Map(rows.map((row, index) => [row.label, index]));
  const counted = rows.some(({ jump }) => jump);
  const arrows = rows.flatMap(({ jump, target, cost }, from) => {
    const address = counted ? jump?.to : cost && target;
    const to = address ? rowAt.get(address) : undefined;
    if (to === undefined) return [];
    return [
      {
        from,
        to,
        top: Math.min(from, to),
        bottom: Math.max(from, to),
        lane: 0,
        taken: jump?.taken ?? 0,
      },
    ];
  });
  const lanes = Array.from({ length: MOST_LANES }, () => new Uint8Array(rows.length));
  for (const arrow of arrows.sort((a, b) => a.bottom - a.top - (b.bottom - b.top))) {
    arrow.lane = lanes.findIndex((used) => !used.subarray(arrow.top, arrow.bottom + 1).includes(1));
    lanes[arrow.lane]?.fill(1, arrow.top, arrow.bottom + 1);
  }
  return arrows.filter(({ lane }) => lane >= 0);
}

/** The part of an arrow in one row, 22 units high. @param {Arrow} arrow @param {number} index @param {number} width */
function slice({ to, top, bottom, lane }, index, width) {
  const x = width - HEAD_ROOM - lane * LANE_WIDTH;
  if (index > top && index < bottom) return `M${x} 0V22`;
  const corner = index === top ? `M${x} 22V14q0 -3 3 -3` : `M${x} 0V8q0 3 3 3`;
  return `${corner}H${width - 1}${index === to ? "m-4 -3l4 3l-4 3" : ""}`;
}

/** @param {Row[]} rows @returns {Column<Row>} */
export function jumpColumn(rows) {
  const arrows = arrange(rows);
  const most = arrows.reduce((best, { taken }) => Math.max(best, taken), 1);
  const lanes = arrows.reduce((best, { lane }) => Math.max(best, lane + 1), 0);
  const width = Math.max(64, HEAD_ROOM + lanes * LANE_WIDTH);
  return {
    key: "jumps",
    label: "Jumps",
    hint: most > 1 ? "taken" : "possible",
    help: "Backward jumps, which make loops, are orange. With --collect-jumps=yes these are the jumps that were taken, and frequent ones are bolder.",
    width: `${width}px`,
    cell: (_, index) =>
      svg(
        "svg",
        { width, height: 22 },
        ...arrows
          .filter(({ top, bottom }) => top <= index && index <= bottom)
          .map((arrow) =>
            svg("path", {
              class: arrow.to < arrow.from ? "backward" : "forward",
              d: slice(arrow, index, width),
              "stroke-width": 0.8 + (1.2 * arrow.taken) / most,
            }),
          ),
      ),
  };
}
