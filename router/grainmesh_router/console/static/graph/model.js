// The graph on screen: a walk from the start, and one from each node that was expanded.

import { call } from "../core/api.js";
import { isAddress, short } from "../core/format.js";
import { gist, lapsesOf } from "../parts/grains.js";
import { momentOf } from "../parts/moment.js";
import { plain } from "../parts/text.js";

/**
 * @typedef {{id: string, label: string, type: string, kind: string, hash: string | null, cut: boolean, isLapsed: boolean, isRead?: boolean}} GraphNode
 * @typedef {{id: string, source: string, target: string, relation: string, kind: string, hash: string}} GraphEdge
 * @typedef {{nodes: Map<string, GraphNode>, edges: Map<string, GraphEdge>, isFull: boolean}} Graph
 */

export const MAX_NODES = 300;
const MAX_EDGES = 900;
const EDGES_A_STEP = 25;
const ABOUT_A_STEP = 15;
const MAX_TIMES = 100;

/** Keeps only what is drawn, and not the grains. @param {Walk} walk @param {boolean} isNow */
function reduced({ nodes, edges, cut }, isNow) {
  // A reply has each grain once, where it first comes up.
  const grains = new Map(
    [...nodes, ...edges].flatMap(({ grain }) => (grain ? [[grain.hash, grain]] : [])),
  );
  /** @param {Walk["nodes"][0]} node @returns {GraphNode} */
  function nodeOf({ id, kind, hash, cut }) {
    const grain = grains.get(hash ?? id.replace(/#object$/, ""));
    let label = plain(id, 120);
    let lapse;
    if (kind === "value") label = plain(grain?.fields?.object ?? "value", 120);
    if (kind === "grain" || kind === "hyperedge") {
      const parts = grain?.fields ? gist(grain) : [id];
      label = plain(
        parts.map((part) => (isAddress(part) ? short(part) : plain(part, 120))).join(" "),
        120,
      );
      // Links lead to old versions too. Looking back, those may be the ones that held.
      if (grain && isNow) [lapse] = lapsesOf(grain);
      if (lapse) label = `${lapse}: ${label}`;
    }
    const type = kind === "grain" ? (grain?.type ?? kind) : kind;
    return { id, kind, hash, cut, label, type, isLapsed: !!lapse };
  }
  return {
    nodes: nodes.map(nodeOf),
    edges: edges.map(({ source, target, relation, kind, hash }) => ({
      id: JSON.stringify([hash, source, relation, target]),
      source,
      target,
      kind,
      hash,
      relation: plain(relation, 40),
    })),
    isCut: cut !== null,
  };
}

/** Reads graphs around one start, and keeps their walks, so that expanding reads only the new one.
 * @param {string} ns @param {URLSearchParams} params */
export function graphReader(ns, params) {
  const start = params.get("start") ?? "";
  /** @type {Map<string, ReturnType<typeof reduced>>} */
  const walks = new Map();

  /** @param {string} id @param {object} bounds @param {AbortSignal} signal */
  async function walk(id, bounds, signal) {
    const key = JSON.stringify([id, bounds]);
    const body = { start: [id], ...bounds, ...momentOf(params) };
    const found =
      walks.get(key) ?? reduced(await call(ns, "walk", body, signal), !momentOf(params));
    walks.set(key, found);
    return found;
  }

  /** The grains about a name have a limit of their own, so its events never crowd out its beliefs.
   * @param {Graph} graph @param {string} id @param {number} depth @param {number} times
   * @param {AbortSignal} signal */
  async function extend(graph, id, depth, times, signal) {
    const [stated, about] = await Promise.all([
      walk(id, { depth, limit: times * EDGES_A_STEP }, signal),
      walk(id, { depth: 1, limit: times * ABOUT_A_STEP, through: ["about"] }, signal),
    ]);
    // A belief about a name is there as an edge already.
    const beliefs = new Set(
      about.nodes
        .slice(1)
        .filter(({ type }) => type === "belief")
        .map(({ id }) => id),
    );
    merge(graph, stated.nodes, stated.edges);
    merge(
      graph,
      about.nodes.filter(({ id }) => !beliefs.has(id)),
      about.edges,
    );
    const node = graph.nodes.get(stated.nodes[0].id);
    const hasMore = stated.nodes[0].cut || about.isCut;
    if (node) graph.nodes.set(node.id, { ...node, cut: hasMore, isRead: true });
  }

  /** @param {string[]} opened a node stands in it once for each time that it was expanded
   * @param {AbortSignal} signal */
  return async (opened, signal) => {
    /** @type {Graph} */
    const graph = { nodes: new Map(), edges: new Map(), isFull: false };
    await extend(graph, start, 2, 1, signal);
    for (const [id, { length }] of Map.groupBy(opened, (id) => id)) {
      const times = Math.min(length + Number(!!graph.nodes.get(id)?.isRead), MAX_TIMES);
      if (!graph.isFull && graph.nodes.has(id)) await extend(graph, id, 1, times, signal);
    }
    signal.throwIfAborted();
    return graph;
  };
}

/** @param {Graph} graph @param {GraphNode[]} nodes @param {GraphEdge[]} edges */
function merge(graph, nodes, edges) {
  for (const node of nodes.filter(({ id }) => !graph.nodes.has(id))) {
    if (graph.nodes.size < MAX_NODES) graph.nodes.set(node.id, node);
    else graph.isFull = true;
  }
  for (const edge of edges.filter(
    ({ source, target }) => graph.nodes.has(source) && graph.nodes.has(target),
  )) {
    if (graph.edges.size < MAX_EDGES) graph.edges.set(edge.id, edge);
    else graph.isFull = true;
  }
}
