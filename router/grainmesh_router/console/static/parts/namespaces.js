// Choosing a namespace, of those that the token reaches.

import { request } from "../core/api.js";
import { button, div, h, span, submitting } from "../core/dom.js";
import { counted, sum } from "../core/format.js";
import { address, current } from "../core/route.js";
import { session } from "../core/session.js";
import { held, Pager } from "./pager.js";
import { empty, Slot } from "./states.js";
import { text } from "./text.js";

const MOST = 10_000;

/** @param {Namespace} namespace */
const grainsOf = (namespace) => sum(Object.values(namespace.types));

/** @param {AbortSignal} signal @param {number} most */
async function list(signal, most) {
  /** @type {Namespace[]} */
  const found = [];
  let page_token = "";
  do {
    const page = await request("list-namespaces", { page_token }, signal);
    found.push(...page.namespaces);
    page_token = page.next_page_token;
  } while (page_token && found.length < most);
  return { found, isWhole: !page_token };
}

/** Where to begin if the address names no namespace. @param {AbortSignal} signal */
export async function firstNamespace(signal) {
  // If the listing fails, the view that opens says why.
  const { found } = await list(signal, 1).catch(() => ({ found: [] }));
  const own = found.filter(({ name }) => !name.startsWith("grainmesh:"));
  const [largest] = own.toSorted((a, b) => grainsOf(b) - grainsOf(a));
  const { token } = session;
  return largest?.name ?? (token?.namespaces[0] || token?.prefixes[0] || "default");
}

/** @param {string} ns */
const addressOf = (ns) => `#/${current().view}?${new URLSearchParams({ ns })}`;

export function pickNamespace() {
  const open = new AbortController();
  const results = new Slot(open.signal);
  let listed = list(open.signal, MOST);
  /** @param {Namespace} namespace */
  const option = (namespace) =>
    h(
      "li",
      {},
      h(
        "a",
        { href: addressOf(namespace.name), click: () => dialog.close() },
        text(namespace.name, 256),
        span("muted", counted(grainsOf(namespace), "grain")),
      ),
    );
  /** @param {AbortSignal} signal @returns {Promise<Child>} */
  async function matching(signal) {
    const { found, isWhole } = await listed.catch(() => (listed = list(open.signal, MOST)));
    const typed = input.value.toLowerCase();
    const matches = found.filter(({ name }) => name.toLowerCase().includes(typed));
    const pager = new Pager(
      {
        read: held(matches.sort((a, b) => a.name.localeCompare(b.name))),
        draw: (items) => h("ul", { class: "options" }, items.map(option)),
        empty: empty(
          "No namespace to list",
          "Type a whole name and press Enter to open it anyway.",
        ),
        size: 10,
      },
      signal,
    );
    const partial = `These are the first ${counted(found.length, "namespace")}. Type any other in full.`;
    return [pager.element, !isWhole && div("notice", partial)];
  }
  const input = h("input", {
    "aria-label": "Namespace",
    placeholder: "Filter, or type a whole name and press Enter",
    autofocus: true,
    spellcheck: "false",
    input: () => results.load(matching),
  });
  const submit = submitting(() => {
    location.hash = input.value ? addressOf(input.value) : address({});
    dialog.close();
  });
  const close = () => {
    open.abort();
    dialog.remove();
  };
  /** @type {HTMLDialogElement} */
  const dialog = h(
    "dialog",
    { class: "card", "aria-label": "Pick a namespace", closedby: "any", close },
    h(
      "header",
      {},
      h("h2", {}, "Pick a namespace"),
      button("Close", () => dialog.close()),
    ),
    h("form", { submit }, input),
    results.element,
  );
  document.body.append(dialog);
  dialog.showModal();
  results.load(matching);
}
