// Tasks, and the actions that failed.

import { call, pagesOf, Problem } from "../core/api.js";
import { div, h, span } from "../core/dom.js";
import { counted, time } from "../core/format.js";
import { grainLink, row, rowList, standing, summary } from "../parts/grains.js";
import { Pager } from "../parts/pager.js";
import { empty } from "../parts/states.js";
import { text } from "../parts/text.js";

const UNFINISHED = ["pending", "in_progress", "blocked", "delegated"];
export const TASK_STATES = [...UNFINISHED, "completed", "cancelled"];

const PAGE = 5;
const REASONS = 3;

/** @typedef {{grain: Grain, lease_until?: number | null}} Task */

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
  const body = {
    type: "goal",
    where,
    page_size: PAGE,
    include_expired: true,
    include_retracted: true,
  };
  const scan = pagesOf(ns, "scan", body, "grains");
  /** A lease is no part of the grain. @param {Grain} grain @param {AbortSignal} signal
   * @returns {Promise<Task>} */
  async function withLease(grain, signal) {
    if (grain.fields?.task_status !== "in_progress") return { grain };
    try {
      return (await call(ns, "get-task", { task: grain.hash }, signal)).task;
    } catch (error) {
      if (error instanceof Problem && error.status === 404) return { grain };
      throw error;
    }
  }
  return new Pager(
    {
      async read(token, signal) {
        const { items, next } = await scan(token, signal);
        return { items: await Promise.all(items.map((grain) => withLease(grain, signal))), next };
      },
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

/** @param {{grain: Grain, because: Grain[]}} record */
function failureRow({ grain, because }) {
  const { error, created_at, author_did } = grain.fields ?? {};
  const reasons = because
    .slice(0, REASONS)
    .map((reason) => div("because", "because ", grainLink(reason.hash, summary(reason))));
  return row(
    grainLink(grain.hash, summary(grain)),
    [standing(grain), time(created_at, { brief: true }), author_did && text(author_did, 60)],
    error && div("error", text(error)),
    reasons,
    because.length > REASONS &&
      div("because", `and ${counted(because.length - REASONS, "other reason")}`),
  );
}

/** @param {string} ns @param {AbortSignal} signal */
export const failedActions = (ns, signal) =>
  new Pager(
    {
      read: pagesOf(ns, "find-actions", { statuses: ["failed"], page_size: PAGE }, "records"),
      draw: (records) => rowList(records.map(failureRow)),
      empty: empty(
        "No action has failed",
        "One that does appears here, with the grains that led to it.",
      ),
    },
    signal,
  );
