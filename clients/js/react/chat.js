/** @import { ChatRequestOptions } from "ai" */
/** @import { JsonObject, Talkway } from "../lib/index.js" */
/** @import { TalkwayBody, TalkwayChat } from "./index.js" */
/** @import { UiMessage } from "./messages.js" */
/** @import { Options } from "./session.js" */
import { convertFileListToFileUIParts, InvalidArgumentError } from "ai";
import { allowsEdit, allowsWithdraw } from "../lib/editable.js";
import { TalkwayError } from "../lib/errors.js";
import { newId } from "../lib/ids.js";
import { PAGE_RECORDS, Session } from "./session.js";

/** @typedef {TalkwayChat<any>} Helpers */

const COMMAND_ID = /^(?!tw_)[\w.:-]{1,128}$/;
const LONGEST_REASON = 4096;
/** @type {ReadonlyMap<string, string>} */
const NO_PROGRESS = new Map();

/** `useChat`'s helpers over a conversation, and a store for React. Making one joins nothing. */
export class Chat {
  #client;
  #id;
  #options;
  #snapshot;
  /** @type {Session | undefined} */
  #session;
  /** @type {Set<() => void>} */
  #listeners = new Set();

  /**
   * @param {Talkway} client
   * @param {string} id
   * @param {Options} options
   */
  constructor(client, id, options) {
    this.#client = client;
    this.#id = id;
    this.#options = options;
    this.#snapshot = this.#read();
  }

  /** @param {Options} options */
  configure(options) {
    this.#options = options;
  }

  /** Joins the conversation. Returns the way to leave it, which stops no run. */
  open() {
    const session = (this.#session = this.#join(() => this.#publish()));
    session.refresh();
    return () => {
      session.close();
      this.#session = undefined;
    };
  }

  /** @param {() => void} listener */
  subscribe = (listener) => {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  };

  snapshot = () => this.#snapshot;

  /** @type {Helpers["sendMessage"]} */
  sendMessage = async (/** @type {JsonObject | undefined} */ message, options) => {
    if (!message) return this.#act((session) => this.#sendShown(session, options));
    const { text, files = [], messageId, id, role = "user" } = message;
    if (messageId) this.#requireQuestion(messageId);
    const attached = Array.isArray(files) ? files : await convertFileListToFileUIParts(files);
    const parts = message.parts ?? [...attached, ...(text == null ? [] : [{ type: "text", text }])];
    return this.#ask(async ({ sender }) => {
      if (role !== "user") throw new TalkwayError("invalid", "Only a user's message can be sent.");
      if (messageId) await sender.edit(messageId, parts, this.#fields(options));
      else await sender.send(parts, this.#fields(options, id));
    });
  };

  /** @type {Helpers["regenerate"]} */
  regenerate = async ({ messageId, ...options } = {}) => {
    // What failed some time ago is sent again only by its id, since it may be an edit.
    const messages = this.#snapshot.messages
      .filter(({ metadata }) => !metadata?.notice)
      .filter((it) => !hasFailed(it) || it.id === messageId || this.#hasJustFailed(it));
    const index = messageId
      ? messages.findIndex(({ id }) => id === messageId)
      : messages.length - 1;
    if (index < 0) throw notFound(messageId);
    const target = messages[index];
    const question = messages.slice(0, index + 1).findLast(({ role }) => role === "user");
    return this.#ask(async (session) => {
      if (target === question && (await this.#sendIfUnsent(session, target, options))) return;
      await session.sender.regenerate(question, target === question ? undefined : target);
    });
  };

  /** @type {Helpers["addToolApprovalResponse"]} */
  addToolApprovalResponse = async ({ id, approved, reason, argumentsJson }) => {
    const decision = approved ? "approve" : "deny";
    const fields = { reason, argumentsJson: approved ? argumentsJson : undefined };
    this.#act(({ waits }) => waits.decide(id, { decision, ...fields }));
  };

  /** @type {Helpers["addToolOutput"]} */
  addToolOutput = async ({ toolCallId, state, output, errorText }) => {
    const wait = this.#session?.waits.asked.find(({ id, call = id }) => call === toolCallId);
    if (!wait || wait.reason === "approval") return;
    this.#act(({ waits }) =>
      state === "output-error"
        ? waits.decide(wait.id, { decision: "deny", reason: errorText.slice(0, LONGEST_REASON) })
        : waits.decide(wait.id, { decision: "answer", value: output }),
    );
  };

  /** @type {Helpers["setMessages"]} */
  setMessages = (given) => {
    const messages = typeof given === "function" ? given(this.#snapshot.messages) : given;
    this.#session?.replaceMessages([...messages]);
  };

  /** @param {string} text It renders at once, or a controlled input would lose its caret. */
  setInput = (text) => {
    this.#session?.conversation.composer.update({ text });
    this.#publish();
  };

  /** @param {string} id */
  canEdit = (id) => Boolean(this.#editable(id));

  /** @param {string} id */
  startEdit = (id) => {
    const record = this.#editable(id);
    if (record) this.#session?.conversation.composer.edit(record);
  };

  /** @param {string} id */
  deliveryOf = (id) => this.#session?.conversation.deliveryOf(id);

  /** @param {string} id */
  canWithdraw = (id) => {
    const { actor } = this.#client;
    const conversation = this.#session?.conversation;
    const record = conversation?.transcript.get(id)?.record;
    return Boolean(actor && record && allowsWithdraw(conversation.state.editable, actor, record));
  };

  /** @param {string} id */
  withdraw = (id) =>
    this.#try(({ conversation, sender }) => conversation.withdraw(sender.newestVersionOf(id)));

  /** @type {Helpers["giveFeedback"]} */
  giveFeedback = (messageId, rating, options) =>
    this.#try(async (session) => {
      const record = session.answersIn(messageId).at(-1);
      if (!record) throw new TalkwayError("invalid", `${messageId} is no stored answer.`);
      await session.conversation.giveFeedback(record, rating, options);
    });

  /** @type {Helpers["feedbackOn"]} An answer may have gained a step since it was rated. */
  feedbackOn = (messageId) => {
    const session = this.#session;
    const given = session?.answersIn(messageId).map((id) => session.conversation.ownFeedback(id));
    return given?.findLast((feedback) => feedback?.rating);
  };

  /** @param {string} title */
  rename = (title) => this.#try(({ conversation }) => conversation.update({ title }));

  stop = () => this.#try(({ sender }) => sender.stop());

  clearError = () => this.#session?.clearError();

  /** The subscription follows each run already. */
  resumeStream = () => this.#act(async () => {});

  loadOlder = () => this.#try(({ conversation }) => conversation.loadOlder(PAGE_RECORDS));

  /**
   * For what brings no answer. A refusal becomes `error`.
   * @param {(session: Session) => Promise<unknown>} action
   */
  async #try(action) {
    const session = this.#session;
    if (session) await action(session).catch((error) => session.fail(error));
  }

