/** @import { LogRecord, Resume } from "../lib/index.js" */
import { textOf } from "../lib/index.js";
import { updateText } from "../shared/events.js";
import { nameOf, number, words } from "../shared/format.js";

const EXCERPT = 200;

/**
 * A record as text: `text` for one line, and the `whole` of it.
 * @param {LogRecord} record
 */
export function describe(record) {
  const whole = record.redacted ? "Erased" : gist(record);
  return { kind: words(record.kind), text: whole.slice(0, EXCERPT), whole };
}

/** @param {LogRecord} record */
function gist(record) {
  if ("content" in record) {
    const names = record.content.flatMap((part) =>
      "fileId" in part ? part.name : part.type === "source" ? part.url : [],
    );
    return [textOf(record.content), ...names].filter(Boolean).join("\n");
  }
  switch (record.kind) {
    case "conversation-created":
      return `For ${record.owner}, with the agent ${record.agent}`;
    case "conversation-updated":
      return `${nameOf(record.author)} ${updateText(record)}`;
    case "conversation-titled":
      return record.title ?? "No title";
    case "feedback": {
      const verdict = `Thumbs ${record.rating}, by ${nameOf(record.author)}`;
      return record.comment ? `${verdict}: ${record.comment}` : verdict;
    }
    case "correction":
      return `By ${nameOf(record.author)}: ${record.argumentsJson}`;
    case "system-instructions":
      return record.text;
    case "run-started":
      return `For ${nameOf(record.principal)}`;
    case "run-steered":
      return record.causes.length > 1 ? `Took ${record.causes.length} messages` : "Took a message";
    case "message-withdrawn":
      return `${record.replacement ? "Replaced" : "Withdrawn"} by ${nameOf(record.author)}`;
    case "run-claimed":
      return `Attempt ${record.attempt}`;
    case "run-released":
      return words(record.reason);
    case "run-ended":
      return record.error?.message || words(record.outcome);
    case "model-call":
      return record.estimate ? `About ${number(record.estimate.tokens)} tokens` : "";
    case "tool-call":
      return `${record.name} ${record.argumentsJson ?? ""}`;
    case "tool-result":
      // An approval that expired has the status `denied` too.
      return `${record.status === "denied" ? "Not run" : words(record.status)} ${record.resultJson ?? ""}`;
    case "wait":
      return record.prompt ?? words(record.reason);
    case "vote":
      return nameOf(record.author);
    case "resume":
      return decisionText(record);
    case "handover": {
      const to = `To ${record.assignee ?? record.agent ?? record.to}`;
      return record.reason ? `${to}: ${record.reason}` : to;
    }
    default:
      return "";
  }
}

/** @param {Resume} resume */
function decisionText({ decision, author, value, reason }) {
  if (author.role === "system") return words(decision);
  const detail = value === undefined ? reason : JSON.stringify(value);
  return `${words(decision)}, by ${nameOf(author)}${detail ? `: ${detail}` : ""}`;
}
