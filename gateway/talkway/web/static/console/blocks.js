// What a request held beside records: instructions, tools, memory, a summary and what is carried.

/** @import { Carried, Compaction, InputBlock, ModelCall } from "../lib/index.js" */
/** @import { Find } from "./older.js" */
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
export const LOADING = "Loading…";
const ERASED = "Its text was erased with a record that it might repeat.";

/**
 * @param {ModelCall} call
 * @param {Compaction[]} compactions
 * @param {Find} find
 */
export function blocksOf(call, compactions, find) {
  if (!call.blocks) return unrecordedBlocks(call, compactions);
  return call.blocks.map((block) => section(block.kind, ...contentOf(block, call, find)));
}

/**
 * @param {InputBlock} block
 * @param {ModelCall} call
 * @param {Find} find
 */
function contentOf({ kind, textSeq, shortened }, call, find) {
  const holder = textSeq ? find(textSeq) : call;
  const carried = holder?.kind === "model-call" ? holder.carried : undefined;
  const text = carried?.texts?.[kind];
  if (text === undefined && kind === "carried" && carried) {
    const whole = wholeOf(carried, find);
    return [whole ? textView(kind, carriedText(whole)) : remark(LOADING)];
  }
  if (text === undefined) return [remark(TEXTLESS.get(kind) ?? (holder ? ERASED : LOADING))];
  const rest = shortened ? [remark("The model got more than there was room to record.")] : [];
  return [textView(kind, text), ...rest];
}

/**
 * With what it leaves to earlier calls. `talkway.context.differences` is the reference.
 * @param {Carried} own
 * @param {Find} find
 * @returns {Carried | undefined} Nothing until those are loaded.
 */
function wholeOf(own, find) {
  const { earlier } = own;
  if (!earlier) return own;
  const call = find(earlier.seq);
  const before = call?.kind === "model-call" && call.carried && wholeOf(call.carried, find);
  if (!before) return undefined;
  /** @param {"decisions" | "identifiers"} list */
  const joined = (list) => {
    const others = before[list].filter((item) => !own[list].includes(item));
    return [...(earlier[list] ? others.slice(-earlier[list]) : []), ...own[list]];
  };
  return { decisions: joined("decisions"), identifiers: joined("identifiers") };
}

/** @param {Partial<Carried>} carried */
function carriedText({ decisions = [], identifiers = [] }) {
  const lines = [...decisions, identifiers.length && `Identifiers: ${identifiers.join(" ")}`];
  return lines.filter(Boolean).join("\n");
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
  const text = carriedText(call.carried ?? compaction?.carried ?? {});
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
