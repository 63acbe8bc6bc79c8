// A namespace's changes as they happen.
//
// It asks for them in short calls. A stream would keep one of the six connections that a browser
// allows to a server over all its tabs.

import { call, Problem } from "../core/api.js";
import { button, div, fill, h, span } from "../core/dom.js";
import { short, time } from "../core/format.js";
import { pollLive } from "../core/polling.js";
import { badge, grainLink, progress, row, summary, typeTag } from "../parts/grains.js";
import { card, empty, failure, loading } from "../parts/states.js";

const KEPT = 100;
const AT_FIRST = 15;
const PAUSE_MS = 300;
const FULL_PAGE = 1000;

/** The row holds only the start of the grain's text, so large grains are not kept.
 * @param {Change} change */
function changeRow({ kind, grain, time_ms }) {
  const label = grain.fields ? summary(grain) : span("mono", short(grain.hash));
  const facts = [
    time(time_ms, { brief: true }),
    grain.type && typeTag(grain.type),
    kind === "added" ? ["added", progress(grain)] : badge(kind),
  ];
  const element = row(grainLink(grain.hash, label), facts);
  element.dataset.hash = grain.hash;
  return element;
}

/** @param {string} ns @param {AbortSignal} signal @param {() => void} changed */
export function liveFeed(ns, signal, changed) {
  const list = h("ul", { class: "rows", "aria-label": "Changes" });
  const state = div("", loading());
  const light = span("live");
  let cursor = "";
  let isPaused = false;
  let hasSkipped = false;
  /** What came during a pause, oldest first. @type {HTMLElement[]} */
  let waiting = [];
  /** The first grains shown, which the first changes may repeat. @type {Set<string>} */
  let seen = new Set();

  const pause = button("Pause", () => {
    isPaused = !isPaused;
    pause.textContent = isPaused ? "Resume" : "Pause";
    if (light.textContent !== "stopped") draw();
  });

  function draw() {
    light.textContent = isPaused ? "paused" : "live";
    light.classList.toggle("on", !isPaused);
    if (!isPaused && waiting.length) {
      // What was skipped may have forgotten some of the older rows.
      if (hasSkipped) fill(list);
      hasSkipped = false;
      list.prepend(...waiting.splice(0).reverse());
    }
    while (list.children.length > KEPT) list.lastChild?.remove();
    fill(
      state,
      !list.firstChild &&
        empty("No changes yet", "Whatever agents write to this namespace appears here at once."),
    );
  }

  async function start() {
    const now = await call(ns, "changes", { cursor: "now" }, signal);
    /** @type {{grains: Grain[]}} */
    const { grains } = await call(ns, "scan", { page_size: AT_FIRST }, signal);
    grains.sort((a, b) => Number(a.stored_at) - Number(b.stored_at));
    waiting = grains.map((grain) =>
      changeRow({ kind: "added", grain, time_ms: Number(grain.stored_at) }),
    );
    seen = new Set(grains.map((grain) => grain.hash));
    cursor = now.cursor;
    changed();
  }

  async function advance() {
    /** @type {{changes: Change[], cursor: string}} */
    const page = await call(ns, "changes", { cursor }, signal);
    if (!page.changes.length) return void (cursor = page.cursor);
    changed();
    if (page.changes.length === FULL_PAGE) return skipAhead();
    cursor = page.cursor;
    for (const { kind, grain } of page.changes) {
      if (kind === "forgotten") forget(grain.hash);
    }
    const news = page.changes.filter(
      ({ kind, grain }) => kind !== "added" || !seen.has(grain.hash),
    );
    waiting = [...waiting, ...news.slice(-KEPT).map(changeRow)].slice(-KEPT);
  }

  /** The feed would only fall further behind. */
  async function skipAhead() {
    await start();
    hasSkipped = true;
    waiting.unshift(
      h(
        "li",
        { class: "row muted" },
        "Earlier changes came too fast to show. The journal has them all.",
      ),
    );
  }

  /** What the store has forgotten does not stay on screen. @param {string} hash */
  function forget(hash) {
    waiting = waiting.filter((element) => element.dataset.hash !== hash);
    for (const element of list.querySelectorAll(`[data-hash="${CSS.escape(hash)}"]`))
      element.remove();
  }

  const step = async () => {
    await (cursor ? advance() : start());
    draw();
  };
  pollLive(PAUSE_MS, signal, step, (error) => {
    if (light.textContent !== "stopped") fill(state, failure(error));
    light.textContent = "stopped";
    light.classList.remove("on");
    // A recovery or a restore can end the history that a cursor is of.
    if (error instanceof Problem && error.status === 400) {
      cursor = "";
      fill(list);
    }
  });
  const element = card("Live feed", div("controls", light, pause), state, list);
  element.classList.add("feed");
  return element;
}
