/** @import { Conversation, Talkway } from "../lib/index.js" */
import { patch, perFrame, row } from "../shared/dom.js";
import { Markdown } from "../shared/markdown.js";
import { withRetries } from "../shared/retries.js";
import { connectionStatus, faces, iconButton, lockedOut } from "../shared/widgets.js";
import { t } from "../shared/words.js";
import { History } from "./history.js";
import { defaultId, freshId, remember } from "./ids.js";
import { hasOptions, Options } from "./options.js";
import { Thread } from "./thread.js";

/**
 * @typedef {object} ChatOptions The page and the custom element each bring their own frame.
 * @property {HTMLElement} heading
 * @property {HTMLElement} tools Takes the header's buttons.
 * @property {HTMLElement} body
 * @property {() => string | null} named The conversation that the site asks for.
 * @property {() => number | undefined} [namedSeq] The record of it at which to open.
 * @property {(id: string, seq?: number) => void} onSwitch The person went to another conversation,
 *   or to a record that they searched for.
 * @property {() => void} onDraw
 */

/** A customer's chat: one conversation at a time, and the way to their others. */
export class Chat {
  /** @type {Thread | undefined} */
  thread;

  #client;
  #options;
  #markdown;
  #status;
  #unlisten;
  #redraw = perFrame(() => this.#draw());
  /** @type {History | undefined} */
  #history;
  /** @type {Options | undefined} */
  #strip;
  /** Whose conversation is open. A renewed token may name someone else. */
  #person = "";
  /** What the list had found when the person left it by a hit. They may want the next one. */
  #searched = "";
  #closed = false;
  #wantsFocus = false;
  #newChat = iconButton("plus", t("newChat"), () => this.#startOver());
  #toHistory = iconButton("list", t("earlierChats"), () => this.#toggleHistory());
  #toOptions = iconButton("more", t("chatOptions"), () => this.#toggleOptions());

  /**
   * @param {Talkway} client
   * @param {ChatOptions} options
   */
  constructor(client, options) {
    this.#client = client;
    this.#options = options;
    this.#markdown = new Markdown(client);
    this.#status = connectionStatus(client);
    options.heading.after(this.#status);
    this.#unlisten = client.on("change", () => this.#follow());
    this.#follow();
  }

  /** Opens the conversation that the site names, or else this browser's. */
  async route() {
    const client = this.#client;
    if (!client.actor) return;
    const named = this.#options.named();
    const isWanted = () => !this.#closed && !this.thread && client.status === "online";
    const id = named || (await withRetries(() => defaultId(client), isWanted));
    if (id) this.#show(id);
    const seq = named && this.#options.namedSeq?.();
    if (seq) this.thread?.openAt(seq);
  }

  /** As soon as there is a box. On a phone, that would raise the keyboard over the conversation. */
  focus() {
    this.#wantsFocus = matchMedia("(pointer: fine)").matches;
    this.#redraw();
  }

  close() {
    this.#closed = true;
    this.#unlisten();
    this.#leave();
    this.#status.remove();
    for (const part of [this.#options.tools, this.#options.body]) patch(part, []);
  }

  #follow() {
    const { actor, tenant, status } = this.#client;
    const person = JSON.stringify([tenant, actor?.id]);
    if (person !== this.#person) {
      this.#leave();
      this.#searched = "";
    }
    this.#person = person;
    if (!this.thread && status === "online") this.route();
    this.#redraw();
  }

  #leave() {
    this.thread?.close();
    this.#closeHistory();
    this.thread = this.#strip = undefined;
  }

  #closeHistory() {
    this.#history?.close();
    this.#history = undefined;
  }

  /** @param {string} id */
  #show(id) {
    const client = this.#client;
    this.#closeHistory();
    this.#redraw();
    if (id === this.thread?.conversation.id || client.status === "closed") return;
    this.#leave();
    const [markdown, redraw, send] = [this.#markdown, this.#redraw, this.#send.bind(this)];
    this.thread = new Thread(client, id, { markdown, redraw, send });
    if (id !== this.#options.named()) remember(client, id);
  }

  /**
   * @param {string} id
   * @param {number} [seq]
   */
  #switchTo(id, seq) {
    this.#searched = (seq && this.#history?.text) || "";
    this.#show(id);
    this.thread?.openAt(seq);
    this.#options.onSwitch(id, seq);
    if (!seq) this.focus();
  }

