/** @import { Author, Overview, State } from "../lib/index.js" */
/** @import { pill } from "../shared/widgets.js" */

/**
 * Who has a conversation. Anyone may name an assignee, who handles it only once they have acted.
 * @param {Pick<State, "handler" | "assignee">} state
 * @param {Overview | undefined} overview It may be a change ahead of `state`, or behind it.
 * @param {Author} [me]
 * @returns {{tone: Parameters<typeof pill>[0], text: string, mine: boolean, name?: string}}
 *   `name` is that of the person who is handling it.
 */
export function handlingOf({ handler, assignee }, overview, me) {
  if (handler !== "human") return { tone: "accent", text: "Agent is handling", mine: false };
  const known = overview?.assignee === assignee ? overview : undefined;
  if (!assignee) {
    const isAnswered = known?.handler === "human" && !known.escalated && !known.unansweredSince;
    if (isAnswered) return { tone: "neutral", text: "Unassigned", mine: false };
    return { tone: "bad", text: "Needs a person", mine: false };
  }
  const isMe = assignee === me?.id;
  // A node of release 0.1 tells only by the name.
  if (!(known?.taken ?? known?.assigneeName)) {
    return { tone: "warn", text: `Assigned to ${isMe ? "you" : assignee}`, mine: false };
  }
  const name = known?.assigneeName ?? assignee;
  return {
    tone: "good",
    text: isMe ? "You are handling" : `${name} is handling`,
    mine: isMe,
    name,
  };
}
