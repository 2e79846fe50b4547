// The only place where a string becomes HTML. The gateway made that HTML from escaped text.

/** @import { Talkway, TextPart } from "../lib/index.js" */
import { backoffMs } from "../lib/backoff.js";
import { h } from "./dom.js";

const BATCH_TEXTS = 50;
const BATCH_BYTES = 500_000;
const BLOCKS_PER_FRAME = 20;

/** @type {{createHTML: (html: string) => string} | undefined} */
const policy = /** @type {any} */ (globalThis).trustedTypes?.createPolicy("markdown", {
  createHTML: (/** @type {string} */ html) => html,
});

/** @typedef {{part: TextPart, element: HTMLElement, bytes: number}} Job */

/** Shows text as it is at once, and as Markdown when the gateway has rendered it. */
export class Markdown {
  #client;
  /** @type {Job[]} */
  #waiting = [];
  #working = false;

  /** @param {Talkway} client */
  constructor(client) {
    this.#client = client;
  }

  /** @param {TextPart} part */
  element(part) {
    const element = h("div", {}, h("div", { class: "text" }, part.text));
    const bytes = new TextEncoder().encode(JSON.stringify(part.text)).length;
    if (bytes <= BATCH_BYTES) this.#waiting.push({ part, element, bytes });
    queueMicrotask(() => this.#work());
    return element;
  }

  async #work() {
    if (this.#working) return;
    this.#working = true;
    let failures = 0;
    while (this.#waiting.length && this.#client.status !== "closed") {
      const batch = this.#takeBatch();
      try {
        await this.#render(batch);
        failures = 0;
      } catch (error) {
        if (/** @type {{retryable?: boolean}} */ (error).retryable === false) continue;
        this.#waiting.push(...batch);
        await new Promise((resolve) => setTimeout(resolve, backoffMs(failures++)));
      }
    }
    this.#working = false;
  }

  /** The newest answers first, since they are the ones on the screen. */
  #takeBatch() {
    let bytes = 0;
    const newest = this.#waiting.slice(-BATCH_TEXTS).reverse();
    const batch = newest.filter((job) => (bytes += job.bytes) <= BATCH_BYTES);
    this.#waiting.length -= batch.length;
    return batch;
  }

  /** @param {Job[]} batch */
  async #render(batch) {
    const body = JSON.stringify({ texts: batch.map((job) => job.part.text) });
    const { html } = await (
      await this.#client.fetch("web/markdown", { method: "POST", body })
    ).json();
    batch.forEach(({ element }, index) => html[index] && show(element, html[index]));
  }
}

/**
 * A long answer is laid out over several frames, out of sight, and then replaces the plain text.
 * @param {HTMLElement} element
 * @param {string} html
 */
async function show(element, html) {
  const parsed = h("template");
  parsed.innerHTML = policy?.createHTML(html) ?? html;
  const blocks = [...parsed.content.children];
  const rendered = element.appendChild(h("div", { class: "markdown", "aria-hidden": "true" }));
  while (blocks.length) {
    rendered.append(...blocks.splice(0, BLOCKS_PER_FRAME));
    if (blocks.length) await new Promise(requestAnimationFrame);
  }
  rendered.ariaHidden = null;
  rendered.previousSibling?.remove();
}
