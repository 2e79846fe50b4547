/** @import { Author, Conversation } from "../lib/index.js" */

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

  for (const { kind, id, author, redacted } of records) {
    if (kind === "resume" || kind === "handover" || kind === "operator-message") break;
    if (kind === "user-message" && author.id !== actor.id) break;
    if (kind === "user-message" && !redacted) editable.add(id);
  }

  const start = records.findIndex((record) => record.kind === "run-started");
  const run = records[start];
  if (state.run || run?.kind !== "run-started") return { editable };
  const since = records.slice(0, start);
  const allowed = run.principal.id === actor.id || actor.role !== "user";
  const barred = since.some(({ kind }) =>
    ["resume", "handover", "operator-message", "user-message"].includes(kind),
  );
  const last = since.find((record) =>
    record.kind === "run-ended"
      ? record.outcome !== "completed"
      : record.kind === "assistant-message",
  );
  return { editable, regenerable: allowed && !barred ? last?.id : undefined };
}
