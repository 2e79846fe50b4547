// The gateway's messages are for developers. These say what happened and what to do.

/** @import { Failure, FilePart } from "../lib/index.js" */
/** @import { Word } from "./words.js" */
import { TalkwayError } from "../lib/index.js";
import { dateAndTime, size } from "./format.js";
import { t } from "./words.js";

/** @type {Map<string, Word>} By the code of a refusal or of a failed run. */
const EXPLANATIONS = new Map(
  Object.entries(
    /** @satisfies {Partial<Record<Word, string[]>>} */ ({
      afterUnsent: ["missing_cause"],
      assistantAway: ["provider_unavailable", "provider_stream_broken", "no_agent", "lease_lapsed"],
      assistantFailed: [
        "provider_refused",
        "hosted_unsupported",
        "output_limit_reached",
        "max_steps",
        "too_many_handovers",
        "bad_agent",
        "agent_error",
        "agent_failed",
        "compaction_failed",
      ],
      boxInUse: ["draft_in_use"],
      conversationTooLong: ["context_too_long"],
      deletedText: ["deleted"],
      expiredText: ["unauthorized", "closed"],
      gone: ["not_found"],
      movedOn: ["too_late", "superseded", "not_latest", "run_ended", "wait_closed", "unknown_wait"],
      notAllowed: ["forbidden", "not_handed_over"],
      stillBusy: ["busy"],
      tooFast: ["rate_limited"],
      tooLong: ["too_large"],
      unacceptable: ["invalid"],
      unknownProblem: ["internal", "id_conflict", "unavailable"],
    }),
  ).flatMap(([word, codes]) => codes.map((code) => [code, /** @type {Word} */ (word)])),
);

/** An error whose message is already fit for its reader. */
export class Notice extends Error {}

/**
 * @param {Word} word
 * @param {string} technical
 */
function problem(word, technical) {
  return t("problem", { plain: t(word), technical: technical || t(word) });
}

/**
 * A hook has words of its own for the customer, and a budget has a time.
 * @param {{code?: string, message: string, resetsAt?: string}} error
 */
export function guardText({ code, message, resetsAt }) {
  if (code === "refused") return message;
  if (code !== "budget_exceeded") return;
  return resetsAt ? t("budgetSpentUntil", { time: dateAndTime(resetsAt) }) : t("budgetSpent");
}

/** @param {unknown} error A refusal, or whatever else an action threw. */
export function explain(error) {
  const { code, message } = /** @type {{code?: string, message: string}} */ (error);
  if (error instanceof Notice) return message;
  // All that `fetch` says of an outage.
  if (error instanceof TypeError) return t("unreachable");
  const word = EXPLANATIONS.get(code ?? "") ?? "unknownProblem";
  return t("problem", {
    plain: guardText(/** @type {Error} */ (error)) || t(word),
    technical: message || t(word),
  });
}

/**
 * Why a run or a compaction failed.
 * @param {{error?: Failure, redacted?: true}} failed
 */
export function reasonOf({ error, redacted }) {
  if (redacted) return t("erasedReason");
  if (!error) return "";
  const word = EXPLANATIONS.get(error.code);
  // A code of your own agent's comes with words that were written for your customers.
  if (!word && error.message) return error.message;
  const isAboutRuns = word === "assistantAway" || word === "conversationTooLong";
  return problem(isAboutRuns ? word : "assistantFailed", error.message);
}

/**
 * @param {unknown} error
 * @param {File} file
 * @param {number} limit In bytes.
 */
export function explainUpload(error, { name, size: bytes, type }, limit) {
  const code = error instanceof TalkwayError && error.code;
  if (code === "too_large") {
    return t(bytes > limit ? "fileOverLimit" : "fileTooLarge", { name, limit: size(limit) });
  }
  if (code !== "invalid") return t("fileFailed", { name, reason: explain(error) });
  if (!bytes) return t("fileEmpty", { name });
  // Windows calls a CSV file a workbook.
  const isText = type.startsWith("text/") || /\.(csv|json|log|md)$/i.test(name);
  return t(isText ? "fileBadText" : "fileBroken", { name });
}

/**
 * What the model doesn't get of a file, if anything.
 * @param {FilePart} part
 */
export function noticeOf({ notice }) {
  return notice && problem("fileUnread", notice);
}
