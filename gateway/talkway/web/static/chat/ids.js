// Which conversation a chat opens when nobody names one.

/** @import { Talkway } from "../lib/index.js" */
import { newId } from "../lib/index.js";
import { browserStorage } from "../lib/saved.js";

const LONGEST_ID = 128;
/** Tells two gateways under one host apart. */
const PAGE = new URL("../../chat", import.meta.url).pathname;

/**
 * An id that this token may create, if there is any.
 * @param {Talkway} client
 */
export function freshId({ conversations = ["*"], mayCreate }) {
  const pattern = conversations.find((each) => each.endsWith("*"));
  if (!mayCreate || !pattern) return;
  return (pattern.slice(0, -1) + newId()).slice(0, LONGEST_ID);
}

/** @param {Talkway} client */
function keyOf({ actor }) {
  return `talkway:conversation:${JSON.stringify([PAGE, actor?.id])}`;
}

/** @param {Talkway} client */
function lastOpened(client) {
  return browserStorage()?.getItem(keyOf(client));
}

/**
 * @param {Talkway} client
 * @param {string | undefined} id
 */
export function remember(client, id) {
  const storage = browserStorage();
  try {
    if (id) storage?.setItem(keyOf(client), id);
    else storage?.removeItem(keyOf(client));
  } catch {
    // The site's storage is full. The conversation is still among the earlier ones.
  }
}

/**
 * The one that this browser had open, else a new one, else the person's latest.
 * @param {Talkway} client
 */
export async function defaultId(client) {
  const known = lastOpened(client) ?? freshId(client);
  if (known) return known;
  const { conversations } = await (await client.fetch("v1/conversations?limit=1")).json();
  const named = client.conversations?.find((each) => !each.endsWith("*"));
  return /** @type {string} */ (conversations[0]?.id ?? named ?? newId());
}
