// The fields to which a person adds parts: lists, maps and optional objects.

/** @import { Body, Field, Spec } from "./fields.js" */
import { parseExact, stringifyExact } from "../../lib/exact.js";
import { h } from "../dom.js";
import { icon } from "../icons.js";
import { isRepeat } from "../widgets.js";
import { t } from "../words.js";
import { field } from "./fields.js";
import { aroundGroup, CONTROLS } from "./frame.js";
import { isObject, itemOf, kindOf, shapeOf } from "./shapes.js";

/** @typedef {{entry?: unknown, value?: unknown}} Start What a part begins with. */

const MOST_FIRST_ROWS = 10;

/**
 * @param {Spec} spec
 * @returns {Body}
 */
export function listField(spec) {
  const isMap = kindOf(spec.shape) === "map";
  const shape = itemOf(spec.shape);
  const { minItems = 0, maxItems } = spec.shape.schema;
  const budget = spec.budget / (Math.min(minItems, MOST_FIRST_ROWS) + 1);
  const rows = parts(spec, startsOf(spec), maxItems, (start, number) => {
    const title = t("listItem", { title: spec.title, number });
    const item = { ...start, shape, title, budget, required: false, isItem: true };
    return { title, field: isMap ? pairField(item) : field(item) };
  });
  return {
    frame: aroundGroup(spec, rows.elements),
    entry: rows.entries,
    read(path, reading) {
      /** @type {any[]} */
      const items = [];
      for (const { read } of rows.fields()) {
        const item = read(isMap ? path : [...path, items.length], reading);
        if (item !== undefined) items.push(item);
      }
      if (!items.length) return undefined;
      if (!isMap) return items;
      const map = Object.fromEntries(items);
      const hasRepeats = Object.keys(map).length < items.length;
      if (hasRepeats) reading.problems.push({ path, keyword: "uniqueItems" });
      return map;
    },
  };
}

/**
 * An object that is made only when it is asked for, which also bounds a recursive one.
 * @param {Spec} spec
 * @returns {Body}
 */
export function optionalField(spec) {
  const { title, value } = spec;
  const budget = Math.max(spec.budget, 1);
  const shape = { ...spec.shape, nullable: false };
  const starts = savedStarts(spec) ?? (value && spec.budget >= 1 ? [{ value }] : []);
  const rows = parts(spec, starts, 1, (start) => ({
    title,
    field: field({ ...start, shape, title: "", budget, required: true, tag: spec.tag }),
  }));
  return {
    frame: aroundGroup(spec, rows.elements),
    entry: rows.entries,
    read: (path, reading) => rows.fields()[0]?.read(path, reading),
  };
}

/**
 * @param {Spec} spec
 * @returns {Start[] | undefined}
 */
function savedStarts({ entry }) {
  return Array.isArray(entry) ? entry.map(startOf) : undefined;
}

/**
 * A part's entry has the value that it began with, of which its fields may show only some.
 * @param {Field} field
 * @param {unknown} value
 */
function partEntry({ entry }, value) {
  return value === undefined ? entry() : { entry: entry(), json: stringifyExact(value) };
}

/**
 * @param {unknown} saved What `partEntry` gave.
 * @returns {Start}
 */
function startOf(saved) {
  return isObject(saved) ? { entry: saved.entry, value: parseExact(saved.json) } : { entry: saved };
}

/**
 * @param {Spec} spec
 * @returns {Start[]}
 */
function startsOf(spec) {
  const { shape, value, required, budget } = spec;
  const defaults = isObject(value) ? Object.entries(value) : Array.isArray(value) ? value : [];
  const isPlain = kindOf(shape) === "list" && ["text", "number"].includes(kindOf(itemOf(shape)));
  const wanted = required && !shape.nullable && budget >= 1 ? shape.schema.minItems : 0;
  const length = Math.min(Math.max(wanted ?? 0, Number(isPlain)), MOST_FIRST_ROWS);
  const blanks = Array.from({ length: length - defaults.length }, () => ({}));
  return savedStarts(spec) ?? [...defaults.map((value) => ({ value })), ...blanks];
}

/**
 * One of a map's names with its value. Its path is the map's.
 * @param {Spec} spec
 * @returns {Field}
 */
function pairField(spec) {
  const { shape, budget } = spec;
  const [name, value] = [shapeOf({ type: "string" }), shape].map((shape, index) => {
    const start = { entry: spec.entry?.[index], value: spec.value?.[index] };
    const title = t(index ? "pairValue" : "pairName");
    return field({ ...start, shape, title, budget, required: true });
  });
  return {
    element: aroundGroup(spec, name.element, value.element).element,
    entry: () => [name.entry(), value.entry()],
    read(path, reading) {
      const key = `${name.read([...path, `name of ${spec.title}`], reading) ?? ""}`;
      return [key, value.read([...path, key], reading)];
    },
  };
}

/**
 * Rows with a button to remove each, and one to add another.
 * @param {Spec} spec
 * @param {Start[]} starts
 * @param {number | undefined} most
 * @param {(start: Start, number: number) => {title: string, field: Field}} make
 */
function parts(spec, starts, most = Infinity, make) {
  /** @type {Field[]} */
  let fields = [];
  /** @type {unknown[]} What each began with. */
  const values = [];
  const rows = h("div", { class: "parts" });
  const entries = () => fields.map((field, index) => partEntry(field, values[index]));
  const text = t("addTo", { title: spec.title });
  const add = h("button", { type: "button", class: "link", "aria-label": text }, t("add"));

  /** @param {Start} start */
  function append(start) {
    const index = fields.length;
    const { title, field } = make(start, index + 1);
    const label = t("removePart", { title });
    const attributes = { type: "button", class: "icon-button", "aria-label": label, title: label };
    const onclick = (/** @type {MouseEvent} */ event) => isRepeat(event) || drop(index);
    const remove = h("button", { ...attributes, onclick }, icon("close"));
    fields.push(field);
    values[index] = start.value;
    add.hidden = fields.length >= most;
    return rows.appendChild(h("div", { class: "part" }, field.element, remove));
  }

  /** @param {number} index The rows after it are made again, since their titles count. */
  function drop(index) {
    const later = entries().slice(index + 1);
    fields = fields.slice(0, index);
    while (rows.children.length > index) rows.lastChild?.remove();
    add.hidden = false;
    for (const entry of later) append(startOf(entry));
    changed(add);
  }

  /** @param {HTMLElement | null} next It gets the focus. */
  function changed(next) {
    next?.focus();
    rows.dispatchEvent(new Event("input", { bubbles: true }));
  }

  add.onclick = () => changed(append({}).querySelector(CONTROLS));
  for (const start of starts) append(start);
  return { elements: [rows, add], fields: () => fields, entries };
}
