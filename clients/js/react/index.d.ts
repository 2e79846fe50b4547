import type { UseChatHelpers } from "@ai-sdk/react";
import type { ChatInit, UIMessage } from "ai";
import type { Composer, Conversation, Delivery, Feedback } from "talkway";
import type { JsonObject, Talkway, TalkwayError, WhenBusy } from "talkway";

export type TalkwayChatOptions<Message extends UIMessage> = {
  client: Talkway;
  /** The conversation, which need not exist yet. */
  id: string;
  /** The least time between two renders of a streaming answer, in milliseconds. */
  throttle?: number;
} & Omit<ChatInit<Message>, "id" | "transport">;

type ApprovalResponse = Parameters<UseChatHelpers<UIMessage>["addToolApprovalResponse"]>[0];

/** What counts of the `body` in `sendMessage`'s options. */
export type TalkwayBody = {
  context?: JsonObject;
  /** In place of the conversation's setting, for this message. */
  whenBusy?: WhenBusy;
};

export type TalkwayChat<Message extends UIMessage> = Omit<
  UseChatHelpers<Message>,
  "stop" | "addToolApprovalResponse"
> & {
  /** An approval is for `argumentsJson`, or else for the arguments that the model wrote. */
  addToolApprovalResponse(
    response: ApprovalResponse & { argumentsJson?: string },
  ): void | PromiseLike<void>;
  /** Cancels the active run, for everyone. */
  stop(): Promise<void>;
  connection: Talkway["status"];
  /** Whether the history has arrived. */
  loaded: boolean;
  /** Whether `loadOlder` has anything to load. */
  more: boolean;
  loadOlder(): Promise<void>;
  /** The active run, the open waits, and who handles the conversation. */
  state?: Conversation["state"];
  /** How far each running call has said that it is, by its `toolCallId`. */
  progress: ReadonlyMap<string, string>;
  title?: string;
  /** An empty title removes it. */
  rename(title: string): Promise<void>;
  /** Rates an answer or an operator's reply, in place of this person's earlier feedback on it. */
  giveFeedback(
    messageId: string,
    rating: "up" | "down",
    options?: { comment?: string },
  ): Promise<void>;
  /** This person's newest feedback on a message. */
  feedbackOn(messageId: string): Feedback | undefined;
  /** Why the conversation is no longer live, such as `forbidden` or `deleted`. */
  refusal?: TalkwayError;
  /** This person's draft and refused messages, which outlive the tab. Unset in the first render. */
  composer?: Composer;
  /** The draft's text, for a controlled input. */
  input: string;
  setInput(text: string): void;
  /** Whether the gateway would take an edit of this message now. */
  canEdit(messageId: string): boolean;
  /** Puts the message in the draft, until `composer.send()` or `composer.cancelEdit()`. */
  startEdit(messageId: string): void;
  /** Of a stored message: `queued` behind the run, `steering` until that takes it, then `taken`. */
  deliveryOf(messageId: string): Delivery | undefined;
  /** Whether it is this person's, and still waits behind the active run. */
  canWithdraw(messageId: string): boolean;
  /** Takes such a message back. If a run has taken it meanwhile, `error` becomes `too_late`. */
  withdraw(messageId: string): Promise<void>;
};

/** `useChat` for one Talkway conversation, with all that anybody does in it. */
export function useTalkwayChat<Message extends UIMessage = UIMessage>(
  options: TalkwayChatOptions<Message>,
): TalkwayChat<Message>;
