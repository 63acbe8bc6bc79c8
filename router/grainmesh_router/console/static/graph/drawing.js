// Draws a graph with Cytoscape, in the page's own colours.

import { h } from "../core/dom.js";
import { plain } from "../parts/text.js";
import { theme } from "../parts/theme.js";
import dagre from "../vendor/cytoscape-dagre.min.mjs";
import cytoscape from "../vendor/cytoscape.esm.min.mjs";

cytoscape.use(dagre);

const FONT_PX = 13;
const MAX_FIT_ZOOM = 1.25;
const READABLE_ZOOM = 0.7;
/** @type {import("cytoscape-dagre").DagreLayoutOptions} */
const LAYOUT = {
  name: "dagre",
  rankDir: "LR",
  nodeSep: 18,
  edgeSep: 24,
  useDagreEdgeControlPoints: true,
  rankSep: 100,
  ranker: "tight-tree",
  fit: false,
};
const PADDING = 24;

/** A canvas cannot use the style sheet, so each colour is read from an element that does.
 * @param {Record<string, string>} attributes */
function colourOf(attributes) {
  const probe = document.body.appendChild(h("span", attributes));
  const { color } = getComputedStyle(probe);
  probe.remove();
  return color;
}

/** Opaque, so that no edge shows through a label.
 * @param {string} ground @param {string} hue both as rgb(…) */
function tinted(ground, hue) {
  const [under, over] = [ground, hue].map((colour) => colour.match(/\d+/g)?.map(Number) ?? []);
  return `rgb(${under.map((value, index) => Math.round(value + 0.15 * (over[index] - value)))})`;
}

/** @param {string[]} types @returns {import("cytoscape").StylesheetJson} */
function styleOf(types) {
  const [ink, muted, paper, line, accent] = ["ink", "muted", "paper", "line", "accent"].map(
    (name) => colourOf({ class: `probe ${name}` }),
  );
  const colours = new Map(
    types.map((type) => [type, colourOf({ class: "probe", "data-type": type })]),
  );
  const { fontFamily } = getComputedStyle(document.body);
  const ruler = /** @type {CanvasRenderingContext2D} */ (h("canvas").getContext("2d"));
  ruler.font = `${FONT_PX}px ${fontFamily}`;
  /** @typedef {import("cytoscape").NodeSingular} Drawn */
  const widthOf = (/** @type {Drawn} */ node) => ruler.measureText(node.data("label")).width;
  const colour = (/** @type {Drawn} */ node) => colours.get(node.data("type")) ?? muted;
  const label = { label: "data(label)", "font-family": fontFamily, "min-zoomed-font-size": 4 };
  return [
    {
      selector: "node",
      style: {
        ...label,
        color: ink,
        "font-size": FONT_PX,
        "text-valign": "center",
        shape: "round-rectangle",
        "corner-radius": "5",
        width: (/** @type {Drawn} */ node) => widthOf(node) + 22,
        height: 28,
        "background-color": (/** @type {Drawn} */ node) => tinted(paper, colour(node)),
        "border-color": colour,
        "border-width": 1.5,
      },
    },
    { selector: "node[kind = 'name'], node[kind = 'entity']", style: { "corner-radius": "14" } },
    { selector: "node[?cut]", style: { "border-style": "dashed" } },
    { selector: "node[?isLapsed]", style: { "background-color": paper, color: muted } },
    { selector: "node[?isStart]", style: { "background-color": colour, color: paper } },
    {
      selector: "node.chosen",
      style: { "outline-width": 2.5, "outline-offset": 4, "outline-color": accent },
    },
    {
      selector: "edge",
      style: {
        ...label,
        width: 1.4,
        color: muted,
        "font-size": 11,
        "curve-style": "bezier",
        "text-background-color": paper,
        "text-background-opacity": 1,
        "text-background-padding": "2px",
        "line-color": line,
        "target-arrow-color": line,
        "target-arrow-shape": "triangle",
      },
    },
    {
      selector: "edge.routed",
      style: {
        "curve-style": "unbundled-bezier",
        "control-point-weights": (edge) => edge.scratch("controlPointWeights"),
        "control-point-distances": (edge) => edge.scratch("controlPointDistances"),
      },
    },
    { selector: "edge[kind = 'link']", style: { "line-style": "dashed" } },
    { selector: "edge[kind = 'member'], edge[kind = 'about']", style: { "line-style": "dotted" } },
    { selector: "edge.chosen", style: { "line-color": accent, "target-arrow-color": accent } },
  ];
}

