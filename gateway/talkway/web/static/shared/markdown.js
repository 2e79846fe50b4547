/** @import { Talkway, TextPart } from "../lib/index.js" */
import { backoffMs } from "../lib/backoff.js";
import { fitted, parsed } from "./blocks.js";
import { h } from "./dom.js";
import { plainText } from "./lines.js";

const BATCH_TEXTS = 50;
const BATCH_BYTES = 500_000;
const BLOCKS_PER_FRAME = 20;
const MAY_HAVE_LINK = /https?:\/\/|www\./i;

/**
 * @typedef {object} Job
 * @property {string} text
 * @property {boolean} plain
 * @property {number} bytes
 * @property {(html: string | null) => void} resolve
 */

/** Shows text as it is at once, and formatted when the gateway has rendered it. */
export class Markdown {
  #client;
  /** @type {Job[]} */
  #waiting = [];
  #working = false;
  /** @type {WeakMap<TextPart, Element>} A part that is erased takes its entry with it. */
  #streamed = new WeakMap();

  /** @param {Talkway} client */
  constructor(client) {
    this.#client = client;
  }

  /** @param {TextPart} part Of an answer. */
  answer(part) {
    const element = h("div", {}, this.#streamed.get(part) ?? plainText(part.text));
    this.#streamed.delete(part);
    this.render(part.text).then((html) => void (html && show(element, html)));
    return element;
  }

  /** @param {TextPart} part Of a person's message, in which only addresses become links. */
  message(part) {
    const element = plainText(part.text);
    for (const run of element.children) {
      if (!MAY_HAVE_LINK.test(run.textContent)) continue;
      this.render(run.textContent, true).then((html) => html && run.replaceChildren(parsed(html)));
    }
    return element;
  }

  /**
   * @param {TextPart} part
   * @param {Element} element It showed the part as a draft, and stays until the part is rendered.
   */
  takeOver(part, element) {
    this.#streamed.set(part, element);
  }

  /**
   * It tries again through an outage.
   * @param {string} text
   * @returns {Promise<string | null>} HTML, unless the text is too costly or was refused.
   */
  render(text, plain = false) {
    return new Promise((resolve) => {
      const bytes = new TextEncoder().encode(JSON.stringify(text)).length;
      if (bytes > BATCH_BYTES) return resolve(null);
      this.#waiting.push({ text, plain, bytes, resolve });
      queueMicrotask(() => this.#work());
    });
  }

  async #work() {
    if (this.#working) return;
    this.#working = true;
    let failures = 0;
    while (this.#waiting.length && this.#client.status !== "closed") {
      const batch = this.#takeBatch();
      try {
        const html = await this.#request(batch);
        batch.forEach((job, index) => job.resolve(html[index]));
        failures = 0;
      } catch (error) {
        if (/** @type {{retryable?: boolean}} */ (error).retryable === false) {
          for (const job of batch) job.resolve(null);
          continue;
        }
        this.#waiting.push(...batch);
        await new Promise((resolve) => setTimeout(resolve, backoffMs(failures++)));
      }
    }
    this.#working = false;
  }

  /** The newest texts first, since they are the ones on the screen. */
  #takeBatch() {
    let bytes = 0;
    const alike = this.#waiting.filter((job) => job.plain === this.#waiting.at(-1)?.plain);
    const newest = alike.slice(-BATCH_TEXTS).reverse();
    const batch = newest.filter((job) => (bytes += job.bytes) <= BATCH_BYTES);
    this.#waiting = this.#waiting.filter((job) => !batch.includes(job));
    return batch;
  }

  /** @param {Job[]} batch */
  async #request(batch) {
    const texts = batch.map((job) => job.text);
    // A node of the last release refuses `plain`, even if it is false.
    const body = JSON.stringify({ texts, plain: batch[0].plain || undefined });
    const response = await this.#client.fetch("web/markdown", { method: "POST", body });
    return /** @type {(string | null)[]} */ ((await response.json()).html);
  }
}

/**
 * A long answer is laid out over several frames, out of sight, and then replaces what stood there.
 * @param {HTMLElement} element
 * @param {string} html
 */
async function show(element, html) {
  const blocks = [...parsed(html).children];
  const rendered = element.appendChild(h("div", { class: "markdown", inert: true }));
  while (blocks.length) {
    rendered.append(...blocks.splice(0, BLOCKS_PER_FRAME).map(fitted));
    if (blocks.length) await new Promise(requestAnimationFrame);
  }
  rendered.inert = false;
  rendered.previousSibling?.remove();
}
