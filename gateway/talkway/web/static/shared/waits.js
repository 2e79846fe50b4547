// A wait, as the transcript and the inbox both show it.

/** @import { Author, Resume, Talkway, TalkwayError, Vote, Wait } from "../lib/index.js" */
/** @import { Rows } from "./dom.js" */
import { answerForm, shown } from "./answer-form.js";
import { h, row } from "./dom.js";
import { Notice } from "./errors.js";
import { nameOf, ticking, words } from "./format.js";
import { icon } from "./icons.js";
import { attempt } from "./widgets.js";

const DECIDED = { approve: "Approved", deny: "Denied", answer: "Answered" };
const ENDED = { expired: "Expired with no decision", cancelled: "Cancelled" };

/**
 * @typedef {object} WaitOptions
 * @property {Talkway} client
 * @property {string} conversation
 * @property {Wait} wait
 * @property {Vote[]} votes
 * @property {Resume} [resume]
 */

/**
 * @param {WaitOptions} options
 * @returns {Rows}
 */
export function waitRows({ client, conversation, wait, votes, resume }) {
  const actor = /** @type {Author} */ (client.actor);
  const voted = votes.some((vote) => vote.author.id === actor.id);
  const admitted = wait.roles.some((role) => role === actor.role);
  const mine = admitted && !resume;
  // To someone who only waits, the first of two votes would read as the decision.
  const onlooker = !admitted && (actor.role === "user" || actor.role === "viewer");

  /** @type {(decision: string, fields: {}) => Promise<unknown>} */
  const decide = (decision, fields) =>
    client
      .request({ type: "resume", conversation, wait: wait.id, decision, ...fields })
      .catch((/** @type {TalkwayError} */ error) => {
        throw error.resume ? new Notice(`Too late: ${outcomeText(error.resume)}.`) : error;
      });
  const answer = (/** @type {unknown} */ value) => decide("answer", { value });

  return [
    // A gated call's own name and arguments say it better.
    !wait.call &&
      wait.prompt &&
      row("prompt", [wait.prompt], () => h("p", { class: "text prompt" }, wait.prompt)),
    ...(onlooker ? [] : votes).map((vote) =>
      row(vote.id, [vote.reason], () =>
        outcome("approve", `Approved by ${nameOf(vote.author)}`, vote.reason),
      ),
    ),
    resume
      ? row("outcome", [resume.id, resume.redacted], () => outcomeOf(resume))
      : row("progress", [votes.length, mine], () => progress(wait, votes.length, mine, onlooker)),
    mine && wait.reason === "approval" && row("decide", [voted], () => decisionForm(voted, decide)),
    mine &&
      wait.reason === "input" &&
      row("answer", [wait.redacted], () => answerForm(wait.schema, answer)),
  ];
}

/**
 * @param {Wait} wait
 * @param {number} votes
 * @param {boolean} mine
 * @param {boolean} onlooker
 */
function progress(wait, votes, mine, onlooker) {
  const texts = {
    approval: mine ? "Waiting for a decision" : "Waiting for approval",
    input: mine ? "Waiting for your answer" : "Waiting for an answer",
    "client-tool": "Waiting for the user's app",
  };
  const text =
    wait.quorum > 1 && !onlooker ? `${votes} of ${wait.quorum} approvals` : texts[wait.reason];
  const left = !onlooker && wait.expiresAt && ticking("left", wait.expiresAt);
  return h("p", { class: "progress" }, icon("clock"), h("span", {}, text), left);
}

/**
 * @param {boolean} voted
 * @param {(decision: string, fields: {}) => Promise<unknown>} decide
 */
function decisionForm(voted, decide) {
  const reason = h("input", {
    placeholder: "Reason…",
    "aria-label": "Reason (optional)",
    maxlength: 4096,
  });
  // Not a <form>: Enter in the reason must not choose for the approver.
  const group = h("div", { class: "decision" }, reason);
  /** @type {(decision: string, attributes: {}) => Element} */
  const choice = (decision, attributes) => {
    const send = () => decide(decision, { reason: reason.value.trim() || undefined });
    const onclick = () => attempt(group, send);
    return h("button", { type: "button", onclick, ...attributes }, words(decision));
  };
  group.append(
    choice("deny", { class: "button danger" }),
    choice("approve", { class: "button primary", disabled: voted }),
  );
  return group;
}

/** @param {Resume} resume */
function outcomeText({ decision, author }) {
  if (decision === "expired" || decision === "cancelled") return ENDED[decision];
  return `${DECIDED[decision]} by ${nameOf(author)}`;
}

/** @param {Resume} resume */
export function outcomeOf(resume) {
  const { value } = resume;
  const isForm = value?.constructor === Object;
  const fields = isForm && Object.entries(value).map(([name, v]) => `${words(name)}: ${shown(v)}`);
  const answer = fields ? fields.join("\n") : value !== undefined && shown(value);
  return outcome(resume.decision, outcomeText(resume), answer || resume.reason);
}

/**
 * @param {Resume["decision"]} decision
 * @param {string} text
 * @param {string | undefined} detail
 */
function outcome(decision, text, detail) {
  const mark = icon(decision === "approve" || decision === "answer" ? "check" : "close");
  const body = h("span", {}, h("b", {}, text), detail && h("span", { class: "text" }, detail));
  return h("p", { class: "outcome", "data-decision": decision }, mark, body);
}
