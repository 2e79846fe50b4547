import { TOKEN } from "../lib/exact.js";
import { h } from "./dom.js";
import { shapeOf } from "./forms/shapes.js";
import { valueView } from "./forms/values.js";

const INVISIBLE = /[\p{Cf}\p{Default_Ignorable_Code_Point}\u007f-\u009f\u2028\u2029]/gu;
const MAX_INDENT = 16;
const ONE_LINE = 36;

/**
 * Indents JSON text without parsing it: a parser would round `9007199254740993` and drop a repeated
 * key, and an approver must see what the tool will get.
 * @param {string} json
 */
function indented(json) {
  let depth = 0;
  const newline = () => "\n" + "  ".repeat(Math.min(Math.max(depth, 0), MAX_INDENT));
  const pieces = (json.match(TOKEN) ?? []).map((token) => {
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") depth--;
    if (token === "{" || token === "[" || token === ",") return token + newline();
    if (token === "}" || token === "]") return newline() + token;
    return token === ":" ? ": " : token;
  });
  const text = pieces.join("");
  // A JSON string holds no raw line end, so each one here is ours.
  const line = text.replace(/\n */g, " ");
  return line.length <= ONE_LINE ? line : text;
}

/** @param {string} text */
export function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** @param {string} character */
function escaped(character) {
  const units = character.split("").map((unit) => unit.charCodeAt(0).toString(16));
  return units.map((hex) => `\\u${hex.padStart(4, "0")}`).join("");
}

/**
 * Characters that could hide or reorder text are shown as their escapes.
 * @param {string} label
 * @param {string} json A model may also have written something that is not JSON.
 */
export function jsonBlock(label, json) {
  const text = revealed(isJson(json) ? indented(json) : json);
  return block("pre", label, text);
}

/**
 * The same for a customer, as names and values. Its numbers keep their digits too.
 * @param {string} label
 * @param {string} json
 */
export function valuesBlock(label, json) {
  return block("div", label, valuesOf(json));
}

/** @param {string} json */
export function valuesOf(json) {
  const quoted = json.replace(TOKEN, (token) => (/^[-\d]/.test(token) ? `"${token}"` : token));
  const value = isJson(json) ? JSON.parse(quoted) : json;
  return valueView(value, shapeOf({}), revealed);
}

/**
 * @param {"pre" | "div"} tag
 * @param {string} label
 * @param {string | Element} content
 */
function block(tag, label, content) {
  // A long one scrolls, which a keyboard must be able to do.
  return h(tag, { class: "json", role: "group", "aria-label": label, tabindex: 0 }, content);
}

/** @param {string} text */
export function revealed(text) {
  return text.replace(INVISIBLE, escaped);
}
