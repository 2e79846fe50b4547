/** @import { ChatStatus } from "ai" */
/** @import { Pending, Talkway } from "../lib/index.js" */
/** @import { Turn, UiMessage } from "./messages.js" */
import { runOfAnswer } from "./answer.js";
import { Callbacks } from "./callbacks.js";
import { Files } from "./files.js";
import { areSame, messageWith, Projection } from "./messages.js";
import { Sender } from "./sender.js";
import { Waits } from "./waits.js";

/** @typedef {Omit<import("./index.js").TalkwayChatOptions<any>, "client" | "id">} Options */

/** As many as a page of the adapter's history has. */
export const PAGE_RECORDS = 1000;

/** One component's view of a conversation, from its mounting to its unmounting. */
export class Session {
  isOpen = true;
  loaded = false;
  /** @type {UiMessage[]} */
  messages = [];
  /** @type {ChatStatus} */
  status = "ready";
  /** @type {Error | undefined} */
  error;
  /** @type {string | undefined} The id of the newest message that this page has tried to send. */
  lastSent;
  callbacks = new Callbacks(this);

  #client;
  #onChange;
  #unlisten;
  #initial;
  #files;
  #projection = new Projection();
  /** @type {UiMessage[]} Without the draft. */
  #projected = [];
  /** @type {UiMessage[] | undefined} What `setMessages` has put in their place. */
  #replaced;
  /** @type {Turn | undefined} */
  #lastTurn;
  /** @type {Map<string, Turn>} By message. */
  #turns = new Map();
  /** Whether the error is still true. */
  #errorStands = () => true;
  /** @type {WeakSet<Pending>} */
  #watched = new WeakSet();
  /** @type {(() => void)[]} */
  #awaitingRest = [];
  /** @type {Promise<void> | undefined} */
  #firstPage;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #throttled;

