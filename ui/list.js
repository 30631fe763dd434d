// The list of sandboxes. Its filters are kept in the address, so they can be linked to.

import { STATES, board } from "./board.js";
import { fill, h } from "./dom.js";
import { count, span } from "./format.js";
import { badge, choices, notice, table, tags } from "./parts.js";

/** @import {Sandbox} from "./board.js" */

const PAGE_ROWS = 50;
const MOST_OPTIONS = 500;
const HEADINGS = ["Sandbox", "State", "Template", "Team", "Age", "Ends in", "Metadata"];

/** @type {WeakMap<Sandbox, string>} */
const searched = new WeakMap();

/** @param {Sandbox} sandbox */
function textOf(sandbox) {
  let text = searched.get(sandbox);
  if (text === undefined) {
    const pairs = Object.entries(sandbox.metadata).map((pair) => pair.join("="));
    text = [sandbox.id, sandbox.name, sandbox.template, ...pairs].join("\n").toLowerCase();
    searched.set(sandbox, text);
  }
  return text;
}

/** Only what has changed is redrawn, so the ticking of its age does not disturb a row. */
class Line {
  cells = HEADINGS.map(() => h("td"));
  element = h("tr", {}, ...this.cells);

  /** @param {Sandbox} sandbox */
  show(sandbox) {
    const contents = [
      [
        h(
          "a",
          { href: `#/sandboxes/${encodeURIComponent(sandbox.uid)}` },
          sandbox.id ?? sandbox.name,
        ),
      ],
      [badge(sandbox.state)],
      [sandbox.template],
      [sandbox.team],
      [span(board.now - sandbox.started)],
      [sandbox.ends ? span(sandbox.ends - board.now) : "–"],
      tags(sandbox.metadata),
    ];
    this.cells.forEach((cell, index) => fill(cell, ...contents[index]));
    return this.element;
  }
}

/** @param {URLSearchParams} query @returns {import("./dom.js").View} */
export function sandboxList(query) {
  let page = 0;
  /** @type {Map<string, Line>} */
  let lines = new Map();

  /** @param {string} name @param {string} value */
  function filter(name, value) {
    if (value) query.set(name, value);
    else query.delete(name);
    history.replaceState(null, "", `#/sandboxes?${query}`);
    page = 0;
    update();
  }

  /** @param {"team" | "template"} field */
  function menu(field) {
    const select = h("select", { "aria-label": field, change: () => filter(field, select.value) });
    /** @param {Sandbox[]} all */
    const show = (all) => {
      const chosen = query.get(field) ?? "";
      const values = [...new Set(all.map((sandbox) => sandbox[field]))].sort();
      const offered = [...new Set(["", ...values.slice(0, MOST_OPTIONS), chosen])];
      fill(select, ...offered.map((value) => h("option", { value }, value || `Any ${field}`)));
      if (select.value !== chosen) select.value = chosen;
    };
    return { select, show, field };
  }

  const search = h("input", {
    type: "search",
    placeholder: "Search by id, name, template or key=value",
    "aria-label": "Search",
    value: query.get("q") ?? "",
    input: () => filter("q", search.value),
  });
  const menus = [menu("team"), menu("template")];
  const states = choices("State", ["", ...STATES], (state) => filter("state", state));
  const body = h("tbody");
  const ifNone = notice();
  const position = h("span", { role: "status" });
  const back = h("button", { click: () => (--page, update()) }, "Previous");
  const next = h("button", { click: () => (++page, update()) }, "Next");

  /** @param {Sandbox[]} all */
  function matching(all) {
    const words = (query.get("q") ?? "").toLowerCase().split(/\s+/);
    const fields = menus.map(({ field }) => field).filter((field) => query.has(field));
    return all.filter(
      (sandbox) =>
        fields.every((field) => sandbox[field] === query.get(field)) &&
        words.every((word) => textOf(sandbox).includes(word)),
    );
  }

  function update() {
    const all = [...board.sandboxes.values()];
    for (const { show } of menus) show(all);
    const found = matching(all);
    const byState = Map.groupBy(found, (sandbox) => sandbox.state);
    const unpooled = found.filter((sandbox) => sandbox.state !== "warm");
    byState.set("", unpooled);
    const state = query.get("state") ?? "";
    states.show(state, (one) => [
      one || "all but warm",
      h("small", {}, count(byState.get(one)?.length ?? 0)),
    ]);

    const chosen = byState.get(state) ?? [];
    chosen.sort((a, b) => b.started - a.started || (a.name < b.name ? -1 : 1));
    const pages = Math.ceil(chosen.length / PAGE_ROWS);
    page = Math.max(0, Math.min(page, pages - 1));
    const first = page * PAGE_ROWS;
    const shown = chosen.slice(first, first + PAGE_ROWS);
    lines = new Map(shown.map(({ uid }) => [uid, lines.get(uid) ?? new Line()]));
    fill(body, ...shown.map((sandbox) => lines.get(sandbox.uid)?.show(sandbox)));

    ifNone.hidden = shown.length > 0;
    fill(ifNone, query.size > 0 ? "No sandbox matches." : "No sandbox is in use.");
    const range = `${count(first + 1)}–${count(first + shown.length)} of ${count(chosen.length)}`;
    fill(position, shown.length > 0 && range);
    back.disabled = page === 0;
    next.disabled = page >= pages - 1;
  }

  const element = h(
    "div",
    {},
    h("div", { class: "toolbar" }, search, ...menus.map(({ select }) => select)),
    h(
      "div",
      { class: "toolbar" },
      states.element,
      h("div", { class: "pager" }, position, back, next),
    ),
    h("div", { class: "card flush" }, table(HEADINGS, body, "sandboxes"), ifNone),
  );
  return { element, update };
}
