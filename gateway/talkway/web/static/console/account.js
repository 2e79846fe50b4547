/** @import { Compaction, LogRecord, ModelCall } from "../lib/index.js" */
/** @import { Fate } from "./fates.js" */
import { h } from "../shared/dom.js";
import { number, words } from "../shared/format.js";
import { pill } from "../shared/widgets.js";
import { blocksOf, remark } from "./blocks.js";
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
]);

/**
 * What one request held, and where each record went: shown, summarised or left out.
 * @param {ModelCall} call
 * @param {LogRecord[]} log
 * @param {Compaction[]} compactions
 */
export function accountOf(call, log, compactions) {
  const groups = [...fatesOf(call, log)].map(([reason, fate]) => group(reason, fate, call));
  return h("div", { class: "card account" }, blocksOf(call, log, compactions), groups);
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
