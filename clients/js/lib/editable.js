// The gateway says in `state.editable` what may be edited or regenerated. These only read that.

/** @import { Author, Editable, LogRecord } from "./wire.js" */

/**
 * @param {Editable | undefined} editable
 * @param {Author} actor
 * @param {LogRecord} record
 */
export function allowsEdit(editable, actor, { kind, seq }) {
  if (kind !== "user-message" || editable?.author !== actor.id) return false;
  const isListed = editable.messages.some(([first, last]) => first <= seq && seq <= last);
  return isListed && ["user", "operator", "app"].includes(actor.role);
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
