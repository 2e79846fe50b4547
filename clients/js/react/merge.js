// How the gateway's history and a chat's own messages come together.

import { isToolUIPart } from "ai";

/** While the chat streams, its messages are ahead of the history. It only gains what people wrote. */
export function withArrivals(own, history) {
  const held = new Set(own.map(({ id }) => id));
  const newer = history.slice(history.findLastIndex(({ id }) => held.has(id)) + 1);
  const arrivals = newer.filter(({ metadata }) => metadata?.author && !metadata.edited);
  return arrivals.length ? [...own, ...arrivals] : own;
}

/** At rest the history counts, but for answers that wait for the others of their step. */
export function withAnswers(history, own) {
  const parts = own.flatMap((message) => message.parts).filter(isToolUIPart);
  const answers = new Map(parts.filter(isAnswer).map((part) => [part.toolCallId, part]));
  const answered = (part) => (isQuestion(part) && answers.get(part.toolCallId)) || part;
  return history.map((message) => ({ ...message, parts: message.parts.map(answered) }));
}

function isQuestion({ state, providerExecuted }) {
  return state === "approval-requested" || (state === "input-available" && !providerExecuted);
}

function isAnswer({ state, providerExecuted }) {
  return state === "approval-responded" || (state.startsWith("output-") && !providerExecuted);
}
