/** @import { AckOf, Command, Content, FilePart, Frame, Handler } from "./wire.js" */
/** @import { JsonObject, LogRecord, SendMessage } from "./wire.js" */
/** @import { Talkway } from "./client.js" */
/** @import { Message, Pending } from "./outbox.js" */
import { Composer } from "./composer.js";
import { isWaiting } from "./editable.js";
import { Emitter } from "./emitter.js";
import { TalkwayError } from "./errors.js";
import { newId } from "./ids.js";
import { Replica } from "./replica.js";
import { deliveryOf } from "./steering.js";

/**
 * @typedef {{id?: string, causes?: string[], context?: JsonObject, traceparent?: string}}
 *   MessageOptions
 */
/** @typedef {NonNullable<SendMessage["whenBusy"]>} WhenBusy */
/** @typedef {MessageOptions & {whenBusy?: WhenBusy}} SendOptions */

const DIALOGUE = new Set(["user-message", "operator-message", "assistant-message", "notice"]);
const ASKING = new Set(["send-message", "append-message"]);

/**
 * A live conversation. It emits `draft` when only the draft grew, `progress` when only `progress`
 * changed, and `change` for all else.
 * @extends {Emitter<"change" | "draft" | "progress">}
 */
export class Conversation extends Emitter {
  /** @type {Pending[]} */
  pending = [];
  /** Whether the first replay is over. */
  loaded = false;
  /** @type {TalkwayError | undefined} Why it is no longer live, such as `forbidden` or `deleted`. */
  error;

  #client;
  #holders = 0;
  /** @type {(() => void)[]} What closing it undoes. */
  #cleanups;
  #replica = new Replica();
  /** @type {Promise<void> | undefined} */
  #loading;

