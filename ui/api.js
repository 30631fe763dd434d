// Requests to the server. The key is kept for this tab alone, and is sent nowhere but to the API.

const KEY_ITEM = "sandbar-key";
const REQUEST_MILLIS = 30_000;
const MOST_REPLY_BYTES = 8 << 20;

export const session = {
  get key() {
    return sessionStorage.getItem(KEY_ITEM) ?? "";
  },
  set key(key) {
    if (key) sessionStorage.setItem(KEY_ITEM, key);
    else sessionStorage.removeItem(KEY_ITEM);
  },
};

export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** `signal`, or the end of the time that a request may take. @param {AbortSignal} signal */
export const inTime = (signal) => AbortSignal.any([signal, AbortSignal.timeout(REQUEST_MILLIS)]);

/** @param {Response} response */
export async function* chunksOf(response) {
  const reader = response.body?.getReader();
  try {
    for (let next; reader && !(next = await reader.read()).done;) yield next.value;
  } finally {
    reader?.cancel().catch(() => {});
  }
}

/**
 * The body's first `limit` bytes, and whether that is all of it.
 * @param {Response} response
 * @param {number} limit
 */
export async function readUpTo(response, limit) {
  const chunks = [];
  let size = 0;
  for await (const chunk of chunksOf(response)) {
    chunks.push(chunk);
    if ((size += chunk.length) > limit) break;
  }
  // With a type that a browser shows, a blob would be a page of our own origin.
  const blob = new Blob(chunks).slice(0, limit, "application/octet-stream");
  return { blob, whole: size <= limit };
}

/** @param {Response} response @returns {Promise<any>} */
export async function readJson(response) {
  const { blob, whole } = await readUpTo(response, MOST_REPLY_BYTES);
  if (!whole) throw new Error(`the reply is larger than ${MOST_REPLY_BYTES >> 20} MiB`);
  return JSON.parse(await blob.text());
}

/**
 * Throws a Refusal for any answer but success. It follows no redirect, which could take a
 * credential elsewhere.
 * @param {string} path
 * @param {RequestInit} options
 */
export async function send(path, options) {
  const response = await fetch(path, { ...options, cache: "no-store", redirect: "error" });
  if (response.ok) return response;
  const body = await readJson(response).catch(() => null);
  const message = body?.message ?? `the server answered ${response.status}`;
  throw new Refusal(response.status, String(message).slice(0, 512));
}

/** @param {string} path @param {AbortSignal} signal */
export const open = (path, signal) => send(path, { headers: { "X-API-Key": session.key }, signal });

/** @param {string} path @param {AbortSignal} signal */
export const get = async (path, signal) => readJson(await open(path, inTime(signal)));
