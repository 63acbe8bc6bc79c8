// A namespace's newest grains, and those that match a question.

import { call, pagesOf } from "../core/api.js";
import { div, fill, h, span } from "../core/dom.js";
import { counted } from "../core/format.js";
import { grainRow, rowList } from "../parts/grains.js";
import { momentOf } from "../parts/moment.js";
import { Pager } from "../parts/pager.js";
import { card, empty } from "../parts/states.js";
import { hitRows } from "./ranking.js";

const PAGE = 25;
const MAX_HITS = 1000;

/** @param {URLSearchParams} params */
const selectionOf = (params) => ({ type: params.get("type"), ...momentOf(params) });

/** @param {string} ns @param {URLSearchParams} params @param {string} remember @param {AbortSignal} signal */
export function newest(ns, params, remember, signal) {
  const selection = selectionOf(params);
  const total = span("muted");
  // With a time, a count would read every grain. If it fails, the list says why.
  if (!momentOf(params)) {
    call(ns, "count", selection, signal).then(
      ({ count }) => fill(total, counted(count, "grain")),
      () => {},
    );
  }
  const command = h(
    "code",
    {},
    "grainmesh add event content=hello --server HOST:PORT -n NAMESPACE",
  );
  const pager = new Pager(
    {
      read: pagesOf(ns, "scan", { ...selection, page_size: PAGE }, "grains"),
      draw: (grains) => rowList(grains.map((grain) => grainRow(grain))),
      empty:
        selection.type || momentOf(params)
          ? empty("No grains match", "Choose another type or time.")
          : empty("This namespace is empty", "Pick another one above, or add a grain: ", command),
      remember,
    },
    signal,
  );
  return card("Newest grains", total, pager.element);
}

/** @param {string} ns @param {URLSearchParams} params @param {string} remember @param {AbortSignal} signal */
export function recalled(ns, params, remember, signal) {
  const body = {
    ...selectionOf(params),
    query: params.get("q"),
    mode: params.get("mode"),
    explain: true,
  };
  const pending = div("");
  /** A recall has no pages, so a later one asks for more hits. Its token is how many to skip.
   * @param {string} token @param {AbortSignal} signal */
  async function read(token, signal) {
    const k = Number(token) + PAGE;
    const reply = await call(ns, "recall", { ...body, k }, signal);
    const waiting = `${counted(reply.pending, "grain")} without a vector yet could match by keyword only.`;
    fill(pending, reply.pending > 0 && div("notice warn", waiting));
    const hasMore = reply.hits.length === k && k < MAX_HITS;
    return { items: reply.hits.slice(k - PAGE), next: hasMore ? String(k) : "" };
  }
  const nothing = empty("Nothing matches", "Try other words, all types, or another time.");
  const pager = new Pager({ read, draw: hitRows, empty: nothing, remember }, signal);
  return card("Best matches", span("muted", "Open a score to see why"), pending, pager.element);
}
