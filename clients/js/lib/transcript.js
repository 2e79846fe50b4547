// The log in reading order. `talkway_protocol.transcript` is the reference for these rules, and
// both are checked against the same test vectors.

/** @import { Feedback, LogRecord, MessageWithdrawn, Part } from "./wire.js" */
/** @import { Redaction, RunStarted } from "./wire.js" */
import { citedBy, quotedBy, scrubbed, withoutDerived } from "./erasure.js";

/** @typedef {{record: LogRecord, children: Entry[]}} Entry */

/** These don't follow from the dialogue, so an edit leaves them. */
const OUTLASTS_EDITS = new Set([
  "conversation-created",
  "conversation-updated",
  "conversation-titled",
  "feedback",
  "system-instructions",
  "settings",
  "note",
  "notice",
  "redaction",
  "compaction-started",
  "compaction-completed",
  "compaction-failed",
]);
/** A regeneration replaces no one's message. */
const OUTLASTS_REGENERATING = new Set([...OUTLASTS_EDITS, "user-message"]);

/** Takes records in commit order, each once. Any newest stretch of a log will do. */
export class Transcript {
  /** @type {Entry[]} What edits and regenerations replaced, and what was withdrawn. */
  superseded = [];
  /** @type {Map<string, Entry[]>} What was replaced, by the id of the message or the run that did so. */
  #replaced = new Map();
  /** @type {Entry[]} */
  #placed = [];
  /** @type {Map<string, Entry>} Messages that arrived during a run, and so come after it. */
  #held = new Map();
  #repliedUpTo = 0;
  /** @type {string | undefined} */
  #heldFor;
  /** @type {Map<string, Entry>} */
  #byId = new Map();
  /** @type {Map<string, string>} The newest run that has each message. */
  #runs = new Map();
  /** @type {Map<string, MessageWithdrawn>} By the message. */
  #withdrawals = new Map();
  /** @type {Map<string, Map<string, Entry>>} The newest, by the rated record and then by author. */
  #feedback = new Map();
  // These two make a redaction cost what it erases, and not the length of the log.
  /** @type {Map<string, Entry[]>} By the id of the record that they quote. */
  #quoting = new Map();
  /** @type {Entry[]} */
  #withDerived = [];

  /** @param {Iterable<LogRecord>} [records] */
  constructor(records = []) {
    for (const record of records) this.add(record);
  }

  /** Calls sit under their message; waits and results under their call; resumes under their wait. */
  get entries() {
    return [...this.#placed, ...this.#held.values()];
  }

  /** @param {string} id */
  get(id) {
    return this.#byId.get(id);
  }

  /**
   * The version before an edit or a regenerated run, with all that had followed it, if it is loaded.
   * @param {string} id
   */
  replacedBy(id) {
    return this.#replaced.get(id);
  }

  /**
   * The id of the newest run that began with this message or notice, or that it steered.
   * @param {string} id
   */
  runOf(id) {
    return this.#runs.get(id);
  }

  /**
   * The record that withdrew a waiting message. If it was edited, that names its `replacement`.
   * @param {string} id
   */
  withdrawalOf(id) {
    return this.#withdrawals.get(id);
  }

  /**
   * Each author's newest feedback on a message. One that is erased or hidden has no `rating`.
   * @param {string} id
   */
  feedbackOn(id) {
    const entries = this.#feedback.get(id)?.values() ?? [];
    return Array.from(entries, ({ record }) => /** @type {Feedback} */ (record));
  }

  /** Every record, in reading order. */
  records() {
    return this.entries.flatMap(walk);
  }

  /** Every record in commit order, with those that were superseded. */
  log() {
    return Array.from(this.#byId.values(), (entry) => entry.record);
  }

  /** @param {LogRecord} record */
  add(record) {
    const entry = { record, children: [] };
    this.#byId.set(record.id, entry);
    for (const quoted of [...quotedBy(record), ...citedBy(record)]) {
      this.#quoting.set(quoted, [...(this.#quoting.get(quoted) ?? []), entry]);
    }
    this.#noteDerived(entry);
    if (record.kind === "redaction") {
      this.#erase(record);
    } else if (record.kind === "feedback") {
      const byAuthor = this.#feedback.get(record.record) ?? new Map();
      this.#feedback.set(record.record, byAuthor.set(record.author.id, entry));
    } else if (record.kind === "user-message" && record.supersedes) {
      this.#supersede(record.id, record.supersedes, OUTLASTS_EDITS);
    } else if (record.kind === "run-started" && record.supersedes) {
      this.#supersede(record.id, record.supersedes, OUTLASTS_REGENERATING);
    } else if (record.kind === "message-withdrawn") {
      this.#withdraw(record);
    }
    const parent = this.get(parentId(record) ?? "");
    if (parent) parent.children.push(entry);
    else this.#place(entry);
  }

  /** @param {Redaction} redaction */
  #erase(redaction) {
    const earlier = this.#withDerived.findLastIndex(
      ({ record }) => record.seq < redaction.recordSeq,
    );
    const later = this.#withDerived.splice(earlier + 1);
    for (const entry of [
      this.get(redaction.record),
      ...(this.#quoting.get(redaction.record) ?? []),
      ...later,
    ]) {
      if (entry) entry.record = scrubbed(entry.record, redaction);
    }
    // A summary that this redaction spares may go with the next.
    for (const entry of later) this.#noteDerived(entry);
  }

  /** @param {Entry} entry */
  #noteDerived(entry) {
    const { record } = entry;
    if (withoutDerived(record, record.kind) !== record) this.#withDerived.push(entry);
  }

