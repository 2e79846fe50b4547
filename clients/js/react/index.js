import { useChat } from "@ai-sdk/react";
import { useEffect, useMemo, useRef, useSyncExternalStore } from "react";
import { isPassing, LiveChat } from "./live.js";

/** `useChat` for one Talkway conversation, kept current with what everybody else does in it. */
export function useTalkwayChat({ client, id, throttle, ...options }) {
  const latest = useRef(options);
  useEffect(() => void (latest.current = options));
  const live = useMemo(() => new LiveChat(client, id, latest), [client, id]);
  useEffect(() => live.open(), [live]);
  const snapshot = useSyncExternalStore(live.subscribe, live.snapshot, live.snapshot);
  const chat = useChat({ chat: live.chat, throttle });
  const retrying = isPassing(chat.error) && { status: "submitted", error: undefined };
  return { ...chat, ...retrying, ...snapshot, stop: live.stop, loadOlder: live.loadOlder };
}
