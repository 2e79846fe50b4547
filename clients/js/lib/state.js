// The gateway sends a conversation's state once, in `synced`. This keeps it current from there.

/** @import { Compaction, CompactionRecord, JsonObject, LogRecord, State } from "./wire.js" */
/** @import { Transcript } from "./transcript.js" */
import { erased } from "./erasure.js";

const KEPT_COMPACTIONS = 5;

/** @returns {State} */
export function emptyState() {
  return {
    run: null,
    handler: "agent",
    waits: [],
    calls: [],
    votes: [],
    settings: {},
    compactions: [],
    compactionInProgress: false,
  };
}

/**
 * @param {State} state
 * @param {LogRecord} record
 * @param {Transcript} transcript Holds the records that this one names.
 * @returns {State}
 */
export function fold(state, record, transcript) {
  switch (record.kind) {
    case "conversation-created":
      return { ...state, owner: record.owner, title: record.title };
    case "handover":
      return { ...state, handler: record.to, assignee: record.assignee };
    case "settings":
      return { ...state, settings: withSettings(state.settings, record.settings) };
    case "run-started":
      return { ...state, run: { id: record.id, status: "claimable", principal: record.principal } };
    case "run-claimed":
      return { ...state, run: state.run && { ...state.run, status: "running" } };
    case "run-released":
      return unclaimed(state);
    case "run-ended":
      return { ...state, run: null };
    case "wait": {
      const call = transcript.get(record.call ?? "")?.record;
      const calls = call?.kind === "tool-call" ? [...state.calls, call] : state.calls;
      return { ...state, waits: [...state.waits, record], calls };
    }
    case "vote":
      return { ...state, votes: [...state.votes, record] };
    case "resume":
      return withoutWait(state, record.wait);
    case "compaction-started":
    case "compaction-completed":
    case "compaction-failed":
      return withCompaction(state, record);
    case "redaction":
      return withoutContent(state, record);
    default:
      return state;
  }
}

/**
 * @param {State} state
 * @returns {State}
 */
function unclaimed(state) {
  const status = state.waits.some((wait) => wait.blocking) ? "waiting" : "claimable";
  return { ...state, run: state.run && { ...state.run, status } };
}

/**
 * @param {State} state
 * @param {string} id
 */
function withoutWait(state, id) {
  const waits = state.waits.filter((wait) => wait.id !== id);
  const calls = state.calls.filter((call) => waits.some((wait) => wait.call === call.id));
  const next = { ...state, waits, calls, votes: state.votes.filter((vote) => vote.wait !== id) };
  return state.run?.status === "waiting" ? unclaimed(next) : next;
}

/**
 * @param {JsonObject} settings
 * @param {JsonObject} changes
 */
function withSettings(settings, changes) {
  const merged = { ...settings };
  for (const [name, change] of Object.entries(changes)) {
    const isSection = typeof change === "object" && !Array.isArray(change);
    merged[name] = isSection ? { ...settings[name], ...change } : change;
  }
  // Setting either threshold clears the other.
  if (changes.compactionConfig?.thresholdTokens) delete merged.compactionConfig.thresholdPercent;
  if (changes.compactionConfig?.thresholdPercent) delete merged.compactionConfig.thresholdTokens;
  return merged;
}

/**
 * @param {State} state
 * @param {CompactionRecord} record
 * @returns {State}
 */
function withCompaction(state, record) {
  const { kind, seq, author, causes, at, metadata, redacted, compaction: id, ...fields } = record;
  delete fields.carried;
  const others = state.compactions.filter((other) => other.id !== id);
  return {
    ...state,
    compactions: [...others, { ...fields, id }].slice(-KEPT_COMPACTIONS),
    compactionInProgress: kind === "compaction-started",
  };
}

/**
 * @param {State} state
 * @param {LogRecord & {kind: "redaction"}} redaction
 * @returns {State}
 */
function withoutContent(state, { record: id, recordSeq }) {
  /** @type {<R extends LogRecord>(record: R) => R} */
  const erase = (record) => (record.id === id ? erased(record) : record);
  /** @type {(compaction: Compaction) => Compaction} Any summary may repeat what was erased. */
  const forget = ({ summary, ...rest }) => rest;
  return {
    ...state,
    title: recordSeq === 1 ? undefined : state.title,
    waits: state.waits.map(erase),
    calls: state.calls.map(erase),
    votes: state.votes.map(erase),
    compactions: state.compactions.map(forget),
  };
}
