import { useEffect, useRef, useState } from "react";
import { useTalkwayChat } from "talkway/react";
import { Message } from "./Message.jsx";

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
  const [text, setText] = useState("");
  const [editing, setEditing] = useState();
  const files = useRef();
  const end = useRef();
  const busy = chat.status === "submitted" || chat.status === "streaming";
  const problem = chat.refusal ?? chat.error;

  useEffect(() => void end.current.scrollIntoView(), [chat.messages.at(-1)]);

  async function submit(event) {
    event.preventDefault();
    if (busy || !text.trim()) return;
    const attached = await Promise.all(Array.from(files.current.files, toPart));
    const kept = editing?.parts.filter((part) => part.type === "file") ?? [];
    chat.sendMessage({ text, files: [...kept, ...attached], messageId: editing?.id });
    files.current.value = "";
    setText("");
    setEditing(undefined);
  }

  function edit(message) {
    setEditing(message);
    setText(message.parts.map((part) => part.text ?? "").join(""));
  }

  return (
    <main>
      <header>
        <h1>{id}</h1>
        <span role="status">{chat.connection}</span>
      </header>
      <section role="log" aria-busy={!chat.loaded}>
        {chat.more && <button onClick={chat.loadOlder}>Older messages</button>}
        {chat.messages.map((message) => (
          <Message key={message.id} {...{ message, chat, client }} onEdit={busy ? null : edit} />
        ))}
        <div ref={end} />
      </section>
      {problem && <p role="alert">{problem.message}</p>}
      <form onSubmit={submit}>
        <input aria-label="Message" value={text} onChange={(e) => setText(e.target.value)} />
        <button disabled={busy}>{editing ? "Save" : "Send"}</button>
        {busy || chat.state?.run ? (
          <button type="button" onClick={chat.stop}>
            Stop
          </button>
        ) : (
          <button type="button" disabled={!chat.messages.length} onClick={() => chat.regenerate()}>
            Regenerate
          </button>
        )}
        <input aria-label="Attach" type="file" multiple ref={files} />
      </form>
    </main>
  );
}

function toPart(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    const part = { type: "file", filename: file.name, mediaType: file.type };
    reader.onload = () => resolve({ ...part, url: reader.result });
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}
