// A field for each shape. One that holds others makes them with `field`.

/** @import { Problem } from "../../lib/index.js" */
/** @import { Frame } from "./frame.js" */
/** @import { Member, Shape } from "./shapes.js" */
import { h } from "../dom.js";
import { words } from "../format.js";
import { t } from "../words.js";
import { around, aroundGroup } from "./frame.js";
import { inputFor, selectInput } from "./inputs.js";
import { listField, optionalField } from "./lists.js";
import { branchFor, itemOf, kindOf, membersOf, tagOf } from "./shapes.js";

export const MOST_FIELDS = 1000;

/**
 * @typedef {object} Spec
 * @property {Shape} shape
 * @property {string} title
 * @property {boolean} required
 * @property {any} [entry] What was typed into it before.
 * @property {any} [value] What it holds otherwise: its default.
 * @property {boolean} [isItem] A list's, which is passed over while it is blank.
 * @property {Member["key"]} [tag] The member that a choice of branch has settled.
 * @property {number} budget How many fields it may make unasked, since a schema may have no end.
 */

/**
 * @typedef {object} Reading What one pass over a form has found.
 * @property {Map<string, {frame: Frame, shape: Shape}>} places By path, as JSON.
 * @property {Problem[]} problems Those that the gateway would not see in the answer.
 * @property {boolean} [exact] For a correction: every digit is kept, and all that wasn't changed.
 */

/**
 * @typedef {object} Field
 * @property {HTMLElement | undefined} element
 * @property {() => unknown} entry What is typed into it, valid or not, as JSON.
 * @property {(path: Problem["path"], reading: Reading) => unknown} read `undefined` if it is blank.
 */

/** @typedef {Omit<Field, "element"> & {frame: Frame}} Body A field before the rule for blanks. */

/**
 * @param {Spec} given
 * @returns {Field}
 */
export function field(given) {
  const { shape, required } = given;
  const spec = { ...given, value: given.value === undefined ? shape.schema.default : given.value };
  const { frame, entry, read } = bodyOf(spec);
  return {
    element: frame.element,
    entry,
    read(path, reading) {
      const { places, problems } = reading;
      const before = problems.length;
      places.set(JSON.stringify(path), { frame, shape });
      const value = read(path, reading) ?? blank(spec);
      if (value === undefined && required && problems.length === before) {
        problems.push({ path, keyword: "required" });
      }
      return value;
    },
  };
}

/**
 * @param {Spec} spec
 * @returns {Body}
 */
function bodyOf(spec) {
  const { shape, required, budget, isItem } = spec;
  switch (kindOf(shape)) {
    case "object":
    case "tuple": {
      const isOpen = (isItem || (required && !shape.nullable)) && budget >= 1;
      return isOpen ? objectField(spec) : optionalField(spec);
    }
    case "list":
    case "map":
      return listField(spec);
    case "choices":
      return choicesField(spec);
    case "union":
      return unionField(spec);
    default:
      return inputField(spec);
  }
}

/**
 * What a field that was left blank stands for. Left out, a cleared default would come back.
 * @param {Spec} spec
 */
function blank({ shape, required, value = null, isItem }) {
  if (isItem || (!required && value === null)) return undefined;
  if (shape.nullable) return null;
  const kind = kindOf(shape);
  if (kind === "list" || kind === "choices") return [];
  if (kind === "map") return {};
  return kind === "text" && value !== null && !shape.schema.format ? "" : undefined;
}

/**
 * @param {Spec} spec
 * @returns {Body}
 */
function inputField(spec) {
  const { entry, value = null } = spec;
  const { element, format, parse } = inputFor(spec.shape);
  element.value = value === null ? "" : format(value);
  const untouched = element.value;
  if (typeof entry === "string") element.value = entry;
  return {
    frame: around(spec, element),
    entry: () => (element.type === "password" ? "" : element.value),
    read(path, { problems, exact }) {
      const { badInput, typeMismatch } = element.validity;
      if (exact && !badInput && element.value === untouched) return spec.value;
      if (!badInput && !element.value.trim()) return undefined;
      const isWrong = badInput || typeMismatch;
      const value = isWrong ? undefined : parse(element.value, exact);
      if (value === undefined) problems.push({ path, keyword: isWrong ? "type" : "format" });
      return value;
    },
  };
}

/**
 * @param {Spec} spec
 * @returns {Body}
 */
