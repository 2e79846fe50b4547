// A tool call with its wait and its result, and a wait that has no call.

/** @import { Conversation, Entry, ToolCall, ToolResult, Wait } from "../lib/index.js" */
/** @import { LogOptions } from "./log.js" */
import { steeringFor } from "../lib/index.js";
import { argumentsAfter } from "./corrections.js";
import { h, row } from "./dom.js";
import { number, words } from "./format.js";
import { icon } from "./icons.js";
import { jsonBlock, valuesBlock } from "./json.js";
import { sourceList } from "./parts.js";
import { waitRows } from "./waits.js";
import { pill } from "./widgets.js";
import { t } from "./words.js";

const STATUS = /** @type {const} */ ({
  waiting: ["warn", "callWaiting"],
  queued: ["neutral", "callQueued"],
  running: ["accent", "callRunning"],
  ok: ["good", "callDone"],
  error: ["bad", "callFailed"],
  denied: ["bad", "callDenied"],
  expired: ["neutral", "callExpired"],
  cancelled: ["neutral", "callCancelled"],
  skipped: ["neutral", "callSkipped"],
  unknown: ["warn", "callUnknown"],
});

/**
 * @typedef {object} CallState
 * @property {ToolCall} call
 * @property {Entry[]} children
 * @property {keyof typeof STATUS} status
 * @property {boolean} hasAsked Whether it has waited for a person, or still does.
 * @property {ToolResult} [result]
 * @property {string} [progress]
 */

/**
 * @param {Conversation} conversation
 * @returns {(call: ToolCall, children: Entry[]) => CallState} It is good for one drawing.
 */
export function callStates(conversation) {
  const spans = steeringSpans(conversation);
  return (call, children) => {
    const records = children.map(({ record }) => record);
    const result = records.find((it) => it.kind === "tool-result");
    const isOvertaken =
      result && spans.some(({ from, to }) => from < result.seq && result.seq < to);
    const status = statusOf(conversation, call, children, result, Boolean(isOvertaken));
    const hasAsked = records.some((it) => it.kind === "wait" && it.reason !== "client-tool");
    return {
      call,
      children,
      status,
      hasAsked,
      result,
      progress: conversation.progress.get(call.id),
    };
  };
}

/**
 * From each steering message until it was taken or withdrawn, or its run ended, no call starts.
 * @param {Conversation} conversation
 */
function steeringSpans({ transcript }) {
  /** @type {{from: number, to: number}[]} */
  const spans = [];
  for (const record of transcript.log()) {
    const { id, kind, seq } = record;
    if (record.kind === "user-message" && record.steers) {
      spans.push({ from: seq, to: transcript.withdrawalOf(id)?.seq ?? Infinity });
    } else if (kind === "run-steered" || kind === "run-ended") {
      for (const span of spans) span.to = Math.min(span.to, seq);
    }
  }
  return spans;
}

/**
 * A customer reads "Find order" where an operator needs `find_order`.
 * @param {LogOptions} options
 * @param {ToolCall} call
 */
export function callName(options, call) {
  return options.inspect ? call.name : words(call.name);
}

/**
 * @param {CallState["status"]} status
 * @param {number} [count] Of the calls that have it.
 */
export function statusPill(status, count) {
  const [tone, word] = STATUS[status];
  return pill(tone, count ? t("callCount", { status: t(word), count: number(count) }) : t(word));
}

/**
 * @param {LogOptions} options
 * @param {CallState} state
 */
export function callRow(options, { call, children, status, result, progress }) {
  const isStaff = Boolean(options.inspect);
  const name = callName(options, call);
  const label = t("toolCard", { name });
  const card = () => h("div", { class: "card call", role: "group", "aria-label": label });
  const head = () =>
    h("header", {}, icon("tool"), h(isStaff ? "code" : "span", {}, name), statusPill(status));
  const json = argumentsAfter(call, correctionsIn(children.flatMap((it) => it.children))) ?? "";
  const hasArguments = isStaff ? json : /[^\s{}]/.test(json);
  return row(call.id, [], card, [
    row("head", [status], head),
    progress &&
      row("progress", [progress], () => h("p", { class: "aside", dir: "auto" }, progress)),
    status === "skipped" &&
      row("why", [], () => h("p", { class: "aside" }, t("skippedForMessage"))),
    hasArguments &&
      row("arguments", [json], () =>
        isStaff ? jsonBlock("Arguments", json) : valuesBlock(t("callDetails"), json),
      ),
    ...children.map(
      ({ record, children }) => record.kind === "wait" && waitRow(options, record, children, call),
    ),
    // A failure's words are for the model and for developers.
    result?.resultJson &&
      (isStaff || result.status === "ok") &&
      row("result", [result], () => resultOf(result, isStaff)),
    isStaff && result?.sources && row("sources", [result], () => sourceList(result.sources ?? [])),
  ]);
}

/**
 * @param {Conversation} conversation
 * @param {ToolCall} call
 * @param {Entry[]} children
 * @param {ToolResult | undefined} result
 * @param {boolean} isOvertaken A steering message was waiting when it got its result.
 * @returns {CallState["status"]}
 */
function statusOf(conversation, call, children, result, isOvertaken) {
  const endings = children.flatMap((child) => child.children).map(({ record }) => record);
  // Its result is `denied`, though nobody denied it.
  if (endings.some((it) => it.kind === "resume" && it.decision === "expired")) return "expired";
  const hasStarted = children.some(({ record }) => record.kind === "tool-started");
  const isStopped = endings.some((it) => it.kind === "resume" && it.decision === "cancelled");
  if (result?.status === "cancelled" && isOvertaken && !hasStarted && !isStopped) return "skipped";
  if (result) return result.status;
  if (conversation.state.waits.some((wait) => wait.call === call.id)) return "waiting";
  return hasStarted ? "running" : "queued";
}

/**
 * @param {ToolResult} result
 * @param {boolean} [isStaff]
 */
export function resultOf({ status, resultJson = "" }, isStaff = false) {
  const label = t("callResult");
  const json = isStaff || status === "ok" ? resultJson : JSON.stringify(t("callNoResult"));
  const block = (isStaff ? jsonBlock : valuesBlock)(label, json);
  return h("div", { class: "result" }, h("p", { "aria-hidden": "true" }, label), block);
}

/**
 * @param {LogOptions} options
 * @param {Wait} wait
 * @param {Entry[]} children
 * @param {ToolCall} [call]
 */
export function waitRow({ client, conversation }, wait, children, call) {
  const records = children.map((child) => child.record);
  const corrections = correctionsIn(children);
  const lapsedUpTo = corrections.at(-1)?.seq ?? 0;
  const votes = records.filter((it) => it.kind === "vote").filter(({ seq }) => seq > lapsedUpTo);
  const resume = records.find((record) => record.kind === "resume");
  // A page may begin between a call and its wait.
  const openCall = conversation.state.calls.find(({ id }) => id === wait.call);
  const rows = waitRows({
    client,
    conversation: conversation.id,
    wait,
    call: call ?? openCall,
    corrections,
    votes,
    resume,
    steering: steeringFor(conversation.state, wait),
    hasAsked: conversation.hasAsked(wait),
  });
  return row(wait.id, [], () => h("div", { class: wait.call ? "wait" : "card wait" }), rows);
}

/** @param {Entry[]} entries */
function correctionsIn(entries) {
  return entries.map(({ record }) => record).filter((record) => record.kind === "correction");
}
