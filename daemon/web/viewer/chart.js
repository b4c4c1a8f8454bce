// chart.js - values over time, a line for each series, with a range that can be dragged out.

import { fill, html, svg, whenSized } from "viewer/dom.js";
import { nthHue } from "viewer/format.js";

/** @typedef {{time: number, value: number, title: string}} Point  time is in ms */

const MARGIN = { top: 12, right: 24, bottom: 26, left: 78 };

/** A colour that no other series has. After each ten the hues come again, darker or lighter.
 * @param {number} rank */
export function seriesStyle(rank) {
  const round = Math.floor(rank / 10);
  const hue = nthHue(rank) + 13.7 * Math.floor(round / 3);
  return `--hue: ${hue}; --lightness: ${[56, 34, 76][round % 3]}%`;
}

/** @param {Point[]} points @param {number} rank @param {(point: Point) => [number, number]} place */
function drawSeries(points, rank, place) {
  return svg(
    "g",
    { class: "series", style: seriesStyle(rank) },
    svg("path", { d: `M${points.map(place).join("L")}` }),
    ...points.map((point) => {
      const [cx, cy] = place(point);
      return svg(
        "circle",
        { cx, cy, r: points.length > 200 ? 1.5 : 3 },
        svg("title", {}, point.title),
      );
    }),
  );
}

/**
 * @param {Point[][]} series  in the order of their colours, each oldest first
 * @param {(value: number) => string} format
 * @param {number[] | undefined} range  the selected times
 * @param {(range: number[] | undefined) => void} select
 */
export function chart(series, format, range, select) {
  const points = series.flat();
  const element = html("div", { class: "chart" });
  whenSized(element, () => {
    const { clientWidth: width, clientHeight: height } = element;
    const [first, last] = d3.extent(points, ({ time }) => time);
    const slack = (last - first) / 40 + 1000;
    const x = d3.time
      .scale()
      .domain([first - slack, last + slack])
      .range([MARGIN.left, width - MARGIN.right]);
    const y = d3.scale
      .linear()
      .domain([0, d3.max(points, ({ value }) => value) || 1])
      .range([height - MARGIN.bottom, MARGIN.top])
      .nice(4);
    const times = svg("g", { class: "axis", transform: `translate(0 ${height - MARGIN.bottom})` });
    const values = svg("g", { class: "axis", transform: `translate(${MARGIN.left} 0)` });
    const handle = svg("g", { class: "brush" });
    const lines = series.map((some, rank) =>
      drawSeries(some, rank, ({ time, value }) => [x(new Date(time)), y(value)]),
    );
    fill(
      element,
      svg(
        "svg",
        { width, height, role: "img", "aria-label": "history" },
        times,
        values,
        handle,
        ...lines,
      ),
    );

    const label = d3.time.format.multi([
      [".%L", (date) => date.getMilliseconds()],
      ["%H:%M:%S", (date) => date.getSeconds()],
      ["%H:%M", (date) => date.getHours() || date.getMinutes()],
      ["%b %e", () => true],
    ]);
    d3.select(times).call(
      d3.svg
        .axis()
        .scale(x)
        .ticks(width / 200)
        .tickFormat(label)
        .tickSize(4, 0),
    );
    d3.select(values).call(
      d3.svg
        .axis()
        .scale(y)
        .orient("left")
        .ticks(4)
        .tickFormat(format)
        .tickPadding(8)
        .tickSize(MARGIN.left + MARGIN.right - width, 0),
    );
    const brush = d3.svg.brush().x(/** @type {any} */ (x));
    if (range) brush.extent([range[0], range[1]]);
    brush.on("brushend", () =>
      select(brush.empty() ? undefined : (brush.extent() ?? []).map(Number)),
    );
    d3.select(handle)
      .call(brush)
      .selectAll("rect")
      .attr("y", MARGIN.top)
      .attr("height", height - MARGIN.top - MARGIN.bottom);
  });
  return element;
}
