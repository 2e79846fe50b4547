/** @import { Decision, Inbox, Overview, Talkway, Wait } from "../lib/index.js" */
import { h, patch, row } from "../shared/dom.js";
import { ticking } from "../shared/format.js";
import { icon } from "../shared/icons.js";
import { jsonBlock } from "../shared/json.js";
import { outcomeOf, waitRows } from "../shared/waits.js";
import { button, pill, placeholder } from "../shared/widgets.js";
import { linkTo, titleOf } from "./conversations.js";
import { takeOver } from "./takeover.js";

const KINDS = { approval: "Approval", input: "Question", "client-tool": "Client tool" };
/** How long a card that has just moved ignores clicks. */
const SETTLE_MS = 400;

/** @param {Wait} wait */
function isForStaff({ reason, roles }) {
  return reason !== "client-tool" && roles.some((role) => role !== "user");
}

/** @param {Overview} overview */
function staffWaits(overview) {
  return overview.waits.filter(isForStaff);
}

/** @param {Inbox} inbox */
export function attentionCount(inbox) {
  return inbox.conversations.reduce(
    (n, each) => n + staffWaits(each).length + Number(each.escalated),
    0,
  );
}

/** Open waits and escalations across conversations, and how the last ones were decided. */
export class InboxPane {
  #client;
  #inbox;
  #count = h("span", { class: "count" });
  #open = h("div", { class: "cards" });
  #decided = h("div", { class: "cards decided", role: "group", "aria-label": "Recently decided" });
  element = h(
    "aside",
    { class: "inbox", "aria-label": "Inbox" },
    h("header", {}, h("h2", {}, "Inbox"), this.#count),
    h("div", { class: "scrolls" }, this.#open, this.#decided),
  );
  /** @type {string[]} */
  #keys = [];
  #movedAt = -Infinity;

  /**
   * @param {Talkway} client
   * @param {Inbox} inbox
   */
  constructor(client, inbox) {
    this.#client = client;
    this.#inbox = inbox;
    // When a colleague decides first, the next card slides under a pointer that aimed at that one.
    const guard = (/** @type {MouseEvent} */ event) => {
      if (event.detail && event.timeStamp - this.#movedAt < SETTLE_MS) event.stopPropagation();
    };
    this.#open.addEventListener("click", guard, { capture: true });
  }

  draw() {
    const { conversations, decisions, loaded } = this.#inbox;
    const waits = conversations
      .flatMap((overview) => staffWaits(overview).map((wait) => ({ overview, wait })))
      .sort((a, b) => Date.parse(a.wait.at) - Date.parse(b.wait.at) || a.wait.seq - b.wait.seq);
    const decided = decisions.filter(({ wait }) => isForStaff(wait));
    const escalated = conversations.filter((overview) => overview.escalated).reverse();
    const cards = [
      ...waits.map(({ overview, wait }) => this.#waitCard(overview, wait)),
      ...escalated.map((overview) =>
        row(`escalated ${overview.id}`, [overview.preview, titleOf(overview)], () =>
          this.#escalation(overview),
        ),
      ),
    ];
    const keys = cards.map((card) => card.key);
    if (keys.some((key, index) => key !== (this.#keys[index] ?? key)))
      this.#movedAt = performance.now();
    this.#keys = keys;

    this.#count.textContent = cards.length ? `${cards.length}` : "";
    const text = "Approvals, questions and escalations appear here as they happen.";
    patch(this.#open, [
      ...cards,
      loaded && !cards.length && row("none", [], () => placeholder("check", "All caught up", text)),
    ]);
    patch(this.#decided, [
      decided.length > 0 && row("title", [], () => h("h3", {}, "Recently decided")),
      ...decided.map((decision) => this.#decisionRow(decision)),
    ]);
  }

  /**
   * @param {Overview} overview
   * @param {Wait} wait
   */
  #waitCard(overview, wait) {
    const call = overview.calls.find((call) => call.id === wait.call);
    const votes = overview.votes.filter((vote) => vote.wait === wait.id);
    const rows = waitRows({ client: this.#client, conversation: overview.id, wait, votes });
    const json = call?.argumentsJson;
    const label = `${KINDS[wait.reason]} in ${titleOf(overview)}`;
    return row(wait.id, [label], () => h("article", { class: "card", "aria-label": label }), [
      row("head", [], () => heading(overview, pill("warn", KINDS[wait.reason]))),
      call &&
        row("name", [], () => h("p", { class: "tool" }, icon("tool"), h("code", {}, call.name))),
      json && row("arguments", [json], () => jsonBlock("Arguments", json)),
      row("wait", [], () => h("div", { class: "wait" }), rows),
    ]);
  }

  /** @param {Overview} overview */
  #escalation(overview) {
    const take = async () => {
      await takeOver(this.#client, overview.id, () => this.#inbox.get(overview.id)?.run);
      location.hash = linkTo(overview.id);
    };
    return h(
      "article",
      { class: "card", "aria-label": `Escalation in ${titleOf(overview)}` },
      heading(overview, pill("bad", "Escalated")),
      h(
        "div",
        { class: "wait" },
        h("p", { class: "text" }, overview.preview),
        h("div", { class: "decision" }, button({ class: "button" }, take, "Take over")),
      ),
    );
  }

  /** @param {Decision} decision */
  #decisionRow(decision) {
    const overview = this.#inbox.get(decision.conversation);
    const title = overview ? titleOf(overview) : decision.conversation;
    return row(decision.wait.id, [decision, title], () => this.#decision(decision, title));
  }

  /**
   * @param {Decision} decision
   * @param {string} title
   */
  #decision({ conversation, wait, call, resume }, title) {
    const where = h("a", { href: linkTo(conversation) }, title);
    const what = call ? h("code", {}, call.name) : KINDS[wait.reason];
    const about = h(
      "p",
      { class: "about" },
      h("span", {}, what, " in ", where),
      ticking("ago", resume.at),
    );
    return h("div", {}, outcomeOf(resume), about);
  }
}

/**
 * @param {Overview} overview
 * @param {Element} kind
 */
function heading(overview, kind) {
  return h("header", {}, h("a", { href: linkTo(overview.id) }, titleOf(overview)), kind);
}