  /**
   * @param {Talkway} client
   * @param {string} id
   * @param {() => Options} options Callbacks change with each render.
   * @param {() => void} onChange
   */
  constructor(client, id, options, onChange) {
    this.#client = client;
    this.#onChange = onChange;
    this.#initial = /** @type {UiMessage[]} */ (options().messages ?? []);
    this.options = options;
    const conversation = (this.conversation = client.conversation(id));
    this.waits = Waits.of(client, conversation);
    this.#files = new Files(conversation, this.refresh);
    this.sender = new Sender(client, conversation, this.#files, this.refresh);
    this.#unlisten = [
      conversation.on("change", () => {
        this.#files.retry();
        this.refresh();
      }),
      conversation.on("draft", () => this.#drawToken()),
      conversation.on("progress", onChange),
      conversation.composer.on("change", onChange),
      this.waits.on("change", this.refresh),
      client.on("change", this.refresh),
    ];
  }

  /** Stops no run. */
  close() {
    this.isOpen = false;
    clearTimeout(this.#throttled);
    for (const unlisten of this.#unlisten) unlisten();
    for (const resolve of this.#awaitingRest.splice(0)) resolve();
    this.conversation.close();
  }

  refresh = () => {
    if (!this.isOpen) return;
    const { conversation, waits } = this;
    this.#loadFirstPage();
    this.#watchPending();
    if (!this.#errorStands()) this.error = undefined;
    const reader = {
      isAsked: waits.isAsked,
      decisionOn: waits.decisionOn,
      urlOf: this.#files.urlOf,
    };
    const turns = this.#projection.turns(conversation.transcript, conversation.more, reader);
    const isKnown = conversation.loaded || conversation.error;
    const stored = isKnown ? turns.map(({ message }) => message) : this.#initial;
    const { unsent } = this.sender;
    const projected = this.#projection.withUnsent(
      stored,
      unsent,
      this.#client.actor,
      reader,
      (id) => messageWith(turns, id),
    );
    this.#files.sweep();
    if (!areSame(projected, this.#projected)) this.#replaced = undefined;
    [this.#projected, this.#lastTurn] = [projected, turns.at(-1)];
    this.#turns = new Map(turns.map((turn) => [turn.message.id, turn]));
    this.#draw();
    this.callbacks.tell(turns);
  };

  /** @param {UiMessage[]} messages They stay until the conversation's own next change. */
  replaceMessages(messages) {
    this.#replaced = messages;
    for (const { command } of this.sender.unsent) {
      if (!messages.some(({ id }) => id === command.id)) this.sender.discard(command.id);
    }
    this.#draw();
  }

  /** @param {string} id As it is without `setMessages`. */
  projected(id) {
    return this.#projected.find((message) => message.id === id);
  }

  /**
   * The ids of a message's records that can be rated: an operator's reply, or a run's steps.
   * @param {string} id
   */
  answersIn(id) {
    const records = this.#turns.get(id)?.records ?? [];
    const answers = records.filter(
      ({ kind }) => kind === "assistant-message" || kind === "operator-message",
    );
    return answers.map((record) => record.id);
  }

  /**
   * @param {Error} error
   * @param {() => boolean} [stands] It is cleared once this says no.
   */
  fail(error, stands = () => true) {
    if (!this.isOpen || error === this.error) return;
    [this.error, this.#errorStands] = [error, stands];
    queueMicrotask(() => this.options().onError?.(error));
    this.#draw();
  }

  clearError() {
    this.error = undefined;
    this.#draw();
  }

  /** @returns {Promise<void>} Resolves once nothing is being sent or answered. */
  rest() {
    if (!this.isOpen) return Promise.resolve();
    return new Promise((resolve) => {
      this.#awaitingRest.push(resolve);
      this.refresh();
    });
  }

  #drawToken() {
    if (this.#throttled) return;
    const { throttle } = this.options();
    const { draft } = this.conversation;
    this.#draw();
    if (!throttle) return;
    this.#throttled = setTimeout(() => {
      this.#throttled = undefined;
      if (this.conversation.draft !== draft) this.#drawToken();
    }, throttle);
  }

  #draw() {
    const shown = this.#replaced ?? this.#projected;
    const messages = this.#projection.withDraft(shown, this.conversation.draft);
    if (!areSame(messages, this.messages)) this.messages = messages;
    const activity = this.#activity();
    this.status = activity ?? (this.error ? "error" : "ready");
    this.#onChange();
    if (!activity) for (const resolve of this.#awaitingRest.splice(0)) resolve();
  }

  /** A run that waits for a person shows none, so that they can answer it or write on. */
  #activity() {
    const { state, draft, error } = this.conversation;
    if (error) return undefined;
    if (draft) return "streaming";
    if (state.run && !state.waits.some(({ blocking }) => blocking)) {
      const answer = this.#projected.findLast(({ id }) => runOfAnswer(id) === state.run?.id);
      return answer?.parts.length ? "streaming" : "submitted";
    }
    const isDeciding = this.waits.asked.some(this.waits.decisionOn);
    return isDeciding || this.sender.isSending || this.#isRunDue() ? "submitted" : undefined;
  }

  /** The gateway stores a waiting message's run at once, but its records come one by one. */
  #isRunDue() {
    const { state, transcript } = this.conversation;
    const last = this.#lastTurn?.records[0];
    if (state.run || state.handler === "human") return false;
    if (last?.kind !== "user-message" && last?.kind !== "notice") return false;
    const newest = transcript.log().at(-1);
    return last.answer && !last.redacted && (newest === last || newest?.kind === "run-ended");
  }

  /** A message may also come from the composer, another component or an earlier tab. */
  #watchPending() {
    const { pending, composer } = this.conversation;
    for (const item of pending.filter((each) => !this.#watched.has(each))) {
      this.#watched.add(item);
      this.lastSent = item.command.id;
      this.error = undefined;
      const isFailed = () => composer.failed.some(({ command }) => command.id === item.command.id);
      item.reply.catch((error) => this.fail(error, isFailed() ? isFailed : undefined));
    }
  }

  /** A subscription begins with few records. */
  #loadFirstPage() {
    const { conversation } = this;
    if (this.loaded || this.#firstPage || !conversation.loaded) return;
    const lacking = PAGE_RECORDS - conversation.transcript.log().length;
    this.loaded = !conversation.more || lacking <= 0;
    if (this.loaded) return;
    const done = () => {
      this.loaded = true;
      this.refresh();
    };
    this.#firstPage = conversation.loadOlder(lacking).then(done, done);
  }
}
