// Any stored value, with its type plain to see. Nested parts are built only when they are opened.

import { button, div, fill, h, span } from "../core/dom.js";
import { counted, isAddress, number, time } from "../core/format.js";
import { Exact } from "../core/json.js";
import { grainLink } from "./grains.js";
import { longText, text } from "./text.js";

const AT_ONCE = 50;
const OPEN_UP_TO = 8;
const TIME_FIELD = /^(created_at|(system_)?valid_(from|to)|deadline|timestamp_ms|episode_end)$/;

/** @param {any} value @returns {Child} */
export function valueOf(value, depth = 0) {
  if (isAddress(value)) return grainLink(value);
  if (typeof value === "string") return span("string", longText(value));
  if (value === null || typeof value !== "object" || value instanceof Exact) {
    return span("literal", String(value));
  }
  const [only, ...others] = Object.keys(value);
  if (only === "$bytes" && !others.length) {
    return [span("literal", "base64 "), span("mono", longText(value.$bytes))];
  }
  return nested(only === "$map" && !others.length ? value.$map : value, depth);
}

/** @param {object} value @param {number} depth */
function nested(value, depth) {
  const isList = Array.isArray(value);
  const size = isList ? value.length : Object.keys(value).length;
  if (!size) return span("literal", isList ? "[]" : "{}");
  const details = h("details", {}, h("summary", {}, counted(size, isList ? "item" : "field")));
  const build = () => details.append(fieldList(Object.entries(value), depth + 1));
  details.open = depth < 2 && size <= OPEN_UP_TO;
  if (details.open) build();
  else details.addEventListener("toggle", build, { once: true });
  return details;
}

/** @param {[string, unknown][]} entries */
export function fieldList(entries, depth = 0) {
  const list = h("dl", { class: "fields" });
  const rest = div("");
  let end = 0;
  const extend = () => {
    for (const [name, value] of entries.slice(end, (end += AT_ONCE))) {
      const isTime = !depth && typeof value === "number" && TIME_FIELD.test(name);
      const shown = h("dd", {}, valueOf(value, depth), isTime && span("muted", " ", time(value)));
      list.append(h("dt", {}, text(name)), shown);
    }
    const left = entries.length - end;
    fill(rest, left > 0 && button(`Show more (${number(left)} left)`, extend, "more"));
  };
  extend();
  return div("", list, rest);
}
