// Text as it is, with each line in its own direction.

import { h } from "./dom.js";
import { directionOf, hasRightToLeft, linesOf } from "./text.js";

/**
 * Text as it was typed, with a child for each run of lines that read the same way.
 * @param {string} text
 */
export function plainText(text) {
  /** @type {{dir: string, text: string}[]} */
  const runs = [];
  for (const line of hasRightToLeft(text) ? linesOf(text) : [text]) {
    const [dir, last] = [directionOf(line), runs.at(-1)];
    if (last && (!dir || dir === last.dir)) last.text += line;
    else runs.push({ dir: dir || directionOf(text), text: line });
  }
  const children = runs.map((run) => h("div", { dir: run.dir || "ltr" }, run.text));
  return h("div", { class: "text" }, children);
}

/**
 * Adds to a text that grows. Each line is a child, so that only the last is laid out again.
 * @param {Element} element
 * @param {string} text
 */
export function appendLines(element, text) {
  for (const piece of linesOf(text)) {
    const open = /** @type {Text | undefined} */ (element.lastChild?.firstChild);
    if (open && !open.data.endsWith("\n")) open.appendData(piece);
    else element.append(h("div", {}, piece));
    const line = /** @type {HTMLElement} */ (element.lastChild);
    orient(line, line.textContent);
  }
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {string} text It takes this text's direction, or else its parent's.
 */
export function orient(element, text) {
  const dir = directionOf(text);
  // Even the same value would have its styles worked out again.
  if (dir && dir !== element.getAttribute("dir")) element.setAttribute("dir", dir);
  return element;
}
