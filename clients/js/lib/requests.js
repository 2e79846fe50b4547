/** @import { Ack, Command, Frame, JsonObject } from "./wire.js" */
import { backoffMs } from "./backoff.js";
import { TalkwayError } from "./errors.js";
import { newId } from "./ids.js";

/** The gateway takes 256 unanswered commands by default. */
const MAX_IN_FLIGHT = 64;
/** These say nothing about the command itself, and resending it under its id is safe. */
const RESENT_AFTER = new Set(["unavailable", "rate_limited"]);

/**
 * @typedef {object} Outgoing
 * @property {string} id
 * @property {string} text Without its `traceparent`.
 * @property {string} tracedText With it, which an older gateway would refuse.
 * @property {Promise<Ack>} reply
 * @property {(ack: Ack) => void} resolve
 * @property {(error: TalkwayError) => void} reject
 * @property {number} refusals
 * @property {ReturnType<typeof setTimeout>} [retry]
 */

/** Commands without a reply. Each is sent again on every new socket, in order, until it has one. */
export class Requests {
  /** @type {Map<string, Outgoing>} */
  #unanswered = new Map();
  /** @type {Set<Outgoing>} */
  #unsent = new Set();
  /** @type {{send: (text: string) => void, limits: JsonObject, traces: boolean} | undefined} */
  #socket;
  /** @type {TalkwayError | undefined} */
  #closedBy;
  #traceparent;

  /** @param {() => string | undefined} [traceparent] For the commands that have none. */
  constructor(traceparent) {
    this.#traceparent = traceparent;
  }

  get closed() {
    return Boolean(this.#closedBy);
  }

  /**
   * @param {Command} command
   * @returns {Promise<Ack>}
   */
  request(command) {
    if (this.#closedBy) return Promise.reject(this.#closedBy);
    const id = command.id ?? newId();
    const text = JSON.stringify({ ...command, id, traceparent: undefined });
    const twin = this.#unanswered.get(id);
    if (twin?.text === text) return twin.reply;
    if (twin) return Promise.reject(new TalkwayError("id_conflict", `The id ${id} is in use.`));
    // The gateway could not name such an id in its refusal.
    if (!/^[\w.:-]{1,128}$/.test(id)) {
      return Promise.reject(new TalkwayError("invalid", "An id is 1 to 128 of A-Z a-z 0-9 ._:-"));
    }
    const traceparent = command.conversation && (command.traceparent ?? this.#traceparent?.());
    const tracedText = traceparent ? JSON.stringify({ ...command, id, traceparent }) : text;
    const outgoing = /** @type {Outgoing} */ ({ id, text, tracedText, refusals: 0 });
    outgoing.reply = new Promise((resolve, reject) => Object.assign(outgoing, { resolve, reject }));
    this.#unanswered.set(id, outgoing);
    this.#unsent.add(outgoing);
    this.#flush();
    return outgoing.reply;
  }

  /**
   * Stops sending a command. It may have arrived already.
   * @param {string} id
   * @param {TalkwayError} error
   */
  withdraw(id, error) {
    const outgoing = this.#unanswered.get(id);
    if (!outgoing) return;
    clearTimeout(outgoing.retry);
    this.#unanswered.delete(id);
    this.#unsent.delete(outgoing);
    outgoing.reject(error);
    this.#flush();
  }

  /** @param {Frame} reply An `ack` or an `error`. */
  settle(reply) {
    const outgoing = this.#unanswered.get(reply.id);
    if (!outgoing) return;
    if (reply.type === "error" && RESENT_AFTER.has(reply.code)) {
      outgoing.retry = setTimeout(() => {
        this.#unsent.add(outgoing);
        this.#flush();
      }, backoffMs(outgoing.refusals++));
      return;
    }
    this.#unanswered.delete(reply.id);
    if (reply.type === "ack") outgoing.resolve(/** @type {Ack} */ (reply));
    else outgoing.reject(new TalkwayError(reply.code, reply.message, /** @type {{}} */ (reply)));
    this.#flush();
  }

  /**
   * @param {(text: string) => void} send
   * @param {JsonObject} limits
   * @param {boolean} [traces] Whether the gateway has traces on.
   */
  attach(send, limits, traces = false) {
    this.#socket = { send, limits, traces };
    this.#flush();
  }

  detach() {
    this.#socket = undefined;
    this.#unsent = new Set(this.#unanswered.values());
    for (const outgoing of this.#unsent) clearTimeout(outgoing.retry);
  }

  /** @param {TalkwayError} error */
  close(error) {
    this.#closedBy = error;
    this.detach();
    for (const outgoing of this.#unsent) outgoing.reject(error);
    this.#unanswered.clear();
    this.#unsent.clear();
  }

  #flush() {
    for (const outgoing of this.#unsent) {
      if (!this.#socket || this.#unanswered.size - this.#unsent.size >= MAX_IN_FLIGHT) return;
      this.#unsent.delete(outgoing);
      const { frameBytes } = this.#socket.limits;
      const text = this.#socket.traces ? outgoing.tracedText : outgoing.text;
      // The gateway would close the socket, and the next one would carry the same frame.
      if (new TextEncoder().encode(text).length > frameBytes) {
        this.#unanswered.delete(outgoing.id);
        outgoing.reject(new TalkwayError("too_large", `A command may have ${frameBytes} bytes.`));
      } else {
        this.#socket.send(text);
      }
    }
  }
}
