/** @import { Ack, Content, FilePart, JsonObject, Part, UserMessage } from "./wire.js" */
/** @import { Talkway } from "./client.js" */
/** @import { Conversation } from "./conversation.js" */
/** @import { Attachment, MessageDraft } from "./drafts.js" */
/** @import { Message } from "./outbox.js" */
import { backoffMs } from "./backoff.js";
import { EMPTY, isEmpty, throughout } from "./drafts.js";
import { allowsEdit, isWaiting } from "./editable.js";
import { Emitter } from "./emitter.js";
import { TalkwayError } from "./errors.js";
import { newId } from "./ids.js";
import { textOf } from "./transcript.js";

const UPLOAD_RETRIES = 2;

/**
 * What a person can do with their draft and their refused messages, in one conversation. The client
 * holds both, so they outlive this object, and only `send`, `submit` and `retry` send anything.
 * @extends {Emitter<"change">}
 */
export class Composer extends Emitter {
  #client;
  #conversation;
  #enqueue;
  #unlisten;

  /**
   * @param {Talkway} client
   * @param {Conversation} conversation
   * @param {(message: Message) => Promise<Ack>} enqueue
   */
  constructor(client, conversation, enqueue) {
    super();
    this.#client = client;
    this.#conversation = conversation;
    this.#enqueue = enqueue;
    this.#unlisten = [
      ...[client.drafts, client.outbox].map((it) => it.on("change", () => this.emit("change"))),
      conversation.on("change", () => this.#dropObsolete()),
    ];
  }

  get draft() {
    return this.#client.drafts.message(this.#conversation.id);
  }

