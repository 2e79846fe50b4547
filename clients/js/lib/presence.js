/** @import { Member } from "./wire.js" */
import { Emitter } from "./emitter.js";

/** The gateway lets `typing` lapse after about five seconds. */
const REPEAT_MS = 3000;

/**
 * Who is in a conversation. Following it puts you on the list.
 * @extends {Emitter<"change">}
 */
export class Presence extends Emitter {
  /** @type {Member[]} */
  members = [];

  #client;
  #conversation;
  #unsubscribe;
  #typedAt = 0;

  /**
   * @param {import("./client.js").Talkway} client
   * @param {string} conversation
   */
  constructor(client, conversation) {
    super();
    this.#client = client;
    this.#conversation = conversation;
    this.#unsubscribe = client.subscribe(`conversations/${conversation}/presence`, {
      onFrame: (frame) => frame.type === "presence" && this.#show(frame.members),
      onEnd: () => this.#show([]),
    });
  }

  /** Call it on every keystroke: it sends only what the gateway needs. */
  setTyping(typing = true) {
    const known = typing ? Date.now() - this.#typedAt < REPEAT_MS : !this.#typedAt;
    if (known || this.#client.status !== "online") return;
    this.#typedAt = typing ? Date.now() : 0;
    const command = { type: "typing", conversation: this.#conversation, typing };
    // A hint that got lost is not worth an error.
    this.#client.request(command).catch(() => {});
  }

  close() {
    this.#unsubscribe();
  }

  /** @param {Member[]} members */
  #show(members) {
    this.members = members;
    this.emit("change");
  }
}
