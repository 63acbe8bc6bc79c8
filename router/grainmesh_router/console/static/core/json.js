// JSON in which 64-bit integers keep their digits, and 1.0 stays apart from 1.

/** A number that JavaScript would write otherwise than the server did. */
export class Exact {
  /** @param {string} source */
  constructor(source) {
    this.source = source;
  }

  valueOf() {
    return Number(this.source);
  }

  toString() {
    return this.source;
  }

  toJSON() {
    return /** @type {any} */ (JSON).rawJSON(this.source);
  }
}

/** @param {string} text */
export function parse(text) {
  /** @type {(key: string, value: unknown, context?: any) => unknown} */
  const revive = (_, value, { source }) =>
    typeof value === "number" && String(value) !== source ? new Exact(source) : value;
  return JSON.parse(text, revive);
}
