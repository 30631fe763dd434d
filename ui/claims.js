// How long creates took.

import { chart } from "./chart.js";
import { h } from "./dom.js";
import { count, latency } from "./format.js";
import { notice } from "./parts.js";

/** @param {import("./board.js").Claim[]} claims @param {number} from @param {number} to */
export function claimsCard(claims, from, to) {
  /** @type {import("./chart.js").Point[]} */
  const points = claims
    .filter(({ time }) => time >= from)
    .map(({ time, micros }) => [time, Math.max(micros, 1) / 1000]);
  if (points.length === 0) {
    return h("article", { class: "card" }, notice("No sandbox was created in this time."));
  }
  const sorted = points.map(([, millis]) => millis).sort((a, b) => a - b);
  /** @param {number} share */
  const within = (share) => sorted[Math.ceil(share * sorted.length) - 1];
  const ticks = [10 ** Math.floor(Math.log10(sorted[0]))];
  while (ticks[ticks.length - 1] <= within(1)) ticks.push(ticks[ticks.length - 1] * 10);
  const figures = {
    created: count(sorted.length),
    median: latency(within(0.5)),
    p95: latency(within(0.95)),
    slowest: latency(within(1)),
  };
  const label = "Each create's time";
  return h(
    "article",
    { class: "card claims" },
    h(
      "header",
      {},
      ...Object.entries(figures).map(([name, value]) =>
        h("p", { class: "level" }, h("b", {}, value), ` ${name}`),
      ),
    ),
    chart({ label, form: "dots", points, from, to, ticks, format: latency, scale: Math.log10 }),
  );
}
