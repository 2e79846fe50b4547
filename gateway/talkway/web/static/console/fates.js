// Where each record went in one request. A `model-call` says so in ranges, and one range, such as
// all that a summary follows, can take in records that no model ever read.

/** @import { Entry, LogRecord, ModelCall, SeqRange } from "../lib/index.js" */
import { Transcript } from "../lib/index.js";

/** The other kinds say nothing to a model, and count with the message before them. */
const SPEAKING = new Set([
  "system-instructions",
  "user-message",
  "operator-message",
  "assistant-message",
  "note",
  "notice",
  "feedback",
  "tool-call",
  "tool-result",
]);
/** What was left out for one of these reasons was kept from the summariser too. */
const UNREAD = new Set(["interrupted", "empty", "excluded", "refused"]);

/**
 * @typedef {object} Fate
 * @property {LogRecord[]} records In reading order.
 * @property {boolean} partial It has others, which aren't loaded.
 */

/**
 * @param {ModelCall} call
 * @param {LogRecord[]} log
 * @returns {Map<string, Fate>} By `shown`, `summarized`, or the reason for leaving out.
 */
export function fatesOf(call, log) {
  const recorded = [
    { reason: "shown", ranges: call.shown },
    { reason: "summarized", ranges: call.summarized },
    ...call.omitted,
  ];
  /** @type {Map<string, Fate>} */
  const fates = new Map();
  for (const { reason, ranges } of recorded) {
    fates.set(reason, { records: [], partial: ranges.some(([first]) => first < log[0].seq) });
  }
  const then = new Transcript(log.filter(({ seq }) => seq < call.seq));
  const setAside = then.superseded.flatMap(walk);
  const never = neverRead(then, setAside);
  const unread = unreadEarlier(then.log());
  for (const record of [...then.records(), ...setAside]) {
    const given = speaks(record, then) && recorded.find(({ ranges }) => within(ranges, record));
    if (!given) continue;
    const wasUnread = given.reason === "summarized" && unread.get(record.seq);
    const reason = never(record) ?? (wasUnread || given.reason);
    const fate = fates.get(reason) ?? { records: [], partial: false };
    fate.records.push(record);
    fates.set(reason, fate);
  }
  return fates;
}

/**
 * @param {SeqRange[]} ranges
 * @param {{seq: number}} record
 */
export function within(ranges, { seq }) {
  return ranges.some(([first, last]) => first <= seq && seq <= last);
}

/**
 * Of a call's approval a model reads only the result, unless the decision comes in a later run.
 * The result names the correction that was approved.
 * @param {LogRecord} record
 * @param {Transcript} transcript
 */
function speaks(record, transcript) {
  if (record.kind === "wait") return !record.call;
  if (record.kind === "handover") return Boolean(record.agent);
  if (record.kind === "correction") {
    const ending = transcript.get(record.wait)?.children.at(-1)?.record;
    return (
      ending?.kind === "resume" &&
      ending.decision === "approve" &&
      ending.causes.includes(record.id)
    );
  }
  if (record.kind !== "resume") return SPEAKING.has(record.kind);
  const wait = transcript.get(record.wait)?.record;
  return wait?.kind !== "wait" || !wait.call || !wait.blocking;
}

/**
 * @param {Transcript} then
 * @param {LogRecord[]} setAside
 * @returns {(record: LogRecord) => string | undefined} Why neither a model nor a summary had it.
 */
function neverRead(then, setAside) {
  const log = then.log();
  const replaced = new Set(setAside.map(({ id }) => id));
  const erased = new Set(log.flatMap((it) => (it.kind === "redaction" ? it.record : [])));
  const taken = new Set(log.flatMap((it) => (it.kind === "run-started" ? it.causes : [])));
  const instructions = log.findLast(({ kind }) => kind === "system-instructions");

  /** @param {string} id Whether it is a late decision that no run has taken up. */
  function isUntold(id) {
    const resume = then.get(id)?.record;
    if (resume?.kind !== "resume" || resume.decision === "cancelled") return false;
    const wait = then.get(resume.wait)?.record;
    return wait?.kind === "wait" && !wait.blocking && !taken.has(id);
  }

  return (record) => {
    const { id, kind, causes, redacted } = record;
    // A result repeats its decision's reason, and shares its fate.
    const sources = kind === "tool-result" ? [id, ...causes] : [id];
    if (kind === "note") return "not-for-model";
    if (kind === "feedback") return "feedback";
    if (replaced.has(id)) return "superseded";
    if (kind === "system-instructions" && id !== instructions?.id) return "superseded";
    if (redacted && sources.some((source) => erased.has(source))) return "redacted";
    return sources.some(isUntold) ? "waiting" : undefined;
  };
}

/**
 * The records that earlier requests left out for a lasting reason, by `seq`.
 * @param {LogRecord[]} log
 */
function unreadEarlier(log) {
  /** @type {Map<number, string>} */
  const unread = new Map();
  for (const call of log.filter((record) => record.kind === "model-call")) {
    for (const seq of unread.keys()) if (within(call.shown, { seq })) unread.delete(seq);
    for (const { reason, ranges } of call.omitted) {
      for (const [first, last] of UNREAD.has(reason) ? ranges : []) {
        for (let seq = Math.max(first, log[0].seq); seq <= last; seq++) unread.set(seq, reason);
      }
    }
  }
  return unread;
}

/**
 * @param {Entry} entry
 * @returns {LogRecord[]}
 */
function walk({ record, children }) {
  return [record, ...children.flatMap(walk)];
}
