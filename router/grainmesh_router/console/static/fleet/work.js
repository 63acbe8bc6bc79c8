// Tasks, and the actions that failed.

import { lookUp, pagesOf } from "../core/api.js";
import { div, h, span } from "../core/dom.js";
import { counted, isAddress, time } from "../core/format.js";
import { grainLink, row, rowList, standing, summary } from "../parts/grains.js";
import { Pager } from "../parts/pager.js";
import { empty } from "../parts/states.js";
import { text } from "../parts/text.js";

const UNFINISHED = ["pending", "in_progress", "blocked", "delegated"];
export const TASK_STATES = [...UNFINISHED, "completed", "cancelled"];

const PAGE = 5;
const REASONS = 3;

/** @typedef {{grain: Grain, lease_until?: number | null}} Task */

/** A list of grains, each with what `complete` reads about it.
 * @template T @param {string} ns @param {string} type @param {object} where
 * @param {(grain: Grain, signal: AbortSignal) => Promise<T>} complete
 * @returns {(token: string, signal: AbortSignal) => Promise<Page<T>>} */
function completed(ns, type, where, complete) {
  const body = { type, where, page_size: PAGE, include_expired: true, include_retracted: true };
  return async (token, signal) => {
    const { items, next } = await pagesOf(ns, "scan", body, "grains")(token, signal);
    return { items: await Promise.all(items.map((grain) => complete(grain, signal))), next };
  };
}

/** @param {Task} task */
function taskRow({ grain, lease_until }) {
  const { assigned_agent, task_queue, priority, state_reason } = grain.fields ?? {};
  return row(grainLink(grain.hash, summary(grain)), [
    standing(grain),
    assigned_agent && text(assigned_agent, 60),
    task_queue && span("", "queue ", text(task_queue, 60)),
    priority !== undefined && span("", "priority ", text(priority, 20)),
    !!lease_until && span("", "lease ends ", time(lease_until, { brief: true })),
    state_reason && text(state_reason),
  ]);
}

/** @param {string} ns @param {string} state empty for all that are unfinished
 * @param {AbortSignal} signal */
export function tasks(ns, state, signal) {
  const where = { task_status: { in: state ? [state] : UNFINISHED } };
  /** A lease is no part of the grain. @param {Grain} grain @param {AbortSignal} signal
   * @returns {Promise<Task>} */
  async function withLease(grain, signal) {
    if (grain.fields?.task_status !== "in_progress") return { grain };
    return (await lookUp(ns, "get-task", { task: grain.hash }, signal))?.task ?? { grain };
  }
  return new Pager(
    {
      read: completed(ns, "goal", where, withLease),
      draw: (items) => rowList(items.map(taskRow)),
      empty: empty(
        "No such tasks",
        "Choose another state, or add one with ",
        h("code", {}, "db.tasks.create"),
        ".",
      ),
    },
    signal,
  );
}

/** @param {{grain: Grain, because: Grain[], others: number}} failure */
function failureRow({ grain, because, others }) {
  const { error, content, created_at, author_did } = grain.fields ?? {};
  const said = error ?? content;
  return row(
    grainLink(grain.hash, summary(grain)),
    [standing(grain), time(created_at, { brief: true }), author_did && text(author_did, 60)],
    !!said && div("error", text(said)),
    because.map((reason) =>
      div("because", "tried because ", grainLink(reason.hash, summary(reason))),
    ),
    others > 0 && div("because", `and ${counted(others, "other reason")}`),
  );
}

/** Action records that failed, and plain tool calls that did.
 * @param {string} ns @param {AbortSignal} signal */
export function failedActions(ns, signal) {
  const where = { or: [{ action_status: "failed" }, { is_error: true }] };
  /** @param {Grain} grain @param {AbortSignal} signal */
  async function withReasons(grain, signal) {
    const causes = [grain.fields?.related_to ?? []]
      .flat()
      .filter((link) => link?.relation_type === "causal" && isAddress(link.hash));
    const found = await Promise.all(
      causes.slice(0, REASONS).map(({ hash }) => lookUp(ns, "get", { hash }, signal)),
    );
    const because = found.flatMap((reply) => reply?.grain ?? []);
    return { grain, because, others: causes.length - found.length };
  }
  return new Pager(
    {
      read: completed(ns, "action", where, withReasons),
      draw: (failures) => rowList(failures.map(failureRow)),
      empty: empty(
        "No action has failed",
        "One that does appears here, with the grains that led to it.",
      ),
    },
    signal,
  );
}
