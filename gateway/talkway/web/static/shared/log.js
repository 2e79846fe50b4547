/** @import { AssistantMessage, Author, Conversation, Entry } from "../lib/index.js" */
/** @import { Talkway } from "../lib/index.js" */
/** @import { Rows } from "./dom.js" */
/** @import { Item } from "./folds.js" */
/** @import { Version } from "./versions.js" */
import { textOf } from "../lib/index.js";
import { callRow, callStates, waitRow } from "./calls.js";
import { h, patch, perFrame, row } from "./dom.js";
import { DraftView } from "./draft.js";
import { eventFor, line, withdrawalRow } from "./events.js";
import { roving } from "./focus.js";
import { Folds } from "./folds.js";
import { nameOf } from "./format.js";
import { isHandingOver } from "./handovers.js";
import { messageRow } from "./messages.js";
import { revisions } from "./revisions.js";
import { Scrolling } from "./scrolling.js";
import { Spotlight } from "./spotlight.js";
import { unsentEditRow, unsentRows } from "./unsent.js";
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
  #folds;
  #spotlight;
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
    const draw = () => this.draw();
    this.#folds = new Folds(options, (line) => this.#scrolling.keep(line, draw));
    this.#spotlight = new Spotlight(options, ({ chosen, ids }) => {
      [this.#chosen, this.#chosenAt] = [chosen, this.#newest()];
      const call = ids.find(
        (id) => options.conversation.transcript.get(id)?.record.kind === "tool-call",
      );
      this.#folds.unfold(call ?? ids[0]);
      this.draw();
    });
    this.element.append(this.#spotlight.element);
    this.#unlisten = [
      options.conversation.on("draft", perFrame(grow)),
      options.conversation.on("progress", perFrame(draw)),
    ];
    roving(this.#scroller, ".rows > *", TAB_STOPS);
  }

  close() {
    for (const unlisten of this.#unlisten) unlisten();
    this.#nearTop.disconnect();
    this.#spotlight.aim(undefined);
  }

  /** @param {number | undefined} seq The record to go to at the next drawing. Without one, the newest. */
  openAt(seq) {
    if (!seq) this.showNewest();
    this.#spotlight.aim(seq);
  }

  showNewest() {
    this.#spotlight.giveWay();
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
    const found = this.#spotlight.mark(this.#rows);
    if (found) this.#scrolling.show(found);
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
    const stateOf = callStates(conversation);
    /** @type {(entry: Entry) => Item[]} */
    const itemsOf = (entry) => {
      const { record, children } = entry;
      const { id, kind, author } = record;
      if (!this.#isShown(entry)) return [];
      if (record.kind === "tool-call") {
        const call = stateOf(record, children);
        return [{ entry, call, rows: () => [callRow(this.#options, call)] }];
      }
      const version = versions.get(id);
      const mine = kind === "user-message" && author.id === client.actor?.id;
      const turn = (/** @type {number} */ index) => version && this.#choose(version, index);
      /** @type {Item["rows"]} */
      const rows = (goesOn) => [
        unsentEditRow(this.#options, id) || this.#entryRow(entry, offers, goesOn),
        version && pagerRow(version, mine, turn),
      ];
      return [{ entry, rows }, ...(kind === "assistant-message" ? children.flatMap(itemsOf) : [])];
    };
    const rowsOf = (/** @type {Entry[]} */ some) => this.#folds.rows(some.flatMap(itemsOf));
    if (!isLatest) {
      const latest = () => (this.showNewest(), this.draw());
      const hint = () =>
        line("clock", t("earlierVersion"), button({ class: "link" }, latest, t("showLatest")));
      return [...rowsOf(entries), row("earlier", [], hint)];
    }
    // Messages that wait for the active run stand after its answer.
    const run = state.run?.id;
    const start = entries.findLastIndex(({ record }) => record.id === run);
    const waiting = entries.findIndex(
      ({ record }, index) =>
        index > start && "during" in record && transcript.runOf(record.id) !== run,
    );
    const split = waiting < 0 || !run ? entries.length : waiting;
    return [
      ...this.#olderWaits(stateOf),
      ...rowsOf(entries.slice(0, split)),
      draft ? row(`draft ${draft.id}`, [], () => this.#newDraft(draft.id)) : this.#activity(),
      ...rowsOf(entries.slice(split)),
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

  /** @param {Entry} entry */
  #isShown(entry) {
    return this.#options.inspect || !isHandingOver(entry);
  }

  /**
   * @param {Entry} entry Not a call.
   * @param {ReturnType<typeof revisions>} offers
   * @param {boolean} goesOn
   */
  #entryRow({ record, children }, offers, goesOn) {
    const options = this.#options;
    const regenerable = offers.regenerable === record.id;
    if (record.kind === "wait") return waitRow(options, record, children);
    if (record.kind === "message-withdrawn") {
      return withdrawalRow(options, record, this.#spotlight.isOn(record.id));
    }
    if (!("content" in record)) {
      const create = eventFor(options, record, regenerable);
      return create && row(record.id, [record, regenerable], create);
    }
    const hasCalls = children.some((child) => this.#isShown(child));
    const blank = !record.content.length && !record.redacted && !hasCalls;
    const now = { editable: offers.editable.has(record.id), regenerable, blank, goesOn };
    // Nothing else would say that the run is over, or why.
    const explains = regenerable || ("status" in record && record.status === "truncated");
    return (!blank || explains) && messageRow(options, record, now);
  }

  /**
   * An open wait needs an answer even if it is older than the loaded page.
   * @param {ReturnType<typeof callStates>} stateOf
   */
  #olderWaits(stateOf) {
    const { state, transcript } = this.#options.conversation;
    return state.waits
      .filter((wait) => !transcript.get(wait.id))
      .map((wait) => {
        const call = state.calls.find((call) => call.id === wait.call);
        const children = [...(state.corrections ?? []), ...state.votes]
          .filter((record) => record.wait === wait.id)
          .map((record) => ({ record, children: [] }));
        if (!call) return waitRow(this.#options, wait, children);
        return callRow(this.#options, stateOf(call, [{ record: wait, children }]));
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
    const { author } =
      log.findLast(({ kind, author }) => author.role === "agent" && kind !== "notice") ?? {};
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
    if (!this.#options.conversation.loaded) return;
    // The newest need not be the last: a queued message stands after the answer.
    const records = entries.map(({ record }) => record);
    const news = records
      .filter(({ seq }) => seq > (this.#announced ?? seq))
      .map((record) => announcement(this.#options, record))
      .findLast(Boolean);
    if (news) {
      this.#announcer.textContent = news;
      setTimeout(() => this.#announcer.replaceChildren(), 1000);
    }
    this.#announced = records.reduce((most, { seq }) => Math.max(most, seq), this.#announced ?? 0);
  }
}

/**
 * What others have said, and that the run has taken this person's message.
 * @param {LogOptions} options
 * @param {Entry["record"]} record
 */
function announcement({ client, conversation }, record) {
  const isOwn = (/** @type {string} */ id) =>
    conversation.transcript.get(id)?.record.author.id === client.actor?.id;
  if (record.kind === "run-steered") return record.causes.some(isOwn) && t("read");
  if (!("content" in record) || !record.content.length || isOwn(record.id)) return;
  const name = record.kind === "notice" ? t("notice") : nameOf(record.author);
  return `${name}: ${textOf(record.content).slice(0, 1000)}`;
}
