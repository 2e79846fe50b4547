/** @import { Ack, Conversation, JsonObject, Talkway, WhenBusy } from "../lib/index.js" */
/** @import { UiPart } from "./answer.js" */
/** @import { Files } from "./files.js" */
/** @import { UiMessage, Unsent } from "./messages.js" */
import { backoffMs } from "../lib/backoff.js";
import { isWaiting } from "../lib/editable.js";
import { TalkwayError } from "../lib/errors.js";
import { newId } from "../lib/ids.js";
import { runOfAnswer } from "./answer.js";

/** @typedef {{id: string, supersedes?: string, context?: JsonObject, whenBusy?: WhenBusy}} Fields */
/** @typedef {Unsent & {parts: UiPart[], fields: Fields}} Upload */

/** What `useChat`'s helpers ask for, as commands. A refusal is thrown. */
export class Sender {
  #client;
  #conversation;
  #files;
  #onChange;
  /** @type {Map<string, Upload>} Messages that can't enter the outbox until their files are stored. */
  #uploads = new Map();
  /** @type {{id: string, reply: Promise<Ack>} | undefined} Its `id` is the new run's. */
  #regeneration;

  /**
   * @param {Talkway} client
   * @param {Conversation} conversation
   * @param {Files} files
   * @param {() => void} onChange
   */
  constructor(client, conversation, files, onChange) {
    this.#client = client;
    this.#conversation = conversation;
    this.#files = files;
    this.#onChange = onChange;
  }