  /** @type {Thread["send"]} */
  #send(fields) {
    const old = this.thread?.conversation;
    if (old?.error?.code === "deleted") {
      const hasRefused = old.composer.failed.length > 0;
      this.#startOver();
      // They have joined the draft, and nobody has asked to send them.
      if (hasRefused) return;
    }
    if (this.thread?.conversation.composer.ready) this.thread.send(fields);
  }

  #startOver() {
    const id = freshId(this.#client);
    const old = this.thread?.conversation;
    if (!id || !old) return;
    const isUnused = old.loaded && !old.error && !old.state.owner && !old.pending.length;
    if (old.error) old.composer.moveTo(id);
    this.#switchTo(isUnused ? old.id : id);
  }

  #toggleHistory() {
    const [current, open] = [this.thread?.conversation, this.#switchTo.bind(this)];
    if (this.#history) this.#closeHistory();
    else this.#history = new History(this.#client, current, open, this.#searched);
    this.#searched = "";
    this.#draw();
    this.#history?.element.focus();
  }

  #toggleOptions() {
    const conversation = this.thread?.conversation;
    if (!conversation) return;
    const close = () => this.#strip === strip && this.#toggleOptions();
    const deleted = () =>
      conversation === this.thread?.conversation && this.#leaveDeleted(conversation);
    const isOpen = this.#strip && !this.#history;
    /** @type {Options | undefined} */
    const strip = isOpen ? undefined : new Options(this.#client, conversation, { close, deleted });
    this.#strip = strip;
    this.#closeHistory();
    this.#draw();
    (strip?.element ?? this.#toOptions).focus();
  }

  /** @param {Conversation} conversation What was refused in it goes with it. */
  #leaveDeleted({ composer }) {
    for (const { command } of composer.failed) composer.discard(command.id);
    const id = freshId(this.#client);
    if (!id) return;
    composer.moveTo(id);
    this.#switchTo(id);
  }

  /** The one that this browser had open is gone, and nobody asked for it. */
  #replaceLost() {
    const { error, loaded } = this.thread?.conversation ?? {};
    const isLost = error?.code === "deleted" || error?.code === "forbidden";
    if (!isLost || this.#options.named()) return;
    remember(this.#client, undefined);
    const id = !loaded && freshId(this.#client);
    if (!id) return;
    this.thread?.conversation.composer.moveTo(id);
    this.#show(id);
  }

  #draw() {
    if (this.#closed) return;
    this.#replaceLost();
    const { heading, tools, body, onDraw } = this.#options;
    const [client, thread, history] = [this.#client, this.thread, this.#history];
    const members = thread?.presence.members ?? [];
    const others = members.filter((member) => member.id !== client.actor?.id);
    const isLive = Boolean(thread) && client.status !== "closed";
    const { state, error } = thread?.conversation ?? {};
    const isOwn = isLive && thread && hasOptions(client, thread.conversation);
    const strip = isOwn && !history ? this.#strip : undefined;
    // It hears of no more erasures, and may be someone else's by now.
    heading.textContent = (!error && state?.title) || t("title");
    this.#toOptions.ariaExpanded = `${Boolean(strip)}`;
    this.#toHistory.ariaExpanded = `${Boolean(history)}`;
    patch(tools, [
      row("faces", [members], () => faces(others)),
      isOwn && row("options", [], () => this.#toOptions),
      isLive && row("history", [], () => this.#toHistory),
      isLive && freshId(client) && row("new", [], () => this.#newChat),
    ]);
    if (history && isLive) {
      patch(body, [row("history", [history], () => history.element)]);
      history.draw();
    } else if (thread) {
      strip?.draw();
      patch(body, [strip && row("options", [strip], () => strip.element), ...thread.rows()]);
      thread.draw();
      if (this.#wantsFocus) thread.box.focus();
      this.#wantsFocus = false;
    } else {
      patch(body, [client.error && row("locked", [], () => lockedOut(client.error))]);
    }
    onDraw();
  }
}
