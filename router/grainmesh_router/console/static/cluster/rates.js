// Calls a second, from each node's totals. Nodes count for every router and direct client.

import { sum } from "../core/format.js";

/** @typedef {{reads: number, writes: number, errors: number}} Rate */

export const SAMPLES = 80;

/** @param {Cell} cell @param {Replica} replica */
const keyOf = (cell, replica) => `${cell.cell}/${replica.name}`;

/** @param {(kind: keyof Rate) => number} of @returns {Rate} */
const each = (of) => ({ reads: of("reads"), writes: of("writes"), errors: of("errors") });

export class Rates {
  /** The whole cluster's, oldest first. @type {Rate[]} */
  history = [];
  /** @type {Map<string, Calls>} */
  #totals = new Map();
  /** @type {Map<string, Rate>} */
  #rates = new Map();

  /** @param {Status} status */
  add(status) {
    const earlier = this.#totals;
    this.#totals = new Map();
    this.#rates = new Map();
    for (const cell of status.cells) {
      for (const replica of cell.replicas) {
        const [key, now] = [keyOf(cell, replica), replica.calls];
        const then = earlier.get(key);
        if (now) this.#totals.set(key, now);
        if (!now || !then) continue;
        const seconds = (now.uptime_ms - then.uptime_ms) / 1000;
        const rate = each((kind) => (now[kind] - then[kind]) / seconds);
        const hasRestarted = seconds <= 0 || Object.values(rate).some((value) => value < 0);
        if (!hasRestarted) this.#rates.set(key, rate);
      }
    }
    const rates = [...this.#rates.values()];
    const total = each((kind) => sum(rates.map((rate) => rate[kind])));
    this.history = rates.length ? [...this.history.slice(1 - SAMPLES), total] : [];
  }

  /** @param {Cell} cell @param {Replica} replica */
  of(cell, replica) {
    return this.#rates.get(keyOf(cell, replica));
  }
}
