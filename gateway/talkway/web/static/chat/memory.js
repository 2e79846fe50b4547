// Where a person had got to in this browser. The chat works without it, where storage is blocked.

/** @import { Talkway } from "../lib/index.js" */
/** @typedef {"localStorage" | "sessionStorage"} Area */

/** Tells two gateways under one host apart. */
const PAGE = new URL("../../chat", import.meta.url).pathname;

/**
 * @param {Talkway} client
 * @param {string} name
 */
function keyOf({ actor }, name) {
  return `talkway:${name}:${JSON.stringify([PAGE, actor?.id])}`;
}

/**
 * @param {Talkway} client
 * @param {string} name
 * @param {Area} [area]
 */
export function recall(client, name, area = "localStorage") {
  try {
    return window[area].getItem(keyOf(client, name));
  } catch {
    return null;
  }
}

/**
 * @param {Talkway} client
 * @param {string} name
 * @param {string | undefined} value
 * @param {Area} [area]
 */
export function store(client, name, value, area = "localStorage") {
  try {
    if (value) window[area].setItem(keyOf(client, name), value);
    else window[area].removeItem(keyOf(client, name));
  } catch {
    // It is blocked or full.
  }
}
