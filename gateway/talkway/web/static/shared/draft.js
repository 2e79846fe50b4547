/** @import { AssistantMessage, Author, Draft } from "../lib/index.js" */
/** @import { LogOptions } from "./log.js" */
import { h } from "./dom.js";
import { appendLines } from "./lines.js";
import { frame } from "./messages.js";
import { folded } from "./parts.js";
import { Stream } from "./stream.js";
import { t } from "./words.js";

/** The answer being written. A token costs the same however long it gets. */
export class DraftView {
  #options;
  #body = h("div", { class: "body" });
  /** @type {(Stream | Reasoning)[]} */
  #parts = [];

  /**
   * @param {LogOptions} options
   * @param {Author} author
   */
  constructor(options, author) {
    this.#options = options;
    const { article, header } = frame(options, "assistant-message", author);
    this.element = article();
    this.element.append(header(), this.#body);
    this.element.classList.add("draft");
    this.element.ariaBusy = "true";
    const { conversation } = options;
    const id = conversation.draft?.id ?? "";
    const stop = conversation.on("change", () => {
      const record = conversation.transcript.get(id)?.record;
      if (record?.kind === "assistant-message") this.#end(record);
      if (record || (conversation.draft?.id !== id && !this.element.isConnected)) stop();
    });
  }

  /** @param {Draft} draft */
  show({ content }) {
    content.forEach((part, index) => {
      if (!("text" in part) || !part.text) return;
      (this.#parts[index] ??= this.#addPart(part.type)).show(part.text);
    });
  }

  /** @param {string} type */
  #addPart(type) {
    const { markdown, client } = this.#options;
    const part =
      type === "reasoning" ? new Reasoning() : new Stream(markdown, client.limits.commandsPerS);
    this.#body.append(part.element);
    return part;
  }

  /**
   * Hands each text on to the record that has it. An agent may have finished with other words.
   * @param {AssistantMessage} record
   */
  #end({ content }) {
    const { markdown } = this.#options;
    const texts = content.filter((part) => part.type === "text").filter((part) => part.text);
    for (const [index, stream] of this.#parts.filter((part) => part instanceof Stream).entries()) {
      const part = texts[index];
      if (!part?.text.startsWith(stream.text.trimEnd())) continue;
      markdown.takeOver(part, stream.element);
      stream.end(part.text);
    }
  }
}

class Reasoning {
  #lines = h("div", { class: "text" });
  #length = 0;
  element = folded(t("reasoning"), this.#lines);

  /** @param {string} text All of it so far. */
  show(text) {
    appendLines(this.#lines, text.slice(this.#length));
    this.#length = Math.max(this.#length, text.length);
  }
}
