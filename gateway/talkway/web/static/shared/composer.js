/** @import { Conversation, FilePart, Presence, Talkway, TextPart, UserMessage } from "../lib/index.js" */
import { textOf } from "../lib/index.js";
import { h, patch, row } from "./dom.js";
import { nameOf, size } from "./format.js";
import { icon } from "./icons.js";
import { editsErased } from "./revisions.js";
import { button, iconButton, toast } from "./widgets.js";

/** @typedef {{key: string, name: string, part?: FilePart}} Attachment It has a part once uploaded. */

/**
 * @typedef {object} ComposerOptions
 * @property {Talkway} client
 * @property {Conversation} conversation
 * @property {Presence} presence
 * @property {(content: (TextPart | FilePart)[], supersedes?: string) => void} onSend
 * @property {() => boolean} [isPrivate] Whether the others must not see that someone is typing.
 * @property {Element} [modes] Shown above the text.
 */

/** Where a person writes: text, attachments, edits, and the buttons to send and to stop. */
export class Composer {
  input = h("textarea", { rows: 1, "aria-label": "Message", placeholder: "Write a message…" });

  #options;
  #key;
  /** @type {Attachment[]} */
  #attachments = [];
  #added = 0;
  /** @type {{id: string, text: string, attachments: Attachment[]} | undefined} With what it displaced. */
  #editing;
  #chips = h("div", { class: "chips" });
  #typing = h("p", { class: "typing" });
  #send = iconButton("send", "Send", () => this.#submit(), "primary");
  #stop = button(
    { class: "button stop", "aria-label": "Stop", title: "Stop the agent's turn" },
    () => this.#options.conversation.cancel(),
    icon("stop"),
    h("span", {}, "Stop"),
  );

  /** @param {ComposerOptions} options */
  constructor(options) {
    this.#options = options;
    const { client, conversation } = options;
    this.#key = `talkway:text:${JSON.stringify([location.pathname, client.actor?.id, conversation.id])}`;
    const picker = h("input", { type: "file", multiple: true, hidden: true });
    picker.onchange = () => {
      this.#attach(picker.files);
      picker.value = "";
    };
    const attach = iconButton("attach", "Attach files", () => picker.click());
    const controls = h(
      "div",
      { class: "controls" },
      attach,
      picker,
      this.input,
      this.#stop,
      this.#send,
    );
    this.box = h("div", { class: "box" }, options.modes, this.#chips, controls);
    this.element = h("div", { class: "composer" }, this.#typing, this.box);
    this.input.value = sessionStorage.getItem(this.#key) ?? "";
    this.#listen();
  }

  get empty() {
    return !this.input.value.trim() && !this.#attachments.length;
  }

  /** @param {UserMessage} message */
  edit({ id, content }) {
    const displaced = this.#editing ?? { text: this.input.value, attachments: this.#attachments };
    this.#editing = { ...displaced, id };
    const files = content.filter((part) => "fileId" in part);
    this.#fill(
      textOf(content),
      files.map((part) => ({ key: part.fileId, name: part.name, part })),
    );
  }

  /** @returns {void} */
  draw() {
    const { client, conversation, presence } = this.#options;
    const edited = this.#editing?.id;
    if (edited && editsErased(conversation, edited)) return this.#clear();
    const typists = presence.members.filter(({ id, typing }) => typing && id !== client.actor?.id);
    const verb = typists.length > 1 ? "are" : "is";
    this.#typing.textContent = typists.length
      ? `${typists.map(nameOf).join(", ")} ${verb} typing…`
      : "";
    this.#stop.hidden = !conversation.state.run;
    this.#send.disabled = this.empty || this.#attachments.some(({ part }) => !part);
    patch(this.#chips, [
      this.#editing &&
        row("editing", [], () => {
          const cancel = iconButton("close", "Cancel editing", () => this.#clear());
          return h("span", { class: "chip editing" }, icon("edit"), "Editing your message", cancel);
        }),
      ...this.#attachments.map((item) => row(item.key, [item.part], () => this.#chip(item))),
    ]);
  }

  #listen() {
    const { input, box } = this;
    input.oninput = () => {
      this.#options.presence.setTyping(Boolean(input.value) && !this.#options.isPrivate?.());
      this.draw();
      if (!this.#editing) sessionStorage.setItem(this.#key, input.value);
    };
    input.onkeydown = (event) => {
      if (event.key === "Escape" && this.#editing) this.#clear();
      // During composition, Enter picks a character.
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      this.#submit();
    };
    input.onpaste = ({ clipboardData }) => {
      // An office suite adds a picture of the text that was copied.
      if (!clipboardData?.getData("text")) this.#attach(clipboardData?.files);
    };
    box.ondragover = (event) => event.preventDefault();
    box.ondrop = (event) => {
      if (event.dataTransfer?.files.length) event.preventDefault();
      this.#attach(event.dataTransfer?.files);
    };
  }

  #submit() {
    if (this.#send.disabled) return;
    const text = this.input.value.trim();
    const files = this.#attachments.flatMap(({ part }) => part ?? []);
    this.#options.onSend(text ? [{ type: "text", text }, ...files] : files, this.#editing?.id);
    this.#options.presence.setTyping(false);
    this.#clear();
  }

  #clear() {
    const { text = "", attachments = [] } = this.#editing ?? {};
    this.#editing = undefined;
    sessionStorage.setItem(this.#key, text);
    this.#fill(text, attachments);
  }

  /**
   * @param {string} text
   * @param {Attachment[]} attachments
   */
  #fill(text, attachments) {
    this.input.value = text;
    this.#attachments = attachments;
    this.input.focus();
    this.draw();
  }

  /** @param {FileList | null | undefined} files */
  #attach(files) {
    for (const file of files ?? []) this.#upload(file);
  }

  /** @param {File} file */
  async #upload(file) {
    const { client, conversation } = this.#options;
    const { fileBytes } = client.limits;
    if (file.size > fileBytes)
      return toast(`${file.name} is over the limit of ${size(fileBytes)}.`);
    /** @type {Attachment} */
    const item = { key: `upload ${this.#added++}`, name: file.name };
    this.#attachments.push(item);
    this.draw();
    try {
      item.part = await conversation.upload(file);
      this.draw();
    } catch (error) {
      toast(`${file.name} was not uploaded. ${/** @type {Error} */ (error).message}`);
      this.#remove(item);
    }
  }

  /** @param {Attachment} item */
  #chip(item) {
    const status = h("small", {}, item.part ? size(item.part.size) : "Uploading…");
    const remove = iconButton("close", `Remove ${item.name}`, () => this.#remove(item));
    return h("span", { class: "chip" }, icon("file"), h("span", {}, item.name), status, remove);
  }

  /** @param {Attachment} item */
  #remove(item) {
    this.#attachments = this.#attachments.filter((other) => other !== item);
    this.draw();
  }
}
