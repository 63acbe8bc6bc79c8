// Starts the console, and starts it over whenever the token changes.

import { Problem, request } from "./core/api.js";
import { dropSecret, secret, session } from "./core/session.js";
import { signIn } from "./parts/sign-in.js";
import { failure, loading } from "./parts/states.js";
import { showShell } from "./shell.js";

let signedIn = new AbortController();

async function start() {
  signedIn.abort();
  const { signal } = (signedIn = new AbortController());
  document.body.replaceChildren(loading());
  try {
    session.token = (await request("get-own-token", {}, signal)).token;
    await showShell(signOut, signal);
  } catch (error) {
    if (!signal.aborted) document.body.replaceChildren(failure(error, start));
  }
}

function signOut(refusal = "") {
  signedIn.abort();
  dropSecret();
  document.title = "Grainmesh";
  signIn(refusal, start);
}

session.addEventListener("refused", (event) => {
  const { message } = /** @type {CustomEvent<Problem>} */ (event).detail;
  signOut(secret() ? message : "");
});

if ("rawJSON" in JSON) start();
else
  document.body.append("This browser would round stored numbers. Open the console in a newer one.");
