/** @import { Inbox, Listing, Overview } from "../lib/index.js" */
import { h, patch, row } from "../shared/dom.js";
import { roving } from "../shared/focus.js";
import { ticking, unmarked } from "../shared/format.js";
import { orient } from "../shared/lines.js";
import { avatar, button, pill } from "../shared/widgets.js";
import { handlingOf } from "./handling.js";

/** A search goes through every conversation, so it waits for a pause in the typing. */
const TYPING_MS = 200;

/** @param {string} id */
export function linkTo(id) {
  return `#${new URLSearchParams({ conversation: id })}`;
}

/** @param {Overview} overview */
export function titleOf(overview) {
  return overview.title ?? overview.ownerName ?? overview.owner;
}

/**
 * Lengthens a list. The button moves or goes, so the focus waits just above the new rows.
 * @param {string} label
 * @param {Listing} listing
 * @param {Element} rows
 */
export function moreButton(label, listing, rows) {
  const showMore = () => {
    /** @type {HTMLElement | null} */ (rows.lastElementChild)?.focus({ preventScroll: true });
    return listing.showMore();
  };
  return button({ class: "link" }, showMore, label);
}

/** The conversations that the operator has access to, the most recently active first. */
export class ConversationList {
  #inbox;
  #redraw;
  #all;
  #listing;
  #search = "";
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #typing;
  #filter = h("input", {
    type: "search",
    placeholder: "Filter",
    "aria-label": "Filter conversations",
    maxlength: 200,
  });
  #items = h("div", { class: "items", tabindex: -1 });
  #rest = h("div", { class: "rest" });
  element = h(
    "nav",
    { class: "list", "aria-label": "Conversations" },
    h("header", {}, h("h2", {}, "Conversations"), this.#filter),
    h("div", { class: "scrolls" }, this.#items, this.#rest),
  );

  /**
   * @param {Inbox} inbox
   * @param {() => void} redraw
   */
  constructor(inbox, redraw) {
    this.#redraw = redraw;
    this.#inbox = inbox;
    this.#listing = this.#all = inbox.list();
    this.#filter.oninput = () => {
      clearTimeout(this.#typing);
      this.#typing = setTimeout(() => this.#find(this.#filter.value.trim()), TYPING_MS);
    };
    roving(this.#items, ".item");
  }

  /** @param {string | undefined} current */
  draw(current) {
    const listing = this.#listing;
    const { rows } = listing;
    patch(
      this.#items,
      rows.map((overview) => {
        const active = overview.id === current;
        const attributes = { class: "item", href: linkTo(overview.id) };
        // The link outlives its content, so that it keeps the keyboard's focus.
        return row(overview.id, [], () => h("a", attributes), [
          row("content", [overview, active], () => summary(overview, active)),
        ]);
      }),
    );
    const note = this.#note(rows.length);
    const isLonger = this.#inbox.loaded && listing.more && !note;
    patch(this.#rest, [
      note && row("note", [note], () => h("p", { class: "quiet", role: "status" }, note)),
      isLonger && row("more", [listing], () => moreButton("Load older", listing, this.#items)),
    ]);
  }

  /** @param {string} search */
  #find(search) {
    if (this.#listing !== this.#all) this.#listing.close();
    this.#search = search;
    this.#listing = search ? this.#inbox.list({ search }) : this.#all;
    this.#redraw();
  }

  /** @param {number} found */
  #note(found) {
    const { loading, error } = this.#listing;
    if (error) return "The rest can't be fetched just now. Trying again…";
    if (loading) return this.#search ? "Searching…" : !found && "Loading…";
    if (this.#search && !this.#inbox.live) return "Offline, so there may be more that match.";
    return !found && (this.#search ? "Nothing matches." : "No conversations yet.");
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
    orient(h("p", {}, previewOf(overview)), overview.preview),
    statusOf(overview),
  );
}

/** @param {Overview} overview */
function previewOf({ preview, redactionSeq }) {
  return unmarked(preview) || (redactionSeq ? "Content was erased" : "No messages yet");
}

/** @param {Overview} overview */
function statusOf(overview) {
  const { waits, escalated, unansweredSince, handler, run } = overview;
  if (escalated) return pill("bad", "Escalated");
  if (waits.some((wait) => wait.reason === "approval")) return pill("warn", "Needs approval");
  if (waits.length) return pill("warn", "Needs an answer");
  if (unansweredSince) return pill("warn", "Needs a reply");
  const { tone, text, name } = handlingOf(overview, overview);
  if (handler === "human") return pill(tone, name ? `With ${name}` : text);
  return run && pill("accent", "Answering");
}
