/** @import { JsonObject, LogRecord } from "./wire.js" */

const DROPPED = [
  "title",
  "context",
  "claims",
  "metadata",
  "argumentsJson",
  "resultJson",
  "prompt",
  "schema",
  "value",
  "checkpoint",
  "providerState",
  "summary",
  "carried",
];

/**
 * The record without what anyone wrote in it. Its place, author and links stay.
 * @template {LogRecord} R
 * @param {R} record
 * @returns {R}
 */
export function erased(record) {
  /** @type {JsonObject} */
  const blank = { ...record, redacted: true };
  for (const name of DROPPED) delete blank[name];
  if ("content" in blank) blank.content = [];
  if ("text" in blank) blank.text = "";
  if (record.kind === "vote" || record.kind === "resume") delete blank.reason;
  if (blank.error) {
    const { code, message } = /** @type {JsonObject} */ (blank.error);
    blank.error = { code, message };
  }
  return /** @type {R} */ (blank);
}
