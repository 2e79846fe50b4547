/** @import { Author, Conversation, LogRecord } from "../lib/index.js" */

/**
 * What to offer an edit or a regeneration on. The gateway has the last word: neither may reach back
 * past another person's message, a decision or a handover.
 * @param {Conversation} conversation
 * @param {Author} actor
 * @returns {{editable: Set<string>, regenerable?: string}} Ids of records.
 */
export function revisions({ transcript, state }, actor) {
  const editable = new Set();
  if (actor.role === "viewer" || state.handler === "human") return { editable };
  const records = transcript.records().reverse();

  for (const record of records) {
    const { kind, id, author, redacted } = record;
    if (isFinal(record)) break;
    if (kind === "user-message" && author.id !== actor.id) break;
    if (kind === "user-message" && !redacted) editable.add(id);
  }

  const start = records.findIndex((record) => record.kind === "run-started");
  const run = records[start];
  if (state.run || run?.kind !== "run-started") return { editable };
  const since = records.slice(0, start);
  const allowed = run.principal.id === actor.id || actor.role !== "user";
  const barred = since.some((record) => isFinal(record) || record.kind === "user-message");
  const last = since.find((record) =>
    record.kind === "run-ended"
      ? record.outcome !== "completed"
      : record.kind === "assistant-message",
  );
  return { editable, regenerable: allowed && !barred ? last?.id : undefined };
}

/** @param {LogRecord} record */
function isFinal(record) {
  // Nobody decided a wait that expired or was cancelled.
  if (record.kind === "resume") return record.author.role !== "system";
  return record.kind === "handover" || record.kind === "operator-message";
}
