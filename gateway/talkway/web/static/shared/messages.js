/** @import { AssistantMessage, Author, Note, OperatorMessage } from "../lib/index.js" */
/** @import { UserMessage } from "../lib/index.js" */
/** @import { Child } from "./dom.js" */
/** @import { LogOptions } from "./log.js" */
import { h, row } from "./dom.js";
import { feedbackRows, thumbs } from "./feedback.js";
import { nameOf, timestamp } from "./format.js";
import { icon } from "./icons.js";
import { jsonBlock } from "./json.js";
import { folded, partElement } from "./parts.js";
import { avatar, iconButton, pill } from "./widgets.js";
import { t } from "./words.js";

/** @typedef {UserMessage | OperatorMessage | AssistantMessage | Note} Message */
/** @typedef {keyof typeof VOICES} Voice */

/** The label comes from the record's kind, which nobody's name or text can imitate. */
const VOICES = /** @type {const} */ ({
  "user-message": "fromUser",
  "assistant-message": "fromAssistant",
  "operator-message": "fromOperator",
  note: "note",
});

/**
 * The pieces that every kind of message has.
 * @param {Pick<LogOptions, "client">} options
 * @param {Voice} voice
 * @param {Author} author
 */
export function frame(options, voice, author) {
  const mine = voice === "user-message" && author.id === options.client.actor?.id;
  const name = nameOf(author);
  const toAgent = voice === "user-message" && author.role !== "user";
  const label = t(
    toAgent ? (author.role === "app" ? "fromAppToAgent" : "fromOperatorToAgent") : VOICES[voice],
  );
  const attributes = { "data-voice": voice, "data-mine": mine, "aria-label": `${label}: ${name}` };
  const badge = () => h("span", { class: "voice" }, voice === "note" && icon("lock"), label);
  return {
    article: () => h("article", { class: "message", ...attributes }),
    header: (/** @type {Child[]} */ ...details) =>
      h("header", {}, avatar(author), h("b", {}, name), badge(), details),
  };
}

/**
 * Its header changes with what is offered on it. Its body stays, with its pictures and selection.
 * @param {LogOptions} options
 * @param {Message} record
 * @param {{queued: boolean, editable: boolean, regenerable: boolean, blank: boolean}} now
 */
export function messageRow(options, record, { queued, editable, regenerable, blank }) {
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
  return row(record.id, [], article, [
    row("header", [record, queued, editable, regenerable, rating], () =>
      header(
        timestamp(record.at),
        asked?.supersedes && h("span", {}, t("edited")),
        asked?.outline && options.inspect && pill("neutral", "Changed by a hook"),
        queued && pill("neutral", t("queued")),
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
    ...feedbackRows(options, record),
  ]);
}
