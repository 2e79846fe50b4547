/** @import { Conversation, Pending, TalkwayError } from "../lib/index.js" */
import { newId } from "../lib/index.js";
import { editsErased } from "./revisions.js";

/** @typedef {Pending["command"]} MessageCommand */
/** @typedef {{command: MessageCommand, error: TalkwayError, retry(): void, discard(): void}} Failed */

/** Keeps what a person wrote until the gateway has it: through a refusal, and through a reload. */
export class Unsent {
  /** @type {Failed[]} */
  failed = [];

  #conversation;
  #key;
  #onChange;

  /**
   * @param {Conversation} conversation
   * @param {string} author
   * @param {() => void} onChange
   */
  constructor(conversation, author, onChange) {
    this.#conversation = conversation;
    this.#key = `talkway:unsent:${JSON.stringify([location.pathname, author, conversation.id])}`;
    this.#onChange = onChange;
    conversation.on("change", () => this.#dropErased());
    // Each has its id still, so one that did arrive is not stored twice.
    for (const command of this.#saved()) this.send(command);
  }

  /** @param {Parameters<Conversation["submit"]>[0]} message */
  send(message) {
    const command = { ...message, id: message.id ?? newId() };
    const reply = this.#conversation.submit(command);
    const queued = this.#conversation.pending.find((item) => item.command.id === command.id);
    if (queued && !this.#saved().some(({ id }) => id === command.id)) {
      this.#save([...this.#saved(), queued.command]);
    }
    reply.then(
      () => this.#forget(command),
      (error) => this.#fail(command, error),
    );
  }

  /**
   * @param {MessageCommand} command
   * @param {TalkwayError} error
   */
  #fail(command, error) {
    const discard = () => {
      this.#forget(command);
      this.failed = this.failed.filter((other) => other.command !== command);
      this.#onChange();
    };
    const retry = () => {
      discard();
      this.send({ ...command, causes: undefined });
    };
    this.failed.push({ command, error, retry, discard });
    this.#dropErased();
    this.#onChange();
  }

  #dropErased() {
    for (const { command, discard } of this.failed) {
      const edited = "supersedes" in command && command.supersedes;
      if (edited && editsErased(this.#conversation, edited)) discard();
    }
  }

  /** @param {MessageCommand} command */
  #forget(command) {
    this.#save(this.#saved().filter(({ id }) => id !== command.id));
  }

  /** @returns {MessageCommand[]} */
  #saved() {
    return JSON.parse(sessionStorage.getItem(this.#key) ?? "[]");
  }

  /** @param {MessageCommand[]} commands */
  #save(commands) {
    try {
      sessionStorage.setItem(this.#key, JSON.stringify(commands));
    } catch {
      // The storage is full. The message is on its way all the same.
    }
  }
}
