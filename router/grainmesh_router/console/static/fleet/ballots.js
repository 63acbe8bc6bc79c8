// Ballots with their tallies, and how the decided ones ended.

import { pagesOf } from "../core/api.js";
import { div, h, span } from "../core/dom.js";
import { counted, number, short, time } from "../core/format.js";
import { badge, grainLink, row, rowList } from "../parts/grains.js";
import { Pager } from "../parts/pager.js";
import { empty } from "../parts/states.js";
import { text } from "../parts/text.js";

/** @param {Ballot} ballot */
function tally({ agreeing, dissenting, voter_count, threshold }) {
  const parts = Object.entries({ for: agreeing, against: dissenting }).map(([side, votes]) => {
    const part = span(side);
    part.style.width = `${(100 * votes.length) / voter_count}%`;
    return part;
  });
  const mark = span("threshold");
  mark.style.left = `${(100 * threshold) / voter_count}%`;
  return div("bar tally", parts, mark);
}

/** @param {Ballot} ballot */
function ballotRow(ballot) {
  const { id, state, agreeing, dissenting, deadline, outcome, written, refusal } = ballot;
  const { content, context } = ballot.proposal?.fields ?? {};
  const claim = context?.claim ?? content ?? context?.write ?? context?.about;
  return row(
    grainLink(id, claim ? text(claim) : `Ballot ${short(id)}`),
    [
      badge(state),
      span("", `${number(agreeing.length)} for, ${number(dissenting.length)} against`),
      span("", `needs ${number(ballot.threshold)} of ${counted(ballot.voter_count, "voter")}`),
      state === "open" &&
        deadline !== null &&
        h("span", {}, "closes ", time(deadline, { brief: true })),
      outcome && grainLink(outcome, "Outcome"),
      written && grainLink(written, "What it wrote"),
      refusal && span("error", "Its write was refused: ", text(refusal)),
    ],
    tally(ballot),
  );
}

/** @param {string} ns @param {boolean} decided @param {AbortSignal} signal */
export const ballots = (ns, decided, signal) =>
  new Pager(
    {
      read: pagesOf(ns, "list-ballots", { decided }, "ballots"),
      draw: (items) => rowList(items.map(ballotRow)),
      empty: decided
        ? empty("No ballot has been decided", "A ballot moves here once it passes or fails.")
        : empty(
            "No ballot is open",
            "An agent opens one with ",
            h("code", {}, "db.ballots.open"),
            ".",
          ),
      size: 5,
    },
    signal,
  );
