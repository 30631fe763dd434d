// A pool, with its level over time.

import { chart } from "./chart.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { trouble } from "./parts.js";

/** @import {Level, Pool} from "./board.js" */

/**
 * As steps, each of which dips to the least that its second saw.
 * @param {Level[]} levels
 * @param {number} from
 * @param {number} to
 */
function steps(levels, from, to) {
  /** @type {import("./chart.js").Point[]} */
  const points = [];
  const first = Math.max(
    0,
    levels.findLastIndex(([time]) => time <= from),
  );
  for (const [index, [time, least, last]] of levels.entries()) {
    if (index < first) continue;
    if (time > from) points.push([time, least]);
    points.push([time, last], [levels[index + 1]?.[0] ?? to, last]);
  }
  return points;
}

/** @param {Pool} pool @param {number} from @param {number} to */
export function poolCard(pool, from, to) {
  const points = steps(pool.levels, from, to);
  const top = Math.max(1, pool.wanted, ...points.map(([, level]) => level));
  // A Pool may hold more than the least that it wants.
  const outOf = pool.ready > pool.wanted ? "" : ` of ${count(pool.wanted)}`;
  const empty = pool.wanted > 0 && pool.ready === 0;
  return h(
    "article",
    { class: "card pool", "data-empty": empty },
    h(
      "header",
      {},
      h("div", {}, h("h3", {}, pool.name), h("small", {}, `${pool.team} · ${pool.kind}`)),
      h("p", { class: "level" }, h("b", {}, count(pool.ready)), `${outOf} ready`),
    ),
    chart({
      label: "Ready members",
      form: "area",
      points,
      from,
      to,
      ticks: [0, top],
      format: count,
    }),
    trouble(pool.message),
  );
}
