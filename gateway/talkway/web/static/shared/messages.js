/** @import { AssistantMessage, Author, Note, OperatorMessage } from "../lib/index.js" */
/** @import { Notice, UserMessage } from "../lib/index.js" */
/** @import { Child } from "./dom.js" */
/** @import { LogOptions } from "./log.js" */
import { deliveryRow, isEdit } from "./delivery.js";
import { h, row } from "./dom.js";
import { feedbackRows, thumbs } from "./feedback.js";
import { nameOf, timestamp } from "./format.js";
import { icon } from "./icons.js";
import { jsonBlock } from "./json.js";
import { folded, partElement, sourceList } from "./parts.js";
import { avatar, iconButton, pill } from "./widgets.js";
import { t } from "./words.js";

/** @typedef {UserMessage | OperatorMessage | AssistantMessage | Note | Notice} Message */
/** @typedef {keyof typeof VOICES} Voice */

/** The label comes from the record's kind, which nobody's name or text can imitate. */
const VOICES = /** @type {const} */ ({
  "user-message": "fromUser",
  "assistant-message": "fromAssistant",
  "operator-message": "fromOperator",
  note: "note",
  notice: "notice",
});

/**
 * The pieces that every kind of message has.
 * @param {Pick<LogOptions, "client" | "inspect">} options
 * @param {Voice} voice
 * @param {Author} author
 */
export function frame(options, voice, author) {
  const mine = voice === "user-message" && author.id === options.client.actor?.id;
  // An agent may post a notice, and it must not read as the assistant's words.
  const name = (voice !== "notice" || options.inspect) && nameOf(author);
  const toAgent = voice === "user-message" && author.role !== "user";
  const label = t(
    toAgent ? (author.role === "app" ? "fromAppToAgent" : "fromOperatorToAgent") : VOICES[voice],
  );
  const attributes = {
    "data-voice": voice,
    "data-mine": mine,
    "aria-label": name ? `${label}: ${name}` : label,
  };
  const face = () =>
    voice === "notice" ? h("span", { class: "avatar" }, icon("bell")) : avatar(author);
  const badge = () => h("span", { class: "voice" }, voice === "note" && icon("lock"), label);
  return {
    article: () => h("article", { class: "message", ...attributes }),
    header: (/** @type {Child[]} */ ...details) =>
      h("header", {}, face(), name && h("b", {}, name), badge(), details),
  };
}

/**
 * Its header changes with what is offered on it. Its body stays, with its pictures and selection.
 * @param {LogOptions} options
 * @param {Message} record
 * @param {{editable: boolean, regenerable: boolean, blank: boolean, goesOn: boolean}} now With
 *   `goesOn`, it stands under the header of an earlier message.
 */
export function messageRow(options, record, { editable, regenerable, blank, goesOn }) {
  const { conversation } = options;
  const answer = record.kind === "assistant-message" ? record : undefined;
  const asked = record.kind === "user-message" ? record : undefined;
  const { article, header } = frame(options, record.kind, record.author);
  const edit = (/** @type {UserMessage} */ message) => {
    conversation.composer.edit(message);
    options.focusBox();
  };
  const tools = () => [
    editable && asked && iconButton("edit", t("edit"), () => edit(asked)),
    ...thumbs(options, record),
    regenerable && iconButton("redo", t("regenerate"), () => conversation.regenerate(answer?.run)),
    ...(answer && options.inspect ? options.inspect(answer) : []),
  ];
  const rating = conversation.ownFeedback(record.id)?.rating;
  const edited = asked && isEdit(conversation, asked);
  const sources = record.content.flatMap((part) => (part.type === "source" ? part : []));
  const hasHeader = !goesOn || regenerable || answer?.status !== "complete";
  return row(record.id, [], article, [
    hasHeader &&
      row("header", [record, edited, editable, regenerable, rating], () =>
        header(
          timestamp(record.at),
          edited && h("span", {}, t("edited")),
          asked?.outline && options.inspect && pill("neutral", "Changed by a hook"),
          answer && answer.status !== "complete" && pill("warn", t(answer.status)),
          h("span", { class: "tools" }, tools()),
        ),
      ),
    row("body", [record, blank], () =>
      h(
        "div",
        { class: "body" },
        record.content.map((part) => partElement(part, conversation, options.markdown, !!answer)),
        record.redacted && h("p", { class: "erased" }, t("erasedMessage")),
        blank && h("p", { class: "erased" }, t("blankAnswer")),
        asked?.context &&
          folded(t("context"), jsonBlock(t("context"), JSON.stringify(asked.context))),
      ),
    ),
    sources.length > 0 && row("sources", [record], () => sourceList(sources)),
    asked && deliveryRow(options, asked),
    ...feedbackRows(options, record),
  ]);
}
