// One grain, in a panel beside any view: its fields, history, links and journal entries.

import { lookUp, pagesOf } from "../core/api.js";
import { button, div, focus, h, span } from "../core/dom.js";
import { isAddress, short, time } from "../core/format.js";
import { poll } from "../core/polling.js";
import { go, link } from "../core/route.js";
import {
  badge,
  grainLink,
  lapsesOf,
  row,
  rowList,
  standing,
  summary,
  typeTag,
} from "../parts/grains.js";
import { Pager } from "../parts/pager.js";
import { empty, Slot } from "../parts/states.js";
import { longText, text } from "../parts/text.js";
import { fieldList } from "../parts/values.js";

const PAGE = 10;
const RECHECK_MS = 4000;
const FIRST_FIELDS = ["subject", "relation", "object", "content", "description"];

/** @param {HTMLElement} main where the keyboard goes if what opened the panel is gone
 * @param {AbortSignal} signal */
export function grainPanel(main, signal) {
  const slot = new Slot(signal);
  const heading = h("h2", {}, "Grain");
  const element = h(
    "aside",
    { "aria-label": "Grain", hidden: true },
    h(
      "header",
      {},
      heading,
      button("Close", () => go({ grain: null })),
    ),
    slot.element,
  );
  /** @type {Element | null} */
  let opener = null;
  /** @type {string | null} */
  let shown = null;

  /** An open grain may be superseded or forgotten at any time, so it is read again and again.
   * @param {string} ns @param {string} hash @param {AbortSignal} signal */
  async function follow(ns, hash, signal) {
    /** @returns {Promise<Grain | undefined>} */
    const read = async () => (await lookUp(ns, "get", { hash }, signal))?.grain;
    const grain = await read();
    let isDue = false;
    const recheck = async () => {
      const hasChanged = isDue && stateOf(await read()) !== stateOf(grain);
      if (hasChanged) slot.load((signal) => follow(ns, hash, signal));
      isDue = true;
    };
    poll(RECHECK_MS, signal, recheck, () => {});
    return contents(ns, hash, grain, signal);
  }

  return {
    element,
    /** @param {string} ns @param {string | null} hash */
    update(ns, hash) {
      slot.show(`${hash}/${ns}`, (signal) => hash && follow(ns, hash, signal));
      if (hash === shown) return;
      shown = hash;
      const wasWithin = element.contains(document.activeElement);
      element.hidden = !hash;
      if (hash) {
        if (!wasWithin) opener = document.activeElement;
        element.scrollTop = 0;
        if (element.getBoundingClientRect().top < 0) element.scrollIntoView();
        focus(heading);
      } else if (wasWithin) {
        focus(main);
        if (opener instanceof HTMLElement) opener.focus();
      }
    },
  };
}

/** All that can change about a grain, whose fields cannot. @param {Grain | undefined} grain */
const stateOf = (grain) => JSON.stringify({ ...grain, fields: null });

/** @param {string} title @param {Child[]} content */
const section = (title, ...content) =>
  h("section", { "aria-label": title }, h("h3", {}, title), content);

/** @param {string} ns @param {string} hash @param {Grain | undefined} grain @param {AbortSignal} signal */
function contents(ns, hash, grain, signal) {
  /** @type {(read: ReturnType<typeof pagesOf>, draw: (item: any) => Child, none: string) => Child} */
  const listed = (read, draw, none) =>
    new Pager(
      {
        read,
        draw: (items) => rowList(items.map(draw)),
        empty: div("padded muted", none),
        size: PAGE,
      },
      signal,
    ).element;
  const journal = () =>
    section(
      "Journal",
      listed(
        pagesOf(ns, "read-journal", { hash }, "entries"),
        (entry) => entryRows(entry, hash),
        "No entry names this address.",
      ),
    );
  if (!grain) {
    const advice = "It was forgotten, is hidden by an ended consent, or is in another namespace.";
    return [empty("This grain is not here", advice), journal()];
  }
  const links = {
    hash,
    page_size: PAGE,
    include_superseded: true,
    include_expired: true,
    include_retracted: true,
  };
  return [
    overview(grain),
    section("Fields", div("padded", fieldList(ordered(grain.fields ?? {})), asJson(grain))),
    section("History", listed(pagesOf(ns, "history", { hash }, "grains"), versionRow, "")),
    section(
      "Links",
      listed(
        pagesOf(ns, "list-links", links, "links"),
        (each) => linkRow(each, hash),
        "It links to no grain, and none links to it.",
      ),
    ),
    journal(),
  ];
}

/** @param {Grain} grain */
const overview = (grain) =>
  div(
    "padded overview",
    div("title", summary(grain)),
    div(
      "facts",
      typeTag(grain.type),
      h("span", {}, "stored ", time(grain.stored_at)),
      standing(grain),
    ),
    div("mono muted address", grain.hash),
    div(
      "controls",
      link("Show in graph", { start: grain.hash, open: null, grain: null }, { view: "graph" }),
      grain.superseded_by && grainLink(grain.superseded_by, "Next version"),
    ),
  );

/** @param {Record<string, unknown>} fields */
function ordered(fields) {
  /** @param {string} name */
  const place = (name) =>
    FIRST_FIELDS.includes(name) ? FIRST_FIELDS.indexOf(name) : FIRST_FIELDS.length;
  return Object.entries(fields).sort(([a], [b]) => place(a) - place(b) || a.localeCompare(b));
}

/** @param {Grain} grain */
function asJson(grain) {
  const details = h("details", { class: "json" }, h("summary", {}, "As JSON"));
  const build = () => details.append(h("pre", {}, longText(JSON.stringify(grain, null, 2))));
  details.addEventListener("toggle", build, { once: true });
  return details;
}

/** @param {Grain} version */
const versionRow = (version) =>
  row(grainLink(version.hash, summary(version)), [
    time(version.stored_at),
    standing(version),
    !lapsesOf(version).length && badge("current", "good"),
    link(
      "Look back to then",
      { at: String(version.stored_at), axis: null, tab: null },
      { view: "memory" },
    ),
  ]);

/** @param {{source: string, relation: string, target: string, grain: Grain | null}} found
 * @param {string} hash */
function linkRow({ source, relation, target, grain }, hash) {
  const isOut = source === hash;
  const other = grain ?? { hash: isOut ? target : source };
  const ends = isOut ? ["this → ", " → that"] : ["that → ", " → this"];
  return row(grainLink(other.hash, summary(other)), [
    typeTag(other.type),
    h("span", {}, ends[0], text(relation, 60), ends[1]),
    standing(other),
  ]);
}

/** @param {JournalEntry} entry @param {string} hash */
function entryRows({ seq, time_ms, actor, link: chained, changes }, hash) {
  const who = actor === null ? "an erased name" : actor ? text(actor, 80) : "no identity";
  const told = changes.map((change) =>
    change.hash === hash
      ? h(
          "div",
          {},
          badge(change.kind),
          " ",
          isAddress(change.detail) ? grainLink(change.detail) : text(change.detail),
        )
      : h(
          "div",
          {},
          change.kind === "superseded" ? "replaced " : `records the ${change.kind} hold of `,
          grainLink(change.hash),
        ),
  );
  return row(div("controls", told), [
    span("mono", `#${seq}`),
    time(time_ms),
    h("span", {}, "by ", who),
    h("span", { class: "mono", title: `The journal's hash link: ${chained}` }, short(chained)),
  ]);
}
