// A person's own messages that the gateway doesn't have: on their way, or refused.

/** @import { Author, Failed, Part, Pending } from "../lib/index.js" */
/** @import { Child, Rows } from "./dom.js" */
/** @import { LogOptions } from "./log.js" */
import { isWaiting } from "../lib/editable.js";
import { h, row } from "./dom.js";
import { explain } from "./errors.js";
import { frame } from "./messages.js";
import { partElement } from "./parts.js";
import { button } from "./widgets.js";
import { t } from "./words.js";

/** The same message would be refused again, unless a hook only failed to check it. */
const FINAL = new Set([
  "deleted",
  "invalid",
  "not_found",
  "refused",
  "superseded",
  "too_large",
  "too_late",
]);

/**
 * @param {LogOptions} options
 * @returns {Rows}
 */
export function unsentRows(options) {
  const { conversation } = options;
  return [
    ...conversation.composer.failed.map((failed) =>
      row(`failed ${failed.command.id}`, [failed.error.code], () => failedElement(options, failed)),
    ),
    ...conversation.pending
      .filter((pending) => !isInPlace(options, pending))
      .map((pending) => pendingRow(options, pending)),
  ];
}

/**
 * The edit of a waiting message has its place at once, so that nobody changes the old one again.
 * @param {LogOptions} options
 * @param {string} message
 */
export function unsentEditRow(options, message) {
  const edit = options.conversation.pending.find(({ command }) => command.supersedes === message);
  return edit && isInPlace(options, edit) && pendingRow(options, edit);
}

/**
 * @param {LogOptions} options
 * @param {Pending} pending
 */
function isInPlace({ conversation: { state, error } }, { command }) {
  return !error && isWaiting(state.editable, command.supersedes);
}

/**
 * @param {LogOptions} options
 * @param {Pending} pending
 */
function pendingRow(options, { command }) {
  const status = t(options.client.status === "online" ? "sending" : "sendsLater");
  return row(`unsent ${command.id}`, [status], () => element(options, command, "unsent", status));
}

/**
 * @param {LogOptions} options
 * @param {Failed} failed
 */
function failedElement(options, { command, error }) {
  const { composer } = options.conversation;
  /** @type {(label: string, action: () => void) => Element} */
  const choice = (label, action) => {
    const act = () => {
      action();
      options.focusBox();
    };
    return button({ class: "link" }, act, label);
  };
  return element(
    options,
    command,
    "failed",
    h("span", { role: "alert" }, t("notSent", { reason: explain(error) })),
    (!FINAL.has(error.code) || error.hook) &&
      choice(t("tryAgain"), () => composer.retry(command.id)),
    choice(t("putBack"), () => composer.restore(command.id)),
    choice(t("discard"), () => composer.discard(command.id)),
  );
}

/**
 * @param {LogOptions} options
 * @param {Pending["command"]} command
 * @param {"unsent" | "failed"} state
 * @param {Child[]} footer
 */
function element({ client, conversation }, { type, content }, state, ...footer) {
  /** @type {Part[]} */
  const parts = typeof content === "string" ? [{ type: "text", text: content }] : content;
  const voice =
    type === "reply" ? "operator-message" : type === "add-note" ? "note" : "user-message";
  const { article, header } = frame({ client }, voice, /** @type {Author} */ (client.actor));
  const body = parts.map((part) => partElement(part, conversation));
  const element = article();
  element.append(header(), h("div", { class: "body" }, body), h("footer", {}, footer));
  element.classList.add(state);
  return element;
}
