/** @import { Frame, LogRecord, Part, ToolCall } from "./wire.js" */
import { emptyState, fold } from "./state.js";
import { Transcript } from "./transcript.js";

/** @typedef {{id: string, run: string | undefined, content: Part[]}} Draft */

/** What a client holds of one conversation, built from its channel's frames. It does no I/O. */
export class Replica {
  transcript = new Transcript();
  state = emptyState();
  /** @type {Draft | undefined} */
  draft;
  /** @type {ReadonlyMap<string, string>} By call. Each change makes a new one. */
  progress = new Map();
  /** Whether the log has older records than these. */
  more = false;
  /** Whether a replay is under way. */
  replaying = true;
  /** @type {number | undefined} The oldest `seq` held. */
  first;
  /** The newest `seq` held. */
  last = 0;
  /**
   * An approved client tool gets a second wait, and its call may be older than any page held.
   * @type {Map<string, ToolCall>}
   */
  #openCalls = new Map();

  /** @param {Frame} frame A `reset` must be the first, so each calls for a new replica. */
  apply(frame) {
    switch (frame.type) {
      case "ack":
        this.#dropUnstored();
        this.replaying = true;
        break;
      case "reset":
        this.more = frame.more;
        break;
      case "record":
        this.#add(frame.record);
        if (frame.editable) this.state = { ...this.state, editable: frame.editable };
        break;
      case "draft":
        this.draft = { id: frame.message, run: frame.run, content: frame.content };
        break;
      case "delta":
        this.#append(frame);
        break;
      case "progress":
        this.#setProgress(frame.call, frame.text);
        break;
      case "synced":
        this.state = frame.state;
        for (const call of this.state.calls) this.#openCalls.set(call.id, call);
        this.replaying = false;
    }
  }

  /**
   * An older record can be the parent of a newer one, so the transcript is projected afresh.
   * @param {LogRecord[]} records
   * @param {boolean} more
   */
  prepend(records, more) {
    this.transcript = new Transcript([...records, ...this.transcript.log()]);
    this.first = records[0]?.seq ?? this.first;
    this.more = more;
  }

  /** @param {LogRecord} record */
  #add(record) {
    this.first ??= record.seq;
    this.last = record.seq;
    this.transcript.add(record);
    const find = (/** @type {string} */ id) =>
      this.transcript.get(id)?.record ?? this.#openCalls.get(id);
    this.state = fold(this.state, record, find);
    if (record.kind === "tool-result") {
      // From here on the call can be redacted.
      this.#openCalls.delete(record.call);
      this.#setProgress(record.call, "");
    }
    if (record.kind === "run-ended" || record.kind === "run-released") this.#dropUnstored();
    if (record.id === this.draft?.id) this.draft = undefined;
  }

  #dropUnstored() {
    this.draft = undefined;
    if (this.progress.size) this.progress = new Map();
  }

  /**
   * @param {string} call
   * @param {string} text An empty one removes it.
   */
  #setProgress(call, text) {
    if (text === (this.progress.get(call) ?? "")) return;
    const progress = new Map(this.progress).set(call, text);
    if (!text) progress.delete(call);
    this.progress = progress;
  }

  /** @param {Frame} delta */
  #append({ message: id, part, partType: type, text }) {
    const content = this.draft && this.draft.id === id ? [...this.draft.content] : [];
    const before = content[part];
    content[part] = { type, text: before && "text" in before ? before.text + text : text };
    // A part that this role may not see leaves a hole.
    const parts = Array.from(content, (part) => part ?? { type: "text", text: "" });
    this.draft = { id, run: this.state.run?.id, content: parts };
  }
}
