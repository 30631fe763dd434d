// One sandbox: what it is, and its panels.

import { board } from "./board.js";
import { fill, h } from "./dom.js";
import { eventsPanel } from "./events.js";
import { filesPanel } from "./files.js";
import { date, span } from "./format.js";
import { metricsPanel } from "./metrics.js";
import { badge, choices, notice, tags, trouble } from "./parts.js";
import { terminalPanel } from "./terminal.js";

/** @import {Sandbox} from "./board.js" */
/** @import {View} from "./dom.js" */

/** @type {Record<string, (id: string, signal: AbortSignal) => View>} */
const AGENT_PANELS = { Metrics: metricsPanel, Files: filesPanel, Terminal: terminalPanel };

/** @param {string} name @param {Sandbox} sandbox @param {AbortSignal} signal @returns {View} */
function makePanel(name, sandbox, signal) {
  if (name === "Events") return eventsPanel(sandbox, signal);
  if (sandbox.id && sandbox.state === "running") return AGENT_PANELS[name](sandbox.id, signal);
  const why =
    sandbox.state === "running"
      ? "This needs a sandbox of the E2B API, and this one is of agent-sandbox's kind."
      : `This needs a running sandbox. Its state is ${sandbox.state}.`;
  return { element: notice(why), update() {} };
}

/** @param {Sandbox} sandbox */
function factsOf(sandbox) {
  const facts = {
    Template: sandbox.template || "–",
    Team: sandbox.team,
    Object: sandbox.name,
    Started: date(sandbox.started),
    "Ends in": sandbox.ends ? span(sandbox.ends - board.now) : "No deadline",
  };
  return Object.entries(facts).map(([name, value]) =>
    h("div", {}, h("dt", {}, name), h("dd", {}, value)),
  );
}

/** @param {string} uid @param {AbortSignal} closed @returns {View} */
export function sandboxPage(uid, closed) {
  let chosen = "Events";
  /** Each stays while another is shown, so that a shell goes on. @type {Map<string, View>} */
  const panels = new Map();
  let madeFor = "";
  let life = new AbortController();

  const title = h("div", { class: "title" });
  const facts = h("dl", { class: "facts" });
  const remarks = h("div", { class: "remarks" });
  const tabs = choices("Panel", ["Events", ...Object.keys(AGENT_PANELS)], (name) => {
    chosen = name;
    update();
  });
  const stage = h("div", { class: "card stage" });
  const page = h(
    "div",
    {},
    title,
    h("div", { class: "card" }, facts, remarks),
    h("div", { class: "toolbar tabs" }, tabs.element),
    stage,
  );
  const back = h("a", { class: "back", href: "#/sandboxes" }, "← Sandboxes");
  const element = h("div");

  function update() {
    const sandbox = board.sandboxes.get(uid);
    const condition = `${sandbox?.id} ${sandbox?.state}`;
    if (condition !== madeFor) {
      madeFor = condition;
      life.abort();
      life = new AbortController();
      panels.clear();
      fill(stage);
    }
    fill(
      element,
      back,
      sandbox ? page : h("div", { class: "card" }, notice("This sandbox has gone.")),
    );
    if (!sandbox) return;
    fill(title, h("h1", {}, sandbox.id ?? sandbox.name), badge(sandbox.state));
    fill(facts, ...factsOf(sandbox));
    fill(remarks, ...tags(sandbox.metadata), trouble(sandbox.message));
    tabs.show(chosen);
    if (!panels.has(chosen)) {
      const panel = makePanel(chosen, sandbox, AbortSignal.any([closed, life.signal]));
      panels.set(chosen, panel);
      stage.append(panel.element);
    }
    for (const [name, panel] of panels) panel.element.hidden = name !== chosen;
    panels.get(chosen)?.update();
  }

  return { element, update };
}
