/** @import { Conversation, LogRecord, Talkway } from "../lib/index.js" */
import { recall, store } from "../chat/memory.js";
import { h } from "../shared/dom.js";
import { number } from "../shared/format.js";
import { icon } from "../shared/icons.js";
import { isReadable } from "../shared/parts.js";
import { isRepeat } from "../shared/widgets.js";
import { t } from "../shared/words.js";

const NEWS = new Set(["assistant-message", "operator-message", "notice"]);

const LEFT_OPEN = `talkway:open:${new URL("../..", import.meta.url)}`;
/** Where element.css gives an open chat the whole screen. */
const SMALL_SCREEN = "(width < 480px) or (height < 480px)";

/** Whether the visitor had it open on the last page. It must not cover the page that they chose. */
export function wasLeftOpen() {
  try {
    return Boolean(sessionStorage.getItem(LEFT_OPEN)) && !matchMedia(SMALL_SCREEN).matches;
  } catch {
    return false;
  }
}

/** @param {boolean} isOpen */
export function rememberOpen(isOpen) {
  try {
    if (isOpen) sessionStorage.setItem(LEFT_OPEN, "true");
    else sessionStorage.removeItem(LEFT_OPEN);
  } catch {
    // Storage is blocked or full.
  }
}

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
  /** @type {Map<string, number>} How far each conversation is read, for when storage is full. */
  #read = new Map();

  /** @param {() => void} toggle */
  constructor(toggle) {
    this.element.onclick = (event) => isRepeat(event) || toggle();
  }

  /**
   * @param {boolean} isOpen
   * @param {Talkway | undefined} client
   * @param {Conversation | undefined} conversation
   */
  draw(isOpen, client, conversation) {
    const unread = client && conversation?.loaded ? this.#unread(client, conversation, isOpen) : 0;
    this.#count.textContent = unread ? number(unread) : "";
    this.element.ariaExpanded = `${isOpen}`;
    this.element.ariaLabel = t(isOpen ? "closeChat" : unread ? "openUnread" : "openChat", {
      count: number(unread),
    });
  }

  /**
   * How far they have read outlives the page, since a visitor moves through the site.
   * @param {Talkway} client
   * @param {Conversation} conversation
   * @param {boolean} isReading
   */
  #unread(client, { id, transcript }, isReading) {
    const log = transcript.log();
    const newest = log.at(-1)?.seq ?? 0;
    const known = Number(recall(client, `read:${id}`) ?? this.#read.get(id) ?? newest);
    const readTo = isReading ? newest : known;
    this.#read.set(id, readTo);
    store(client, `read:${id}`, `${readTo}`);
    // A long run has a message for each of its calls, mostly with nothing to read.
    const isNews = (/** @type {LogRecord} */ record) =>
      NEWS.has(record.kind) && "content" in record && record.content.some(isReadable);
    return log.filter((record) => record.seq > readTo && isNews(record)).length;
  }
}
