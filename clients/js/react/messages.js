// UI messages as a pure projection: of the transcript, of what is unsent, and of the draft.

/** @import { Author, Content, JsonObject, LogRecord, Part } from "../lib/wire.js" */
/** @import { Draft, Entry, Transcript } from "../lib/index.js" */
/** @import { Reader, UiPart } from "./answer.js" */
import { refusalOf } from "../lib/outbox.js";
import { answerId, partsOf, runOfAnswer, writtenParts } from "./answer.js";

/**
 * @typedef {{id: string, role: "system" | "user" | "assistant", metadata?: JsonObject,
 *   parts: UiPart[]}} UiMessage
 */

/**
 * A message of this person's that the gateway doesn't have.
 * @typedef {object} Unsent
 * @property {{id: string, type: string, content: Content, supersedes?: string,
 *   ifWaiting?: boolean, causes?: string[]}} command
 * @property {string} [upTo]
 * @property {boolean} [isInPlace] It edits a waiting message, and replaces nothing else.
 * @property {"uploading" | "sending" | "failed"} delivery
 * @property {import("../lib/outbox.js").Refusal} [error]
 * @property {UiPart[]} [parts] In place of the content, while its files aren't uploaded.
 */

/**
 * A person's message, a notice, or a run up to the next message that steers it.
 * @typedef {{message: UiMessage, records: LogRecord[]}} Turn
 */

const OF_A_RUN = new Set(["assistant-message", "tool-call", "wait", "run-ended"]);
/** @type {Record<string, UiMessage["role"]>} By a record's kind or a command's type, unless `user`. */
const ROLES = {
  "operator-message": "assistant",
  reply: "assistant",
  notice: "system",
  "post-notice": "system",
};

/** It remembers each message with what that was made from, so an unchanged one stays the same object. */
export class Projection {
  #stored = new Memo();
  #unsent = new Memo();
  #drafted = new Memo();

  /**
   * @param {Transcript} transcript
   * @param {boolean} more Whether it is only the newest part of a log.
   * @param {Reader} reader
   * @returns {Turn[]}
   */
  turns({ entries }, more, reader) {
    const whole = more ? entries.slice(Math.max(entries.findIndex(beginsTurn), 0)) : entries;
    this.#stored.sweep();
    return Array.from(byMessage(whole), ([id, own]) => {
      const records = own.flatMap(recordsOf);
      const inputs = records.flatMap((record) => inputsOf(record, reader));
      return { records, message: this.#stored.get(id, inputs, () => messageOf(id, own, reader)) };
    });
  }

  /**
   * An edit takes the place of what it will replace. What has failed stays where it was written.
   * @param {UiMessage[]} stored
   * @param {Unsent[]} unsent
   * @param {Author | undefined} author
   * @param {Reader} reader
   * @param {(record: string) => string} holderOf
   */
  withUnsent(stored, unsent, author, reader, holderOf) {
    const messages = [...stored];
    this.#unsent.sweep();
    for (const item of unsent) {
      const { id, content, supersedes } = item.command;
      const replaced = supersedes ? messages.findLastIndex((it) => it.id === supersedes) : -1;
      const inputs = [content, item.delivery, item.error, author, ...urlsIn(content, reader)];
      const message = this.#unsent.get(id, inputs, () => unsentMessage(item, author, reader));
      if (replaced >= 0 && item.delivery !== "failed") {
        messages.splice(replaced, item.isInPlace ? 1 : Infinity, message);
      } else {
        messages.splice(placeOf(item, messages, holderOf), 0, message);
      }
    }
    return messages;
  }

  /**
   * The path of every token. It makes one message anew, and reads no other.
   * @param {UiMessage[]} messages
   * @param {Draft | undefined} draft
   */
  withDraft(messages, draft) {
    this.#drafted.sweep();
    const index = draft ? messages.findLastIndex(({ id }) => runOfAnswer(id) === draft.run) : -1;
    if (!draft || index < 0) return messages;
    const answer = messages[index];
    const drafted = this.#drafted.get(answer.id, [answer, draft], () => {
      const step = writtenParts(draft.content);
      if (step.length > 1) step[step.length - 1].state = "streaming";
      return { ...answer, parts: [...answer.parts, ...step] };
    });
    return messages.with(index, drafted);
  }
}

/**
 * The id of the message that has a record, or else the record's own.
 * @param {Turn[]} turns
 * @param {string} id
 */
export function messageWith(turns, id) {
  return turns.findLast(({ records }) => records.some((it) => it.id === id))?.message.id ?? id;
}

/**
 * A failed message comes before the next one that a user wrote.
 * @param {Unsent} unsent
 * @param {UiMessage[]} messages
 * @param {(record: string) => string} holderOf
 */
