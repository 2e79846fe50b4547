// The record at which a transcript was opened: it is loaded, brought into view and marked.

/** @import { LogRecord } from "../lib/index.js" */
/** @import { LogOptions } from "./log.js" */
import { childOf, h } from "./dom.js";
import { focused } from "./focus.js";
import { wayTo } from "./versions.js";
import { t } from "./words.js";

const NOTE_MS = 6000;
/** These show in their call's card. */
const UNDER_A_CALL = new Set(["tool-result", "correction"]);

/**
 * @typedef {object} Place
 * @property {Map<string, number>} chosen The versions that have it, by fork.
 * @property {string[]} ids Of the records whose row may show it, the innermost first.
 */

/**
 * @typedef {object} Target
 * @property {number} seq
 * @property {"due" | "loading" | "placed" | "over"} step
 * @property {string[]} ids
 */

export class Spotlight {
  element = h("p", { class: "seeking", role: "status" });

  #options;
  #onPlace;
  /** @type {Target | undefined} */
  #target;
  /** @type {HTMLElement | undefined} */
  #marked;

  /**
   * @param {LogOptions} options
   * @param {(place: Place) => void} onPlace Draws the transcript with that place in it.
   */
  constructor(options, onPlace) {
    this.#options = options;
    this.#onPlace = onPlace;
  }

  /** @param {number | undefined} seq Without one, nothing is marked or loaded any more. */
  aim(seq) {
    this.#target = seq ? { seq, step: "due", ids: [] } : undefined;
    this.element.textContent = "";
  }

  /** The reader wants to be elsewhere, so a record that is still on its way must not move them. */
  giveWay() {
    if (this.#target?.step !== "over") this.aim(undefined);
  }

  /** @param {string} id */
  isOn(id) {
    return Boolean(this.#target?.ids.includes(id));
  }

  /**
   * Call it after each drawing, which may have made the row anew.
   * @param {HTMLElement} rows
   * @returns {HTMLElement | undefined} The row to scroll to, once.
   */
  mark(rows) {
    const target = this.#target;
    const row = target?.ids.map((id) => childOf(rows, id)).find(Boolean);
    if (row !== this.#marked) {
      this.#marked?.removeAttribute("aria-current");
      row?.setAttribute("aria-current", "true");
      this.#marked = row;
    }
    if (target?.step === "due" && this.#options.conversation.loaded) this.#load(target);
    // A hidden list can't be scrolled.
    if (target?.step !== "placed" || !rows.clientHeight) return;
    this.#end(target, Boolean(row));
    if (row) takeFocus(row);
    return row;
  }

  /** @param {Target} target */
  async #load(target) {
    const { conversation } = this.#options;
    const isWanted = () => this.#target === target;
    target.step = "loading";
    this.element.textContent = t("seekingHit");
    try {
      const record = await this.#recordAt(target.seq);
      if (!record || !this.#hasRow(record)) return this.#end(target, Boolean(record));
      let place;
      // What it belongs to, or the message whose edit set it aside, may be older still.
      while (isWanted() && !(place = this.#placeOf(record)) && conversation.more) {
        await conversation.loadOlder(this.#missingUpTo(record.seq));
      }
      if (!isWanted()) return;
      if (!place) return this.#end(target, false);
      Object.assign(target, { step: "placed", ids: place.ids });
      this.#onPlace(place);
    } catch {
      this.#end(target, false);
    }
  }

  /**
   * One look at it can save loading all that came after it.
   * @param {number} seq
   */
  async #recordAt(seq) {
    const { conversation } = this.#options;
    const among = (/** @type {LogRecord[]} */ records) => records.find((it) => it.seq === seq);
    return (
      among(conversation.transcript.log()) ??
      among((await conversation.request({ type: "history", before: seq + 1, limit: 1 })).records)
    );
  }

  /** @param {LogRecord} record Only staff get a line for a title. */
  #hasRow({ kind }) {
    if (kind === "conversation-created") return false;
    return Boolean(this.#options.inspect) || !kind.startsWith("conversation-");
  }

  /**
   * About how many records this person has yet to load. Some of a log are hidden from a customer.
   * @param {number} seq
   */
  #missingUpTo(seq) {
    const log = this.#options.conversation.transcript.log();
    const [first, last] = [log[0], log.at(-1)];
    if (!last || first.seq <= seq) return undefined;
    return Math.ceil(((first.seq - seq) * log.length) / (last.seq - first.seq + 1));
  }

  /**
   * @param {LogRecord} record
   * @returns {Place | undefined}
   */
  #placeOf({ id, kind }) {
    const { transcript } = this.#options.conversation;
    if (!transcript.get(id)) return;
    const way = wayTo(transcript, transcript.withdrawalOf(id)?.id ?? id);
    const hasCall = way?.path.some(({ record }) => record.kind === "tool-call");
    if (!way || (UNDER_A_CALL.has(kind) && !hasCall)) return;
    return { chosen: way.chosen, ids: way.path.map(({ record }) => record.id).reverse() };
  }

  /**
   * @param {Target} target
   * @param {boolean} isFound
   */
  #end(target, isFound) {
    if (target !== this.#target) return;
    target.step = "over";
    this.element.textContent = isFound || this.#options.conversation.error ? "" : t("hitIsGone");
    setTimeout(() => target === this.#target && this.element.replaceChildren(), NOTE_MS);
  }
}

/** @param {HTMLElement} row It gets the focus unless a control has it, such as the hit in its list. */
function takeFocus(row) {
  const active = focused(row);
  if (active?.checkVisibility() && !active.contains(row)) return;
  if (!row.hasAttribute("tabindex")) row.tabIndex = -1;
  row.focus({ preventScroll: true });
}
