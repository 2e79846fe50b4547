// The search box of a list of conversations, and the hits under that list.

/** @import { Overview, Talkway } from "../lib/index.js" */
/** @import { Row } from "./dom.js" */
/** @import { SearchOptions } from "./search.js" */
import { h, patch, row } from "./dom.js";
import { unmarked } from "./format.js";
import { orient } from "./lines.js";
import { keyOf, Search } from "./search.js";
import { button } from "./widgets.js";
import { t } from "./words.js";

const TYPING_MS = 200;
/** An IME's unfinished text is seldom what is meant, but Android's keyboards compose every word. */
const COMPOSING_MS = 800;
/** Scripts that are written without spaces. */
const UNSPACED = "\\p{scx=Han}\\p{scx=Hiragana}\\p{scx=Katakana}";
const WORD = `(?:(?![${UNSPACED}])[\\p{L}\\p{N}\\p{M}])+`;

/**
 * @typedef {object} Hit
 * @property {Overview} overview
 * @property {number} [seq] Of its record. A hit on the owner is one on the whole conversation.
 * @property {string} excerpt
 * @property {() => Element} quote The excerpt, with the words that were asked for marked.
 */

/**
 * @param {string} label
 * @param {(text: string) => void} find Called at a pause in the typing, and on Enter.
 * @param {string} [text] What it holds at first.
 */
export function searchBox(label, find, text = "") {
  const attributes = { "aria-label": label, placeholder: t("searchHint"), enterkeyhint: "search" };
  const input = h("input", {
    type: "search",
    dir: "auto",
    maxlength: 200,
    value: text,
    ...attributes,
  });
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let typing;
  const findNow = () => {
    clearTimeout(typing);
    find((text = input.value.trim()));
  };
  const findAfter = (/** @type {number} */ ms) => {
    clearTimeout(typing);
    typing = setTimeout(() => input.isConnected && input.value.trim() !== text && findNow(), ms);
  };
  input.oninput = (event) =>
    findAfter(/** @type {InputEvent} */ (event).isComposing ? COMPOSING_MS : TYPING_MS);
  input.addEventListener("compositionend", () => findAfter(TYPING_MS));
  input.onkeydown = (event) => {
    if (event.isComposing) return;
    if (event.key === "Escape" && input.value) {
      // Or it would shut a launcher's chat too.
      event.preventDefault();
      input.value = "";
    } else if (event.key !== "Enter") return;
    findNow();
  };
  return input;
}

export class HitList {
  #items = h("div", { class: "items", tabindex: -1 });
  #rest = h("div", { class: "rest" });
  element = h(
    "div",
    { class: "hits", role: "group", "aria-label": t("searchHits"), hidden: true },
    h("h3", {}, t("searchHits")),
    this.#items,
    this.#rest,
  );
  /** How many show. */
  count = 0;

  #client;
  #options;
  /** @type {Search | undefined} */
  #search;

  /**
   * @param {Talkway} client
   * @param {SearchOptions} options
   */
  constructor(client, options) {
    this.#client = client;
    this.#options = options;
  }

  get loading() {
    return Boolean(this.#search?.loading || this.#search?.checking);
  }

  /** Whether it can't say that there are no other hits. */
  get more() {
    return Boolean(this.#search?.more || this.#search?.failed);
  }

  /** @param {string} text An empty one ends the search. */
  find(text) {
    this.#search?.close();
    this.#search = text ? new Search(this.#client, text, this.#options) : undefined;
  }

  /**
   * @param {string[]} listed The conversations that the list above shows.
   * @param {(key: string, hit: Hit) => Row} itemRow
   */
  draw(listed, itemRow) {
    const search = this.#search;
    const text = search?.text ?? "";
    const hits = search?.hits().filter((it) => it.seq > 1 || !listed.includes(it.conversation));
    const rows = (hits ?? []).map((hit) => {
      const { overview, seq, excerpt } = hit;
      const quote = () =>
        orient(h("span", { class: "excerpt" }, marked(unmarked(excerpt), text)), excerpt);
      const key = `${keyOf(hit)} ${text}`;
      return itemRow(key, { overview, seq: seq > 1 ? seq : undefined, excerpt, quote });
    });
    patch(this.#items, rows);
    this.count = rows.length;
    const failed = search?.failed;
    const isLonger = search?.more && !failed && (!search.loading || rows.length > 0);
    patch(this.#rest, [
      failed && row("failed", [], () => h("p", { class: "quiet", role: "alert" }, t("searchDown"))),
      failed && row("retry", [search], () => this.#button(t("tryAgain"), () => search.retry())),
      isLonger && row("more", [search], () => this.#button(t("moreHits"), () => search.showMore())),
    ]);
    this.element.hidden = !rows.length && !failed && !isLonger;
  }

  /**
   * The button moves or goes, so the focus waits just above the new rows.
   * @param {string} label
   * @param {() => Promise<void>} load
   */
  #button(label, load) {
    const action = () => {
      const last = /** @type {HTMLElement | null} */ (this.#items.lastElementChild);
      last?.focus({ preventScroll: true });
      return load();
    };
    return button({ class: "link" }, action, label);
  }
}

/**
 * @param {string} excerpt
 * @param {string} text What was asked for.
 */
function marked(excerpt, text) {
  const plain = (/** @type {string} */ word) =>
    word.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
  const phrases = text.match(new RegExp(`[${UNSPACED}]+`, "gu")) ?? [];
  const wanted = new Set([...phrases, ...(text.match(new RegExp(WORD, "gu")) ?? [])].map(plain));
  return excerpt
    .split(new RegExp(`(${[...phrases, WORD].join("|")})`, "u"))
    .map((piece) => (wanted.has(plain(piece)) ? h("mark", {}, piece) : piece));
}
