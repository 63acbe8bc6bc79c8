// The Fleet view. Its lists are read again whenever the feed has seen a change.

import { div, h } from "../core/dom.js";
import { poll } from "../core/polling.js";
import { go } from "../core/route.js";
import { card, select, Slot } from "../parts/states.js";
import { ballots } from "./ballots.js";
import { liveFeed } from "./feed.js";
import { failedActions, TASK_STATES, tasks } from "./work.js";

const REFRESH_MS = 1000;
// Renewing a lease makes no change for the feed to see.
const ANYWAY_MS = 10_000;

/** @param {string} ns @param {AbortSignal} signal @returns {View} */
export function fleetView(ns, signal) {
  let dueAt = Date.now() + ANYWAY_MS;
  const feed = liveFeed(ns, signal, () => (dueAt = 0));
  const [open, decided, failed] = [
    ballots(ns, false, signal),
    ballots(ns, true, signal),
    failedActions(ns, signal),
  ];
  /** @type {{refresh(): Promise<void>} | undefined} */
  let listedTasks;
  const taskSlot = new Slot(signal);
  const state = select("Task state", [
    ["", "Unfinished"],
    ...TASK_STATES.map((name) => [name, name.replace("_", " ")]),
  ]);
  state.addEventListener("change", () => go({ tasks: state.value }));

  async function refresh() {
    if (Date.now() < dueAt) return;
    dueAt = Date.now() + ANYWAY_MS;
    await Promise.all([open, decided, failed, listedTasks].map((list) => list?.refresh()));
  }
  poll(REFRESH_MS, signal, refresh, reportError);

  return {
    element: h(
      "div",
      { class: "fleet" },
      div(
        "stack",
        card("Open ballots", null, open.element),
        card("Outcomes", null, decided.element),
      ),
      div(
        "stack",
        card("Tasks", state, taskSlot.element),
        card("Failed actions", null, failed.element),
      ),
      feed,
    ),
    update(params) {
      state.value = TASK_STATES.find((name) => name === params.get("tasks")) ?? "";
      taskSlot.show(
        state.value,
        (signal) => (listedTasks = tasks(ns, state.value, signal)).element,
      );
    },
  };
}
