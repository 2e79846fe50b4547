/** @import { Compaction, LogRecord, State, Summary } from "../lib/index.js" */
import { h } from "../shared/dom.js";
import { reasonOf } from "../shared/errors.js";
import { number, words } from "../shared/format.js";
import { folded } from "../shared/parts.js";
import { pill } from "../shared/widgets.js";

const STATUS = /** @type {const} */ ({
  COMPACTION_STATUS_PENDING: ["warn", "Pending"],
  COMPACTION_STATUS_COMPLETED: ["good", "Completed"],
  COMPACTION_STATUS_FAILED: ["bad", "Failed"],
});
const NEEDLESS = /** @type {const} */ (["neutral", "Not needed"]);

/**
 * Oldest first. The state has only the newest few, and the loaded records may have others.
 * @param {LogRecord[]} log
 * @param {State} state
 * @returns {Compaction[]}
 */
export function compactionsOf(log, state) {
  const logged = new Map();
  for (const record of log) {
    if ("throughSeq" in record) logged.set(record.compaction, { ...record, id: record.compaction });
  }
  return [...state.compactions.filter(({ id }) => !logged.has(id)), ...logged.values()];
}

/** @param {Compaction} compaction */
export function compactionCard(compaction) {
  const { tokensBefore, tokensAfter, durationMs, summary, error } = compaction;
  const needless = error?.code === "nothing_to_compact";
  const [tone, status] = needless ? NEEDLESS : STATUS[compaction.status];
  const saved =
    tokensBefore && tokensAfter && `${number(tokensBefore)} → ${number(tokensAfter)} tokens`;
  const facts = [
    words(compaction.mode.replace("COMPACTION_MODE_", "")),
    compaction.method,
    compaction.throughSeq && `through #${compaction.throughSeq}`,
    compaction.partial && "one piece",
    durationMs !== undefined && `${(durationMs / 1000).toFixed(1)} s`,
  ];
  return h(
    "article",
    { class: "card compaction", "aria-label": "Compaction" },
    h(
      "header",
      {},
      h("b", {}, saved || "Compaction"),
      h("small", {}, facts.filter(Boolean).join(" · ")),
      pill(tone, status),
    ),
    error &&
      h("p", { class: "text" }, [reasonOf(compaction), error.detail].filter(Boolean).join("\n")),
    summary && folded("Summary", summaryList(summary)),
  );
}

/** @param {Summary} summary */
export function summaryList(summary) {
  const items = Object.entries(summary)
    .filter(([, value]) => value.length)
    .flatMap(([name, value]) => [
      h("dt", {}, words(name)),
      ...[value].flat().map((text) => h("dd", {}, text)),
    ]);
  return h("dl", { class: "summary" }, items);
}
