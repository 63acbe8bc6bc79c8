// The whole cluster's figures, with the last two minutes of each rate.

import { div } from "../core/dom.js";
import { bytes, counted, number, sum } from "../core/format.js";
import { SAMPLES } from "./rates.js";

const SVG = "http://www.w3.org/2000/svg";

/** @param {number[]} values */
function sparkline(values) {
  const top = Math.max(1, ...values);
  const width = Math.min(Math.max(values.length - 1, 10), SAMPLES);
  const left = width - values.length + 1;
  const points = values
    .map((value, index) => `${left + index},${29 - (27 * value) / top}`)
    .join(" ");
  const chart = document.createElementNS(SVG, "svg");
  chart.setAttribute("viewBox", `0 0 ${width} 30`);
  chart.setAttribute("preserveAspectRatio", "none");
  chart.ariaHidden = "true";
  for (const [tag, path] of [
    ["polygon", `${left},30 ${points} ${width},30`],
    ["polyline", points],
  ]) {
    chart.appendChild(document.createElementNS(SVG, tag)).setAttribute("points", path);
  }
  return chart;
}

/** @param {string} kind @param {string} label @param {string} figure @param {Child} below */
const tile = (kind, label, figure, below) =>
  div(`card tile ${kind}`, div("muted", label), div("figure", figure), below);

/** @param {Cell[]} cells @param {import("./rates.js").Rates} rates */
export function tiles(cells, { history }) {
  const grains = cells.map((cell) => cell.grains);
  const disks = cells.flatMap((cell) =>
    cell.replicas.flatMap((replica) => replica.disk_bytes ?? []),
  );
  /** @param {keyof import("./rates.js").Rate} kind @param {string} label */
  const rate = (kind, label) =>
    tile(kind, label, number(history.at(-1)?.[kind]), sparkline(history.map((each) => each[kind])));
  return div(
    "tiles",
    rate("writes", "Writes a second"),
    rate("reads", "Reads a second"),
    rate("errors", "Errors a second"),
    tile(
      "grains",
      "Grains",
      number(grains.includes(null) ? null : sum(grains.map(Number))),
      div("muted", "with old versions"),
    ),
    tile(
      "disk",
      "Disk",
      bytes(disks.length ? sum(disks) : null),
      div("muted", `on ${counted(disks.length, "replica")}`),
    ),
  );
}
