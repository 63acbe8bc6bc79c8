// Calls to the public HTTP API. Paths are relative, so a proxy may serve us under a prefix.

import { parse } from "./json.js";
import { secret, session } from "./session.js";

const PATIENCE_MS = 35_000; // a little over the server's own

export class Problem extends Error {
  /**
   * @param {number} status 0 if no answer came
   * @param {{error: string, reason?: string, metadata?: Record<string, string>}} document
   */
  constructor(status, { error, reason = "", metadata = {} }) {
    super(error);
    this.status = status;
    this.reason = reason;
    this.metadata = metadata;
  }
}

export const unanswered = () => new Problem(0, { error: "The server did not answer" });

/**
 * A GET without a body, and else a POST.
 * @param {string} path @param {object | null} body @param {AbortSignal} signal
 * @returns {Promise<any>}
 */
export async function request(path, body, signal) {
  const token = secret();
  let response, text;
  try {
    response = await fetch(`api/${path}`, {
      method: body ? "POST" : "GET",
      body: body && JSON.stringify(body),
      headers: {
        "Content-Type": "application/json",
        ...(token && { Authorization: `Bearer ${token}` }),
      },
      signal: AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]),
    });
    text = await response.text();
  } catch {
    signal.throwIfAborted();
    throw unanswered();
  }
  signal.throwIfAborted();
  if (response.ok) return parse(text);
  const isOurs = response.headers.get("Content-Type") === "application/json";
  const document = isOurs ? parse(text) : { error: text || response.statusText };
  const problem = new Problem(response.status, document);
  if (problem.status === 401) {
    session.dispatchEvent(new CustomEvent("refused", { detail: problem }));
  }
  throw problem;
}

/** @param {string} namespace @param {string} name @param {object} body @param {AbortSignal} signal */
export async function call(namespace, name, body, signal) {
  if (namespace === "." || namespace === "..") {
    const error = "A browser cannot reach this namespace; use the command line";
    throw new Problem(400, { error });
  }
  return request(`memories/${encodeURIComponent(namespace)}/${name}`, body, signal);
}

/** As `call`, but null if what it asks for is not there. @type {typeof call} */
export const lookUp = (...asked) =>
  call(...asked).catch((error) => {
    if (error instanceof Problem && error.status === 404) return null;
    throw error;
  });

/**
 * A paged call, in the form that a Pager takes.
 * @param {string} namespace @param {string} name @param {object} body
 * @param {string} list the key of the reply's items
 * @returns {(token: string, signal: AbortSignal) => Promise<Page<any>>}
 */
export const pagesOf = (namespace, name, body, list) => async (token, signal) => {
  const reply = await call(namespace, name, { ...body, page_token: token }, signal);
  return { items: reply[list], next: reply.next_page_token };
};
