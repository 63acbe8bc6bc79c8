// Looking back: the parameter `at` is a time, and `axis` says which of the store's two it is.

import { div, fill, h } from "../core/dom.js";
import { time } from "../core/format.js";
import { link } from "../core/route.js";
import { select } from "./states.js";

/** @param {URLSearchParams} params */
function timeOf(params) {
  const at = params.get("at") ?? "";
  return /^-?\d{1,14}$/.test(at) ? Number(at) : null;
}

/** The part of a request that asks about that time. @param {URLSearchParams} params */
export function momentOf(params) {
  const at = timeOf(params);
  return at === null ? null : { [params.get("axis") === "valid" ? "valid_at" : "known_at"]: at };
}

/** @param {number} ms */
const localText = (ms) =>
  new Date(ms - new Date(ms).getTimezoneOffset() * 60_000).toISOString().slice(0, 19);

export function momentPicker() {
  const axis = select("Which time", [
    ["", "Known at"],
    ["valid", "True at"],
  ]);
  const input = h("input", { type: "datetime-local", step: "1", "aria-label": "Look back to" });
  const notice = div("");
  let shown = { at: "", text: "" };
  return {
    element: div("joined", axis, input),
    notice,
    /** A time from a link keeps its milliseconds, which the input does not show. */
    changes() {
      const typed = input.value && String(new Date(input.value).getTime());
      const at = input.value === shown.text ? shown.at : typed;
      return { at, axis: at && axis.value };
    },
    /** @param {URLSearchParams} params */
    update(params) {
      const at = timeOf(params);
      axis.value = params.get("axis") === "valid" ? "valid" : "";
      input.value = at === null ? "" : localText(at);
      shown = { at: String(at ?? ""), text: input.value };
      const what = axis.value ? "What was true at " : "What the store knew at ";
      const back = link("Return to now", { at: null, axis: null });
      fill(notice, at !== null && div("notice info", h("span", {}, what, time(at)), back));
    },
  };
}
