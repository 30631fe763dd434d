// Signs in, follows the feed, and shows the view that the address names.

import { messageOf, session } from "./api.js";
import { follow, forget } from "./board.js";
import { fill, h } from "./dom.js";
import { sandboxList } from "./list.js";
import { overview } from "./overview.js";
import { trouble } from "./parts.js";
import { sandboxPage } from "./sandbox.js";

// Not the body itself, where xterm.js keeps what it measures letters with.
const root = document.body.appendChild(h("div"));

const brand = () =>
  h("a", { class: "brand", href: "#/" }, h("img", { src: "/ui/icon.svg", alt: "" }), "Sandbar");

/** @param {string} refusal */
function signIn(refusal) {
  session.key = "";
  forget();
  const key = h("input", {
    type: "password",
    required: true,
    pattern: "[ -~]+",
    autocomplete: "off",
  });
  /** @param {Event} event */
  const submit = (event) => {
    event.preventDefault();
    session.key = key.value.trim();
    run();
  };
  root.replaceChildren(
    h(
      "form",
      { class: "card sign-in", submit },
      brand(),
      h("label", {}, "API key", key),
      trouble(refusal),
      h("button", { class: "primary" }, "Sign in"),
      h(
        "small",
        {},
        "Use E2B_API_KEY, which the server prints as it starts, or a team's key. It is kept until this tab is closed.",
      ),
    ),
  );
  key.focus();
}

/** @param {AbortSignal} closed */
function viewAtAddress(closed) {
  const [path, query] = location.hash.split(/\?(.*)/);
  const [, section, uid] = path.split("/");
  if (section !== "sandboxes") return overview();
  return uid ? sandboxPage(uid, closed) : sandboxList(new URLSearchParams(query));
}

function run() {
  const signedIn = new AbortController();
  const whileSignedIn = { signal: signedIn.signal };
  let viewing = new AbortController();
  let feeding = new AbortController();
  /** Nothing until the board has first been filled. @type {import("./dom.js").View | undefined} */
  let view;

  const links = [h("a", { href: "#/" }, "Overview"), h("a", { href: "#/sandboxes" }, "Sandboxes")];
  const status = h("span", { class: "status" });
  const content = h("main");
  const signOut = !!session.key && h("button", { click: () => leave("") }, "Sign out");
  const top = h("header", { class: "top" }, brand(), h("nav", {}, ...links), status, signOut);

  /** @param {string} refusal */
  function leave(refusal) {
    for (const one of [signedIn, viewing, feeding]) one.abort();
    clearInterval(ticks);
    signIn(refusal);
  }

  function navigate() {
    viewing.abort();
    viewing = new AbortController();
    const current = Number(location.hash.startsWith("#/sandboxes"));
    links.forEach((link, index) => (link.ariaCurrent = index === current ? "page" : null));
    view = viewAtAddress(viewing.signal);
    content.replaceChildren(view.element);
    view.update();
  }

  /** @param {string} cause */
  function report(cause) {
    fill(root, top, content);
    status.dataset.live = String(!cause);
    fill(status, cause ? `Reconnecting: ${cause}` : "Live");
    if (view) view.update();
    else if (!cause) navigate();
  }

  // A browser opens only six connections to a host, so a hidden tab gives up its own.
  function feedIfVisible() {
    feeding.abort();
    feeding = new AbortController();
    if (document.hidden) return;
    follow(feeding.signal, report).catch((error) => leave(session.key ? messageOf(error) : ""));
  }

  const ticks = setInterval(() => document.hidden || view?.update(), 1000);
  addEventListener("hashchange", () => view && navigate(), whileSignedIn);
  document.addEventListener("visibilitychange", feedIfVisible, whileSignedIn);
  feedIfVisible();
}

run();
