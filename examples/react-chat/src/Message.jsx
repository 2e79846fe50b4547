import { getToolName, isToolUIPart } from "ai";

export function Message({ message, chat, client, onEdit }) {
  const { author, redacted: erased } = message.metadata ?? {};
  const isOwn = message.role === "user" && (!author || author.id === client.actor?.id);
  return (
    <article className={isOwn ? "own" : undefined}>
      <h2>{isOwn ? "You" : (author?.name ?? author?.id ?? "Assistant")}</h2>
      {message.parts.map((part, index) => (
        <Part key={index} part={part} chat={chat} />
      ))}
      {erased && <small>This message was erased.</small>}
      {isOwn && onEdit && !erased && <button onClick={() => onEdit(message)}>Edit</button>}
    </article>
  );
}

function Part({ part, chat }) {
  if (part.type === "text") return <p>{part.text}</p>;
  if (part.type === "data-talkway-wait" && !part.data.decision) {
    return <small>Waiting for a person to decide…</small>;
  }
  if (part.type === "file") {
    const isImage = part.url.startsWith("data:image/");
    return isImage ? <img src={part.url} alt={part.filename} /> : <small>{part.filename}</small>;
  }
  return isToolUIPart(part) ? <Tool part={part} chat={chat} /> : null;
}

function Tool({ part, chat }) {
  const decide = (approved) => chat.addToolApprovalResponse({ id: part.approval.id, approved });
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

const LABELS = { "output-available": "done", "output-denied": "denied" };