  /**
   * @param {Talkway} client
   * @param {string} id
   * @param {() => void} onClose
   */
  constructor(client, id, onClose) {
    super();
    this.id = id;
    this.#client = client;
    // A client that has ended still holds what was typed.
    this.error = client.error;
    const unsubscribe = this.error ? () => {} : this.#subscribe();
    /** What this person is writing here, and what of theirs was refused. */
    this.composer = new Composer(client, this, (message) => this.#enqueue(message, true));
    const unlisten = client.outbox.on("change", () => this.#changed());
    this.#cleanups = [unsubscribe, unlisten, () => this.composer.close(), onClose];
    this.#changed();
  }

  get transcript() {
    return this.#replica.transcript;
  }

  /** The active run, the open waits, who handles it, and more. */
  get state() {
    return this.#replica.state;
  }

  /** The message being written. The record that replaces it has the same `id`. */
  get draft() {
    return this.#replica.draft;
  }

  /** How far each running call has said that it is, by the call's id. A change makes a new map. */
  get progress() {
    return this.#replica.progress;
  }

  /** Whether `loadOlder` has anything to load. */
  get more() {
    return this.#replica.more;
  }

  /**
   * How far a stored message has come: `queued` behind the active run, `steering` until that run
   * takes it, then `taken`. Nothing if it is withdrawn, or if no run is due to answer it.
   * @param {string} message
   */
  deliveryOf(message) {
    return deliveryOf(this.#replica, message);
  }

  /**
   * Stores a message and has it answered. `whenBusy` overrides the conversation's setting.
   * @param {Content} content
   * @param {SendOptions} [options]
   */
  send(content, options) {
    return this.submit({ type: "send-message", content, ...options });
  }

  /**
   * Stores a message and starts nothing.
   * @param {Content} content
   * @param {MessageOptions} [options]
   */
  append(content, options) {
    return this.submit({ type: "append-message", content, ...options });
  }

  /**
   * Replaces one of your messages and all that followed it, and has the new one answered. One that
   * waits behind a run is replaced alone, or else fails as `too_late` if a run has taken it since.
   * @param {string} message
   * @param {Content} content
   * @param {SendOptions} [options]
   */
  edit(message, content, options) {
    return this.submit({ type: "send-message", content, supersedes: message, ...options });
  }

  /**
   * Takes back one of your messages that waits behind a run.
   * @param {string} message
   */
  async withdraw(message) {
    // It must not overtake the message, which may still be in the outbox.
    await this.#unsent(message)?.reply;
    return this.request({ type: "withdraw-message", message });
  }

  /**
   * Posts as an app or an agent, in neither the user's voice nor the assistant's.
   * @param {Content} content
   * @param {Omit<MessageOptions, "context"> & {answer?: boolean}} [options] `answer` starts a run.
   */
  postNotice(content, options) {
    return this.submit({ type: "post-notice", content, ...options });
  }

  /**
   * Answers as an operator, while a human handles the conversation.
   * @param {Content} content
   * @param {Omit<MessageOptions, "context">} [options]
   */
  reply(content, options) {
    return this.submit({ type: "reply", content, ...options });
  }

  /**
   * @param {Content} content
   * @param {Omit<MessageOptions, "context">} [options]
   */
  addNote(content, options) {
    return this.submit({ type: "add-note", content, ...options });
  }

  /**
   * Queues a message's command. Unless it has `causes`, its cause is the message that its author
   * saw last, sent or not.
   * @template {string} Type
   * @param {Command & {type: Type, content: Content}} message
   * @returns {Promise<AckOf<Type>>}
   */
  submit(message) {
    return /** @type {Promise<AckOf<Type>>} */ (this.#enqueue(message, false));
  }

  /**
   * Stops a run. Its partial text stays.
   * @param {string} [run] The active one by default.
   */
  async cancel(run = this.state.run?.id) {
    if (!run) throw new TalkwayError("run_ended", "No run is active.");
    return this.request({ type: "cancel", run });
  }

  /**
   * Replaces the latest run's answer.
   * @param {string} [run] The latest one by default.
   */
  async regenerate(run = this.#latestRun()) {
    if (!run) throw new TalkwayError("invalid", "Nothing has been answered yet.");
    return this.request({ type: "regenerate", run });
  }

  /**
   * Decides or answers a wait. If another was first, the error's `resume` says who.
   * @param {string} wait
   * @param {"approve" | "deny" | "answer"} decision
   * @param {{value?: any, reason?: string, argumentsJson?: string}} [options] An approval is for
   *   `argumentsJson`, or else for what the model wrote. It is never filled in from the state,
   *   which may hold a correction that this person hasn't seen.
   */
  resume(wait, decision, options) {
    return this.request({ type: "resume", wait, decision, ...options });
  }

  /**
   * Whether the wait's run acts for this person. An owner stands in for the former ones that the
   * loaded pages name, as a visitor who has signed in is still the one who asked.
   * @param {{run: string}} wait
   */
  hasAsked(wait) {
    const { state, transcript } = this;
    const run = state.run?.id === wait.run ? state.run : transcript.get(wait.run)?.record;
    const { actor } = this.#client;
    if (!actor || !run || !("principal" in run)) return false;
    const asker = run.principal.id;
    if (asker === actor.id) return true;
    const namesAsker = (/** @type {LogRecord} */ it) => "owner" in it && it.owner === asker;
    return actor.id === state.owner && transcript.log().some(namesAsker);
  }

  /**
   * @param {Handler} to
   * @param {{assignee?: string, agent?: string, reason?: string}} [options]
   */
  handOver(to, options) {
    return this.request({ type: "hand-over", to, ...options });
  }

  /**
   * Rates an agent's or an operator's message, in place of this person's earlier feedback on it.
   * @param {string} record
   * @param {"up" | "down"} rating
   * @param {{comment?: string}} [options]
   */
  giveFeedback(record, rating, options) {
    return this.request({ type: "give-feedback", record, rating, ...options });
  }

  /**
   * This person's newest feedback on a message.
   * @param {string} record
   */
  ownFeedback(record) {
    const { actor } = this.#client;
    return this.transcript.feedbackOn(record).find(({ author }) => author.id === actor?.id);
  }

  /**
   * Changes what is given. An empty title removes it, and `metadata` is replaced as a whole.
   * @param {{title?: string, metadata?: JsonObject, owner?: string}} changes
   */
  update(changes) {
    return this.request({ type: "update-conversation", ...changes });
  }

  /**
   * It isn't part of `state`, and users get none.
   * @returns {Promise<JsonObject | undefined>}
   */
  async fetchMetadata() {
    return (await (await this.#client.fetch(`v1/conversations/${this.id}`)).json()).metadata;
  }

  /** Deletes it for everyone, and for good. */
  async delete() {
    await this.#client.fetch(`v1/conversations/${this.id}`, { method: "DELETE" });
  }

  /**
   * Sends any command about this conversation.
   * @template {string} Type
   * @param {Command & {type: Type}} command
   * @returns {Promise<AckOf<Type>>}
   */
  request(command) {
    return this.#client.request({ ...command, conversation: this.id });
  }

  /** Adds the page of records before the oldest one held. */
  loadOlder(limit = 100) {
    const replica = this.#replica;
    if (!replica.more || replica.first === undefined) return Promise.resolve();
    return (this.#loading ??= this.request({ type: "history", before: replica.first, limit })
      .then(({ records, more }) => replica.prepend(records, more))
      .finally(() => {
        this.#loading = undefined;
        this.#changed();
      }));
  }

  /**
   * @param {Blob & {name?: string}} file
   * @returns {Promise<FilePart>} A part for a message. Its `notice` says what the model won't get.
   */
  async upload(file) {
    const query = new URLSearchParams({ name: file.name ?? "file" });
    const headers = { "Content-Type": file.type || "application/octet-stream" };
    const path = `v1/conversations/${this.id}/files?${query}`;
    return (await this.#client.fetch(path, { method: "POST", headers, body: file })).json();
  }

  /** @param {FilePart} part */
  async download({ fileId }) {
    return (await this.#client.fetch(`v1/conversations/${this.id}/files/${fileId}`)).blob();
  }

  /** Counts one more holder, who must `close` it too. */
  retain() {
    this.#holders++;
    return this;
  }

  /** Stops following it, once each holder has. Pending messages are still sent. */
  close() {
    if (--this.#holders === 0) for (const cleanup of this.#cleanups) cleanup();
  }

  #subscribe() {
    return this.#client.subscribe(`conversations/${this.id}`, {
      onFrame: (frame) => this.#receive(frame),
      onEnd: (error) => {
        this.error = error;
        if (error.code === "deleted") this.#startOver();
        this.emit("change");
      },
    });
  }

  /**
   * @param {Message} message
   * @param {boolean} keep
   */
  #enqueue(message, keep) {
    const causes = message.causes ?? (message.supersedes ? [message.supersedes] : this.#lastSeen());
    const command = { ...message, id: message.id ?? newId(), conversation: this.id, causes };
    // A person's reply must not take a message that they haven't seen out of the inbox.
    if (keep && message.type === "reply") Object.assign(command, { seenSeq: this.#replica.last });
    // If a run takes the message first, the edit must not end that run.
    const ifWaiting =
      message.ifWaiting ??
      this.#unsent(message.supersedes)?.command.ifWaiting ??
      isWaiting(this.state.editable, message.supersedes);
    if (ifWaiting) Object.assign(command, { ifWaiting });
    const upTo = keep && message.supersedes && !ifWaiting ? this.#lastAsked() : undefined;
    const reply = this.#client.outbox.send({ command, upTo }, keep);
    this.#changed();
    return reply;
  }

  /** @param {Frame} frame */
  #receive(frame) {
    if (frame.type === "reset") this.#startOver();
    this.#replica.apply(frame);
    if (this.#replica.replaying) return;
    this.loaded = true;
    if (frame.type === "delta") this.emit("draft");
    else if (frame.type === "progress") this.emit("progress");
    else this.#changed();
    // After a failure the reader can still load them, and the next connection tries again.
    if (frame.type === "synced") this.#loadWaiting().catch(() => {});
  }

  /** A waiting message stands last, though a long run may have left it pages behind. */
  async #loadWaiting() {
    const isMissing = (/** @type {string} */ id) => !this.transcript.get(id);
    while (this.#holders && this.more && this.state.editable?.waiting?.some(isMissing)) {
      const { first } = this.#replica;
      await this.loadOlder();
      if (this.#replica.first === first) return;
    }
  }

  /** @param {string | undefined} id */
  #unsent(id) {
    return this.pending.find(({ command }) => command.id === id);
  }

  #startOver() {
    this.#replica = new Replica();
    // These were stored, so a replay has them unless they are gone.
    this.pending = this.pending.filter((item) => item.seq === undefined);
  }

  #changed() {
    // An `ack` can come before its record.
    const acknowledged = this.pending.filter((item) => item.seq !== undefined);
    this.pending = [...acknowledged, ...this.#client.outbox.pendingIn(this.id)].filter(
      ({ command, seq = Infinity }) => seq > this.#replica.last && !this.transcript.get(command.id),
    );
    this.emit("change");
  }

  /** Empty for a conversation's first message, and nothing where that isn't known yet. */
  #lastSeen() {
    // The edit of a waiting message may come too late, which is no reason to refuse the next.
    const unsent = this.pending.findLast(
      ({ command }) => command.type !== "add-note" && !command.ifWaiting,
    );
    const seen = this.transcript.entries.findLast(({ record }) => DIALOGUE.has(record.kind));
    const id = unsent?.command.id ?? seen?.record.id;
    return id ? [id] : this.loaded ? [] : undefined;
  }

  #lastAsked() {
    const unsent = this.pending.findLast(({ command }) => ASKING.has(command.type));
    const stored = this.transcript.log().findLast(({ kind }) => kind === "user-message");
    return unsent?.command.id ?? stored?.id;
  }

  #latestRun() {
    const ended = this.transcript.log().findLast((record) => record.kind === "run-ended");
    return this.state.editable?.run ?? this.state.run?.id ?? ended?.run;
  }
}
