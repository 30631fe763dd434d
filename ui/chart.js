// Charts over time. They stretch to their box, so labels are HTML and strokes do not scale.

import { h, svg } from "./dom.js";
import { clock } from "./format.js";

/** @typedef {[time: number, value: number]} Point */
/**
 * @typedef {object} Chart
 * @property {string} label For those who cannot see it.
 * @property {"area" | "dots"} form
 * @property {Point[]} points Oldest first.
 * @property {number} from
 * @property {number} to
 * @property {number[]} ticks Rising. The first and the last bound the chart.
 * @property {(value: number) => string} format
 * @property {(value: number) => number} [scale]
 */

const SIDE = 1000;

/** @param {Chart} chart */
export function chart({ label, form, points, from, to, ticks, format, scale = (value) => value }) {
  const [low, high] = [scale(ticks[0]), scale(ticks[ticks.length - 1])];
  /** @param {number} share */
  const along = (share) => (SIDE * Math.min(Math.max(share, 0), 1)).toFixed(1);
  /** @param {number} time */
  const x = (time) => along((time - from) / (to - from));
  /** @param {number} value */
  const y = (value) => along(1 - (scale(value) - low) / (high - low));
  const places = points.map(([time, value]) => `${x(time)} ${y(value)}`);

  const paths = [["grid", ticks.map((tick) => `M0 ${y(tick)}H${SIDE}`).join("")]];
  if (form === "dots") {
    paths.push(["dots", places.map((place) => `M${place}h0`).join("")]);
  } else if (points.length > 0) {
    const line = `M${places.join("L")}`;
    paths.push(["fill", `${line}V${SIDE}H${x(points[0][0])}Z`], ["line", line]);
  }
  return h(
    "div",
    { class: "chart", role: "img", "aria-label": label },
    h("div", { class: "values" }, ...ticks.toReversed().map((tick) => h("span", {}, format(tick)))),
    svg(
      "svg",
      { viewBox: `0 0 ${SIDE} ${SIDE}`, preserveAspectRatio: "none" },
      ...paths.map(([kind, d]) => svg("path", { class: kind, d })),
    ),
    h("div", { class: "times" }, h("span", {}, clock(from)), h("span", {}, clock(to))),
  );
}