  /** @returns {Unsent[]} */
  get unsent() {
    const { composer, pending, state } = this.#conversation;
    /** @type {Unsent[]} */
    const kept = [
      ...composer.failed.map((item) => ({ ...item, delivery: /** @type {const} */ ("failed") })),
      ...pending.map(({ command }) => ({ command, delivery: /** @type {const} */ ("sending") })),
    ];
    const isInPlace = (/** @type {Unsent} */ { command }) =>
      command.ifWaiting || isWaiting(state.editable, command.supersedes ?? "");
    return [...kept, ...this.#uploads.values()]
      .filter(({ command }) => command.type !== "add-note")
      .map((item) => ({ ...item, isInPlace: isInPlace(item) }));
  }

  /** Whether something is on its way that the transcript doesn't show yet. */
  get isSending() {
    const run = this.#regeneration?.id;
    if (run && this.#conversation.transcript.get(run)) this.#regeneration = undefined;
    return Boolean(this.#regeneration) || this.unsent.some(({ delivery }) => delivery !== "failed");
  }

  /**
   * @param {UiPart[]} given
   * @param {Fields} fields
   */
  async send(given, fields) {
    const parts = given.filter(({ type }) => type === "text" || type === "file");
    const content = this.#files.contentOf(parts) ?? (await this.#upload(parts, fields));
    if (!content) return;
    // An empty one is refused, and leaves nothing to keep.
    const isEmpty = content.every((part) => part.type === "text" && !part.text.trim());
    const outlet = isEmpty ? this.#conversation : this.#conversation.composer;
    const reply = outlet.submit({ type: "send-message", content, ...fields });
    this.#forgetUpload(fields.id);
    await reply;
  }

  /**
   * @param {string} id A message of this person's, under any id that it has had.
   * @param {UiPart[]} parts
   * @param {Fields} fields
   */
  edit(id, parts, fields) {
    const failed = this.#failed(id);
    this.discard(id);
    const supersedes = failed ? failed.command.supersedes : this.newestVersionOf(id);
    return this.send(parts, { ...fields, supersedes });
  }

  /** @param {string} id An edit is a record of its own, and the page may hold the older id. */
  newestVersionOf(id) {
    const { transcript, pending } = this.#conversation;
    for (const later of [...transcript.log(), ...pending.map(({ command }) => command)]) {
      if ("supersedes" in later && later.supersedes === id) id = later.id;
      id = transcript.withdrawalOf(id)?.replacement ?? id;
    }
    return id;
  }

  /** @param {string} id A failed message. */
  async retry(id) {
    const upload = this.#uploads.get(id);
    await (upload ? this.send(upload.parts, upload.fields) : this.#conversation.composer.retry(id));
  }

  /** @param {string} id A failed message. */
  discard(id) {
    if (!this.#failed(id)) return;
    this.#forgetUpload(id);
    this.#conversation.composer.discard(id);
    this.#onChange();
  }

  /**
   * Answers a stored message again.
   * @param {UiMessage | undefined} question
   * @param {UiMessage | undefined} answer
   */
  async regenerate(question, answer) {
    if (this.#regeneration) return;
    const { transcript } = this.#conversation;
    const latest = transcript.records().findLast((record) => record.kind === "run-started");
    const run = answer ? runOfAnswer(answer.id) : transcript.runOf(question?.id ?? "");
    if (latest && run === latest.id) return this.#regenerateRun(latest.id);
    const record = question && transcript.get(question.id)?.record;
    if (record?.kind !== "user-message") {
      throw new TalkwayError("invalid", "There is no message to answer again.");
    }
    const isUnanswered = record.answer && (!latest || record.seq > latest.seq);
    if (isUnanswered || record.redacted) return;
    // Nobody typed this edit, so a refusal leaves nothing to keep.
    const content = /** @type {import("../lib/index.js").Content} */ (record.content);
    await this.#conversation.edit(record.id, content, { context: record.context });
  }

  /**
   * Each `cancel` names its run: the one on the page, or one that this page has asked for. However
   * late it arrives, it can't end any other.
   */
  async stop() {
    const { state, pending } = this.#conversation;
    for (const upload of this.#uploads.values()) {
      this.#fail(upload, new TalkwayError("cancelled", "It was stopped before it was sent."));
    }
    const asked = [...pending, this.#regeneration].map((item) => item?.reply.catch(() => {}));
    const cancels = [state.run && { run: state.run.id }, ...asked].map(async (reply) => {
      const run = (await reply)?.run;
      if (!run) return;
      await this.#conversation.cancel(run).catch((error) => {
        if (error.code !== "run_ended") throw error;
      });
    });
    await Promise.all(cancels);
  }

  /** @param {string} id */
  #failed(id) {
    return this.unsent.find(({ command, delivery }) => command.id === id && delivery === "failed");
  }

  /** @param {string} run */
  async #regenerateRun(run) {
    const id = newId();
    const reply = this.#conversation.request({ type: "regenerate", id, run });
    this.#regeneration = { id, reply };
    this.#onChange();
    await reply.catch((error) => {
      this.#regeneration = undefined;
      throw error;
    });
  }

  /**
   * Outlasts an outage. It gives nothing if it was stopped.
   * @param {UiPart[]} parts
   * @param {Fields} fields
   */
  async #upload(parts, fields) {
    const command = { type: "send-message", content: [], ...fields };
    /** @type {Upload} */
    const upload = { command, delivery: "uploading", parts, fields };
    this.#uploads.set(fields.id, upload);
    globalThis.addEventListener?.("pagehide", this.#keepWords);
    this.#onChange();
    const content = [];
    for (let failures = 0; this.#uploads.get(fields.id) === upload && !upload.error;) {
      if (content.length === parts.length) return content;
      try {
        content.push(await this.#files.upload(parts[content.length]));
      } catch (/** @type {any} */ error) {
        if (error.retryable === false || this.#client.error) {
          this.#fail(upload, this.#client.error ?? error);
          throw upload.error;
        }
        await new Promise((resolve) => setTimeout(resolve, backoffMs(failures++)));
      }
    }
  }

  /** The files end with the page. Their words are kept, as a message that has failed. */
  #keepWords = () => {
    const error = new TalkwayError("cancelled", "Its files were not uploaded. Attach them again.");
    for (const { parts, fields } of this.#uploads.values()) {
      const content = this.#files.contentOf(parts.filter(({ type }) => type === "text"));
      if (!content?.length) continue;
      const command = { type: "send-message", conversation: this.#conversation.id, content };
      // No longer as an edit, since nothing says how much it was meant to replace.
      this.#client.outbox.refuse({ ...command, ...fields, supersedes: undefined }, error);
      this.#forgetUpload(fields.id);
    }
  };

  /** @param {string} id */
  #forgetUpload(id) {
    this.#uploads.delete(id);
    if (!this.#uploads.size) globalThis.removeEventListener?.("pagehide", this.#keepWords);
  }

  /**
   * @param {Upload} upload
   * @param {TalkwayError} error
   */
  #fail(upload, error) {
    upload.delivery = "failed";
    upload.error ??= error;
    this.#onChange();
  }
}
