// The page's copy of what the server shows this key, kept current by the feed.

import { Refusal, chunksOf, messageOf, open } from "./api.js";

/** @typedef {{uid: string, kind: string, team: string, name: string, started: number, message?: string}} Row */
/**
 * Only one that the E2B API can reach has an id.
 * @typedef {Row & {id?: string, state: string, template: string, ends?: number, metadata: Record<string, string>}} Sandbox
 */
/** @typedef {[time: number, least: number, last: number]} Level */
/** @typedef {Row & {wanted: number, ready: number, total: number, outdated: number, levels: Level[]}} Pool */
/** @typedef {Row & {phase: string, total: number, done: number, active: number, failed: number, tasks?: boolean}} Work */
/** @typedef {{time: number, micros: number}} Claim */

export const STATES = ["running", "paused", "starting", "warm", "ended"];

// As the server's.
const MOST_CLAIMS = 2000;
const MOST_LEVELS = 900;
// Three of its heartbeats.
const LONGEST_SILENCE = 15_000;
const RETRY_MILLIS = 1000;

class Board {
  /** @type {Map<string, Sandbox>} */ sandboxes = new Map();
  /** @type {Map<string, Pool>} */ pools = new Map();
  /** @type {Map<string, Work>} */ batches = new Map();
  /** @type {Map<string, Work>} */ rollouts = new Map();
  /** @type {Claim[]} */ claims = [];
  #skew = 0;

  /** By the server's clock. */
  get now() {
    return Date.now() + this.#skew;
  }

  /** @param {any} news A line of the feed. */
  take(news) {
    this.#skew = news.now - Date.now();
    this.claims = this.claims.concat(news.claims ?? []).slice(-MOST_CLAIMS);
    for (const [uid, pool] of Object.entries(news.pools ?? {})) {
      if (!pool) continue;
      const from = pool.levels[0]?.[0] ?? Infinity;
      const earlier = this.pools.get(uid)?.levels.filter(([time]) => time < from) ?? [];
      pool.levels = earlier.concat(pool.levels).slice(-MOST_LEVELS);
    }
    for (const section of /** @type {const} */ (["sandboxes", "pools", "batches", "rollouts"])) {
      for (const [uid, row] of Object.entries(news[section] ?? {})) {
        if (row) this[section].set(uid, { ...row, uid });
        else this[section].delete(uid);
      }
    }
  }
}

export let board = new Board();

/** @param {Response} response */
async function* linesOf(response) {
  const decoder = new TextDecoder();
  let rest = "";
  for await (const chunk of chunksOf(response)) {
    const lines = (rest + decoder.decode(chunk, { stream: true })).split("\n");
    rest = lines.pop() ?? "";
    yield* lines;
  }
}

/**
 * One connection. The old board stays until the new one is whole.
 * @param {AbortSignal} signal
 * @param {() => void} changed
 */
async function listen(signal, changed) {
  const silence = new AbortController();
  const watch = () =>
    setTimeout(() => silence.abort(new Error("the server is silent")), LONGEST_SILENCE);
  let timer = watch();
  try {
    const feed = await open(
      "/sandbar/v1/dashboard/feed",
      AbortSignal.any([signal, silence.signal]),
    );
    const fresh = new Board();
    for await (const line of linesOf(feed)) {
      clearTimeout(timer);
      timer = watch();
      const news = JSON.parse(line);
      fresh.take(news);
      if (news.more) continue;
      board = fresh;
      changed();
    }
  } finally {
    clearTimeout(timer);
  }
}

/**
 * Keeps `board` current until `signal` is aborted. It fails only when the key is refused.
 * @param {AbortSignal} signal
 * @param {(trouble: string) => void} report Called with "" for each change.
 */
export async function follow(signal, report) {
  while (!signal.aborted) {
    try {
      await listen(signal, () => report(""));
    } catch (error) {
      if (signal.aborted) return;
      if (error instanceof Refusal && error.status === 401) throw error;
      report(error instanceof TypeError ? "the server is out of reach" : messageOf(error));
    }
    await new Promise((resolve) => setTimeout(resolve, RETRY_MILLIS));
  }
}

export function forget() {
  board = new Board();
}
