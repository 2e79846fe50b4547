// A message is pending from the moment that its author sends it, and ends as stored or as failed.
// One that is kept outlives the tab in either state. Each tab of its author sends what is pending,
// under the same id, so it is stored once. Nothing sends what has failed.

/** @import { Ack, Command, Content, HistoryAck } from "./wire.js" */
import { Emitter } from "./emitter.js";
import { TalkwayError } from "./errors.js";

/** @typedef {Command & {content: Content}} Message */
/** @typedef {Message & {id: string}} MessageCommand */

/**
 * A message of yours that is not in the transcript yet.
 * @typedef {object} Pending
 * @property {MessageCommand} command
 * @property {Promise<Ack>} reply
 * @property {number} [seq] Set once it is acknowledged.
 */

/**
 * @typedef {object} Item
 * @property {MessageCommand} command
 * @property {string} [upTo] For an edit: the newest user message that its author meant to replace.
 */
/** @typedef {{code: string, message: string, resetsAt?: string, hook?: string}} Refusal */
/** @typedef {Item & {order: number, error?: Refusal}} Kept */
/** @typedef {Kept & {error: Refusal}} Failed */

const FOLDER = "outbox/";
/** Another tab has this long to send its own. A tab that wakes must first hear what became of it. */
const ADOPTION_MS = 2000;

/** @extends {Emitter<"change">} */
export class Outbox extends Emitter {
  /** @type {Failed[]} The kept messages that were refused, oldest first. */
  failed = [];

  #requests;
  #saved;
  /** @type {Map<string, {pending: Pending, stop: AbortController}>} */
  #sending = new Map();
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #adoption;

