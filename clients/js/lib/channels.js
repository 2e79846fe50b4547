/** @import { Frame } from "./wire.js" */
import { backoffMs } from "./backoff.js";
import { TalkwayError } from "./errors.js";
import { newId } from "./ids.js";

/**
 * @typedef {object} Listener
 * @property {(frame: Frame) => void} onFrame Gets the `ack` of each subscribe, then what follows.
 * @property {(error: TalkwayError) => void} onEnd The gateway refused or ended the subscription.
 */

/**
 * @typedef {Listener & {channel: string, refusals: number, cursor?: string, asked?: string,
 *   retry?: ReturnType<typeof setTimeout>}} Subscription `asked` is the unanswered command's id.
 */

/** Subscriptions, each continued from its last cursor on every new socket. */
export class Channels {
  /** @type {Map<string, Subscription>} */
  #subscriptions = new Map();
  /** @type {((text: string) => void) | undefined} */
  #send;
  /** @type {TalkwayError | undefined} */
  #closedBy;

  /**
   * @param {string} channel
   * @param {Listener} listener
   * @returns {() => void} Unsubscribes.
   */
  subscribe(channel, listener) {
    if (this.#closedBy) throw this.#closedBy;
    if (this.#subscriptions.has(channel)) {
      throw new TalkwayError("invalid", `This client is already subscribed to ${channel}.`);
    }
    /** @type {Subscription} */
    const subscription = { ...listener, channel, refusals: 0 };
    this.#subscriptions.set(channel, subscription);
    this.#ask(subscription);
    return () => {
      if (this.#subscriptions.get(channel) !== subscription) return;
      this.#forget(subscription);
      this.#send?.(JSON.stringify({ type: "unsubscribe", id: newId(), channel }));
    };
  }

  /** @param {Frame} frame */
  receive(frame) {
    const subscription = this.#subscriptions.get(frame.channel);
    // What comes before the `ack` belongs to an earlier subscription to the same channel.
    if (!subscription || subscription.asked) return;
    if (frame.type === "unsubscribed") {
      const message = `The gateway ended the subscription: ${frame.reason}.`;
      return this.#end(subscription, new TalkwayError(frame.reason, message));
    }
    subscription.cursor =
      frame.type === "reset" ? undefined : (frame.cursor ?? subscription.cursor);
    subscription.onFrame(frame);
  }

  /** @param {Frame} reply An `ack` or an `error`. */
  settle(reply) {
    const subscription = [...this.#subscriptions.values()].find(({ asked }) => asked === reply.id);
    if (!subscription?.asked) return;
    if (reply.type === "ack") {
      subscription.asked = undefined;
      subscription.refusals = 0;
      subscription.onFrame(reply);
    } else if (reply.retryable) {
      const delayMs = backoffMs(subscription.refusals++);
      subscription.retry = setTimeout(() => this.#ask(subscription), delayMs);
    } else {
      this.#end(subscription, new TalkwayError(reply.code, reply.message));
    }
  }

  /** @param {(text: string) => void} send */
  attach(send) {
    this.#send = send;
    for (const subscription of this.#subscriptions.values()) this.#ask(subscription);
  }

  detach() {
    this.#send = undefined;
  }

  /** @param {TalkwayError} error */
  close(error) {
    this.#closedBy = error;
    this.detach();
    for (const subscription of this.#subscriptions.values()) this.#end(subscription, error);
  }

  /** @param {Subscription} subscription */
  #ask(subscription) {
    const { channel, cursor: after } = subscription;
    const id = (subscription.asked = newId());
    clearTimeout(subscription.retry);
    this.#send?.(JSON.stringify({ type: "subscribe", id, channel, after }));
  }

  /**
   * @param {Subscription} subscription
   * @param {TalkwayError} error
   */
  #end(subscription, error) {
    this.#forget(subscription);
    subscription.onEnd(error);
  }

  /** @param {Subscription} subscription */
  #forget(subscription) {
    clearTimeout(subscription.retry);
    this.#subscriptions.delete(subscription.channel);
  }
}