  /** @param {() => void} onChange */
  #join(onChange) {
    return new Session(this.#client, this.#id, () => this.#options, onChange);
  }

  /**
   * As in `useChat`, a refusal becomes `error`, and the promise lasts as long as the answer.
   * @param {(session: Session) => Promise<unknown>} action
   */
  async #act(action) {
    // A child's effect runs before this component's own, and a timer may outlive both.
    const session = this.#session ?? this.#join(() => {});
    const isTemporary = session !== this.#session;
    try {
      session.clearError();
      await action(session);
      if (!isTemporary) await session.rest();
    } catch (error) {
      session.fail(/** @type {Error} */ (error));
    } finally {
      if (isTemporary) session.close();
    }
  }

  /**
   * A request that starts no run has finished too, and a program may be waiting to hear so.
   * @param {(session: Session) => Promise<unknown>} action
   */
  #ask(action) {
    return this.#act(async (session) => {
      try {
        await action(session);
      } catch (error) {
        session.fail(/** @type {Error} */ (error));
        queueMicrotask(() => session.callbacks.tellUnanswered({ isError: true }));
        throw error;
      }
      const { handler } = session.conversation.state;
      if (handler === "human") session.callbacks.tellUnanswered({ finishReason: "stop" });
    });
  }

  /**
   * @param {Session} session
   * @param {ChatRequestOptions} [options]
   */
  async #sendShown(session, options) {
    const last = session.messages.at(-1);
    if (last?.role === "user") await this.#sendIfUnsent(session, last, options);
  }

  /**
   * Sends a message that has failed, or that `setMessages` has added or reworded.
   * @param {Session} session
   * @param {UiMessage} message
   * @param {ChatRequestOptions} [options]
   * @returns {Promise<boolean>} False if the gateway had it as it is.
   */
  async #sendIfUnsent(session, { id, parts }, options) {
    const { sender } = session;
    const known = session.projected(id);
    if (!known) await sender.send(parts, this.#fields(options, id));
    else if (JSON.stringify(known.parts) !== JSON.stringify(parts)) {
      await sender.edit(id, parts, this.#fields(options));
    } else if (hasFailed(known)) await sender.retry(id);
    else return Boolean(known.metadata?.delivery);
    return true;
  }

  /** @param {string} id */
  #editable(id) {
    const { actor } = this.#client;
    const conversation = this.#session?.conversation;
    const record = conversation?.transcript.get(id)?.record;
    if (!actor || record?.kind !== "user-message" || record.redacted) return undefined;
    return allowsEdit(conversation?.state.editable, actor, record) ? record : undefined;
  }

  /** @param {UiMessage} message */
  #hasJustFailed({ id, metadata }) {
    if (id === this.#session?.lastSent) return true;
    return metadata?.error.message === this.#snapshot.error?.message;
  }

  /** @param {string} id */
  #requireQuestion(id) {
    const ids = [id, this.#session?.sender.newestVersionOf(id)];
    const { messages } = this.#snapshot;
    if (!messages.some((it) => ids.includes(it.id) && it.role === "user")) throw notFound(id);
  }

  /**
   * @param {ChatRequestOptions} [options]
   * @param {string} [id]
   */
  #fields(options, id = this.#options.generateId?.()) {
    const { context, whenBusy } = /** @type {TalkwayBody} */ (options?.body ?? {});
    return { id: id && COMMAND_ID.test(id) ? id : newId(), context, whenBusy };
  }

  #publish() {
    this.#snapshot = this.#read();
    for (const listener of this.#listeners) listener();
  }

  #read() {
    const session = this.#session;
    const conversation = session?.conversation;
    return {
      messages: session?.messages ?? /** @type {UiMessage[]} */ (this.#options.messages ?? []),
      status: session?.status ?? "ready",
      error: session?.error,
      connection: this.#client.status,
      loaded: session?.loaded ?? false,
      more: conversation?.more ?? false,
      state: conversation?.state,
      progress: conversation?.progress ?? NO_PROGRESS,
      title: conversation?.error ? undefined : conversation?.state.title,
      refusal: conversation?.error ?? this.#client.error,
      composer: conversation?.composer,
      input: conversation?.composer.draft.text ?? "",
    };
  }
}

/** @param {UiMessage} message */
function hasFailed({ metadata }) {
  return metadata?.delivery === "failed";
}

/** @param {string | undefined} value */
function notFound(value) {
  const message = `There is no such message to send again: ${value}.`;
  return new InvalidArgumentError({ parameter: "messageId", value, message });
}
