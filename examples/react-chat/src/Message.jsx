import { getToolName, isToolUIPart } from "ai";
import { memo, useState } from "react";

const INTERRUPTED = "data-talkway-interrupted";
const RATINGS = { up: "Helpful", down: "Not helpful" };
const LABELS = {
  "approval-responded": "decided",
  "output-available": "done",
  "output-denied": "not run",
};

// The hook keeps an unchanged message the same object, so a token renders only its own.
export const Message = memo((props) => {
  const { message, self, online, composer, rating, onDecide, onEdit, onRate } = props;
  const { waiting, progress, steering, onWithdraw, onSendNow } = props;
  const { author, notice, redacted, outcome, error, delivery } = message.metadata ?? {};
  const isOwn = message.role === "user" && (!author || author.id === self);
  const name = isOwn ? "You" : (author?.name ?? author?.id ?? "Assistant");
  const classes = [isOwn && "own", notice && "notice", error && "failed"];
  return (
    <article className={classes.filter(Boolean).join(" ")}>
      <h2>{notice ? `Notice from ${name}` : name}</h2>
      {message.parts.map((part, index, parts) => (
        <Part
          key={index}
          {...{ part, progress, steering, onDecide }}
          isCut={parts[index + 1]?.type === INTERRUPTED}
        />
      ))}
      {redacted && <small>This message was erased.</small>}
      {outcome === "cancelled" && <small>Stopped.</small>}
      {outcome === "failed" && (
        <small role="alert">The answer failed. {error && reasonOf(error)}</small>
      )}
      {delivery === "sending" && (
        <small>{online ? "Sending…" : "Sends when you are online."}</small>
      )}
      {delivery === "failed" && <Unsent id={message.id} {...{ error, composer }} />}
      {waiting && <small>{waiting}</small>}
      {onEdit && <button onClick={() => onEdit(message.id)}>Edit</button>}
      {onWithdraw && <button onClick={() => onWithdraw(message.id)}>Withdraw</button>}
      {onWithdraw && onSendNow && <button onClick={() => onSendNow(message)}>Send now</button>}
      {outcome === "completed" && (
        <footer>
          {Object.entries(RATINGS).map(([each, label]) => (
            <button
              key={each}
              aria-pressed={each === rating}
              onClick={() => onRate(message.id, each)}
            >
              {label}
            </button>
          ))}
        </footer>
      )}
    </article>
  );
});

function Unsent({ id, error, composer }) {
  const [problem, setProblem] = useState();

  function restore() {
    try {
      composer.restore(id);
    } catch (refusal) {
      setProblem(refusal);
    }
  }

  return (
    <>
      <small role="alert">Not sent. {problem?.message ?? reasonOf(error)}</small>
      <footer>
        <button onClick={() => composer.retry(id)}>Retry</button>
        <button onClick={restore}>Put back</button>
        <button onClick={() => composer.discard(id)}>Discard</button>
      </footer>
    </>
  );
}

function reasonOf({ message, resetsAt }) {
  return resetsAt ? `You can go on from ${new Date(resetsAt).toLocaleString()}.` : message;
}

function Part({ part, isCut, ...forTool }) {
  if (part.type === "text") {
    return (
      <p dir="auto" className={isCut ? "interrupted" : undefined}>
        {part.text}
      </p>
    );
  }
  if (part.type === INTERRUPTED) return <small>Interrupted.</small>;
  if (part.type === "data-talkway-wait" && !part.data.decision) {
    return <small>Waiting for a person to decide…</small>;
  }
  if (part.type === "file") {
    const isImage = part.url.startsWith("data:image/");
    return isImage ? <img src={part.url} alt={part.filename} /> : <small>{part.filename}</small>;
  }
  if (part.type === "source-url") {
    return (
      <small>
        <a href={part.url} target="_blank" rel="noreferrer">
          {part.title || part.url}
        </a>
      </small>
    );
  }
  if (part.type === "source-document") return <small>{part.title}</small>;
  if (part.type === "tool-hand_over") return null;
  return isToolUIPart(part) ? <Tool part={part} {...forTool} /> : null;
}

function Tool({ part, progress, steering, onDecide }) {
  const decide = (approved) => onDecide({ id: part.approval.id, approved });
  return (
    <div className="tool">
      <code>
        {getToolName(part)} {JSON.stringify(part.input)}
      </code>
      {part.state === "approval-requested" ? (
        <span>
          <button onClick={() => decide(true)}>Approve</button>{" "}
          <button onClick={() => decide(false)}>Deny</button>
        </span>
      ) : (
        <small>
          {part.errorText ?? progress?.get(part.toolCallId) ?? LABELS[part.state] ?? "under way"}
        </small>
      )}
      {steering?.get(part.approval?.id)?.map(({ message, text }) => (
        <small key={message} className="steering">
          Written since this was asked: <q dir="auto">{text}</q>
        </small>
      ))}
    </div>
  );
}
