/** @import { AssistantMessage, Author, Conversation, Entry } from "../lib/index.js" */
/** @import { Talkway, UserMessage } from "../lib/index.js" */
/** @import { Rows } from "./dom.js" */
import { textOf } from "../lib/index.js";
import { callRow, waitRow } from "./calls.js";
import { h, patch, perFrame, row } from "./dom.js";
import { DraftView } from "./draft.js";
import { eventFor, line } from "./events.js";
import { nameOf } from "./format.js";
import { messageRow, unsentElement } from "./messages.js";
import { revisions } from "./revisions.js";
import { Scrolling } from "./scrolling.js";
import { button, iconButton } from "./widgets.js";

/**
 * @typedef {object} LogOptions What every part of a transcript may need.
 * @property {Talkway} client
 * @property {Conversation} conversation
 * @property {import("./markdown.js").Markdown} markdown
 * @property {import("./unsent.js").Unsent} unsent
 * @property {(message: UserMessage) => void} edit
 * @property {() => Element} empty What shows before the first message.
 * @property {(answer: AssistantMessage) => Element[]} [inspect] The console's buttons on an answer.
 */

/** The live transcript. */
export class Log {
  #options;
  #rows = h("div", { class: "rows" });
  #scroller = h(
    "div",
    { class: "scroller", role: "log", "aria-live": "off", "aria-label": "Transcript", tabindex: 0 },
    this.#rows,
  );
  /** Screen readers get each finished message from here, and not every token. */
  #announcer = h("p", { class: "unseen", "aria-live": "polite" });
  #jump = iconButton("send", "Jump to the newest message", () => this.#scrolling.jump(), "jump");
  element = h("div", { class: "log" }, this.#scroller, this.#jump, this.#announcer);
  #scrolling = new Scrolling(this.#scroller, this.#rows, (far) =>
    this.#jump.toggleAttribute("hidden", !far),
  );

  /** @type {DraftView | undefined} */
  #draft;
  /** @type {string | undefined} */
  #draftId;
  /** @type {number | undefined} */
  #announced;
  #nearTop = new IntersectionObserver(
    (seen) =>
      seen.forEach(
        ({ isIntersecting, target }) =>
          isIntersecting && /** @type {HTMLElement} */ (target).click(),
      ),
    { root: this.#scroller, rootMargin: "600px 0px" },
  );

  /** @param {LogOptions} options */
  constructor(options) {
    this.#options = options;
    this.#jump.hidden = true;
    const grow = () => {
      const { draft } = options.conversation;
      if (draft && draft.id === this.#draftId) this.#draft?.show(draft);
      else this.draw();
    };
    options.conversation.on("draft", perFrame(grow));
  }

  showNewest() {
    this.#scrolling.follow();
  }

  draw() {
    const options = this.#options;
    const { client, conversation, unsent } = options;
    const { draft, transcript, state } = conversation;
    const entries = transcript.entries;
    const offers = revisions(conversation, /** @type {Author} */ (client.actor));
    // Messages that wait for the active run stand after its answer.
    const waiting = entries.findIndex(
      ({ record }) => "during" in record && record.during === state.run?.id,
    );
    const split = waiting < 0 ? entries.length : waiting;
    const rows = [
      ...this.#olderWaits(),
      ...entries.slice(0, split).flatMap((entry) => this.#entryRows(entry, offers, false)),
      draft ? row(`draft ${draft.id}`, [], () => this.#newDraft(draft.id)) : this.#activity(),
      ...entries.slice(split).flatMap((entry) => this.#entryRows(entry, offers, true)),
      ...unsent.failed.map((failed) =>
        row(`failed ${failed.command.id}`, [failed], () =>
          unsentElement(options, failed.command, failed),
        ),
      ),
      ...conversation.pending.map(({ command }) =>
        row(`unsent ${command.id}`, [client.status], () => unsentElement(options, command)),
      ),
    ];
    const empty = conversation.loaded && !conversation.more && !rows.some(Boolean);
    patch(this.#rows, [
      conversation.more && row("older", [transcript], () => this.#olderButton()),
      empty && row("empty", [], options.empty),
      ...rows,
    ]);
    if (draft) this.#draft?.show(draft);
    else this.#draft = this.#draftId = undefined;
    this.#announce(entries);
  }

  /**
   * @param {Entry} entry
   * @param {ReturnType<typeof revisions>} offers
   * @param {boolean} waiting
   * @returns {Rows}
   */
  #entryRows({ record, children }, offers, waiting) {
    const options = this.#options;
    const regenerable = offers.regenerable === record.id;
    if (record.kind === "tool-call") return [callRow(options, record, children)];
    if (record.kind === "wait") return [waitRow(options, record, children)];
    if (!("content" in record)) {
      const create = eventFor(options, record, regenerable);
      return [create && row(record.id, [record, regenerable], create)];
    }
    const queued = waiting && record.kind === "user-message" && record.answer;
    const blank = !record.content.length && !record.redacted && !children.length;
    const now = { queued, editable: offers.editable.has(record.id), regenerable, blank };
    // Nothing else would say that the run is over, or why.
    const explains = regenerable || ("status" in record && record.status === "truncated");
    return [
      (!blank || explains) && messageRow(options, record, now),
      ...children.flatMap((child) => this.#entryRows(child, offers, false)),
    ];
  }

  /** An open wait needs an answer even if it is older than the loaded page. */
  #olderWaits() {
    const { state, transcript } = this.#options.conversation;
    return state.waits
      .filter((wait) => !transcript.get(wait.id))
      .map((wait) => {
        const call = state.calls.find((call) => call.id === wait.call);
        const votes = state.votes.filter((vote) => vote.wait === wait.id);
        const children = votes.map((record) => ({ record, children: [] }));
        if (!call) return waitRow(this.#options, wait, children);
        return callRow(this.#options, call, [{ record: wait, children }]);
      });
  }

  #activity() {
    const { run, waits, compactionInProgress } = this.#options.conversation.state;
    if (compactionInProgress) {
      return row("compacting", [], () => line("compact", "Summarising earlier messages…"));
    }
    const attributes = { class: "thinking", role: "img", "aria-label": "The assistant is working" };
    const dots = () => h("div", attributes, h("i"), h("i"), h("i"));
    return run && !waits.some((wait) => wait.blocking) && row("thinking", [], dots);
  }

  /** @param {string} id */
  #newDraft(id) {
    const log = this.#options.conversation.transcript.log();
    const author = log.findLast((record) => record.author.role === "agent")?.author;
    this.#draftId = id;
    this.#draft = new DraftView(this.#options, author ?? { id: "", role: "agent" });
    return this.#draft.element;
  }

  #olderButton() {
    const load = () => this.#options.conversation.loadOlder();
    const element = button({ class: "button older" }, load, "Load earlier messages");
    this.#nearTop.disconnect();
    this.#nearTop.observe(element);
    return element;
  }

  /** @param {Entry[]} entries */
  #announce(entries) {
    const { client, conversation } = this.#options;
    if (!conversation.loaded) return;
    const record = entries.findLast((entry) => "content" in entry.record)?.record;
    const seq = record?.seq ?? 0;
    if (
      record &&
      "content" in record &&
      record.author.id !== client.actor?.id &&
      seq > (this.#announced ?? seq)
    ) {
      this.#announcer.textContent = `${nameOf(record.author)}: ${textOf(record.content).slice(0, 1000)}`;
      setTimeout(() => this.#announcer.replaceChildren(), 1000);
    }
    this.#announced = Math.max(seq, this.#announced ?? 0);
  }
}
