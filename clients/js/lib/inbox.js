/** @import { Frame, LogRecord, Overview, Resume, ToolCall, Wait } from "./wire.js" */
import { Emitter } from "./emitter.js";

const KEPT_DECISIONS = 20;
const PAGE = 100;

/** @typedef {{conversation: string, wait: Wait, call?: ToolCall, resume: Resume}} Decision */

/**
 * Every conversation in an operator's reach, with its open waits, live.
 * @extends {Emitter<"change">}
 */
export class Inbox extends Emitter {
  /** @type {Decision[]} How the waits that this inbox showed have ended, newest first. */
  decisions = [];
  /** Whether the first replay is over. */
  loaded = false;
  /** Whether `loadOlder` may find more. */
  more = false;
  /** @type {import("./errors.js").TalkwayError | undefined} Why it is no longer live. */
  error;

  #client;
  #unsubscribe;
  /** @type {Map<string, Overview>} */
  #overviews = new Map();
  /** @type {Map<string, Overview> | undefined} Fills during a replay, while the old one shows. */
  #replay;
  /** @type {string | undefined} */
  #next;

  /** @param {import("./client.js").Talkway} client */
  constructor(client) {
    super();
    this.#client = client;
    this.#unsubscribe = client.subscribe("inbox", {
      onFrame: (frame) => this.#receive(frame),
      onEnd: (error) => {
        this.error = error;
        this.emit("change");
      },
    });
  }

  /** The most recently active first. */
  get conversations() {
    const time = (/** @type {Overview} */ overview) => Date.parse(overview.activeAt);
    return [...this.#overviews.values()].sort((a, b) => time(b) - time(a));
  }

  /** @param {string} id */
  get(id) {
    return this.#overviews.get(id);
  }

  /** Adds conversations that were active earlier. */
  async loadOlder() {
    const known = this.#overviews.size;
    // The first pages repeat what the subscription brought.
    while (this.more && this.#overviews.size <= known) {
      const query = new URLSearchParams({ limit: `${PAGE}` });
      if (this.#next) query.set("before", this.#next);
      const page = await (await this.#client.fetch(`v1/conversations?${query}`)).json();
      for (const overview of page.conversations) this.#put(overview);
      this.#next = page.next;
      this.more = Boolean(page.next);
    }
    this.emit("change");
  }

  close() {
    this.#unsubscribe();
  }

  /** @param {Frame} frame */
  #receive({ type, conversation, overview, more }) {
    if (type === "reset") {
      this.#replay = new Map();
      this.more = more;
    } else if (type === "synced" && this.#replay) {
      const before = this.#overviews;
      this.#overviews = this.#replay;
      this.#replay = this.#next = undefined;
      this.loaded = true;
      for (const old of before.values()) this.#noteEnded(old, this.get(old.id));
    } else if (type === "inbox" && overview) {
      this.#put(overview);
    } else if (type === "inbox") {
      (this.#replay ?? this.#overviews).delete(conversation);
      this.decisions = this.decisions.filter((other) => other.conversation !== conversation);
    }
    if (!this.#replay) this.emit("change");
  }

  /** @param {Overview} overview */
  #put(overview) {
    const overviews = this.#replay ?? this.#overviews;
    const old = overviews.get(overview.id);
    if (old && old.seq >= overview.seq) return;
    overviews.set(overview.id, overview);
    if (old && !this.#replay) this.#noteEnded(old, overview);
  }

  /**
   * @param {Overview} old
   * @param {Overview | undefined} current
   */
  async #noteEnded(old, current) {
    const ended = old.waits.filter((wait) => !current?.waits.some(({ id }) => id === wait.id));
    let resumes = current?.decided ?? [];
    // An overview names only the decisions of its own append, and an offline client misses some.
    if (ended.some((wait) => !resumes.some((resume) => resume.wait === wait.id))) {
      resumes = await this.#resumesAfter(old).catch(() => resumes);
    }
    for (const wait of ended) {
      const resume = resumes.find((resume) => resume.wait === wait.id);
      if (!resume) continue;
      const call = old.calls.find((call) => call.id === wait.call);
      const decision = { conversation: old.id, wait, call, resume };
      this.decisions = [decision, ...this.decisions].slice(0, KEPT_DECISIONS);
      this.emit("change");
    }
  }

  /** @param {Overview} overview */
  async #resumesAfter({ id, seq }) {
    const path = `v1/conversations/${id}/records?after=${seq}&limit=${PAGE}`;
    /** @type {{records: LogRecord[]}} */
    const { records } = await (await this.#client.fetch(path)).json();
    return records.filter((record) => record.kind === "resume");
  }
}
