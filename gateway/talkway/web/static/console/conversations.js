/** @import { Inbox, Overview } from "../lib/index.js" */
import { h, patch, row } from "../shared/dom.js";
import { ticking } from "../shared/format.js";
import { avatar, button, pill } from "../shared/widgets.js";

/** @param {string} id */
export function linkTo(id) {
  return `#${new URLSearchParams({ conversation: id })}`;
}

/** @param {Overview} overview */
export function titleOf(overview) {
  return overview.title ?? overview.ownerName ?? overview.owner;
}

/** The conversations that the operator has access to, the most recently active first. */
export class ConversationList {
  #inbox;
  #filter = h("input", {
    type: "search",
    placeholder: "Filter",
    "aria-label": "Filter conversations",
  });
  #items = h("div", { class: "items" });
  element = h(
    "nav",
    { class: "list", "aria-label": "Conversations" },
    h("header", {}, h("h2", {}, "Conversations"), this.#filter),
    this.#items,
  );

  /**
   * @param {Inbox} inbox
   * @param {() => void} redraw
   */
  constructor(inbox, redraw) {
    this.#inbox = inbox;
    this.#filter.oninput = redraw;
  }

  /** @param {string | undefined} current */
  draw(current) {
    const inbox = this.#inbox;
    const wanted = this.#filter.value.trim().toLowerCase();
    const shown = inbox.conversations.filter(({ id, owner, ownerName, title, preview }) =>
      [id, owner, ownerName, title, preview].some((text) => text?.toLowerCase().includes(wanted)),
    );
    const none = wanted ? "Nothing matches." : "No conversations yet.";
    patch(this.#items, [
      ...shown.map((overview) => {
        const active = overview.id === current;
        const attributes = { class: "item", href: linkTo(overview.id) };
        // The link outlives its content, so that it keeps the keyboard's focus.
        return row(`item ${overview.id}`, [], () => h("a", attributes), [
          row("content", [overview, active], () => summary(overview, active)),
        ]);
      }),
      inbox.loaded && !shown.length && row("none", [none], () => h("p", { class: "quiet" }, none)),
      inbox.loaded &&
        inbox.more &&
        row("more", [], () => button({ class: "link" }, () => inbox.loadOlder(), "Load older")),
    ]);
  }
}

/**
 * @param {Overview} overview
 * @param {boolean} active
 */
function summary(overview, active) {
  return h(
    "div",
    { "aria-current": active && "true" },
    avatar({ id: overview.owner, name: overview.ownerName, role: "user" }),
    h("b", {}, titleOf(overview)),
    ticking("ago", overview.activeAt),
    h("p", {}, previewOf(overview)),
    statusOf(overview),
  );
}

/** @param {Overview} overview */
function previewOf({ preview, redactionSeq }) {
  return unmarked(preview) || (redactionSeq ? "Content was erased" : "No messages yet");
}

/** @param {string} preview Markdown's commonest marks only clutter one line. */
function unmarked(preview) {
  return preview.replace(/\B(\*\*?|`)([^\s*].*?)\1\B/g, "$2");
}

/** @param {Overview} overview */
function statusOf({ waits, escalated, handler, assignee, assigneeName, run }) {
  if (escalated) return pill("bad", "Escalated");
  if (waits.some((wait) => wait.reason === "approval")) return pill("warn", "Needs approval");
  if (waits.length) return pill("warn", "Needs an answer");
  if (handler === "human") return pill("good", `With ${assigneeName ?? assignee ?? "a person"}`);
  return run && pill("accent", "Answering");
}
