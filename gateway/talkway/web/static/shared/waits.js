// A wait, as the transcript and the inbox both show it.

/** @import { Author, Resume, Talkway, TalkwayError, Vote, Wait } from "../lib/index.js" */
/** @import { Child, Rows } from "./dom.js" */
import { mayDecide } from "../lib/index.js";
import { h, row } from "./dom.js";
import { Notice } from "./errors.js";
import { nameOf, ticking } from "./format.js";
import { answerForm } from "./forms/form.js";
import { shapeOf } from "./forms/shapes.js";
import { Typed } from "./forms/typed.js";
import { valueView } from "./forms/values.js";
import { icon } from "./icons.js";
import { orient } from "./lines.js";
import { attempt, isRepeat } from "./widgets.js";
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
 * @property {Vote[]} votes
 * @property {Resume} [resume]
 * @property {string} [asker] The id of the principal of its run.
 */

/** @typedef {(decision: string, fields: {}) => Promise<void>} Decide */

/**
 * @param {WaitOptions} options
 * @returns {Rows}
 */
export function waitRows(options) {
  const { client, wait, votes, resume, asker } = options;
  const actor = /** @type {Author} */ (client.actor);
  const isCustomer = actor.role === "user" || actor.role === "viewer";
  const admitted = mayDecide(client, wait);
  const mine = admitted && !resume;
  const voted = votes.some((vote) => vote.author.id === actor.id);
  const isOwn = wait.allowSelf === false && asker === actor.id;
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
      row("decide", [voted, isOwn], () => decisionForm(options, voted, isOwn)),
    mine &&
      wait.reason === "input" &&
      row("answer", [wait.redacted], () => {
        const { typed, decide } = deciding(options);
        return answerForm(wait.schema, typed, (value) => decide("answer", { value }));
      }),
  ];
}

/**
 * What one form needs. It sends one decision: its row goes only with the next drawing.
 * @param {WaitOptions} options
 * @returns {{typed: Typed, decide: Decide}}
 */
function deciding({ client, conversation, wait }) {
  const typed = new Typed(client, conversation, wait.id);
  let isDone = false;
  /** @type {Decide} */
  async function decide(decision, fields) {
    if (isDone) return;
    try {
      await client.request({ type: "resume", conversation, wait: wait.id, decision, ...fields });
    } catch (error) {
      const { code, resume } = /** @type {TalkwayError} */ (error);
      if (resume) {
        typed.set(undefined);
        const outcome = outcomeText(resume.decision, resume.author, client.actor);
        throw new Notice(t("tooLate", { outcome }));
      }
      // Another of this person's tabs was first, with the same vote.
      if (code !== "already_voted") throw error;
    }
    isDone = true;
    typed.set(undefined);
  }
  return { typed, decide };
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
 * @param {WaitOptions} options
 * @param {boolean} voted
 * @param {boolean} isOwn One may deny what one has asked for, and not approve it.
 */
function decisionForm(options, voted, isOwn) {
  const { typed, decide } = deciding(options);
  const reason = h("input", {
    placeholder: t("reasonHint"),
    "aria-label": t("reason"),
    maxlength: 4096,
    dir: "auto",
    value: typed.get(),
    oninput: () => typed.set(reason.value),
  });
  typed.follow(reason, (text) => (reason.value = text));
  // Not a <form>: Enter in the reason must not choose for the approver.
  const group = h("div", { class: "decision" }, reason);
  /** @type {(decision: "approve" | "deny", attributes: {}) => Element} */
  const choice = (decision, attributes) => {
    const send = () => decide(decision, { reason: reason.value.trim() || undefined });
    /** @param {MouseEvent} event */
    const onclick = (event) => isRepeat(event) || attempt(group, send);
    return h("button", { type: "button", onclick, ...attributes }, t(decision));
  };
  group.append(choice("deny", { class: "button danger" }));
  if (!isOwn) group.append(choice("approve", { class: "button primary", disabled: voted }));
  return group;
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
  const isReader = !author.name && author.id === reader?.id;
  return t(OUTCOMES[decision], { name: isReader ? t("byYou") : nameOf(author) });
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
