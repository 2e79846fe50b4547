/** @import { Markdown } from "./markdown.js" */
import { endOf, fitted, morph, parsed } from "./blocks.js";
import { h } from "./dom.js";
import { appendLines } from "./lines.js";
import { codeOf, mended, split, wordsAdded } from "./unfinished.js";

/** How often one reader may ask the gateway, and how much it may ask for again. */
const REQUESTS_PER_S = 4;
const CHARS_PER_S = 4000;
/** A request counts as a command, and Stop must never be refused because of them. */
const SHARE_OF_COMMANDS = 0.1;
const PATIENCE_MS = 2000;

/**
 * Markdown that grows. Words and code are added as they come. Text with marks waits for the gateway,
 * which is asked only for what follows the blocks that are settled.
 */
export class Stream {
  element = h("div", { class: "stream" });
  text = "";
  #markdown;
  #gapMs;
  /** How much of the text, and how many of the children, will not change again. */
  #settled = { chars: 0, blocks: 0 };
  /** The source of the other children. */
  #open = "";
  /** @type {{element: Element, chars: number} | undefined} What the gateway is late with, as it is. */
  #raw;
  #waiting = false;
  #nextRequestAt = 0;
  #ended = false;

  /**
   * @param {Markdown} markdown
   * @param {number} commandsPerS The gateway's limit.
   */
  constructor(markdown, commandsPerS) {
    this.#markdown = markdown;
    this.#gapMs = 1000 / Math.min(REQUESTS_PER_S, commandsPerS * SHARE_OF_COMMANDS);
  }

  /** @param {string} text All of it so far. */
  show(text) {
    this.text = text;
    if (this.#raw) this.#showRaw();
    else if (!this.#waiting && !this.#addLocally()) this.#catchUp();
  }

  /**
   * It asks for no more, and shows what it held back unless it is replaced soon.
   * @param {string} text
   */
  end(text) {
    this.#ended = true;
    this.show(`${text}\n`);
  }

  /** Whether that brought it up to date. */
  #addLocally() {
    const { finished, open, fenced } = split(this.text.slice(this.#settled.chars));
    for (const block of finished) {
      if (!this.#addWords(block.trimEnd())) return false;
      this.#settle(block.length, this.element.childElementCount);
    }
    const code = fenced ? codeOf(open) : undefined;
    if (code === undefined) return this.#addWords(fenced ? open.trimEnd() : mended(open));
    this.#addCode(open, code);
    return true;
  }

  /** @param {string} source */
  #addWords(source) {
    if (this.#open.startsWith(source)) return true;
    const words = wordsAdded(this.#open, source);
    if (!words) return false;
    const block = (this.#open && this.element.lastElementChild) || h("p");
    if (!block.parentNode) this.element.append(block);
    const end = endOf(block);
    if (end.lastChild instanceof Text) end.lastChild.appendData(words);
    else end.append(words);
    fitted(block);
    this.#open = source;
    return true;
  }

  /**
   * @param {string} source
   * @param {string} code
   */
  #addCode(source, code) {
    const shown = codeOf(this.#open);
    if (shown === undefined) {
      morph(this.element, [fitted(h("pre", {}, h("code")))], this.#settled.blocks);
    }
    const lines = /** @type {Element} */ (this.element.lastChild?.firstChild);
    appendLines(lines, code.slice(shown?.length));
    if (source.length > this.#open.length || shown === undefined) this.#open = source;
  }

  async #catchUp() {
    this.#waiting = true;
    const late = setTimeout(() => this.#showRaw(), this.#restMs + PATIENCE_MS);
    if (this.#restMs) await new Promise((resolve) => setTimeout(resolve, this.#restMs));
    // If it is too costly or refused, the rest stays as it is.
    if (this.#ended || !(await this.#render())) return;
    clearTimeout(late);
    this.#waiting = false;
    this.show(this.text);
  }

  async #render() {
    const { finished, open, fenced } = split(this.text.slice(this.#settled.chars));
    const isCode = fenced && codeOf(open) !== undefined;
    const source = isCode ? "" : fenced ? open.trimEnd() : mended(open);
    const texts = [finished.join(""), source];
    const sizeMs = (source.length / CHARS_PER_S) * 1000;
    this.#nextRequestAt = performance.now() + Math.max(this.#gapMs, sizeMs);
    const html = await Promise.all(texts.map((text) => text && this.#markdown.render(text)));
    if (html.includes(null)) return false;
    const [done, rest] = html.map((each) => [...parsed(each ?? "").children].map(fitted));
    this.#raw?.element.remove();
    this.#raw = undefined;
    morph(this.element, [...done, ...rest], this.#settled.blocks);
    this.#settle(texts[0].length, this.#settled.blocks + done.length);
    this.#open = source;
    return true;
  }

  get #restMs() {
    return Math.max(0, this.#nextRequestAt - performance.now());
  }

  /**
   * @param {number} chars How many more.
   * @param {number} blocks How many in all.
   */
  #settle(chars, blocks) {
    this.#settled = { chars: this.#settled.chars + chars, blocks };
    this.#open = "";
  }

  /** It stands in for the open block, so that no word shows twice. */
  #showRaw() {
    if (!this.#raw) {
      this.#raw = { element: h("div", { class: "text" }), chars: this.#settled.chars };
      morph(this.element, [], this.#settled.blocks);
      this.element.append(this.#raw.element);
    }
    appendLines(this.#raw.element, this.text.slice(this.#raw.chars));
    this.#raw.chars = this.text.length;
  }
}
