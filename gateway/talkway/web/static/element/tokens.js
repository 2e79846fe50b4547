// How the element gets a token from the site.

import { claimsOf } from "../lib/people.js";

/**
 * @param {string} url
 * @returns {Promise<string | undefined>} Nothing for a visitor who isn't signed in.
 */
export async function fetchToken(url) {
  if (new URL(url, document.baseURI).protocol === "file:") {
    console.error("talkway-chat: token-url can't be a file. Open this page through your site.");
    return;
  }
  const response = await fetch(url, { cache: "no-store" });
  const token = (await response.text()).trim();
  // A site may answer a visitor who isn't signed in with its login page.
  if (response.ok && /^[\w-]+(\.[\w-]+){2}$/.test(token)) return token;
  const problem = `talkway-chat: token-url answered ${response.status}, and not with a JWT as text.`;
  console.error(problem);
  if (response.status >= 500 || response.status === 429) throw new Error(problem);
}

/** @param {string} token */
export function claimedBy(token) {
  const { iss, tenant, sub } = claimsOf(token);
  return JSON.stringify([iss, tenant, sub]);
}
