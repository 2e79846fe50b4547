// Pure rules for Markdown that is still being written. They only guess at its shape, to decide what
// the gateway is asked to render and when. A wrong guess lasts until the answer is finished.

import { linesOf } from "./text.js";

const FENCE = /^(\s*)(`{3,}(?=[^`]*$)|~{3,})(.*)/;
const ITEM = /^ {0,3}(?:[-+*]|\d{1,9}[.)])\s/;
/** A line that could still become an item, a heading, a rule or a fence. */
const UNDECIDED = /^[-\s>#*+=_~`|:]*(?:\d{1,9}[.)]?[\s*_`]*)?$/;
const STARTS_BLOCK = /^(?:[-\s+>#]|\d{1,9}[.)])/;
const MARK = /[\n\\`*_~[<|]|&#?\w+;|:\/\/|www\./i;
const INLINE = /\\.|`+|\*+|_+|~~/g;
const HALF_LINK = /!?\[[^[\]]{0,200}(?:\](?:\([^)\s]*)?)?$/;
const HALF_ADDRESS = /(?<!\S)[(<*_]*(?:https?:\/\/|www\.)[!-~]*$/i;
/** A longer list is cut between its items, so that its start isn't rendered again and again. */
const LIST_CHARS = 600;

/**
 * Cuts a text where later text can't change what came before.
 * @param {string} text It starts a block.
 * @returns {{finished: string[], open: string, fenced: boolean}} `fenced` if it ends inside code.
 */
export function split(text) {
  const lines = linesOf(text);
  const last = lines.at(-1) ?? "\n";
  /** @type {string[]} */
  const finished = [];
  let [open, fence, mayEnd, inList] = ["", "", false, false];
  // Of a fence's first line, nothing shows.
  if (!last.endsWith("\n") && FENCE.test(last)) lines.pop();
  for (const line of lines) {
    const [, indent, marks = "", rest] = FENCE.exec(line) ?? [];
    if (!line.endsWith("\n") && (fence ? /^\s*[`~]+$/ : UNDECIDED).test(line)) break;
    const isItem = !fence && ITEM.test(line);
    const starts = isItem && inList ? open.length > LIST_CHARS : mayEnd || indent === "";
    // An indented line belongs to the item before it.
    if (!fence && starts && open && (inList ? /^\S/ : /\S/).test(line)) {
      finished.push(open);
      [open, inList] = ["", false];
    }
    inList ||= isItem;
    open += line;
    const closes = Boolean(fence) && marks.startsWith(fence) && !rest.trim();
    fence = closes ? "" : fence || marks;
    mayEnd = closes || !line.trim();
  }
  return { finished, open, fenced: Boolean(fence) };
}

/**
 * What to show of an open block: half-written emphasis and code are closed, and a half-written link
 * or table row is left out.
 * @param {string} open It doesn't end inside a fence.
 */
export function mended(open) {
  const lines = open.split("\n");
  const last = lines.pop() ?? "";
  const rows = lines.length - 1 - lines.findLastIndex((line) => !isRow(line));
  // A table's first row would be a paragraph until its second is there.
  if (rows === 1 && (!last || isRow(last))) lines.pop();
  return [...lines, isRow(last) ? "" : mendedLine(last)].join("\n").trimEnd();
}

/**
 * The code in a fence that is still open, if that is all there is to the block.
 * @param {string} open
 */
export function codeOf(open) {
  return /^(?:`{3,}[^`\n]*|~~~.*)\n/.test(open) ? open.slice(open.indexOf("\n") + 1) : undefined;
}

/**
 * What `source` adds to `before`, if that is only words, which need no rendering.
 * @param {string} before
 * @param {string} source
 */
export function wordsAdded(before, source) {
  if (!source.startsWith(before) || (!before && STARTS_BLOCK.test(source))) return undefined;
  const added = source.slice(before.length);
  // The rest of a word can make an address of its start.
  const word = /^\S/.test(added) ? before.slice(before.lastIndexOf(" ") + 1) : "";
  return MARK.test(word.slice(word.lastIndexOf("\n") + 1) + added) ? undefined : added;
}

/** @param {string} line */
function isRow(line) {
  return /^[\s>]*\|/.test(line);
}

/** @param {string} line */
function mendedLine(line) {
  const inCode = openMarks(line).at(-1)?.startsWith("`");
  const shown = inCode ? line : line.replace(HALF_LINK, "").replace(HALF_ADDRESS, "");
  let end = shown.length;
  while (end && /[\s*_~`\\]/.test(shown[end - 1])) end--;
  const text = shown.slice(0, end);
  return UNDECIDED.test(text) ? "" : text + openMarks(text).reverse().join("");
}

/** @param {string} line */
function openMarks(line) {
  /** @type {string[]} */
  const open = [];
  for (const { 0: mark, index } of line.matchAll(INLINE)) {
    const [before, after] = [line[index - 1] ?? " ", line[index + mark.length] ?? " "];
    const inner = open.at(-1) ?? "";
    if (inner.startsWith("`")) {
      if (mark === inner) open.pop();
    } else if (mark.startsWith("`")) open.push(mark);
    else if (mark[0] === inner[0] && /\S/.test(before) && !isInWord(mark, after)) {
      // `***` closes both of `**` and `*`.
      for (let left = mark.length; left > 0 && open.at(-1)?.[0] === mark[0];) {
        left -= open.pop()?.length ?? 0;
      }
    } else if (mark[0] !== "\\" && !/[\p{L}\p{N}/]/u.test(before) && /[^\s.,)]/.test(after)) {
      open.push(mark);
    }
  }
  return open;
}

/**
 * As in `snake_case`.
 * @param {string} mark
 * @param {string} after
 */
function isInWord(mark, after) {
  return mark[0] === "_" && /[\p{L}\p{N}]/u.test(after);
}
