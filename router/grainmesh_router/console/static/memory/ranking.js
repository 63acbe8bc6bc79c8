// Why a hit ranked: the parts that add up to its score, as docs/recall.md defines them.

import { h, span } from "../core/dom.js";
import { sum } from "../core/format.js";
import { grainRow, rowList } from "../parts/grains.js";

/** @type {Record<string, string>} */
const MEANINGS = {
  keyword: "It has the query's words (BM25)",
  vector: "It is near the query in meaning",
  context: "The turns around it in its session match",
  subject: "The query names its subject",
  brevity: "It is a short turn that matches mostly by a name",
  date: "It is from a time that the query names",
  when: "The query asks when, and it mentions a time",
  identifier: "It has the query's codes, paths or ids",
  decay: "Its age, and when it was last used",
  worth: "How actions that relied on it turned out",
};

/** @param {number} value */
const signed = (value) => `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(3)}`;

/** @param {Hit} hit @returns {[string, number][]} */
const partsOf = (hit) =>
  Object.entries(hit.explanation ?? {})
    .map(([name, value]) => /** @type {[string, number]} */ ([name, Number(value)]))
    .filter(([, value]) => value);

/** @param {Hit} hit */
const gainOf = (hit) => sum(partsOf(hit).map(([, value]) => Math.max(value, 0)));

/** @param {Hit} hit @param {number} scale the score that fills a bar */
function why(hit, scale) {
  const parts = partsOf(hit);
  const score = span("score", Number(hit.score).toFixed(3));
  if (!parts.length) return Number(hit.score) !== 0 && span("why", score);
  const segments = parts
    .filter(([, value]) => value > 0)
    .map(([name, value]) => {
      const segment = h("span", { "data-part": name });
      segment.style.width = `${(100 * value) / scale}%`;
      return segment;
    });
  /** @param {string} name */
  const label = (name) => h("span", { class: "part", "data-part": name }, name);
  const lines = parts.map(([name, value]) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, label(name)),
      h("td", { class: "mono" }, signed(value)),
      h("td", {}, MEANINGS[name]),
    ),
  );
  return h(
    "details",
    { class: "why" },
    h(
      "summary",
      {},
      score,
      span("bar", segments),
      span(
        "parts",
        parts.map(([name]) => label(name)),
      ),
    ),
    h("table", {}, h("tbody", {}, lines)),
  );
}

/** @param {Hit[]} hits */
export function hitRows(hits) {
  const scale = Math.max(1, ...hits.map(gainOf));
  return rowList(hits.map((hit) => grainRow(hit.grain, why(hit, scale))));
}
