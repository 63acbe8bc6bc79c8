// Numbers and times, in the browser's locale and zone.

import { h } from "./dom.js";

const whole = new Intl.NumberFormat(undefined, { maximumFractionDigits: 0 });
const fine = new Intl.NumberFormat(undefined, { maximumFractionDigits: 1 });
const dated = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const timed = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];
const UNKNOWN = "–";

/** @param {number | null | undefined} n */
export const number = (n) => (n == null ? UNKNOWN : (n < 10 ? fine : whole).format(n));

/** @param {number} n @param {string} noun */
export const counted = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number | null | undefined} n */
export function bytes(n) {
  if (n == null) return UNKNOWN;
  const power = Math.min(Math.floor(Math.log2(n || 1) / 10), UNITS.length - 1);
  return `${fine.format(n / 1024 ** power)} ${UNITS[power]}`;
}

/** A brief time leaves out the date if that is today. Stored times may be any value at all.
 * @param {unknown} ms */
export function time(ms, { brief = false } = {}) {
  const date = new Date(typeof ms === "number" ? ms : NaN);
  if (Number.isNaN(date.getTime())) return UNKNOWN;
  const format = brief && date.toDateString() === new Date().toDateString() ? timed : dated;
  const iso = date.toISOString();
  return h("time", { datetime: iso, title: iso }, format.format(date));
}

/** @param {string} hash */
export const short = (hash) => hash.slice(0, 10);

/** @param {unknown} value @returns {value is string} */
export const isAddress = (value) => typeof value === "string" && /^[0-9a-f]{64}$/.test(value);

/** @param {number[]} numbers */
export const sum = (numbers) => numbers.reduce((total, n) => total + n, 0);
