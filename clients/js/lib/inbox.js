/** @import { Frame, LogRecord, Overview, Resume, ToolCall, Wait } from "./wire.js" */
/** @import { ListQuery } from "./listing.js" */
/** @import { Need } from "./needs.js" */
import { Emitter } from "./emitter.js";
import { erasedRecord } from "./erasure.js";
import { Listing, PAGE } from "./listing.js";
import { needsOf, newNeeds } from "./needs.js";

const KEPT_DECISIONS = 20;

/** @typedef {{conversation: string, wait: Wait, call?: ToolCall, resume: Resume}} Decision */

/**
 * Every conversation that an operator has access to, with its open waits, live. It emits `arrival`
 * when something begins to wait, but not for what a replay brings.
 * @extends {Emitter<"change" | "arrival">}
 */
export class Inbox extends Emitter {
  /**
   * How the waits that this inbox showed have ended, newest first. Once anything in their
   * conversation is redacted, they say only who decided which way.
   * @type {Decision[]}
   */
  decisions = [];
  /** @type {Need[]} What the last `arrival` was for. */
  arrived = [];
  /** Whether the first replay is over. */
  loaded = false;
  /** @type {import("./errors.js").TalkwayError | undefined} Why it is no longer live. */
  error;

  #client;
  #unsubscribe;
  /** @type {Map<string, Overview>} */
  #overviews = new Map();
  /** @type {Set<string>} From before the last reset. Each goes unless it is sent again. */
  #stale = new Set();
  /** @type {Set<string>} A page, or another node's last overview, may arrive after a deletion. */
  #deleted = new Set();
  /** @type {Set<Listing>} */
  #listings = new Set();
  /** @type {Listing | undefined} */
  #older;
  /** @type {{waiting: number, mine: number} | undefined} */
  #counts;
  #replayWasShort = false;
  #replaying = true;

  /** @param {import("./client.js").Talkway} client */
  constructor(client) {
    super();
    this.#client = client;
    this.#unsubscribe = client.subscribe("inbox", {
      onFrame: (frame) => this.#receive(frame),
      onEnd: (error) => {
        this.error = error;
        this.close();
        this.emit("change");
      },
    });
  }

  /** All that it holds, the most recently active first. */
  get conversations() {
    const time = (/** @type {Overview} */ overview) => Date.parse(overview.activeAt);
    return [...this.#overviews.values()].sort((a, b) => time(b) - time(a));
  }

  /** How much waits for staff, loaded or not, and how much of that is assigned to this person. */
  get counts() {
    if (this.#counts) return this.#counts;
    // A node of release 0.1 sends none.
    const needs = [...this.#overviews.values()].flatMap(needsOf);
    const mine = needs.filter(({ overview }) => overview.assignee === this.#client.actor?.id);
    return { waiting: needs.length, mine: mine.length };
  }

  /** Whether it shows the present: the client is online, and no replay is under way. */
  get live() {
    return this.#client.status === "online" && !this.#replaying;
  }

  /** Whether `loadOlder` may find more. */
  get more() {
    return this.#older ? !this.#older.complete : this.#replayWasShort;
  }

  /** @param {string} id */
  get(id) {
    return this.#overviews.get(id);
  }

  /**
   * The start of a list, kept whole until it is closed. Its changes are the inbox's.
   * @param {ListQuery} [query]
   */
  list(query = {}) {
    const listing = new Listing(query, {
      client: this.#client,
      overviews: this.#overviews,
      put: (overview) => this.#put(overview),
      onChange: () => this.#changed(),
      onClose: () => void this.#listings.delete(listing),
    });
    this.#listings.add(listing);
    listing.restart(this.loaded && !this.#replayWasShort);
    this.#changed();
    return listing;
  }

  /** Adds conversations that were active earlier. */
  async loadOlder() {
    const known = this.#overviews.size;
    // The first pages repeat what the subscription brought.
    while (this.more && this.#overviews.size <= known) {
      await (this.#older ??= this.list({ size: 0 })).showMore();
    }
  }

  close() {
    this.#unsubscribe();
    for (const listing of this.#listings) listing.close();
    this.#older = undefined;
  }

  /** @param {Frame} frame */
  #receive({ type, conversation, overview, more, waiting, mine }) {
    if (type === "ack") {
      this.#replaying = true;
    } else if (type === "reset") {
      this.#replaying = true;
      this.#replayWasShort = more;
      this.#counts = undefined;
      this.#stale = new Set(this.#overviews.keys());
      this.#deleted.clear();
      for (const listing of this.#listings) listing.restart(!more);
    } else if (type === "synced") {
      this.#replaying = false;
      this.loaded = true;
      this.#dropStale();
    } else if (type === "inbox-count") {
      this.#counts = { waiting, mine };
    } else if (type === "inbox" && overview) {
      const old = this.get(overview.id);
      if (this.#put(overview) && !this.#replaying) this.#announce(newNeeds(old, overview));
    } else if (type === "inbox") {
      this.#deleted.add(conversation);
      this.#remove(conversation);
    }
    this.#changed();
  }

  /** What the listings couldn't fetch again may have been erased while the client was away. */
  async #dropStale() {
    const stale = this.#stale;
    const loading = [...this.#listings].filter((listing) => listing.loading);
    if (loading.length) await Promise.all(loading.map((listing) => listing.fill()));
    if (stale !== this.#stale) return;
    for (const id of stale) this.#remove(id);
    this.#changed();
  }

  /** @param {Need[]} needs */
  #announce(needs) {
    if (!needs.length) return;
    this.arrived = needs;
    this.emit("arrival");
  }

  #changed() {
    if (this.#replaying) return;
    for (const listing of this.#listings) listing.fill();
    this.decisions = this.decisions.flatMap((decision) => {
      // One that is no longer listed may have been deleted or redacted, and nothing would say so.
      const overview = this.get(decision.conversation);
      return overview ? afterRedactions(decision, overview) : [];
    });
    this.emit("change");
  }

  /**
   * @param {Overview} overview
   * @returns {boolean} Whether it is the newest.
   */
  #put(overview) {
    const old = this.get(overview.id);
    // After a failover, the present may have a lower `seq` than what was held before the reset.
    const isNewer = this.#stale.delete(overview.id) || !old || old.seq < overview.seq;
    if (!isNewer || this.#deleted.has(overview.id)) return false;
    this.#overviews.set(overview.id, overview);
    for (const listing of this.#listings) listing.update(overview.id);
    this.#noteEnded(old, overview);
    return true;
  }

  /** @param {string} id */
  #remove(id) {
    this.#stale.delete(id);
    this.#overviews.delete(id);
    for (const listing of this.#listings) listing.update(id);
  }

  /**
   * @param {Overview | undefined} old
   * @param {Overview} current
   */
  async #noteEnded(old, current) {
    if (!old) return;
    const ended = old.waits.filter((wait) => !current.waits.some(({ id }) => id === wait.id));
    for (const wait of ended) this.#client.drafts.setForm(old.id, wait.id, undefined);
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
