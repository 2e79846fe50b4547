/** @import { Conversation, Overview, Talkway } from "../lib/index.js" */
/** @import { Hit } from "../shared/hits.js" */
import { textOf } from "../lib/index.js";
import { h, patch, perFrame, row } from "../shared/dom.js";
import { roving } from "../shared/focus.js";
import { timestamp, unmarked } from "../shared/format.js";
import { HitList, searchBox } from "../shared/hits.js";
import { orient } from "../shared/lines.js";
import { button, pill } from "../shared/widgets.js";
import { t } from "../shared/words.js";
import { Overviews } from "./overviews.js";

/** A person's earlier conversations. It is loaded afresh each time, and so keeps nothing erased. */
export class History {
  #items = h("div", { class: "items" });
  element = h(
    "section",
    { class: "history", "aria-label": t("earlierChats"), tabindex: -1 },
    h("h2", {}, t("earlierChats")),
  );
  /** What it has searched for. */
  text;

  #client;
  #current;
  #open;
  #redraw = perFrame(() => this.draw());
  #overviews;
  #hits;

  /**
   * @param {Talkway} client
   * @param {Conversation | undefined} current
   * @param {(id: string, seq?: number) => void} open
   * @param {string} text What to search for at first.
   */
  constructor(client, current, open, text) {
    this.#client = client;
    this.#current = current;
    this.#open = open;
    this.text = text;
    this.#overviews = new Overviews(client, current, text, this.#redraw);
    const overviewOf = (/** @type {string} */ id) => this.#overviews.get(id);
    this.#hits = new HitList(client, { overviewOf, redraw: this.#redraw });
    this.#hits.find(text);
    const box = searchBox(t("searchChats"), (typed) => this.#find(typed), text);
    this.element.append(box, this.#items, this.#hits.element);
    roving(this.element, ".item");
  }

  close() {
    this.#overviews.close();
    this.#hits.find("");
  }

  draw() {
    const overviews = this.#overviews;
    const { listed, loaded, problem, next } = overviews;
    const unsent = this.#unsent();
    const showsUnlisted = !this.text && (loaded || problem);
    const unlisted = showsUnlisted ? [...unsent.keys()].filter((id) => !listed.includes(id)) : [];
    const items = [
      ...unlisted.map((id) => this.#itemRow(id, undefined, unsent.get(id))),
      ...listed.flatMap((id) => {
        const overview = overviews.get(id);
        // A deleted conversation stays for what was typed in it.
        return overview || unsent.has(id) ? this.#itemRow(id, overview, unsent.get(id)) : [];
      }),
    ];
    this.#hits.draw(listed, (key, hit) => this.#hitRow(key, hit));
    const note = !items.length && !this.#hits.count && !problem && this.#note();
    const more = problem ? t("tryAgain") : next && t("moreChats");
    patch(this.#items, [
      ...items,
      note && row("note", [note], () => h("p", { class: "quiet", role: "status" }, note)),
      problem && row("problem", [problem], () => h("p", { role: "alert" }, problem)),
      more &&
        row("more", [more, overviews], () =>
          button({ class: "link" }, () => overviews.loadMore(), more),
        ),
    ]);
  }

  /** @param {string} text */
  #find(text) {
    this.text = text;
    this.#overviews.close();
    this.#overviews = new Overviews(this.#client, this.#current, text, this.#redraw);
    this.#hits.find(text);
    this.#redraw();
  }

  /** Why the list is empty. */
  #note() {
    const { loaded, isLookingUp } = this.#overviews;
    if (!this.text) return loaded && t("noEarlierChats");
    if (!loaded || isLookingUp || this.#hits.loading) return t("searching");
    return !this.#hits.more && t("nothingMatches");
  }

  /** What was written and not sent, by conversation. The gateway lists none before its first message. */
  #unsent() {
    const { drafts, outbox } = this.#client;
    const failed = outbox.failed.map(({ command: { conversation, content } }) => [
      conversation,
      typeof content === "string" ? content : textOf(content),
    ]);
    const typed = drafts.conversations().map((id) => [id, drafts.message(id).text]);
    return new Map(/** @type {[string, string][]} */ ([...failed, ...typed]));
  }

  /**
   * @param {string} id
   * @param {Overview | undefined} overview
   * @param {string | undefined} unsent
   */
  #itemRow(id, overview, unsent) {
    const { title, preview = unsent ?? "", activeAt } = overview ?? {};
    return row(`item ${id}`, [title, preview, activeAt], () =>
      button(
        { class: "item", "aria-current": id === this.#current?.id && "true" },
        () => this.#open(id),
        heading(title, preview),
        unsent !== undefined && pill("warn", t("hasUnsent")),
        activeAt && timestamp(activeAt),
        title && preview && orient(h("span", { class: "preview" }, unmarked(preview)), preview),
      ),
    );
  }

  /**
   * @param {string} key
   * @param {Hit} hit
   */
  #hitRow(key, { overview: { id, title, preview }, seq, excerpt, quote }) {
    return row(key, [title, preview, excerpt], () =>
      button({ class: "item" }, () => this.#open(id, seq), heading(title, preview), quote()),
    );
  }
}

/**
 * @param {string | undefined} title
 * @param {string} preview
 */
function heading(title, preview) {
  const text = title || unmarked(preview) || t("untitledChat");
  return orient(h("b", {}, text), text);
}
