// The stock chat streams what it asked for. The native subscription says when anything else has
// happened, and the chat then gets the gateway's history, or resumes the run that is under way.

import { Chat } from "@ai-sdk/react";
import {
  DefaultChatTransport,
  lastAssistantMessageIsCompleteWithApprovalResponses as hasDecided,
  lastAssistantMessageIsCompleteWithToolCalls as hasRunTools,
} from "ai";
import { History } from "./history.js";
import { withAnswers, withArrivals } from "./merge.js";

const RETRY_MS = 1000;
const PASSING = /^(disconnected|unavailable|unauthorized: The token has expired)/;

export class LiveChat {
  #client;
  #history;
  /** @type {import("../lib/index.js").Conversation | undefined} */
  #conversation;
  #snapshot;
  #listeners = new Set();
  /** The calls that `onToolCall` has had. A resumed stream repeats them. */
  #handedOver = new Set();
  /** Whether the gateway may lack what the chat sent last. */
  #unsent = false;
  #stopping = false;
  #stale = false;
  #syncing = false;
  /** The `seq` of the newest redaction that the chat's messages will show. */
  #redactionSeq = 0;

  /** `options` is a ref, since callbacks change with each render. */
  constructor(client, id, options) {
    this.#client = client;
    this.#history = new History(client, id);
    this.#snapshot = { connection: client.status, loaded: false, more: false };
    this.chat = new Chat({
      ...options.current,
      id,
      transport: new DefaultChatTransport({
        api: "v1/ai-sdk/chat",
        headers: { Accept: "text/event-stream, application/json" },
        fetch: (path, init) => this.#fetch(path, init),
        prepareSendMessagesRequest: withoutHistory,
      }),
      sendAutomaticallyWhen: (state) =>
        options.current.sendAutomaticallyWhen?.(state) ?? (hasDecided(state) || hasRunTools(state)),
      onToolCall: (event) => {
        if (this.#handedOver.has(event.toolCall.toolCallId)) return;
        this.#handedOver.add(event.toolCall.toolCallId);
        return options.current.onToolCall?.(event);
      },
      onData: (part) => options.current.onData?.(part),
      onError: (error) => isPassing(error) || options.current.onError?.(error),
      onFinish: (event) => {
        this.#stopping = false;
        // Not at once: the chat is about to decide whether it sends an answer by itself.
        setTimeout(this.#sync, event.isError && isPassing(this.chat.error) ? RETRY_MS : 0);
        options.current.onFinish?.(event);
      },
    });
  }

  /** Joins the conversation. Returns the way to leave it, which stops no run. */
  open() {
    const conversation = (this.#conversation = this.#client.conversation(this.chat.id));
    const unlisten = [conversation, this.#client].map((each) => each.on("change", this.#changed));
    this.#changed();
    return () => {
      for (const stopListening of unlisten) stopListening();
      conversation.close();
      this.#conversation = undefined;
      this.chat.stop();
    };
  }

  subscribe = (listener) => {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  };

  snapshot = () => this.#snapshot;

  /** Cancels the run for everyone. Its stream then ends, with all the text that was kept. */
  stop = async () => {
    this.#stopping = !this.#conversation?.state.run && this.#busy;
    if (!this.#conversation?.state.run) return;
    await this.#conversation.cancel().catch((error) => {
      if (error.code !== "run_ended") throw error;
    });
  };

  loadOlder = () => {
    this.#history.pages += 1;
    return this.#sync();
  };

  get #busy() {
    return this.chat.status === "submitted" || this.chat.status === "streaming";
  }

  async #fetch(path, init) {
    this.#unsent = init.method === "POST";
    const response = await this.#client.fetch(path, init);
    this.#unsent = false;
    this.#leaveErasedStream();
    return response;
  }

  #changed = () => {
    const { state, error } = this.#conversation;
    this.#publish({ connection: this.#client.status, state, refusal: error });
    if (this.#stopping && state.run) this.stop().catch(() => {});
    if (error?.code === "deleted") return this.#forget();
    this.#leaveErasedStream();
    if (!this.#busy || this.#hasArrivals()) this.#sync();
  };

  /** A stream keeps its own copy of the answer. Leaving it brings the history and a fresh stream. */
  #leaveErasedStream() {
    const seq = this.#newest("redaction")?.seq ?? 0;
    if (seq <= this.#redactionSeq || (this.#busy && this.#unsent)) return;
    this.#redactionSeq = seq;
    if (this.#busy) this.chat.stop();
  }

  #forget() {
    this.chat.stop();
    this.chat.clearError();
    this.chat.messages = [];
    this.#history.keepImages([]);
  }

  #newest(...kinds) {
    return this.#conversation?.transcript.log().findLast(({ kind }) => kinds.includes(kind));
  }

  #hasArrivals() {
    const newest = this.#newest("user-message", "operator-message");
    return newest && !newest.supersedes && !this.chat.messages.some(({ id }) => id === newest.id);
  }

