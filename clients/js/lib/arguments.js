// The arguments of a call that waits for approval, and corrections to them.

/** @import { JsonObject, State } from "./wire.js" */
import { parseExact, stringifyExact } from "./exact.js";

/**
 * What an open wait asks to approve, as JSON text: its newest correction, or else the model's.
 * @param {Pick<State, "waits" | "calls" | "corrections">} state Or an overview.
 * @param {string} wait
 */
export function currentArguments({ waits, calls, corrections = [] }, wait) {
  const call = waits.find(({ id }) => id === wait)?.call;
  const newest = corrections.find((it) => it.wait === wait) ?? calls.find(({ id }) => id === call);
  return newest?.argumentsJson;
}

/**
 * The same arguments with some of them replaced. All others keep their digits.
 * @param {string} argumentsJson
 * @param {JsonObject} changes `undefined` removes one, and a large integer may be a `bigint`.
 */
export function correctedArguments(argumentsJson, changes) {
  return stringifyExact({ ...parseExact(argumentsJson), ...changes });
}
