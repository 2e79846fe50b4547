/** @import { Compaction, LogRecord, ModelCall, SeqRange } from "../lib/index.js" */
import { h } from "../shared/dom.js";
import { number, words } from "../shared/format.js";
import { pill } from "../shared/widgets.js";
import { carriedList, summaryList } from "./compactions.js";
import { describe } from "./describe.js";

const MAX_LISTED = 200;

/**
 * Where each record went in one request: shown, summarised or left out.
 * @param {ModelCall} call
 * @param {LogRecord[]} log
 * @param {Compaction[]} compactions
 */
export function accountOf(call, log, compactions) {
  const summary = compactions.find(({ id }) => id === call.compaction)?.summary;
  /** @type {(title: string, tone: Parameters<typeof pill>[0], ranges: SeqRange[], extra?: Element) => Element | false} */
  const group = (title, tone, ranges, extra) => {
    const count = ranges.reduce((sum, [first, last]) => sum + last - first + 1, 0);
    const listed = log.filter((record) => within(ranges, record)).slice(-MAX_LISTED);
    const rest = count - listed.length;
    return (
      count > 0 &&
      h(
        "details",
        { open: ranges === call.shown },
        h("summary", {}, title, pill(tone, number(count))),
        extra,
        rest > 0 && h("p", { class: "quiet" }, `${number(rest)} earlier records are not listed.`),
        h(
          "ol",
          {},
          listed.map((record) => item(record, call)),
        ),
      )
    );
  };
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
  const { kind, text } = describe(record);
  const trimmed = call.trimmed.filter(({ ranges }) => within(ranges, record));
  return h(
    "li",
    { class: "record" },
    h("small", {}, `#${record.seq}`),
    h("b", {}, kind),
    h("span", {}, text),
    trimmed.map(({ reason }) => pill("warn", words(reason))),
  );
}
