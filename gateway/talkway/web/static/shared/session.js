import { Talkway } from "../lib/index.js";

/** The fragment's parameters. A browser never sends them. */
export function fragment() {
  return new URLSearchParams(location.hash.slice(1));
}

/**
 * @param {string} conversation
 * @param {number} [seq] The record at which it opens.
 */
export function linkTo(conversation, seq) {
  return `#${new URLSearchParams({ conversation, ...(seq && { seq: `${seq}` }) })}`;
}

/** The record that the page's link names, if any. */
export function linkedSeq() {
  const seq = Number(fragment().get("seq"));
  return Number.isSafeInteger(seq) && seq > 0 ? seq : undefined;
}

/** Connects with the link's token, which moves from the address bar into this tab's storage. */
export function connect() {
  const key = `talkway:token:${location.pathname}`;
  const parameters = fragment();
  const token = parameters.get("token") ?? sessionStorage.getItem(key);
  if (token) sessionStorage.setItem(key, token);
  parameters.delete("token");
  history.replaceState(null, "", parameters.size ? `#${parameters}` : location.pathname);
  // Another link to this page changes only the fragment, which loads nothing by itself.
  addEventListener("hashchange", () => fragment().has("token") && location.reload());
  if (!token) return;
  const client = new Talkway({ url: new URL(".", location.href), token });
  // The page only asks for a new link. Whoever made this one needs to know what is wrong with it.
  client.on("change", () => client.error && console.error(`talkway: ${client.error.message}`));
  return client;
}

/**
 * @param {Talkway} client
 * @returns {Promise<import("../lib/index.js").Author | undefined>} Nobody, if it was refused.
 */
export function signedIn(client) {
  return new Promise((resolve) => client.on("change", () => resolve(client.actor)));
}
