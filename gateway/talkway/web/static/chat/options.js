/** @import { Conversation, Talkway } from "../lib/index.js" */
import { h, patch, row } from "../shared/dom.js";
import { titleRow } from "../shared/title.js";
import { button } from "../shared/widgets.js";
import { t } from "../shared/words.js";

/**
 * Whether this person may rename it. Someone who was only let in may not.
 * @param {Talkway} client
 * @param {Conversation} conversation
 */
export function hasOptions({ actor }, { state, error }) {
  if (!actor || !state.owner || error) return false;
  return actor.role === "user"
    ? actor.id === state.owner
    : ["operator", "app"].includes(actor.role);
}

/** The strip under the header in which a person renames or deletes their conversation. */
export class Options {
  element = h("section", { class: "strip", "aria-label": t("chatOptions"), tabindex: -1 });

  #client;
  #conversation;
  #on;
  #isAsking = false;

  /**
   * @param {Talkway} client
   * @param {Conversation} conversation
   * @param {{close: () => void, deleted: () => void}} on
   */
  constructor(client, conversation, on) {
    this.#client = client;
    this.#conversation = conversation;
    this.#on = on;
  }

  draw() {
    const ask = () => button({ class: "link danger" }, () => this.#ask(true), t("deleteChat"));
    patch(
      this.element,
      this.#isAsking
        ? [row("question", [], () => this.#question())]
        : [
            titleRow(this.#conversation, this.#on.close),
            this.#client.mayDelete && row("delete", [], ask),
          ],
    );
  }

  /** @param {boolean} isAsking */
  #ask(isAsking) {
    this.#isAsking = isAsking;
    this.draw();
  }

  #question() {
    return h(
      "div",
      { class: "line", role: "alert" },
      h("p", {}, t("deleteQuestion")),
      button({ class: "button" }, () => this.#ask(false), t("keepChat")),
      button({ class: "button danger" }, () => this.#delete(), t("deleteForGood")),
    );
  }

  async #delete() {
    await this.#conversation.delete().catch((error) => {
      // Another tab was first.
      if (error.code !== "deleted" && error.code !== "not_found") throw error;
    });
    this.#on.deleted();
  }
}
