// The graph as text, beside the drawing: all that a pointer can do there, a keyboard can do here.

import { button, div, h, span } from "../core/dom.js";
import { counted } from "../core/format.js";
import { link } from "../core/route.js";
import { grainLink, rowList, typeTag } from "../parts/grains.js";
import { held, Pager } from "../parts/pager.js";
import { card } from "../parts/states.js";
import { text } from "../parts/text.js";

/**
 * @param {import("./model.js").Graph} graph
 * @param {import("./model.js").GraphNode} node the chosen one
 * @param {{choose(id: string): void, expand(id: string): void}} on
 * @param {AbortSignal} signal
 */
export function outline(graph, node, on, signal) {
  const edges = [...graph.edges.values()].filter(
    ({ source, target }) => source === node.id || target === node.id,
  );
  /** @param {import("./model.js").GraphEdge} edge */
  function edgeRow({ source, target, relation, hash }) {
    const isOut = source === node.id;
    const other = graph.nodes.get(isOut ? target : source) ?? node;
    return h(
      "li",
      { class: "row" },
      button(text(other.label), () => on.choose(other.id), "plain"),
      div("facts", typeTag(other.type), grainLink(hash, [isOut ? "→ " : "← ", text(relation)])),
    );
  }
  const isDone = !!node.isRead && !node.cut;
  const label = isDone ? "All edges shown" : node.isRead ? "Expand more" : "Expand";
  const expand = button(label, () => isDone || on.expand(node.id), "primary");
  expand.dataset.key = "expand";
  expand.ariaDisabled = String(isDone);
  const list = new Pager(
    {
      read: held(edges),
      draw: (items) => rowList(items.map(edgeRow)),
      empty: null,
      size: 7,
    },
    signal,
  );
  return card(
    text(node.label),
    typeTag(node.type),
    div(
      "padded controls",
      node.kind !== "value" && [expand, link("Start here", { start: node.id, open: null })],
      node.hash && grainLink(node.hash, "Open grain"),
    ),
    h("h3", {}, counted(edges.length, "edge"), node.cut && span("", ", and there may be more")),
    list.element,
  );
}
