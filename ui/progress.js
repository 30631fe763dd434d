// Batches and rollouts.

import { board } from "./board.js";
import { h } from "./dom.js";
import { count, span } from "./format.js";
import { trouble } from "./parts.js";

/** @import {Work} from "./board.js" */
/** @typedef {Work & {words: [done: string, active: string]}} Progress */

/** @param {Work} work */
const isOver = (work) => work.phase === "Failed" || work.done + work.failed >= work.total;

/** What is under way comes first, and then the newest. */
export function allProgress() {
  /** @type {Progress[]} */
  const all = [];
  for (const batch of board.batches.values()) {
    // A batch's phase is "Succeed" as soon as its pods run, which says nothing of its tasks.
    const phase = batch.phase === "Succeed" ? "" : batch.phase;
    all.push({
      ...batch,
      phase,
      words: batch.tasks ? ["succeeded", "running"] : ["ready", "starting"],
    });
  }
  for (const rollout of board.rollouts.values()) {
    all.push({ ...rollout, words: ["updated", "updating"] });
  }
  for (const pool of board.pools.values()) {
    if (pool.outdated <= 0) continue;
    const done = pool.total - pool.outdated;
    all.push({ ...pool, phase: "Updating", done, active: 0, failed: 0, words: ["replaced", ""] });
  }
  return all.sort((a, b) => Number(isOver(a)) - Number(isOver(b)) || b.started - a.started);
}

/** @param {Progress} work */
export function progressRow(work) {
  const { done, active, failed, total, words } = work;
  const text = [
    `${count(done)} of ${count(total)} ${words[0]}`,
    active > 0 && `${count(active)} ${words[1]}`,
    failed > 0 && `${count(failed)} failed`,
  ];
  const about = [work.team, work.kind, work.phase, `${span(board.now - work.started)} old`];
  const parts = Object.entries({ done, failed, active }).map(([kind, amount]) =>
    h("span", { class: kind, style: `width: ${(100 * Math.max(amount, 0)) / (total || 1)}%` }),
  );
  return h(
    "article",
    { class: "work" },
    h(
      "header",
      {},
      h("div", {}, h("h3", {}, work.name), h("small", {}, about.filter(Boolean).join(" · "))),
      h("p", { class: "level" }, text.filter(Boolean).join(", ")),
    ),
    h(
      "div",
      { class: "bar", role: "progressbar", "aria-valuenow": done, "aria-valuemax": total },
      ...parts,
    ),
    trouble(work.message),
  );
}
