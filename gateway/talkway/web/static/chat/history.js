/** @import { Conversation, Overview, Talkway } from "../lib/index.js" */
import { textOf } from "../lib/index.js";
import { h, patch, row } from "../shared/dom.js";
import { explain } from "../shared/errors.js";
import { roving } from "../shared/focus.js";
import { timestamp, unmarked } from "../shared/format.js";
import { orient } from "../shared/lines.js";
import { button, pill } from "../shared/widgets.js";
import { t } from "../shared/words.js";

const PAGE = 30;

/** A person's earlier conversations. It is loaded afresh each time, and so keeps nothing erased. */
export class History {
  #items = h("div", { class: "items" });
  element = h(
    "section",
    { class: "history", "aria-label": t("earlierChats"), tabindex: -1 },
    h("h2", {}, t("earlierChats")),
    this.#items,
  );

  #client;
  #current;
  #open;
  /** @type {Map<string, Overview>} */
  #overviews = new Map();
  /** @type {string | undefined} */
  #next;
  #loaded = false;
  #problem = "";

  /**
   * @param {Talkway} client
   * @param {Conversation | undefined} current
   * @param {(id: string) => void} open
   */
  constructor(client, current, open) {
    this.#client = client;
    this.#current = current;
    this.#open = open;
    roving(this.#items, ".item");
    this.#load();
  }

  async #load() {
    const query = new URLSearchParams({
      limit: `${PAGE}`,
      ...(this.#next && { before: this.#next }),
    });
    try {
      const page = await (await this.#client.fetch(`v1/conversations?${query}`)).json();
      for (const overview of page.conversations) this.#overviews.set(overview.id, overview);
      [this.#next, this.#loaded, this.#problem] = [page.next, true, ""];
    } catch (error) {
      this.#problem = explain(error);
    }
    this.draw();
  }

  draw() {
    if (!this.#loaded && !this.#problem) return;
    const unsent = this.#unsent();
    const unlisted = [...unsent.keys()].filter((id) => !this.#overviews.has(id));
    const ids = [...unlisted, ...this.#overviews.keys()];
    const more = this.#problem ? t("tryAgain") : this.#next && t("moreChats");
    patch(this.#items, [
      ...ids.map((id) =>
        row(`item ${id}`, [this.#overviews.get(id), this.#titleOf(id)], () =>
          this.#item(id, unsent.get(id)),
        ),
      ),
      this.#loaded &&
        !ids.length &&
        row("none", [], () => h("p", { class: "quiet" }, t("noEarlierChats"))),
      this.#problem &&
        row("problem", [this.#problem], () => h("p", { role: "alert" }, this.#problem)),
      more && row("more", [more], () => button({ class: "link" }, () => this.#load(), more)),
    ]);
  }

  /** @param {string} id The open one's title may change while the list shows. */
  #titleOf(id) {
    const isLive = id === this.#current?.id && this.#current.loaded && !this.#current.error;
    return (isLive ? this.#current?.state : this.#overviews.get(id))?.title;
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
   * @param {string | undefined} unsent
   */
  #item(id, unsent) {
    const { preview = unsent ?? "", activeAt } = this.#overviews.get(id) ?? {};
    const title = this.#titleOf(id);
    const heading = title || unmarked(preview) || t("untitledChat");
    return button(
      { class: "item", "aria-current": id === this.#current?.id && "true" },
      () => this.#open(id),
      orient(h("b", {}, heading), heading),
      unsent !== undefined && pill("warn", t("hasUnsent")),
      activeAt && timestamp(activeAt),
      title && preview && orient(h("span", { class: "preview" }, unmarked(preview)), preview),
    );
  }
}
