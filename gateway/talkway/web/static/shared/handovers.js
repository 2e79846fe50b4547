// A conversation passes between people and agents, or from one agent to another.

/** @import { Entry, Handover, Transcript } from "../lib/index.js" */
/** @import { IconName } from "./icons.js" */
import { nameOf } from "./format.js";
import { t } from "./words.js";

/**
 * Whether it is the model's `hand_over` call. Its handover says all that a customer needs.
 * @param {Entry} entry
 */
export function isHandingOver({ record, children }) {
  const waits = children.some((child) => child.record.kind === "wait");
  return record.kind === "tool-call" && record.name === "hand_over" && !waits;
}

/**
 * @param {Handover} handover
 * @param {Transcript} transcript
 * @returns {[IconName, string]}
 */
export function handoverLine({ author, seq, to, assignee, agent }, transcript) {
  const name = nameOf(author);
  if (to === "human") {
    if (assignee === author.id) return ["person", t("tookOver", { name })];
    return ["person", t("askedForPerson", { name, assignee: assignee ?? "a person" })];
  }
  if (!agent) return ["person", t("handedBack", { name })];
  const before = transcript.log().findLast((it) => it.kind === "handover" && it.seq < seq);
  const wasHuman = before?.kind === "handover" && before.to === "human";
  if (wasHuman && author.role !== "agent") return ["person", t("handedBackTo", { name, agent })];
  return ["swap", t("passedOn", { name, agent })];
}
