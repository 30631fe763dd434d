// A shell in a sandbox. It ends when its page is left.

import { reachAgent } from "./agent.js";
import { messageOf } from "./api.js";
import { fill, h } from "./dom.js";
import { trouble } from "./parts.js";

/** @import {Agent} from "./agent.js" */
/** @import {Terminal} from "xterm" */

const SHELL = {
  cmd: "/bin/sh",
  args: ["-c", "command -v bash >/dev/null && exec bash -l; exec sh -l"],
  envs: { TERM: "xterm-256color", LANG: "C.UTF-8" },
};
const MOST_UNSENT_BYTES = 512 << 10;

/** @typedef {new () => import("xterm").ITerminalAddon & {fit(): void}} FitAddon */
/** @type {Promise<{Terminal: typeof import("xterm").Terminal, FitAddon: FitAddon}> | undefined} */
let loading;

/** Its files are not modules: they set properties of the window. */
function loadXterm() {
  loading ??= Promise.all(
    ["/ui/xterm.js", "/ui/xterm-addon-fit.js"].map((path) => import(path)),
  ).then(
    () => {
      document.head.append(h("link", { rel: "stylesheet", href: "/ui/xterm.css" }));
      const { Terminal, FitAddon } = /** @type {any} */ (window);
      return { Terminal, FitAddon: FitAddon.FitAddon };
    },
    () =>
      Promise.reject(new Error("xterm.js could not be loaded: was this server built without it?")),
  );
  return loading;
}

/**
 * Gives a function that sends input: in order, and all that has piled up in one call.
 * @param {Agent} agent
 * @param {{pid: number}} process
 * @param {AbortSignal} signal
 * @param {(error: unknown) => void} failed
 */
function inputTo(agent, process, signal, failed) {
  let unsent = "";
  let sending = false;
  /** @param {string} bytes A character for each. */
  return async (bytes) => {
    if (unsent.length + bytes.length > MOST_UNSENT_BYTES) {
      return failed(`input was dropped: at most ${MOST_UNSENT_BYTES >> 10} KiB may wait`);
    }
    unsent += bytes;
    if (sending) return;
    for (sending = true; unsent && !signal.aborted;) {
      const input = { pty: btoa(unsent) };
      unsent = "";
      await agent.call("process.Process/SendInput", { process, input }, signal).catch(failed);
    }
    sending = false;
  };
}

/** @param {string} text */
const utf8 = (text) =>
  Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join("");

/**
 * Runs one shell, and gives how it ended.
 * @param {Terminal} terminal
 * @param {Agent} agent
 * @param {AbortSignal} signal
 * @param {(error: unknown) => void} failed
 */
async function runShell(terminal, agent, signal, failed) {
  const pty = () => ({ size: { cols: terminal.cols, rows: terminal.rows } });
  /** @type {{pid: number} | undefined} */
  let process;
  /** @type {import("xterm").IDisposable[]} */
  let listening = [];
  const kill = () => {
    if (!process) return;
    agent.call("process.Process/SendSignal", { process, signal: "SIGNAL_SIGKILL" }).catch(() => {});
    process = undefined;
  };
  addEventListener("pagehide", kill);
  try {
    const start = { process: SHELL, pty: pty() };
    for await (const { event } of agent.stream("process.Process/Start", start, signal)) {
      if (event?.start && !process) {
        process = { pid: Number(event.start.pid) };
        const type = inputTo(agent, process, signal, failed);
        const resize = () =>
          agent.call("process.Process/Update", { process, pty: pty() }, signal).catch(failed);
        listening = [
          terminal.onData((text) => type(utf8(text))),
          terminal.onBinary(type),
          terminal.onResize(resize),
        ];
      } else if (event?.data?.pty) {
        const output = Uint8Array.from(atob(event.data.pty), (byte) => byte.charCodeAt(0));
        // Waiting holds up a program that writes faster than we can draw.
        await new Promise((drawn) => {
          signal.onabort = drawn;
          terminal.write(output, () => drawn(null));
        });
      } else if (event?.end) {
        process = undefined;
        return `The shell has ended: ${event.end.status}`;
      }
    }
    return "The shell has ended.";
  } finally {
    kill();
    removeEventListener("pagehide", kill);
    for (const listener of listening) listener.dispose();
  }
}

/** @param {string} id @param {AbortSignal} closed @returns {import("./dom.js").View} */
export function terminalPanel(id, closed) {
  const screen = h("div");
  const status = h("div", { class: "toolbar" });
  /** @param {unknown} error */
  const failed = (error) => fill(status, trouble(messageOf(error)));

  async function open() {
    const { Terminal, FitAddon } = await loadXterm();
    if (closed.aborted) return;
    const terminal = new Terminal({
      fontFamily: getComputedStyle(screen).fontFamily,
      fontSize: 13,
      scrollback: 5000,
      theme: { background: "#101820", foreground: "#e2e8f0" },
    });
    const fit = new FitAddon();
    terminal.loadAddon(fit);
    terminal.open(screen);
    const resizes = new ResizeObserver(() => screen.offsetWidth > 0 && fit.fit());
    resizes.observe(screen);
    closed.addEventListener("abort", () => (resizes.disconnect(), terminal.dispose()));

    async function start() {
      fill(status);
      fit.fit();
      terminal.focus();
      const signal = AbortSignal.any([closed]);
      const ending = await reachAgent(id, signal)
        .then((agent) => runShell(terminal, agent, signal, failed))
        .catch((error) => `The shell was lost: ${messageOf(error)}`);
      fill(status, h("button", { click: start }, "New shell"), h("small", {}, ending));
    }
    await start();
  }

  open().catch(failed);
  return { element: h("div", {}, h("div", { class: "screen" }, screen), status), update() {} };
}
