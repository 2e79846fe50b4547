// Messages that are sent while a run is active. `steeringAfter` is part of the state's fold.

/** @import { LogRecord, State, Steering, Wait } from "./wire.js" */
/** @import { Transcript } from "./transcript.js" */
import { isWaiting } from "./editable.js";
import { erased } from "./erasure.js";
import { textOf } from "./transcript.js";

/** @typedef {"queued" | "steering" | "taken"} Delivery */

const KEPT_STEERING = 8;
const STEERING_CHARACTERS = 500;

/**
 * The steering messages that the run hadn't taken when it opened this wait.
 * @param {Pick<State, "steering">} state Or an overview.
 * @param {Wait} wait
 */
export function steeringFor({ steering = [] }, wait) {
  return steering.filter((each) => bearsOn(each, wait));
}

/**
 * @param {{state: State, transcript: Transcript}} replica
 * @param {string} id
 * @returns {Delivery | undefined}
 */
export function deliveryOf({ state, transcript }, id) {
  if (transcript.withdrawalOf(id)) return;
  const run = transcript.runOf(id);
  // A run may end and give a message back, so only the active one's word is final.
  if (!isWaiting(state.editable, id) || (run && run === state.run?.id)) {
    return run ? "taken" : undefined;
  }
  const record = transcript.get(id)?.record;
  const steers =
    record?.kind === "user-message"
      ? record.steers && record.during === state.run?.id
      : state.steering?.some(({ message, untilSeq }) => message === id && !untilSeq);
  return steers ? "steering" : "queued";
}

/**
 * It is the same array if nothing changes.
 * @param {State} state Has the record's effect on the waits already.
 * @param {LogRecord} record
 * @returns {Steering[] | undefined}
 */
export function steeringAfter({ steering, waits }, record) {
  const held = steering ?? [];
  const after = changed(held, record, waits);
  const isSame = after.length === held.length && after.every((it, index) => it === held[index]);
  return isSame ? steering : after;
}

/**
 * @param {Steering[]} held
 * @param {LogRecord} record
 * @param {Wait[]} waits
 */
function changed(held, record, waits) {
  if (record.kind === "user-message" && record.steers) {
    const text = [...textOf(record.content)].slice(0, STEERING_CHARACTERS).join("");
    return [...held, { message: record.id, seq: record.seq, text }].slice(-KEPT_STEERING);
  }
  if (record.kind === "user-message" && record.supersedesSeq) {
    const first = record.supersedesSeq;
    return held.filter(({ seq }) => seq < first);
  }
  if (record.kind === "message-withdrawn") {
    return held.filter(({ message }) => message !== record.message);
  }
  if (record.kind === "redaction") {
    return held.map((each) => (each.message === record.record ? erased(each, "Steering") : each));
  }
  const ends = record.kind === "run-steered" || record.kind === "run-ended";
  return held
    .map((each) => (ends && !each.untilSeq ? { ...each, untilSeq: record.seq } : each))
    .filter((each) => !each.untilSeq || waits.some((wait) => bearsOn(each, wait)));
}

/**
 * @param {Steering} steering
 * @param {Wait} wait
 */
function bearsOn({ untilSeq }, wait) {
  return !untilSeq || wait.seq < untilSeq;
}
