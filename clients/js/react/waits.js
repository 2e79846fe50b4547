/** @import { Conversation, Talkway, Wait } from "../lib/index.js" */
/** @import { Decision } from "./answer.js" */
import { Emitter } from "../lib/emitter.js";
import { mayDecide } from "../lib/index.js";

/** The transcript shows what was decided instead. */
const DECIDED_ALREADY = new Set(["wait_closed", "already_voted"]);

/** @type {WeakMap<Conversation, Waits>} */
const shared = new WeakMap();

/**
 * What this page is asked in a conversation, and has answered. Its components share one.
 * @extends {Emitter<"change">}
 */
export class Waits extends Emitter {
  #client;
  #conversation;
  /** @type {Map<string, {decision: Decision, seq: number}>} By wait. `seq` is its record's. */
  #decisions = new Map();
  /** @type {Map<string, Promise<unknown>>} By wait: the last handler that was given its call. */
  #handlers = new Map();

  /**
   * @param {Talkway} client
   * @param {Conversation} conversation
   */
  static of(client, conversation) {
    const waits = shared.get(conversation) ?? new Waits(client, conversation);
    shared.set(conversation, waits);
    return waits;
  }

  /**
   * @param {Talkway} client
   * @param {Conversation} conversation
   */
  constructor(client, conversation) {
    super();
    this.#client = client;
    this.#conversation = conversation;
  }

  /** The open waits that this person may answer. */
  get asked() {
    return this.#conversation.state.waits.filter(this.isAsked);
  }

  /** @param {Wait} wait Whether it is, or was, a question for this person. */
  isAsked = (wait) => {
    const { actor } = this.#client;
    const { state } = this.#conversation;
    if (!actor || !mayDecide(this.#client, wait)) return false;
    if (!state.waits.some(({ id }) => id === wait.id)) return wait.reason !== "client-tool";
    const hasAsked = this.#conversation.hasAsked(wait);
    if (hasAsked ? !wait.allowSelf : wait.reason === "client-tool") return false;
    return !state.votes.some((vote) => vote.wait === wait.id && vote.author.id === actor.id);
  };

  /** @param {Pick<Wait, "id">} wait A vote lapses with a later correction. */
  decisionOn = ({ id }) => {
    const { decision, seq = 0 } = this.#decisions.get(id) ?? {};
    const { corrections = [] } = this.#conversation.state;
    return corrections.some((it) => it.wait === id && it.seq > seq) ? undefined : decision;
  };

  /**
   * Sends it at once, whatever else waits. Of two on one wait, the first counts.
   * @param {string} wait
   * @param {Decision & {decision: "approve" | "deny" | "answer", argumentsJson?: string}} decision
   */
  async decide(wait, decision) {
    if (this.decisionOn({ id: wait })) return;
    const sent = { decision, seq: Infinity };
    this.#decisions.set(wait, sent);
    this.emit("change");
    try {
      const { decision: verdict, ...fields } = decision;
      sent.seq = (await this.#conversation.resume(wait, verdict, fields)).seq;
      this.emit("change");
    } catch (/** @type {any} */ error) {
      this.#decisions.delete(wait);
      this.emit("change");
      if (!DECIDED_ALREADY.has(error.code)) throw error;
    }
  }

  /**
   * Handlers take turns, until one has answered. So two components don't both run a tool.
   * @param {Wait} wait
   * @param {() => unknown} handler
   */
  offer(wait, handler) {
    const isOpen = () => !this.decisionOn(wait) && this.asked.some(({ id }) => id === wait.id);
    const turn = Promise.allSettled([this.#handlers.get(wait.id)]).then(
      () => isOpen() && handler(),
    );
    this.#handlers.set(wait.id, turn);
    return turn;
  }
}
