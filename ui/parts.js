// The small pieces that several views use.

import { messageOf } from "./api.js";
import { fill, h } from "./dom.js";

/** @import {Child} from "./dom.js" */

/** @param {string} state */
export const badge = (state) => h("span", { class: "badge", "data-state": state }, state);

/** @param {...Child} children */
export const notice = (...children) => h("p", { class: "notice" }, ...children);

/** @param {string | undefined} message */
export const trouble = (message) => !!message && h("p", { class: "trouble" }, message);

/** @param {Record<string, string>} pairs */
export const tags = (pairs) =>
  Object.entries(pairs).map(([key, value]) =>
    h("span", { class: "tag" }, h("bdi", {}, key), "=", h("bdi", {}, value)),
  );

/** @param {string[]} headings @param {HTMLElement} body @param {string} kind */
export const table = (headings, body, kind) =>
  h(
    "table",
    { class: kind },
    h("thead", {}, h("tr", {}, ...headings.map((text) => h("th", {}, text)))),
    body,
  );

/** @param {...Child} cells */
export const row = (...cells) => h("tr", {}, ...cells.map((cell) => h("td", {}, cell)));

/**
 * Buttons of which one is pressed.
 * @param {string} label
 * @param {string[]} values
 * @param {(value: string) => void} choose
 */
export function choices(label, values, choose) {
  const buttons = values.map((value) => h("button", { click: () => choose(value) }));
  return {
    element: h("div", { class: "choices", role: "group", "aria-label": label }, ...buttons),
    /** @param {string} chosen @param {(value: string) => Child[]} content */
    show(chosen, content = (value) => [value]) {
      values.forEach((value, index) => {
        buttons[index].ariaPressed = String(value === chosen);
        fill(buttons[index], ...content(value));
      });
    },
  };
}

/**
 * A view of what has to be asked for. While it is shown it asks again, one request at a time.
 * @param {number} millis Between an answer and the next request.
 * @param {() => Promise<Child[]>} load
 * @returns {import("./dom.js").View}
 */
export function reloading(millis, load) {
  const element = h("div", {}, notice("Loading…"));
  let due = 0;
  async function update() {
    if (Date.now() < due) return;
    due = Infinity;
    fill(element, ...(await load().catch((error) => [trouble(messageOf(error))])));
    due = Date.now() + millis;
  }
  return { element, update };
}
