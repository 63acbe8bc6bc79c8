// The page that asks for a token.

import { div, h, submitting } from "../core/dom.js";
import { keepSecret } from "../core/session.js";
import { text } from "./text.js";

/** @param {string} refusal why the last token was not taken, if there was one
 * @param {() => unknown} signedIn */
export function signIn(refusal, signedIn) {
  const input = h("input", {
    type: "password",
    required: true,
    autocomplete: "off",
    pattern: "\\s*[!-~]+\\s*",
    title: "A token is one word of ASCII letters, digits and signs",
  });
  const submit = submitting(() => {
    keepSecret(input.value.trim());
    signedIn();
  });
  const form = h(
    "form",
    { class: "card sign-in", submit },
    h("img", { src: "console/icon.svg", alt: "" }),
    h("h1", {}, "Sign in to Grainmesh"),
    h(
      "p",
      { class: "muted" },
      "This store needs a token. Paste the content of its admin token file, or make one with ",
      h("code", {}, "grainmesh token create"),
      ".",
    ),
    refusal && h("div", { class: "notice bad", role: "alert" }, text(refusal)),
    h("label", {}, "Token", input),
    h("button", { class: "primary" }, "Sign in"),
    div("muted", "It is kept for this tab only, and sent only to this server."),
  );
  document.body.replaceChildren(h("main", {}, form));
  input.focus();
}
