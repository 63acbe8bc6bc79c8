// Each cell with its replicas, and how the slots are shared among the cells.

import { div, h, span } from "../core/dom.js";
import { bytes, counted, number, sum } from "../core/format.js";
import { badge } from "../parts/grains.js";
import { card, table } from "../parts/states.js";
import { text } from "../parts/text.js";
import { isDead, isServing } from "./health.js";

const HEADINGS = ["Replica", "State", "Lag", "Disk", "Writes/s", "Reads/s"];

/** @param {Cell} cell @param {import("./rates.js").Rates} rates */
export function cellCard(cell, rates) {
  const hasPeers = cell.term > 0 || cell.replicas.length > 1;
  const rows = cell.replicas.map((replica) => {
    const { name, address, state, problem, voter, lag, disk_bytes } = replica;
    const rate = rates.of(cell, replica);
    const dead = isDead(replica);
    const figures = [number(lag), bytes(disk_bytes), number(rate?.writes), number(rate?.reads)];
    return [
      h(
        "tr",
        { class: dead ? "dead" : "" },
        h("th", { scope: "row" }, text(name), div("muted mono", text(address))),
        h(
          "td",
          {},
          div(
            "badges",
            badge(state, state === "no quorum" ? "bad" : undefined),
            hasPeers && !dead && name === cell.leader && badge("leader"),
            state === "serving" && !voter && badge("learner"),
          ),
        ),
        figures.map((figure) => h("td", {}, figure)),
      ),
      problem &&
        h(
          "tr",
          { class: "problem" },
          h("td", { colspan: String(HEADINGS.length) }, text(problem, 600)),
        ),
    ];
  });
  const facts = [
    counted(cell.slots, "slot"),
    cell.grains !== null && counted(cell.grains, "grain"),
    hasPeers && (cell.leader ? `term ${cell.term}` : "no leader"),
    cell.draining && "draining",
  ];
  const element = card(
    `Cell ${cell.cell}`,
    span("muted", facts.filter(Boolean).join(" · ")),
    table(HEADINGS, rows),
  );
  element.classList.add("cell");
  element.classList.toggle("hurt", !isServing(cell) || cell.replicas.some(isDead));
  return element;
}

/** @param {Status} status */
export function slotsCard({ cells, moves }) {
  const shares = cells
    .filter((cell) => cell.slots)
    .map((cell) => {
      const share = span(
        isServing(cell) ? "" : "lost",
        `cell ${cell.cell} · ${number(cell.slots)}`,
      );
      share.style.flexGrow = String(cell.slots);
      return share;
    });
  const moving = moves.map(({ slots, source, target, arrived_keys }, index) =>
    div(
      "notice info",
      `${counted(slots, "slot")} from cell ${source} to cell ${target}: `,
      index ? "waiting" : `${counted(arrived_keys, "key")} moved so far`,
    ),
  );
  const total = counted(sum(cells.map((cell) => cell.slots)), "slot");
  return card(
    "Slots",
    span("muted", `Each namespace is in one of ${total}`),
    div("padded slots", shares),
    moving,
  );
}
