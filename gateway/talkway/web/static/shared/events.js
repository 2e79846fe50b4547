// The lines between messages: handovers, failures, compactions and the like.

/** @import { ConversationUpdated, LogRecord, MessageWithdrawn } from "../lib/index.js" */
/** @import { Child } from "./dom.js" */
/** @import { IconName } from "./icons.js" */
/** @import { LogOptions } from "./log.js" */
import { resultOf } from "./calls.js";
import { isResent } from "./delivery.js";
import { h, row } from "./dom.js";
import { guardText, reasonOf } from "./errors.js";
import { nameOf, number } from "./format.js";
import { handoverLine } from "./handovers.js";
import { icon } from "./icons.js";
import { plainText } from "./lines.js";
import { folded, partElement } from "./parts.js";
import { outcomeOf } from "./waits.js";
import { button } from "./widgets.js";
import { t } from "./words.js";

/**
 * @param {IconName} name
 * @param {Child[]} children
 */
export function line(name, ...children) {
  return h("div", { class: "event" }, icon(name), h("span", {}, children));
}

/**
 * @param {LogOptions} options
 * @param {LogRecord} record
 * @param {boolean} regenerable
 * @returns {(() => Element) | undefined} Nothing for a record that people need not see.
 */
export function eventFor(options, record, regenerable) {
  if (record.kind === "handover") {
    const { transcript } = options.conversation;
    const reason = () => options.inspect && record.reason && plainText(record.reason);
    return () => line(...handoverLine(record, transcript), reason());
  }
  // These two stand alone only while what they belong to is on an older page.
  if (record.kind === "resume") return () => h("div", { class: "card wait" }, outcomeOf(record));
  if (record.kind === "tool-result" && record.resultJson) {
    return () => h("div", { class: "card" }, resultOf(record, Boolean(options.inspect)));
  }
  if (record.kind !== "run-ended") return options.inspect && staffEventFor(record);
  if (record.outcome === "completed") return;
  return () => {
    const retry = () => options.conversation.regenerate(record.run);
    const again = regenerable && button({ class: "link" }, retry, t("tryAgain"));
    if (record.outcome === "cancelled") return line("stop", t("answerStopped"), again);
    const detail = options.inspect && record.error?.detail;
    const guarded = !options.inspect && record.error && guardText(record.error);
    const element = line(
      "alert",
      guarded || t("answerFailed", { reason: reasonOf(record) }).trim(),
      again,
      detail && h("small", {}, detail),
    );
    element.classList.add("bad");
    return element;
  };
}

/**
 * Staff can still read it: it may be why a call was skipped. A customer can once a search has found it.
 * @param {LogOptions} options
 * @param {MessageWithdrawn} withdrawal
 * @param {boolean} isFound
 */
export function withdrawalRow({ conversation, inspect }, withdrawal, isFound) {
  if (!inspect && !isFound) return;
  const { id, author, message, replacement } = withdrawal;
  const old = conversation.transcript.get(message)?.record;
  const deed = isResent(conversation, message)
    ? "sent a waiting message again"
    : `${replacement ? "replaced" : "withdrew"} a waiting message`;
  const title = inspect
    ? `${nameOf(author)} ${deed}`
    : t(replacement ? "wasReplaced" : "wasWithdrawn");
  return row(id, [old, isFound], () => {
    if (old?.kind !== "user-message") return line("close", `${title}.`);
    const parts = old.content.map((part) => partElement(part, conversation));
    const details = folded(title, h("div", {}, old.redacted ? t("erasedMessage") : parts));
    details.open = isFound;
    return line("close", details);
  });
}

/** @param {ConversationUpdated} record */
export function updateText({ changed, title, owner, redacted }) {
  const untitled = redacted ? "changed the title" : "removed the title";
  const changes = [
    changed.includes("title") && (title ? `renamed it to “${title}”` : untitled),
    owner && `made ${owner} the owner`,
    changed.includes("metadata") && "changed the metadata",
  ];
  return changes.filter(Boolean).join(", and ");
}

/**
 * @param {LogRecord} record
 * @returns {(() => Element) | undefined}
 */
function staffEventFor(record) {
  const who = nameOf(record.author);
  switch (record.kind) {
    case "system-instructions":
      return () =>
        line(
          "lock",
          folded(
            `${who} set instructions`,
            h("div", { class: "text" }, record.redacted ? "Erased" : record.text),
          ),
        );
    case "conversation-updated":
      return () => line("edit", `${who} ${updateText(record)}.`);
    case "conversation-titled":
      if (!record.title) return;
      return () => line("edit", `The conversation was given the title “${record.title}”.`);
    case "settings":
      return () => line("list", `${who} changed the settings.`);
    case "redaction":
      return () => line("close", `${who} erased a record.`);
    case "compaction-completed": {
      const [before, after] = [record.tokensBefore, record.tokensAfter].map((n) => n && number(n));
      const saved = before && after ? ` from ${before} to ${after} tokens` : "";
      return () => line("compact", `The context was compacted${saved}.`);
    }
    case "compaction-failed":
      if (record.error?.code === "nothing_to_compact") return;
      return () => line("alert", `A compaction failed. ${reasonOf(record)}`.trim());
  }
}
