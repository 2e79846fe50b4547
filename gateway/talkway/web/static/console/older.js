/** @import { Conversation, LogRecord } from "../lib/index.js" */
import { withRetries } from "../shared/retries.js";

/** Records that are no further apart come in one request. */
const NEAR = 20;

/** @typedef {(seq: number) => LogRecord | undefined} Find */

/** Single records from before those that the page has loaded. */
export class OlderRecords {
  /** @type {Map<number, LogRecord | undefined>} Replaced whenever it changes. */
  found = new Map();

  #conversation;
  #redraw;
  /** @type {Set<number>} */
  #wanted = new Set();
  /** @type {unknown[]} The transcript and its newest redaction, when these were fetched. */
  #after = [];
  #loading = false;

  /**
   * @param {Conversation} conversation
   * @param {() => void} redraw
   */
  constructor(conversation, redraw) {
    this.#conversation = conversation;
    this.#redraw = redraw;
  }

  /**
   * Nothing erases these copies, so they go with any redaction or reset.
   * @param {unknown[]} after
   */
  forgetUnless(...after) {
    if (after.every((each, index) => each === this.#after[index])) return;
    this.#after = after;
    this.found = new Map();
  }

  /**
   * @param {LogRecord[]} log
   * @returns {Find} What it doesn't have yet, `load` fetches.
   */
  finder(log) {
    const loaded = new Map(log.map((record) => [record.seq, record]));
    this.#wanted.clear();
    return (seq) => {
      if (seq < log[0].seq && !this.found.has(seq)) this.#wanted.add(seq);
      return loaded.get(seq) ?? this.found.get(seq);
    };
  }

  /** @param {() => boolean} isShown A failed fetch is tried again while this holds. */
  async load(isShown) {
    if (this.#loading || !this.#wanted.size) return;
    const [after, wanted] = [this.#after, [...this.#wanted].sort((a, b) => a - b)];
    const found = new Map(this.found);
    this.#loading = true;
    await withRetries(async () => {
      while (wanted.length) await this.#fetchNewest(wanted, found);
    }, isShown);
    this.#loading = false;
    if (wanted.length) return; // The next draw asks again.
    if (after === this.#after) this.found = found;
    this.#redraw();
  }

  /**
   * @param {number[]} wanted In order. It loses those that were fetched.
   * @param {Map<number, LogRecord | undefined>} found
   */
  async #fetchNewest(wanted, found) {
    const last = wanted[wanted.length - 1];
    const limit = last + 1 - (wanted.find((seq) => seq > last - NEAR) ?? last);
    const page = await this.#conversation.request({ type: "history", before: last + 1, limit });
    // A page of large records ends early.
    const first = page.records[0]?.seq ?? 0;
    for (const seq of wanted.splice(wanted.findIndex((each) => each >= first))) {
      found.set(
        seq,
        page.records.find((record) => record.seq === seq),
      );
    }
  }
}
