// What is on screen is in the URL's fragment, as #/VIEW?PARAMS, which no server or proxy sees.

import { h } from "./dom.js";

/** @typedef {Record<string, string | string[] | null | undefined>} Changes */

/** @param {string} fragment */
function parsed(fragment) {
  const [, view = "", query = ""] = fragment.match(/^#\/(\w*)\??(.*)$/) ?? [];
  return { view, params: new URLSearchParams(query) };
}

export const current = () => parsed(location.hash);

/** The address with some parameters changed. Another view keeps only the namespace and time.
 * @param {Changes} changes */
export function address(changes, view = current().view) {
  const now = current();
  const kept = [...now.params].filter(([k]) => view === now.view || /^(ns|at|axis)$/.test(k));
  const params = new URLSearchParams(kept);
  for (const [name, value] of Object.entries(changes)) {
    params.delete(name);
    for (const each of [value].flat()) if (each) params.append(name, each);
  }
  return `#/${view}${params.size ? "?" : ""}${params}`;
}

/** @param {Changes} changes @param {string} [view] */
export function go(changes, view) {
  location.hash = address(changes, view);
}

/** @type {WeakMap<Element, () => string>} */
const targets = new WeakMap();

/** A real link, so it can be copied or opened in a tab. `refreshLinks` keeps it current.
 * @param {Child} label @param {Changes} changes @param {{view?: string, class?: string}} options */
export function link(label, changes, { view, ...attributes } = {}) {
  const target = () => address(changes, view);
  const key = JSON.stringify([view, changes]);
  const anchor = h("a", { href: target(), "data-key": key, ...attributes }, label);
  targets.set(anchor, target);
  return anchor;
}

/** Whether an address is the present one, in any order. @param {string} target */
export function isHere(target) {
  const [there, here] = [parsed(target), current()];
  there.params.sort();
  here.params.sort();
  return there.view === here.view && `${there.params}` === `${here.params}`;
}

/** Links outlive the address that they were made at. One to where we are is marked. */
export function refreshLinks() {
  for (const anchor of document.querySelectorAll("a")) {
    const target = targets.get(anchor)?.();
    if (!target) continue;
    anchor.setAttribute("href", target);
    anchor.ariaCurrent = isHere(target) ? "true" : null;
  }
}

/** @param {URLSearchParams} params @param {string[]} names */
export const keyOf = (params, ...names) => JSON.stringify(names.map((n) => params.getAll(n)));
