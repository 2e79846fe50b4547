// What sending does while the agent is working, and the other ways to send.

/** @import { WhenBusy } from "../lib/index.js" */
/** @import { LogOptions } from "./log.js" */
/** @import { Word } from "./words.js" */
import { maySteer } from "./delivery.js";

/** @typedef {"steer" | "queue"} Way */

/** @type {Partial<Record<WhenBusy, Word>>} */
const EFFECTS = { queue: "goesAfter", steer: "goesNow", interrupt: "stopsAnswer" };
/** @type {Way[]} */
const WAYS = ["steer", "queue"];

/**
 * @param {Pick<LogOptions, "client" | "conversation">} options
 * @returns {{effect?: Word, others: Way[]}}
 */
export function waysToSend(options) {
  const { state, composer, error } = options.conversation;
  const { text, files, editing, mode = "send-message" } = composer.draft;
  const isBusy = state.run && state.handler === "agent" && !error;
  if (!isBusy || mode !== "send-message" || !(text.trim() || files.length)) return { others: [] };
  if (editing?.waiting && !composer.isEditLate) return { others: [] };
  if (editing && !editing.waiting) return { effect: "editRestarts", others: [] };
  /** @type {WhenBusy} */
  const setting = state.settings.whenBusy ?? "queue";
  // The site wants no message during an answer.
  if (setting === "reject") return { others: [] };
  const ways = WAYS.filter((way) => way !== "steer" || maySteer(options));
  const usual = setting === "steer" && !ways.includes(setting) ? "queue" : setting;
  return { effect: EFFECTS[usual], others: ways.filter((way) => way !== usual) };
}
