// The gateway's HTML as blocks of a page. This is the only place where a string becomes HTML, and
// the gateway made that string from escaped text.

import { h } from "./dom.js";
import { orient } from "./lines.js";
import { hasRightToLeft } from "./text.js";

const WITH_TEXT = "p, h1, h2, h3, h4, h5, h6, li, th, td";
const BLOCK = `${WITH_TEXT}, ul, ol, blockquote, pre, hr, table, thead, tbody, tr`;
/** A cell with no more is never wrapped. */
const SHORT_CELL_CHARS = 20;

/** @type {{createHTML: (html: string) => string} | undefined} */
const policy = /** @type {any} */ (globalThis).trustedTypes?.createPolicy("markdown", {
  createHTML: (/** @type {string} */ html) => html,
});

/** @param {string} html */
export function parsed(html) {
  const template = h("template");
  template.innerHTML = policy?.createHTML(html) ?? html;
  return template.content;
}

/**
 * Readies a block for its reader. Call it again when the block has grown.
 * @template {Element} Block
 * @param {Block} block
 */
export function fitted(block) {
  // These scroll sideways, also by keyboard.
  for (const wide of within(block, "pre, table")) wide.setAttribute("tabindex", "0");
  for (const cell of within(block, "th, td")) {
    if (cell.textContent.length > SHORT_CELL_CHARS) cell.classList.add("long");
  }
  orient(block, wordsOf(block));
  if (!hasRightToLeft(block.textContent)) return block;
  // A list or a table keeps one side, and each line in it reads its own way.
  for (const holder of within(block, WITH_TEXT)) isolateLines(holder);
  for (const line of within(block, "bdi")) orient(line, wordsOf(line));
  return block;
}

/**
 * The element that holds a block's last line.
 * @param {Element} block
 * @returns {Element}
 */
export function endOf(block) {
  const last = [...block.childNodes].findLast((node) => !isSpace(node));
  return last instanceof Element && last.matches(`${BLOCK}, bdi, pre > code`) ? endOf(last) : block;
}

/**
 * Makes `nodes` the children of `parent` from `start` on. What is the same stays, with its layout,
 * selection and scroll position.
 * @param {Node} parent
 * @param {Node[]} nodes
 */
export function morph(parent, nodes, start = 0) {
  const before = [...parent.childNodes].slice(start);
  nodes.forEach((node, index) => {
    const old = before[index];
    if (!old) parent.appendChild(node);
    else if (!old.cloneNode().isEqualNode(node.cloneNode())) old.replaceWith(node);
    else if (!old.isEqualNode(node)) morph(old, [...node.childNodes]);
  });
  for (const old of before.slice(nodes.length)) old.remove();
}

/**
 * @param {Element} block It is among them if it matches.
 * @param {string} selector
 */
function within(block, selector) {
  return [...(block.matches(selector) ? [block] : []), ...block.querySelectorAll(selector)];
}

/**
 * Its text without code, which says nothing of the language.
 * @param {Node} node
 * @returns {string}
 */
function wordsOf(node) {
  if (node instanceof Text) return node.data;
  return node.nodeName === "CODE" ? " " : Array.from(node.childNodes, wordsOf).join("");
}

/** @param {Element} holder Each of its own lines goes into a `bdi`. */
function isolateLines(holder) {
  /** @type {Element | undefined} */
  let line;
  for (const node of [...holder.childNodes]) {
    if (node instanceof Element && node.matches(`${BLOCK}, br, bdi`)) line = undefined;
    else if (line || !isSpace(node)) (line ??= holder.insertBefore(h("bdi"), node)).append(node);
  }
}

/** @param {Node} node */
function isSpace(node) {
  return node instanceof Text && !node.data.trim();
}
