/** @import { Talkway } from "../../lib/index.js" */

/** @type {WeakMap<Element, () => void>} */
const followers = new WeakMap();

/** What a person has typed for one wait, or about one message. The client keeps it, for each tab and each view. */
export class Typed {
  #drafts;
  #key;
  /** @type {unknown} What its own element holds. */
  #shown;

  /**
   * @param {Talkway} client
   * @param {string} conversation
   * @param {string} wait
   */
  constructor(client, conversation, wait) {
    this.#drafts = client.drafts;
    this.#key = /** @type {const} */ ([conversation, wait]);
  }

  get() {
    return (this.#shown = this.#drafts.form(...this.#key));
  }

  /** @param {unknown} value `undefined` forgets it. */
  set(value) {
    this.#shown = value;
    this.#drafts.setForm(...this.#key, value);
  }

  /**
   * Calls `show` with what is typed or forgotten elsewhere, for as long as `element` exists.
   * @param {Element} element
   * @param {(value: any) => void} show
   */
  follow(element, show) {
    followers.set(element, () => {
      const shown = this.#shown;
      const value = this.get();
      if (value !== shown) show(value);
    });
    relay(this.#drafts, new WeakRef(element));
  }
}

/**
 * Nothing says when a row is dropped, so the listener must not keep its element alive.
 * @param {Talkway["drafts"]} drafts
 * @param {WeakRef<Element>} reference
 */
function relay(drafts, reference) {
  const stop = drafts.on("change", () => {
    const element = reference.deref();
    if (element) followers.get(element)?.();
    else stop();
  });
}