function choicesField(spec) {
  const { options = [] } = itemOf(spec.shape);
  const boxes = options.map(({ value }, index) => {
    const checked = spec.entry ? spec.entry[index] === true : [spec.value].flat().includes(value);
    return h("input", { type: "checkbox", checked });
  });
  const labels = boxes.map((box, i) => h("label", { class: "choice" }, box, options[i].label));
  return {
    frame: aroundGroup(spec, labels),
    entry: () => boxes.map((box) => box.checked),
    read() {
      const chosen = options.filter((_, index) => boxes[index].checked);
      return chosen.length ? chosen.map(({ value }) => value) : undefined;
    },
  };
}

/**
 * @param {Spec} spec
 * @returns {Body}
 */
function objectField(spec) {
  const { shape, tag } = spec;
  const values = new Map(Object.entries(spec.value ?? {}));
  const members = membersOf(shape);
  const budget = spec.budget / (members.length + 1);
  const fields = members.map((member, index) => {
    const given = { ...member, budget, entry: spec.entry?.[index] };
    return settledField(member, tag) ?? field({ ...given, value: values.get(`${member.key}`) });
  });
  const elements = fields.map(({ element }) => element);
  return {
    frame: aroundGroup(spec, elements),
    entry: () => fields.map(({ entry }) => entry()),
    read(path, reading) {
      const read = members.map(({ key }, i) => [key, fields[i].read([...path, key], reading)]);
      if (kindOf(shape) === "tuple") return read.map(([, value]) => value);
      if (!reading.exact) return Object.fromEntries(read);
      // What has no field stays, and so does a null whose field is still blank.
      const given = read.filter(([key, it]) => it !== undefined || values.get(`${key}`) !== null);
      return Object.fromEntries([...values, ...given]);
    },
  };
}

/**
 * A constant is asked for, since it may be a consent, unless it has a default or is a tag.
 * @param {Member} member
 * @param {Spec["tag"]} tag
 * @returns {Field | undefined}
 */
function settledField({ key, shape: { options, nullable, schema } }, tag) {
  if (options?.length !== 1 || nullable) return;
  const [{ value }] = options;
  if (key !== tag && schema.default !== value) return;
  return { element: undefined, entry: () => null, read: () => value };
}

/**
 * @param {Spec} spec
 * @returns {Body}
 */
function unionField(spec) {
  const { shape } = spec;
  const budget = spec.budget / 2;
  const branches = shape.branches ?? [];
  const picker = selectInput(branches.map((it, value) => ({ value, label: branchTitle(it) })));
  const initial = picker.format(branchFor(shape, spec.value));
  // What is typed stays when its branch is left.
  const [chosen, entries] = Array.isArray(spec.entry) ? spec.entry : [initial, {}];
  /** @type {Map<string, Field>} */
  const fields = new Map();
  const slot = h("div", { class: "branch" });

  function choose() {
    const index = picker.element.value;
    const branch = index && branches[Number(index)];
    if (branch && !fields.has(index)) {
      const title = kindOf(branch) === "object" ? "" : branchTitle(branch);
      const value = index === initial ? spec.value : undefined;
      const given = { shape: { ...branch, nullable: false }, tag: tagOf(branch)?.key, value };
      fields.set(index, field({ ...given, title, budget, required: true, entry: entries[index] }));
    }
    slot.replaceChildren(fields.get(index)?.element ?? "");
  }

  picker.element.value = chosen;
  picker.element.addEventListener("input", choose);
  choose();
  const frame = around(spec, picker.element);
  frame.element.append(slot);
  return {
    frame,
    entry() {
      const typed = [...fields].map(([index, { entry }]) => [index, entry()]);
      return [picker.element.value, { ...entries, ...Object.fromEntries(typed) }];
    },
    read: (path, reading) => fields.get(picker.element.value)?.read(path, reading),
  };
}

/** @param {Shape} branch */
function branchTitle(branch) {
  const { schema, model, options } = branch;
  const tag = tagOf(branch)?.shape.options?.[0].label;
  const name = schema.title ?? (model || tag || schema.format);
  if (name) return schema.title ? `${name}` : words(`${name}`);
  if (options) return options.map(({ label }) => label).join(" / ");
  const kind = kindOf(branch);
  if (kind === "object")
    return membersOf(branch)
      .map(({ title }) => title)
      .join(", ");
  return t(kind === "number" ? "aNumber" : kind === "text" ? "aText" : "aList");
}
