// What the inbox shows of one need, and of one decision.

/** @import { Decision, Inbox, Need, Talkway, Wait } from "../lib/index.js" */
/** @import { Rows } from "../shared/dom.js" */
import { steeringFor } from "../lib/index.js";
import { argumentsAfter } from "../shared/corrections.js";
import { h, row } from "../shared/dom.js";
import { ticking } from "../shared/format.js";
import { icon } from "../shared/icons.js";
import { jsonBlock } from "../shared/json.js";
import { orient } from "../shared/lines.js";
import { linkTo } from "../shared/session.js";
import { outcomeOf, waitRows } from "../shared/waits.js";
import { button, pill } from "../shared/widgets.js";
import { titleOf } from "./conversations.js";
import { handlingOf } from "./handling.js";
import { takeOver } from "./takeover.js";

const KINDS = { approval: "Approval", input: "Question", "client-tool": "Client tool" };

/**
 * @typedef {object} CardOptions
 * @property {Talkway} client
 * @property {Inbox} inbox
 * @property {(conversation: string) => void} visit Opens it.
 * @property {(conversation: string) => void} answer Opens it, with the focus in its message box.
 */

/**
 * @param {CardOptions} options
 * @param {Need} need
 */
export function cardRow(options, need) {
  return need.wait ? waitCard(options, need, need.wait) : personCard(options, need);
}

/**
 * @param {CardOptions} options
 * @param {Need} need
 * @param {Wait} wait
 */
function waitCard({ client }, need, wait) {
  const { overview } = need;
  const call = overview.calls.find((call) => call.id === wait.call);
  const votes = overview.votes.filter((vote) => vote.wait === wait.id);
  const hasAsked = overview.run?.id === wait.run && overview.run.principal.id === client.actor?.id;
  const corrections = (overview.corrections ?? []).filter((each) => each.wait === wait.id);
  const rows = waitRows({
    client,
    conversation: overview.id,
    wait,
    call,
    corrections,
    votes,
    steering: steeringFor(overview, wait),
    hasAsked,
  });
  const json = argumentsAfter(call, corrections);
  const label = `${KINDS[wait.reason]} in ${titleOf(overview)}`;
  return card(`${overview.id} ${wait.id}`, label, [
    row("head", [label], () => heading(need, pill("warn", KINDS[wait.reason]))),
    call &&
      row("name", [], () => h("p", { class: "tool" }, icon("tool"), h("code", {}, call.name))),
    json && row("arguments", [json], () => jsonBlock("Arguments", json)),
    row("wait", [], () => h("div", { class: "wait" }), rows),
  ]);
}

/**
 * @param {CardOptions} options
 * @param {Need} need
 */
function personCard({ client, inbox, visit, answer }, need) {
  const { overview, since } = need;
  const { id, escalated, assignee, reason } = overview;
  const preview = overview.customerPreview ?? overview.preview;
  const { text, mine } = handlingOf(overview, overview, client.actor);
  const take = async () => {
    if (!mine) await takeOver(client, id, () => inbox.get(id)?.run);
    answer(id);
  };
  const label = `${escalated ? "Escalation" : "Unanswered message"} in ${titleOf(overview)}`;
  const kind = () => (escalated ? pill("bad", "Escalated") : pill("warn", "Unanswered"));
  const action = () => button({ class: "button" }, take, mine ? "Reply" : "Take over");
  return card(id, label, [
    row("head", [label, since], () => heading(need, kind())),
    row("wait", [], () => h("div", { class: "wait" }), [
      reason && row("reason", [reason], () => reasonLine(reason)),
      row("preview", [preview], () => orient(h("p", { class: "text" }, preview), preview)),
      row("decision", [], () => h("div", { class: "decision" }), [
        assignee && row("who", [text], () => h("span", { class: "who" }, text)),
        !mine && row("open", [], () => button({ class: "button" }, () => visit(id), "Open")),
        row("action", [mine], action),
      ]),
    ]),
  ]);
}

/** @param {string} reason Why it was handed over. */
function reasonLine(reason) {
  const text = orient(h("p", { class: "text" }, reason), reason);
  return h(
    "div",
    { class: "reason", role: "group", "aria-label": "Reason for the handover", tabindex: 0 },
    text,
  );
}

/**
 * It outlives a new title, which may come while someone is typing into it.
 * @param {string} key
 * @param {string} label
 * @param {Rows} children
 */
function card(key, label, children) {
  const create = () => h("article", { class: "card", tabindex: -1 });
  const update = (/** @type {Element} */ element) => {
    if (element.ariaLabel !== label) element.ariaLabel = label;
  };
  return { ...row(key, [], create, children), update };
}

/**
 * @param {Need} need
 * @param {Element} kind
 */
function heading({ overview, since }, kind) {
  const link = h("a", { href: linkTo(overview.id) }, titleOf(overview));
  return h("header", {}, link, ticking("ago", since), kind);
}

/**
 * @param {Inbox} inbox
 * @param {string} conversation
 */
function titleIn(inbox, conversation) {
  const overview = inbox.get(conversation);
  return overview ? titleOf(overview) : conversation;
}

/**
 * An operator may be elsewhere by the time that their message is refused.
 * @param {Inbox} inbox
 * @param {string} conversation
 */
export function unsentRow(inbox, conversation) {
  const title = titleIn(inbox, conversation);
  const link = () => h("a", { href: linkTo(conversation) }, title);
  return row(conversation, [title], () => h("p", {}, pill("bad", "Not sent"), " in ", link()));
}

/**
 * @param {Inbox} inbox
 * @param {Decision} decision
 */
export function decisionRow(inbox, decision) {
  const { conversation, wait, call, resume } = decision;
  const title = titleIn(inbox, conversation);
  return row(`${conversation} ${wait.id}`, [decision, title], () => {
    const where = h("a", { href: linkTo(conversation) }, title);
    const what = call ? h("code", {}, call.name) : KINDS[wait.reason];
    const about = h(
      "p",
      { class: "about" },
      h("span", {}, what, " in ", where),
      ticking("ago", resume.at),
    );
    return h("div", {}, outcomeOf(resume, wait), about);
  });
}
