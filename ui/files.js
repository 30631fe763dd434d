// A sandbox's folders and files. A file is shown as text or saved, and never opened as a page.

import { reachAgent } from "./agent.js";
import { inTime, messageOf, readUpTo } from "./api.js";
import { fill, h } from "./dom.js";
import { bytes, count, date } from "./format.js";
import { notice, row, table, trouble } from "./parts.js";

/** @import {Agent} from "./agent.js" */
/** @import {Child} from "./dom.js" */
/** @typedef {Record<"name" | "path" | "type" | "size" | "permissions" | "owner" | "modifiedTime", string>} Entry */

const MOST_ENTRIES = 1000;
const MOST_SHOWN_BYTES = 256 << 10;
const MOST_SAVED_BYTES = 256 << 20;

/** @param {Entry} entry */
const isFolder = (entry) => entry.type === "FILE_TYPE_DIRECTORY";

/** @param {Agent} agent @param {Entry} file @param {AbortSignal} signal */
async function save(agent, file, signal) {
  const { blob, whole } = await readUpTo(await agent.file(file.path, signal), MOST_SAVED_BYTES);
  if (!whole) throw new Error(`it is larger than ${bytes(MOST_SAVED_BYTES)}: use an SDK`);
  const href = URL.createObjectURL(blob);
  h("a", { href, download: String(file.name) }).click();
  URL.revokeObjectURL(href);
}

/** @param {string} id @param {AbortSignal} closed @returns {import("./dom.js").View} */
export function filesPanel(id, closed) {
  const place = h("input", { "aria-label": "Path", spellcheck: "false", value: "~" });
  const content = h("div");
  let visit = new AbortController();

  /** @param {string} path @param {string} text */
  const link = (path, text) => h("button", { class: "link", click: () => go(path) }, text);

  /** @param {Agent} agent @param {string} path @param {AbortSignal} signal */
  async function folder(agent, path, signal) {
    /** @type {{entries?: Entry[]}} */
    const { entries = [] } = await agent.call("filesystem.Filesystem/ListDir", { path }, signal);
    entries.sort((a, b) => Number(isFolder(b)) - Number(isFolder(a)) || (a.name < b.name ? -1 : 1));
    const rows = entries
      .slice(0, MOST_ENTRIES)
      .map((entry) =>
        row(
          link(entry.path, entry.name + (isFolder(entry) ? "/" : "")),
          !isFolder(entry) && bytes(Number(entry.size)),
          entry.permissions,
          entry.owner,
          date(Date.parse(entry.modifiedTime)),
        ),
      );
    if (rows.length === 0) return [notice("This folder is empty.")];
    return [
      table(["Name", "Size", "Mode", "Owner", "Changed"], h("tbody", {}, ...rows), "files"),
      entries.length > rows.length && notice(`And ${count(entries.length - rows.length)} more.`),
    ];
  }

  /** @param {Agent} agent @param {Entry} entry @param {AbortSignal} signal */
  async function file(agent, entry, signal) {
    const response = await agent.file(entry.path, inTime(signal));
    const { blob, whole } = await readUpTo(response, MOST_SHOWN_BYTES);
    const text = await blob.text();
    const outcome = h("span", { class: "warning" });
    const click = () =>
      save(agent, entry, signal).catch((error) => fill(outcome, messageOf(error)));
    const size = bytes(Number(entry.size));
    const about = whole ? size : `The first ${bytes(MOST_SHOWN_BYTES)} of ${size}`;
    return [
      h(
        "div",
        { class: "toolbar" },
        h("button", { click }, "Download"),
        h("small", {}, about),
        outcome,
      ),
      text.includes("\0") ? notice("This file is not text.") : h("pre", {}, text),
    ];
  }

  /** @param {string} path */
  async function go(path) {
    visit.abort();
    visit = new AbortController();
    const signal = AbortSignal.any([closed, visit.signal]);
    fill(content, notice("Loading…"));
    /** @type {Child[]} */
    let shown;
    try {
      const agent = await reachAgent(id, signal);
      /** @type {{entry: Entry}} */
      const { entry } = await agent.call("filesystem.Filesystem/Stat", { path }, signal);
      place.value = entry.path;
      shown = await (isFolder(entry)
        ? folder(agent, entry.path, signal)
        : file(agent, entry, signal));
    } catch (error) {
      shown = [trouble(messageOf(error))];
    }
    if (!signal.aborted) fill(content, ...shown);
  }

  const bar = h(
    "form",
    { class: "toolbar", submit: (event) => (event.preventDefault(), go(place.value)) },
    h("button", { type: "button", click: () => go(`${place.value}/..`) }, "Up"),
    place,
    h("button", {}, "Open"),
  );
  go("~");
  return { element: h("div", {}, bar, content), update() {} };
}
