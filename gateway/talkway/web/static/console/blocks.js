// What a request held beside records: instructions, tools, memory, a summary and what is carried.

/** @import { Compaction, InputBlock, LogRecord, ModelCall } from "../lib/index.js" */
import { h } from "../shared/dom.js";
import { words } from "../shared/format.js";
import { isJson, jsonBlock } from "../shared/json.js";
import { summaryList } from "./compactions.js";

const TITLES = new Map([
  ["carried", "Carried forward"],
  ["replaced-answer", "Tools that ran for a replaced answer"],
  ["notice", "Notices from the gateway"],
]);
const TEXTLESS = new Map([
  [
    "instructions",
    "Those of the settings aren't recorded: “talkway context” prints them. " +
      "The conversation's own are among the records below.",
  ],
  ["hosted-compaction", "Only the provider can read it."],
]);
const FOLDED = new Set(["instructions", "tools"]);
const UNLOADED = "Load earlier records to see it.";
const ERASED = "Its text was erased with a record that it might repeat.";

/**
 * @param {ModelCall} call
 * @param {LogRecord[]} log
 * @param {Compaction[]} compactions
 */
export function blocksOf(call, log, compactions) {
  if (!call.blocks) return unrecordedBlocks(call, compactions);
  return call.blocks.map((block) => section(block.kind, ...contentOf(block, call, log)));
}

/**
 * Whether a record that has one of its texts is older than those loaded.
 * @param {ModelCall} call
 * @param {LogRecord[]} log
 */
export function lacksTexts({ blocks = [] }, log) {
  return blocks.some(({ textSeq }) => textSeq && textSeq < log[0].seq);
}

/**
 * @param {InputBlock} block
 * @param {ModelCall} call
 * @param {LogRecord[]} log
 */
function contentOf({ kind, textSeq = 0, shortened }, call, log) {
  const holder = textSeq ? log.find(({ seq }) => seq === textSeq) : call;
  const text = holder?.kind === "model-call" ? holder.carried?.texts?.[kind] : undefined;
  if (text === undefined) return [remark(TEXTLESS.get(kind) ?? (holder ? ERASED : UNLOADED))];
  const rest = shortened ? [remark("The model got more than there was room to record.")] : [];
  return [textView(kind, text), ...rest];
}

/**
 * @param {string} kind
 * @param {string} text
 */
function textView(kind, text) {
  // One that was clipped is no longer JSON.
  const isSummary = kind === "summary" && isJson(text);
  return isSummary ? summaryList(JSON.parse(text)) : jsonBlock("Text", text);
}

/**
 * The first release named only the compaction, and left what that carries to its own record.
 * @param {ModelCall} call
 * @param {Compaction[]} compactions
 */
function unrecordedBlocks(call, compactions) {
  const compaction = compactions.find(({ id }) => id === call.compaction);
  const { decisions = [], identifiers = [] } = call.carried ?? compaction?.carried ?? {};
  const carried = [...decisions, identifiers.length && `Identifiers: ${identifiers.join(" ")}`];
  const text = carried.filter(Boolean).join("\n");
  const isHosted = compaction && compaction.method !== "summary";
  const kind = isHosted ? "hosted-compaction" : "summary";
  const summary = compaction?.summary
    ? summaryList(compaction.summary)
    : remark(TEXTLESS.get(kind) ?? (compaction ? ERASED : UNLOADED));
  return [
    remark("This request's record doesn't say what memory, tools and client context it had."),
    call.summarized.length > 0 && section(kind, summary),
    text && section("carried", textView("carried", text)),
  ];
}

/**
 * @param {string} kind
 * @param {Element[]} content
 */
function section(kind, ...content) {
  const title = titleOf(kind);
  const attributes = { open: !FOLDED.has(kind), "aria-label": title };
  return h("details", attributes, h("summary", {}, title), content);
}

/** @param {string} kind */
function titleOf(kind) {
  return TITLES.get(kind) ?? words(kind);
}

/** @param {string} text */
export function remark(text) {
  return h("p", { class: "quiet" }, text);
}
