// The answer to a CAL query, in whichever of its kinds it comes.

import { call, Problem } from "../core/api.js";
import { div, h, span } from "../core/dom.js";
import { counted } from "../core/format.js";
import { link } from "../core/route.js";
import { rowList } from "../parts/grains.js";
import { held, Pager } from "../parts/pager.js";
import { card, empty, table } from "../parts/states.js";
import { longText, text } from "../parts/text.js";
import { fieldList, valueOf } from "../parts/values.js";
import { hitRows } from "./ranking.js";

const EXAMPLES = [
  "RECALL beliefs RECENT 10",
  "RECALL beliefs | GROUP BY subject",
  'RECALL LIKE "deploy" WITH score_breakdown',
  "DESCRIBE grain_types",
];

/** @param {string} ns @param {URLSearchParams} params @param {string} _key @param {AbortSignal} signal */
export async function calAnswer(ns, params, _key, signal) {
  const query = params.get("cal");
  if (!query) {
    const examples = EXAMPLES.map((cal) =>
      h("li", { class: "row" }, link(cal, { cal }, { class: "mono" })),
    );
    return card("Write a query, or start from one of these", null, rowList(examples));
  }
  try {
    return drawn(await call(ns, "query", { query }, signal), signal);
  } catch (error) {
    if (error instanceof Problem && error.metadata.start) return mistake(query, error);
    throw error;
  }
}

/** @param {string} query @param {Problem} problem */
function mistake(query, { message, reason, metadata }) {
  const characters = [...query]; // the server counts code points
  const [start, end] = [Number(metadata.start), Number(metadata.end)];
  /** @param {number} from @param {number} [to] */
  const part = (from, to) => text(characters.slice(from, to).join(""), Infinity);
  return card(
    "The query has a mistake",
    span("muted mono", reason),
    h("div", { class: "notice bad", role: "alert" }, text(message, 600)),
    h("pre", {}, part(0, start), h("mark", {}, part(start, end)), part(end)),
  );
}

/** @param {Answer} answer @param {AbortSignal} signal @returns {Child} */
function drawn(answer, signal) {
  const { kind, value, columns } = answer;
  if (kind === "batch")
    return div(
      "stack",
      answer.parts.map((part) => drawn(part, signal)),
    );
  const nothing = empty("Nothing matches", "Loosen the conditions, or add WITH superseded.");
  /** @type {(items: any[], draw: (items: any[]) => Child) => Child} */
  const paged = (items, draw) =>
    new Pager({ read: held(items), draw, empty: nothing }, signal).element;
  /** @param {Record<string, unknown>} row */
  const cells = (row) =>
    h(
      "tr",
      {},
      columns.map((name) => h("td", {}, Object.hasOwn(row, name) && valueOf(row[name], 2))),
    );

  let size, content;
  if (kind === "grains" || kind === "context") {
    const hits = answer.matches.map((match) => ({
      ...match,
      grain: match.grain ?? { hash: match.hash },
    }));
    [size, content] = [counted(hits.length, "grain"), paged(hits, hitRows)];
  } else if (kind === "rows") {
    [size, content] = [
      counted(value.length, "row"),
      paged(value, (rows) => table(columns, rows.map(cells))),
    ];
  } else if (kind === "values") {
    const draw = (/** @type {unknown[]} */ values) =>
      rowList(values.map((each) => h("li", { class: "row" }, valueOf(each))));
    [size, content] = [counted(value.length, "value"), paged(value, draw)];
  } else if (kind === "document") {
    content = div("padded", fieldList(Object.entries(value ?? {})));
  } else {
    content = div("padded figure", String(value));
  }
  const details = Object.entries(answer.details);
  return card(
    text(answer.label || "Result"),
    span("muted", size ?? kind),
    answer.warnings.map((warning) => div("notice warn", text(warning, 600))),
    answer.text && h("pre", {}, longText(answer.text)),
    details.length > 0 && div("padded", fieldList(details)),
    content,
  );
}
