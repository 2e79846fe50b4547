// A wait, as the transcript and the inbox both show it.

/** @import { Author, Correction, Resume, ResumeAck, Talkway } from "../lib/index.js" */
/** @import { Steering, TalkwayError, ToolCall, Vote, Wait } from "../lib/index.js" */
/** @import { Child, Rows } from "./dom.js" */
import { mayDecide } from "../lib/index.js";
import { correctionLine } from "./corrections.js";
import { decisionRow } from "./decision.js";
import { steeringRow } from "./delivery.js";
import { h, row } from "./dom.js";
import { Notice } from "./errors.js";
import { nameFor, ticking } from "./format.js";
import { answerForm } from "./forms/form.js";
import { shapeOf } from "./forms/shapes.js";
import { Typed } from "./forms/typed.js";
import { valueView } from "./forms/values.js";
import { icon } from "./icons.js";
import { orient } from "./lines.js";
import { t } from "./words.js";

const OUTCOMES = /** @type {const} */ ({
  approve: "approvedBy",
  deny: "deniedBy",
  answer: "answeredBy",
  expired: "waitExpired",
  cancelled: "waitCancelled",
});
const EITHER = new Intl.ListFormat("en", { type: "disjunction" });

/**
 * @typedef {object} WaitOptions
 * @property {Talkway} client
 * @property {string} conversation
 * @property {Wait} wait
 * @property {ToolCall} [call]
 * @property {Correction[]} corrections Oldest first.
 * @property {Vote[]} votes Those since the last correction.
 * @property {Resume} [resume]
 * @property {Steering[]} steering The messages that the agent hadn't read when it asked.
 * @property {boolean} hasAsked Whether its run acts for this person.
 */

/** @typedef {(decision: string, fields: {}) => Promise<ResumeAck | undefined>} Decide */

/**
 * @param {WaitOptions} options
 * @returns {Rows}
 */
export function waitRows(options) {
  const { client, wait, call, corrections, votes, resume, hasAsked } = options;
  const actor = /** @type {Author} */ (client.actor);
  const isCustomer = actor.role === "user" || actor.role === "viewer";
  const admitted = mayDecide(client, wait);
  const mine = admitted && !resume;
  const isOwn = wait.allowSelf === false && hasAsked;
  // To someone who only waits, the first of two votes would read as the decision.
  const onlooker = !admitted && isCustomer;
  const { groups, prompt } = wait;

  // The page answers a client tool, and the call's result says what came of it.
  if (resume && isCustomer && wait.reason === "client-tool") return [];
  return [
    // A gated call's own name and arguments say it better.
    !wait.call &&
      prompt &&
      row("prompt", [prompt], () => orient(h("p", { class: "text prompt" }, prompt), prompt)),
    !resume && wait.reason !== "client-tool" && steeringRow(options.steering),
    // A customer is told nothing of a correction to what they can't see.
    ...corrections.map(
      (each) =>
        (each.visible || !isCustomer) &&
        row(each.id, [each.redacted, call?.redacted, wait.redacted], () =>
          correctionLine(each, options, actor),
        ),
    ),
    ...(onlooker ? [] : votes).map((vote) =>
      row(vote.id, [vote.reason], () => outcome("approve", vote.author, vote.reason, actor)),
    ),
    resume
      ? row("outcome", [resume.id, resume.redacted, wait.redacted], () =>
          outcomeOf(resume, wait, actor),
        )
      : row("progress", [votes.length, mine], () => progress(wait, votes.length, mine, onlooker)),
    !resume && groups && row("groups", [admitted], () => groupsLine(groups, admitted)),
    mine && isOwn && row("own", [], () => remark(t("notYourOwn"))),
    mine &&
      wait.reason === "approval" &&
      decisionRow({ ...options, isOwn, decide: (...given) => decide(options, ...given) }),
    mine && wait.reason === "input" && row("answer", [wait.redacted], () => questionForm(options)),
  ];
}

/**
 * Sends one answer: the form's row goes only with the next drawing.
 * @param {WaitOptions} options
 */
function questionForm(options) {
  const { client, conversation, wait } = options;
  const typed = new Typed(client, conversation, wait.id);
  let isDone = false;
  return answerForm(wait.schema, typed, async (value) => {
    if (!isDone) await decide(options, "answer", { value });
    isDone = true;
    typed.set(undefined);
  });
}

/**
 * @param {WaitOptions} options
 * @param {string} decision
 * @param {{}} fields
 */
async function decide({ client, conversation, wait }, decision, fields) {
  try {
    return await client.request({
      type: "resume",
      conversation,
      wait: wait.id,
      decision,
      ...fields,
    });
  } catch (error) {
    const { code, resume } = /** @type {TalkwayError} */ (error);
    if (resume) {
      client.drafts.setForm(conversation, wait.id, undefined);
      const outcome = outcomeText(resume.decision, resume.author, client.actor);
      throw new Notice(t("tooLate", { outcome }));
    }
    if (code === "arguments_changed") throw new Notice(t("valuesChanged"));
    // Another of this person's tabs was first, with the same vote.
    if (code !== "already_voted") throw error;
  }
}

/**
 * @param {Wait} wait
 * @param {number} count Of its votes.
 * @param {boolean} mine
 * @param {boolean} onlooker
 */
function progress({ reason, quorum, expiresAt }, count, mine, onlooker) {
  const texts = {
    approval: t(mine ? "awaitsDecision" : "awaitsApproval"),
    input: t(mine ? "awaitsYourAnswer" : "awaitsAnswer"),
    "client-tool": t("awaitsApp"),
  };
  const text = quorum > 1 && !onlooker ? t("approvals", { count, quorum }) : texts[reason];
  const left = !onlooker && expiresAt && ticking("left", expiresAt);
  return h("p", { class: "progress" }, icon("clock"), h("span", {}, text), left);
}

/**
 * Only staff are sent `groups`.
 * @param {string[]} groups
 * @param {boolean} admitted
 */
function groupsLine(groups, admitted) {
  const names = EITHER.format(groups);
  return remark(admitted ? `For the group ${names}` : `Only the group ${names} can decide`);
}

/** @param {string} text */
function remark(text) {
  return h("p", { class: "progress" }, icon("person"), h("span", {}, text));
}

/**
 * @param {Resume} resume
 * @param {Wait} [wait] Its schema has the titles of an answer's fields.
 * @param {Author} [reader]
 */
export function outcomeOf({ decision, author, value, reason }, wait, reader) {
  const answer = value !== undefined && valueView(value, shapeOf(wait?.schema));
  return outcome(decision, author, answer || reason, reader);
}

/**
 * @param {Resume["decision"]} decision
 * @param {Author} author
 * @param {Author | undefined} reader
 */
function outcomeText(decision, author, reader) {
  return t(OUTCOMES[decision], { name: nameFor(reader, author) });
}

/**
 * @param {Resume["decision"]} decision
 * @param {Author} author
 * @param {Child} detail
 * @param {Author | undefined} reader
 */
function outcome(decision, author, detail, reader) {
  const isConsent = decision === "approve" || decision === "answer";
  const mark = icon(isConsent ? "check" : decision === "expired" ? "clock" : "close");
  const title = h("b", {}, outcomeText(decision, author, reader));
  const body = h("div", {}, title, detail && h("div", { class: "text" }, detail));
  return h("div", { class: "outcome", "data-decision": decision }, mark, body);
}
