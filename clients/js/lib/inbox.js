/** @import { Frame, LogRecord, Overview, Resume, ToolCall, Wait } from "./wire.js" */
import { Emitter } from "./emitter.js";
import { erasedRecord } from "./erasure.js";

const KEPT_DECISIONS = 20;
const PAGE = 100;

/** @typedef {{conversation: string, wait: Wait, call?: ToolCall, resume: Resume}} Decision */

/**
 * Every conversation that an operator has access to, with its open waits, live.
 * @extends {Emitter<"change">}
 */
export class Inbox extends Emitter {
  /**
   * How the waits that this inbox showed have ended, newest first. Once anything in their
   * conversation is redacted, they say only who decided which way.
   * @type {Decision[]}
   */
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
  #resets = 0;
  /** @type {Set<string>} A page, or another node's last overview, may arrive after a deletion. */
  #deleted = new Set();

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
      const resets = this.#resets;
      const page = await (await this.#client.fetch(`v1/conversations?${query}`)).json();
      // What it lists may have been erased while the subscription was down.
      if (resets !== this.#resets) continue;
      for (const overview of page.conversations) this.#put(overview);
      this.#next = page.next;
      this.more = Boolean(page.next);
    }
    this.#changed();
  }

  close() {
    this.#unsubscribe();
  }

  /** @param {Frame} frame */
  #receive({ type, conversation, overview, more }) {
    if (type === "reset") {
      this.#replay = new Map();
      this.#resets++;
      this.#deleted.clear();
      this.more = more;
    } else if (type === "synced" && this.#replay) {
      const before = this.#overviews;
      this.#overviews = this.#replay;
      this.#replay = this.#next = undefined;
      this.loaded = true;
      for (const current of this.#overviews.values()) {
        this.#noteEnded(before.get(current.id), current);
      }
    } else if (type === "inbox" && overview) {
      this.#put(overview);
    } else if (type === "inbox") {
      this.#deleted.add(conversation);
      this.#overviews.delete(conversation);
      this.#replay?.delete(conversation);
    }
    if (!this.#replay) this.#changed();
  }

  #changed() {
    this.decisions = this.decisions.flatMap((decision) => {
      // One that is no longer listed may have been deleted or redacted, and nothing would say so.
      const overview = this.get(decision.conversation);
      return overview ? afterRedactions(decision, overview) : [];
    });
    this.emit("change");
  }

  /** @param {Overview} overview */
  #put(overview) {
    const overviews = this.#replay ?? this.#overviews;
    const old = overviews.get(overview.id);
    if (this.#deleted.has(overview.id) || (old && old.seq >= overview.seq)) return;
    overviews.set(overview.id, overview);
    if (!this.#replay) this.#noteEnded(old, overview);
  }

  /**
   * @param {Overview | undefined} old
   * @param {Overview} current
   */
  async #noteEnded(old, current) {
    if (!old) return;
    const ended = old.waits.filter((wait) => !current.waits.some(({ id }) => id === wait.id));
    let resumes = current.decided;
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
      this.#changed();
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

/**
 * An overview doesn't say which record was redacted, so any of a decision's may have been. None can
 * be before the wait has ended.
 * @param {Decision} decision
 * @param {Overview} overview
 * @returns {Decision}
 */
function afterRedactions(decision, { redactionSeq = 0 }) {
  const { conversation, wait, call, resume } = decision;
  if (redactionSeq < resume.seq || wait.redacted) return decision;
  return {
    conversation,
    wait: erasedRecord(wait),
    call: call && erasedRecord(call),
    resume: erasedRecord(resume),
  };
}
