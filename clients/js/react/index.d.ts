import type { UseChatHelpers } from "@ai-sdk/react";
import type { ChatInit, UIMessage } from "ai";
import type { Composer, Conversation, Talkway, TalkwayError } from "talkway";

export type TalkwayChatOptions<Message extends UIMessage> = {
  client: Talkway;
  /** The conversation, which need not exist yet. */
  id: string;
  /** The least time between two renders of a streaming answer, in milliseconds. */
  throttle?: number;
} & Omit<ChatInit<Message>, "id" | "transport">;

export type TalkwayChat<Message extends UIMessage> = Omit<UseChatHelpers<Message>, "stop"> & {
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
};

/** `useChat` for one Talkway conversation, with all that anybody does in it. */
export function useTalkwayChat<Message extends UIMessage = UIMessage>(
  options: TalkwayChatOptions<Message>,
): TalkwayChat<Message>;