function placeOf({ command: { causes }, upTo, delivery }, messages, holderOf) {
  if (delivery !== "failed" || !causes) return messages.length;
  const seen = upTo ?? causes[0];
  const holder = seen && holderOf(seen);
  const after = messages.findLastIndex(({ id }) => id === holder);
  const next = messages.findIndex(
    ({ role, metadata }, index) => index > after && role === "user" && !metadata?.delivery,
  );
  return next < 0 || (seen && after < 0) ? messages.length : next;
}

/**
 * @param {unknown[]} some
 * @param {unknown[]} others
 */
export function areSame(some, others) {
  return some.length === others.length && some.every((item, index) => item === others[index]);
}

class Memo {
  /** @type {Map<string, {inputs: unknown[], message: UiMessage}>} */
  #current = new Map();
  #previous = this.#current;

  /**
   * @param {string} id
   * @param {unknown[]} inputs
   * @param {() => UiMessage} make
   */
  get(id, inputs, make) {
    const known = this.#previous.get(id);
    const made = known && areSame(known.inputs, inputs) ? known : { inputs, message: make() };
    this.#current.set(id, made);
    return made.message;
  }

  /** Begins a pass, and forgets what the last one didn't use. */
  sweep() {
    [this.#previous, this.#current] = [this.#current, new Map()];
  }
}

/** @param {Entry} entry */
function beginsTurn({ record }) {
  return isWritten(record) ? !record.during : record.kind === "run-started";
}

/** @param {LogRecord} record */
function isWritten(record) {
  return (
    record.kind === "user-message" || record.kind === "operator-message" || record.kind === "notice"
  );
}

/** @param {Entry[]} entries */
function byMessage(entries) {
  /** @type {Map<string, Entry[]>} */
  const grouped = new Map();
  /** @type {Map<string, string>} The newest message of each run that was steered. */
  const answers = new Map();
  for (const entry of entries) {
    const { record } = entry;
    if (isWritten(record) || record.kind === "run-started") {
      grouped.set(record.id, [entry]);
    } else if (record.kind === "run-steered") {
      answers.set(record.run, answerId(record));
      grouped.set(answerId(record), [entry]);
    } else if (OF_A_RUN.has(record.kind) && "run" in record) {
      const id = answers.get(record.run) ?? record.run;
      if (!grouped.has(id)) grouped.set(id, []);
      grouped.get(id)?.push(entry);
    }
  }
  return grouped;
}

/**
 * @param {Entry} entry
 * @returns {LogRecord[]}
 */
function recordsOf({ record, children }) {
  return [record, ...children.flatMap(recordsOf)];
}

/**
 * @param {LogRecord} record
 * @param {Reader} reader
 * @returns {unknown[]}
 */
function inputsOf(record, reader) {
  if (record.kind === "wait") return [record, reader.isAsked(record), reader.decisionOn(record)];
  return "content" in record ? [record, ...urlsIn(record.content, reader)] : [record];
}

/**
 * @param {string | Part[]} content
 * @param {Reader} reader
 */
function urlsIn(content, reader) {
  if (typeof content === "string") return [];
  return content.filter((part) => "fileId" in part).map(reader.urlOf);
}

/**
 * @param {string} id
 * @param {Entry[]} entries
 * @param {Reader} reader
 * @returns {UiMessage}
 */
function messageOf(id, entries, reader) {
  const { record } = entries[entries.length - 1];
  if (isWritten(record)) {
    const metadata = {
      author: record.author,
      ...("supersedes" in record && { edited: true }),
      ...(record.kind === "notice" && { notice: true }),
      ...(record.redacted && { redacted: true }),
    };
    const role = ROLES[record.kind] ?? "user";
    return { id, role, metadata, parts: personParts(record.content, reader) };
  }
  const parts = entries.flatMap((entry) => partsOf(entry, reader));
  if (record.kind !== "run-ended") return { id, role: "assistant", parts };
  const { outcome, error } = record;
  return { id, role: "assistant", metadata: { outcome, ...(error && { error }) }, parts };
}

/**
 * @param {Unsent} unsent
 * @param {Author | undefined} author
 * @param {Reader} reader
 * @returns {UiMessage}
 */
function unsentMessage({ command, delivery, error, parts }, author, reader) {
  const metadata = {
    ...(author && { author }),
    ...(command.supersedes && { edited: true }),
    ...(command.type === "post-notice" && { notice: true }),
    ...(error && { error: refusalOf(error) }),
    delivery,
  };
  const role = ROLES[command.type] ?? "user";
  return { id: command.id, role, metadata, parts: parts ?? personParts(command.content, reader) };
}

/**
 * @param {string | Part[]} content
 * @param {Reader} reader
 * @returns {UiPart[]}
 */
function personParts(content, reader) {
  if (typeof content === "string") return [{ type: "text", text: content }];
  // A user's message without any part isn't valid.
  if (!content.length) return [{ type: "text", text: "" }];
  return content.map((part) =>
    "fileId" in part
      ? { type: "file", mediaType: part.mediaType, filename: part.name, url: reader.urlOf(part) }
      : { ...part },
  );
}
