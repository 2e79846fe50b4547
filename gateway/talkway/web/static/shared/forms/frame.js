// What stands around a field: its label, its hint and its problem.

/** @import { Child } from "../dom.js" */
/** @import { Spec } from "./fields.js" */
import { h } from "../dom.js";
import { t } from "../words.js";

export const CONTROLS = "input, select, textarea, button";

/**
 * @typedef {object} Frame
 * @property {HTMLElement} element
 * @property {(problem: string) => void} show An empty text takes the problem away.
 */

let count = 0;

/**
 * @param {Spec} spec
 * @param {HTMLElement} control
 * @returns {Frame}
 */
export function around(spec, control) {
  control.id = `field-${++count}`;
  control.ariaRequired = `${spec.required && !spec.shape.nullable}`;
  const label = h("label", { for: control.id }, ...titleOf(spec));
  const [hint, problem] = notes(spec, control);
  return frame(h("div", { class: "field" }, label, hint, control, problem), problem);
}

/**
 * @param {Spec} spec
 * @param {(Child | Child[])[]} children
 * @returns {Frame}
 */
export function aroundGroup(spec, ...children) {
  const element = h("fieldset", {}, spec.title && h("legend", {}, ...titleOf(spec)));
  const [hint, problem] = notes(spec, element);
  element.append(...[hint, problem, ...children.flat()].flatMap((child) => child || []));
  return frame(element, problem);
}

/** @param {Spec} spec */
function titleOf({ title, required, shape, isItem }) {
  const isOptional = !isItem && (!required || shape.nullable);
  return [h("bdi", {}, title), isOptional && h("small", {}, ` ${t("optional")}`)];
}

/**
 * @param {Spec} spec
 * @param {Element} described
 * @returns {[Child, HTMLElement]}
 */
function notes({ shape, title, isItem }, described) {
  const id = `field-${++count}`;
  const text = title && !isItem && shape.schema.description;
  if (text) described.setAttribute("aria-describedby", `${id}-hint`);
  return [
    text && h("small", { class: "text", id: `${id}-hint` }, `${text}`),
    h("p", { class: "problem", id: `${id}-problem`, "aria-live": "polite" }),
  ];
}

/**
 * @param {HTMLElement} element
 * @param {HTMLElement} problem
 * @returns {Frame}
 */
function frame(element, problem) {
  /** @type {Element | null} A group's problem is read out at its first control. */
  let control = null;
  /** @param {string} text */
  function show(text) {
    if (text === problem.textContent) return;
    problem.textContent = text;
    if (text) control = element.querySelector(CONTROLS);
    if (!control) return;
    const ids = control.getAttribute("aria-describedby")?.split(" ") ?? [];
    const others = ids.filter((id) => id && id !== problem.id);
    control.setAttribute("aria-describedby", (text ? [problem.id, ...others] : others).join(" "));
    control.ariaInvalid = text ? "true" : null;
  }
  element.addEventListener("input", () => show(""));
  return { element, show };
}
