/** @import { CardOptions } from "./cards.js" */
import { isForStaff, needsOf } from "../lib/index.js";
import { h, patch, row } from "../shared/dom.js";
import { focused, roving } from "../shared/focus.js";
import { number } from "../shared/format.js";
import { placeholder } from "../shared/widgets.js";
import { cardRow, decisionRow, unsentRow } from "./cards.js";
import { moreButton } from "./conversations.js";
import { Notifications } from "./notifications.js";

/** How long a card that has just moved ignores clicks. */
const SETTLE_MS = 400;
const MINE = "talkway:mine";

/** All that waits for staff, the oldest first, and how the last waits were decided. */
export class InboxPane {
  #options;
  #redraw;
  #listing;
  #onlyMine = sessionStorage.getItem(MINE) !== null;
  #count = h("span", { class: "count" });
  #mine = h("button", { type: "button", class: "toggle", onclick: () => this.#toggleMine() });
  #unsent = h("div", { class: "cards refusals", role: "status", "aria-label": "Not sent" });
  #open = h("div", { class: "cards", role: "group", "aria-label": "Waiting", tabindex: -1 });
  #rest = h("div", { class: "rest" });
  #decided = h("div", { class: "cards decided", role: "group", "aria-label": "Recently decided" });
  /** @type {string[]} */
  #keys = [];
  #movedAt = -Infinity;

  /**
   * @param {CardOptions} options
   * @param {() => void} redraw
   */
  constructor(options, redraw) {
    this.#options = options;
    this.#redraw = redraw;
    this.#listing = this.#list();
    const notify = new Notifications(options.client, options.inbox).element;
    this.element = h(
      "aside",
      { class: "inbox", "aria-label": "Inbox" },
      h("header", {}, h("h2", {}, "Inbox"), this.#count, this.#mine, notify),
      this.#unsent,
      h("div", { class: "scrolls" }, this.#open, this.#rest, this.#decided),
    );
    // When a colleague decides first, the next card slides under a pointer that aimed at that one.
    const guard = (/** @type {MouseEvent} */ event) => {
      if (event.detail && event.timeStamp - this.#movedAt < SETTLE_MS) event.stopPropagation();
    };
    this.#open.addEventListener("click", guard, { capture: true });
    roving(this.#open, "article");
    roving(this.#decided, "a", ".decided > div:first-of-type a");
  }

  /** On the oldest card, and not on a button of it. */
  focus() {
    /** @type {HTMLElement} */ (this.#open.firstElementChild ?? this.#open).focus();
  }

  /** @param {string | undefined} current The open conversation, which shows its own refusals. */
  draw(current) {
    const { client, inbox } = this.#options;
    const refused = new Set(client.outbox.failed.map(({ command }) => command.conversation));
    const elsewhere = [...refused].filter((id) => id !== current);
    patch(
      this.#unsent,
      elsewhere.map((id) => unsentRow(inbox, id)),
    );
    const { waiting, mine } = inbox.counts;
    this.#count.textContent = waiting ? number(waiting) : "";
    this.#mine.textContent = mine ? `Mine (${number(mine)})` : "Mine";
    this.#mine.ariaPressed = `${this.#onlyMine}`;
    this.#drawCards();
    patch(this.#rest, inbox.loaded ? this.#restRows(this.#onlyMine ? mine : waiting) : []);
    const decided = inbox.decisions.filter(({ wait }) => isForStaff(wait));
    patch(this.#decided, [
      decided.length > 0 && row("title", [], () => h("h3", {}, "Recently decided")),
      ...decided.map((decision) => decisionRow(inbox, decision)),
    ]);
  }

  #list() {
    return this.#options.inbox.list({ waiting: true, mine: this.#onlyMine });
  }

  #toggleMine() {
    this.#onlyMine = !this.#onlyMine;
    if (this.#onlyMine) sessionStorage.setItem(MINE, "on");
    else sessionStorage.removeItem(MINE);
    this.#listing.close();
    this.#listing = this.#list();
    this.#redraw();
  }

  #drawCards() {
    const cards = this.#listing.rows
      .flatMap(needsOf)
      .sort((a, b) => Date.parse(a.since) - Date.parse(b.since))
      .map((need) => cardRow(this.#options, need));
    const keys = cards.map((card) => card.key);
    if (keys.some((key, index) => key !== (this.#keys[index] ?? key)))
      this.#movedAt = performance.now();
    this.#keys = keys;

    const { children } = this.#open;
    const active = focused(this.#open);
    const place = [...children].findIndex((card) => card.contains(active));
    patch(this.#open, cards);
    // The card in its place, and never a button of that: one more Enter must decide nothing.
    if (place >= 0 && focused(this.#open) === this.#open) {
      const next = /** @type {HTMLElement | null} */ (children[place] ?? this.#open.lastChild);
      next?.focus({ preventScroll: true });
    }
  }

  /** @param {number} total How much waits under the filter. */
  #restRows(total) {
    const listing = this.#listing;
    const shown = this.#keys.length;
    if (!shown) {
      const [icon, title, text] = this.#emptyState(total);
      return [row("none", [title, text], () => placeholder(icon, title, text))];
    }
    const text = `The oldest ${number(shown)} of ${number(Math.max(total, shown))}`;
    if (!listing.more && total <= shown) return [];
    return [
      row("shown", [text], () => h("p", { class: "quiet" }, text)),
      row("more", [listing], () => moreButton("Show more", listing, this.#open)),
    ];
  }

  /**
   * @param {number} total
   * @returns {Parameters<typeof placeholder>}
   */
  #emptyState(total) {
    const { live, counts } = this.#options.inbox;
    if (!live)
      return ["clock", "Reconnecting…", "Nothing was waiting when the connection was lost."];
    if (total || this.#listing.loading) return ["clock", "Loading…", "Looking for what waits."];
    if (counts.waiting) {
      return [
        "inbox",
        "Nothing is assigned to you",
        `${number(counts.waiting)} in the whole inbox.`,
      ];
    }
    const text = "Approvals, questions and customers who wait for a person appear here.";
    return ["check", "All caught up", text];
  }
}
