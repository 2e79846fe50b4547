/** @import { Inbox, Listing, Overview, Talkway } from "../lib/index.js" */
/** @import { Hit } from "../shared/hits.js" */
import { h, patch, row } from "../shared/dom.js";
import { roving } from "../shared/focus.js";
import { ticking, unmarked } from "../shared/format.js";
import { HitList, searchBox } from "../shared/hits.js";
import { orient } from "../shared/lines.js";
import { linkedSeq, linkTo } from "../shared/session.js";
import { avatar, button, pill } from "../shared/widgets.js";
import { t } from "../shared/words.js";
import { handlingOf } from "./handling.js";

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
  #hits;
  /** @type {Map<string, Listing>} These bring the hits' conversations into the inbox. */
  #lookups = new Map();
  #filter = searchBox("Filter conversations", (text) => this.#find(text));
  #items = h("div", { class: "items", tabindex: -1 });
  #rest = h("div", { class: "rest" });
  #scrolls = h("div", { class: "scrolls" }, this.#items, this.#rest);
  element = h(
    "nav",
    { class: "list", "aria-label": "Conversations" },
    h("header", {}, h("h2", {}, "Conversations"), this.#filter),
    this.#scrolls,
  );

  /**
   * @param {Talkway} client
   * @param {Inbox} inbox
   * @param {() => void} redraw
   */
  constructor(client, inbox, redraw) {
    this.#redraw = redraw;
    this.#inbox = inbox;
    this.#listing = this.#all = inbox.list();
    this.#hits = new HitList(client, { overviewOf: (id) => this.#overviewOf(id), redraw });
    this.#scrolls.append(this.#hits.element);
    roving(this.#scrolls, ".item");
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
    this.#hits.draw(
      rows.map(({ id }) => id),
      (key, hit) => hitRow(key, hit, hit.overview.id === current && hit.seq === linkedSeq()),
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
    for (const lookup of this.#lookups.values()) lookup.close();
    this.#lookups.clear();
    this.#hits.find(search);
    this.#search = search;
    this.#listing = search ? this.#inbox.list({ search }) : this.#all;
    this.#redraw();
  }

  /** @param {string} id */
  #overviewOf(id) {
    const overview = this.#inbox.get(id);
    if (!overview && !this.#lookups.has(id)) this.#lookups.set(id, this.#inbox.list({ id }));
    return overview;
  }

  /** @param {number} found */
  #note(found) {
    const { loading, error } = this.#listing;
    const [hits, lookups] = [this.#hits, [...this.#lookups.values()]];
    if (error || lookups.some((it) => it.error))
      return "The rest can't be fetched just now. Trying again…";
    if (loading) return this.#search ? t("searching") : !found && "Loading…";
    if (this.#search && !this.#inbox.live) return "Offline, so there may be more that match.";
    if (found || hits.count) return false;
    if (hits.loading || lookups.some((it) => it.loading)) return t("searching");
    return !hits.more && (this.#search ? t("nothingMatches") : "No conversations yet.");
  }
}

/**
 * @param {string} key
 * @param {Hit} hit
 * @param {boolean} active
 */
function hitRow(key, { overview, seq, excerpt, quote }, active) {
  const title = titleOf(overview);
  return row(key, [], () => h("a", { class: "item", href: linkTo(overview.id, seq) }), [
    row("content", [title, excerpt, active], () =>
      h("div", { "aria-current": active && "true" }, h("b", {}, title), quote()),
    ),
  ]);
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
  const { waits, escalated, unansweredSince, handler, run, failed } = overview;
  if (escalated) return pill("bad", "Escalated");
  if (waits.some((wait) => wait.reason === "approval")) return pill("warn", "Needs approval");
  if (waits.length) return pill("warn", "Needs an answer");
  if (unansweredSince) return pill("warn", "Needs a reply");
  const { tone, text, name } = handlingOf(overview, overview);
  if (handler === "human") return pill(tone, name ? `With ${name}` : text);
  if (!run) return failed && pill("bad", "Answer failed");
  if (run.status === "claimable") return pill("neutral", "Waiting for an agent");
  return pill("accent", "Answering");
}
