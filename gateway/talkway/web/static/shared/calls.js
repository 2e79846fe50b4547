// A tool call with its wait and its result, and a wait that has no call.

/** @import { Entry, ToolCall, ToolResult, Wait } from "../lib/index.js" */
/** @import { LogOptions } from "./log.js" */
import { h, row } from "./dom.js";
import { words } from "./format.js";
import { icon } from "./icons.js";
import { jsonBlock } from "./json.js";
import { waitRows } from "./waits.js";
import { pill } from "./widgets.js";

const STATUS = /** @type {const} */ ({
  waiting: ["warn", "Waiting"],
  queued: ["neutral", "Queued"],
  running: ["accent", "Running"],
  ok: ["good", "Done"],
  error: ["bad", "Failed"],
  denied: ["bad", "Denied"],
  cancelled: ["neutral", "Cancelled"],
  unknown: ["warn", "Outcome unknown"],
});

/**
 * @param {LogOptions} options
 * @param {ToolCall} call
 * @param {Entry[]} children
 */
export function callRow(options, call, children) {
  const records = children.map((child) => child.record);
  const result = records.find((record) => record.kind === "tool-result");
  const open = options.conversation.state.waits.some((wait) => wait.call === call.id);
  const started = records.some((record) => record.kind === "tool-started");
  const status = result?.status ?? (open ? "waiting" : started ? "running" : "queued");
  const [tone, text] = STATUS[status];
  const { name, argumentsJson } = call;
  const card = () => h("div", { class: "card call", role: "group", "aria-label": `Tool ${name}` });
  // A user reads "Find order" where an operator needs `find_order`.
  const title = () => (options.inspect ? h("code", {}, name) : h("span", {}, words(name)));
  return row(call.id, [], card, [
    row("head", [status], () => h("header", {}, icon("tool"), title(), pill(tone, text))),
    argumentsJson && row("arguments", [call], () => jsonBlock("Arguments", argumentsJson)),
    ...children.map(
      ({ record, children }) => record.kind === "wait" && waitRow(options, record, children),
    ),
    result?.resultJson && row("result", [result], () => resultOf(result)),
  ]);
}

/** @param {ToolResult} result */
export function resultOf(result) {
  const block = jsonBlock("Result", result.resultJson ?? "");
  return h("div", { class: "result" }, h("h4", {}, "Result"), block);
}

/**
 * @param {LogOptions} options
 * @param {Wait} wait
 * @param {Entry[]} children
 */
export function waitRow({ client, conversation }, wait, children) {
  const records = children.map((child) => child.record);
  const votes = records.filter((record) => record.kind === "vote");
  const resume = records.find((record) => record.kind === "resume");
  const rows = waitRows({ client, conversation: conversation.id, wait, votes, resume });
  return row(wait.id, [], () => h("div", { class: wait.call ? "wait" : "card wait" }), rows);
}
