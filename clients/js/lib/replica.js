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
        this.draft = undefined;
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
    // From here on the call can be redacted.
    if (record.kind === "tool-result") this.#openCalls.delete(record.call);
    const endsDraft = record.kind === "run-ended" || record.kind === "run-released";
    if (endsDraft || record.id === this.draft?.id) this.draft = undefined;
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
