/** @import { Compaction, LogRecord, ModelCall, SeqRange } from "../lib/index.js" */
import { h } from "../shared/dom.js";
import { number, words } from "../shared/format.js";
import { pill } from "../shared/widgets.js";
import { carriedList, summaryList } from "./compactions.js";
import { describe } from "./describe.js";

/** The other kinds say nothing to a model, and count with the message before them. */
const SPEAKING = new Set([
  "system-instructions",
  "user-message",
  "operator-message",
  "assistant-message",
  "note",
  "tool-call",
  "tool-result",
  "wait",
  "resume",
]);

/**
 * Where each record went in one request: shown, summarised or left out.
 * @param {ModelCall} call
 * @param {LogRecord[]} log
 * @param {Compaction[]} compactions
 */
export function accountOf(call, log, compactions) {
  const summary = compactions.find(({ id }) => id === call.compaction)?.summary;

  /**
   * @param {string} title
   * @param {Parameters<typeof pill>[0]} tone
   * @param {SeqRange[]} ranges
   * @param {Element} [extra]
   */
  function group(title, tone, ranges, extra) {
    const listed = log.filter((record) => SPEAKING.has(record.kind) && within(ranges, record));
    const partial = ranges.some(([first]) => first < log[0].seq);
    if (!listed.length && !partial) return false;
    const list = h("ol");
    // A long conversation leaves thousands of records out, so a closed group lists none.
    const fill = () =>
      list.hasChildNodes() || listed.forEach((each) => list.append(item(each, call)));
    return h(
      "details",
      { open: ranges === call.shown, ontoggle: fill },
      h("summary", {}, title, pill(tone, `${number(listed.length)}${partial ? "+" : ""}`)),
      extra,
      partial && h("p", { class: "quiet" }, "Load earlier records to see the rest."),
      list,
    );
  }

  return h(
    "div",
    { class: "card account" },
    group("Replaced by a summary", "accent", call.summarized, summary && summaryList(summary)),
    group("Shown verbatim", "good", call.shown),
    call.omitted.map(({ reason, ranges }) =>
      group(`Left out: ${words(reason).toLowerCase()}`, "neutral", ranges),
    ),
    call.carried && carriedList(call.carried),
  );
}

/**
 * @param {SeqRange[]} ranges
 * @param {LogRecord} record
 */
function within(ranges, { seq }) {
  return ranges.some(([first, last]) => first <= seq && seq <= last);
}

/**
 * @param {LogRecord} record
 * @param {ModelCall} call
 */
function item(record, call) {
  const { kind, text, whole } = describe(record);
  const trimmed = call.trimmed.filter(({ ranges }) => within(ranges, record));
  const line = h(
    "summary",
    { class: "record" },
    h("small", {}, `#${record.seq}`),
    h("b", {}, kind),
    h("span", {}, text),
    trimmed.map(({ reason }) => pill("warn", words(reason))),
  );
  return h("li", {}, h("details", {}, line, h("p", { class: "text" }, whole)));
}
