import { useCallback, useMemo } from "react";
import { allowsRegenerate, currentArguments, steeringFor } from "talkway";
import { useTalkwayChat } from "talkway/react";
import { Composer } from "./Composer.jsx";
import { Log } from "./Log.jsx";
import { Message } from "./Message.jsx";

const OPEN = new Set(["input-available", "approval-requested", "approval-responded"]);
const WAITING = { queued: "Waits for its turn.", steering: "Sent. The assistant reads it next." };

export function Chat({ client, id }) {
  const chat = useTalkwayChat({
    client,
    id,
    onToolCall({ toolCall: { toolName: tool, toolCallId } }) {
      // A tool with `client = true` in the gateway's settings runs here.
      if (tool !== "locate") return;
      const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
      chat.addToolOutput({ tool, toolCallId, output: { timeZone } });
    },
  });
  const { messages, state, status } = chat;
  // An approval names the correction that this render shows, and no later one.
  const decide = useCallback(
    (response) => {
      const isCorrected = state.corrections?.some(({ wait }) => wait === response.id);
      const argumentsJson = isCorrected ? currentArguments(state, response.id) : undefined;
      chat.addToolApprovalResponse({ ...response, argumentsJson });
    },
    [id, state?.corrections],
  );
  const sendNow = useCallback(
    ({ id: messageId, parts }) =>
      chat.sendMessage({ messageId, parts }, { body: { whenBusy: "steer" } }),
    [id],
  );
  const hasOpenCall = ({ parts }) => parts.some(({ state }) => OPEN.has(state));
  const steering = useMemo(
    () => new Map(state?.waits.map((wait) => [wait.id, steeringFor(state, wait)])),
    [state?.waits, state?.steering],
  );
  const busy = status === "submitted" || status === "streaming" || Boolean(state?.run);
  const canRegenerate = !busy && client.actor && allowsRegenerate(state?.editable, client.actor);
  // An answer or a message that has failed says so itself.
  const isShown = ({ metadata }) =>
    metadata?.error?.message && chat.error?.message.endsWith(metadata.error.message);
  const problem = chat.refusal ?? (messages.some(isShown) ? undefined : chat.error);

  return (
    <main onClickCapture={ignoreSecondClick}>
      <header>
        <h1>{chat.title ?? id}</h1>
        <span role="status">{chat.connection}</span>
      </header>
      <Log messages={messages} loaded={chat.loaded}>
        {chat.more && <button onClick={chat.loadOlder}>Older messages</button>}
        {messages.map((message) => (
          <Message
            key={message.id}
            message={message}
            self={client.actor?.id}
            online={chat.connection === "online"}
            composer={chat.composer}
            onDecide={decide}
            rating={chat.feedbackOn(message.id)?.rating}
            onRate={chat.giveFeedback}
            onEdit={chat.canEdit(message.id) ? chat.startEdit : undefined}
            waiting={WAITING[chat.deliveryOf(message.id)]}
            onWithdraw={chat.canWithdraw(message.id) ? chat.withdraw : undefined}
            onSendNow={chat.deliveryOf(message.id) === "queued" ? sendNow : undefined}
            {...(hasOpenCall(message) && { progress: chat.progress, steering })}
          />
        ))}
      </Log>
      {problem && <p role="alert">{problem.message}</p>}
      {chat.composer && (
        <Composer
          composer={chat.composer}
          input={chat.input}
          setInput={chat.setInput}
          isRunning={Boolean(state?.run)}
        >
          <button type="button" disabled={!busy} onClick={chat.stop}>
            Stop
          </button>
          <button
            type="button"
            disabled={!canRegenerate}
            onClick={() => chat.regenerate({ messageId: state.editable.run })}
          >
            Regenerate
          </button>
        </Composer>
      )}
    </main>
  );
}

/** By a double click's second half, another button may be under the pointer. */
function ignoreSecondClick(event) {
  if (event.detail < 2 || !event.target.closest("button")) return;
  event.preventDefault();
  event.stopPropagation();
}
