// The controls that hold one value.

/** @import { Shape } from "./shapes.js" */
import { exactNumber, parseExact, stringifyExact } from "../../lib/exact.js";
import { h } from "../dom.js";
import { t } from "../words.js";
import { kindOf } from "./shapes.js";

/** A text that may be longer than this gets several lines. */
const ONE_LINE = 200;
const INPUT_TYPES = new Map([
  ["email", "email"],
  ["uri", "url"],
  ["url", "url"],
  ["date", "date"],
  ["time", "time"],
  ["date-time", "datetime-local"],
  ["password", "password"],
]);

/**
 * @typedef {object} Input
 * @property {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} element
 * @property {(value: any) => string} format What it holds for a value, such as a default.
 * @property {(text: string, exact?: boolean) => unknown} parse Gives `undefined` for what is no
 *   value of its kind.
 */

/**
 * @param {Shape} shape
 * @returns {Input}
 */
export function inputFor(shape) {
  const { options, schema } = shape;
  const kind = kindOf(shape);
  if (kind === "json") return jsonInput();
  if (options) return selectInput(options);
  return kind === "number" ? numberInput(schema.type === "integer") : textInput(shape);
}

/**
 * @param {NonNullable<Shape["options"]>} options
 * @returns {Input}
 */
export function selectInput(options) {
  const items = options.map(({ label }, index) => h("option", { value: index }, label));
  return {
    element: h("select", {}, h("option", { value: "" }, t("choose")), items),
    format(value) {
      const index = options.findIndex((it) => JSON.stringify(it.value) === JSON.stringify(value));
      return index < 0 ? "" : `${index}`;
    },
    parse: (text) => options[Number(text)].value,
  };
}

/**
 * @param {boolean} isWhole
 * @returns {Input}
 */
function numberInput(isWhole) {
  return {
    element: h("input", { type: "number", step: isWhole ? 1 : "any" }),
    format: String,
    parse(text, exact) {
      // The field takes `007` and `.5`, and JSON doesn't.
      if (exact) return exactNumber(text.replace(/^(-?)0*(?=\d)/, "$1").replace(/^(-?)\./, "$10."));
      // Past this its last digits would be changed.
      return Math.abs(Number(text)) > Number.MAX_SAFE_INTEGER ? undefined : Number(text);
    },
  };
}

/**
 * @param {Shape} shape
 * @returns {Input}
 */
function textInput({ schema }) {
  const type = INPUT_TYPES.get(schema.format) ?? "text";
  const isLong = type === "text" && schema.maxLength > ONE_LINE;
  const dir = type === "text" && "auto";
  const isFree = type === "text" && !schema.format && !schema.pattern && !schema.maxLength;
  const element = isLong
    ? h("textarea", { rows: 3, dir })
    : isFree
      ? h("textarea", { rows: 1, dir, class: "growing", onkeydown: submitOnEnter })
      : h("input", { type, dir });
  if (type === "datetime-local") return { element, format: localTime, parse: utcTime };
  if (type === "time") {
    const format = (/** @type {unknown} */ time) => `${time}`.slice(0, 8).replace(/:00$/, "");
    return { element, format, parse: (text) => text.padEnd(8, ":00") };
  }
  // A phone's keyboard adds a space after a word.
  return { element, format: String, parse: (text) => (type === "password" ? text : text.trim()) };
}

/**
 * As a field of one line does, though this one keeps the lines that are pasted into it.
 * @param {KeyboardEvent} event
 */
function submitOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
  event.preventDefault();
  /** @type {HTMLTextAreaElement} */ (event.target).form?.requestSubmit();
}

/** @param {string} moment */
function localTime(moment) {
  const date = new Date(moment);
  date.setUTCMinutes(date.getUTCMinutes() - date.getTimezoneOffset());
  return date.toJSON()?.slice(0, 16) ?? "";
}

/** @param {string} text In the person's own time zone. */
function utcTime(text) {
  return new Date(text).toJSON()?.replace(".000", "") ?? undefined;
}

/** @returns {Input} */
function jsonInput() {
  return {
    element: h("textarea", { rows: 3, placeholder: "JSON" }),
    format: stringifyExact,
    parse(text, exact) {
      try {
        return exact ? parseExact(text) : JSON.parse(text);
      } catch {
        return undefined;
      }
    },
  };
}
