// The Cluster view. States and rates come often, and sizes, which are dear to measure, seldom.

import { request } from "../core/api.js";
import { div, fill, h, patch } from "../core/dom.js";
import { time } from "../core/format.js";
import { poll, pollLive } from "../core/polling.js";
import { link } from "../core/route.js";
import { maySeeCluster, session } from "../core/session.js";
import { card, empty, failure, loading } from "../parts/states.js";
import { text } from "../parts/text.js";
import { cellCard, slotsCard } from "./cells.js";
import { healthOf } from "./health.js";
import { Rates } from "./rates.js";
import { tiles } from "./tiles.js";

const STATES_MS = 1500;
const SIZES_MS = 10_000;

/** @param {string} _ns @param {AbortSignal} signal @returns {View} */
export function clusterView(_ns, signal) {
  if (session.token && !maySeeCluster()) return { element: ownAccess(session.token), update() {} };
  const health = h("div", { role: "status" });
  const body = div("", loading());
  let rates = new Rates();
  /** @type {Status | undefined} */
  let status;
  /** @type {Status | undefined} */
  let sized;
  let answeredAt = 0;
  let told = "";

  /** A screen reader hears each change of health once. @param {string} key @param {() => Child} news */
  function tell(key, news) {
    if (key !== told) fill(health, news());
    told = key;
  }

  function draw() {
    if (!status) return;
    const cells = status.cells.map((cell) => withSizes(cell, sized));
    const cards = cells.map((cell) => cellCard(cell, rates));
    const parts = [tiles(cells, rates), div("cells", cards), status.cluster && slotsCard(status)];
    patch(body.childNodes[0], div("stack", parts));
  }

  async function readStates() {
    status = /** @type {Status} */ (await request("status?sizes=false", null, signal));
    answeredAt = Date.now();
    rates.add(status);
    const { tone, title, detail } = healthOf(status);
    tell(title + detail, () =>
      div(`health ${tone}`, h("strong", {}, text(title, 400)), h("span", {}, detail)),
    );
    body.classList.remove("stale");
    draw();
  }

  pollLive(STATES_MS, signal, readStates, (error) => {
    const since =
      status &&
      h("p", { class: "muted" }, "Below is the last answer, from ", time(answeredAt), ".");
    tell(String(error), () => [failure(error), since]);
    body.classList.add("stale");
    if (!status) fill(body, div(""));
  });
  // Nothing is read while the tab is hidden, so what it shows on its return is old.
  const outdate = () => {
    rates = new Rates();
    body.classList.add("stale");
    tell("outdated", () => div("health", "Asking the server…"));
  };
  document.addEventListener("visibilitychange", outdate, { signal });
  const readSizes = async () => {
    sized = await request("status", null, signal);
    draw();
  };
  poll(SIZES_MS, signal, readSizes, () => (sized = undefined));
  return { element: div("stack", health, body), update() {} };
}

/** @param {Cell} cell @param {Status | undefined} sized @returns {Cell} */
function withSizes(cell, sized) {
  const measured = sized?.cells.find((other) => other.cell === cell.cell);
  const replicas = cell.replicas.map((replica) => {
    const same = measured?.replicas.find((other) => other.name === replica.name);
    return { ...replica, disk_bytes: replica.state === "down" ? null : (same?.disk_bytes ?? null) };
  });
  return { ...cell, replicas, grains: measured?.grains ?? null };
}

/** @param {Token} token */
function ownAccess({ principal, verbs, namespaces, prefixes, expires_at }) {
  const reach = [...namespaces, ...prefixes.map((prefix) => (prefix ? `${prefix}…` : "all"))];
  /** @type {[string, Child][]} */
  const facts = [
    ["Principal", text(principal)],
    ["May", verbs.join(", ")],
    ["Namespaces", text(reach.join(", "), 2000)],
    ["Expires", expires_at ? time(expires_at) : "never"],
  ];
  return div(
    "stack",
    div(
      "card",
      empty(
        "Cells and replicas need an admin token of all namespaces",
        "Sign in with one to see them, or go on to ",
        link("Memory", {}, { view: "memory" }),
        ".",
      ),
    ),
    card(
      "Your token",
      null,
      h(
        "dl",
        { class: "fields padded" },
        facts.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
      ),
    ),
  );
}
