// Which conversation a chat opens when nobody names one.

/** @import { Talkway } from "../lib/index.js" */
import { newId } from "../lib/index.js";
import { recall, store } from "./memory.js";

const LONGEST_ID = 128;

/**
 * An id that this token may create, if there is any.
 * @param {Talkway} client
 */
export function freshId({ conversations = ["*"], mayCreate }) {
  const pattern = conversations.find((each) => each.endsWith("*"));
  if (!mayCreate || !pattern) return;
  return (pattern.slice(0, -1) + newId()).slice(0, LONGEST_ID);
}

/**
 * A reload stays where this tab was, whatever another has opened since.
 * @param {Talkway} client
 */
function lastOpened(client) {
  return recall(client, "conversation", "sessionStorage") ?? recall(client, "conversation");
}

/**
 * @param {Talkway} client
 * @param {string | undefined} id
 */
export function remember(client, id) {
  store(client, "conversation", id, "sessionStorage");
  store(client, "conversation", id);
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