  /** @param {Entry} entry */
  #place(entry) {
    const { record } = entry;
    if (record.kind === "run-started") {
      this.#release(this.#answeredBy(record));
      this.#takeUp(record.id, record.causes);
    } else if (record.kind === "run-steered") {
      for (const id of record.causes) {
        const taken = this.get(id);
        if (!taken) continue;
        // One that isn't held took an older message's place.
        if (!this.#held.delete(id)) this.#placed = this.#placed.filter((each) => each !== taken);
        this.#placed.push(taken);
      }
      this.#takeUp(record.run, record.causes);
    } else if ("during" in record && record.during) {
      this.#heldFor = record.during;
      this.#hold(entry);
      return;
    } else if (this.#heldFor === undefined) {
      // No run followed the last one, so nothing is waiting for its turn.
      this.#release(this.#held.size);
    } else if (record.kind === "run-ended") {
      this.#heldFor = undefined;
    } else if (record.kind === "note" && record.causes.some((id) => this.#held.has(id))) {
      this.#hold(entry);
      return;
    }
    this.#placed.push(entry);
  }

  /**
   * @param {string} run
   * @param {string[]} requests
   */
  #takeUp(run, requests) {
    this.#heldFor = run;
    for (const id of requests) this.#runs.set(id, run);
  }

  /**
   * How many held entries come before `run`: all up to the first left for a later run.
   * @param {RunStarted} run
   */
  #answeredBy(run) {
    // An operator's reply answers all that they had seen, and runs take messages in order.
    const unmet = new Set(run.causes.filter((id) => this.#held.has(id)));
    let count = 0;
    for (const { record } of this.#held.values()) {
      const asks = (record.kind === "user-message" || record.kind === "notice") && record.answer;
      if (asks && !unmet.size && record.seq > this.#repliedUpTo) break;
      unmet.delete(record.id);
      count++;
    }
    return count;
  }

  /** @param {Entry} entry */
  #hold(entry) {
    const { record } = entry;
    this.#held.set(record.id, entry);
    if (record.kind !== "operator-message") return;
    this.#repliedUpTo = Math.max(this.#repliedUpTo, record.seenSeq ?? record.seq);
  }

  /** @param {number} count */
  #release(count) {
    const staying = this.#held.size - count;
    for (const [id, entry] of this.#held) {
      if (this.#held.size === staying) break;
      this.#held.delete(id);
      this.#placed.push(entry);
    }
  }

  /** @param {MessageWithdrawn} withdrawal */
  #withdraw(withdrawal) {
    const { message, replacement = "" } = withdrawal;
    this.#withdrawals.set(message, withdrawal);
    const old = this.get(message);
    if (!old) return;
    const edit = this.#held.get(replacement);
    this.#held.delete(replacement);
    const swapped = (/** @type {Iterable<Entry>} */ entries) =>
      [...entries].flatMap((entry) => (entry === old ? (edit ?? []) : entry));
    if (this.#held.has(message)) {
      this.#held = new Map(swapped(this.#held.values()).map((entry) => [entry.record.id, entry]));
    } else {
      // It was written while a person had the conversation.
      this.#placed = swapped(this.#placed);
    }
    this.superseded.push(old);
  }

  /**
   * @param {string} by
   * @param {string} id
   * @param {Set<string>} staying Kinds.
   */
  #supersede(by, id, staying) {
    this.#release(this.#held.size);
    const first = this.#placed.findLastIndex((entry) => entry.record.id === id);
    const count = this.superseded.length;
    for (const entry of this.#placed.splice(Math.max(first, 0))) {
      (staying.has(entry.record.kind) ? this.#placed : this.superseded).push(entry);
    }
    if (first >= 0) this.#replaced.set(by, this.superseded.slice(count));
  }
}

/**
 * @param {Entry} entry
 * @returns {LogRecord[]}
 */
function walk(entry) {
  return [entry.record, ...entry.children.flatMap(walk)];
}

/** @param {LogRecord} record */
function parentId(record) {
  switch (record.kind) {
    case "tool-call":
      return record.causes[0];
    case "tool-started":
    case "tool-result":
    case "wait":
      return record.call;
    case "correction":
    case "vote":
    case "resume":
      return record.wait;
  }
}

/**
 * What a message says, without its reasoning and attachments.
 * @param {Part[]} content
 */
export function textOf(content) {
  return content.map((part) => (part.type === "text" ? part.text : "")).join("");
}
