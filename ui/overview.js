// The first page: counts, pools, the time that creates take, batches and rollouts.

import { board } from "./board.js";
import { claimsCard } from "./claims.js";
import { fill, h } from "./dom.js";
import { count } from "./format.js";
import { choices, notice } from "./parts.js";
import { poolCard } from "./pools.js";
import { allProgress, progressRow } from "./progress.js";

/** @type {Record<string, number>} */
const MINUTES = { "1 min": 1, "5 min": 5, "15 min": 15, "1 h": 60 };
const TILES = { running: "Running", paused: "Paused", starting: "Starting", warm: "Warm in pools" };
const AT_A_TIME = 12;

let range = "5 min";

/**
 * A list that shows its first few, and more when asked.
 * @template T
 * @param {string} kind
 * @param {string} ifNone
 * @param {() => T[]} items
 * @param {(item: T) => HTMLElement} draw
 */
function growing(kind, ifNone, items, draw) {
  let shown = AT_A_TIME;
  const element = h("div", { class: kind });
  const more = h("button", { class: "more", click: () => ((shown += AT_A_TIME), update()) });
  function update() {
    const all = items();
    fill(more, `Show more (${count(all.length - shown)} left)`);
    const drawn = all.slice(0, shown).map(draw);
    fill(element, ...drawn, all.length === 0 && notice(ifNone), all.length > shown && more);
  }
  return { element, update };
}

/** @returns {import("./dom.js").View} */
export function overview() {
  const from = () => board.now - MINUTES[range] * 60_000;
  const ranges = choices(
    "Time shown",
    Object.keys(MINUTES),
    (value) => ((range = value), update()),
  );
  const tiles = h("div", { class: "tiles" });
  const claims = h("div");
  const pools = growing(
    "cards",
    "There is no pool. A SandboxSet keeps sandboxes of a template warm.",
    () =>
      [...board.pools.values()].sort((a, b) => b.wanted - a.wanted || a.name.localeCompare(b.name)),
    (pool) => poolCard(pool, from(), board.now),
  );
  const progress = growing("card", "There is no batch or rollout.", allProgress, progressRow);

  function update() {
    const states = Map.groupBy(board.sandboxes.values(), (sandbox) => sandbox.state);
    fill(
      tiles,
      ...Object.entries(TILES).map(([state, title]) =>
        h(
          "a",
          { class: "card tile", href: `#/sandboxes?state=${state}`, "data-state": state },
          h("span", {}, title),
          h("b", {}, count(states.get(state)?.length ?? 0)),
        ),
      ),
    );
    ranges.show(range);
    fill(claims, claimsCard(board.claims, from(), board.now));
    pools.update();
    progress.update();
  }

  const element = h(
    "div",
    {},
    tiles,
    h("section", {}, h("header", {}, h("h2", {}, "Pools"), ranges.element), pools.element),
    h(
      "div",
      { class: "halves" },
      h("section", {}, h("header", {}, h("h2", {}, "Claim latency")), claims),
      h("section", {}, h("header", {}, h("h2", {}, "Batches and rollouts")), progress.element),
    ),
  );
  return { element, update };
}
