/** @import { Attachment, Conversation, MessageDraft, Presence, Talkway } from "../lib/index.js" */
/** @import { Way } from "./busy.js" */
import { waysToSend } from "./busy.js";
import { h, patch, row } from "./dom.js";
import { explainUpload, noticeOf } from "./errors.js";
import { focused } from "./focus.js";
import { nameOf, size } from "./format.js";
import { icon } from "./icons.js";
import { directionOf } from "./text.js";
import { button, iconButton, isRepeat } from "./widgets.js";
import { t } from "./words.js";

const DOUBLE_PRESS_MS = 600;

/** When Enter last sent, unless they have typed since. Sending may bring another box. */
let enteredAt = -Infinity;

/**
 * @typedef {object} BoxOptions
 * @property {Talkway} client
 * @property {Conversation} conversation
 * @property {Presence} presence
 * @property {(fields: {whenBusy?: Way}) => void} send Sends the draft.
 * @property {{element: Element, chosen: () => MessageDraft["mode"]}} [modes] For the console.
 */

/** Where a person writes. It shows the conversation's `composer`, and holds nothing they typed. */
export class MessageBox {
  input = h("textarea", { rows: 1, "aria-label": t("message"), placeholder: t("messageHint") });

  #options;
  #composer;
  /** What the field was last given or gave. It changes line ends, so its value can't say. */
  #shown = "";
  /** @type {string[]} Why files were refused. */
  #problems = [];
  #chips = h("div", { class: "chips" });
  #notices = h("div", { class: "notices", "aria-live": "polite" });
  #ways = h("div", { class: "ways", "aria-live": "polite" });
  #typing = h("p", { class: "typing" });
  #send = h(
    "button",
    { type: "button", class: "icon-button primary", "aria-label": t("send"), title: t("send") },
    icon("send"),
  );
  #stop = button(
    { class: "button stop", "aria-label": t("stop") },
    () => this.#cancelRun(),
    icon("stop"),
    h("span", {}, t("stop")),
  );

  /** @param {BoxOptions} options */
  constructor(options) {
    this.#options = options;
    this.#composer = options.conversation.composer;
    const picker = h("input", { type: "file", multiple: true, hidden: true });
    picker.onchange = () => {
      this.#attach(picker.files);
      picker.value = "";
    };
    const attach = iconButton("attach", t("attach"), () => picker.click());
    const controls = h(
      "div",
      { class: "controls" },
      attach,
      picker,
      this.input,
      this.#stop,
      this.#send,
    );
    this.box = h(
      "div",
      { class: "box" },
      options.modes?.element,
      this.#chips,
      this.#notices,
      // Above the controls, so that Stop doesn't move as it comes and goes.
      this.#ways,
      controls,
    );
    this.element = h("div", { class: "composer" }, this.#typing, this.box);
    this.#listen();
    this.#composer.on("change", () => this.draw());
  }

  draw() {
    const { client, conversation, presence, modes } = this.#options;
    const { text, files, editing, mode = "send-message" } = this.#composer.draft;
    const active = focused(this.element);
    if (text !== this.#shown) this.input.value = this.#shown = text;
    this.input.dir = directionOf(text) || "auto";
    const typists = presence.members.filter(({ id, typing }) => typing && id !== client.actor?.id);
    const names = typists.map(nameOf).join(", ");
    this.#typing.textContent =
      names && t(typists.length > 1 ? "manyTyping" : "oneTyping", { names });
    this.#stop.hidden = !conversation.state.run || Boolean(conversation.error);
    this.#send.disabled = !this.#composer.ready;
    // An operator may have begun this draft in the console.
    const kind =
      !modes && mode !== "send-message" && t(mode === "add-note" ? "note" : "fromOperator");
    patch(this.#chips, [
      kind && row("kind", [kind], () => h("span", { class: "chip editing" }, kind)),
      editing && row("editing", [], () => this.#editingChip()),
      ...files.map((file) => {
        const isMissing = this.#composer.isMissing(file);
        return row(file.key, [file.part?.fileId, isMissing], () => this.#fileChip(file, isMissing));
      }),
    ]);
    patch(this.#notices, [
      this.#composer.isEditLate && row("late", [], () => h("p", {}, t("editIsLate"))),
      ...this.#problems.map((text, index) =>
        row(`problem ${index}`, [text], () => h("p", { class: "bad", role: "alert" }, text)),
      ),
      ...files.map(({ key, name, part }) => {
        const notice = part && noticeOf(part);
        return notice && row(key, [], () => h("p", {}, h("b", {}, name), " ", notice));
      }),
    ]);
    this.#drawWays();
    if (
      active &&
      (!active.isConnected || (this.box.contains(active) && active.matches("[hidden], :disabled")))
    ) {
      this.focus();
    }
  }

  focus() {
    this.input.focus({ preventScroll: true });
  }

  #drawWays() {
    const { effect, others } = waysToSend(this.#options);
    const { ready } = this.#composer;
    const choice = (/** @type {Way} */ way, /** @type {boolean} */ hasKey) => {
      const keys = hasKey && "Alt+Enter";
      const attributes = {
        class: "button",
        disabled: !ready,
        title: keys,
        "aria-keyshortcuts": keys,
      };
      return button(
        attributes,
        () => this.#submit(way),
        t(way === "steer" ? "sendNow" : "sendAfter"),
      );
    };
    patch(this.#ways, [
      effect && row("effect", [effect], () => h("p", {}, t(effect))),
      ...others.map((way, index) => row(way, [index, ready], () => choice(way, index === 0))),
    ]);
  }

  get #mode() {
    return this.#composer.draft.mode ?? this.#options.modes?.chosen();
  }

  #listen() {
    const { input, box } = this;
    input.oninput = () => {
      const mode = this.#mode;
      enteredAt = -Infinity;
      this.#composer.update({ text: (this.#shown = input.value), mode });
      this.#options.presence.setTyping(Boolean(input.value) && mode !== "add-note");
    };
    input.onkeydown = (event) => {
      // During composition, these keys pick a character or give it up. Safari says so by 229 alone.
      if (event.isComposing || event.keyCode === 229) return;
      if (event.key === "Escape" && this.#composer.draft.editing) {
        event.preventDefault();
        this.#composer.cancelEdit();
      } else if (event.key === "Enter" && !event.shiftKey) {
        event.preventDefault();
        if (event.repeat || event.timeStamp - enteredAt < DOUBLE_PRESS_MS) return;
        if (this.#composer.ready) enteredAt = event.timeStamp;
        this.#submit(event.altKey ? waysToSend(this.#options).others[0] : undefined);
      }
    };
    // After an edit the earlier draft is back, and a second click or Enter would send it.
    this.#send.onclick = (event) => isRepeat(event) || this.#submit();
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

  /** @param {Way} [whenBusy] Without it, the conversation's setting holds. */
  #submit(whenBusy) {
    if (!this.#composer.ready) return;
    this.#problems = [];
    this.#options.presence.setTyping(false);
    this.focus();
    this.#options.send({ whenBusy });
  }

  async #cancelRun() {
    await this.#options.conversation.cancel().catch((error) => {
      if (error.code !== "run_ended") throw error;
    });
  }

  /** @param {FileList | null | undefined} files */
  #attach(files) {
    if (files?.length) this.#problems = [];
    for (const file of files ?? []) {
      enteredAt = -Infinity;
      this.#composer.attach(file, this.#mode).catch((error) => {
        this.#problems.push(explainUpload(error, file, this.#options.client.limits.fileBytes));
        this.draw();
      });
    }
  }

  #editingChip() {
    const cancel = iconButton("close", t("cancelEditing"), () => this.#composer.cancelEdit());
    return h("span", { class: "chip editing" }, icon("edit"), t("editing"), cancel);
  }

  /**
   * @param {Attachment} file
   * @param {boolean} isMissing
   */
  #fileChip({ key, name, part }, isMissing) {
    const status = part ? size(part.size) : t(isMissing ? "notUploaded" : "uploading");
    const remove = iconButton("close", t("removeFile", { name }), () => this.#composer.detach(key));
    return h(
      "span",
      { class: "chip" },
      icon("file"),
      h("span", {}, name),
      h("small", {}, status),
      remove,
    );
  }
}
