// A grain in a line: its type, what it says, and a link that opens it.

import { div, h, span } from "../core/dom.js";
import { isAddress, short, time } from "../core/format.js";
import { link } from "../core/route.js";
import { plain, text } from "./text.js";

export const TYPES =
  "belief event state workflow action observation goal reasoning consensus consent".split(" ");

const TELLING =
  "content description conclusion agreed_content trigger observer_id subject_did context".split(
    " ",
  );
const VOTES = new Map([
  ["mg:agrees_with", "votes for"],
  ["grainmesh:disagrees_with", "votes against"],
]);
const COMMON = new Set(["type", "namespace", "created_at"]);

/** @type {Record<string, string>} */
const TONES = Object.fromEntries(
  Object.entries({
    good: "serving passed completed confirmed verified",
    warn: "blocked contested behind draining starting restoring expired learner",
    bad: "down failed retracted forgotten",
    info: "open in_progress delegated leader tallied",
  }).flatMap(([tone, states]) => states.split(" ").map((state) => [state, tone])),
);

/** @param {string} state */
export const badge = (state, tone = Object.hasOwn(TONES, state) ? TONES[state] : "") =>
  span(`badge ${tone}`, plain(state, 40).replaceAll("_", " "));

/** @param {string | undefined} type */
export const typeTag = (type = "grain") =>
  h("span", { class: "type", "data-type": type }, plain(type, 20));

/** @param {string} hash @param {Child} [label] */
export const grainLink = (hash, label) =>
  link(label ?? short(hash), { grain: hash }, { class: label ? "" : "mono" });

/** The values that say most about a grain. @param {Grain} grain @returns {unknown[]} */
export function gist({ hash, type, fields }) {
  if (!fields) return [hash];
  if (type === "action" && fields.tool_name)
    return [fields.tool_name, fields.resource ?? fields.input ?? fields.content ?? ""];
  if (type === "consensus" && fields.context?.claim) return [fields.context.claim];
  if (type === "observation" && VOTES.has(fields.relation))
    return [fields.subject, VOTES.get(fields.relation)];
  const triple = [fields.subject, fields.relation, fields.object];
  const isTriple = triple.every((part) => part !== undefined);
  if (isTriple && (type === "belief" || type === "observation")) return triple;
  const name = TELLING.find((each) => fields[each]);
  if (name) return [fields[name]];
  return [Object.fromEntries(Object.entries(fields).filter(([key]) => !COMMON.has(key)))];
}

/** @param {Grain} grain */
export function summary(grain) {
  const parts = gist(grain).map((part) =>
    isAddress(part) ? span("mono", short(part)) : text(part),
  );
  return parts.map((part, index) => (index === 1 ? span("relation", " ", part, " ") : part));
}

/** How far a task or an action has come. @param {Grain} grain */
export function progress({ fields }) {
  const state =
    fields?.task_status ?? fields?.action_status ?? (fields?.is_error === true && "failed");
  return typeof state === "string" && badge(state);
}

/** Why a grain no longer holds; empty if it does. @param {Grain} grain */
export const lapsesOf = ({ fields, superseded_by, verification_status }) =>
  [
    superseded_by && "superseded",
    verification_status === "retracted" && "retracted",
    typeof fields?.valid_to === "number" && fields.valid_to <= Date.now() && "expired",
  ].filter((state) => typeof state === "string");

/** @param {Grain} grain */
export function standing(grain) {
  const { verification_status: status, tallied } = grain;
  const states = new Set([
    ...lapsesOf(grain),
    status !== "unverified" && status,
    tallied && "tallied",
  ]);
  return [progress(grain), [...states].map((state) => state && badge(state))];
}

/** @param {Child} title @param {Child} facts @param {Child[]} more */
export const row = (title, facts, ...more) =>
  h("li", { class: "row" }, div("title", title), div("facts", facts), more);

/** @param {Grain} grain @param {Child[]} more */
export const grainRow = (grain, ...more) =>
  row(
    grainLink(grain.hash, summary(grain)),
    [
      typeTag(grain.type),
      span("mono", short(grain.hash)),
      grain.fields ? time(grain.fields.created_at) : "Open it to see its content",
      standing(grain),
    ],
    more,
  );

/** @param {Child[]} rows */
export const rowList = (rows) => h("ul", { class: "rows" }, rows);