  /**
   * @param {import("./requests.js").Requests} requests
   * @param {import("./saved.js").Saved} saved
   */
  constructor(requests, saved) {
    super();
    this.#requests = requests;
    this.#saved = saved;
    saved.on("change", () => this.#sync());
  }

  /** @param {string} conversation */
  pendingIn(conversation) {
    const all = Array.from(this.#sending.values(), ({ pending }) => pending);
    return all.filter(({ command }) => command.conversation === conversation);
  }

  /**
   * @param {Item} item
   * @param {boolean} keep
   */
  send(item, keep) {
    const twin = this.#sending.get(item.command.id)?.pending;
    if (twin && JSON.stringify(twin.command.content) === JSON.stringify(item.command.content)) {
      return twin.reply;
    }
    if (twin) {
      return Promise.reject(
        new TalkwayError("id_conflict", `The id ${item.command.id} is in use.`),
      );
    }
    if (keep) {
      // What another tab has written earlier goes first.
      this.resume();
      this.#keep(item);
    }
    return this.#start(item);
  }

  /**
   * Keeps a message as failed, without sending it.
   * @param {MessageCommand} command
   * @param {Refusal} error
   */
  refuse(command, error) {
    this.#keep({ command, error: refusalOf(error) });
  }

  /** @param {string} id A failed message. */
  discard(id) {
    if (!this.#saved.get(FOLDER + id)?.error) return;
    this.#saved.set(FOLDER + id, undefined);
    this.#sync();
  }

  /** Sends what an earlier tab or another one has left pending. */
  resume() {
    clearTimeout(this.#adoption);
    this.#adoption = undefined;
    for (const kept of this.#kept()) if (this.#isOrphan(kept)) this.#start(kept);
  }

  /**
   * Stops sending. What is kept stays pending in the storage, for its author's return.
   * @param {TalkwayError} error
   */
  suspend(error) {
    for (const id of this.#sending.keys()) this.#withdraw(id, error);
  }

  /** @param {Omit<Kept, "order">} item */
  #keep(item) {
    const order = Math.max(Date.now(), ...this.#kept().map((other) => other.order + 1));
    this.#saved.set(FOLDER + item.command.id, { ...item, order });
  }

  /** @param {Kept} kept */
  #isOrphan({ command, error }) {
    return !error && !this.#sending.has(command.id);
  }

  /** @returns {Kept[]} */
  #kept() {
    return this.#saved
      .under(FOLDER)
      .map(([, kept]) => kept)
      .sort((a, b) => a.order - b.order);
  }

  /** Follows the storage, which an earlier tab or another one may have written. */
  #sync() {
    const kept = this.#kept();
    for (const { command, error } of kept) {
      if (error) this.#withdraw(command.id, new TalkwayError(error.code, error.message, error));
    }
    for (const id of this.#requests.closed ? this.#sending.keys() : []) {
      // Another tab has sent it.
      if (!this.#saved.get(FOLDER + id)) this.#withdraw(id, new TalkwayError("closed", "Closed."));
    }
    if (kept.some((item) => this.#isOrphan(item))) {
      this.#adoption ??= setTimeout(() => this.resume(), ADOPTION_MS);
    }
    const failed = /** @type {Failed[]} */ (kept.filter(({ error }) => error));
    if (failed.length === this.failed.length && failed.every((it) => this.failed.includes(it))) {
      return;
    }
    this.failed = failed;
    this.emit("change");
  }

  /** @param {Item} item */
  #start(item) {
    const { command } = item;
    const stop = new AbortController();
    /** @type {Pending} */
    const pending = { command, reply: this.#deliver(item, stop.signal) };
    this.#sending.set(command.id, { pending, stop });
    pending.reply.then(
      ({ seq }) => {
        pending.seq = seq;
        if (!stop.signal.aborted) this.#settle(command.id);
      },
      (error) => stop.signal.aborted || this.#settle(command.id, error),
    );
    this.emit("change");
    return pending.reply;
  }

  /**
   * @param {Item} item
   * @param {AbortSignal} signal
   */
  async #deliver({ command, upTo }, signal) {
    const earlier = [...(command.causes ?? []), upTo].map((id) => this.#sending.get(id ?? ""));
    // It waits here rather than in the gateway, which holds a command for a few seconds only.
    await Promise.all(earlier.map((other) => other?.pending.reply)).catch((error) => {
      if (this.#requests.closed) throw error;
      throw new TalkwayError("missing_cause", "The message before it was not sent.");
    });
    if (upTo && !(await this.#isCurrent(command, upTo))) {
      throw new TalkwayError("too_late", "This edit would replace messages that came after it.");
    }
    signal.throwIfAborted();
    return this.#requests.request(command);
  }

  /**
   * An edit may wait for days, while its author writes on from another device.
   * @param {MessageCommand} edit
   * @param {string} upTo
   */
  async #isCurrent({ id, conversation }, upTo) {
    /** @type {string | undefined} */
    let newest;
    for (let before, more = true; more;) {
      const asked = this.#requests.request({ type: "history", conversation, before });
      /** @type {HistoryAck} */
      const page = /** @type {any} */ (await asked);
      for (const record of page.records.toReversed()) {
        if (record.kind === "user-message") newest ??= record.id;
        // It is stored already, and a resend only fetches its `ack`.
        if (record.id === id) return true;
        if (record.id === upTo) return newest === upTo;
      }
      [before, more] = [page.records[0]?.seq, page.more];
    }
    return false;
  }

  /**
   * @param {string} id
   * @param {TalkwayError} [error]
   */
  #settle(id, error) {
    const kept = this.#saved.get(FOLDER + id);
    // A client that has ended refuses nothing: the next one sends it.
    if (error && kept && this.#requests.closed) return;
    this.#sending.delete(id);
    const refusal = error && refusalOf(error);
    this.#saved.set(FOLDER + id, kept && refusal && { ...kept, error: refusal });
    this.#sync();
    this.emit("change");
  }

  /**
   * @param {string} id
   * @param {TalkwayError} error
   */
  #withdraw(id, error) {
    const sending = this.#sending.get(id);
    if (!sending) return;
    this.#sending.delete(id);
    sending.stop.abort(error);
    this.#requests.withdraw(id, error);
    this.emit("change");
  }
}

/**
 * What is kept of an error.
 * @param {Refusal} error
 * @returns {Refusal}
 */
export function refusalOf({ code, message, resetsAt, hook }) {
  return { code, message, ...(resetsAt && { resetsAt }), ...(hook && { hook }) };
}
