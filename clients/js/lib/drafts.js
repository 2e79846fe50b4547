/** @import { FilePart } from "./wire.js" */
import { Emitter } from "./emitter.js";

/**
 * @typedef {object} Attachment
 * @property {string} key
 * @property {string} name
 * @property {FilePart} [part] Set once it is uploaded.
 */

/**
 * @typedef {object} MessageDraft
 * @property {string} text
 * @property {Attachment[]} files
 * @property {"send-message" | "append-message" | "reply" | "add-note"} [mode] The command to send.
 * @property {{id: string, displaced: MessageDraft, waiting?: boolean}} [editing] The message that
 *   it will replace, the draft that comes back afterwards, and whether that message was waiting
 *   behind a run when the edit began.
 */

/** @type {MessageDraft} */
export const EMPTY = Object.freeze({ text: "", files: [] });

/** @param {MessageDraft} draft */
export function isEmpty({ text, files, editing }) {
  return !text && !files.length && !editing;
}

/**
 * Changes a draft and each one that it has displaced.
 * @param {MessageDraft} draft
 * @param {(draft: MessageDraft) => MessageDraft} change
 * @returns {MessageDraft} The same object if nothing changes.
 */
export function throughout(draft, change) {
  const { editing } = draft;
  const displaced = editing && throughout(editing.displaced, change);
  if (!editing || !displaced || displaced === editing.displaced) return change(draft);
  return change({ ...draft, editing: { ...editing, displaced } });
}

/**
 * What was typed before the storage could be read goes under the draft that was in there.
 * @param {string} name
 * @param {MessageDraft | undefined} stored
 * @param {MessageDraft} early
 */
export function joined(name, stored, early) {
  if (!stored || !name.startsWith("message/")) return early;
  const text = [stored.text, early.text].filter(Boolean).join("\n\n");
  const mode = early.mode === "add-note" && !stored.editing ? early.mode : stored.mode;
  return { ...stored, text, mode, files: [...stored.files, ...early.files] };
}

/**
 * What a person has typed and not sent: a message for each conversation, and a form for each wait.
 * @extends {Emitter<"change">}
 */
export class Drafts extends Emitter {
  /** @type {Set<string>} The keys of the attachments that this client is uploading. */
  uploading = new Set();

  #saved;

  /** @param {import("./saved.js").Saved} saved */
  constructor(saved) {
    super();
    this.#saved = saved;
    saved.on("change", () => this.emit("change"));
  }

  /**
   * @param {string} conversation
   * @returns {MessageDraft}
   */
  message(conversation) {
    return this.#saved.get(`message/${conversation}`) ?? EMPTY;
  }

  /**
   * @param {string} conversation
   * @param {MessageDraft} draft
   */
  setMessage(conversation, draft) {
    this.#saved.set(`message/${conversation}`, isEmpty(draft) ? undefined : draft);
  }

  /** Those that have a draft of a message. */
  conversations() {
    return this.#saved.under("message/").map(([conversation]) => conversation);
  }

  /**
   * @param {string} conversation
   * @param {string} wait
   */
  form(conversation, wait) {
    return this.#saved.get(`form/${conversation}/${wait}`);
  }

  /**
   * @param {string} conversation
   * @param {string} wait
   * @param {unknown} value Any JSON. `undefined` forgets the form.
   */
  setForm(conversation, wait, value) {
    this.#saved.set(`form/${conversation}/${wait}`, value);
  }

  /**
   * The waits for which there is a form.
   * @param {string} conversation
   */
  forms(conversation) {
    return this.#saved.under(`form/${conversation}/`).map(([wait]) => wait);
  }
}
