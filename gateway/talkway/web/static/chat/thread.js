/** @import { Talkway } from "../lib/index.js" */
/** @import { BoxOptions } from "../shared/box.js" */
/** @import { Markdown } from "../shared/markdown.js" */
import { MessageBox } from "../shared/box.js";
import { row } from "../shared/dom.js";
import { Log } from "../shared/log.js";
import { placeholder } from "../shared/widgets.js";
import { t } from "../shared/words.js";

/** One open conversation, as a customer has it. */
export class Thread {
  #client;
  #log;
  #unlisten;

  /**
   * @param {Talkway} client
   * @param {string} id
   * @param {{markdown: Markdown, redraw: () => void, send: BoxOptions["send"]}} options
   */
  constructor(client, id, { markdown, redraw, send }) {
    this.#client = client;
    const conversation = (this.conversation = client.conversation(id));
    const presence = (this.presence = client.presence(id));
    this.box = new MessageBox({ client, conversation, presence, send });
    this.#log = new Log({
      client,
      conversation,
      markdown,
      focusBox: () => this.box.focus(),
      empty: () => placeholder("agent", t("welcomeTitle"), t("welcomeText")),
    });
    const sources = [conversation, conversation.composer, presence];
    this.#unlisten = sources.map((source) => source.on("change", redraw));
  }

  /** @type {BoxOptions["send"]} */
  send(fields) {
    this.conversation.composer.send(fields);
    this.#log.showNewest();
  }

  /** @param {number | undefined} seq Without one, at the newest record. */
  openAt(seq) {
    this.#log.openAt(seq);
  }

  rows() {
    const { error, composer } = this.conversation;
    const isBarred = error?.code === "forbidden" && !composer.draft.text;
    const writes = this.#client.actor?.role !== "viewer" && !isBarred;
    return [
      row("log", [this], () => this.#log.element),
      writes && row("box", [this], () => this.box.element),
    ];
  }

  draw() {
    this.#log.draw();
    this.box.draw();
  }

  close() {
    for (const unlisten of this.#unlisten) unlisten();
    this.#log.close();
    this.conversation.close();
    this.presence.close();
  }
}
