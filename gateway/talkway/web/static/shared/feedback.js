// What people think of an answer: a customer's thumbs and comment, and what staff read of those.

/** @import { Feedback, LogRecord } from "../lib/index.js" */
/** @import { Rows } from "./dom.js" */
/** @import { LogOptions } from "./log.js" */
import { textOf } from "../lib/index.js";
import { h, row } from "./dom.js";
import { nameOf } from "./format.js";
import { Typed } from "./forms/typed.js";
import { icon } from "./icons.js";
import { plainText } from "./lines.js";
import { button, iconButton, lineForm } from "./widgets.js";
import { t } from "./words.js";

const RATINGS = /** @type {const} */ ({
  up: { symbol: "thumbUp", word: "rateUp" },
  down: { symbol: "thumbDown", word: "rateDown" },
});

/**
 * @param {LogOptions} options
 * @param {LogRecord} record
 */
export function thumbs({ client, conversation, inspect }, record) {
  const isAnswer = record.kind === "assistant-message" || record.kind === "operator-message";
  if (!isAnswer || inspect || client.actor?.role === "viewer" || !textOf(record.content)) return [];
  const given = conversation.ownFeedback(record.id)?.rating;
  /** @type {string | undefined} It may still be waiting for the connection. */
  let chosen = given;
  return /** @type {const} */ (["up", "down"]).map((rating) => {
    const { symbol, word } = RATINGS[rating];
    const rate = () => {
      // Giving the same rating again would drop its comment.
      if (rating === given && rating === chosen) return;
      chosen = rating;
      return conversation.giveFeedback(record.id, rating);
    };
    const element = iconButton(symbol, t(word), rate);
    element.ariaPressed = `${rating === given}`;
    return element;
  });
}

/**
 * What stands under a message that has been rated.
 * @param {LogOptions} options
 * @param {LogRecord} record
 * @returns {Rows}
 */
export function feedbackRows(options, { id, redacted }) {
  const { client, conversation, inspect } = options;
  if (inspect) {
    const all = conversation.transcript.feedbackOn(id);
    return all.map((each) => each.rating && row(each.id, [each], () => remark(each)));
  }
  const own = conversation.ownFeedback(id);
  if (!own?.rating || redacted) return [];
  const typed = new Typed(client, conversation.id, id);
  if (typed.get() !== undefined) return [row("comment", [], () => commentForm(options, id, typed))];
  const write = () => {
    // The form takes the focus only in the tab that asked for it.
    asked = id;
    typed.set(own.comment ?? "");
  };
  return [
    row("feedback", [own], () =>
      h(
        "div",
        { class: "feedback" },
        own.comment ? plainText(own.comment) : h("span", {}, t("feedbackThanks")),
        button({ class: "link" }, write, t(own.comment ? "changeComment" : "addComment")),
      ),
    ),
  ];
}

/** @type {string | undefined} The message whose comment was last asked for here. */
let asked;

/**
 * @param {LogOptions} options
 * @param {string} id
 * @param {Typed} typed
 */
function commentForm({ conversation }, id, typed) {
  const input = h("input", {
    "aria-label": t("comment"),
    placeholder: t("commentHint"),
    maxlength: 4096,
    value: typed.get(),
    oninput: () => typed.set(input.value),
  });
  typed.follow(input, (text) => (input.value = text ?? input.value));
  const close = () => typed.set(undefined);
  const send = async () => {
    const { rating, comment: before } = conversation.ownFeedback(id) ?? {};
    const comment = input.value.trim() || undefined;
    if (rating && comment !== before) await conversation.giveFeedback(id, rating, { comment });
    close();
  };
  if (asked === id) queueMicrotask(() => input.focus());
  asked = undefined;
  return lineForm([input], t("sendComment"), send, close);
}

/** @param {Feedback} feedback */
function remark({ author, rating = "up", comment }) {
  const { symbol, word } = RATINGS[rating];
  const title = h("b", {}, `${nameOf(author)}: ${t(word)}`);
  const body = h("div", {}, title, comment && plainText(comment));
  return h("div", { class: "outcome rated", "data-rating": rating }, icon(symbol), body);
}
