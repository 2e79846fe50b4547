// The gateway sends a conversation's state once, in `synced`. This keeps it current from there.
// `talkway_protocol.state` is the reference, and both are checked against the same test vectors.

/** @import { Compaction, CompactionRecord, JsonObject, LogRecord } from "./wire.js" */
/** @import { ConversationTitled, ConversationUpdated, Redaction, Run, State } from "./wire.js" */
import { erased, isSpared, withoutDerived } from "./erasure.js";
import { steeringAfter } from "./steering.js";

const KEPT_COMPACTIONS = 5;
const THRESHOLDS = ["thresholdPercent", "thresholdTokens"];

/**
 * A claim that is given up or lapses is a `block` if a blocking wait is open, else a `release`.
 * `unblock` is the end of the last such wait, and `wait` is the start of one.
 * @typedef {"start" | "claim" | "wait" | "release" | "block" | "unblock" | "end"} RunEvent
 * @typedef {Run["status"] | "none"} RunStatus
 */

/**
 * A run's next status, by its status and the event.
 * @type {Record<RunStatus, Partial<Record<RunEvent, RunStatus>>>}
 */
const RUN_LIFECYCLE = {
  none: { start: "claimable" },
  claimable: { claim: "running", wait: "waiting", end: "none" },
  running: { release: "claimable", block: "waiting", end: "none" },
  waiting: { unblock: "claimable", end: "none" },
};

/** @typedef {(id: string) => LogRecord | undefined} FindRecord */

/** @returns {State} */
export function emptyState() {
  return {
    titleSeq: 1,
    titleGenerated: false,
    run: null,
    handler: "agent",
    waits: [],
    calls: [],
    votes: [],
    corrections: [],
    steering: [],
    settings: {},
    compactions: [],
    compactionInProgress: false,
    editable: { messages: [] },
  };
}

/**
 * It is the same object if nothing changes.
 * @param {State} before
 * @param {LogRecord} record
 * @param {FindRecord} find Gives the call that a wait names.
 * @returns {State}
 */
export function fold(before, record, find) {
  const changes = changesOf(before, record, find);
  let state = changes ? { ...before, ...changes } : before;
  const steering = steeringAfter(state, record);
  if (steering !== state.steering) state = { ...state, steering };
  const event = runEvent(state, record);
  const status = event && RUN_LIFECYCLE[state.run?.status ?? "none"][event];
  // An event without an entry changes nothing, as when a page begins in the middle of a run.
  if (!status) return state;
  const run =
    record.kind === "run-started" ? { id: record.id, principal: record.principal } : state.run;
  return { ...state, run: run && status !== "none" ? { ...run, status } : null };
}

/**
 * @param {State} state Has the record's effect on the waits already.
 * @param {LogRecord} record
 * @returns {RunEvent | undefined}
 */
function runEvent(state, record) {
  const isBlocked = state.waits.some((wait) => wait.blocking);
  switch (record.kind) {
    case "run-started":
      return "start";
    case "run-claimed":
      return "claim";
    case "run-released":
      return isBlocked ? "block" : "release";
    case "wait":
      return record.blocking ? "wait" : undefined;
    case "resume":
      return isBlocked ? undefined : "unblock";
    case "run-ended":
      return "end";
  }
}

/**
 * @param {State} state
 * @param {LogRecord} record
 * @param {FindRecord} find
 * @returns {Partial<State> | undefined}
 */
function changesOf(state, record, find) {
  switch (record.kind) {
    case "conversation-created":
      return { owner: record.owner, agent: record.agent, title: record.title };
    case "conversation-updated":
      return {
        owner: record.owner || state.owner,
        ...(record.changed.includes("title") && titled(record)),
      };
    case "conversation-titled":
      return titled(record);
    case "handover":
      return { handler: record.to, assignee: record.assignee, agent: record.agent || state.agent };
    case "settings":
      return { settings: merged(state.settings, record.settings) };
    case "wait": {
      const call = record.call ? find(record.call) : undefined;
      const calls = call?.kind === "tool-call" ? [...state.calls, call] : state.calls;
      return { waits: [...state.waits, record], calls };
    }
    case "correction":
      return {
        votes: ofOtherWaits(state.votes, record.wait),
        corrections: [...ofOtherWaits(state.corrections, record.wait), record],
      };
    case "vote":
      return { votes: [...state.votes, record] };
    case "resume":
      return withoutWait(state, record.wait);
    case "redaction":
      return scrubbedState(state, record);
    case "compaction-started":
    case "compaction-completed":
    case "compaction-failed":
      return withCompaction(state, record);
  }
}

/**
 * @param {State} state
 * @param {string} id
 */
function withoutWait(state, id) {
  const waits = state.waits.filter((wait) => wait.id !== id);
  const calls = state.calls.filter((call) => waits.some((wait) => wait.call === call.id));
  const votes = ofOtherWaits(state.votes, id);
  return { waits, calls, votes, corrections: ofOtherWaits(state.corrections, id) };
}

/**
 * @template {{wait: string}} R
 * @param {R[] | undefined} records A node of an earlier release sends no `corrections`.
 * @param {string} wait
 */
function ofOtherWaits(records = [], wait) {
  return records.filter((record) => record.wait !== wait);
}

/** @param {ConversationUpdated | ConversationTitled} record */
function titled({ kind, title, seq }) {
  return {
    title: title || undefined,
    titleSeq: seq,
    titleGenerated: kind === "conversation-titled",
  };
}

/**
 * @param {JsonObject} settings
 * @param {JsonObject} changes
 */
function merged(settings, changes) {
  const result = { ...settings };
  // Setting either threshold clears the other.
  if (THRESHOLDS.some((name) => name in changes)) THRESHOLDS.forEach((name) => delete result[name]);
  for (const [name, change] of Object.entries(changes)) {
    const isTable = typeof change === "object" && !Array.isArray(change);
    result[name] = isTable ? merged(result[name], change) : change;
  }
  return result;
}

/**
 * @param {State} state
 * @param {CompactionRecord} record
 */
function withCompaction(state, record) {
  const { kind, seq, author, causes, at, metadata, redacted, skippable, ...own } = record;
  // `carried` is large, and the record has it.
  const { id: recordId, compaction: id, carried, ...fields } = own;
  const others = state.compactions.filter((other) => other.id !== id);
  return {
    compactions: [...others, { ...fields, id, record: recordId }].slice(-KEPT_COMPACTIONS),
    compactionInProgress: fields.status === "COMPACTION_STATUS_PENDING",
  };
}

/**
 * Open waits, their calls, votes and corrections can't be redacted.
 * @param {State} state
 * @param {Redaction} redaction
 */
function scrubbedState({ title, titleSeq = 1, titleGenerated, run, compactions }, redaction) {
  const seq = redaction.recordSeq;
  const losesTitle = seq === titleSeq || (titleGenerated && seq < titleSeq);
  /** @type {(compaction: Compaction) => Compaction} */
  const scrub = (compaction) => {
    if (compaction.record === redaction.record) return erased(compaction, "Compaction");
    return isSpared(compaction, redaction) ? compaction : withoutDerived(compaction, "Compaction");
  };
  return {
    title: losesTitle ? undefined : title,
    run: run?.id === redaction.record ? erased(run, "Run") : run,
    compactions: compactions.map(scrub),
  };
}
