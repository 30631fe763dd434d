// Calls to a sandbox's agent, through the gateway. The sandbox's root controls it: it is sent its
// own token and never the key, and all that it answers is bounded.

import { chunksOf, get, inTime, readJson, send } from "./api.js";

const PORT = 49983;
const MOST_MESSAGE_BYTES = 1 << 20;
const FRAME_HEAD = 5;
const LAST_FRAME = 2;

/** @param {string} id @param {AbortSignal} signal */
export async function reachAgent(id, signal) {
  const { envdAccessToken } = await get(`/sandboxes/${encodeURIComponent(id)}`, signal);
  return new Agent(id, envdAccessToken ?? "");
}

export class Agent {
  #root;
  #token;

  /** @param {string} id @param {string} token */
  constructor(id, token) {
    this.#root = `/kruise/${encodeURIComponent(id)}/${PORT}`;
    this.#token = { "X-Access-Token": token };
  }

  /** @param {string} path @param {AbortSignal} signal */
  file(path, signal) {
    return send(`${this.#root}/files?${new URLSearchParams({ path })}`, {
      headers: this.#token,
      signal,
    });
  }

  /**
   * A unary call of the Connect protocol. Without a signal it outlives the page.
   * @param {string} method
   * @param {object} message
   * @param {AbortSignal} [signal]
   */
  async call(method, message, signal) {
    const response = await send(`${this.#root}/${method}`, {
      method: "POST",
      headers: { ...this.#token, "Content-Type": "application/json" },
      body: JSON.stringify(message),
      signal: inTime(signal ?? new AbortController().signal),
      keepalive: !signal,
    });
    return readJson(response);
  }

  /**
   * A call that is answered by a stream of messages.
   * @param {string} method
   * @param {object} message
   * @param {AbortSignal} signal
   * @returns {AsyncGenerator<any>}
   */
  async *stream(method, message, signal) {
    const payload = new TextEncoder().encode(JSON.stringify(message));
    const head = new DataView(new ArrayBuffer(FRAME_HEAD));
    head.setUint32(1, payload.length);
    const response = await send(`${this.#root}/${method}`, {
      method: "POST",
      headers: {
        ...this.#token,
        "Content-Type": "application/connect+json",
        "Keepalive-Ping-Interval": "20",
      },
      body: await new Blob([head, payload]).arrayBuffer(),
      signal,
    });
    let held = new Uint8Array();
    for await (const chunk of chunksOf(response)) {
      const joined = new Uint8Array(held.length + chunk.length);
      joined.set(held);
      joined.set(chunk, held.length);
      for (held = joined; held.length >= FRAME_HEAD;) {
        const size = new DataView(held.buffer, held.byteOffset).getUint32(1);
        if (size > MOST_MESSAGE_BYTES) throw new Error("the agent sent a message of over 1 MiB");
        if (held.length < FRAME_HEAD + size) break;
        const body = JSON.parse(
          new TextDecoder().decode(held.subarray(FRAME_HEAD, FRAME_HEAD + size)),
        );
        if (held[0] & LAST_FRAME) {
          if (body.error) throw new Error(String(body.error.message));
          return;
        }
        held = held.subarray(FRAME_HEAD + size);
        yield body;
      }
    }
    throw new Error("the connection was closed");
  }
}
