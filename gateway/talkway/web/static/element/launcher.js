/** @import { Conversation } from "../lib/index.js" */
import { h } from "../shared/dom.js";
import { number } from "../shared/format.js";
import { icon } from "../shared/icons.js";
import { t } from "../shared/words.js";

/** The bubble in the corner. While the chat is shut, it counts what has come for the customer. */
export class Launcher {
  #count = h("span", { "aria-hidden": "true" });
  element = h(
    "button",
    { type: "button", class: "launcher" },
    icon("chat"),
    icon("close"),
    this.#count,
  );
  /** @type {{conversation?: Conversation, seq: number}} How far they have read. */
  #read = { seq: 0 };

  /** @param {() => void} toggle */
  constructor(toggle) {
    this.element.onclick = (event) => event.detail < 2 && toggle();
  }

  /**
   * @param {boolean} isOpen
   * @param {Conversation | undefined} conversation
   */
  draw(isOpen, conversation) {
    const log = conversation?.loaded ? conversation.transcript.log() : undefined;
    if (log && (isOpen || conversation !== this.#read.conversation)) {
      this.#read = { conversation, seq: log.at(-1)?.seq ?? 0 };
    }
    const unread = (log ?? []).filter(
      ({ kind, seq }) =>
        seq > this.#read.seq && (kind === "assistant-message" || kind === "operator-message"),
    ).length;
    this.#count.textContent = unread ? number(unread) : "";
    this.element.ariaExpanded = `${isOpen}`;
    this.element.ariaLabel = t(isOpen ? "closeChat" : unread ? "openUnread" : "openChat", {
      count: number(unread),
    });
  }
}