  /** Changes that come during a fetch share the next one. */
  #sync = async () => {
    this.#stale = true;
    if (this.#syncing) return;
    this.#syncing = true;
    try {
      while (this.#stale && this.#conversation?.loaded && this.#client.status === "online") {
        this.#stale = false;
        const before = this.chat.messages;
        const { messages, more } = await this.#history.load();
        if (!this.#conversation) return;
        if (this.#conversation.error?.code === "deleted") return this.#forget();
        if (this.#busy) this.#addArrivals(messages);
        else if (this.chat.messages === before) this.#settle(messages);
        else this.#stale = true;
        this.#publish({ loaded: true, more });
      }
    } catch (error) {
      if (error.code === "deleted") this.#forget();
      else if (error.code !== "forbidden") setTimeout(this.#sync, RETRY_MS);
    } finally {
      this.#syncing = false;
    }
  };

  #addArrivals(history) {
    // Before an edit is stored, the history still has what the edit replaces.
    if (!this.#unsent) this.chat.messages = withArrivals(this.chat.messages, history);
  }

  #settle(history) {
    const { chat } = this;
    if (isPassing(chat.error)) {
      chat.clearError();
      // A message and an answer take effect once, however often they are sent.
      if (this.#unsent) return void chat.sendMessage();
    }
    if (this.#unsent && chat.error) {
      // It was refused. The words stay on the page, and a question can be answered again.
      const last = chat.lastMessage;
      const isLost = last?.role === "user" && !this.#conversation.transcript.get(last.id);
      chat.messages = isLost ? [...history, last] : history;
      return;
    }
    // The error of a run that failed repeats its words.
    if (this.#newest("run-ended")?.redacted) chat.clearError();
    chat.messages = withAnswers(history, chat.messages);
    if (this.#shouldResume()) this.#resume();
  }

  #shouldResume() {
    const { run, waits } = this.#conversation.state;
    if (!run) return false;
    const blocking = waits.filter((wait) => wait.blocking);
    const isOwn = run.principal.id === this.#client.actor?.id;
    const isForPage = (wait) =>
      wait.reason === "client-tool" && isOwn && !this.#handedOver.has(wait.call);
    return blocking.length === 0 || blocking.some(isForPage);
  }

  async #resume() {
    await this.chat.resumeStream();
    // One that fails to start doesn't reach `onFinish`.
    if (isPassing(this.chat.error)) setTimeout(this.#sync, RETRY_MS);
  }

  #publish(changes) {
    this.#snapshot = { ...this.#snapshot, ...changes };
    for (const listener of this.#listeners) listener();
  }
}

/** Whether the connection failed, and not the request or its run. */
export function isPassing(error) {
  const isUnreached = error instanceof TypeError || error?.code === "unavailable";
  return isUnreached || PASSING.test(error?.message ?? "");
}

/** The gateway reads one message of a request, so the others needn't travel. */
function withoutHistory({ id, messages, trigger, messageId, body }) {
  const read = messages.filter((m, index) => index === messages.length - 1 || m.id === messageId);
  return { body: { ...body, id, messages: read, trigger, messageId } };
}
