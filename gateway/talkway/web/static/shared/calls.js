// A tool call with its wait and its result, and a wait that has no call.

/** @import { Entry, ToolCall, ToolResult, Wait } from "../lib/index.js" */
/** @import { LogOptions } from "./log.js" */
import { argumentsAfter } from "./corrections.js";
import { h, row } from "./dom.js";
import { words } from "./format.js";
import { icon } from "./icons.js";
import { jsonBlock, valuesBlock } from "./json.js";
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
  unknown: ["warn", "callUnknown"],
});

/**
 * @param {LogOptions} options
 * @param {ToolCall} call
 * @param {Entry[]} children
 */
export function callRow(options, call, children) {
  const isStaff = Boolean(options.inspect);
  const result = children.map(({ record }) => record).find((it) => it.kind === "tool-result");
  const status = statusOf(options, call, children, result);
  const [tone, word] = STATUS[status];
  // A customer reads "Find order" where an operator needs `find_order`.
  const name = isStaff ? call.name : words(call.name);
  const label = t("toolCard", { name });
  const card = () => h("div", { class: "card call", role: "group", "aria-label": label });
  const head = () =>
    h("header", {}, icon("tool"), h(isStaff ? "code" : "span", {}, name), pill(tone, t(word)));
  const json = argumentsAfter(call, correctionsIn(children.flatMap((it) => it.children))) ?? "";
  const hasArguments = isStaff ? json : /[^\s{}]/.test(json);
  return row(call.id, [], card, [
    row("head", [status], head),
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
  ]);
}

/**
 * @param {LogOptions} options
 * @param {ToolCall} call
 * @param {Entry[]} children
 * @param {ToolResult | undefined} result
 */
function statusOf({ conversation }, call, children, result) {
  const endings = children.flatMap((child) => child.children).map(({ record }) => record);
  // Its result is `denied`, though nobody denied it.
  if (endings.some((it) => it.kind === "resume" && it.decision === "expired")) return "expired";
  if (result) return result.status;
  if (conversation.state.waits.some((wait) => wait.call === call.id)) return "waiting";
  return children.some(({ record }) => record.kind === "tool-started") ? "running" : "queued";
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
    hasAsked: conversation.hasAsked(wait),
  });
  return row(wait.id, [], () => h("div", { class: wait.call ? "wait" : "card wait" }), rows);
}

/** @param {Entry[]} entries */
function correctionsIn(entries) {
  return entries.map(({ record }) => record).filter((record) => record.kind === "correction");
}
