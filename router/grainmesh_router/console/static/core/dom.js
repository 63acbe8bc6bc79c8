// Builds elements. A string is always a text node, and nothing here or elsewhere parses HTML.

/** @param {Child[]} children @returns {(Node | string)[]} */
function flat(children) {
  return children.flatMap((child) => (Array.isArray(child) ? flat(child) : child || []));
}

/**
 * An attribute that is a function listens to the event of that name.
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Record<string, string | boolean | undefined | ((event: any) => unknown)>} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (typeof value === "string") element.setAttribute(name, value);
    else if (value) element.setAttribute(name, "");
  }
  element.append(...flat(children));
  return element;
}

/** @param {string} names @param {Child[]} children */
export const div = (names, ...children) => h("div", { class: names }, children);

/** @param {string} names @param {Child[]} children */
export const span = (names, ...children) => h("span", { class: names }, children);

/** @param {Child} label @param {(event: MouseEvent) => unknown} click */
export const button = (label, click, names = "") =>
  h("button", { type: "button", class: names, click }, label);

/**
 * Replaces the content. If the keyboard was within it, it stays on the same control or nearby.
 * @param {HTMLElement} element @param {Child[]} children
 */
export function fill(element, ...children) {
  const active = document.activeElement;
  const hadFocus = active && active !== element && element.contains(active);
  element.replaceChildren(...flat(children));
  if (!hadFocus || element.contains(document.activeElement)) return;
  /** @param {Element} other */
  const identity = (other) => other.getAttribute("data-key") ?? other.textContent;
  const same = [...element.querySelectorAll(active.localName)].find(
    (other) => identity(other) === identity(active),
  );
  if (same instanceof HTMLElement) same.focus({ preventScroll: true });
  if (document.activeElement !== same) focus(element);
}

/** Replaces only what differs, so a selection or a scroll outlasts it. Not for what has listeners.
 * @param {ChildNode} shown @param {ChildNode} wanted */
export function patch(shown, wanted) {
  if (shown.isEqualNode(wanted)) return;
  const parts = [...wanted.childNodes];
  const isAlike =
    shown.childNodes.length === parts.length && shown.cloneNode().isEqualNode(wanted.cloneNode());
  if (isAlike) parts.forEach((part, index) => patch(shown.childNodes[index], part));
  else shown.replaceWith(wanted);
}

/** @param {HTMLElement} element which need not be a control */
export function focus(element) {
  element.tabIndex = -1;
  element.focus({ preventScroll: true });
}

/** @param {() => unknown} submit */
export const submitting = (submit) => (/** @type {Event} */ event) => {
  event.preventDefault();
  submit();
};
