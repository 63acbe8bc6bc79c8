// The Graph view: where to start, the drawing, and the chosen node beside it.

import { call } from "../core/api.js";
import { button, div, fill, h, span, submitting } from "../core/dom.js";
import { counted, isAddress } from "../core/format.js";
import { address, current, go, isHere, keyOf, link, refreshLinks } from "../core/route.js";
import { typeTag } from "../parts/grains.js";
import { momentOf, momentPicker } from "../parts/moment.js";
import { card, empty, Slot } from "../parts/states.js";
import { text } from "../parts/text.js";
import { graphReader, MAX_NODES } from "./model.js";
import { outline } from "./outline.js";

/** @type {Record<string, [number, number]>} */
const PANS = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] };

/** @param {string} ns @param {AbortSignal} signal @returns {View} */
export function graphView(ns, signal) {
  const body = new Slot(signal);
  const start = h("input", {
    class: "query",
    type: "search",
    "aria-label": "Start",
    placeholder: "A subject, or a grain's address",
  });
  const moment = momentPicker();
  const submit = submitting(() => {
    const typed = isAddress(start.value.trim()) ? start.value.trim() : start.value;
    const changes = { start: typed, open: null, ...moment.changes() };
    asked = ""; // so that the same start is read anew
    if (isHere(address(changes))) view.update(current().params);
    else go(changes);
  });
  const form = h(
    "form",
    { class: "card ask", submit },
    div("controls", start, moment.element, h("button", { class: "primary" }, "Draw")),
  );
  let asked = "";
  let expanded = () => {};

  /** @type {View} */
  const view = {
    element: div("stack", form, moment.notice, body.element),
    update(params) {
      const key = keyOf(params, "start", "at", "axis");
      if (key === asked) return expanded();
      asked = key;
      start.value = params.get("start") ?? "";
      moment.update(params);
      expanded = () => {};
      body.load(async (signal) => {
        if (!params.get("start")) return suggestions(ns, params, signal);
        const { element, update } = await explorer(ns, params, signal);
        expanded = update;
        return element;
      });
    },
  };
  return view;
}

/** @param {string} ns @param {URLSearchParams} params @param {AbortSignal} signal */
async function suggestions(ns, params, signal) {
  /** @type {{grains: Grain[]}} */
  const { grains } = await call(ns, "list-triples", { ...momentOf(params) }, signal);
  const subjects = [...new Set(grains.map((grain) => grain.fields?.subject))].filter(
    (name) => typeof name === "string",
  );
  if (!subjects.length) {
    return div(
      "card",
      empty(
        "There are no beliefs to draw",
        "A belief is an edge from its subject to its object. Add one, or start from a grain's address.",
      ),
    );
  }
  const chips = subjects
    .slice(0, 24)
    .map((name) => link(text(name, 40), { start: name }, { class: "chip" }));
  return card("Start from a recent subject", null, div("padded controls", chips));
}

/** @param {string} ns @param {URLSearchParams} params @param {AbortSignal} signal */
async function explorer(ns, params, signal) {
  const read = graphReader(ns, params);
  const [{ drawing }, first] = await Promise.all([import("./drawing.js"), read([], signal)]);
  signal.throwIfAborted();
  if (!first.edges.size) {
    const advice = "Names must match exactly. Check the spelling, and the time if you set one.";
    return { element: div("card", empty("Nothing is connected to that", advice)), update() {} };
  }
  const opened = () => current().params.getAll("open");
  const legend = div("legend");
  const side = div("outline");
  const progress = new Slot(signal);
  let graph = first;
  /** @type {Awaited<ReturnType<typeof drawing>> | undefined} */
  let picture;
  let chosen = opened().at(-1) ?? "";
  const on = {
    /** @param {string} id */
    choose(id) {
      const node = graph.nodes.get(id) ?? [...graph.nodes.values()][0];
      chosen = node.id;
      picture?.choose(chosen);
      fill(side, outline(graph, node, on, signal));
      refreshLinks();
    },
    /** @param {string} id */
    expand: (id) => go({ open: [...opened(), id] }),
    /** @param {string} hash */
    open: (hash) => go({ grain: hash }),
  };
  const canvas = h("div", {
    class: "canvas",
    tabindex: "0",
    role: "application",
    "aria-label": "The drawing. Arrow keys move it; the list after it has the same nodes.",
    keydown(/** @type {KeyboardEvent} */ event) {
      if (!Object.hasOwn(PANS, event.key) || event.altKey) return;
      event.preventDefault();
      picture?.pan(...PANS[event.key]);
    },
  });
  const tools = div(
    "joined tools",
    button("Zoom in", () => picture?.zoom(1.3)),
    button("Zoom out", () => picture?.zoom(1 / 1.3)),
    button("Fit", () => picture?.fit()),
  );
  const element = div(
    "explorer",
    div("card picture", canvas, tools, progress.element, legend),
    side,
  );
  const drawn = drawing(canvas, on, signal);

  const update = () =>
    progress.show(JSON.stringify(opened()), async (signal) => {
      [picture, graph] = await Promise.all([drawn, read(opened(), signal)]);
      signal.throwIfAborted();
      picture.show(graph);
      on.choose(chosen);
      picture.frame();
      const types = new Set([...graph.nodes.values()].map((node) => node.type));
      const size = `${counted(graph.nodes.size, "node")}, ${counted(graph.edges.size, "edge")}`;
      fill(
        legend,
        [...types].map(typeTag),
        span("muted size", size, ". Double-click a node to expand it."),
      );
      return (
        graph.isFull &&
        div(
          "notice warn",
          `A drawing holds ${MAX_NODES} nodes and their edges. Choose a node and “Start here” to go on.`,
        )
      );
    });
  update();
  return { element, update };
}
