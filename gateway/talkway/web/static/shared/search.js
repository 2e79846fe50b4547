/** @import { Overview, SearchResult, Talkway } from "../lib/index.js" */

/** A page may be empty and not the last. After so many, the reader asks for more. */
const MOST_EMPTY_PAGES = 10;
const TIMEOUT_MS = 10_000;

/**
 * @typedef {object} SearchOptions
 * @property {(id: string) => Overview | undefined} overviewOf The newest that the page has heard of
 *   a conversation. Nothing while that is being fetched, and once the conversation is gone.
 * @property {() => void} redraw
 */

/** The records that have one text's words. Another text is another search, with its own replies. */
export class Search {
  loading = false;

  #client;
  #options;
  #closing = new AbortController();
  #unlisten;
  /** @type {Map<string, SearchResult>} */
  #results = new Map();
  /** @type {string | undefined} */
  #next;
  #complete = false;
  #pageFailed = false;
  /** @type {Map<string, number>} By conversation, the newest redaction that its results follow. */
  #checked = new Map();
  /** @type {Map<string, "asked" | "failed">} By conversation. */
  #checks = new Map();

  /**
   * @param {Talkway} client
   * @param {string} text
   * @param {SearchOptions} options
   */
  constructor(client, text, options) {
    this.text = text;
    this.#client = client;
    this.#options = options;
    this.#unlisten = client.on("change", () => client.status === "online" && this.retry());
    this.showMore();
  }

  get more() {
    return !this.#complete;
  }

  get failed() {
    return this.#pageFailed || [...this.#checks.values()].includes("failed");
  }

  /** Whether hits are held back until the gateway says that they weren't erased. */
  get checking() {
    return [...this.#checks.values()].includes("asked");
  }

  /** Those that may show. An overview doesn't say which record was redacted, so this asks again. */
  hits() {
    return [...this.#results.values()].flatMap((result) => {
      const overview = this.#options.overviewOf(result.conversation);
      if (!overview) return [];
      const { id, redactionSeq = 0 } = overview;
      const mayBeErased = redactionSeq > Math.max(result.seq, this.#checked.get(id) ?? 0);
      if (mayBeErased && !this.#checks.has(id)) this.#check(id, redactionSeq);
      return mayBeErased ? [] : [{ ...result, overview }];
    });
  }

  /** It never rejects. */
  async showMore() {
    if (this.loading) return;
    [this.loading, this.#pageFailed] = [true, false];
    this.#options.redraw();
    try {
      const known = this.#results.size;
      for (let pages = 0; pages < MOST_EMPTY_PAGES; pages++) {
        const { results, next } = await this.#page({ before: this.#next });
        for (const result of results) {
          this.#results.set(keyOf(result), result);
          // This page may have left the gateway before a redaction that was checked since.
          this.#checked.delete(result.conversation);
        }
        [this.#next, this.#complete] = [next, !next];
        if (!next || this.#results.size > known) break;
      }
    } catch (error) {
      // A gateway without an index isn't out of order.
      if (/** @type {{code?: string}} */ (error).code === "no_search") this.#complete = true;
      else this.#pageFailed = true;
    }
    this.loading = false;
    this.#options.redraw();
  }

  /** Asks again for whatever failed. */
  async retry() {
    for (const [id, state] of this.#checks) if (state === "failed") this.#checks.delete(id);
    this.#options.redraw();
    if (this.#pageFailed) await this.showMore();
  }

  close() {
    this.#unlisten();
    this.#closing.abort();
  }

  /**
   * Keeps those of a conversation's results that are still found, each in its place.
   * @param {string} conversation
   * @param {number} redactionSeq
   */
  async #check(conversation, redactionSeq) {
    this.#checks.set(conversation, "asked");
    const held = () => [...this.#results.values()].filter((it) => it.conversation === conversation);
    /** @type {Map<string, SearchResult>} */
    const found = new Map();
    try {
      /** @type {string | undefined} */
      let before;
      let reached = Infinity;
      do {
        const { results, next } = await this.#page({ conversation, before, limit: 100 });
        for (const result of results) found.set(keyOf(result), result);
        // A hit on the owner names the first record, wherever it stands among the others.
        [before, reached] = [next, results.findLast(({ seq }) => seq > 1)?.seq ?? reached];
      } while (before && held().some((it) => it.seq < reached && !found.has(keyOf(it))));
      for (const key of held().map(keyOf)) {
        const result = found.get(key);
        if (result) this.#results.set(key, result);
        else this.#results.delete(key);
      }
      this.#checked.set(conversation, redactionSeq);
      this.#checks.delete(conversation);
    } catch {
      this.#checks.set(conversation, "failed");
    }
    this.#options.redraw();
  }

  /** @param {{conversation?: string, before?: string, limit?: number}} options */
  #page(options) {
    const signal = AbortSignal.any([this.#closing.signal, AbortSignal.timeout(TIMEOUT_MS)]);
    return this.#client.search(this.text, { ...options, signal });
  }
}

/** @param {SearchResult} result */
export function keyOf({ conversation, seq }) {
  return `${conversation} ${seq}`;
}
