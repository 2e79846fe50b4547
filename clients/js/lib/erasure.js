// What a redaction leaves of a log. `talkway_protocol.erasure` is the reference for these rules.

/** @import { CompactionFields, JsonObject, LogRecord, Redaction } from "./wire.js" */
import { POLICIES } from "./policies.js";

/**
 * `record` after `redaction`. It is the same object if it had nothing to lose.
 * @template {LogRecord} R
 * @param {R} record
 * @param {Redaction} redaction
 */
export function scrubbed(record, redaction) {
  if ([record.id, ...quotedBy(record)].includes(redaction.record)) return erasedRecord(record);
  if (record.kind === "assistant-message" && citedBy(record).includes(redaction.record)) {
    record = { ...record, content: record.content.filter((part) => part.type !== "source") };
  }
  if (record.kind === "compaction-completed" && isSpared(record, redaction)) return record;
  return record.seq >= redaction.recordSeq ? withoutDerived(record, record.kind) : record;
}

/**
 * Whether a compaction can't repeat what is erased. A failure doesn't say how far its work had
 * read, and the first release wrote neither number.
 * @param {Pick<CompactionFields, "status" | "seenSeq">} compaction
 * @param {Redaction} redaction
 */
export function isSpared({ status, seenSeq }, { sparesSeq = 0 }) {
  return status !== "COMPACTION_STATUS_FAILED" && (seenSeq || Infinity) <= sparesSeq;
}

/**
 * The ids of the records whose words the gateway has put into this one. A result repeats the reason
 * or the value of a decision, and a refusal may repeat bad arguments. A correction and a model's
 * handover repeat their call's arguments.
 * @param {LogRecord} record
 */
export function quotedBy(record) {
  if (record.kind === "correction" || record.kind === "handover") {
    return record.call ? [record.call] : [];
  }
  if (record.kind !== "tool-result") return [];
  const isRefusal = record.author.role === "system" && record.status === "error";
  return record.causes.filter((cause) => cause !== record.call || isRefusal);
}

/**
 * The ids of the results whose sources the gateway has put into this answer.
 * @param {LogRecord} record
 */
export function citedBy(record) {
  return record.kind === "assistant-message" ? record.causes.slice(1) : [];
}

/**
 * Without what anyone wrote in it. Its place, author and links stay.
 * @template {LogRecord} R
 * @param {R} record
 * @returns {R}
 */
export function erasedRecord(record) {
  return { ...erased(record, record.kind), redacted: true };
}

/**
 * It keeps only what is known to be structure, since a newer gateway may send other content.
 * @template {JsonObject} T
 * @param {T} model
 * @param {string} name Of its policy.
 * @returns {T}
 */
export function erased(model, name) {
  const { kept, nested = {}, blanks } = POLICIES[name] ?? POLICIES.Record;
  /** @type {JsonObject} */
  const left = structuredClone(blanks ?? {});
  for (const [field, value] of Object.entries(model)) {
    if (kept.includes(field)) left[field] = value;
    else if (field in nested) left[field] = erased(value, nested[field]);
  }
  return /** @type {T} */ (left);
}

/**
 * Without what may repeat an earlier record. It is the same object if it had none.
 * @template {JsonObject} T
 * @param {T} model
 * @param {string} name Of its policy.
 * @returns {T}
 */
export function withoutDerived(model, name) {
  const { nested = {}, derived = {} } = POLICIES[name] ?? POLICIES.Record;
  /** @type {JsonObject} */
  let left = model;
  for (const [field, inner] of Object.entries(nested)) {
    const value = model[field] && withoutDerived(model[field], inner);
    if (value !== model[field]) left = { ...left, [field]: value };
  }
  for (const [field, remnant] of Object.entries(derived)) {
    if (!(field in model) || JSON.stringify(model[field]) === JSON.stringify(remnant)) continue;
    left = { ...left, [field]: structuredClone(remnant) };
    if (remnant === null) delete left[field];
  }
  return /** @type {T} */ (left);
}
