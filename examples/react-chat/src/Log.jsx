import { useLayoutEffect, useRef } from "react";

const NEAR_PX = 24;

/** Follows new text while its reader is at the end, and otherwise stays where they are. */
export function Log({ messages, loaded, children }) {
  const log = useRef();
  const last = useRef({});

  useLayoutEffect(() => {
    const element = log.current;
    const { end = 0, first, top, sending } = last.current;
    const newest = messages.at(-1);
    const hasSent = newest?.metadata?.delivery === "sending" && newest.id !== sending;
    const endOf = () => element.scrollHeight - element.clientHeight;
    if (hasSent || element.scrollTop >= Math.min(end, endOf()) - NEAR_PX) {
      element.scrollTop = endOf();
    } else if (first?.isConnected) {
      // Older messages have pushed the rest down.
      element.scrollTop += first.offsetTop - top;
    }
    const article = element.querySelector("article");
    last.current = {
      end: endOf(),
      first: article,
      top: article?.offsetTop,
      sending: hasSent ? newest.id : sending,
    };
  });

  return (
    <section role="log" aria-label="Conversation" aria-busy={!loaded} tabIndex={0} ref={log}>
      {children}
    </section>
  );
}