/** Cytoscape measures its container at once.
 * @param {HTMLElement} element @param {AbortSignal} signal */
async function onScreen(element, signal) {
  const { promise, resolve } = Promise.withResolvers();
  const observer = new ResizeObserver(() => element.clientWidth && resolve(undefined));
  observer.observe(element);
  signal.addEventListener("abort", resolve);
  await promise;
  observer.disconnect();
  signal.throwIfAborted();
}

/**
 * @param {HTMLElement} container
 * @param {{choose(id: string): void, expand(id: string): void, open(hash: string): void}} on
 * @param {AbortSignal} signal
 */
export async function drawing(container, on, signal) {
  await onScreen(container, signal);
  const cy = cytoscape({
    container,
    minZoom: 0.1,
    maxZoom: 3,
    boxSelectionEnabled: false,
    autounselectify: true,
  });
  const restyle = () =>
    cy.style(styleOf([...new Set(cy.nodes().map((node) => node.data("type")))]));
  // Stored names are kept out of ids, which Cytoscape may read as selectors.
  /** @type {Map<string, string>} */
  const ids = new Map();
  /** @param {string} name */
  function idOf(name, group = "node") {
    const key = `${group} ${name}`;
    ids.set(key, ids.get(key) ?? `e${ids.size}`);
    return String(ids.get(key));
  }

  function fit() {
    cy.resize().fit(undefined, PADDING);
    if (cy.zoom() > MAX_FIT_ZOOM) cy.zoom(MAX_FIT_ZOOM).center();
  }

  cy.on("tap", "node", ({ target }) => on.choose(target.data("name")));
  cy.on("dbltap", "node", ({ target }) => on.expand(target.data("name")));
  cy.on("tap", "edge", ({ target }) => on.open(target.data("hash")));
  theme.addEventListener("change", restyle, { signal });
  const resizes = new ResizeObserver(frame);
  resizes.observe(container);
  signal.addEventListener("abort", () => {
    resizes.disconnect();
    cy.destroy();
  });

  /** If all of it would be too small to read, it shows what is around the chosen node. */
  function frame() {
    fit();
    if (cy.zoom() < READABLE_ZOOM)
      cy.zoom(READABLE_ZOOM).center(cy.nodes(".chosen").closedNeighborhood());
  }

  return {
    fit,
    frame,
    /** @param {number} factor */
    zoom(factor) {
      cy.zoom({
        level: cy.zoom() * factor,
        renderedPosition: { x: cy.width() / 2, y: cy.height() / 2 },
      });
    },
    /** @param {number} x @param {number} y */
    pan: (x, y) => void cy.panBy({ x, y }),
    /** @param {string} name */
    choose(name) {
      cy.elements().removeClass("chosen");
      const node = cy.getElementById(idOf(name));
      node.addClass("chosen").connectedEdges().addClass("chosen");
      const [{ x, y }, { x1, x2, y1, y2 }] = [node.position(), cy.extent()];
      if (x < x1 || x > x2 || y < y1 || y > y2) cy.center(node);
    },
    /** @param {import("./model.js").Graph} graph */
    show({ nodes, edges }) {
      const wanted = [
        ...[...nodes.values()].map((node, index) => ({
          ...node,
          id: idOf(node.id),
          name: node.id,
          label: plain(node.label, 28),
          isStart: !index,
        })),
        ...[...edges.values()].map((edge) => ({
          ...edge,
          id: idOf(edge.id, "edge"),
          source: idOf(edge.source),
          target: idOf(edge.target),
          label: plain(edge.relation, 18),
        })),
      ];
      const kept = new Set(wanted.map(({ id }) => id));
      cy.elements()
        .filter((element) => !kept.has(element.id()))
        .remove();
      cy.add(wanted.filter(({ id }) => cy.getElementById(id).empty()).map((data) => ({ data })));
      for (const { id, cut } of nodes.values()) cy.getElementById(idOf(id)).data({ cut });
      restyle();
      cy.edges().removeClass("routed");
      cy.layout(LAYOUT).run();
      cy.edges(":simple").addClass("routed");
    },
  };
}
