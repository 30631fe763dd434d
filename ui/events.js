// What has happened to a sandbox: its conditions and Events, and what its agent has logged.

import { get, messageOf } from "./api.js";
import { board } from "./board.js";
import { h } from "./dom.js";
import { date } from "./format.js";
import { notice, reloading, row, table, trouble } from "./parts.js";

/** @typedef {{time: number, warning: boolean, source: string, reason: string, message: string}} Entry */

const MOST_LOGGED = 200;
const RELOAD_MILLIS = 3000;
const EVENTS_MILLIS = 30_000;

/** @param {string} id @param {AbortSignal} signal @returns {Promise<Entry[]>} */
async function logged(id, signal) {
  const path = `/v2/sandboxes/${encodeURIComponent(id)}/logs?direction=backward&limit=${MOST_LOGGED}`;
  /** @type {{logs: {timestamp: string, level: string, message: string, fields: Record<string, string>}[]}} */
  const { logs } = await get(path, signal);
  // The server's own entries repeat the conditions.
  return logs
    .filter(({ fields }) => fields.logger !== "sandbox")
    .map(({ timestamp, level, message, fields: { logger: _, ...details } }) => ({
      time: Date.parse(timestamp),
      warning: level === "warn" || level === "error",
      source: "Agent",
      reason: message,
      message: Object.entries(details)
        .map((pair) => pair.join("="))
        .join("  "),
    }));
}

/** @param {import("./board.js").Sandbox} sandbox @param {AbortSignal} signal */
export function eventsPanel({ id, uid, team, name, state }, signal) {
  const key = [team, name].map(encodeURIComponent).join("/");
  const path = `/sandbar/v1/dashboard/events/${key}?${new URLSearchParams({ uid })}`;
  /** @type {{entries: Entry[], time: number, seen: unknown} | undefined} */
  let last;
  // On a cluster this lists a whole namespace's Events, so it is asked seldom, and after a change.
  async function recorded() {
    const seen = board.sandboxes.get(uid);
    if (!last || last.seen !== seen || Date.now() > last.time + EVENTS_MILLIS) {
      last = { entries: await get(path, signal), time: Date.now(), seen };
    }
    return last.entries;
  }
  return reloading(RELOAD_MILLIS, async () => {
    // Either is worth showing without the other.
    const answers = await Promise.allSettled([
      recorded(),
      id && state === "running" ? logged(id, signal) : [],
    ]);
    /** @type {Entry[]} */
    const entries = answers.flatMap((answer) => ("value" in answer ? answer.value : []));
    const rows = entries
      .sort((a, b) => b.time - a.time)
      .map(({ time, warning, source, reason, message }) =>
        row(date(time), source, h("span", { class: warning && "warning" }, reason), message),
      );
    return [
      ...answers.map((answer) => "reason" in answer && trouble(messageOf(answer.reason))),
      rows.length === 0
        ? notice("Nothing has been recorded yet.")
        : table(["Time", "From", "What", "Detail"], h("tbody", {}, ...rows), "events"),
    ];
  });
}
