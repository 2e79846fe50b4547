import { useEffect, useRef, useState } from "react";

const DOUBLE_PRESS_MS = 600;

/** The draft is the client's, so it outlives the page. */
export function Composer({ composer, input, setInput, isRunning, children }) {
  const { files, editing } = composer.draft;
  const [problem, setProblem] = useState();
  const box = useRef();
  const savedAt = useRef(-Infinity);

  useEffect(() => void (editing && box.current.focus()), [editing?.id]);

  function send(event) {
    event.preventDefault();
    // After an edit the earlier draft is back, and a second Enter would send it.
    if (event.timeStamp - savedAt.current < DOUBLE_PRESS_MS) return;
    if (editing) savedAt.current = event.timeStamp;
    setProblem(undefined);
    composer.send({ whenBusy: event.nativeEvent.submitter?.value || undefined });
  }

  function attach({ target }) {
    setProblem(undefined);
    for (const file of target.files) composer.attach(file).catch(setProblem);
    target.value = "";
  }

  return (
    <form onSubmit={send} onKeyDown={({ key }) => key === "Escape" && composer.cancelEdit()}>
      {editing && (
        <div>
          <span>{effectOf(composer)}</span>
          <button type="button" onClick={() => composer.cancelEdit()}>
            Cancel
          </button>
        </div>
      )}
      <input
        aria-label="Message"
        dir="auto"
        ref={box}
        value={input}
        onChange={({ target }) => {
          savedAt.current = -Infinity;
          setInput(target.value);
        }}
      />
      <button disabled={!composer.ready}>{editing ? "Save" : "Send"}</button>
      {isRunning && !editing && (
        <button value="steer" disabled={!composer.ready}>
          Steer
        </button>
      )}
      {children}
      <div>
        <input aria-label="Attach" type="file" multiple onChange={attach} />
        {files.map((file) => (
          <button key={file.key} type="button" onClick={() => composer.detach(file.key)}>
            Remove {file.name}
            {!file.part && (composer.isMissing(file) ? " (not uploaded)" : " (uploading…)")}
          </button>
        ))}
        {problem && <p role="alert">{problem.message}</p>}
      </div>
    </form>
  );
}

function effectOf({ draft, isEditLate }) {
  if (isEditLate) return "The message no longer waits, so saving sends a new one.";
  return draft.editing.waiting
    ? "Saving replaces this message."
    : "Saving replaces this message and all after it.";
}
