import { useEffect, useMemo, useSyncExternalStore } from "react";
import { Chat } from "./chat.js";

/** The gateway queues messages, so none waits in the page, and these have none to act on. */
const NO_QUEUE = {
  experimental_queuedMessages: [],
  experimental_removeQueuedMessage: () => {},
  experimental_sendQueuedMessageNow: async () => {},
};

/** @type {typeof import("./index.js").useTalkwayChat} */
export const useTalkwayChat = ({ client, id, ...options }) => {
  const chat = useMemo(() => new Chat(client, id, options), [client, id]);
  useEffect(() => chat.configure(options));
  useEffect(() => chat.open(), [chat]);
  const snapshot = useSyncExternalStore(chat.subscribe, chat.snapshot, chat.snapshot);
  return {
    ...snapshot,
    ...NO_QUEUE,
    id,
    messages: /** @type {any[]} */ (snapshot.messages),
    sendMessage: chat.sendMessage,
    regenerate: chat.regenerate,
    stop: chat.stop,
    resumeStream: chat.resumeStream,
    addToolApprovalResponse: chat.addToolApprovalResponse,
    addToolOutput: chat.addToolOutput,
    addToolResult: chat.addToolOutput,
    setMessages: chat.setMessages,
    clearError: chat.clearError,
    loadOlder: chat.loadOlder,
    setInput: chat.setInput,
    canEdit: chat.canEdit,
    startEdit: chat.startEdit,
    deliveryOf: chat.deliveryOf,
    canWithdraw: chat.canWithdraw,
    withdraw: chat.withdraw,
    rename: chat.rename,
    giveFeedback: chat.giveFeedback,
    feedbackOn: chat.feedbackOn,
  };
};
