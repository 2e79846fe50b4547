/** @import { Author, Draft } from "../lib/index.js" */
/** @import { LogOptions } from "./log.js" */
import { h } from "./dom.js";
import { frame } from "./messages.js";
import { folded } from "./parts.js";

/** The answer being written. It only appends, so a token costs the same however long it gets. */
export class DraftView {
  #body = h("div", { class: "stream" });
  /** @type {{element: Element, length: number}[]} */
  #parts = [];

  /**
   * @param {LogOptions} options
   * @param {Author} author
   */
  constructor(options, author) {
    const { article, header } = frame(options, "assistant-message", author);
    this.element = article();
    this.element.append(header(), h("div", { class: "body" }, this.#body));
    this.element.classList.add("draft");
    this.element.ariaBusy = "true";
  }

  /** @param {Draft} draft */
  show({ content }) {
    content.forEach((part, index) => {
      if (!("text" in part)) return;
      const shown = (this.#parts[index] ??= this.#addPart(part.type));
      // A block for each line, so that the browser lays out only the last one again.
      for (const piece of part.text.slice(shown.length).match(/[^\n]*\n|[^\n]+/g) ?? []) {
        const last = /** @type {Text | undefined} */ (shown.element.lastChild?.firstChild);
        if (last && !last.data.endsWith("\n")) last.appendData(piece);
        else shown.element.append(h("div", {}, piece));
      }
      shown.length = Math.max(shown.length, part.text.length);
    });
  }

  /** @param {string} type */
  #addPart(type) {
    const element = h("div", { class: "text" });
    this.#body.append(type === "reasoning" ? folded("Reasoning", element) : element);
    return { element, length: 0 };
  }
}
