/** @import { AssistantMessage, Author, Conversation, Entry } from "../lib/index.js" */
/** @import { Talkway } from "../lib/index.js" */
/** @import { Rows } from "./dom.js" */
/** @import { Version } from "./versions.js" */
import { textOf } from "../lib/index.js";
import { callRow, waitRow } from "./calls.js";
import { h, patch, perFrame, row } from "./dom.js";
import { DraftView } from "./draft.js";
import { eventFor, line } from "./events.js";
import { roving } from "./focus.js";
import { nameOf } from "./format.js";
import { isHandingOver } from "./handovers.js";
import { messageRow } from "./messages.js";
import { revisions } from "./revisions.js";
import { Scrolling } from "./scrolling.js";
import { unsentRows } from "./unsent.js";
import { branchOf, pagerRow } from "./versions.js";
import { button, iconButton, lockedOut } from "./widgets.js";
import { t } from "./words.js";

/** Tab stops in the newest turn, and in whatever waits for an answer. Arrows reach the rest. */
const TAB_STOPS = ":nth-last-child(-n + 4), .failed, :has(.wait button), .wait:has(button)";

/**
 * @typedef {object} LogOptions What every part of a transcript may need.
 * @property {Talkway} client
 * @property {Conversation} conversation
 * @property {import("./markdown.js").Markdown} markdown
 * @property {() => void} focusBox
 * @property {() => Element} empty What shows before the first message.
 * @property {(answer: AssistantMessage) => Element[]} [inspect] The console's buttons on an answer.
 */

/** The live transcript. */
export class Log {
  #options;
  #rows = h("div", { class: "rows" });
  #scroller = h(
    "div",
    {
      class: "scroller",
      role: "log",
      "aria-live": "off",
      "aria-label": t("transcript"),
      "aria-description": t("transcriptHint"),
      tabindex: 0,
    },
    this.#rows,
  );
  /** Screen readers get each finished message from here, and not every token. */
  #announcer = h("p", { class: "unseen", "aria-live": "polite" });
  #jump = iconButton("send", t("jumpToNewest"), () => this.#scrolling.jump(), "jump");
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
  /** @type {Map<string, number>} The earlier versions that the reader has turned to, by fork. */
  #chosen = new Map();
  /** @type {string | undefined} The newest record when they did. Any news ends their browsing. */
  #chosenAt;
  #unlisten;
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
      else if (!this.#chosen.size) this.draw();
    };
    this.#unlisten = options.conversation.on("draft", perFrame(grow));
    roving(this.#scroller, ".rows > *", TAB_STOPS);
  }

  close() {
    this.#unlisten();
    this.#nearTop.disconnect();
  }

  showNewest() {
    this.#chosen.clear();
    this.#scrolling.follow();
  }

  draw() {
    const options = this.#options;
    const { transcript, draft, error, loaded, more } = options.conversation;
    // It hears of no more erasures, so it shows only what this person has written and not sent.
    const rows = [...(error ? [] : this.#storedRows()), ...unsentRows(options)];
    patch(this.#rows, [
      error && row("locked", [error], () => lockedOut(error)),
      !error && more && row("older", [transcript], () => this.#olderButton()),
      !error && loaded && !more && !rows.some(Boolean) && row("empty", [], options.empty),
      ...rows,
    ]);
    if (draft && this.#draft?.element.parentNode) this.#draft.show(draft);
    else this.#draft = this.#draftId = undefined;
    this.#announce(transcript.entries);
  }

  /** @returns {Rows} */
  #storedRows() {
    const { client, conversation } = this.#options;
    const { draft, transcript, state } = conversation;
    if (this.#chosen.size && this.#chosenAt !== this.#newest()) this.#chosen.clear();
    const { entries, versions, isLatest } = branchOf(transcript, this.#chosen);
    const offers = isLatest
      ? revisions(conversation, /** @type {Author} */ (client.actor))
      : { editable: new Set() };
    /** @type {(entry: Entry, waiting: boolean) => Rows} */
    const rowsOf = (entry, waiting) => {
      const { id, kind, author } = entry.record;
      const version = versions.get(id);
      const mine = kind === "user-message" && author.id === client.actor?.id;
      const turn = (/** @type {number} */ index) => version && this.#choose(version, index);
      return [...this.#entryRows(entry, offers, waiting), version && pagerRow(version, mine, turn)];
    };
    if (!isLatest) {
      const latest = () => (this.showNewest(), this.draw());
      const hint = () =>
        line("clock", t("earlierVersion"), button({ class: "link" }, latest, t("showLatest")));
      return [...entries.flatMap((entry) => rowsOf(entry, false)), row("earlier", [], hint)];
    }
    // Messages that wait for the active run stand after its answer.
    const waiting = entries.findIndex(
      ({ record }) => "during" in record && record.during === state.run?.id,
    );
    const split = waiting < 0 ? entries.length : waiting;
    return [
      ...this.#olderWaits(),
      ...entries.slice(0, split).flatMap((entry) => rowsOf(entry, false)),
      draft ? row(`draft ${draft.id}`, [], () => this.#newDraft(draft.id)) : this.#activity(),
      ...entries.slice(split).flatMap((entry) => rowsOf(entry, true)),
    ];
  }

  /**
   * @param {Version} version
   * @param {number} index
   */
  #choose({ fork, count }, index) {
    if (index === count - 1) this.#chosen.delete(fork);
    else this.#chosen.set(fork, index);
    this.#chosenAt = this.#newest();
    this.#scrolling.hold();
    this.draw();
  }

  #newest() {
    const log = this.#options.conversation.transcript.log();
    return log.findLast((record) => "content" in record || record.kind === "wait")?.id;
  }

  /**
   * @param {Entry} entry
   * @param {ReturnType<typeof revisions>} offers
   * @param {boolean} waiting
   * @returns {Rows}
   */
  #entryRows(entry, offers, waiting) {
    const options = this.#options;
    const isShown = (/** @type {Entry} */ it) => options.inspect || !isHandingOver(it);
    if (!isShown(entry)) return [];
    const [record, children] = [entry.record, entry.children.filter(isShown)];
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
        const children = [...(state.corrections ?? []), ...state.votes]
          .filter((record) => record.wait === wait.id)
          .map((record) => ({ record, children: [] }));
        if (!call) return waitRow(this.#options, wait, children);
        return callRow(this.#options, call, [{ record: wait, children }]);
      });
  }

  #activity() {
    const { run, waits, compactionInProgress } = this.#options.conversation.state;
    if (compactionInProgress) {
      return row("compacting", [], () => line("compact", t("summarising")));
    }
    const attributes = { class: "thinking", role: "img", "aria-label": t("working") };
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
    const element = button({ class: "button older" }, load, t("loadEarlier"));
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
