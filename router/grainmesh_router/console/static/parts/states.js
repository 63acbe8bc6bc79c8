// Loading, empty and failed: each says what is going on, and what to do about it.

import { Problem } from "../core/api.js";
import { button, div, fill, h } from "../core/dom.js";
import { refreshLinks } from "../core/route.js";
import { text } from "./text.js";

/** @type {Record<number, string>} */
const ADVICE = {
  0: "Check that it is running and that you can reach it.",
  400: "Correct that, and try again.",
  401: "Sign in with a valid token.",
  403: "Pick another namespace, or sign in with a token that allows this.",
  404: "It may have been forgotten, or be in another namespace.",
  429: "A quota was reached. Wait a moment, and try again.",
  503: "No replica could answer. Try again soon; the Cluster view shows an admin which are down.",
  504: "It took too long. Ask for less, or look at the Cluster view.",
};

export const loading = () => h("p", { class: "state loading", role: "status" }, "Loading…");

/** @param {Child} title @param {Child[]} advice */
export const empty = (title, ...advice) => div("state", h("strong", {}, title), h("p", {}, advice));

/** @param {unknown} error @param {() => unknown} [retry] without it, the caller keeps trying */
export function failure(error, retry) {
  if (!(error instanceof Problem)) reportError(error);
  const advice = error instanceof Problem && ADVICE[error.status];
  return h(
    "div",
    { class: "state failure", role: "alert" },
    h("strong", {}, text(error instanceof Error ? error.message : String(error), 600)),
    h("p", {}, advice || "If it happens again, see the server's log.", !retry && " Retrying…"),
    retry && button("Try again", retry),
  );
}

/** A place for one answer. Asking again cancels the last, so a late answer is never shown. */
export class Slot {
  element = div("slot");
  #within;
  #last = new AbortController();
  /** @type {string | undefined} */
  #key;

  /** @param {AbortSignal} within */
  constructor(within) {
    this.#within = within;
  }

  /** Does nothing if what is shown has this key already.
   * @param {string} key @param {(signal: AbortSignal) => Child | Promise<Child>} build */
  show(key, build) {
    if (key !== this.#key) this.load(build);
    this.#key = key;
  }

  /** @param {(signal: AbortSignal) => Child | Promise<Child>} build */
  async load(build) {
    this.#last.abort();
    this.#last = new AbortController();
    const signal = AbortSignal.any([this.#within, this.#last.signal]);
    fill(this.element, loading());
    let content;
    try {
      content = await build(signal);
    } catch (error) {
      if (!signal.aborted) content = failure(error, () => this.load(build));
    }
    if (signal.aborted) return;
    fill(this.element, content);
    refreshLinks();
  }
}

/** @param {Child} title @param {Child} tools @param {Child[]} content */
export const card = (title, tools, ...content) =>
  h("section", { class: "card" }, h("header", {}, h("h2", {}, title), tools), content);

/** @param {string[]} headings @param {Child[]} rows */
export const table = (headings, rows) =>
  div(
    "scroll",
    h(
      "table",
      {},
      h(
        "thead",
        {},
        h(
          "tr",
          {},
          headings.map((name) => h("th", { scope: "col" }, text(name))),
        ),
      ),
      h("tbody", {}, rows),
    ),
  );

/** @param {string} label @param {string[][]} options each a value and its label */
export const select = (label, options) =>
  h(
    "select",
    { "aria-label": label },
    options.map(([value, name]) => h("option", { value }, name)),
  );