  /** The messages that were refused, oldest first. */
  get failed() {
    const { failed } = this.#client.outbox;
    return failed.filter(({ command }) => command.conversation === this.#conversation.id);
  }

  /** Whether the draft says something, and has all its files. */
  get ready() {
    const { text, files } = this.draft;
    return Boolean(text.trim() || files.length) && files.every(({ part }) => part);
  }

  /**
   * Whether the draft edits a message that was waiting, and no longer is. To replace that now would
   * end its run, so `send` sends the draft as a new message.
   */
  get isEditLate() {
    const { editing } = this.draft;
    return this.#isLate({ supersedes: editing?.id, ifWaiting: editing?.waiting });
  }

  /** @param {Partial<Pick<MessageDraft, "text" | "mode">>} changes An edit keeps its mode. */
  update({ text = this.draft.text, mode = this.draft.mode }) {
    this.#set({ ...this.draft, text, mode: this.draft.editing ? "send-message" : mode });
  }

  /**
   * Adds a file and uploads it, also after an outage. One that is refused leaves the draft.
   * @param {Blob & {name?: string}} file
   * @param {MessageDraft["mode"]} [mode] For a draft that has none yet.
   */
  async attach(file, mode) {
    const { drafts, limits } = this.#client;
    if (file.size > limits.fileBytes) {
      throw new TalkwayError("too_large", `A file may have ${limits.fileBytes} bytes.`);
    }
    const [key, name] = [newId(), file.name ?? "file"];
    // Its upload may have ended with an earlier tab.
    const others = this.draft.files.filter((it) => it.name !== name || !this.isMissing(it));
    drafts.uploading.add(key);
    this.#set({ ...this.draft, mode: this.draft.mode ?? mode, files: [...others, { key, name }] });
    try {
      this.#replaceFile(key, [{ key, name, part: await this.#upload(file, key) }]);
    } catch (error) {
      if (!drafts.uploading.has(key)) return;
      this.#replaceFile(key, []);
      throw error;
    } finally {
      drafts.uploading.delete(key);
    }
  }

  /** @param {string} key */
  detach(key) {
    this.#client.drafts.uploading.delete(key);
    this.#replaceFile(key, []);
  }

  /**
   * Whether it is neither uploaded nor on its way from here, and so must be attached again.
   * @param {Attachment} attachment
   */
  isMissing({ key, part }) {
    return !part && !this.#client.drafts.uploading.has(key);
  }

  /** @param {UserMessage} message It takes the draft's place until it is sent or cancelled. */
  edit({ id, content }) {
    if (this.draft.editing?.id !== id) this.#startEditing(id, content);
  }

  cancelEdit() {
    this.#set(this.draft.editing?.displaced ?? this.draft);
  }

  /**
   * Moves the draft to the outbox, unless it isn't `ready`.
   * @param {Partial<Message>} [fields] More for the command, such as `context` or `whenBusy`.
   */
  send(fields) {
    if (!this.ready) return;
    const { text, files, mode: type = "send-message", editing } = this.draft;
    const parts = files.flatMap(({ part }) => part ?? []);
    /** @type {Content} */
    const content = text.trim() ? [{ type: "text", text: text.trim() }, ...parts] : parts;
    const edit = !this.isEditLate && { supersedes: editing?.id, ifWaiting: editing?.waiting };
    const reply = this.submit({ ...fields, type, content, ...edit });
    this.#set(editing?.displaced ?? EMPTY);
    return reply;
  }

  /** @param {Message} message Goes to the outbox, and is kept until it is stored or discarded. */
  submit(message) {
    return this.#enqueue(message);
  }

  /** @param {string} id A failed message. */
  retry(id) {
    const failed = this.#failed(id);
    if (!failed) return;
    const { command, upTo } = failed;
    this.discard(id);
    // An edit still replaces no more than it was meant to. Any other follows what is there now.
    if (upTo) return this.#client.outbox.send({ command, upTo }, true);
    const asNew = this.#isLate(command) && { supersedes: undefined, ifWaiting: undefined };
    return this.submit({ ...command, ...asNew, causes: undefined });
  }

  /** @param {string} id A failed message, which becomes the draft again, or joins it. */
  restore(id) {
    const failed = this.#failed(id);
    if (!failed) return;
    const { type, content, supersedes } = failed.command;
    const isLate = this.#isLate(failed.command);
    const edited = supersedes && !isLate && this.#conversation.transcript.get(supersedes)?.record;
    const { actor } = this.#client;
    if (edited && actor && allowsEdit(this.#conversation.state.editable, actor, edited)) {
      this.#startEditing(edited.id, content);
    } else {
      this.#merge({ ...draftOf(content), mode: /** @type {MessageDraft["mode"]} */ (type) });
    }
    this.discard(id);
  }

  /** @param {string} id A failed message. */
  discard(id) {
    this.#client.outbox.discard(id);
  }

  /**
   * Makes the draft and all failed messages one draft elsewhere, as when this conversation is gone.
   * @param {string} conversation One without a draft.
   */
  moveTo(conversation) {
    const commands = this.failed.map(({ command }) => command);
    const drafts = [...commands.map(({ content }) => draftOf(content)), this.draft];
    const text = drafts.flatMap((draft) => draft.text || []).join("\n\n");
    // An upload belongs to its conversation.
    const files = drafts
      .flatMap((draft) => draft.files)
      .map(({ name }) => ({ key: newId(), name }));
    const isPrivate = [this.draft.mode, ...commands.map(({ type }) => type)].includes("add-note");
    this.#client.drafts.setMessage(conversation, {
      text,
      files,
      mode: isPrivate ? "add-note" : undefined,
    });
    for (const { id } of commands) this.discard(id);
    this.#set(EMPTY);
  }

  /** Its conversation does this. */
  close() {
    for (const unlisten of this.#unlisten) unlisten();
  }

  /** @param {MessageDraft} draft */
  #set(draft) {
    this.#client.drafts.setMessage(this.#conversation.id, draft);
  }

