// What a sandbox says that it uses.

import { get } from "./api.js";
import { chart } from "./chart.js";
import { h } from "./dom.js";
import { bytes } from "./format.js";
import { notice, reloading } from "./parts.js";

/** @typedef {Record<"timestampUnix" | "cpuCount" | "cpuUsedPct" | "memUsed" | "memTotal" | "diskUsed" | "diskTotal", number>} Sample */

const RELOAD_MILLIS = 5000;
const SHORTEST_SPAN = 60_000;

/** @param {number} value */
const percent = (value) => `${Math.round(value)}%`;

/** @param {string} id @param {AbortSignal} signal */
export function metricsPanel(id, signal) {
  return reloading(RELOAD_MILLIS, async () => {
    /** @type {Sample[]} */
    const samples = await get(`/sandboxes/${encodeURIComponent(id)}/metrics`, signal);
    const last = samples.at(-1);
    if (!last) return [notice("There is no sample yet.")];
    const to = last.timestampUnix * 1000;
    const from = Math.min(samples[0].timestampUnix * 1000, to - SHORTEST_SPAN);
    /**
     * @param {string} label
     * @param {keyof Sample} field
     * @param {(value: number) => string} format
     * @param {string} limit
     */
    const figure = (label, field, format, limit) => {
      /** @type {import("./chart.js").Point[]} */
      const points = samples.map((sample) => [sample.timestampUnix * 1000, sample[field]]);
      const most = Math.max(1, ...points.map(([, value]) => value));
      const top = field === "cpuUsedPct" ? 100 : 2 ** Math.ceil(Math.log2(most));
      const form = points.length > 1 ? "area" : "dots";
      return h(
        "article",
        {},
        h(
          "header",
          {},
          h("h3", {}, label),
          h("p", { class: "level" }, h("b", {}, format(last[field])), ` of ${limit}`),
        ),
        chart({ label, form, points, from, to, ticks: [0, top / 2, top], format }),
      );
    };
    return [
      h(
        "div",
        { class: "cards figures" },
        figure(
          "CPU",
          "cpuUsedPct",
          percent,
          last.cpuCount > 1 ? `${last.cpuCount} cores` : "1 core",
        ),
        figure("Memory", "memUsed", bytes, bytes(last.memTotal)),
        figure("Disk", "diskUsed", bytes, bytes(last.diskTotal)),
      ),
    ];
  });
}
