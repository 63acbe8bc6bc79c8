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
const QUICK_MS = 250;

/** @param {string} ns @param {AbortSignal} signal @returns {View} */
export function fleetView(ns, signal) {
  let changes = 0;
  const feed = liveFeed(ns, signal, () => changes++);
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

  /** A list that is slow to read is read less often, so an open tab never keeps a node busy.
   * @param {() => Promise<void> | undefined} refresh */
  function keepFresh(refresh) {
    let last = { changes, at: Date.now(), slowness: 1 };
    const work = async () => {
      const [started, seen] = [Date.now(), changes];
      const restMs = seen === last.changes ? ANYWAY_MS : REFRESH_MS;
      if (started < last.at + restMs * last.slowness) return;
      await refresh();
      const slowness = Math.max(1, (Date.now() - started) / QUICK_MS);
      last = { changes: seen, at: started, slowness };
    };
    poll(QUICK_MS, signal, work, reportError);
  }
  for (const list of [open, decided, failed]) keepFresh(() => list.refresh());
  keepFresh(() => listedTasks?.refresh());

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
