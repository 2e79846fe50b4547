/** @import { Conversation, JsonObject } from "../lib/index.js" */
import { h, patch, row } from "../shared/dom.js";
import { explain } from "../shared/errors.js";
import { words } from "../shared/format.js";
import { jsonBlock } from "../shared/json.js";
import { titleRow } from "../shared/title.js";
import { button, placeholder } from "../shared/widgets.js";
import { remark } from "./blocks.js";
import { figuresOf, section } from "./context.js";

const MAY_CHANGE_METADATA = new Set(["conversation-created", "conversation-updated", "redaction"]);

/** A conversation's title, its owner and agent, and the metadata that an app has given it. */
export class DetailsView {
  element = h("div", { class: "sheet scrolls details" });

  #conversation;
  #redraw;
  /** @type {{after: unknown, isDone?: boolean, metadata?: JsonObject, problem?: string} | undefined} */
  #fetched;

  /**
   * @param {Conversation} conversation
   * @param {() => void} redraw
   */
  constructor(conversation, redraw) {
    this.#conversation = conversation;
    this.#redraw = redraw;
  }

  draw() {
    const conversation = this.#conversation;
    const { owner, agent, settings } = conversation.state;
    if (!owner || conversation.error) {
      const text = "They appear with the first message.";
      return patch(this.element, [row("none", [], () => placeholder("list", "No details", text))]);
    }
    const fetched = this.#follow();
    patch(this.element, [
      row("figures", [owner, agent, settings.whenBusy], () =>
        figuresOf([
          ["Owner", owner],
          ["Agent", agent],
          ["When busy", words(settings.whenBusy ?? "")],
        ]),
      ),
      row("title heading", [], () => section("Title", false)),
      titleRow(conversation),
      row("metadata heading", [], () => section("Metadata", false)),
      row("metadata", [fetched, fetched?.isDone], () => this.#metadata()),
    ]);
  }

  /** The state doesn't hold it, so it is fetched after each record that may have changed it. */
  #follow() {
    const { transcript } = this.#conversation;
    const after =
      transcript.log().findLast(({ kind }) => MAY_CHANGE_METADATA.has(kind)) ?? transcript;
    if (after !== this.#fetched?.after) this.#fetched = undefined;
    if (this.#fetched || !this.element.isConnected) return this.#fetched;
    const fetched = (this.#fetched = { after });
    this.#conversation
      .fetchMetadata()
      .then(
        (metadata) => Object.assign(fetched, { metadata, isDone: true }),
        (error) => Object.assign(fetched, { problem: explain(error), isDone: true }),
      )
      .then(this.#redraw);
    return this.#fetched;
  }

  #metadata() {
    const { isDone, metadata = {}, problem } = this.#fetched ?? {};
    const retry = () => {
      this.#fetched = undefined;
      this.#redraw();
    };
    if (problem) {
      return h("p", { role: "alert" }, problem, " ", button({ class: "link" }, retry, "Try again"));
    }
    if (!isDone) return remark("Loading…");
    if (!Object.keys(metadata).length) return remark("None.");
    return jsonBlock("Metadata", JSON.stringify(metadata));
  }
}
