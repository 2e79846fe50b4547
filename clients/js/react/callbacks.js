/** @import { DataUIPart, FinishReason } from "ai" */
/** @import { Conversation, LogRecord, RunEnded, Wait } from "../lib/index.js" */
/** @import { Turn, UiMessage } from "./messages.js" */
/** @import { Session } from "./session.js" */
import { validateUIMessages } from "ai";
import { TalkwayError } from "../lib/errors.js";
import { newId } from "../lib/ids.js";
import { parsed, QUESTION_TOOL } from "./answer.js";

/** Tells `useChat`'s callbacks of what happens while a component watches, and not of the history. */
export class Callbacks {
  #session;
  /** @type {number | undefined} The newest `seq` that they know of. */
  #told;
  /** @type {Map<string, UiMessage>} The messages as they were then. */
  #messages = new Map();
  /** @type {Set<string>} The waits whose calls `onToolCall` has had. */
  #offered = new Set();

  /** @param {Session} session */
  constructor(session) {
    this.#session = session;
  }

  /** @param {Turn[]} turns */
  tell(turns) {
    const { conversation } = this.#session;
    if (!conversation.loaded) return;
    const [told, before] = [this.#told ?? Infinity, this.#messages];
    this.#told = conversation.transcript.log().at(-1)?.seq ?? 0;
    this.#messages = new Map(turns.map(({ message }) => [message.id, message]));
    for (const { message, records } of turns) {
      const news = records.filter(({ seq }) => seq > told);
      if (!news.length) continue;
      this.#tellData(message, before.get(message.id));
      const ended = news.find((record) => record.kind === "run-ended");
      if (ended) this.#tellEnd(message, ended, records);
      else if (this.#isPause(news)) this.#finish(message, { finishReason: "tool-calls" });
    }
    this.#offerCalls();
  }

  /** @param {{isError?: boolean, finishReason?: FinishReason}} how */
  tellUnanswered(how) {
    this.#finish({ id: newId(), role: "assistant", parts: [] }, how);
  }

  /**
   * @param {UiMessage} message
   * @param {UiMessage} [before]
   */
  #tellData({ id, parts }, before) {
    for (const [index, part] of parts.entries()) {
      if (!part.type.startsWith("data-")) continue;
      const known = part.id ? before?.parts.find((it) => it.id === part.id) : before?.parts[index];
      if (JSON.stringify(known) === JSON.stringify(part)) continue;
      this.#call(async ({ onData, dataPartSchemas: dataSchemas }) => {
        const messages = [{ id, role: "assistant", parts: [part] }];
        if (dataSchemas?.[part.type.slice(5)]) await validateUIMessages({ messages, dataSchemas });
        onData?.(/** @type {DataUIPart<any>} */ (part));
      });
    }
  }

  /**
   * @param {UiMessage} message
   * @param {RunEnded} ended
   * @param {LogRecord[]} records The run's.
   */
  #tellEnd(message, { id, outcome, error }, records) {
    if (error) {
      const { conversation } = this.#session;
      const words = `${error.code}: ${error.message || "The run failed."}`;
      const ending = conversation.transcript.get(id)?.record;
      // Its words can be erased, and the next run makes it old news.
      const stands = () => !conversation.state.run && isUnchanged(conversation, ending);
      this.#session.fail(new TalkwayError(error.code, words, { resetsAt: error.resetsAt }), stands);
      return this.#finish(message, { isError: true });
    }
    const last = records.findLast((record) => record.kind === "assistant-message");
    const whole = last?.status === "truncated" ? "length" : "stop";
    this.#finish(message, { finishReason: outcome === "cancelled" ? "interrupted" : whole });
  }

  /** @param {LogRecord[]} news Whether they bring a step's first question for this person. */
  #isPause(news) {
    const first = this.#session.waits.asked.find(({ blocking }) => blocking);
    return news.some(({ id }) => id === first?.id);
  }

  /**
   * @param {UiMessage} message
   * @param {{isError?: boolean, finishReason?: FinishReason}} how
   */
  #finish(message, how) {
    const { messages } = this.#session;
    const event = { message, messages, isAbort: false, isDisconnect: false, isError: false };
    this.#call(({ onFinish }) => onFinish?.({ ...event, ...how }));
  }

  #offerCalls() {
    const { waits, conversation } = this.#session;
    for (const wait of waits.asked) {
      if (wait.reason === "approval" || this.#offered.has(wait.id)) continue;
      this.#offered.add(wait.id);
      const toolCall = toolCallOf(conversation, wait);
      waits.offer(wait, () => this.#call(({ onToolCall }) => onToolCall?.({ toolCall })));
    }
  }

  /** @param {(options: import("./session.js").Options) => unknown} callback */
  async #call(callback) {
    try {
      if (this.#session.isOpen) await callback(this.#session.options());
    } catch (error) {
      this.#session.fail(/** @type {Error} */ (error));
    }
  }
}

/**
 * @param {Conversation} conversation
 * @param {LogRecord | undefined} record
 */
function isUnchanged({ transcript }, record) {
  return transcript.get(record?.id ?? "")?.record === record;
}

/**
 * From the state, which has an open call even if no loaded page does.
 * @param {Conversation} conversation
 * @param {Wait} wait
 */
function toolCallOf({ state }, { id, call: callId, prompt, schema }) {
  const call = state.calls.find((each) => each.id === callId);
  return {
    type: "tool-input-available",
    toolCallId: callId ?? id,
    toolName: call?.name ?? QUESTION_TOOL,
    input: call ? parsed(call.argumentsJson) : { prompt, schema: schema ?? null },
    providerExecuted: false,
  };
}