  /** @param {JsonObject} edit */
  #isLate({ supersedes, ifWaiting }) {
    return Boolean(ifWaiting) && this.#conversation.loaded && !this.#isWaiting(supersedes);
  }

  /** @param {string} id */
  #isWaiting(id) {
    return isWaiting(this.#conversation.state.editable, id);
  }

  /** @param {string} id */
  #failed(id) {
    return this.failed.find(({ command }) => command.id === id);
  }

  /**
   * @param {string} id
   * @param {string | Part[]} content
   */
  #startEditing(id, content) {
    const { text, editing } = this.draft;
    const record = editing && this.#conversation.transcript.get(editing.id)?.record;
    const isUntouched = record?.kind === "user-message" && textOf(record.content) === text;
    const displaced = editing && isUntouched ? editing.displaced : this.draft;
    const edit = { id, displaced, ...(this.#isWaiting(id) && { waiting: true }) };
    this.#set({ ...draftOf(content), mode: "send-message", editing: edit });
  }

  /** @param {MessageDraft} earlier */
  #merge(earlier) {
    const { text, files, mode = "send-message", editing } = this.draft;
    // A note must never become part of a reply.
    if (editing || (!isEmpty(this.draft) && mode !== earlier.mode)) {
      throw new TalkwayError("draft_in_use", "Send or clear what is in the box first.");
    }
    const joined = [earlier.text, text].filter(Boolean).join("\n\n");
    this.#set({ ...earlier, text: joined, files: [...earlier.files, ...files] });
  }

  /**
   * @param {Blob} file
   * @param {string} key
   */
  async #upload(file, key) {
    const client = this.#client;
    for (let failures = 0; ; failures++) {
      try {
        return await this.#conversation.upload(file);
      } catch (error) {
        const isRefused = error instanceof TalkwayError && !error.retryable;
        // While the socket stays up, the fault is not the network's, and may last.
        const isOutage = client.status === "reconnecting" || client.status === "connecting";
        const isHopeless = isRefused || (!isOutage && failures >= UPLOAD_RETRIES);
        if (isHopeless || !client.drafts.uploading.has(key)) throw error;
        await new Promise((resolve) => setTimeout(resolve, backoffMs(failures)));
      }
    }
  }

  /**
   * @param {string} key
   * @param {Attachment[]} replacements
   */
  #replaceFile(key, replacements) {
    const replace = (/** @type {MessageDraft} */ draft) => ({
      ...draft,
      files: draft.files.flatMap((file) => (file.key === key ? replacements : file)),
    });
    this.#set(throughout(this.draft, replace));
  }

  /** An edit holds a copy of its message, and so goes when that is erased. */
  #dropObsolete() {
    const { id, error, transcript } = this.#conversation;
    const isDeleted = error?.code === "deleted";
    const isErased = (/** @type {string} */ edited) =>
      isDeleted ||
      Boolean(transcript.get(edited)?.record.redacted) ||
      transcript.log().some((record) => record.kind === "redaction" && record.record === edited);
    const withoutErased = (/** @type {MessageDraft} */ draft) =>
      draft.editing && isErased(draft.editing.id) ? draft.editing.displaced : draft;
    this.#set(throughout(this.draft, withoutErased));
    for (const { command } of this.failed) {
      // Another tab may have got it through.
      const isStored = transcript.get(command.id);
      if (isStored || (command.supersedes && isErased(command.supersedes)))
        this.discard(command.id);
    }
    const { drafts } = this.#client;
    for (const wait of drafts.forms(id)) {
      const hasEnded = transcript
        .get(wait)
        ?.children.some(({ record }) => record.kind === "resume");
      // A comment is kept under its message's id, and may be a copy of one that is now erased.
      const isErasedComment = this.#conversation.ownFeedback(wait)?.redacted;
      if (isDeleted || hasEnded || isErasedComment) drafts.setForm(id, wait, undefined);
    }
  }
}

/**
 * @param {string | Part[]} content
 * @returns {MessageDraft}
 */
function draftOf(content) {
  /** @type {Part[]} */
  const parts = typeof content === "string" ? [{ type: "text", text: content }] : content;
  const files = /** @type {FilePart[]} */ (parts.filter((part) => "fileId" in part));
  return {
    text: textOf(parts),
    files: files.map((part) => ({ key: newId(), name: part.name, part })),
  };
}
