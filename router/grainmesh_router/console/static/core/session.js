// The user's token. It is kept for this tab alone, and is sent only in a header to this server.

const KEY = "grainmesh.token";

/** Fires "refused" when the server does not take the token. */
export const session = Object.assign(new EventTarget(), {
  /** What the token allows; null on a store without tokens. */
  token: /** @type {Token | null} */ (null),
});

export const secret = () => sessionStorage.getItem(KEY);

/** @param {string} given */
export const keepSecret = (given) => sessionStorage.setItem(KEY, given);

export const dropSecret = () => sessionStorage.removeItem(KEY);

export function maySeeCluster() {
  const { token } = session;
  return !token || (token.verbs.includes("admin") && token.prefixes.includes(""));
}
