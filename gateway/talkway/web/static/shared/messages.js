/** @import { AssistantMessage, Author, Note, OperatorMessage } from "../lib/index.js" */
/** @import { Part, Pending, UserMessage } from "../lib/index.js" */
/** @import { Child } from "./dom.js" */
/** @import { LogOptions } from "./log.js" */
/** @import { Failed } from "./unsent.js" */
import { h, row } from "./dom.js";
import { nameOf, timestamp } from "./format.js";
import { icon } from "./icons.js";
import { jsonBlock } from "./json.js";
import { folded, partElement } from "./parts.js";
import { avatar, button, iconButton, pill } from "./widgets.js";

/** @typedef {UserMessage | OperatorMessage | AssistantMessage | Note} Message */
/** @typedef {keyof typeof VOICES} Voice */

/** The label comes from the record's kind, which nobody's name or text can imitate. */
const VOICES = {
  "user-message": "User",
  "assistant-message": "AI",
  "operator-message": "Operator",
  note: "Internal note",
};
const ENDINGS = {
  complete: "",
  truncated: "Cut off at the length limit",
  cancelled: "Stopped",
  interrupted: "Interrupted",
};

/**
 * The pieces that every kind of message has.
 * @param {LogOptions} options
 * @param {Voice} voice
 * @param {Author} author
 */
export function frame(options, voice, author) {
  const mine = voice === "user-message" && author.id === options.client.actor?.id;
  const name = nameOf(author);
  const toAgent = voice === "user-message" && author.role !== "user";
  const label = toAgent ? `${author.role === "app" ? "App" : "Operator"} to agent` : VOICES[voice];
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
  const tools = () => [
    editable && asked && iconButton("edit", "Edit", () => options.edit(asked)),
    regenerable && iconButton("redo", "Regenerate", () => conversation.regenerate(answer?.run)),
    ...(answer && options.inspect ? options.inspect(answer) : []),
  ];
  return row(record.id, [], article, [
    row("header", [record, queued, editable, regenerable], () =>
      header(
        timestamp(record.at),
        asked?.supersedes && h("span", {}, "edited"),
        queued && pill("neutral", "Queued"),
        answer && ENDINGS[answer.status] && pill("warn", ENDINGS[answer.status]),
        h("span", { class: "tools" }, tools()),
      ),
    ),
    row("body", [record, blank], () =>
      h(
        "div",
        { class: "body" },
        record.content.map((part) => partElement(part, conversation, options.markdown, !!answer)),
        record.redacted && h("p", { class: "erased" }, "This message was erased."),
        blank && h("p", { class: "erased" }, "This answer has no text."),
        asked?.context && folded("Context", jsonBlock("Context", JSON.stringify(asked.context))),
      ),
    ),
  ]);
}

/**
 * @param {LogOptions} options
 * @param {Pending["command"]} command
 * @param {Failed} [failed]
 */
export function unsentElement(options, { type, content }, failed) {
  /** @type {Part[]} */
  const parts = typeof content === "string" ? [{ type: "text", text: content }] : content;
  const waiting =
    options.client.status === "online" ? "Sending…" : "Sends when you are back online";
  const status = failed
    ? [
        `Not sent. ${failed.error.message}`,
        button({ class: "link" }, failed.retry, "Try again"),
        button({ class: "link" }, failed.discard, "Discard"),
      ]
    : [waiting];
  const voice =
    type === "reply" ? "operator-message" : type === "add-note" ? "note" : "user-message";
  const { article, header } = frame(options, voice, /** @type {Author} */ (options.client.actor));
  const body = parts.map((part) => partElement(part, options.conversation));
  const element = article();
  element.append(
    header(),
    h("div", { class: "body" }, body),
    h("footer", { role: failed && "alert" }, status),
  );
  element.classList.add(failed ? "failed" : "unsent");
  return element;
}
