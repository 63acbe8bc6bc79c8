// Stored text. It cannot reorder its neighbours, hide characters, or be too long to draw.

import { button, fill, h, span } from "../core/dom.js";
import { number } from "../core/format.js";

// The two joiners stay, since emoji and several scripts are spelled with them.
const UNSEEN = /([[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]--[\t\n\u200c\u200d]])/gv;
const FIRST_CHARS = 1500;
const MORE_CHARS = 20_000;

/** @param {string} character */
const named = (character) =>
  `U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}`;

/** Where to cut at about `length`, without splitting a surrogate pair.
 * @param {string} value @param {number} length */
const cutAt = (value, length) => length + Number((value.codePointAt(length - 1) ?? 0) > 0xffff);

/** @param {string} value @param {number} length */
function clip(value, length) {
  const end = cutAt(value, length);
  return value.length > end ? `${value.slice(0, end)}…` : value;
}

/** @param {unknown} value */
const spelled = (value) => (typeof value === "string" ? value : (JSON.stringify(value) ?? ""));

/** @param {string} value */
const marked = (value) =>
  value.split(UNSEEN).map((part, index) => (index % 2 ? span("unseen", named(part)) : part));

/** The start of any stored value. @param {unknown} value */
export const text = (value, length = 240) => h("bdi", {}, marked(clip(spelled(value), length)));

/** The same for places that take no elements, such as a canvas. @param {unknown} value */
export const plain = (value, length = 240) =>
  clip(spelled(value), length)
    .replace(UNSEEN, (character) => `‹${named(character)}›`)
    .replace(/\s+/g, " ");

/** All of a text, a part at a time. @param {string} value */
export function longText(value) {
  const shown = h("bdi");
  const rest = span("");
  let end = 0;
  /** @param {number} length */
  const extend = (length) => {
    shown.append(span("", marked(value.slice(end, (end = cutAt(value, end + length))))));
    const label = `Show more (${number(value.length - end)} characters left)`;
    if (end >= value.length) fill(rest);
    else if (rest.firstChild) rest.firstChild.textContent = label;
    else rest.append(button(label, () => extend(MORE_CHARS), "more"));
  };
  extend(FIRST_CHARS);
  return span("long", shown, rest);
}
