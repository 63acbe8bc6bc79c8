// A list that draws one page at a time, however large or empty the server's pages are.

import { div, fill, h, span } from "../core/dom.js";
import { number } from "../core/format.js";
import { refreshLinks } from "../core/route.js";
import { failure, loading } from "./states.js";

/** @typedef {{token: string, skip: number, before: number}} Place */

/**
 * @template T
 * @typedef {object} Listing
 * @property {(token: string, signal: AbortSignal) => Promise<Page<T>>} read
 * @property {(items: T[]) => Child} draw
 * @property {Child} empty
 * @property {number} [size]
 * @property {string} [remember] a key under which the browser's history keeps the page
 */

/** @template T */
export class Pager {
  #body = div("page", loading());
  #range = span("muted");
  #back = h(
    "button",
    { type: "button", click: () => this.#turn(this.#trail.slice(0, -1)) },
    "Previous",
  );
  #on = h("button", { type: "button", click: () => this.#turn(this.#ahead) }, "Next");
  #footer = h("footer", { class: "pager", hidden: true }, this.#range, this.#back, this.#on);
  element = div("", this.#body, this.#footer);

  #listing;
  #within;
  #last = new AbortController();
  #busy = false;
  #drawn = "";
  /** The start of each page up to this one. @type {Place[]} */
  #trail = [{ token: "", skip: 0, before: 0 }];
  /** The same for the next page; empty if there is none. @type {Place[]} */
  #ahead = [];

  /** @param {Listing<T>} listing @param {AbortSignal} within */
  constructor(listing, within) {
    this.#listing = listing;
    this.#within = within;
    const isRemembered = listing.remember && history.state?.list === listing.remember;
    this.#load(isRemembered ? history.state.trail : this.#trail);
    // A step that leaves the list on screen, such as opening a grain, has the same page.
    addEventListener("hashchange", () => this.#remember(), { signal: within });
  }

  /** Reads this page again, and leaves the screen alone if it has not changed. */
  async refresh() {
    if (!this.#busy) await this.#load(this.#trail);
  }

  /** @param {Place[]} trail */
  async #turn(trail) {
    if (!trail.length) return;
    this.#body.ariaBusy = "true";
    await this.#load(trail);
    if (this.#body.getBoundingClientRect().top < 0) this.#body.scrollIntoView();
  }

  /** @param {Place[]} trail */
  async #load(trail) {
    this.#last.abort();
    this.#last = new AbortController();
    const signal = AbortSignal.any([this.#within, this.#last.signal]);
    this.#busy = true;
    try {
      let { token, skip, before } = trail[trail.length - 1];
      let page = await this.#listing.read(token, signal);
      while (page.items.length <= skip && page.next) {
        [token, skip] = [page.next, 0];
        page = await this.#listing.read(token, signal);
      }
      signal.throwIfAborted();
      const end = skip + (this.#listing.size ?? 25);
      const items = page.items.slice(skip, end);
      const next = end < page.items.length ? { token, skip: end } : { token: page.next, skip: 0 };
      this.#trail = trail;
      this.#ahead =
        next.token || next.skip ? [...trail, { ...next, before: before + items.length }] : [];
      this.#draw(items, before);
    } catch (error) {
      if (signal.aborted) return;
      this.#drawn = "";
      fill(
        this.#body,
        failure(error, () => this.#turn(trail)),
      );
    }
    this.#busy = false;
    this.#body.ariaBusy = null;
  }

  /** @param {T[]} items @param {number} before */
  #draw(items, before) {
    const { draw, empty } = this.#listing;
    const content = JSON.stringify(items);
    if (content !== this.#drawn) {
      fill(this.#body, items.length ? draw(items) : before ? div("state", "That is all.") : empty);
      refreshLinks();
    }
    this.#drawn = content;
    this.#range.textContent = items.length
      ? `${number(before + 1)}–${number(before + items.length)}`
      : "";
    // Not `disabled`, which would drop the keyboard's focus on the last page.
    this.#back.ariaDisabled = String(!before);
    this.#on.ariaDisabled = String(!this.#ahead.length);
    this.#footer.hidden = !before && !this.#ahead.length;
    this.#remember();
  }

  #remember() {
    const list = this.#listing.remember;
    if (list) history.replaceState({ list, trail: this.#trail }, "");
  }
}

/** Pages over what has been read already.
 * @template T @param {T[]} items @returns {() => Promise<Page<T>>} */
export const held = (items) => async () => ({ items, next: "" });
