// The frame around the views, which follows the address.

import { clusterView } from "./cluster/view.js";
import { button, div, fill, focus, h, span } from "./core/dom.js";
import { address, current, go, link, refreshLinks } from "./core/route.js";
import { maySeeCluster, session } from "./core/session.js";
import { fleetView } from "./fleet/view.js";
import { graphView } from "./graph/view.js";
import { grainPanel } from "./memory/grain.js";
import { memoryView } from "./memory/view.js";
import { firstNamespace, pickNamespace } from "./parts/namespaces.js";
import { plain, text } from "./parts/text.js";
import { themePicker } from "./parts/theme.js";

/** @type {Record<string, {title: string, open: (ns: string, signal: AbortSignal) => View}>} */
const VIEWS = {
  cluster: { title: "Cluster", open: clusterView },
  memory: { title: "Memory", open: memoryView },
  graph: { title: "Graph", open: graphView },
  fleet: { title: "Fleet", open: fleetView },
};

const LISTING_MS = 1500;

function viewName() {
  const { view } = current();
  if (Object.hasOwn(VIEWS, view)) return view;
  return maySeeCluster() ? "cluster" : "memory";
}

/** @param {() => void} signOut @param {AbortSignal} signal */
export async function showShell(signOut, signal) {
  // Namespaces cannot be listed while a cell is down, which is when the Cluster view is needed.
  const hurry = viewName() === "cluster" ? [AbortSignal.timeout(LISTING_MS)] : [];
  let ns =
    current().params.get("ns") || (await firstNamespace(AbortSignal.any([signal, ...hurry])));
  signal.throwIfAborted();
  const main = h("main");
  const panel = grainPanel(main, signal);
  const picker = button("", pickNamespace, "namespace");
  const { token } = session;
  document.body.replaceChildren(
    button("Skip to content", () => focus(main), "skip"),
    h(
      "header",
      { class: "top" },
      span("brand", h("img", { src: "console/icon.svg", alt: "" }), "Grainmesh"),
      h(
        "nav",
        { "aria-label": "Views" },
        Object.entries(VIEWS).map(([view, { title }]) => link(title, {}, { view })),
      ),
      picker,
      div(
        "account",
        token && span("muted principal", text(token.principal, 40)),
        themePicker(),
        token && button("Sign out", () => signOut()),
      ),
    ),
    div("workspace", main, panel.element),
  );

  /** @type {{key: string, view: View, ended: AbortController} | undefined} */
  let shown;

  function follow() {
    const name = viewName();
    ns = current().params.get("ns") || ns;
    const key = `${name}/${ns}`;
    const isWhole = name === current().view && current().params.get("ns");
    if (!isWhole) history.replaceState(null, "", address({ ns }, name));
    if (shown?.key !== key) {
      const { title, open } = VIEWS[name];
      const ended = new AbortController();
      shown?.ended.abort();
      shown = { key, ended, view: open(ns, AbortSignal.any([signal, ended.signal])) };
      fill(main, h("h1", { class: "unshown" }, title), shown.view.element);
      fill(picker, span("muted", "Namespace "), text(ns, 60));
      document.title = `${title} · ${plain(ns, 60)} · Grainmesh`;
    }
    const { params } = current();
    shown.view.update(params);
    panel.update(ns, params.get("grain"));
    refreshLinks();
  }

  addEventListener("hashchange", follow, { signal });
  addEventListener("keydown", shortcut, { signal });
  follow();
}

/** @param {KeyboardEvent} event */
function shortcut(event) {
  const target = /** @type {Element} */ (event.target);
  if (event.ctrlKey || event.metaKey || event.altKey || target.closest("dialog")) return;
  if (event.key === "Escape" && current().params.has("grain")) go({ grain: null });
  if (event.key === "/" && !target.closest("input, textarea, select")) {
    event.preventDefault();
    /** @type {HTMLElement | null} */ (document.querySelector(".query:not([hidden])"))?.focus();
  }
}
