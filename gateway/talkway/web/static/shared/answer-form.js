// A form for an agent's question, made from its JSON Schema. The gateway checks the answer.

/** @import { JsonObject } from "../lib/index.js" */
import { h } from "./dom.js";
import { words } from "./format.js";
import { attempt } from "./widgets.js";

/** @typedef {{element: Element, read: () => unknown}} Field */

const INPUT_TYPES = new Map([
  ["email", "email"],
  ["date", "date"],
  ["uri", "url"],
]);

/**
 * @param {JsonObject | undefined} schema
 * @param {(value: unknown) => Promise<unknown>} send
 */
export function answerForm(schema = { type: "string" }, send) {
  const answer = field(schema, schema.properties ? "" : "Your answer", true);
  const submit = h("button", { class: "button primary" }, "Send answer");
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    attempt(submit, () => send(answer.read()));
  };
  return h("form", { class: "answer", onsubmit }, answer.element, submit);
}

/**
 * @param {JsonObject} schema
 * @param {string} name
 * @param {boolean} required
 * @returns {Field}
 */
function field(schema, name, required) {
  const title = `${schema.title ?? name}`;
  if (schema.properties && required) return objectField(schema, name && title);
  if (schema.type === "array" && schema.items?.enum) return choicesField(schema.items.enum, title);
  const { element, read } = control(schema, required);
  const hint = schema.description && h("small", {}, `${schema.description}`);
  const label = h("span", {}, title, !required && h("small", {}, " (optional)"));
  return { element: h("label", { class: "field" }, label, element, hint), read };
}

/**
 * @param {JsonObject} schema
 * @param {string} title
 * @returns {Field}
 */
function objectField(schema, title) {
  const fields = Object.entries(schema.properties).map(([name, property]) => ({
    name,
    ...field(property, words(name), schema.required?.includes(name) ?? false),
  }));
  return {
    element: h(
      "fieldset",
      {},
      title && h("legend", {}, title),
      fields.map((f) => f.element),
    ),
    read: () => Object.fromEntries(fields.map(({ name, read }) => [name, read()])),
  };
}

/**
 * @param {unknown[]} values
 * @param {string} title
 * @returns {Field}
 */
function choicesField(values, title) {
  const boxes = values.map(() => h("input", { type: "checkbox" }));
  const labels = boxes.map((box, i) => h("label", { class: "choice" }, box, shown(values[i])));
  return {
    element: h("fieldset", {}, h("legend", {}, title), labels),
    read: () => values.filter((_, index) => boxes[index].checked),
  };
}

/**
 * @param {JsonObject} schema
 * @param {boolean} required
 * @returns {Field} It reads `undefined` when it is left empty.
 */
function control(schema, required) {
  /** @type {unknown[] | undefined} */
  const values = schema.type === "boolean" ? [true, false] : schema.enum;
  if (values) {
    const options = values.map((value, index) => h("option", { value: index }, shown(value)));
    const element = h("select", { required }, h("option", { value: "" }, "Choose…"), options);
    return { element, read: () => (element.value ? values[Number(element.value)] : undefined) };
  }
  if (schema.type === "number" || schema.type === "integer") {
    const range = { min: schema.minimum, max: schema.maximum };
    const step = schema.type === "integer" ? 1 : "any";
    const element = h("input", { type: "number", required, step, ...range });
    return { element, read: () => (element.value ? element.valueAsNumber : undefined) };
  }
  if (schema.type === "string") {
    const type = INPUT_TYPES.get(schema.format) ?? "text";
    const element = h("input", { type, required, maxlength: schema.maxLength });
    return { element, read: () => element.value || undefined };
  }
  const element = h("textarea", { required, rows: 3, placeholder: "JSON" });
  return { element, read: () => (element.value.trim() ? JSON.parse(element.value) : undefined) };
}

/** @param {unknown} value */
export function shown(value) {
  if (typeof value === "boolean") return value ? "Yes" : "No";
  return typeof value === "string" ? value : JSON.stringify(value);
}
