// The gateway says in `state.editable` what may be edited, withdrawn or regenerated.

/** @import { Author, Editable, LogRecord } from "./wire.js" */

const WRITERS = ["user", "operator", "app"];

/**
 * @param {Editable | undefined} editable
 * @param {string} message
 */
export function isWaiting(editable, message) {
  return editable?.waiting?.includes(message) ?? false;
}

/**
 * Whether it is `actor`'s own, and waits behind the active run.
 * @param {Editable | undefined} editable
 * @param {Author} actor
 * @param {LogRecord} record
 */
export function allowsWithdraw(editable, actor, { id, author }) {
  return isWaiting(editable, id) && author.id === actor.id && WRITERS.includes(actor.role);
}

/**
 * @param {Editable | undefined} editable
 * @param {Author} actor
 * @param {LogRecord} record
 */
export function allowsEdit(editable, actor, record) {
  if (allowsWithdraw(editable, actor, record)) return true;
  const { kind, seq } = record;
  if (kind !== "user-message" || editable?.author !== actor.id) return false;
  const isListed = editable.messages.some(([first, last]) => first <= seq && seq <= last);
  return isListed && WRITERS.includes(actor.role);
}

/**
 * Whether `actor` may regenerate `editable.run`.
 * @param {Editable | undefined} editable
 * @param {Author} actor
 */
export function allowsRegenerate(editable, actor) {
  if (!editable?.run) return false;
  const isOwn = actor.role === "user" && actor.id === editable.principal;
  return isOwn || actor.role === "operator" || actor.role === "app";
}
