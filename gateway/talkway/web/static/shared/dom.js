// Builds and updates elements. A string always becomes a text node or an attribute's value.

import { focused, refocus } from "./focus.js";

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {{[name: string]: string | number | boolean | undefined | ((event: any) => any)}} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes A function listens to the event that it is named for: `onclick`.
 * @param {(Child | Child[])[]} children
 */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== undefined) element.setAttribute(name, `${value}`);
  }
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return build(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @typedef {object} Row Describes one child of an element.
 * @property {string} key Unique among its siblings.
 * @property {unknown[]} inputs It is created again only when one of these changes.
 * @property {() => Element} create
 * @property {Rows} [children] For an element that holds nothing else.
 * @property {(element: Element) => void} [update] Called at each drawing, for one that draws itself.
 */
/** @typedef {(Row | false | "" | null | undefined)[]} Rows */

/**
 * @param {Row["key"]} key
 * @param {Row["inputs"]} inputs
 * @param {Row["create"]} create
 * @param {Rows} [children]
 * @returns {Row}
 */
export function row(key, inputs, create, children) {
  return { key, inputs, create, children };
}

/** @type {WeakMap<Element, Map<string, {inputs: unknown[], element: Element}>>} */
const patched = new WeakMap();

/**
 * Makes `rows` the children of `parent`. An element that stays keeps what was typed, and the focus
 * stays as near as it can.
 * @param {Element} parent
 * @param {Rows} rows
 */
export function patch(parent, rows) {
  const before = patched.get(parent);
  /** @type {NonNullable<typeof before>} */
  const after = new Map();
  for (const row of rows) {
    if (!row) continue;
    const { key, inputs } = row;
    const old = before?.get(key);
    const same =
      old?.inputs.length === inputs.length && inputs.every((v, i) => v === old.inputs[i]);
    const made = same ? old : { inputs, element: row.create() };
    if (row.children) patch(made.element, row.children);
    row.update?.(made.element);
    after.set(key, made);
  }
  const active = focused(parent);
  const olds = before && parent.contains(active) ? [...before] : [];
  const [holder] = olds.find(([, old]) => old.element.contains(active)) ?? [];
  for (const [key, old] of before ?? []) if (after.get(key) !== old) old.element.remove();
  let next = parent.firstElementChild;
  for (const { element } of after.values()) {
    if (element === next) next = next.nextElementSibling;
    else parent.insertBefore(element, next);
  }
  patched.set(parent, after);
  if (active && holder && focused(parent) !== active) {
    refocus(active, after.get(holder)?.element, parent);
  }
}

/**
 * The element of one of the rows that `parent` was last patched with.
 * @param {Element} parent
 * @param {string} key
 */
export function childOf(parent, key) {
  return /** @type {HTMLElement | undefined} */ (patched.get(parent)?.get(key)?.element);
}

/** A background tab has no frames, and must not keep what was erased until someone looks. */
const BACKGROUND_DRAW_MS = 1000;

/**
 * Wraps `draw` so that any number of calls draw once, before the next frame.
 * @param {() => void} draw
 */
export function perFrame(draw) {
  let due = false;
  return () => {
    if (due) return;
    due = true;
    const run = () => {
      cancelAnimationFrame(frame);
      clearTimeout(timer);
      due = false;
      draw();
    };
    const frame = requestAnimationFrame(run);
    const timer = setTimeout(run, BACKGROUND_DRAW_MS);
  };
}
