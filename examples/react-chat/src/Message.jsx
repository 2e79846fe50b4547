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
  const { author, redacted, outcome, error, delivery } = message.metadata ?? {};
  const isOwn = message.role === "user" && (!author || author.id === self);
  return (
    <article className={[isOwn && "own", error && "failed"].filter(Boolean).join(" ")}>
      <h2>{isOwn ? "You" : (author?.name ?? author?.id ?? "Assistant")}</h2>
      {message.parts.map((part, index, parts) => (
        <Part key={index} {...{ part, onDecide }} isCut={parts[index + 1]?.type === INTERRUPTED} />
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
      {onEdit && <button onClick={() => onEdit(message.id)}>Edit</button>}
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

function Part({ part, isCut, onDecide }) {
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
  if (part.type === "tool-hand_over") return null;
  return isToolUIPart(part) ? <Tool {...{ part, onDecide }} /> : null;
}

function Tool({ part, onDecide }) {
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
        <small>{part.errorText ?? LABELS[part.state] ?? "under way"}</small>
      )}
    </div>
  );
}
