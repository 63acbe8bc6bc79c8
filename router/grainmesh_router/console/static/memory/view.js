// The Memory view: the form that asks, above what it found.

import { div, h, submitting } from "../core/dom.js";
import { isAddress } from "../core/format.js";
import { address, go, isHere, keyOf, link } from "../core/route.js";
import { TYPES } from "../parts/grains.js";
import { momentPicker } from "../parts/moment.js";
import { select, Slot } from "../parts/states.js";
import { calAnswer } from "./cal.js";
import { newest, recalled } from "./recall.js";

/** @param {string} ns @param {AbortSignal} signal @returns {View} */
export function memoryView(ns, signal) {
  const results = new Slot(signal);
  const query = h("input", {
    class: "query",
    type: "search",
    "aria-label": "Recall",
    placeholder: "Ask a question, or paste a grain's address",
  });
  const cal = h("textarea", {
    class: "query mono",
    rows: "3",
    spellcheck: "false",
    "aria-label": "CAL query",
    placeholder: 'RECALL beliefs WHERE subject = "john"',
    keydown(/** @type {KeyboardEvent} */ event) {
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
    },
  });
  const type = select("Type", [["", "All types"], ...TYPES.map((name) => [name, name])]);
  const mode = select("Ranking", [
    ["", "Hybrid"],
    ["keyword", "Keyword"],
    ["vector", "Vector"],
  ]);
  const moment = momentPicker();
  const filters = div("controls", type, mode, moment.element);
  const hint = div(
    "muted",
    'Ctrl+Enter runs it. Add WITH score_breakdown to see why hits ranked, or KNOWN AT "2 hours ago" to look back.',
  );
  const run = h("button", { class: "primary" });
  let isCal = false;
  let asked = "";
  /** @type {(signal: AbortSignal) => Child | Promise<Child>} */
  let answer;

  function ask() {
    const typed = query.value.trim();
    const filtered = { type: type.value, mode: mode.value, ...moment.changes() };
    const changes = isCal
      ? { cal: cal.value }
      : isAddress(typed)
        ? { grain: typed }
        : { q: typed, ...filtered };
    if (!isHere(address(changes))) return go(changes);
    history.replaceState(null, "");
    results.load(answer);
  }

  for (const control of [type, mode]) control.addEventListener("change", ask);
  const tabs = h(
    "nav",
    { class: "tabs", "aria-label": "Kind of query" },
    link("Recall", { tab: null }),
    link("CAL", { tab: "cal" }),
  );
  const form = h(
    "form",
    { class: "card ask", submit: submitting(ask) },
    div("controls main", tabs, query, cal, run),
    filters,
    hint,
  );

  return {
    element: div("stack memory", form, moment.notice, results.element),
    update(params) {
      const key = keyOf(params, "tab", "q", "cal", "type", "mode", "at", "axis");
      if (key === asked) return;
      asked = key;
      isCal = params.get("tab") === "cal";
      query.hidden = filters.hidden = moment.notice.hidden = isCal;
      cal.hidden = hint.hidden = !isCal;
      run.textContent = isCal ? "Run" : "Search";
      query.value = params.get("q") ?? "";
      cal.value = params.get("cal") ?? "";
      type.value = params.get("type") ?? "";
      mode.value = params.get("mode") ?? "";
      moment.update(params);
      const show = isCal ? calAnswer : query.value ? recalled : newest;
      answer = (signal) => show(ns, params, ns + key, signal);
      results.load(answer);
    },
  };
}
