/** @import { Author, Conversation, LogRecord } from "../lib/index.js" */
import { allowsEdit, allowsRegenerate } from "../lib/index.js";

/**
 * Which records get the buttons for what the gateway allows.
 * @param {Conversation} conversation
 * @param {Author} actor
 * @returns {{editable: Set<string>, regenerable?: string}} Ids of records.
 */
export function revisions({ transcript, state }, actor) {
  const { editable, run } = state;
  const records = transcript.records();
  const messages = records.filter((each) => !each.redacted && allowsEdit(editable, actor, each));
  // An active run has Stop instead.
  const replaceable = !run && allowsRegenerate(editable, actor) ? editable?.run : undefined;
  return {
    editable: new Set(messages.map(({ id }) => id)),
    regenerable: records.findLast((each) => showsOutcome(each, replaceable))?.id,
  };
}

/**
 * Whether it is an answer of `run`, or the line that says that it failed or was stopped.
 * @param {LogRecord} record
 * @param {string | undefined} run
 */
function showsOutcome(record, run) {
  if (record.kind === "run-ended") return record.run === run && record.outcome !== "completed";
  return record.kind === "assistant-message" && record.run === run;
}
