/** @import { Compaction, LogRecord, ModelCall } from "../lib/index.js" */
/** @import { Fate } from "./fates.js" */
/** @import { Find } from "./older.js" */
import { h } from "../shared/dom.js";
import { number, words } from "../shared/format.js";
import { pill } from "../shared/widgets.js";
import { blocksOf, LOADING, remark } from "./blocks.js";
import { describe } from "./describe.js";
import { fatesOf, within } from "./fates.js";

const FATES = new Map([
  ["shown", "Shown verbatim"],
  ["summarized", "Replaced by a summary"],
  ["window", "Left out: outside the window"],
  ["waiting", "Left out: waiting for a later turn"],
  ["superseded", "Left out: replaced or withdrawn"],
  ["redacted", "Left out: erased"],
  ["refused", "Left out: refused by the provider"],
  ["not-for-model", "Left out: private notes"],
  ["feedback", "Left out: feedback"],
]);
const TRIMS = new Map([
  ["excluded", "Part excluded"],
  ["refused", "Part refused"],
  ["too-large", "No room for its file"],
  ["unsupported", "File not sent"],
  ["no-text", "File has no text"],
  ["recalled-in-part", "Only the matching passages"],
]);

/**
 * What one request held, and where each record went: shown, summarised or left out.
 * @param {ModelCall} call
 * @param {LogRecord[]} log
 * @param {Compaction[]} compactions
 * @param {Find} find
 */
export function accountOf(call, log, compactions, find) {
  const groups = [...fatesOf(call, log)].map(([reason, fate]) => group(reason, fate, call));
  const blocks = blocksOf(call, compactions, find);
  return h("div", { class: "card account" }, blocks, recalledGroup(call, find), groups);
}

/**
 * These records are in their own groups too.
 * @param {ModelCall} call
 * @param {Find} find
 */
function recalledGroup({ recalled = [], recalledInPart = [] }, find) {
  const seqs = recalled.flatMap(([first, last]) =>
    Array.from({ length: last - first + 1 }, (_, index) => first + index),
  );
  if (!seqs.length) return false;
  const records = seqs.flatMap((seq) => find(seq) ?? []);
  const parts = [{ reason: "recalled-in-part", ranges: recalledInPart }];
  const items = records.map((record) => item(record, parts));
  return h(
    "details",
    { open: true, "aria-label": "Recalled" },
    h("summary", {}, "Recalled", pill("accent", number(seqs.length))),
    records.length < seqs.length && remark(LOADING),
    h("ol", {}, items),
  );
}

/**
 * @param {string} reason
 * @param {Fate} fate
 * @param {ModelCall} call
 */
function group(reason, { records, partial }, call) {
  if (!records.length && !partial) return false;
  const title = FATES.get(reason) ?? `Left out: ${words(reason).toLowerCase()}`;
  const isShown = reason === "shown";
  const tone = isShown ? "good" : reason === "summarized" ? "accent" : "neutral";
  const list = h("ol");
  // A long conversation leaves thousands of records out, so a closed group lists none.
  const fill = () =>
    list.hasChildNodes() ||
    records.forEach((record) => list.append(item(record, isShown ? call.trimmed : [])));
  return h(
    "details",
    { open: isShown, ontoggle: fill, "aria-label": title },
    h("summary", {}, title, pill(tone, `${number(records.length)}${partial ? "+" : ""}`)),
    partial && remark("Load earlier records to see the rest."),
    list,
  );
}

/**
 * @param {LogRecord} record
 * @param {ModelCall["trimmed"]} trimmed
 */
function item(record, trimmed) {
  const { kind, text, whole } = describe(record);
  const losses = trimmed.filter(({ ranges }) => within(ranges, record));
  const line = h(
    "summary",
    { class: "record" },
    h("small", {}, `#${record.seq}`),
    h("b", {}, kind),
    h("span", {}, text),
    losses.map(({ reason }) => pill("warn", TRIMS.get(reason) ?? words(reason))),
  );
  return h("li", {}, h("details", {}, line, h("p", { class: "text" }, whole)));
}
