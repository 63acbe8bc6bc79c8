// The cluster's state in one sentence.

import { counted } from "../core/format.js";

const list = new Intl.ListFormat("en");

/** @param {Replica} replica */
export const isDead = ({ state }) => state === "down" || state === "failed";

/** @param {Cell} cell */
export const isServing = ({ replicas }) =>
  replicas.some(({ state }) => ["serving", "behind", "draining"].includes(state));

/** @param {Status} status @returns {{tone: string, title: string, detail: string}} */
export function healthOf({ cluster, cells }) {
  /** @param {(replica: Replica) => unknown} test */
  const named = (test) =>
    cells.flatMap(({ cell, replicas }) =>
      replicas.filter(test).map(({ name }) => `${name} of cell ${cell}`),
    );
  /** @param {string[]} names @param {string} what */
  const sentence = (names, what) =>
    `${list.format(names)} ${names.length > 1 ? "are" : "is"} ${what}`;
  const dead = named(isDead);
  const stopped = cells.filter((cell) => !isServing(cell)).map(({ cell }) => `cell ${cell}`);
  if (stopped.length) {
    const detail = "Calls to its namespaces fail until a majority of its replicas is back.";
    return { tone: "bad", title: `No quorum in ${list.format(stopped)}`, detail };
  }
  if (dead.length) {
    const detail =
      "Every cell still serves. Start again or replace what is down, before another replica fails.";
    return { tone: "bad", title: sentence(dead, "down"), detail };
  }
  const unwell = named(({ state, voter, problem }) => state !== "serving" || !voter || problem);
  if (unwell.length) {
    return {
      tone: "warn",
      title: sentence(unwell, "not in full service"),
      detail: "See the states below.",
    };
  }
  if (!cluster) return { tone: "good", title: "Serving", detail: "One server, without replicas." };
  const detail = `${counted(cells.length, "cell")}, ${counted(named(() => true).length, "replica")}.`;
  return { tone: "good", title: "All replicas are serving", detail };
}
