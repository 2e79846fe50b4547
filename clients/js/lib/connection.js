/** @import { Frame, Welcome } from "./wire.js" */
import { backoffMs } from "./backoff.js";
import { TalkwayError } from "./errors.js";
import { newId } from "./ids.js";
import { onWake, Watchdog } from "./watchdog.js";

const PROTOCOL = 1;
const BAD_PROTOCOL = 4400;
const BAD_TOKEN = 4401;
const WELCOME_MS = 10_000;
const STABLE_MS = 10_000;

/**
 * @typedef {object} ConnectionOptions
 * @property {string} url
 * @property {new (url: string) => any} WebSocket
 * @property {import("./tokens.js").Tokens} tokens
 * @property {(token: string) => void} onToken It is about to be tried.
 * @property {(welcome: Welcome) => void} onUp
 * @property {(frame: Frame) => void} onFrame
 * @property {() => void} onDown
 * @property {(error: TalkwayError) => void} onBadToken The new one was refused too.
 * @property {(error: TalkwayError) => void} onRefused Trying again would not help.
 */

/** Keeps one welcomed socket open, by opening another whenever it fails. */
export class Connection {
  #options;
  #closing = new AbortController();
  #failures = 0;
  #badTokens = 0;
  /** @type {WebSocket | undefined} */
  #socket;
  /** @type {Watchdog | undefined} */
  #watchdog;
  /** @type {ReturnType<typeof setTimeout> | undefined} Until the welcome, then until stable. */
  #timer;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #retry;

  /** @param {ConnectionOptions} options */
  constructor(options) {
    this.#options = options;
    onWake(() => this.#wake(), this.#closing.signal);
    this.#connect();
  }

  /** @param {string} text */
  send(text) {
    this.#socket?.send(text);
  }

  close() {
    this.#closing.abort();
    clearTimeout(this.#retry);
    this.#hangUp();
  }

  async #connect() {
    clearTimeout(this.#retry);
    this.#retry = undefined;
    try {
      const token = await this.#options.tokens.current();
      if (!this.#closing.signal.aborted) this.#open(token);
    } catch {
      this.#lost();
    }
  }

  /** @param {string} token */
  #open(token) {
    this.#options.onToken(token);
    /** @type {WebSocket} */
    const socket = (this.#socket = new this.#options.WebSocket(this.#options.url));
    socket.onopen = () => socket.send(JSON.stringify({ type: "hello", protocol: PROTOCOL, token }));
    socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    socket.onclose = ({ code, reason }) => this.#closed(code, reason);
    // Node's own WebSocket reports a failed connection with an error and no close.
    socket.onerror = () => this.#socket === socket && this.#lost();
    this.#timer = setTimeout(() => this.#lost(), WELCOME_MS);
  }

  /** @param {any} frame */
  #receive(frame) {
    this.#watchdog?.heard();
    if (frame.type !== "welcome") return this.#options.onFrame(frame);
    clearTimeout(this.#timer);
    this.#badTokens = 0;
    // A gateway that welcomes and then drops everyone must not get them all back at once.
    this.#timer = setTimeout(() => (this.#failures = 0), STABLE_MS);
    this.#watchdog = new Watchdog({
      heartbeatS: frame.heartbeatS,
      // Any reply will do, and this command changes nothing.
      probe: () => this.send(JSON.stringify({ type: "unsubscribe", id: newId(), channel: "-" })),
      onDead: () => this.#lost(),
    });
    this.#options.onUp(frame);
  }

  /**
   * @param {number} code
   * @param {string} reason
   */
  #closed(code, reason) {
    const { tokens, onRefused, onBadToken } = this.#options;
    if (code === BAD_PROTOCOL) {
      return onRefused(new TalkwayError("invalid", reason || "The hello was refused."));
    }
    if (code === BAD_TOKEN) {
      const error = new TalkwayError("unauthorized", reason || "The token is bad.");
      if (!tokens.discard()) return onRefused(error);
      if (this.#badTokens++) onBadToken(error);
    }
    this.#lost();
  }

  #lost() {
    if (this.#closing.signal.aborted) return;
    this.#hangUp();
    this.#retry = setTimeout(() => this.#connect(), backoffMs(this.#failures++));
    this.#options.onDown();
  }

  /** Doesn't wait for the closing handshake, which a dead socket never finishes. */
  #hangUp() {
    const socket = this.#socket;
    clearTimeout(this.#timer);
    this.#watchdog?.stop();
    this.#socket = this.#watchdog = undefined;
    if (!socket) return;
    socket.onopen = socket.onmessage = socket.onclose = null;
    socket.close();
  }

  #wake() {
    if (this.#retry) this.#connect();
    else this.#watchdog?.check();
  }
}
